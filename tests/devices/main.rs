//! What differs between devices. Their numbers are checked in `tests/goldens`.

#[cfg(any(feature = "wgpu", feature = "cuda"))]
mod executor;
#[cfg(any(feature = "wgpu", feature = "cuda"))]
#[path = "../goldens/fixture.rs"]
mod fixture;
#[cfg(any(feature = "wgpu", feature = "cuda"))]
#[allow(dead_code)]
#[path = "../goldens/golden.rs"]
mod golden;
#[cfg(any(feature = "wgpu", feature = "cuda"))]
mod gpus;
#[cfg(any(feature = "wgpu", feature = "cuda"))]
#[path = "../../crates/onnx/tests/executor/models.rs"]
mod models;
mod naming;
#[cfg(any(feature = "wgpu", feature = "cuda"))]
mod pipeline;
#[cfg(any(feature = "wgpu", feature = "cuda"))]
mod queue;
