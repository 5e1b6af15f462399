//! lcembed's embedding tables. `docs/output.md` gives the format.
//!
//! [`Columns`] makes record batches of a model's results, and a [`Writer`] stores them with the [`Recipe`] that made
//! them. A [`Folder`] holds one table as many parts, which separate processes can write. [`Table`] reads every form.
//!
//! This crate serves the `lcembed` command and promises no stable API.

mod checksum;
mod columns;
mod error;
mod folder;
pub mod keep;
mod keys;
mod pandas;
mod read;
mod recipe;
mod repeats;
mod replace;
mod write;

pub use columns::{Columns, Dtype, Embedded, Rows, Shape};
pub use error::Error;
pub use folder::{ArrayTask, Folder, FolderStatus, HatsIndex, MANIFEST, Origin, PartInput, SplitCurve};
use lcembed_common::atomic::{PendingFile, remove_abandoned_files};
use lcembed_common::text::{digest, printable, shortened};
use pandas::restore_metadata;
pub use read::{Description, Form, Table, Vectors};
pub use recipe::{Compared, Difference, Options, Preset, Reading, Recipe, Share};
pub use repeats::first_repeat;
pub use replace::OutputKind;
pub use write::{ParquetFile, Writer, id_table, write_table};
