//! Planning: for one set of input shapes, the graph becomes a list of primitive steps with fixed shapes.

mod cache;
mod fuse;
mod schedule;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};

use lcembed_backend::Bodies;
use lcembed_backend::gpu::Program;
use lcembed_backend::gpu::kernels::allows_tf32;

pub use cache::{PlanCache, Purpose};
pub use schedule::Schedule;

use crate::builder::{Builder, Shortening};
use crate::compute::{Engine, Primitive, Step};
use crate::error::{Fault, Result};
use crate::format::DType;
use crate::graph::Graph;
use crate::tensor::{Constant, Origin, Placement, Value};

/// A value of the main graph that each run supplies.
pub struct Feed {
    pub id: usize,
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub placement: Placement,
}

impl Feed {
    pub fn like(id: usize, value: &Value) -> Self {
        Self { id, shape: value.shape.clone(), dtype: value.dtype, placement: value.placement }
    }
}

/// A node whose shapes or control flow depend on data, or that follows such a node. It runs after the steps.
#[derive(Clone)]
pub struct Deferred {
    pub node: usize,
    /// The data that it needs; `None` if it only reads another deferred node.
    pub cause: Option<String>,
}

pub struct Plan {
    pub steps: Vec<Step>,
    /// By id, the values that outputs and deferred nodes read.
    pub values: Vec<Option<Value>>,
    pub deferred: Vec<Deferred>,
    /// The turns of the loops that were unrolled.
    pub iterations: u64,
    pub differentiable: bool,
    pub shortening: Option<Shortening>,
    /// Whether any step is worth sharing among threads, once it is optimised.
    pub is_heavy: bool,
    /// For the sets of outputs that were last asked for.
    schedules: Mutex<Vec<Arc<Schedule>>>,
    /// Set once it is prepared on a GPU, where it is then replayed.
    pub program: OnceLock<Program>,
    /// The memory that only this plan holds, once it is optimised.
    bytes: u64,
}

impl Plan {
    /// Lowers every node, and keeps every value.
    pub fn lower(graph: &Graph, mut builder: Builder, feeds: &[Feed]) -> Result<Self> {
        let values = graph.initial_values(&mut builder)?;
        Self::lower_nodes(graph, 0..graph.nodes.len(), builder, values, feeds)
    }

    /// Lowers some of the nodes, from the `values` that are known and those that are fed.
    pub fn lower_nodes(
        graph: &Graph,
        nodes: impl Iterator<Item = usize>,
        mut builder: Builder,
        mut values: Vec<Option<Value>>,
        feeds: &[Feed],
    ) -> Result<Self> {
        for (index, Feed { id, shape, dtype, placement }) in feeds.iter().enumerate() {
            values[*id] =
                Some(builder.emit(Primitive::Input(index), Vec::new(), shape.clone(), (*dtype, *placement))?);
        }
        let (mut deferred, mut folded) = (Vec::new(), Folded::default());
        for (index, node) in nodes.map(|index| (index, &graph.nodes[index])) {
            if node.inputs.iter().flatten().any(|&id| values[id].is_none()) {
                deferred.push(Deferred { node: index, cause: None });
                continue;
            }
            let iterations = builder.iterations;
            builder.node = (index, builder.steps.len());
            match node.lower(&mut builder, &mut values) {
                Err(Fault::NeedsData(what)) => {
                    builder.discard_node();
                    builder.iterations = iterations;
                    deferred.push(Deferred { node: index, cause: Some(what) });
                }
                outcome => outcome?,
            }
            folded.count(node.outputs.iter().flatten().filter_map(|&id| values[id].as_ref()));
            builder.check_bytes(folded.bytes).map_err(|fault| fault.at(&node.label))?;
        }
        let Builder { steps, iterations, differentiable, shortening, packed_bytes, .. } = builder;
        Ok(Self {
            steps,
            values,
            deferred,
            iterations,
            differentiable,
            shortening,
            program: OnceLock::new(),
            bytes: packed_bytes,
            is_heavy: false,
            schedules: Mutex::default(),
        })
    }

