//! The instructions behind the 8-bit products on Arm, where inputs are signed.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{Int8Kernel, Quads};
use crate::simd::neon::{Neon, Vector, bits_of, halves};
use crate::simd::{MultiplyAdd, intrinsics};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NeonQuads(Neon);

impl NeonQuads {
    pub(super) fn detect(simd: Neon) -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(simd))
    }
}

/// Rust has no stable intrinsic for it.
#[target_feature(enable = "dotprod")]
#[inline]
fn sdot(a: float32x4_t, b: float32x4_t, mut sums: float32x4_t) -> float32x4_t {
    // SAFETY: the instruction is enabled here, and touches only these registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums,
            in(vreg) a,
            in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl MultiplyAdd for NeonQuads {
    type Simd = Neon;
    const TILE: [usize; 2] = [6, 2];

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    halves! {
        add_products(a, b, sums) = sdot(a, b, sums);
        to_floats(sums) = vcvtq_f32_s32(vreinterpretq_s32_f32(sums));
    }
}

impl Quads for NeonQuads {
    const NAME: &'static str = "neon-dot";
    const LEAST_INPUT: f32 = -128.0;

    #[inline(always)]
    fn run<K: Int8Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn enabled<K: Int8Kernel>(quads: NeonQuads, kernel: K) -> K::Output {
            kernel.run(quads)
        }
        // SAFETY: `detect` found the feature.
        unsafe { enabled(self, kernel) }
    }

    #[inline(always)]
    fn store_low_bytes(self, quads: &mut [f32], [low, high]: Vector) {
        // SAFETY: every AArch64 processor has NEON, and two floats are eight bytes.
        unsafe {
            let shorts = vuzp1q_u16(vreinterpretq_u16_f32(low), vreinterpretq_u16_f32(high));
            vst1_u8(quads[..2].as_mut_ptr().cast(), vmovn_u16(shorts));
        }
    }

    intrinsics! {
        Vector;
        not_negative(vector) -> u16 = u16::from(!bits_of([vcltzq_f32(vector[0]), vcltzq_f32(vector[1])]));
    }
}
