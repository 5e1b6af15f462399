//! Transcendental functions of vectors. The tests hold each to 4e-7 of its float64 value. NaN stays NaN.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use crate::simd::lanewise::Lanewise;

/// Adding this rounds a value below 2²² to an integer, and leaves that integer in the lowest bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// Coefficients run from the constant term up.
#[inline(always)]
pub(crate) fn polynomial<S: Lanewise, const N: usize>(simd: S, x: S::Values, coefficients: [f32; N]) -> S::Values {
    let mut sum = simd.splat(coefficients[N - 1]);
    for power in (0..N - 1).rev() {
        sum = simd.mul_add(sum, x, simd.splat(coefficients[power]));
    }
    sum
}

/// The least argument whose exponential [`exp_above`] can build.
pub(crate) const EXP_FLOOR: f32 = -86.5;

/// eˣ, and 0 below `floor`.
#[inline(always)]
pub(crate) fn exp_above<S: Lanewise>(simd: S, x: S::Values, floor: f32) -> S::Values {
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    // The series of 2eʳ goes with 2ⁿ⁻¹, which exists even for n = 128.
    const SERIES: [f32; 8] = [2.0, 2.0, 1.0, 1.0 / 3.0, 1.0 / 12.0, 1.0 / 60.0, 1.0 / 360.0, 1.0 / 2520.0];
    let bounded = simd.min(simd.splat(89.0), simd.max(simd.splat(floor), x));
    let biased = simd.mul_add(bounded, simd.splat(LOG2_E), simd.splat(ROUNDER + 126.0));
    let n = simd.sub(biased, simd.splat(ROUNDER + 126.0));
    let r = simd.mul_add(n, simd.splat(-LN_2_LOW), simd.mul_add(n, simd.splat(-LN_2_HIGH), bounded));
    let result = simd.mul(polynomial(simd, r, SERIES), simd.shift_into_exponent(biased));
    simd.if_less(x, simd.splat(floor), simd.splat(0.0), result)
}

/// eˣ for x ≤ 0, in fewer steps than [`exp_above`]. Its relative error grows with -x, but there the weight is
/// negligible.
#[inline(always)]
pub(crate) fn attention_weight<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    // A weight below e⁻⁶⁰ adds nothing to a float32 sum, and its products would be slow subnormal numbers.
    const FLOOR: f32 = -60.0;
    // The minimax polynomial of 2ʳ, for r within ±½.
    #[allow(clippy::approx_constant)]
    const SERIES: [f32; 6] = [1.0, 0.693_147, 0.240_222_42, 0.055_507_336, 0.009_671_513, 0.001_326_472_7];
    let bounded = simd.max(simd.splat(FLOOR), x);
    let biased = simd.mul_add(bounded, simd.splat(LOG2_E), simd.splat(ROUNDER + 127.0));
    let r = simd.mul_add(bounded, simd.splat(LOG2_E), simd.sub(simd.splat(ROUNDER + 127.0), biased));
    let result = simd.mul(polynomial(simd, r, SERIES), simd.shift_into_exponent(biased));
    simd.if_less(x, simd.splat(FLOOR), simd.splat(0.0), result)
}

#[inline(always)]
pub(crate) fn sigmoid<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    let one = simd.splat(1.0);
    simd.div(one, simd.add(one, exp_above(simd, simd.sub(simd.splat(0.0), x), EXP_FLOOR)))
}

/// eˣ − 1, which does not cancel near zero. `x` is held within ±40, so that the product of two is finite.
#[inline(always)]
pub(crate) fn exp_less_one<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    const SERIES: [f32; 7] = [1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];
    let bounded = simd.min(simd.splat(40.0), simd.max(simd.splat(-40.0), x));
    let biased = simd.mul_add(bounded, simd.splat(LOG2_E), simd.splat(ROUNDER + 127.0));
    let r = simd.mul_add(simd.sub(biased, simd.splat(ROUNDER + 127.0)), simd.splat(-LN_2), bounded);
    let power = simd.shift_into_exponent(biased);
    simd.mul_add(simd.mul(power, r), polynomial(simd, r, SERIES), simd.sub(power, simd.splat(1.0)))
}

