//! The streaming job: read, embed, write.
//!
//! A [`JobSpec`] holds the options, a [`Job`] runs them, and a [`Summary`] says what happened. Messages name options
//! by the marks of [`lcembed_curves::options`].
//!
//! This crate serves the `lcembed` command and the Python package, and promises no stable API.

pub mod describe;
mod error;
mod folder;
mod job;
mod join;
mod model;
mod output;
mod reading;
mod recipe;
mod rows;
pub mod schedule;
mod shard;
mod spec;
mod stages;
mod summary;
mod views;

pub use error::Error;
pub use job::Job;
pub use join::JoinFault;
pub use output::Output;
pub use reading::{for_each_curve, inspect};
pub use shard::Shard;
pub use spec::{JobSpec, ModelSpec, OutputSpec, RunSpec};
pub use summary::{Progress, Summary};
