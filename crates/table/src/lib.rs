//! lcembed's embedding tables. `docs/output.md` gives the format.
//!
//! [`Columns`] makes record batches of a model's results, and a [`Writer`] stores them with the [`Recipe`] that made
//! them. A [`Folder`] holds one table as many parts, which separate processes can write. [`Table`] reads every form.
//!
//! This crate serves the `lcembed` command and promises no stable API.

mod columns;
mod error;
mod folder;
mod keys;
mod read;
mod recipe;
mod write;

pub use columns::{Columns, Dtype, Embedded, Rows, Shape};
pub use error::Error;
pub use folder::{Folder, FolderStatus, HatsIndex, MANIFEST, Origin, PartInput};
use lcembed_common::atomic::{PendingFile, remove_abandoned_files};
use lcembed_common::text::{digest, printable, shortened};
pub use read::{Description, Form, Table, Vectors};
pub use recipe::{Compared, Difference, Options, Preset, Reading, Recipe, Share};
pub use write::{ParquetFile, Writer, id_table, write_table};
