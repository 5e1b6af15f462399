use std::path::PathBuf;

use crate::JoinFault;

/// Why a job stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input or an option for reading it is at fault, or the job was cancelled.
    #[error(transparent)]
    Catalog(#[from] lcembed_catalog::Error),
    /// The model cannot be loaded or run.
    #[error(transparent)]
    Model(lcembed::Error),
    /// The output cannot be written, or is another job's.
    #[error(transparent)]
    Table(#[from] lcembed_table::Error),
    /// The periods, views or features that were asked for cannot be had.
    #[error(transparent)]
    Analysis(#[from] lcembed_features::Error),
    /// The table to join is at fault.
    #[error("cannot join {table}: {fault}")]
    Join { table: String, fault: JoinFault },
    /// No input has a band that was asked for.
    #[error(transparent)]
    NoBand(lcembed_catalog::Error),
    /// An input that is no file was to go to a folder.
    #[error("{input}: only files can be resumed, so it cannot go to a folder; write one file")]
    StreamToFolder { input: String },
    /// A finished part's input is not as it was.
    #[error("the input {input} has changed since {} was written; delete that part to redo it", part.display())]
    InputChanged { input: String, part: PathBuf },
    /// A recipe has an option that this version lacks.
    #[error("the table was made with the option `{}`, which this lcembed lacks; upgrade", name.escape_debug())]
    LaterOption { name: String },
    /// The keyword is no option.
    #[error("there is no option `{name}`{}", similar.as_ref().map(|other| format!("; did you mean ‹{other}›?")).unwrap_or_default())]
    UnknownOption { name: String, similar: Option<String> },
    /// An option's value cannot be used.
    #[error("invalid value for ‹{name}›: {problem}")]
    InvalidOption { name: String, problem: String },
    /// Two options exclude each other.
    #[error("‹{first}› cannot be used with ‹{second}›: {reason}")]
    Conflict { first: &'static str, second: &'static str, reason: &'static str },
    /// An option contradicts the loaded model that the job was given.
    #[error("‹{name}› is settled when a model is built; leave it out, or build another model")]
    SettledByModel { name: &'static str },
    /// The output's name is a URL or `-`.
    #[error("cannot write to `{name}`; name a local file or folder")]
    OutputNotLocal { name: String },
    /// The output's name ends as a format that is not written.
    #[error("cannot write .{ending}; end the output with .parquet or .npy, or with / for a folder")]
    OutputFormat { ending: String },
    /// The bands would have to be found by reading the input twice.
    #[error("a stream is read only once, so ‹wide› needs the list of ‹bands›")]
    BandsOfStream,
    /// The task's place in its SLURM array gives no shard.
    #[error(
        "the SLURM_ARRAY_TASK variables describe no evenly spaced array, so they cannot split the work; pass \
         ‹shard=$SLURM_ARRAY_TASK_ID/N›"
    )]
    UnevenSlurmArray,
    /// The system refused a thread.
    #[error("{0} ‹threads›")]
    Threads(#[from] lcembed_backend::ThreadsError),
}

/// A job has one way of being cancelled, whichever stage notices.
impl From<lcembed::Error> for Error {
    fn from(error: lcembed::Error) -> Self {
        match error {
            lcembed::Error::Cancelled => lcembed_catalog::Error::Cancelled.into(),
            other => Self::Model(other),
        }
    }
}
