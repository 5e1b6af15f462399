//! Products of 8-bit integers, for processors that add four of them to each sum in one instruction.
//!
//! Each row of the input is rounded on its own, to 256 steps from its least value to its greatest, and each output's
//! weights to 127 steps either side of zero. Integer sums are exact, so results depend on neither batch nor threads.
//!
//! Four integers take the place of one float, as a *quad*, so that the float kernels can move them about.
#![cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code, unused_variables))]

#[cfg(target_arch = "aarch64")]
mod arm;
mod dense;
#[cfg(test)]
mod model;
mod quantised;
mod rounding;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use dense::{InputStatistics, Int8Matrix};
pub use quantised::{Dequantisation, Grid, QuantisedMatrix};
pub(crate) use rounding::{Int8Rows, Quantisation};

use crate::simd::{Isa, MultiplyAdd, Simd, VectorOf};

/// The inputs that one instruction adds up for each output.
pub(crate) const QUAD: usize = 4;

/// Instructions for 8-bit products that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Int8Isa {
    floats: Isa,
    choice: Choice,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Choice {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(x86::Avx512Quads),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(x86::Avx2Quads<{ x86::VNNI }>),
    #[cfg(target_arch = "x86_64")]
    Emulated(x86::Avx2Quads<{ x86::EMULATED }>),
    #[cfg(target_arch = "x86_64")]
    Narrow(x86::Avx2Quads<{ x86::NARROW }>),
    #[cfg(target_arch = "aarch64")]
    Dot(arm::NeonQuads),
    #[cfg(test)]
    Model(model::Model),
}

impl Isa {
    /// The 8-bit instructions that go with this instruction set, if the processor has them.
    pub fn int8(self) -> Option<Int8Isa> {
        #[cfg(target_arch = "x86_64")]
        let choice = (self.avx512().and_then(x86::Avx512Quads::detect).map(Choice::Avx512Vnni))
            .or(self.avx2().and_then(x86::Avx2Quads::detect).map(Choice::AvxVnni));
        #[cfg(target_arch = "aarch64")]
        let choice = self.neon().and_then(arm::NeonQuads::detect).map(Choice::Dot);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let choice = None;
        choice.map(|choice| Int8Isa { floats: self, choice })
    }

    /// The results of VNNI from plain AVX2, more slowly than in 16 bits.
    pub fn emulated_int8(self) -> Option<Int8Isa> {
        #[cfg(target_arch = "x86_64")]
        let choice = Self::available().find_map(Self::avx2).and_then(x86::Avx2Quads::detect).map(Choice::Emulated);
        #[cfg(not(target_arch = "x86_64"))]
        let choice = None;
        choice.map(|choice| Int8Isa { floats: self, choice })
    }

    /// For weights of which each even one and the next add up to at most 128 either way. Others would saturate.
    fn narrow_int8(self) -> Option<Int8Isa> {
        #[cfg(target_arch = "x86_64")]
        let choice = Self::available().find_map(Self::avx2).and_then(x86::Avx2Quads::detect).map(Choice::Narrow);
        #[cfg(not(target_arch = "x86_64"))]
        let choice = None;
        choice.map(|choice| Int8Isa { floats: self, choice })
    }
}

impl Int8Isa {
    /// `avx512-vnni`, `avx-vnni`, `neon-dot` or `emulated`.
    pub fn name(self) -> &'static str {
        self.run(Describe).0
    }

    /// The instruction set of all other work.
    pub fn floats(self) -> Isa {
        self.floats
    }

    /// The columns of one panel.
    fn panel_width(self) -> usize {
        self.run(Describe).1
    }

    fn least_input(self) -> f32 {
        self.run(Describe).2
    }

    fn run<K: Int8Kernel>(self, kernel: K) -> K::Output {
        match self.choice {
            #[cfg(target_arch = "x86_64")]
            Choice::Avx512Vnni(quads) => quads.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Choice::AvxVnni(quads) => quads.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Choice::Emulated(quads) => quads.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Choice::Narrow(quads) => quads.run(kernel),
            #[cfg(target_arch = "aarch64")]
            Choice::Dot(quads) => quads.run(kernel),
            #[cfg(test)]
            Choice::Model(quads) => quads.run(kernel),
        }
    }
}

struct Describe;

impl Int8Kernel for Describe {
    type Output = (&'static str, usize, f32);

    fn run<Q: Quads>(self, _: Q) -> Self::Output {
        (Q::NAME, Q::TILE[1] * Q::Simd::LANES, Q::LEAST_INPUT)
    }
}

/// As [`Kernel`](crate::simd::Kernel), for the 8-bit instructions.
trait Int8Kernel {
    type Output;
    fn run<Q: Quads>(self, quads: Q) -> Self::Output;
}

/// The operations on vectors of quads. In a product the inputs come first, and the weights are signed.
trait Quads: MultiplyAdd {
    const NAME: &'static str;
    /// The least byte of an input: 0 where inputs are unsigned, and else -128.
    const LEAST_INPUT: f32;

    /// Runs `kernel` in a function of its own, compiled with these instructions.
    fn run<K: Int8Kernel>(self, kernel: K) -> K::Output;
    /// Writes the lowest byte of each lane. `quads` has room for just those.
    fn store_low_bytes(self, quads: &mut [f32], vector: VectorOf<Self>);
    /// A bit for each lane that is not below zero, such as NaN.
    fn not_negative(self, vector: VectorOf<Self>) -> u16;
}
