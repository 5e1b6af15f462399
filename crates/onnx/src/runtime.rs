//! A loaded model, and its runs.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use lcembed_backend::gpu::Program;
use lcembed_backend::{Backend, Device};
use smallvec::SmallVec;

use crate::array::Array;
use crate::builder::{Builder, Shortening};
use crate::compute::Engine;
use crate::error::{Error, Fault, Result, ensure, invalid};
use crate::exec::Executor;
use crate::format::{DType, Model};
use crate::graph::{Graph, compile};
use crate::options::Options;
use crate::plan::{Feed, Plan, PlanCache, Purpose};
use crate::signature::{Signature, TensorInfo};
use crate::tensor::{Data, Placement, Value, failure, lock};

/// One item for each input or output. The usual few need no allocation.
type Few<T> = SmallVec<[T; 4]>;

/// An ONNX model, compiled for one device. Any number of threads may run it at once.
pub struct OnnxRuntime {
    path: PathBuf,
    signature: Signature,
    pub(crate) graph: Graph,
    pub(crate) labels: Vec<String>,
    pub(crate) engine: Engine,
    shortens: Option<usize>,
    replays: bool,
    plans: Mutex<PlanCache>,
    /// The last array of each output, whose memory the next run reuses if the caller has dropped it.
    spares: Mutex<Vec<Option<Array>>>,
}

impl OnnxRuntime {
    /// Checks and compiles the file. Weights are read when a run first needs them.
    pub fn load(path: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        Self::compile(&crate::loader::open(path, options.limits.weights_bytes)?, options)
    }

    /// Compiles a file that is already open.
    #[doc(hidden)]
    pub fn compile(model: &Model, options: &Options) -> Result<Self, Error> {
        let (path, mut missing) = (model.path(), Vec::new());
        let signature = Signature::read(model, &mut missing).map_err(|fault| fault.in_file(path))?;
        let compiled = compile(model, crate::ops::find, missing).map_err(|fault| fault.in_file(path))?;
        if !compiled.missing.is_empty() {
            return Err(Error::Unsupported { file: path.to_owned(), missing: compiled.missing });
        }
        let backend = Backend::open(options.device).map_err(|error| failure(error).in_file(path))?;
        Ok(Self {
            path: path.to_owned(),
            spares: Mutex::new(vec![None; signature.outputs.len()]),
            signature,
            graph: compiled.graph,
            labels: compiled.labels,
            engine: Engine::new(backend, options),
            shortens: options.shortens,
            replays: options.replays,
            plans: Mutex::default(),
        })
    }

