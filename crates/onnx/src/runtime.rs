//! A loaded model, and its runs.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use lcembed_backend::gpu::Program;
use lcembed_backend::{Backend, Device, Threads};

use crate::array::Array;
use crate::compute::Engine;
use crate::error::{Error, Fault, Result, ensure, invalid};
use crate::exec;
use crate::format::{DType, Model};
use crate::graph::{Graph, compile};
use crate::options::Options;
use crate::plan::{Feed, Plan, PlanCache};
use crate::signature::{Signature, TensorInfo};
use crate::tensor::{Data, Placement, Value, failure, lock};

/// An ONNX model, compiled for one device. Any number of threads may run it at once.
pub struct OnnxRuntime {
    path: PathBuf,
    signature: Signature,
    pub(crate) graph: Graph,
    pub(crate) labels: Vec<String>,
    pub(crate) engine: Engine,
    threads: Threads,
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
            engine: Engine::new(backend, options.limits, options.profiled),
            threads: Threads::new(options.threads),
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
        self.guarded(|| self.execute(inputs, &Vec::from_iter(0..self.outputs().len())))
    }

    /// Computes the outputs named, in that order, and nothing that they do not need.
    pub fn run_only(&self, inputs: &[(&str, &Array)], outputs: &[&str]) -> Result<Vec<Array>, Error> {
        self.guarded(|| {
            let wanted = outputs.iter().map(|name| position(self.outputs(), name, "output"));
            self.execute(inputs, &wanted.collect::<Result<Vec<_>>>()?)
        })
    }

    /// Plans and warms up for one set of input shapes, so that later runs with them only compute.
    ///
    /// Give either example `inputs`, or a `batch_size` to fill the model's one symbolic dimension.
    pub fn prepare(&self, inputs: Option<&[(&str, &Array)]>, batch_size: Option<usize>) -> Result<(), Error> {
        self.guarded(|| match (inputs, batch_size) {
            (Some(inputs), None) => self.warm_up(self.bind(inputs)?.0, inputs)?,
            (None, Some(size)) => {
                let shapes = self.batch_shapes(size)?;
                // Planning refuses sizes above the limit, so it comes before the zeros are allocated.
                self.plan(shapes.clone(), false, true)?;
                let zeros: Vec<Array> = self.feeds(&shapes).map(|feed| Array::zeros(feed.shape, feed.dtype)).collect();
                let inputs: Vec<_> = self.inputs().iter().map(TensorInfo::name).zip(&zeros).collect();
                match self.warm_up(shapes, &inputs)? {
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
    fn warm_up(&self, shapes: Vec<Vec<usize>>, inputs: &[(&str, &Array)]) -> Result<Result<()>> {
        let plan = self.plan(shapes, false, true)?;
        // A profile times each step, which a graph would hide.
        let gpu = self.engine.backend.gpu().filter(|_| !self.engine.profiled);
        let program = gpu.map(|gpu| plan.program.get_or_init(|| Program::new(gpu)));
        // On a GPU the first run compiles kernels, and the second records graphs.
        let (runs, everything) = (if program.is_some() { 2 } else { 1 }, Vec::from_iter(0..self.outputs().len()));
        Ok((0..runs).try_for_each(|_| self.execute(inputs, &everything).map(drop)))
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

    /// Runs `work` on the model's threads. Backends report a lack of memory, among other things, by panicking.
    pub(crate) fn guarded<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T, Error> {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.threads.install(work).map_err(failure)?));
        let outcome = outcome.unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(failure(message.unwrap_or("the backend gave no reason")))
        });
        outcome.map_err(|fault| fault.in_file(&self.path))
    }

    fn input_type(&self, index: usize) -> DType {
        self.inputs()[index].dtype().expect("a model with an untyped input does not load")
    }

    /// The shapes and the contents of the inputs, in the order of the file.
    pub(crate) fn bind(&self, given: &[(&str, &Array)]) -> Result<(Vec<Vec<usize>>, Vec<Data>)> {
        let mut arrays = vec![None; self.inputs().len()];
        for &(name, array) in given {
            ensure!(
                arrays[position(self.inputs(), name, "input")?].replace(array).is_none(),
                "'{name}' is given twice"
            );
        }
        let bound = self.inputs().iter().zip(arrays).enumerate().map(|(index, (input, array))| {
            let array = array.ok_or_else(|| invalid!("an input is missing: {input}"))?;
            let data =
                input.check_shape(array.shape()).and_then(|()| array.to_data(self.input_type(index), &self.engine));
            Ok((array.shape().to_vec(), data.map_err(|fault| fault.at(&format!("input '{}'", input.name())))?))
        });
        bound.collect()
    }

    pub(crate) fn feeds(&self, shapes: &[Vec<usize>]) -> impl Iterator<Item = Feed> {
        let feeds = self.graph.inputs.iter().zip(shapes).enumerate();
        feeds.map(|(index, (&id, shape))| Feed { id, shape: shape.clone(), dtype: self.input_type(index) })
    }

    /// The floating-point initializers, which a differentiable plan takes after the inputs.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &(usize, Value)> {
        self.graph.initializers.iter().filter(|(_, value)| value.placement == Placement::Device && value.count() > 0)
    }

    pub(crate) fn plan(&self, shapes: Vec<Vec<usize>>, differentiable: bool, prepared: bool) -> Result<Arc<Plan>> {
        if let Some(plan) = lock(&self.plans).find(&shapes, differentiable, prepared) {
            return Ok(plan);
        }
        let parameters = self.parameters().filter(|_| differentiable);
        let parameters = parameters.map(|(id, value)| Feed { id: *id, shape: value.shape.clone(), dtype: value.dtype });
        let feeds: Vec<Feed> = self.feeds(&shapes).chain(parameters).collect();
        let plan =
            Plan::lower(&self.graph, &self.engine, &feeds, differentiable)?.optimise(&self.graph, &self.engine)?;
        Ok(lock(&self.plans).insert(shapes, plan, prepared))
    }

    fn execute(&self, inputs: &[(&str, &Array)], wanted: &[usize]) -> Result<Vec<Array>> {
        let (shapes, inputs) = self.bind(inputs)?;
        let plan = self.plan(shapes, false, false)?;
        let (ids, mut arrays) = (wanted.iter().map(|&output| self.graph.outputs[output]), Vec::new());
        exec::run(&self.engine, (&self.graph, &plan), inputs, &ids.collect::<Vec<_>>(), |value, data| {
            let output = wanted[arrays.len()];
            let spare = lock(&self.spares)[output].take();
            let array = Array::from_data(value, data, &self.labels, spare)?;
            lock(&self.spares)[output] = Some(array.clone());
            arrays.push(array);
            Ok(())
        })?;
        Ok(arrays)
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
