//! NEON, which every AArch64 processor has. A vector is two registers, so that kernels have the shapes of AVX2.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Kernel, MAX_LANES, SET_BITS, Simd, intrinsics};

pub(crate) type Vector = [float32x4_t; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Neon;

/// Implements methods that do the same to each register of their vectors.
macro_rules! halves {
    ($($name:ident($($argument:ident),*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: Vector),*) -> Vector {
            // SAFETY: `self` exists only if the processor has these instructions.
            unsafe { [{ $(let $argument = $argument[0];)* $body }, { $(let $argument = $argument[1];)* $body }] }
        }
    )*};
}
pub(crate) use halves;

/// A bit for each lane of a comparison's result.
#[inline(always)]
pub(crate) fn bits_of([low, high]: [uint32x4_t; 2]) -> u8 {
    const BITS: [u16; 8] = [1, 2, 4, 8, 16, 32, 64, 128];
    // SAFETY: every AArch64 processor has NEON, and the array fills a register.
    unsafe {
        let masks = vuzp1q_u16(vreinterpretq_u16_u32(low), vreinterpretq_u16_u32(high));
        vaddvq_u16(vandq_u16(masks, vld1q_u16(BITS.as_ptr()))) as u8
    }
}

impl Simd for Neon {
    type Vector = Vector;
    const NAME: &'static str = "neon";
    const LANES: usize = 8;
    const PANEL_VECTORS: usize = 2;

    #[inline(never)]
    fn run<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector {
        // SAFETY: every AArch64 processor has NEON.
        [unsafe { vdupq_n_f32(value) }; 2]
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> Vector {
        // SAFETY: the caller vouches for the pointer.
        unsafe { [vld1q_f32(from), vld1q_f32(from.add(4))] }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, [low, high]: Vector) {
        // SAFETY: the caller vouches for the pointer.
        unsafe {
            vst1q_f32(to, low);
            vst1q_f32(to.add(4), high);
        }
    }

    halves! {
        add(a, b) = vaddq_f32(a, b);
        sub(a, b) = vsubq_f32(a, b);
        mul(a, b) = vmulq_f32(a, b);
        div(a, b) = vdivq_f32(a, b);
        mul_add(a, b, c) = vfmaq_f32(c, a, b);
        max(a, b) = vbslq_f32(vcgtq_f32(a, b), a, b);
        min(a, b) = vbslq_f32(vcltq_f32(a, b), a, b);
        abs(a) = vabsq_f32(a);
        if_less(a, b, then, otherwise) = vbslq_f32(vcltq_f32(a, b), then, otherwise);
        shift_into_exponent(a) = vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
    }

    intrinsics! {
        Vector;
        interleave(a, b) -> [Vector; 2] =
            [[vzip1q_f32(a[0], b[0]), vzip2q_f32(a[0], b[0])], [vzip1q_f32(a[1], b[1]), vzip2q_f32(a[1], b[1])]];
        sum_lanes(a) -> f32 = vaddvq_f32(vaddq_f32(a[0], a[1]));
        max_lane(a) -> f32 = vmaxnmvq_f32(vmaxnmq_f32(a[0], a[1]));
    }

    #[inline(always)]
    fn prefetch(self, address: *const f32) {
        // SAFETY: a prefetch never faults, and reads nothing that the program can see.
        unsafe { asm!("prfm pldl2keep, [{}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags)) }
    }

    #[inline(always)]
    fn list_non_zero(self, row: &[f32], values: &mut [f32], indices: &mut [u32]) -> usize {
        assert!(values.len().min(indices.len()) >= row.len() + MAX_LANES);
        let mut count = 0;
        for (chunk, first) in row.chunks(Self::LANES).zip((0..).step_by(Self::LANES)) {
            let [low, high] = self.load(chunk);
            // SAFETY: `count` never passes `row.len()`, so each whole-vector store stays within the room just asserted.
            unsafe {
                let bits = !bits_of([vceqzq_f32(low), vceqzq_f32(high)]);
                let kept = vmovl_u8(vcreate_u8(SET_BITS[usize::from(bits)]));
                let table = uint8x16x2_t(vreinterpretq_u8_f32(low), vreinterpretq_u8_f32(high));
                for (at, lanes) in [(count, vmovl_u16(vget_low_u16(kept))), (count + 4, vmovl_high_u16(kept))] {
                    // The numbers of each lane's four bytes.
                    let bytes = vreinterpretq_u8_u32(vmlaq_n_u32(vdupq_n_u32(0x0302_0100), lanes, 0x0404_0404));
                    vst1q_u8(values.as_mut_ptr().add(at).cast(), vqtbl2q_u8(table, bytes));
                    vst1q_u32(indices.as_mut_ptr().add(at), vaddq_u32(vdupq_n_u32(first), lanes));
                }
                count += bits.count_ones() as usize;
            }
        }
        count
    }
}
