//! The full tile of the integer products on AVX2 without VNNI, in assembly. Loads compete with the arithmetic there.
//! The tile with the fewest takes every register and reads half its weights straight from memory, which the compiler
//! does not find.

use std::arch::asm;
use std::arch::x86_64::*;

use crate::matrix::Matrix;
use crate::tile::Prefetch;

pub(crate) const ROWS: usize = 3;
pub(crate) const VECTORS: usize = 4;

type Tile = [[__m256; VECTORS]; ROWS];

/// The code for one row of the term with that number, whose sums are in those registers.
#[rustfmt::skip]
macro_rules! row {
    ($multiply:literal, $add:literal, $term:literal, $place:literal, $a:literal, $b:literal, $c:literal, $d:literal) => {
        concat!(
            "vpbroadcastd ymm14, dword ptr [", $place, " + 4 * ", $term, "]\n",
            $multiply, " ymm15, ymm14, ymm12\n",
            $add, " ", $a, ", ", $a, ", ymm15\n",
            $multiply, " ymm15, ymm14, ymm13\n",
            $add, " ", $b, ", ", $b, ", ymm15\n",
            $multiply, " ymm15, ymm14, [{panel} + 128 * ", $term, " + 64]\n",
            $add, " ", $c, ", ", $c, ", ymm15\n",
            $multiply, " ymm15, ymm14, [{panel} + 128 * ", $term, " + 96]\n",
            $add, " ", $d, ", ", $d, ", ymm15\n",
        )
    };
}

#[rustfmt::skip]
macro_rules! term {
    ($multiply:literal, $add:literal, $term:literal) => {
        concat!(
            "vmovdqu ymm12, [{panel} + 128 * ", $term, "]\n",
            "vmovdqu ymm13, [{panel} + 128 * ", $term, " + 32]\n",
            row!($multiply, $add, $term, "{left}", "ymm0", "ymm1", "ymm2", "ymm3"),
            row!($multiply, $add, $term, "{left} + {stride}", "ymm4", "ymm5", "ymm6", "ymm7"),
            row!($multiply, $add, $term, "{left} + 2 * {stride}", "ymm8", "ymm9", "ymm10", "ymm11"),
        )
    };
}

macro_rules! tile {
    ($(#[$comment:meta])* $name:ident, $multiply:literal, $add:literal) => {
        $(#[$comment])*
        #[target_feature(enable = "avx2,fma")]
        #[inline]
        pub(crate) fn $name(mut sums: Tile, left: Matrix<'_>, panel: &[f32], prefetch: &mut Prefetch) -> Tile {
            assert!(left.rows == ROWS && panel.len() == 8 * VECTORS * left.columns);
            // SAFETY: each term reads one column of `left` and one row of `panel`, and as asserted both have one for
            // every term. A prefetch never faults.
            unsafe {
                asm!(
                    "jmp 3f",
                    ".p2align 5",
                    "2:",
                    term!($multiply, $add, 0),
                    term!($multiply, $add, 1),
                    term!($multiply, $add, 2),
                    term!($multiply, $add, 3),
                    "prefetcht1 [{upcoming}]",
                    "add {upcoming}, {step}",
                    "add {left}, 16",
                    "add {panel}, 512",
                    "3:",
                    "sub {terms}, 4",
                    "jae 2b",
                    "add {terms}, 4",
                    "jz 5f",
                    "4:",
                    term!($multiply, $add, 0),
                    "add {left}, 4",
                    "add {panel}, 128",
                    "dec {terms}",
                    "jnz 4b",
                    "5:",
                    terms = inout(reg) left.columns => _,
                    left = inout(reg) left.data.as_ptr() => _,
                    panel = inout(reg) panel.as_ptr() => _,
                    stride = in(reg) size_of::<f32>() * left.stride,
                    upcoming = inout(reg) prefetch.next,
                    step = in(reg) prefetch.bytes,
                    inout("ymm0") sums[0][0], inout("ymm1") sums[0][1], inout("ymm2") sums[0][2], inout("ymm3") sums[0][3],
                    inout("ymm4") sums[1][0], inout("ymm5") sums[1][1], inout("ymm6") sums[1][2], inout("ymm7") sums[1][3],
                    inout("ymm8") sums[2][0], inout("ymm9") sums[2][1], inout("ymm10") sums[2][2], inout("ymm11") sums[2][3],
                    out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _,
                    options(readonly, nostack),
                );
            }
            sums
        }
    };
}

tile! {
    /// `sums + left · panel`, where each float holds two 16-bit integers and each sum has 32 bits.
    add_pairs, "vpmaddwd", "vpaddd"
}

tile! {
    /// The same, where each float holds four bytes, unsigned in `left`, and each sum is two of 16 bits.
    add_quads, "vpmaddubsw", "vpaddw"
}
