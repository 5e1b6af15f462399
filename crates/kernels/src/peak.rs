//! The yardstick of the benchmarks: multiply-adds that wait for nothing.

use std::hint::black_box;

use crate::simd::{Isa, Kernel, MAX_LANES, MAX_PANEL_VECTORS, Simd};
use crate::tile::TILE_ROWS;

/// Runs `rounds` of independent multiply-adds in registers, and returns the floating-point operations done.
pub fn spin_multiply_adds(isa: Isa, rounds: usize) -> usize {
    isa.run(Spin { rounds })
}

struct Spin {
    rounds: usize,
}

impl Kernel for Spin {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> usize {
        let (factor, step) = (simd.splat(black_box(0.5)), simd.splat(black_box(1.0)));
        let count = TILE_ROWS * S::PANEL_VECTORS;
        let mut chains = [step; TILE_ROWS * MAX_PANEL_VECTORS];
        for chain in 0..count {
            chains[chain] = simd.load(black_box(&[1.0; MAX_LANES]));
        }
        for _ in 0..self.rounds {
            for chain in 0..count {
                chains[chain] = simd.mul_add(chains[chain], factor, step);
            }
        }
        for chain in 0..count {
            black_box(simd.lanes(chains[chain]));
        }
        2 * self.rounds * count * S::LANES
    }
}
