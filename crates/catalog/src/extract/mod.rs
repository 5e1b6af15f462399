//! From files to blocks: pieces of objects, each a run of rows that share an id.

mod batch;
mod block;
mod case_watch;
mod dictionary;
mod file;
mod flatten;
mod ids;
mod points;
mod scan;
mod types;
mod values;

pub(crate) use block::{Block, Object, Piece, check_size};
pub(crate) use case_watch::CaseWatch;
pub(crate) use dictionary::{Band, Dictionary, Point, Renumbering};
pub use file::needed_columns;
pub(crate) use file::{File, Pass};
pub(crate) use ids::Id;
pub(crate) use scan::Scan;
pub use types::ObjectColumns;
pub(crate) use types::{ColumnTypes, id_array, typed, value_array};
pub(crate) use values::Value;
