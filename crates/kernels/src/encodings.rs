//! Encodings of time and position.

use crate::matrix::MatrixMut;
use crate::simd::{Isa, Kernel, Simd};
use crate::waves;

/// Adds a wave of `times[row] * rates[column]` to each entry: a sine where `shifts[column]` is 0, a cosine where it
/// is 0.5. The angle is rounded to float32 first, as the published graphs do.
pub fn add_sinusoids(isa: Isa, times: &[f32], rates: &[f32], shifts: &[f32], output: MatrixMut<'_>) {
    assert!(times.len() == output.rows && rates.len() == output.columns && shifts.len() == output.columns);
    isa.run(Sinusoids { times, rates, shifts, output });
}

struct Sinusoids<'a> {
    times: &'a [f32],
    rates: &'a [f32],
    shifts: &'a [f32],
    output: MatrixMut<'a>,
}

impl Kernel for Sinusoids<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        for (row, &time) in self.times.iter().enumerate() {
            let columns = self.rates.chunks(S::LANES).zip(self.shifts.chunks(S::LANES));
            for (entries, (rates, shifts)) in self.output.row(row).chunks_mut(S::LANES).zip(columns) {
                let wave = waves::wave(simd, simd.mul(simd.splat(time), simd.load(rates)), simd.load(shifts));
                simd.store(entries, simd.add(simd.load(entries), wave));
            }
        }
    }
}

/// Rotary positions: in each head of `2 * cosines.len()` values, turns value `i` and its twin in the other half by
/// angle `i`.
pub fn rotate_pairs(isa: Isa, heads: &mut [f32], cosines: &[f32], sines: &[f32]) {
    assert!(cosines.len() == sines.len() && heads.len().is_multiple_of(2 * sines.len()));
    isa.run(Rotate { heads, cosines, sines });
}

struct Rotate<'a> {
    heads: &'a mut [f32],
    cosines: &'a [f32],
    sines: &'a [f32],
}

impl Kernel for Rotate<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        for head in self.heads.chunks_exact_mut(2 * self.sines.len()) {
            let (firsts, seconds) = head.split_at_mut(self.sines.len());
            for ((a, b), (cos, sin)) in firsts.iter_mut().zip(seconds).zip(self.cosines.iter().zip(self.sines)) {
                (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
            }
        }
    }
}
