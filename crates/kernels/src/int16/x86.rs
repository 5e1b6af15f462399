//! The instructions behind the 16-bit products. With VNNI, one multiplies and adds where otherwise it takes two.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Int16Kernel, Pairs};
use crate::avx2_tile;
use crate::matrix::Matrix;
use crate::simd::avx2::Avx2;
use crate::simd::avx512::Avx512;
use crate::simd::{MultiplyAdd, Simd, intrinsics};
use crate::tile::{Prefetch, add_terms};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx2Pairs<const VNNI: bool>(Avx2);

impl<const VNNI: bool> Avx2Pairs<VNNI> {
    pub(super) fn detect(simd: Avx2) -> Option<Self> {
        (!VNNI || is_x86_feature_detected!("avxvnni")).then_some(Self(simd))
    }
}

/// Defines a function that hides a sum's origin from the compiler, at no cost. Integer additions may be done in any
/// order, and it would reorder those of a tile until the sums no longer fit the registers.
macro_rules! opaque {
    ($name:ident, $feature:literal, $vector:ty, $register:ident) => {
        #[target_feature(enable = $feature)]
        #[inline]
        pub(crate) fn $name(mut sums: $vector) -> $vector {
            // SAFETY: it holds no instruction.
            unsafe { asm!("/* {0} */", inout($register) sums, options(nomem, nostack, preserves_flags)) };
            sums
        }
    };
}

opaque!(opaque_256, "avx2", __m256i, ymm_reg);
opaque!(opaque_512, "avx512f", __m512i, zmm_reg);

impl<const VNNI: bool> MultiplyAdd for Avx2Pairs<VNNI> {
    type Simd = Avx2;
    const TILE: [usize; 2] = [avx2_tile::ROWS, avx2_tile::VECTORS];

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    intrinsics! {
        __m256;
        add_products(a, b, sums) -> __m256 = {
            let (a, b, sums) = (_mm256_castps_si256(a), _mm256_castps_si256(b), _mm256_castps_si256(sums));
            _mm256_castsi256_ps(match VNNI {
                true => _mm256_dpwssd_avx_epi32(sums, a, b),
                false => opaque_256(_mm256_add_epi32(sums, _mm256_madd_epi16(a, b))),
            })
        };
        to_floats(sums) -> __m256 = _mm256_cvtepi32_ps(_mm256_castps_si256(sums));
    }
}

impl<const VNNI: bool> Pairs for Avx2Pairs<VNNI> {
    const NAME: &'static str = if VNNI { "avx-vnni" } else { "avx2" };

    #[inline(always)]
    fn run<K: Int16Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx2,fma,popcnt")]
        #[inline(never)]
        fn plain<K: Int16Kernel>(simd: Avx2, kernel: K) -> K::Output {
            kernel.run(Avx2Pairs::<false>(simd))
        }
        #[target_feature(enable = "avx2,fma,popcnt,avxvnni")]
        #[inline(never)]
        fn vnni<K: Int16Kernel>(simd: Avx2, kernel: K) -> K::Output {
            kernel.run(Avx2Pairs::<true>(simd))
        }
        // SAFETY: `detect` found these features.
        unsafe { if VNNI { vnni(self.0, kernel) } else { plain(self.0, kernel) } }
    }

    #[inline(always)]
    fn sums<const ROWS: usize, const VECTORS: usize>(
        self,
        left: Matrix<'_>,
        panel: &[f32],
        prefetch: &mut Prefetch,
    ) -> [[__m256; VECTORS]; ROWS] {
        let mut sums = [[self.0.splat(0.0); VECTORS]; ROWS];
        if !VNNI && [ROWS, VECTORS] == Self::TILE {
            // SAFETY: `self` exists only where these instructions do.
            let tile = unsafe { avx2_tile::add_pairs([[self.0.splat(0.0); _]; _], left, panel, prefetch) };
            sums.as_flattened_mut().copy_from_slice(tile.as_flattened());
        } else {
            add_terms(self, &mut sums, left, panel, prefetch);
        }
        sums
    }

    intrinsics! {
        __m256;
        pack(a, b) -> __m256 = _mm256_castsi256_ps(_mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)));
        in_order(packed) -> __m256 =
            _mm256_castsi256_ps(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_castps_si256(packed)));
        unpack(first, second) -> [__m256; 2] = {
            let (first, second) = (_mm256_castps_si256(first), _mm256_castps_si256(second));
            let (low, high) = (_mm256_unpacklo_epi16(first, second), _mm256_unpackhi_epi16(first, second));
            [_mm256_castsi256_ps(low), _mm256_castsi256_ps(high)]
        };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx512Pairs<const VNNI: bool>(Avx512);

impl<const VNNI: bool> Avx512Pairs<VNNI> {
    pub(super) fn detect(simd: Avx512) -> Option<Self> {
        let present = is_x86_feature_detected!("avx512bw") && (!VNNI || is_x86_feature_detected!("avx512vnni"));
        present.then_some(Self(simd))
    }
}

impl<const VNNI: bool> MultiplyAdd for Avx512Pairs<VNNI> {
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
            _mm512_castsi512_ps(match VNNI {
                true => _mm512_dpwssd_epi32(sums, a, b),
                false => opaque_512(_mm512_add_epi32(sums, _mm512_madd_epi16(a, b))),
            })
        };
        to_floats(sums) -> __m512 = _mm512_cvtepi32_ps(_mm512_castps_si512(sums));
    }
}

impl<const VNNI: bool> Pairs for Avx512Pairs<VNNI> {
    const NAME: &'static str = if VNNI { "avx512-vnni" } else { "avx512" };

    #[inline(always)]
    fn run<K: Int16Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512f,avx512vl,avx512bw,popcnt")]
        #[inline(never)]
        fn plain<K: Int16Kernel>(simd: Avx512, kernel: K) -> K::Output {
            kernel.run(Avx512Pairs::<false>(simd))
        }
        #[target_feature(enable = "avx512f,avx512vl,avx512bw,popcnt,avx512vnni")]
        #[inline(never)]
        fn vnni<K: Int16Kernel>(simd: Avx512, kernel: K) -> K::Output {
            kernel.run(Avx512Pairs::<true>(simd))
        }
        // SAFETY: `detect` found these features.
        unsafe { if VNNI { vnni(self.0, kernel) } else { plain(self.0, kernel) } }
    }

    intrinsics! {
        __m512;
        pack(a, b) -> __m512 = _mm512_castsi512_ps(_mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b)));
        in_order(packed) -> __m512 = {
            let halves = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
            _mm512_castsi512_ps(_mm512_permutexvar_epi64(halves, _mm512_castps_si512(packed)))
        };
        unpack(first, second) -> [__m512; 2] = {
            let (first, second) = (_mm512_castps_si512(first), _mm512_castps_si512(second));
            let (low, high) = (_mm512_unpacklo_epi16(first, second), _mm512_unpackhi_epi16(first, second));
            [_mm512_castsi512_ps(low), _mm512_castsi512_ps(high)]
        };
    }
}
