//! Takes a survey's light curves from files to embeddings, and from embeddings to answers.
//!
//! The `lcembed` command and the Python package are built on this crate. To embed arrays that are already in memory,
//! the smaller crate [`lcembed`] is enough.
//!
//! ```no_run
#![doc = include_str!("../examples/neighbours.rs")]
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Embed a catalogue into a file, a folder or memory | [`Job`], with [`Options`] |
//! | Read light curves, or see what would be read | [`Catalog`] |
//! | Find one object's period and features | [`describe`] |
//! | Read embeddings; find neighbours and outliers; draw a map | [`Table`] |
//! | Ask one table for neighbours many times | [`Index`] |
//! | Train a classifier, and classify curves or embeddings | [`Classifier`] |
//! | Follow or stop long work | [`Control`] |
//!
//! Every [`Error`] can be printed as it is, and matched by its [`kind`](Error::kind).
#![warn(missing_docs)]

mod api;
mod bands;
mod classify;
mod error;
mod fold;
mod folder;
#[doc(hidden)]
pub mod front_end;
mod job;
mod join;
mod model;
mod output;
mod reading;
mod recipe;
mod rows;
#[doc(hidden)]
pub mod schedule;
mod shard;
mod spec;
mod stages;
mod summary;
mod views;
mod words;

pub use api::*;
use error::Fault;
use join::JoinFault;
pub use lcembed_classifier::{Evaluation, TrainOptions};
pub use lcembed_explore::{MapOptions, OutlierOptions, SimilarOptions, Weights};
pub use lcembed_table::FolderStatus;
pub use output::Output;
use shard::Shard;
use spec::JobSpec;
pub use summary::{Progress, Summary};
pub use {arrow_array, arrow_schema, lcembed};
