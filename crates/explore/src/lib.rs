//! Neighbours, outliers and the map of an embedding table.
//!
//! A [`Source`] is read in passes. An `inventory` finds its bands and picks a sample, a `space` weighs its views and
//! scalars, and `search` measures objects against each other. Work runs in the caller's rayon pool.
//!
//! This crate serves `lcembed-pipeline` and promises no stable API.

mod batch;
mod error;
mod index;
mod inventory;
mod leak;
mod map;
mod objects;
mod outliers;
mod prefilter;
mod ranking;
mod reader;
mod scalar;
mod search;
mod similar;
mod sorter;
mod source;
mod space;
mod trend;
mod weights;

use std::sync::atomic::{AtomicBool, Ordering};

pub use error::Error;
pub use index::Index;
pub use map::{Draft, Map, MapOptions};
pub use outliers::{OutlierOptions, outlier_schema, outliers};
pub use ranking::Sink;
pub use similar::{Queries, SimilarOptions, neighbour_schema, similar};
pub use source::Source;
pub use weights::Weights;

/// How a caller follows long work, and stops it.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub cancel: &'a AtomicBool,
    /// Hears the fraction done of a stage, and the stage's name.
    pub progress: &'a (dyn Fn(f64, &str) + Sync),
}

impl Control<'_> {
    fn check(self) -> Result<(), Error> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    fn step(self, stage: &str, done: u64, total: u64) -> Result<(), Error> {
        (self.progress)((done as f64 / total.max(1) as f64).min(1.0), stage);
        self.check()
    }
}

/// What was compared, and how. The texts name options as `lcembed_common::options` describes.
#[derive(Debug, Default)]
pub struct Report {
    pub lines: Vec<String>,
    pub warnings: Vec<String>,
}
