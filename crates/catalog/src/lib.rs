//! Light-curve files in, light curves out.
//!
//! A [`Catalog`] lists the files. Each is opened as a table of Arrow batches, a `mapping` says which of its columns
//! are the light curves, `extract` turns batches into pieces of objects, `group` joins the pieces, and a [`Reader`]
//! hands out [`Chunk`]s of curves. `read_ahead` runs these stages side by side, and keeps their order.
//!
//! This crate serves the `lcembed` command and promises no stable API.

mod cells;
mod curves;
mod discover;
mod error;
mod extract;
mod formats;
mod group;
mod hashing;
mod input;
mod mapping;
mod memory;
mod names;
mod options;
mod plain_table;
mod read_ahead;
mod report;
mod survey;
mod units;

pub use curves::{BandGroup, Chunk, Reader, Row};
pub use discover::{Catalog, Hats, Partition};
pub use error::{Error, InputFault};
pub use extract::{ObjectColumns, needed_columns};
pub use input::Input;
pub use lcembed_guard::is_decoding;
pub use mapping::Layout;
pub use options::{InputOptions, Limits, ModelNeeds, ReadOptions, Share};
pub use plain_table::PlainTable;
pub use report::Report;
pub use survey::{Condition, Survey};
pub use units::TimeUnit;

/// The file that marks a folder as the output of a job. Such a folder is never searched for inputs.
pub const MANIFEST: &str = "_lcembed.json";