    /// The inputs in the order of the file, without initializers.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.signature.inputs
    }

    /// The outputs in the order of the file.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.signature.outputs
    }

    /// The device in use; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.engine.backend.device()
    }

    /// Computes all outputs, in the order of [`outputs`](Self::outputs).
    pub fn run(&self, inputs: &[(&str, &Array)]) -> Result<Vec<Array>, Error> {
        let mut results = Vec::new();
        self.run_into(inputs, &mut results).map(|()| results)
    }

    /// As [`run`](Self::run), but the outputs replace the contents of `results`, whose memory is reused. After
    /// [`prepare`](Self::prepare), a small run on `cpu` then allocates nothing.
    pub fn run_into(&self, inputs: &[(&str, &Array)], results: &mut Vec<Array>) -> Result<(), Error> {
        results.clear();
        self.caught(|| self.execute(inputs, &Few::from_iter(0..self.outputs().len()), results))
            .inspect_err(|_| results.clear())
    }

    /// Computes the outputs named, in that order, and nothing that they do not need.
    pub fn run_only(&self, inputs: &[(&str, &Array)], outputs: &[&str]) -> Result<Vec<Array>, Error> {
        self.caught(|| {
            let wanted = outputs.iter().map(|name| position(self.outputs(), name, "output"));
            let mut results = Vec::new();
            self.execute(inputs, &wanted.collect::<Result<Few<_>>>()?, &mut results).map(|()| results)
        })
    }

    /// Plans and warms up for one set of input shapes, so that later runs with them only compute.
    ///
    /// Give either example `inputs`, or a `batch_size` to fill the model's one symbolic dimension.
    pub fn prepare(&self, inputs: Option<&[(&str, &Array)]>, batch_size: Option<usize>) -> Result<(), Error> {
        self.guarded(|| match (inputs, batch_size) {
            (Some(inputs), None) => {
                self.warm_up(&Vec::from_iter(self.bind(inputs)?.0.into_iter().map(Array::shape)), inputs)?
            }
            (None, Some(size)) => {
                let shapes = self.batch_shapes(size)?;
                // Planning refuses sizes above the limit, so it comes before the zeros are allocated.
                self.plan(&shapes, false, true)?;
                let zeros: Vec<Array> = self.feeds(&shapes).map(|feed| Array::zeros(feed.shape, feed.dtype)).collect();
                let inputs: Vec<_> = self.inputs().iter().map(TensorInfo::name).zip(&zeros).collect();
                match self.warm_up(&shapes, &inputs)? {
                    // Zeros need not be valid input; the plan is made all the same.
                    Err(Fault::Invalid(reason)) => log::debug!("no warm-up on zeros: {reason}"),
                    outcome => outcome?,
                }
                Ok(())
            }
            _ => Err(invalid!("prepare takes either inputs or a batch size")),
        })
    }

    /// The outer result is that of planning, and the inner one that of running.
    fn warm_up(&self, shapes: &[impl AsRef<[usize]>], inputs: &[(&str, &Array)]) -> Result<Result<()>> {
        // On a GPU the first run compiles kernels, and the second records graphs.
        let runs = if self.replay(&*self.plan(shapes, false, true)?) { 2 } else { 1 };
        let everything = Vec::from_iter(0..self.outputs().len());
        Ok((0..runs).try_for_each(|_| self.execute(inputs, &everything, &mut Vec::new())))
    }

    /// Has `plan` run through a GPU's queue from now on, and returns whether it can.
    fn replay(&self, plan: &Plan) -> bool {
        // A profile times each step, which a graph would hide.
        let gpu = self.engine.backend.gpu().filter(|_| !self.engine.profiled);
        gpu.map(|gpu| plan.program.get_or_init(|| Program::new(gpu))).is_some()
    }

    /// How many plans were ever built, and how many are kept.
    #[doc(hidden)]
    pub fn plan_counts(&self) -> (usize, usize) {
        lock(&self.plans).counts()
    }

    fn batch_shapes(&self, size: usize) -> Result<Vec<Vec<usize>>> {
        ensure!(size >= 1, "the batch size must be at least 1");
        let first = self.inputs().iter().flat_map(TensorInfo::symbols).next();
        for input in self.inputs() {
            let ambiguous = input.symbols().count() > 1 || input.symbols().any(|symbol| Some(symbol) != first);
            let declared = || self.inputs().iter().map(TensorInfo::to_string).collect::<Vec<_>>().join("; ");
            ensure!(!ambiguous, "the batch dimension is ambiguous in {}; prepare with inputs instead", declared());
        }
        let shapes = self.inputs().iter().map(|input| input.resolve(|_, _| size)).collect::<Result<Vec<_>>>()?;
        let fits = first.is_some() || shapes.iter().all(|shape| shape.first().is_none_or(|&rows| rows == size));
        ensure!(fits, "the inputs have the fixed shapes {shapes:?}, so the batch size cannot be {size}");
        Ok(shapes)
    }

    /// As [`caught`](Self::caught), on the model's threads.
    pub(crate) fn guarded<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T, Error> {
        self.caught(|| self.engine.in_pool(work))
    }

    /// Turns a panic into an error. That is how backends report a lack of memory, among other things.
    fn caught<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T, Error> {
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(failure(message.unwrap_or("the backend gave no reason")))
        });
        outcome.map_err(|fault| fault.in_file(&self.path))
    }

    fn input_type(&self, index: usize) -> DType {
        self.inputs()[index].dtype().expect("a model with an untyped input does not load")
    }

    /// The inputs and their contents, in the order of the file.
    pub(crate) fn bind<'a>(&self, given: &[(&str, &'a Array)]) -> Result<(Few<&'a Array>, Few<Data>)> {
        let mut arrays = Few::from_elem(None, self.inputs().len());
        for &(name, array) in given {
            ensure!(
                arrays[position(self.inputs(), name, "input")?].replace(array).is_none(),
                "'{name}' is given twice"
            );
        }
        let bound = self.inputs().iter().zip(arrays).enumerate().map(|(index, (input, array))| {
            let array = array.ok_or_else(|| invalid!("an input is missing: {input}"))?;
            let data =
                input.check_shape(array.shape(), self.shortens).and_then(|()| array.to_data(self.input_type(index)));
            Ok((array, data.map_err(|fault| fault.at(&format!("input '{}'", input.name())))?))
        });
        bound.collect()
    }

    pub(crate) fn feeds(&self, shapes: &[Vec<usize>]) -> impl Iterator<Item = Feed> {
        let feeds = self.graph.inputs.iter().zip(shapes).enumerate();
        feeds.map(|(index, (&id, shape))| {
            let dtype = self.input_type(index);
            Feed { id, shape: shape.clone(), dtype, placement: Placement::of(dtype) }
        })
    }

    /// The floating-point initializers, which a differentiable plan takes after the inputs.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &(usize, Value)> {
        self.graph.initializers.iter().filter(|(_, value)| value.placement == Placement::Device && value.count() > 0)
    }

    pub(crate) fn plan(
        &self,
        shapes: &[impl AsRef<[usize]>],
        differentiable: bool,
        prepared: bool,
    ) -> Result<Arc<Plan>> {
        let purpose = if differentiable { Purpose::Gradients } else { Purpose::Run };
        if let Some(plan) = lock(&self.plans).find(shapes, purpose, prepared) {
            return Ok(plan);
        }
        let shapes: Vec<Vec<usize>> = shapes.iter().map(|shape| shape.as_ref().to_vec()).collect();
        let parameters = self.parameters().filter(|_| differentiable).map(|(id, value)| Feed::like(*id, value));
        let feeds: Vec<Feed> = self.feeds(&shapes).chain(parameters).collect();
        let builder = Builder::new(&self.engine, differentiable, 0, self.shortening(&shapes));
        let plan = Plan::lower(&self.graph, builder, &feeds)?.optimise(&self.graph, &self.engine)?;
        Ok(lock(&self.plans).insert(shapes, purpose, plan, prepared))
    }

    pub(crate) fn executor(&self) -> Executor<'_> {
        Executor { engine: &self.engine, graph: &self.graph, plans: &self.plans }
    }

    /// Set if an input is shorter than the file declares.
    fn shortening(&self, shapes: &[Vec<usize>]) -> Option<Shortening> {
        let exported = self.shortens?;
        let axes =
            self.inputs().iter().zip(shapes).flat_map(|(input, shape)| input.shape().into_iter().flatten().zip(shape));
        let wanted = axes.filter(|(declared, _)| **declared == Some(exported)).map(|(_, &size)| size).min()?;
        (wanted < exported).then_some(Shortening { exported, wanted })
    }

    /// A light run on `cpu` stays on the caller's thread, since moving to the pool would take longer than the run.
    fn execute(&self, inputs: &[(&str, &Array)], wanted: &[usize], arrays: &mut Vec<Array>) -> Result<()> {
        let is_outside_pool = rayon::current_thread_index().is_none();
        if is_outside_pool && self.engine.isa.is_none() {
            return self.engine.in_pool(|| self.execute(inputs, wanted, arrays));
        }
        let (given, data) = self.bind(inputs)?;
        let plan = self.plan(&Few::from_iter(given.into_iter().map(Array::shape)), false, false)?;
        if self.replays {
            self.replay(&plan);
        }
        let mut run = || {
            self.executor().run(&plan, &data, wanted, |value, data| {
                let output = wanted[arrays.len()];
                let mut spare = lock(&self.spares)[output].take();
                arrays.push(Array::from_data(value, data, &self.labels, &mut spare)?);
                lock(&self.spares)[output] = spare;
                Ok(())
            })
        };
        if plan.is_heavy && !self.engine.is_single_threaded { self.engine.in_pool(run) } else { run() }
    }
}

pub(crate) fn position(declared: &[TensorInfo], name: &str, role: &str) -> Result<usize> {
    declared.iter().position(|info| info.name() == name).ok_or_else(|| {
        let names: Vec<&str> = declared.iter().map(TensorInfo::name).collect();
        invalid!("there is no {role} '{name}'; the model has {}", names.join(", "))
    })
}

impl fmt::Debug for OnnxRuntime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("OnnxRuntime")
            .field("path", &self.path)
            .field("device", &self.device())
            .finish_non_exhaustive()
    }
}