    /// Fuses steps for the device's own kernels, and drops what no output needs.
    pub fn optimise(mut self, graph: &Graph, engine: &Engine) -> Result<Self> {
        let late_inputs = self.deferred.iter().flat_map(|deferred| graph.nodes[deferred.node].inputs.iter().flatten());
        let kept: HashSet<usize> = late_inputs.chain(&graph.outputs).copied().collect();
        for (id, value) in self.values.iter_mut().enumerate() {
            value.take_if(|_| !kept.contains(&id));
        }
        self.drop_unused_steps();
        // Counted now, since fusion hides computed weights in their packed form.
        self.bytes += self.own_bytes();
        let has_kernels = match engine.backend.bodies() {
            Bodies::Plain => false,
            Bodies::Tuned(_) => true,
            Bodies::Gpu(_) => !allows_tf32(),
        };
        if has_kernels && !self.differentiable {
            fuse::fuse(&mut self, engine.isa)?;
            self.drop_unused_steps();
        }
        self.is_heavy = self.steps.iter().any(Step::is_heavy);
        engine.limits.check_bytes(self.peak_bytes())?;
        Ok(self)
    }

    /// How often each step's result is read on the way to `roots`, these included.
    pub fn readers<'a>(&self, roots: impl Iterator<Item = &'a Value>) -> Vec<u32> {
        let mut readers = vec![0; self.steps.len()];
        roots.filter_map(Value::step).for_each(|index| readers[index] += 1);
        for (index, step) in self.steps.iter().enumerate().rev() {
            if readers[index] > 0 {
                step.operands.iter().filter_map(Value::step).for_each(|operand| readers[operand] += 1);
            }
        }
        readers
    }

    fn all_readers(&self) -> Vec<u32> {
        self.readers(self.values.iter().flatten())
    }

    fn drop_unused_steps(&mut self) {
        let readers = self.all_readers();
        let mut places = vec![0; self.steps.len()];
        for (index, step) in std::mem::take(&mut self.steps).into_iter().enumerate() {
            if readers[index] > 0 {
                places[index] = self.steps.len();
                self.steps.push(step);
            }
        }
        for value in self.steps.iter_mut().flat_map(|step| &mut step.operands).chain(self.values.iter_mut().flatten()) {
            if let Origin::Step(index) = &mut value.source {
                *index = places[*index];
            }
        }
    }

    /// The most that the results of steps take at one time.
    fn peak_bytes(&self) -> u64 {
        let (mut readers, mut held, mut peak) = (self.all_readers(), 0, 0);
        for (index, step) in self.steps.iter().enumerate() {
            held += step.result(index).bytes();
            peak = peak.max(held);
            for (operand, source) in step.operands.iter().filter_map(|operand| Some((operand, operand.step()?))) {
                readers[source] -= 1;
                held -= if readers[source] == 0 { operand.bytes() } else { 0 };
            }
        }
        peak
    }

    fn own_bytes(&self) -> u64 {
        let mut folded = Folded::default();
        folded.count(self.steps.iter().flat_map(|step| &step.operands).chain(self.values.iter().flatten()));
        folded.bytes
            + (self.steps.len() * size_of::<Step>() + (2 * self.steps.len() + self.values.len()) * size_of::<Value>())
                as u64
    }
}

/// A total over computed constants, each counted once.
#[derive(Default)]
struct Folded {
    seen: HashSet<*const Constant>,
    bytes: u64,
}

impl Folded {
    fn count<'a>(&mut self, values: impl Iterator<Item = &'a Value>) {
        for value in values {
            if value.known().is_some_and(|constant| constant.is_computed() && self.seen.insert(Arc::as_ptr(constant))) {
                self.bytes += value.bytes();
            }
        }
    }
}
