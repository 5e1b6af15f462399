//! The sums from which a Fourier series is fitted to unevenly spaced points, at several frequencies at once.

use std::f32::consts::TAU;

use crate::simd::{Isa, Kernel, MAX_LANES, Simd};
use crate::waves::wave;

/// The harmonics of the series.
pub const HARMONICS: usize = 4;
/// Float32 sums are moved into float64 after this many points, so that long curves lose no precision.
const RUN: usize = 512;

/// Sums over the points at one frequency. Entry `h - 1` holds the cosine and sine terms of harmonic `h`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HarmonicSums {
    /// Of the weights. Products of two harmonics reach twice as high as the series.
    pub window: [[f64; 2]; 2 * HARMONICS],
    /// Of the weights times the values.
    pub signal: [[f64; 2]; HARMONICS],
}

/// The sums at each of `frequencies`. Phases are reduced in float64.
pub fn harmonic_sums(isa: Isa, time: &[f64], value: &[f64], weight: &[f64], frequencies: &[f64]) -> Vec<HarmonicSums> {
    assert!(value.len() == time.len() && weight.len() == time.len());
    let mut sums = vec![HarmonicSums::default(); frequencies.len()];
    for ((time, value), weight) in time.chunks(RUN).zip(value.chunks(RUN)).zip(weight.chunks(RUN)) {
        isa.run(AddSums { time, value, weight, frequencies, sums: &mut sums });
    }
    sums
}

struct AddSums<'a> {
    time: &'a [f64],
    value: &'a [f64],
    weight: &'a [f64],
    frequencies: &'a [f64],
    sums: &'a mut [HarmonicSums],
}

impl Kernel for AddSums<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        // Adding this rounds a float64 to an integer.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let zero = simd.splat(0.0);
        // Each point's cosines and sines are worked out first: one loop for everything would run out of registers.
        let mut waves = Vec::with_capacity(self.time.len());
        for (some, sums) in self.frequencies.chunks(S::LANES).zip(self.sums.chunks_mut(S::LANES)) {
            let mut frequencies = [0.0; MAX_LANES];
            frequencies[..some.len()].copy_from_slice(some);
            waves.clear();
            for &time in self.time {
                let mut turns = [0.0; MAX_LANES];
                for lane in 0..S::LANES {
                    let cycles = time * frequencies[lane];
                    turns[lane] = (cycles - ((cycles + ROUNDER) - ROUNDER)) as f32;
                }
                let angle = simd.mul(simd.load(&turns), simd.splat(TAU));
                waves.push([wave(simd, angle, simd.splat(0.5)), wave(simd, angle, zero)]);
            }
            for part in 0..2 {
                let (mut window, mut signal) = ([zero; 2 * HARMONICS], [zero; HARMONICS]);
                for ((wave, &value), &weight) in waves.iter().zip(self.value).zip(self.weight) {
                    let (value, weight) = (simd.splat(value as f32), simd.splat(weight as f32));
                    let twice_cos = simd.add(wave[0], wave[0]);
                    // Chebyshev's recurrence, which holds for cosines and sines alike.
                    let (mut before, mut term) = (if part == 0 { weight } else { zero }, simd.mul(weight, wave[part]));
                    for harmonic in 0..2 * HARMONICS {
                        window[harmonic] = simd.add(window[harmonic], term);
                        if harmonic < HARMONICS {
                            signal[harmonic] = simd.mul_add(term, value, signal[harmonic]);
                        }
                        (before, term) = (term, simd.sub(simd.mul(twice_cos, term), before));
                    }
                }
                for harmonic in 0..2 * HARMONICS {
                    for (sums, lane) in sums.iter_mut().zip(simd.lanes(window[harmonic])) {
                        sums.window[harmonic][part] += f64::from(lane);
                    }
                }
                for harmonic in 0..HARMONICS {
                    for (sums, lane) in sums.iter_mut().zip(simd.lanes(signal[harmonic])) {
                        sums.signal[harmonic][part] += f64::from(lane);
                    }
                }
            }
        }
    }
}
