//! Transcendental functions of one vector. The tests hold each to 4e-7 of its float64 value. NaN stays NaN.

use std::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use crate::simd::Simd;

/// Adding this rounds a value below 2²² to an integer, and leaves that integer in the lowest bits.
const ROUNDER: f32 = 12_582_912.0;

/// Coefficients run from the constant term up.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::Vector, coefficients: [f32; N]) -> S::Vector {
    let mut sum = simd.splat(coefficients[N - 1]);
    for power in (0..N - 1).rev() {
        sum = simd.mul_add(sum, x, simd.splat(coefficients[power]));
    }
    sum
}

#[inline(always)]
fn round<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    simd.sub(simd.add(x, simd.splat(ROUNDER)), simd.splat(ROUNDER))
}

/// The least argument whose exponential [`exp_above`] can build.
pub(crate) const EXP_FLOOR: f32 = -86.5;

/// eˣ, and 0 below `floor`.
#[inline(always)]
pub(crate) fn exp_above<S: Simd>(simd: S, x: S::Vector, floor: f32) -> S::Vector {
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
pub(crate) fn attention_weight<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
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
pub(crate) fn sigmoid<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let one = simd.splat(1.0);
    simd.div(one, simd.add(one, exp_above(simd, simd.sub(simd.splat(0.0), x), EXP_FLOOR)))
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let far = simd.mul_add(sigmoid(simd, simd.add(x, x)), simd.splat(2.0), simd.splat(-1.0));
    // Near zero that difference cancels.
    let series = polynomial(simd, simd.mul(x, x), [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0]);
    simd.if_less(simd.abs(x), simd.splat(0.3), simd.mul(x, series), far)
}

/// Abramowitz and Stegun 7.1.26, and the Taylor series near zero.
#[inline(always)]
pub(crate) fn erf<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let (zero, one, square) = (simd.splat(0.0), simd.splat(1.0), simd.mul(x, x));
    let t = simd.div(one, simd.mul_add(simd.abs(x), simd.splat(0.327_591_1), one));
    let tail = polynomial(simd, t, [0.0, 0.254_829_6, -0.284_496_72, 1.421_413_8, -1.453_152_1, 1.061_405_4]);
    let size = simd.sub(one, simd.mul(tail, exp_above(simd, simd.sub(zero, square), -30.0)));
    let far = simd.if_less(x, zero, simd.sub(zero, size), size);
    let series = polynomial(simd, square, [1.0, -1.0 / 3.0, 0.1, -1.0 / 42.0, 1.0 / 216.0, -1.0 / 1320.0]);
    simd.if_less(square, simd.splat(0.25), simd.mul(simd.mul(x, simd.splat(FRAC_2_SQRT_PI)), series), far)
}

#[inline(always)]
pub(crate) fn gelu<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    let half = simd.mul(x, simd.splat(0.5));
    simd.mul_add(half, erf(simd, simd.mul(x, simd.splat(FRAC_1_SQRT_2))), half)
}

/// ½x(1 + tanh u) is x·sigmoid(2u).
#[inline(always)]
pub(crate) fn gelu_tanh<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    const SLOPE: f32 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    simd.mul(x, sigmoid(simd, simd.mul(x, polynomial(simd, simd.mul(x, x), [SLOPE, SLOPE * 0.044_715]))))
}

/// π in pieces so short that their products with a half-integer below 2¹² are exact, even without FMA.
pub const PI_PIECES: [f32; 3] = {
    let (high, middle) = (201.0 / 64.0, 2029.0 / 2_097_152.0);
    [high as f32, middle as f32, (std::f64::consts::PI - high - middle) as f32]
};
/// sin x / x as a polynomial in x², for x within a quarter turn of zero.
pub const SINE_SERIES: [f32; 6] = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0];

/// sin x in the lanes where `shift` is 0, and cos x where it is 0.5.
#[inline(always)]
pub(crate) fn wave<S: Simd>(simd: S, x: S::Vector, shift: S::Vector) -> S::Vector {
    const REACH: f32 = 12_000.0;

    let half_turns = round(simd, simd.mul_add(x, simd.splat(FRAC_1_PI), shift));
    let mut rest = x;
    for piece in PI_PIECES {
        rest = simd.mul_add(simd.sub(shift, half_turns), simd.splat(piece), rest);
    }
    let odd = simd.abs(simd.mul_add(round(simd, simd.mul(half_turns, simd.splat(0.5))), simd.splat(-2.0), half_turns));
    let signed = simd.mul(rest, simd.mul_add(odd, simd.splat(-2.0), simd.splat(1.0)));
    let result = simd.mul(signed, polynomial(simd, simd.mul(rest, rest), SINE_SERIES));
    if simd.max_lane(simd.if_less(simd.abs(x), simd.splat(REACH), simd.splat(0.0), simd.splat(1.0))) == 0.0 {
        return result;
    }
    let (angles, shifts, mut results) = (simd.lanes(x), simd.lanes(shift), simd.lanes(result));
    for lane in 0..S::LANES {
        if angles[lane].abs() >= REACH {
            results[lane] = if shifts[lane] == 0.0 { angles[lane].sin() } else { angles[lane].cos() };
        }
    }
    simd.load(&results)
}
