//! `softmax(scale · Q Kᵀ + biases) V`.

use super::{Match, Steps, either_order, scaled};
use crate::compute::{Binary, Primitive, Step, Tuned};
use crate::tensor::Value;

const MAX_BIASES: usize = 3;

pub fn find(steps: Steps, step: &Step) -> Option<Match> {
    let (Primitive::MatMul, [weights, values]) = (&step.primitive, &step.operands[..]) else { return None };
    let rank = weights.rank();
    let softmax = steps.of(weights).filter(|softmax| softmax.shape == weights.shape && rank <= 4)?;
    if !matches!(softmax.primitive, Primitive::Softmax(axis) if axis == rank - 1) {
        return None;
    }
    let mut biases = Vec::new();
    let (product, mut scale) = scores(steps, &softmax.operands[0], &weights.shape, &mut biases)?;
    let mut operands = Vec::new();
    for side in &product.operands {
        let (plain, factor) = steps.of(side).and_then(scaled).unwrap_or((side, 1.0));
        operands.push(plain.reshape(&side.shape).ok()?);
        scale *= factor;
    }
    operands.push(values.clone());
    let unshared = operands.iter().all(|operand| operand.shape[..rank - 2] == weights.shape[..rank - 2]);
    operands.extend(biases);
    (unshared && (scale as f32).is_normal()).then_some((Tuned::Attention { scale: scale as f32 }, operands))
}

/// The product and its factor, if `value` is a multiple of a product of this shape, plus `biases`.
fn scores<'a>(steps: Steps<'a>, value: &'a Value, shape: &[usize], biases: &mut Vec<Value>) -> Option<(&'a Step, f64)> {
    let (plain, scale) = steps.unscaled(value);
    if let Some(product) = steps.of(plain).filter(|step| matches!(step.primitive, Primitive::MatMul)) {
        return (product.shape == shape).then_some((product, scale));
    }
    let sum = steps.of(value).filter(|sum| sum.shape == shape && biases.len() < MAX_BIASES)?;
    either_order(sum, Binary::Add).filter(|(rest, _)| rest.shape == shape).find_map(|(rest, bias)| {
        biases.push(bias.clone());
        let found = scores(steps, rest, shape, biases);
        if found.is_none() {
            biases.pop();
        }
        found
    })
}
