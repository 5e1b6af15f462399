//! Layer norm and RMS norm, as PyTorch, TensorFlow and our own lowering spell them.

use std::sync::Arc;

use lcembed_kernels::NormKind;

use super::{Match, Steps, either_order, in_order, per_column, per_row, same};
use crate::compute::{Binary, Primitive, Reduce, Step, Tuned, Unary};
use crate::tensor::Value;

/// `sqrt(mean(of²) + epsilon)` over rows of `width`.
struct Spread<'a> {
    of: &'a Value,
    width: usize,
    epsilon: f64,
}

/// `spread.of / spread`, times `gain`.
struct Scaled<'a> {
    spread: Spread<'a>,
    gain: Option<Arc<[f32]>>,
}

pub fn find(steps: Steps, step: &Step) -> Option<Match> {
    let shifted = either_order(step, Binary::Add).find_map(|(scaled, bias)| {
        let scaled = gained(steps, steps.of(scaled).filter(|inner| inner.count() == step.count())?)?;
        let bias = per_column(step, bias, scaled.spread.width)?;
        Some((scaled, Some(bias)))
    });
    let (Scaled { spread, gain }, bias) =
        shifted.or_else(|| distributed(steps, step)).or_else(|| Some((gained(steps, step)?, None)))?;
    let (kind, x) = match centred(steps, &spread) {
        Some((x, _)) => (NormKind::Layer, x),
        None => (NormKind::Rms, spread.of),
    };
    let Spread { width, epsilon, .. } = spread;
    let kernel = Tuned::Norm { kind, width, epsilon: epsilon as f32, gain, bias };
    (x.count() == step.count()).then(|| (kernel, vec![x.clone()]))
}

/// The operand and the width, if `value` is the mean of each row.
fn row_mean<'a>(steps: Steps<'a>, value: &Value) -> Option<(&'a Value, usize)> {
    let step = steps.of(value).filter(|step| matches!(step.primitive, Primitive::Reduce(Reduce::Mean)))?;
    let rows = &step.operands[0];
    (rows.shape[2] == 1).then(|| (rows, rows.shape[1]))
}

fn spread<'a>(steps: Steps<'a>, value: &Value) -> Option<Spread<'a>> {
    let (variance, epsilon) = steps.shifted(steps.unary(value, Unary::Sqrt)?)?;
    let (squares, width) = row_mean(steps, variance)?;
    let (of, again) = in_order(steps.of(squares)?, Binary::Mul)?;
    (same(of, again) && of.count() == squares.count()).then_some(Spread { of, width, epsilon })
}

fn inverse_spread<'a>(steps: Steps<'a>, value: &Value) -> Option<Spread<'a>> {
    let divided = || in_order(steps.of(value)?, Binary::Div).filter(|(one, _)| one.number() == Some(1.0));
    spread(steps, steps.unary(value, Unary::Reciprocal).or_else(|| Some(divided()?.1))?)
}

/// `x` and its mean, if the spread is that of their difference.
fn centred<'a>(steps: Steps<'a>, spread: &Spread) -> Option<(&'a Value, &'a Value)> {
    let step = steps.of(spread.of)?;
    let (x, mean) = in_order(step, Binary::Sub)?;
    let (rows, width) = row_mean(steps, mean)?;
    (same(rows, x) && width == spread.width && x.count() == step.count() && per_row(step, mean, width))
        .then_some((x, mean))
}

/// `x / spread` or `x · (1 / spread)`.
fn normalised<'a>(steps: Steps<'a>, step: &Step) -> Option<Spread<'a>> {
    let fits = |x: &Value, factor: &Value, found: Spread<'a>| {
        (same(x, found.of) && x.count() == step.count() && per_row(step, factor, found.width)).then_some(found)
    };
    let divided = in_order(step, Binary::Div).and_then(|(x, by)| fits(x, by, spread(steps, by)?));
    divided.or_else(|| either_order(step, Binary::Mul).find_map(|(x, by)| fits(x, by, inverse_spread(steps, by)?)))
}

/// `(1 / spread) · gain`, at full size.
fn factors<'a>(steps: Steps<'a>, value: &Value) -> Option<Scaled<'a>> {
    let step = steps.of(value)?;
    either_order(step, Binary::Mul).find_map(|(inverse, gain)| {
        let spread = inverse_spread(steps, inverse).filter(|spread| per_row(step, inverse, spread.width))?;
        Some(Scaled { gain: Some(per_column(step, gain, spread.width)?), spread })
    })
}

fn gained<'a>(steps: Steps<'a>, step: &Step) -> Option<Scaled<'a>> {
    let mut full = either_order(step, Binary::Mul).filter(|(left, _)| left.count() == step.count());
    let with_gain = full.find_map(|(left, right)| match steps.of(left).and_then(|left| normalised(steps, left)) {
        Some(spread) => Some(Scaled { gain: Some(per_column(step, right, spread.width)?), spread }),
        None => factors(steps, right).filter(|found| same(left, found.spread.of) && right.count() == step.count()),
    });
    with_gain.or_else(|| Some(Scaled { spread: normalised(steps, step)?, gain: None }))
}

/// TensorFlow's `x · factors + (bias − mean · factors)`.
fn distributed<'a>(steps: Steps<'a>, step: &Step) -> Option<(Scaled<'a>, Option<Arc<[f32]>>)> {
    let full = |value: &Value| steps.of(value).filter(|inner| inner.count() == step.count());
    either_order(step, Binary::Add).find_map(|(product, offset)| {
        let (product, offset) = (full(product)?, full(offset)?);
        let (bias, correction) = in_order(offset, Binary::Sub)?;
        let correction = full(correction)?;
        either_order(product, Binary::Mul).find_map(|(x, scale)| {
            let found = factors(steps, scale).filter(|_| full(scale).is_some() && full(x).is_some())?;
            let (uncentred, mean) = centred(steps, &found.spread)?;
            let width = found.spread.width;
            let corrects = either_order(correction, Binary::Mul)
                .any(|(left, right)| same(left, mean) && same(right, scale) && per_row(correction, left, width));
            let bias = per_column(offset, bias, width).filter(|_| corrects && same(x, uncentred))?;
            Some((found, Some(bias)))
        })
    })
}
