//! Products with constant weights, which take in the bias, and then the activation or the residual, that follow. A
//! quantised one also takes in the quantisation before it, and the scales after it.

use lcembed_backend::gpu::kernels::Activation;
use lcembed_kernels::{Function, Isa, Operation, Order};

use super::{Steps, either_order, in_order, is_per_column, per_column, replace, same, sole_readers};
use crate::compute::{Binary, Primitive, Step, Tuned, Unary, operation};
use crate::error::Result;
use crate::plan::Plan;
use crate::tensor::{Placement, Value};

pub fn fuse(plan: &mut Plan, isa: Option<Isa>) -> Result<()> {
    let sole_reader = sole_readers(plan);
    let mut is_fused = vec![false; plan.steps.len()];
    for index in 0..plan.steps.len() {
        let (steps, product) = (&plan.steps, &plan.steps[index]);
        let width = product.shape.last().copied().unwrap_or(1);
        let next = |last: usize| sole_reader[last].filter(|&next| steps[next].count() == product.count());
        let other = |function: Binary, next: usize, last: usize| {
            either_order(&steps[next], function).find(|(own, _)| own.step() == Some(last)).map(|(_, other)| other)
        };
        let added = |next: usize, last: usize| other(Binary::Add, next, last);

        let (mut last, mut operands) = match (&product.primitive, product.placement, &product.operands[..]) {
            (Primitive::MatMul, Placement::Device, [rows, matrix])
                if matrix.fixed().is_some() && matrix.rank() == 2 =>
            {
                (index, vec![rows.clone()])
            }
            (Primitive::Tuned(Tuned::QuantisedProduct { lowest, .. }), _, [rows, step, shift, zero, one])
                if !is_fused[index] =>
            {
                let fits =
                    |next: usize, scales: &Value| scales.count() == 1 || is_per_column(&steps[next], scales, width);
                let scaled = next(index).and_then(|next| {
                    Some((next, other(Binary::Mul, next, index).filter(|scales| fits(next, scales))?))
                });
                let (last, scales) = scaled.unwrap_or((index, one));
                let [x, step, shift] = unquantised(Steps(steps), rows, *lowest).unwrap_or([rows, step, shift]);
                (last, vec![x.reshape(&rows.shape)?, step.clone(), shift.clone(), zero.clone(), scales.clone()])
            }
            _ => continue,
        };
        let bias = next(last).and_then(|next| {
            let bias = added(next, last)?;
            Some((next, bias, per_column(&steps[next], bias, width)?))
        });
        last = bias.as_ref().map_or(last, |(next, ..)| *next);
        let is_known = |function: &Function| isa.is_some() || Activation::of(*function).is_some();
        let activation = next(last).and_then(|next| Some((next, activation_of(&steps[next]).filter(is_known)?)));
        let residual = next(last).and_then(|next| Some((next, added(next, last)?)));
        if let Some((next, _)) = activation {
            last = next;
        } else if let Some((next, residual)) = residual.filter(|(_, residual)| residual.count() == product.count()) {
            last = next;
            operands.push(residual.clone());
        }

        let activation = activation.map(|(_, function)| function);
        let (rows, matrix) = (&product.operands[0], &product.operands[1]);
        let linear = if let Primitive::Tuned(Tuned::QuantisedProduct { weights, lowest, .. }) = &product.primitive {
            let bias = bias.map(|(.., values)| values);
            Tuned::QuantisedProduct { weights: weights.clone(), lowest: *lowest, bias, activation }
        } else if let Some((isa, weights)) = isa.zip(matrix.fixed()) {
            let bias = bias.as_ref().map(|(.., values)| &values[..]);
            let weights = weights.packed(isa, [matrix.shape[0], width], Order::InputMajor, bias)?;
            let sparse = activation.is_none() && rows.step().is_some_and(|source| ends_in_relu(&steps[source]));
            Tuned::Linear { weights, activation, sparse }
        } else {
            let bias = bias.map(|(_, bias, _)| bias);
            operands.splice(1..1, [matrix].into_iter().chain(bias).cloned());
            Tuned::Product { activation: activation.and_then(Activation::of), has_bias: bias.is_some() }
        };
        let node = product.node;
        replace(&mut plan.steps[last], (linear, operands));
        (plan.steps[last].node, is_fused[last]) = (node, true);
    }
    Ok(())
}

/// The floats, their step and their zero point, if `integers` are those on a grid of bytes from `lowest`.
fn unquantised<'a>(steps: Steps<'a>, integers: &Value, lowest: f32) -> Option<[&'a Value; 3]> {
    let (raised, highest) = in_order(steps.of(integers)?, Binary::Min)?;
    let raising = steps.of(raised).filter(|step| matches!(step.primitive, Primitive::Select))?;
    let [is_above, shifted, least] = &raising.operands[..] else { return None };
    let (bound, compared) = in_order(steps.of(is_above)?, Binary::Less)?;
    let (rounded, zero_point) = in_order(steps.of(shifted)?, Binary::Add)?;
    let (x, step) = in_order(steps.of(steps.unary(rounded, Unary::Round)?)?, Binary::Div)?;
    let bounds = [bound.number()?, least.number()?, highest.number()? - 255.0];
    let is_one_grid = step.count() == 1 && zero_point.count() == 1 && x.count() == integers.count();
    (is_one_grid && bounds == [f64::from(lowest); 3] && same(compared, shifted)).then_some([x, step, zero_point])
}

fn activation_of(step: &Step) -> Option<Function> {
    if let Operation::Apply(function) = operation(&step.primitive)? { Some(function) } else { None }
}

fn ends_in_relu(step: &Step) -> bool {
    matches!(
        step.primitive,
        Primitive::Unary(Unary::Relu) | Primitive::Tuned(Tuned::Linear { activation: Some(Function::Relu), .. })
    )
}
