use std::path::PathBuf;

use lcembed_common::atomic::WriteError;
use lcembed_table::Difference;

use crate::bands::MAX_BANDS;
use crate::words::counted;
use crate::{ErrorKind, JoinFault, Summary};

/// Why a call failed. Callers see it only through [`Error`](crate::Error).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An input or an option for reading it is at fault, or the job was cancelled.
    #[error(transparent)]
    Catalog(#[from] lcembed_catalog::Error),
    /// The model cannot be loaded or run.
    #[error(transparent)]
    Model(lcembed::Error),
    /// The output cannot be written, or is another job's.
    #[error(transparent)]
    Table(#[from] lcembed_table::Error),
    /// A file that is no table cannot be written.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// A table cannot be searched or drawn.
    #[error(transparent)]
    Explore(#[from] lcembed_explore::Error),
    /// A classifier cannot be trained, opened or run.
    #[error(transparent)]
    Classifier(#[from] lcembed_classifier::Error),
    #[error(
        "{classifier} learnt from a table that did not record how it was made, so it takes only such tables; embed the curves first"
    )]
    ClassifierWithoutRecipe { classifier: String },
    #[error("‹{name}› is for light curves, and {table} is embedded already; leave it out")]
    OptionForCurves { name: String, table: String },
    #[error("{table} has no column `{}` to keep; its own columns are all kept as they are", entry.escape_debug())]
    KeepOfTable { table: String, entry: String },
    #[error("{other} has other columns than {first}; classify each on its own")]
    UnlikeTables { first: String, other: String },
    #[error("‹shard› shares out the parts of a table, so the output must be a folder")]
    ShardOfTable,
    /// A table is unlike the one that a classifier learnt from.
    #[error("this table cannot be compared with the training table: {0}; {advice}", advice = .0.advice())]
    NotAsTrained(Difference),
    /// Some parts of a folder failed.
    #[error(
        "{}{} could not be written; a rerun does only those",
        String::from_iter(.0.failures.iter().map(|failure| format!("{failure}\n"))),
        counted(.0.failures.len() as u64, "part")
    )]
    Incomplete(Box<Summary>),
    #[error("{} would replace the output or an input; give the trace a name of its own", path.display())]
    TraceInTheWay { path: PathBuf },
    #[error("{} is part of the input {table}; choose another output", output.display())]
    OutputInTable { output: PathBuf, table: String },
    #[error("cannot write {}: name a local .parquet file", path.display())]
    RankingFormat { path: PathBuf },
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
    #[error("invalid value{value} for ‹{name}›: {problem}")]
    InvalidOption { name: String, value: String, problem: String },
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
    /// Few objects have all the bands that were found.
    #[error(
        "a ‹wide› row needs all of the input's bands, but only {complete} of the {objects} objects have enough points \
         in them all ({found}); list the bands to join, as with ‹bands={common}›"
    )]
    FewWideRows { complete: u64, objects: u64, found: String, common: String },
    /// There are too many bands to give each its columns.
    #[error(
        "there are over {MAX_BANDS} bands, the limit for ‹wide› and ‹features›; list fewer with ‹bands›, or name the \
         right column with ‹band›"
    )]
    TooManyBands,
    /// An option for folders was given with another output.
    #[error("‹separate_files› keeps each input in a part of its own, so the output must be a folder")]
    SeparateFilesNeedFolder,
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

impl Fault {
    pub fn kind(&self) -> ErrorKind {
        use lcembed_classifier::Error as Classifier;
        use {lcembed::Error as Model, lcembed_catalog::Error as Catalog, lcembed_explore::Error as Explore};
        let of_table = |error: &lcembed_table::Error| match error {
            lcembed_table::Error::Read { source, .. } | lcembed_table::Error::Write(WriteError { source, .. }) => {
                ErrorKind::Io(source.kind())
            }
            lcembed_table::Error::Spill(cause) => ErrorKind::Io(cause.kind()),
            lcembed_table::Error::WouldReplace { .. } | lcembed_table::Error::OtherCatalogue { .. } => {
                ErrorKind::Options
            }
            lcembed_table::Error::SplitCurve { .. } => ErrorKind::Input,
            lcembed_table::Error::OtherJob { .. } => ErrorKind::OtherRecipe,
            lcembed_table::Error::ColumnTaken { .. } | lcembed_table::Error::SequenceInNpy => ErrorKind::Options,
            _ => ErrorKind::Table,
        };
        match self {
            Self::Catalog(Catalog::Cancelled) | Self::Explore(Explore::Cancelled) => ErrorKind::Cancelled,
            Self::Classifier(error) => match error {
                Classifier::Cancelled => ErrorKind::Cancelled,
                Classifier::Table(error) => of_table(error),
                Classifier::Read { cause, .. } => ErrorKind::Io(cause.kind()),
                Classifier::Onnx(_)
                | Classifier::NotAClassifier { .. }
                | Classifier::NewerFormat { .. }
                | Classifier::Damaged { .. } => ErrorKind::Model,
                _ => ErrorKind::Table,
            },
            Self::Catalog(Catalog::Spill(cause))
            | Self::Explore(Explore::Spill(cause) | Explore::Output(cause))
            | Self::Model(Model::Io { cause, .. })
            | Self::Write(WriteError { source: cause, .. }) => ErrorKind::Io(cause.kind()),
            Self::Catalog(Catalog::Input { .. }) | Self::Join { .. } | Self::InputChanged { .. } => ErrorKind::Input,
            Self::Table(error) | Self::Explore(Explore::Table(error)) => of_table(error),
            Self::Explore(Explore::OtherRecipe { .. }) | Self::NotAsTrained(_) => ErrorKind::OtherRecipe,
            Self::Explore(Explore::NoObject { .. }) => ErrorKind::NoObject,
            Self::Explore(Explore::Zero(_) | Explore::NothingWeighed) | Self::Model(Model::InvalidOption(_)) => {
                ErrorKind::Options
            }
            Self::Explore(_) | Self::LaterOption { .. } => ErrorKind::Table,
            Self::Model(Model::NotCached { .. } | Model::Download { .. } | Model::Checksum { .. }) => {
                ErrorKind::Download
            }
            Self::Model(Model::Runtime(_)) | Self::Threads(_) => ErrorKind::Runtime,
            Self::Model(_) => ErrorKind::Model,
            Self::Incomplete(_) => ErrorKind::Incomplete,
            _ => ErrorKind::Options,
        }
    }
}

/// A job has one way of being cancelled, whichever stage notices.
impl From<lcembed::Error> for Fault {
    fn from(error: lcembed::Error) -> Self {
        match error {
            lcembed::Error::Cancelled => lcembed_catalog::Error::Cancelled.into(),
            other => Self::Model(other),
        }
    }
}
