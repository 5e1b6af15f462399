//! A convolution takes in what follows it: a scale and a shift for each filter (a batch norm), then a residual, then
//! bounds (ReLU and Clip).

use super::{either_order, in_order, replace, sole_readers};
use crate::compute::{Binary, Convolution, Primitive, Step, Tuned, Unary};
use crate::plan::Plan;
use crate::tensor::Value;

pub fn fuse(plan: &mut Plan) {
    let (sole_reader, mut is_taken) = (sole_readers(plan), vec![false; plan.steps.len()]);
    // Two convolutions may meet in one sum. Going backwards, the later one takes it, and reads the earlier.
    for index in (0..plan.steps.len()).rev() {
        let first = &plan.steps[index];
        let Primitive::Tuned(Tuned::Convolution(layer)) = &first.primitive else { continue };
        let (mut layer, mut operands, mut last, node) = (layer.clone(), first.operands.clone(), index, first.node);
        while let Some(next) =
            sole_reader[last].filter(|&next| !is_taken[next] && plan.steps[next].shape == first.shape)
        {
            let is_own = |value: &Value| value.step() == Some(last) && value.shape == first.shape;
            if take_in(&mut layer, &mut operands, &plan.steps[next], is_own).is_none() {
                break;
            }
            (last, is_taken[next]) = (next, true);
        }
        replace(&mut plan.steps[last], (Tuned::Convolution(layer), operands));
        plan.steps[last].node = node;
    }
}

/// Makes `step` a part of `layer`, if it can be. `is_own` recognises the layer's result so far.
fn take_in(
    layer: &mut Convolution,
    operands: &mut Vec<Value>,
    step: &Step,
    is_own: impl Fn(&Value) -> bool,
) -> Option<()> {
    let other = |function| either_order(step, function).find(|(own, _)| is_own(own)).map(|(_, other)| other);
    let [low, high] = &mut layer.bounds;
    let bound = |function| other(function)?.number().map(|number| number as f32).filter(|number| !number.is_nan());
    let is_relu = matches!(step.primitive, Primitive::Unary(Unary::Relu)) && is_own(&step.operands[0]);
    if let Some(bound) = bound(Binary::Max).or(is_relu.then_some(0.0)) {
        (*low, *high) = (low.max(bound), high.max(bound));
        return Some(());
    }
    if let Some(bound) = bound(Binary::Min) {
        (*low, *high) = (low.min(bound), high.min(bound));
        return Some(());
    }
    if layer.bounds != Convolution::UNBOUNDED || operands.len() > 1 {
        return None;
    }
    let subtracted = in_order(step, Binary::Sub).filter(|(own, _)| is_own(own)).map(|(_, other)| other);
    if let Some(terms) = other(Binary::Add).or(subtracted).and_then(|terms| per_filter(step, terms)) {
        let sign = if subtracted.is_some() { -1.0 } else { 1.0 };
        layer.shift.iter_mut().zip(terms).for_each(|(shift, term)| *shift += sign * term);
    } else if let Some(factors) = other(Binary::Mul).and_then(|factors| per_filter(step, factors)) {
        for values in [&mut layer.scale, &mut layer.shift] {
            values.iter_mut().zip(&factors).for_each(|(value, factor)| *value *= factor);
        }
    } else {
        operands.push(other(Binary::Add).filter(|residual| residual.shape == step.shape)?.clone());
    }
    Some(())
}

/// One value for each filter, from a finite constant that varies along no other axis.
fn per_filter(step: &Step, operand: &Value) -> Option<Vec<f32>> {
    let constant = operand.fixed().filter(|_| operand.count() == operand.shape[1])?;
    let values = constant.on_host().ok()?.into_vec::<f32>().ok()?;
    values.iter().all(|value| value.is_finite()).then(|| values.repeat(step.shape[1] / values.len()))
}
