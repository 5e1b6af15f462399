use std::arch::x86_64::*;

use super::{Kernel, MAX_LANES, Simd, intrinsics};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(16)) - 1) as __mmask16
}

impl Simd for Avx512 {
    type Vector = __m512;
    const NAME: &'static str = "avx512";
    const LANES: usize = 16;
    const PANEL_VECTORS: usize = 4;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512f,avx512vl,popcnt")]
        #[inline(never)]
        fn enabled<K: Kernel>(simd: Avx512, kernel: K) -> K::Output {
            kernel.run(simd)
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(self, kernel) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m512 {
        // SAFETY: `detect` found the instruction.
        unsafe { _mm512_set1_ps(value) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> __m512 {
        // SAFETY: the caller vouches for the pointer.
        unsafe { _mm512_loadu_ps(from) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, vector: __m512) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { _mm512_storeu_ps(to, vector) }
    }

    intrinsics! {
        __m512;
        add(a, b) -> __m512 = _mm512_add_ps(a, b);
        sub(a, b) -> __m512 = _mm512_sub_ps(a, b);
        mul(a, b) -> __m512 = _mm512_mul_ps(a, b);
        div(a, b) -> __m512 = _mm512_div_ps(a, b);
        mul_add(a, b, c) -> __m512 = _mm512_fmadd_ps(a, b, c);
        max(a, b) -> __m512 = _mm512_max_ps(a, b);
        min(a, b) -> __m512 = _mm512_min_ps(a, b);
        abs(a) -> __m512 = _mm512_abs_ps(a);
        if_less(a, b, then, otherwise) -> __m512 =
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), otherwise, then);
        shift_into_exponent(a) -> __m512 = _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
        interleave(a, b) -> [__m512; 2] = {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)]
        };
        sum_lanes(a) -> f32 = _mm512_reduce_add_ps(a);
        max_lane(a) -> f32 = _mm512_reduce_max_ps(a);
    }

    #[inline(always)]
    fn prefetch(self, address: *const f32) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }

    #[inline(always)]
    fn load_or(self, from: &[f32], fill: f32) -> __m512 {
        // SAFETY: the mask leaves out every lane past the end of the slice.
        unsafe { _mm512_mask_loadu_ps(self.splat(fill), first_lanes(from.len()), from.as_ptr()) }
    }

    #[inline(always)]
    fn store(self, to: &mut [f32], vector: __m512) {
        // SAFETY: the mask leaves out every lane past the end of the slice.
        unsafe { _mm512_mask_storeu_ps(to.as_mut_ptr(), first_lanes(to.len()), vector) }
    }

    #[inline(always)]
    fn list_non_zero(self, row: &[f32], values: &mut [f32], indices: &mut [u32]) -> usize {
        assert!(values.len().min(indices.len()) >= row.len() + MAX_LANES);
        let (mut count, (whole, rest)) = (0, row.as_chunks::<16>());
        // SAFETY: `count` never passes `row.len()`, so each whole-vector store stays within the room just asserted.
        unsafe {
            let mut lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            macro_rules! list {
                ($chunk:expr) => {
                    let kept = _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.load($chunk), _mm512_setzero_ps());
                    let listed = _mm512_mask_compress_epi32(lanes, kept, lanes);
                    _mm512_storeu_si512(indices.as_mut_ptr().add(count).cast(), listed);
                    count += kept.count_ones() as usize;
                };
            }
            for chunk in whole {
                list!(chunk);
                lanes = _mm512_add_epi32(lanes, _mm512_set1_epi32(16));
            }
            list!(rest);
        }
        // Few are listed, so fetching them is faster than a second unaligned store for each vector.
        values.iter_mut().zip(&indices[..count]).for_each(|(value, &index)| *value = row[index as usize]);
        count
    }
}
