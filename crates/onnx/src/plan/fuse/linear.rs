//! Products with constant weights, which take in the bias, and then the activation or the residual, that follow.

use lcembed_backend::gpu::kernels::Activation;
use lcembed_kernels::{Function, Isa, Operation, Order};

use super::{either_order, per_column, replace, sole_readers};
use crate::compute::{Binary, Primitive, Step, Tuned, Unary, operation};
use crate::error::Result;
use crate::plan::Plan;
use crate::tensor::Placement;

pub fn fuse(plan: &mut Plan, isa: Option<Isa>) -> Result<()> {
    let sole_reader = sole_readers(plan);
    for index in 0..plan.steps.len() {
        let (steps, product) = (&plan.steps, &plan.steps[index]);
        let (Primitive::MatMul, Placement::Device, [rows, matrix]) =
            (&product.primitive, product.placement, &product.operands[..])
        else {
            continue;
        };
        let (Some(weights), &[depth, width]) = (matrix.fixed(), &matrix.shape[..]) else { continue };
        let next = |last: usize| sole_reader[last].filter(|&next| steps[next].count() == product.count());
        let added = |next: usize, last: usize| {
            either_order(&steps[next], Binary::Add).find(|(own, _)| own.step() == Some(last)).map(|(_, other)| other)
        };

        let (mut last, mut operands) = (index, vec![rows.clone()]);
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
        let linear = if let Some(isa) = isa {
            let bias = bias.as_ref().map(|(.., values)| &values[..]);
            let weights = weights.packed(isa, [depth, width], Order::InputMajor, bias)?;
            let sparse = activation.is_none() && rows.step().is_some_and(|source| ends_in_relu(&steps[source]));
            Tuned::Linear { weights, activation, sparse }
        } else {
            let bias = bias.map(|(_, bias, _)| bias);
            operands.splice(1..1, [matrix].into_iter().chain(bias).cloned());
            Tuned::Product { activation: activation.and_then(Activation::of), has_bias: bias.is_some() }
        };
        let node = product.node;
        replace(&mut plan.steps[last], (linear, operands));
        plan.steps[last].node = node;
    }
    Ok(())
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
