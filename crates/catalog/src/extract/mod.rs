//! From files to blocks: pieces of objects, each a run of rows that share an id.

mod batch;
mod block;
mod dictionary;
mod file;
mod flatten;
mod ids;
pub(crate) mod meaning;
mod points;
mod scan;
mod types;
mod values;

pub(crate) use block::{Block, Object, Piece, check_size};
pub(crate) use dictionary::{Band, Dictionary, Point, Renumbering};
pub use file::needed_columns;
pub(crate) use file::{File, Pass};
pub(crate) use ids::Id;
pub(crate) use scan::Scan;
pub use types::ObjectColumns;
pub(crate) use types::{ColumnTypes, id_array, typed, value_array};
pub(crate) use values::Value;
