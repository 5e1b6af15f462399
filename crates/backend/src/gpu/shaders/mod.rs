//! Our own kernels, in CubeCL: one source for CUDA and WGSL.
//!
//! Blocks have fixed sizes, and threads meet only through shared memory and barriers. So a software adapter and the
//! simulated CUDA driver run the same tiling as a card.

mod attention;
mod launch;
mod norm;
mod pool;
mod product;
mod quads;
mod tensor_cores;
mod waves;

pub(crate) use launch::Shaders;
