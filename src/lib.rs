//! Embeds astronomical light curves with pretrained transformers.
//!
//! ```no_run
//! use lcembed::{Curve, Embedder, Model};
//!
//! let embedder = Embedder::builder(Model::default()).build()?; // downloads the weights on first use
//! let (mjd, mag) = ([59000.1, 59001.2, 59003.9], [17.2, 17.6, 17.4]);
//! let outcome = embedder.embed(Curve::new(&mjd, &mag)?)?;
//! match outcome.embedding() {
//!     Some(embedding) => println!("{:?}", embedding.values()),
//!     None => println!("not embedded: {}", outcome.status()),
//! }
//! # Ok::<(), lcembed::Error>(())
//! ```
//!
//! [`Embedder::embed_batch`] takes many curves, such as a ragged [`Curves`], and is several times faster per curve.
//! For files, periods and neighbours, see the crate `lcembed-pipeline`.
#![warn(missing_docs)]

mod builder;
mod embedder;
mod engine;
mod error;
mod families;
mod layers;
mod model;
mod outcome;
mod pooling;
mod probes;
#[doc(hidden)]
pub mod raw;
mod simulation;
#[cfg(feature = "testing")]
pub mod testing;
mod verification;
mod weights;
mod windows;

pub use builder::EmbedderBuilder;
pub use embedder::Embedder;
pub use engine::Parallelism;
pub use error::Error;
pub use lcembed_backend::{Device, DeviceError, Precision};
pub use lcembed_curves::{
    Brightness, Curve, Curves, DropReason, Dropped, Reduction, ShapeError, Status, UnknownReduction,
};
pub use model::Model;
pub use outcome::{Embedding, Outcome};
pub use pooling::Pooling;
pub use verification::{Verification, VerifiedPath};

/// The threads used unless told otherwise: the least of `SLURM_CPUS_PER_TASK`, `OMP_NUM_THREADS`, the cgroup quota
/// and the affinity mask.
pub fn default_threads() -> usize {
    lcembed_backend::ThreadCount::detect().count
}

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Guide;
