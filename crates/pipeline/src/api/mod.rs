//! The public API. Each item wraps the internal crates, so that those can change freely.

mod catalog;
mod classifier;
mod control;
mod describe;
mod error;
pub(crate) mod explore;
mod inspect;
mod job;
mod options;
mod table;

pub use catalog::Catalog;
pub use classifier::Classifier;
pub use control::Control;
pub use describe::{Description, describe};
pub use error::{Error, ErrorKind};
pub use explore::{Answer, Index, Map, Notes, Query, Ranking};
pub use inspect::Inspection;
pub use job::Job;
pub use options::Options;
pub use table::{Table, folder_status};
