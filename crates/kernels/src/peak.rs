//! The yardstick of the benchmarks: multiply-adds that wait for nothing.

use std::hint::black_box;

use crate::simd::{Isa, Kernel, Simd};

const CHAINS: usize = 12;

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
        let mut chains = black_box([step; CHAINS]);
        for _ in 0..self.rounds {
            for chain in 0..CHAINS {
                chains[chain] = simd.mul_add(chains[chain], factor, step);
            }
        }
        black_box(chains);
        2 * self.rounds * CHAINS * S::LANES
    }
}
