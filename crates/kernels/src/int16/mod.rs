//! Products of 16-bit integers, which take half the multiplications of floats, and half the bytes.
//!
//! A *run* of values shares one scale, which keeps the norm of their integers within a limit. The limits of the two
//! sides of a product multiply to less than 2³¹, so by Cauchy and Schwarz no sum over any part of a run can overflow
//! 32 bits. Such sums are exact, and each row is rounded on its own: results depend on neither batch nor threads.
//!
//! Two integers take the place of one float, as a *pair*, so that the float kernels can move them about.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

mod dense;
#[cfg(test)]
pub(crate) mod model;
mod rounding;
mod sparse;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use dense::Int16Matrix;
pub(crate) use rounding::RoundedRows;
pub use sparse::SparseInt16Matrix;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::opaque_256;

use crate::matrix::Matrix;
use crate::simd::{Isa, MultiplyAdd, Simd, VectorOf};
use crate::tile::{Prefetch, add_terms};

/// Instructions for 16-bit products that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Int16Isa {
    floats: Isa,
    choice: Choice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Choice {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(x86::Avx512Pairs<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Avx512Pairs<false>),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(x86::Avx2Pairs<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2Pairs<false>),
    #[cfg(test)]
    Narrow(model::Model<8>),
    #[cfg(test)]
    Wide(model::Model<16>),
}

impl Isa {
    /// The 16-bit instructions that go with this instruction set, fastest first. The portable one has none.
    pub fn int16(self) -> impl Iterator<Item = Int16Isa> {
        #[cfg(target_arch = "x86_64")]
        let choices = [
            self.avx512().and_then(x86::Avx512Pairs::detect).map(Choice::Avx512Vnni),
            self.avx512().and_then(x86::Avx512Pairs::detect).map(Choice::Avx512),
            self.avx2().and_then(x86::Avx2Pairs::detect).map(Choice::AvxVnni),
            self.avx2().and_then(x86::Avx2Pairs::detect).map(Choice::Avx2),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let choices: [Option<Choice>; 0] = [];
        choices.into_iter().flatten().map(move |choice| Int16Isa { floats: self, choice })
    }
}

impl Int16Isa {
    /// `avx512-vnni`, `avx512`, `avx-vnni` or `avx2`.
    pub fn name(self) -> &'static str {
        self.run(Describe).0
    }

    fn lanes(self) -> usize {
        self.run(Describe).1
    }

    /// The columns of one panel of the dense product.
    fn panel_width(self) -> usize {
        self.run(Describe).2
    }

    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub(crate) fn run<K: Int16Kernel>(self, kernel: K) -> K::Output {
        match self.choice {
            #[cfg(target_arch = "x86_64")]
            Choice::Avx512Vnni(pairs) => pairs.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx512(pairs) => pairs.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Choice::AvxVnni(pairs) => pairs.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx2(pairs) => pairs.run(kernel),
            #[cfg(test)]
            Choice::Narrow(pairs) => pairs.run(kernel),
            #[cfg(test)]
            Choice::Wide(pairs) => pairs.run(kernel),
        }
    }
}

struct Describe;

impl Int16Kernel for Describe {
    type Output = (&'static str, usize, usize);

    fn run<P: Pairs>(self, _: P) -> Self::Output {
        (P::NAME, P::Simd::LANES, P::TILE[1] * P::Simd::LANES)
    }
}

/// As [`Kernel`](crate::simd::Kernel), for the 16-bit instructions.
pub(crate) trait Int16Kernel {
    type Output;
    fn run<P: Pairs>(self, pairs: P) -> Self::Output;
}

/// The operations on vectors of pairs. As on x86, most work within each *quarter* of four lanes.
pub(crate) trait Pairs: MultiplyAdd {
    const NAME: &'static str;

    /// Runs `kernel` in a function of its own, compiled with these instructions.
    fn run<K: Int16Kernel>(self, kernel: K) -> K::Output;

    /// Rounds floats to 16 bits. Each quarter gets its four of `a`, then its four of `b`.
    fn pack(self, a: VectorOf<Self>, b: VectorOf<Self>) -> VectorOf<Self>;
    /// Sorts the result of [`pack`](Self::pack): all of `a`, then all of `b`.
    fn in_order(self, packed: VectorOf<Self>) -> VectorOf<Self>;
    /// From two results of [`pack`](Self::pack), the pairs of their `a`, lane by lane, and the pairs of their `b`.
    fn unpack(self, first: VectorOf<Self>, second: VectorOf<Self>) -> [VectorOf<Self>; 2];

    /// The sums of one tile, as by [`add_terms`].
    #[inline(always)]
    fn sums<const ROWS: usize, const VECTORS: usize>(
        self,
        left: Matrix<'_>,
        panel: &[f32],
        prefetch: &mut Prefetch,
    ) -> [[VectorOf<Self>; VECTORS]; ROWS] {
        let mut sums = [[self.simd().splat(0.0); VECTORS]; ROWS];
        add_terms(self, &mut sums, left, panel, prefetch);
        sums
    }
}