#[inline(always)]
pub(crate) fn tanh<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    let growth = exp_less_one(simd, simd.add(x, x));
    simd.div(growth, simd.add(growth, simd.splat(2.0)))
}

#[inline(always)]
pub(crate) fn elu<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    // A choice between the two would become a masked store, which AMD's processors take long over.
    simd.add(simd.max(simd.splat(0.0), x), exp_less_one(simd, simd.min(simd.splat(0.0), x)))
}

/// sigmoid(gate) · tanh(x), with one division.
#[inline(always)]
pub(crate) fn gated_tanh<S: Lanewise>(simd: S, gate: S::Values, x: S::Values) -> S::Values {
    let (growth, two) = (exp_less_one(simd, simd.add(x, x)), simd.splat(2.0));
    simd.div(growth, simd.mul(simd.add(growth, two), over_sigmoid(simd, gate)))
}

/// 1 / sigmoid(x).
#[inline(always)]
fn over_sigmoid<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    simd.add(exp_less_one(simd, simd.sub(simd.splat(0.0), x)), simd.splat(2.0))
}

/// erfc(x) · exp(x²) for x ≥ 0, by Abramowitz and Stegun 7.1.26.
#[inline(always)]
fn scaled_erfc<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    let t = simd.div(simd.splat(1.0), simd.mul_add(x, simd.splat(0.327_591_1), simd.splat(1.0)));
    simd.mul(t, polynomial(simd, t, [0.254_829_6, -0.284_496_72, 1.421_413_8, -1.453_152_1, 1.061_405_4]))
}

/// Near zero it takes the Taylor series.
#[inline(always)]
pub(crate) fn erf<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    let (zero, one, square) = (simd.splat(0.0), simd.splat(1.0), simd.mul(x, x));
    let tail = scaled_erfc(simd, simd.abs(x));
    let size = simd.sub(one, simd.mul(tail, exp_above(simd, simd.sub(zero, square), -30.0)));
    let far = simd.if_less(x, zero, simd.sub(zero, size), size);
    let series = polynomial(simd, square, [1.0, -1.0 / 3.0, 0.1, -1.0 / 42.0, 1.0 / 216.0, -1.0 / 1320.0]);
    simd.if_less(square, simd.splat(0.25), simd.mul(simd.mul(x, simd.splat(FRAC_2_SQRT_PI)), series), far)
}

/// max(x, 0) − ½|x| erfc(|x| / √2).
#[inline(always)]
pub(crate) fn gelu<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    let size = simd.min(simd.splat(12.0), simd.abs(x));
    let less_half = simd.mul(size, simd.splat(-0.5));
    let tail = simd.mul(less_half, scaled_erfc(simd, simd.mul(size, simd.splat(FRAC_1_SQRT_2))));
    simd.mul_add(tail, attention_weight(simd, simd.mul(less_half, size)), simd.max(simd.splat(0.0), x))
}

/// ½x(1 + tanh u) is x·sigmoid(2u).
#[inline(always)]
pub(crate) fn gelu_tanh<S: Lanewise>(simd: S, x: S::Values) -> S::Values {
    const SLOPE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    simd.mul(x, sigmoid(simd, simd.mul(x, polynomial(simd, simd.mul(x, x), [SLOPE, SLOPE * 0.044_715]))))
}

/// The next cell state of an LSTM.
#[inline(always)]
pub(crate) fn lstm_cell<S: Lanewise>(
    simd: S,
    cell: S::Values,
    [input, forget, candidate]: [S::Values; 3],
) -> S::Values {
    simd.add(simd.div(cell, over_sigmoid(simd, forget)), gated_tanh(simd, input, candidate))
}
