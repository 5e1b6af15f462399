//! A run-time executor for ONNX files, on Burn tensors.
//!
//! ```no_run
//! use lcembed_onnx::{Array, OnnxRuntime, Options};
//!
//! let model = OnnxRuntime::load("model.onnx", &Options::default())?;
//! let context = Array::from_f32([1, 16], vec![17.5; 16]);
//! let outputs = model.run_only(&[("context", &context)], &["mean"])?;
//! println!("{:?}", outputs[0].as_f32());
//! # Ok::<(), lcembed_onnx::Error>(())
//! ```
//!
//! `format` decodes and checks a file. `graph` compiles each node into one of `ops`, which asks the `builder` for
//! primitive steps. `plan` collects and fuses the steps for one set of input shapes, and `exec` runs them. Both fold or
//! run a step through `compute`, on the values of `tensor`.

mod array;
mod builder;
mod compute;
mod error;
mod exec;
mod format;
#[cfg(feature = "autodiff")]
mod gradients;
mod graph;
#[doc(hidden)]
pub mod inspect;
#[doc(hidden)]
pub mod loader;
#[doc(hidden)]
#[cfg(feature = "npy")]
pub mod npy;
mod ops;
mod options;
mod plan;
mod runtime;
mod shape;
mod signature;
mod tensor;

pub use array::Array;
pub use error::{Error, Missing};
pub use format::DType;
#[cfg(feature = "autodiff")]
pub use gradients::Tape;
pub use lcembed_backend::Device;
pub use options::Options;
pub use runtime::OnnxRuntime;
pub use signature::TensorInfo;
