//! Collects the steps that operators ask for. A step whose operands are all known is computed at once, which folds
//! constants and shape arithmetic while planning, and is plain execution when everything is known.

mod arithmetic;
mod contraction;
mod layers;
mod movement;

use std::collections::BTreeMap;

pub use layers::RecurrentWeights;

pub use crate::compute::{Binary, Reduce, Span, Unary};
use crate::compute::{Engine, Machine, Primitive, Step};
use crate::error::{Fault, Result, ensure};
use crate::format::DType;
use crate::shape;
use crate::tensor::{Constant, Origin, Placement};
pub use crate::tensor::{Data, Value};

/// A node that would unroll to more steps than this runs without a plan.
const MAX_UNROLLED_STEPS: usize = 50_000;

pub struct Builder<'a> {
    engine: &'a Engine,
    pub steps: Vec<Step>,
    pub iterations: u64,
    /// Gradients must be able to flow through what is built.
    pub differentiable: bool,
    /// The node of the main graph being lowered, and its first step.
    pub node: (usize, usize),
    pub shortening: Option<Shortening>,
    /// The memory of packed weights that only this plan holds.
    pub packed_bytes: u64,
    /// By step, the float32 values that an integer result is known to equal. Quantised models then skip the integers.
    float_twins: BTreeMap<usize, Value>,
    machine: Machine<'a>,
}

/// Makes a graph that was exported for sequences of one length compute shorter ones. Nothing here checks that its
/// results still mean the same.
#[derive(Clone, Copy)]
pub struct Shortening {
    pub exported: usize,
    pub wanted: usize,
}

impl<'a> Builder<'a> {
    pub fn new(engine: &'a Engine, differentiable: bool, iterations: u64, shortening: Option<Shortening>) -> Self {
        let machine = Machine::new(engine, differentiable);
        Self {
            engine,
            steps: Vec::new(),
            iterations,
            differentiable,
            node: (0, 0),
            shortening,
            packed_bytes: 0,
            float_twins: BTreeMap::new(),
            machine,
        }
    }

    /// Forgets the steps of the node being lowered.
    pub fn discard_node(&mut self) {
        self.steps.truncate(self.node.1);
        self.float_twins.split_off(&self.node.1);
    }

    /// A constant of the file, as this plan is to see it. Under a [`Shortening`], axes of the exported length are cut,
    /// and multiples of that length in what may be a shape are scaled down.
    pub fn adapted(&mut self, constant: &Value) -> Result<Value> {
        let Some(Shortening { exported, wanted }) = self.shortening else { return Ok(constant.clone()) };
        if constant.dtype == DType::I64 && constant.count() <= shape::MAX_RANK {
            let (from, to) = (exported as i64, wanted as i64);
            let sizes = self.read_integers(constant, "a constant")?.into_iter();
            let sizes = sizes.map(|size| if size % from == 0 { size / from * to } else { size });
            return Ok(Value::integers(&constant.shape, DType::I64, sizes.collect()));
        }
        let mut axes = (0..constant.rank()).filter(|&axis| constant.shape[axis] == exported);
        axes.try_fold(constant.clone(), |value, axis| self.narrow(&value, axis, 0, wanted))
    }

    /// Counts one turn of a loop. All loops of a run share the limit.
    pub fn iterate(&mut self) -> Result<()> {
        let limit = self.engine.limits.iterations;
        self.iterations += 1;
        ensure!(
            self.iterations <= limit,
            "stopped after {limit} loop iterations in one run; if the model needs more, raise ‹max_iterations›"
        );
        match self.steps.len() - self.node.1 > MAX_UNROLLED_STEPS {
            true => Err(Fault::NeedsData("every turn of a loop too long to unroll".into())),
            false => Ok(()),
        }
    }

    /// Refuses to hold this much, before it is allocated.
    pub fn check_bytes(&self, bytes: u64) -> Result<()> {
        self.engine.limits.check_bytes(bytes)
    }

    fn check_size(&self, shape: &[usize], element_bytes: u64) -> Result<()> {
        shape::check(shape)?;
        let bytes = shape::count(shape) as u64 * element_bytes;
        self.check_bytes(bytes).map_err(|fault| fault.at(&format!("a result of shape {shape:?}")))
    }

    /// A result of the type and placement of `like`.
    pub fn emit(
        &mut self,
        primitive: Primitive,
        operands: Vec<Value>,
        shape: Vec<usize>,
        like: (DType, Placement),
    ) -> Result<Value> {
        let (dtype, placement) = like;
        self.check_size(&shape, if placement == Placement::Device { 4 } else { 8 })?;
        if shape.contains(&0) {
            return Ok(Value::new(&shape, dtype, placement, Constant::ready(Data::empty(placement), false)));
        }
        let step = Step { primitive, operands, shape, dtype, placement, node: self.node.0 };
        if step.operands.is_empty() || step.operands.iter().any(|operand| operand.known().is_none()) {
            let result = step.result(self.steps.len());
            self.steps.push(step);
            return Ok(result);
        }
        let live = step.operands.iter().any(|operand| operand.fixed().is_none());
        let data = if live {
            self.machine.compute_known(&step)?
        } else {
            Machine::folding(self.engine).compute_known(&step)?
        };
        let source = Origin::Known(Constant::ready(data, live).into());
        Ok(Value { shape: step.shape, dtype, placement, source })
    }

    /// The integers of a tensor on which the plan itself depends.
    pub fn read_integers(&self, value: &Value, what: &str) -> Result<Vec<i64>> {
        ensure!(!value.dtype.is_float(), "{what} must be integers, not {}", value.dtype);
        self.read(value, what)?.into_integers()
    }

    pub fn read_integer(&self, value: &Value, what: &str) -> Result<i64> {
        ensure!(value.count() == 1, "{what} must be one value, but has shape {:?}", value.shape);
        Ok(self.read_integers(value, what)?[0])
    }

    pub fn read_number(&self, value: &Value, what: &str) -> Result<f64> {
        ensure!(value.count() == 1, "{what} must be one value, but has shape {:?}", value.shape);
        Ok(self.read(value, what)?.into_doubles()?[0])
    }

    pub fn read_numbers(&self, value: &Value, what: &str) -> Result<Vec<f64>> {
        self.read(value, what)?.into_doubles()
    }

    fn read(&self, value: &Value, what: &str) -> Result<Data> {
        value.known().ok_or_else(|| Fault::NeedsData(what.to_owned()))?.on_host()
    }

    /// An int64 constant with `entry` of each flat position.
    pub fn table(&self, shape: &[usize], entry: impl FnMut(usize) -> i64) -> Result<Value> {
        self.check_size(shape, 8)?;
        Ok(Value::integers(shape, DType::I64, (0..shape::count(shape)).map(entry).collect()))
    }

    /// A constant of the floating-point type of `like`, with `entry` of each flat position.
    pub fn float_table(&self, like: &Value, shape: &[usize], entry: impl FnMut(usize) -> f64) -> Result<Value> {
        self.check_size(shape, 8)?;
        let entries = (0..shape::count(shape)).map(entry);
        let data = match like.expect_float()?.placement {
            Placement::Double => Data::on_host(entries.collect()),
            _ => Data::from_floats(entries.map(|entry| entry as f32).collect()),
        };
        Ok(Value::new(shape, like.dtype, like.placement, Constant::ready(data, false)))
    }

    /// A constant of the type of `like`.
    pub fn fill(&mut self, like: &Value, shape: &[usize], number: f64) -> Result<Value> {
        self.expand(&like.scalar(number), shape)
    }
}
