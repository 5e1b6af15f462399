//! The library against ONNX Runtime's answers in `data/`, which `tests/parity/run` regenerates.
//!
//! `LCEMBED_TEST_DEVICES=wgpu,cuda` picks the devices; the default is all that are compiled in, but for CUDA.

mod api;
mod files;
mod fixture;
mod golden;
mod invariance;
mod networks;
mod precision;
mod preprocessing;
mod released;
mod weighted;
mod weights;
