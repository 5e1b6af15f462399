//! What differs between devices. Their numbers are checked in `tests/goldens`.

mod naming;
#[cfg(any(feature = "wgpu", feature = "cuda"))]
mod pipeline;
