//! Recognises runs of steps that one tuned kernel computes. Patterns are easier to match here than in the file,
//! since reshapes are gone and shape arithmetic is folded.

mod attention;
mod convolution;
mod elu;
mod formula;
mod gelu;
mod linear;
mod norm;

use std::sync::Arc;

use lcembed_backend::gpu::kernels::{Activation, WIDEST_HEAD};
use lcembed_kernels::Isa;

use super::Plan;
use crate::compute::{Binary, Primitive, Step, Tuned, Unary};
use crate::error::Result;
use crate::tensor::{Placement, Value};

/// A kernel and its operands.
type Match = (Tuned, Vec<Value>);

/// `isa` is that of the `cpu` device. Without one, the kernels are a GPU's.
pub fn fuse(plan: &mut Plan, isa: Option<Isa>) -> Result<()> {
    // From the end, so that the longest match is found first.
    for index in (0..plan.steps.len()).rev() {
        let (steps, step) = (Steps(&plan.steps), &plan.steps[index]);
        if step.placement == Placement::Device
            && let Some(found) = (norm::find(steps, step).or_else(|| gelu::find(steps, step)))
                .or_else(|| elu::find(steps, step))
                .or_else(|| attention::find(steps, step))
            && (isa.is_some() || suits_a_gpu(&found))
        {
            replace(&mut plan.steps[index], found);
        }
    }
    linear::fuse(plan, isa)?;
    if isa.is_some() {
        convolution::fuse(plan);
        formula::fuse(plan);
    }
    Ok(())
}

/// Drops unused steps, and gives for each other step the one step that reads it, if nothing else does.
fn sole_readers(plan: &mut Plan) -> Vec<Option<usize>> {
    plan.drop_unused_steps();
    let (readers, mut sole_reader) = (plan.all_readers(), vec![None; plan.steps.len()]);
    for (index, step) in plan.steps.iter().enumerate() {
        for source in step.operands.iter().filter_map(Value::step) {
            sole_reader[source] = (readers[source] == 1).then_some(index);
        }
    }
    sole_reader
}

fn suits_a_gpu((kernel, operands): &Match) -> bool {
    let is_narrow = |heads: &Value| heads.shape.last().is_some_and(|&width| width <= WIDEST_HEAD);
    match kernel {
        Tuned::Attention { .. } => is_narrow(&operands[0]) && is_narrow(&operands[2]),
        Tuned::Function(function) => Activation::of(*function).is_some(),
        // A norm's gain is held on the host.
        _ => false,
    }
}

fn replace(step: &mut Step, (kernel, operands): Match) {
    (step.primitive, step.operands) = (Primitive::Tuned(kernel), operands);
}

#[derive(Clone, Copy)]
struct Steps<'a>(&'a [Step]);

impl<'a> Steps<'a> {
    fn of(self, value: &Value) -> Option<&'a Step> {
        Some(&self.0[value.step()?])
    }

    /// The operand, if `value` is `function` of it.
    fn unary(self, value: &Value, function: Unary) -> Option<&'a Value> {
        let step = self.of(value)?;
        matches!(step.primitive, Primitive::Unary(found) if found == function).then(|| &step.operands[0])
    }

    /// `x` and the number, if `value` is `x + number`.
    fn shifted(self, value: &Value) -> Option<(&'a Value, f64)> {
        either_order(self.of(value)?, Binary::Add).find_map(|(x, shift)| Some((x, shift.number()?)))
    }

    /// `value` with its constant factors taken out, and their product.
    fn unscaled(self, value: &'a Value) -> (&'a Value, f64) {
        let (mut value, mut factor) = (value, 1.0);
        for _ in 0..4 {
            let Some((inner, more)) = self.of(value).and_then(scaled) else { break };
            (value, factor) = (inner, factor * more);
        }
        (value, factor)
    }
}

/// `x` and the factor, if `step` is a multiple of `x`.
fn scaled(step: &Step) -> Option<(&Value, f64)> {
    let product = either_order(step, Binary::Mul).find_map(|(x, factor)| Some((x, factor.number()?)));
    product.or_else(|| in_order(step, Binary::Div).and_then(|(x, divisor)| Some((x, 1.0 / divisor.number()?))))
}

fn in_order(step: &Step, function: Binary) -> Option<(&Value, &Value)> {
    let found = matches!(step.primitive, Primitive::Binary(found) if found == function);
    found.then(|| (&step.operands[0], &step.operands[1]))
}

fn either_order(step: &Step, function: Binary) -> impl Iterator<Item = (&Value, &Value)> {
    in_order(step, function).into_iter().flat_map(|(left, right)| [(left, right), (right, left)])
}

fn same(left: &Value, right: &Value) -> bool {
    left.step().is_some() && left.step() == right.step()
}

/// Whether `operand` gives one value to each run of `width` elements of the result of `step`.
fn per_row(step: &Step, operand: &Value, width: usize) -> bool {
    let shared = operand.shape.iter().zip(&step.shape).take_while(|(own, full)| own == full).count();
    operand.count() * width == step.count() && operand.shape[shared..].iter().all(|&dim| dim == 1)
}

/// Whether `step` repeats `operand` along each run of `width` elements.
fn is_per_column(step: &Step, operand: &Value, width: usize) -> bool {
    let ones = operand.shape.iter().take_while(|&&dim| dim == 1).count();
    operand.count() == width && operand.shape[ones..] == step.shape[ones..]
}

/// The values of such an operand, if it is a constant.
fn per_column(step: &Step, operand: &Value, width: usize) -> Option<Arc<[f32]>> {
    Some(
        operand.fixed().filter(|_| is_per_column(step, operand, width))?.on_host().ok()?.into_vec::<f32>().ok()?.into(),
    )
}
