//! The sine and cosine of one vector. The tests hold them to 4e-7 of their float64 values. NaN stays NaN.

use std::f32::consts::FRAC_1_PI;

use crate::math::{ROUNDER, polynomial};
use crate::simd::Simd;

#[inline(always)]
fn round<S: Simd>(simd: S, x: S::Vector) -> S::Vector {
    simd.sub(simd.add(x, simd.splat(ROUNDER)), simd.splat(ROUNDER))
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
