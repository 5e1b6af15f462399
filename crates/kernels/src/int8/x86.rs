//! The instructions behind the 8-bit products on x86, where inputs are unsigned.

use std::arch::x86_64::*;

use super::{Int8Kernel, Quads};
use crate::int16::opaque_256;
use crate::simd::avx2::Avx2;
use crate::simd::avx512::Avx512;
use crate::simd::{MultiplyAdd, intrinsics};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx512Quads(Avx512);

impl Avx512Quads {
    pub(super) fn detect(simd: Avx512) -> Option<Self> {
        is_x86_feature_detected!("avx512vnni").then_some(Self(simd))
    }
}

impl MultiplyAdd for Avx512Quads {
    type Simd = Avx512;
    const TILE: [usize; 2] = [6, 4];

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    intrinsics! {
        __m512;
        add_products(a, b, sums) -> __m512 = {
            let (a, b, sums) = (_mm512_castps_si512(a), _mm512_castps_si512(b), _mm512_castps_si512(sums));
            _mm512_castsi512_ps(_mm512_dpbusd_epi32(sums, a, b))
        };
        to_floats(sums) -> __m512 = _mm512_cvtepi32_ps(_mm512_castps_si512(sums));
    }
}

impl Quads for Avx512Quads {
    const NAME: &'static str = "avx512-vnni";
    const LEAST_INPUT: f32 = 0.0;

    #[inline(always)]
    fn run<K: Int8Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512f,avx512vl,popcnt,avx512vnni")]
        #[inline(never)]
        fn enabled<K: Int8Kernel>(quads: Avx512Quads, kernel: K) -> K::Output {
            kernel.run(quads)
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(self, kernel) }
    }

    #[inline(always)]
    fn store_low_bytes(self, quads: &mut [f32], vector: __m512) {
        // SAFETY: `detect` found the instruction, and four floats are sixteen bytes.
        unsafe { _mm_storeu_si128(quads[..4].as_mut_ptr().cast(), _mm512_cvtepi32_epi8(_mm512_castps_si512(vector))) }
    }

    intrinsics! {
        __m512;
        not_negative(vector) -> u16 = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(vector, _mm512_setzero_ps());
    }
}

// The ways in which 256-bit vectors can multiply bytes.
pub(super) const VNNI: usize = 0;
pub(super) const EMULATED: usize = 1;
pub(super) const NARROW: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx2Quads<const WAY: usize>(Avx2);

impl<const WAY: usize> Avx2Quads<WAY> {
    pub(super) fn detect(simd: Avx2) -> Option<Self> {
        (WAY != VNNI || is_x86_feature_detected!("avxvnni")).then_some(Self(simd))
    }
}

/// What `vpdpbusd` adds. `vpmaddubsw` alone would saturate, so the even and the odd bytes go apart.
#[target_feature(enable = "avx2")]
#[inline]
fn exact_products(inputs: __m256i, weights: __m256i) -> __m256i {
    let even =
        (_mm256_and_si256(inputs, _mm256_set1_epi16(0xff)), _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(weights)));
    let odd = (_mm256_srli_epi16::<8>(inputs), _mm256_srai_epi16::<8>(weights));
    _mm256_add_epi32(_mm256_madd_epi16(even.0, even.1), _mm256_madd_epi16(odd.0, odd.1))
}

impl<const WAY: usize> MultiplyAdd for Avx2Quads<WAY> {
    type Simd = Avx2;
    const TILE: [usize; 2] = [[6, 4, 5][WAY], 2];

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    intrinsics! {
        __m256;
        add_products(a, b, sums) -> __m256 = {
            let (a, b, sums) = (_mm256_castps_si256(a), _mm256_castps_si256(b), _mm256_castps_si256(sums));
            _mm256_castsi256_ps(match WAY {
                VNNI => _mm256_dpbusd_avx_epi32(sums, a, b),
                EMULATED => opaque_256(_mm256_add_epi32(sums, exact_products(a, b))),
                _ => opaque_256(_mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b), _mm256_set1_epi16(1)))),
            })
        };
        to_floats(sums) -> __m256 = _mm256_cvtepi32_ps(_mm256_castps_si256(sums));
    }
}

impl<const WAY: usize> Quads for Avx2Quads<WAY> {
    const NAME: &'static str = ["avx-vnni", "emulated", "narrow"][WAY];
    const LEAST_INPUT: f32 = 0.0;

    #[inline(always)]
    fn run<K: Int8Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx2,fma,popcnt")]
        #[inline(never)]
        fn plain<Q: Quads, K: Int8Kernel>(quads: Q, kernel: K) -> K::Output {
            kernel.run(quads)
        }
        #[target_feature(enable = "avx2,fma,popcnt,avxvnni")]
        #[inline(never)]
        fn vnni<Q: Quads, K: Int8Kernel>(quads: Q, kernel: K) -> K::Output {
            kernel.run(quads)
        }
        // SAFETY: `detect` found these features.
        unsafe { if const { WAY == VNNI } { vnni(self, kernel) } else { plain(self, kernel) } }
    }

    #[inline(always)]
    fn store_low_bytes(self, quads: &mut [f32], vector: __m256) {
        // SAFETY: `detect` found the instructions, and two floats are eight bytes.
        unsafe {
            let in_halves = _mm256_shuffle_epi8(_mm256_castps_si256(vector), _mm256_set1_epi32(0x0c08_0400));
            let (low, high) = (_mm256_castsi256_si128(in_halves), _mm256_extracti128_si256::<1>(in_halves));
            _mm_storel_epi64(quads[..2].as_mut_ptr().cast(), _mm_unpacklo_epi32(low, high));
        }
    }

    intrinsics! {
        __m256;
        not_negative(vector) -> u16 = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NLT_UQ>(vector, _mm256_setzero_ps())) as u16;
    }
}
