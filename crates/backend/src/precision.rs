use std::fmt;
use std::str::FromStr;

use lcembed_kernels::{Int8Isa, Int16Isa};

use crate::DeviceError;

/// The arithmetic of a model's large matrix products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// As published.
    #[default]
    Float32,
    /// Weights and activations rounded to 8 bits, in the layers that calibration finds can bear it. It needs the `cpu`
    /// device, and VNNI or Arm's dot products.
    Int8,
    /// Weights and activations rounded to 16 bits, which typically moves an embedding by under 5e-4 of its length. It
    /// needs the `cpu` device and AVX2.
    Int16,
    /// Weights and activations rounded to 16-bit floats, with float32 sums. It needs a `cuda` device with tensor cores.
    Float16,
}

/// A [`Precision`] with the instructions that it runs on. It is exhaustive, so that every layer must handle a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// As published.
    Float32,
    /// Large products in 8 bits.
    Int8(Int8Isa),
    /// Large products in 16 bits.
    Int16(Int16Isa),
    /// Large products on tensor cores. The GPU's kernels do the rounding.
    Float16,
}

impl Arithmetic {
    /// The instructions for the products that are done in 16 bits, if any are.
    pub fn int16(self) -> Option<Int16Isa> {
        match self {
            Self::Float32 | Self::Float16 => None,
            Self::Int16(isa) => Some(isa),
            Self::Int8(isa) => isa.floats().int16().next(),
        }
    }
}

impl FromStr for Precision {
    type Err = DeviceError;

    fn from_str(name: &str) -> Result<Self, DeviceError> {
        let known = [Self::Float32, Self::Float16, Self::Int16, Self::Int8]
            .into_iter()
            .find(|known| name.eq_ignore_ascii_case(&known.to_string()));
        known.ok_or_else(|| DeviceError::UnknownPrecision(name.to_owned()))
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Float32 => "float32",
            Self::Float16 => "float16",
            Self::Int16 => "int16",
            Self::Int8 => "int8",
        })
    }
}
