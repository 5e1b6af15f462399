use crate::math::{EXP_FLOOR, exp_above};
use crate::simd::{Isa, Kernel, Simd};

/// Replaces each row of `width` values by its softmax. A row of nothing but minus infinity becomes NaN.
pub fn softmax(isa: Isa, rows: &mut [f32], width: usize) {
    assert!(rows.len().is_multiple_of(width));
    isa.run(Softmax { rows, width });
}

struct Softmax<'a> {
    rows: &'a mut [f32],
    width: usize,
}

impl Kernel for Softmax<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for row in self.rows.chunks_exact_mut(self.width) {
            let mut largest = simd.splat(f32::NEG_INFINITY);
            for chunk in row.chunks(S::LANES) {
                largest = simd.max(largest, simd.load_or(chunk, f32::NEG_INFINITY));
            }
            let (largest, mut sum) = (simd.splat(simd.max_lane(largest)), simd.splat(0.0));
            for chunk in row.chunks_mut(S::LANES) {
                let weight = exp_above(simd, simd.sub(simd.load_or(chunk, f32::NEG_INFINITY), largest), EXP_FLOOR);
                sum = simd.add(sum, weight);
                simd.store(chunk, weight);
            }
            let scale = simd.splat(1.0 / simd.sum_lanes(sum));
            for chunk in row.chunks_mut(S::LANES) {
                simd.store(chunk, simd.mul(simd.load(chunk), scale));
            }
        }
    }
}
