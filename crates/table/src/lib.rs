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
mod pending;
mod read;
mod recipe;
mod write;

pub use columns::{Columns, Dtype, Embedded, Rows, Shape};
pub use error::Error;
pub use folder::{Folder, FolderStatus, HatsIndex, MANIFEST, Origin, PartInput};
pub use pending::{PendingFile, remove_abandoned_files, remove_pending_files};
pub use read::{Description, Form, Table, Vectors};
pub use recipe::{Compared, Difference, Options, Preset, Reading, Recipe, Share};
pub use write::{ParquetFile, Writer, id_table, write_table};

/// A short name for `text`, which is the same in every version.
fn digest(text: &str) -> String {
    format!("{:016x}", twox_hash::XxHash64::oneshot(0, text.as_bytes()))
}

/// `name` if it has at most `bytes` bytes; else its start, and a digest that keeps it apart from other names.
fn shortened(name: &str, bytes: usize) -> String {
    if name.len() <= bytes {
        return name.to_owned();
    }
    let digest = digest(name);
    format!("{}-{digest}", &name[..name.floor_char_boundary(bytes - digest.len() - 1)])
}

/// `text` with its control characters escaped, for a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}
