//! `x/2 · (1 + erf(x/√2))` and its tanh approximation, with the factors in any order.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use lcembed_kernels::Function;

use super::{Match, Steps, either_order, in_order, same, scaled};
use crate::compute::{Binary, Step, Tuned, Unary};
use crate::tensor::Value;

/// Constants in files are rounded to float32.
fn near(found: f64, exact: f64) -> bool {
    (found / exact - 1.0).abs() < 3e-7
}

pub fn find(steps: Steps, step: &Step) -> Option<Match> {
    let (product, outer) = match scaled(step) {
        Some((inner, factor)) => (steps.of(inner)?, factor),
        None => (step, 1.0),
    };
    either_order(product, Binary::Mul).find_map(|(left, right)| {
        let (gate, gate_factor) = steps.unscaled(right);
        let (curve, _) = steps.shifted(gate).filter(|(_, shift)| *shift == 1.0)?;
        let (function, x) = error_function(steps, curve).or_else(|| approximation(steps, curve))?;
        let own_factor = if same(left, x) { 1.0 } else { scaled(steps.of(left)?).filter(|(of, _)| same(of, x))?.1 };
        let fits = near(outer * gate_factor * own_factor, 0.5);
        Some((Tuned::Function(function), vec![x.reshape(&step.shape).ok().filter(|_| fits)?]))
    })
}

fn error_function<'a>(steps: Steps<'a>, curve: &Value) -> Option<(Function, &'a Value)> {
    let (x, factor) = scaled(steps.of(steps.unary(curve, Unary::Erf)?)?)?;
    near(factor, FRAC_1_SQRT_2).then_some((Function::Gelu, x))
}

fn approximation<'a>(steps: Steps<'a>, curve: &Value) -> Option<(Function, &'a Value)> {
    let (sum, factor) = scaled(steps.of(steps.unary(curve, Unary::Tanh)?)?)?;
    let sum = steps.of(sum).filter(|_| near(factor, FRAC_2_PI.sqrt()))?;
    either_order(sum, Binary::Add).find_map(|(x, term)| {
        let (cube, weight) = scaled(steps.of(term)?)?;
        let is_square = |value: &Value| {
            let factors = steps.of(value).and_then(|square| in_order(square, Binary::Mul));
            factors.is_some_and(|(left, right)| same(left, x) && same(right, x))
        };
        let is_cube = either_order(steps.of(cube)?, Binary::Mul).any(|(left, right)| same(left, x) && is_square(right));
        (is_cube && near(weight, 0.044715)).then_some((Function::GeluTanh, x))
    })
}
