//! The streaming job: read, embed, write.
//!
//! This crate serves the `lcembed` command and promises no stable API.

mod folder;
mod job;
mod stream;
mod summary;

pub use folder::FolderStatus;
pub use job::{Job, Output};
pub use summary::{Progress, Summary};

/// Why a job stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input, the output or an option is at fault, or the job was cancelled.
    #[error(transparent)]
    Catalog(#[from] lcembed_catalog::Error),
    /// The model cannot be loaded or run.
    #[error(transparent)]
    Model(#[from] lcembed::Error),
    /// The output folder holds the parts of another job.
    #[error("{} holds the output of another job: {difference}", folder.display())]
    OtherJob { folder: std::path::PathBuf, difference: String },
    /// The system refused a thread.
    #[error("cannot start threads: {0}; pass a smaller --threads")]
    Threads(String),
}

fn options_error(problem: impl Into<String>) -> Error {
    lcembed_catalog::Error::Options(problem.into()).into()
}
