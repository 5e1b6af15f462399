use std::arch::x86_64::*;

use super::{Kernel, MAX_LANES, SET_BITS, Simd, intrinsics};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        (present && is_x86_feature_detected!("popcnt")).then_some(Self(()))
    }
}

/// The numbers of the lanes that are set in `mask`, first to last, and how many they are.
#[target_feature(enable = "avx2,popcnt")]
#[inline]
fn set_lanes(mask: __m256) -> (__m256i, usize) {
    let bits = _mm256_movemask_ps(mask) as u8;
    (_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(SET_BITS[usize::from(bits)] as i64)), bits.count_ones() as usize)
}

impl Simd for Avx2 {
    type Vector = __m256;
    const NAME: &'static str = "avx2";
    const LANES: usize = 8;
    const PANEL_VECTORS: usize = 2;
    const UNROLL: usize = 4;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx2,fma,popcnt")]
        #[inline(never)]
        fn enabled<K: Kernel>(simd: Avx2, kernel: K) -> K::Output {
            kernel.run(simd)
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(self, kernel) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m256 {
        // SAFETY: `detect` found the instruction.
        unsafe { _mm256_set1_ps(value) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> __m256 {
        // SAFETY: the caller vouches for the pointer.
        unsafe { _mm256_loadu_ps(from) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, vector: __m256) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { _mm256_storeu_ps(to, vector) }
    }

    intrinsics! {
        __m256;
        add(a, b) -> __m256 = _mm256_add_ps(a, b);
        sub(a, b) -> __m256 = _mm256_sub_ps(a, b);
        mul(a, b) -> __m256 = _mm256_mul_ps(a, b);
        div(a, b) -> __m256 = _mm256_div_ps(a, b);
        mul_add(a, b, c) -> __m256 = _mm256_fmadd_ps(a, b, c);
        max(a, b) -> __m256 = _mm256_max_ps(a, b);
        min(a, b) -> __m256 = _mm256_min_ps(a, b);
        abs(a) -> __m256 = _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
        if_less(a, b, then, otherwise) -> __m256 = _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b));
        shift_into_exponent(a) -> __m256 = _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
        interleave(a, b) -> [__m256; 2] = {
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
        };
        sum_lanes(a) -> f32 = {
            let four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
        max_lane(a) -> f32 = {
            let four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        };
    }

    #[inline(always)]
    fn prefetch(self, address: *const f32) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }

    #[inline(always)]
    fn list_non_zero(self, row: &[f32], values: &mut [f32], indices: &mut [u32]) -> usize {
        assert!(values.len().min(indices.len()) >= row.len() + MAX_LANES);
        let mut count = 0;
        // SAFETY: `count` never passes `row.len()`, so each whole-vector store stays within the room just asserted.
        unsafe {
            let mut first = _mm256_setzero_si256();
            for chunk in row.chunks(8) {
                let vector = self.load(chunk);
                let (kept, added) = set_lanes(_mm256_cmp_ps::<_CMP_NEQ_UQ>(vector, _mm256_setzero_ps()));
                _mm256_storeu_ps(values.as_mut_ptr().add(count), _mm256_permutevar8x32_ps(vector, kept));
                _mm256_storeu_si256(indices.as_mut_ptr().add(count).cast(), _mm256_add_epi32(first, kept));
                count += added;
                first = _mm256_add_epi32(first, _mm256_set1_epi32(8));
            }
        }
        count
    }
}
