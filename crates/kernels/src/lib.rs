//! Tuned CPU kernels on slices.
//!
//! Each kernel has one body, generic over an instruction set that is chosen at run time. On one instruction set, a
//! row's result is the same to the bit whatever rows it is computed with, and whether the work is split or not.
//!
//! Shapes are the caller's responsibility: a mismatch is a bug, and panics.
#![allow(unsafe_code)]
// Loops over fixed-size arrays of vectors are indexed, since closures do not inherit target features.
#![allow(clippy::needless_range_loop)]

mod attention;
#[cfg(target_arch = "x86_64")]
mod avx2_tile;
mod buffer;
mod cache;
mod convolution;
mod dot;
mod elementwise;
mod encodings;
mod forest;
mod formula;
mod harmonics;
mod int16;
mod int8;
mod math;
mod matrix;
mod microkernel;
mod non_zeros;
mod norm;
mod packed;
mod peak;
mod periodogram;
mod product;
mod recurrent;
mod reduce;
mod resident;
mod screen;
mod simd;
mod softmax;
mod sparse;
mod statistics;
#[cfg(test)]
#[path = "../tests/twins/support.rs"]
mod support;
mod tile;
mod waves;
mod work;

pub use attention::{Attention, ScoreBias};
pub use buffer::Scratch;
pub use cache::prefetch;
pub use convolution::{Filters, Finish, Images, Pooling, WindowAxis, pool};
pub use elementwise::{Function, apply, gate};
pub use encodings::{add_sinusoids, rotate_pairs};
pub use forest::{Branch, Forest, Tally, TreeNode};
pub use formula::{Instruction, Operation, evaluate};
pub use harmonics::{HARMONICS, HarmonicSums, harmonic_sums};
pub use int8::{Dequantisation, Grid, InputStatistics, Int8Isa, Int8Matrix, QuantisedMatrix};
pub use int16::{Int16Isa, Int16Matrix, SparseInt16Matrix};
pub use matrix::{Matrix, MatrixMut};
pub use norm::{Norm, NormKind};
pub use packed::{Order, PackedMatrix};
pub use peak::spin_multiply_adds;
pub use periodogram::fourier_power;
pub use product::Epilogue;
pub use recurrent::{Cell, Recurrence, Sequences};
pub use reduce::{Reduction, reduce};
pub use screen::{ByteRows, DistanceScreen, ScreenedMatrix, SecondLayer};
pub use simd::Isa;
pub use softmax::softmax;
pub use statistics::{normal_deviate, squared_distance};
pub use waves::{PI_PIECES, SINE_SERIES};
pub use work::{Split, executed_flops};
