use std::io;
use std::path::{Path, PathBuf};

use arrow_schema::ArrowError;
use lcembed_common::atomic::WriteError;
use lcembed_guard::Refusal;

use crate::{Difference, SplitCurve};

/// Why a table cannot be written or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused to write.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// The system refused to read.
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    /// A file is not as it was written.
    #[error("{}: it is damaged ({cause}); delete it and run the job again", path.display())]
    Damaged { path: PathBuf, cause: String },
    /// A file is past a limit, or needs more memory than the process may have.
    #[error("{}: {refusal}", path.display())]
    Refused { path: PathBuf, refusal: Refusal },
    /// A file lacks lcembed's metadata.
    #[error(
        "{}: lcembed did not write it, or its metadata were dropped, as Polars does; name a table that `lcembed embed` \
         wrote",
        path.display()
    )]
    NotATable { path: PathBuf },
    #[error("{} holds classes, not embeddings; read it with any Parquet reader", path.display())]
    HoldsClasses { path: PathBuf },
    /// Some other file has the name that a part needs.
    #[error("{}: it is damaged, or lcembed did not write it for this folder; move it away", path.display())]
    InTheWay { path: PathBuf },
    /// A part belongs to none of the job's inputs, and other programs would read its rows with the rest.
    #[error("{} does not belong to this job, and may repeat rows; move it away", path.display())]
    StrayPart { path: PathBuf },
    /// The output would replace a file of another kind.
    #[error(
        "{} exists, and is not {kind} written by lcembed; choose another output, or pass ‹force› to replace it",
        path.display()
    )]
    WouldReplace { path: PathBuf, kind: &'static str },
    /// The output folder is a HATS catalogue of something else.
    #[error("{} is a HATS catalogue that lcembed did not write; choose another output folder", folder.display())]
    OtherCatalogue { folder: PathBuf },
    /// Two parts of a folder each have a piece of one curve.
    #[error(
        "{}: {curve}, so each row was made from only a piece of its curve. To join the pieces, write one file, with \
         an output that ends in .parquet. If each input is meant to stand alone, run again with ‹separate_files›",
        folder.display()
    )]
    SplitCurve { folder: PathBuf, curve: Box<SplitCurve> },
    /// A temporary file cannot be written or read.
    #[error("cannot check the ids in a temporary file: {0}; set TMPDIR to a folder with room")]
    Spill(io::Error),
    /// A folder has no manifest.
    #[error("{}: it has no {}; name a folder that `lcembed embed -o` wrote", folder.display(), crate::MANIFEST)]
    NoManifest { folder: PathBuf },
    /// A later lcembed wrote it.
    #[error("{}: it has format version {found}, and this lcembed knows {known}; upgrade", path.display())]
    NewerFormat { path: PathBuf, found: u64, known: u64 },
    /// The folder, or the named part of it, was made in another way.
    #[error(
        "{} holds the output of another job: {}{difference}; embed into another folder, or delete this one \
         and run again",
        folder.display(),
        part.as_ref().map(|part| format!("in {part}, ")).unwrap_or_default()
    )]
    OtherJob { folder: PathBuf, part: Option<String>, difference: Box<Difference> },
    /// Parts of a folder are missing.
    #[error("{} lacks {missing} of its {parts} parts; run the same `lcembed embed` again", folder.display())]
    Unfinished { folder: PathBuf, missing: usize, parts: usize },
    /// A kept column has the same name as one of lcembed's own.
    #[error(
        "the output already has a column `{name}`, {meaning}, so the input's `{name}` cannot be kept under that \
         name; give it another, as with ‹keep={name}=listed_{name}›",
        name = column.escape_debug()
    )]
    ColumnTaken { column: String, meaning: &'static str },
    /// A column was asked for that the table lacks.
    #[error("the table has no column `{}`; it has {}", column.escape_debug(), columns.join(", ").escape_debug())]
    NoColumn { column: String, columns: Vec<String> },
    /// Values do not fit their column's type.
    #[error("the id or a ‹keep› column does not fit the output ({0}); store it as text or leave it out")]
    Unfit(#[from] ArrowError),
    /// The output is `.npy`, but the embeddings are sequences.
    #[error("sequences differ in length, so they do not fit .npy; write .parquet")]
    SequenceInNpy,
    /// The caller needs one vector for each row, but the table holds sequences.
    #[error("the table holds sequences, not one vector for each row; embed with another ‹pooling›")]
    NotVectors,
}

impl Error {
    /// A failure to write `path`.
    pub(crate) fn write(path: &Path, source: io::Error) -> Self {
        WriteError::new(path, source).into()
    }

    pub(crate) fn read(path: &Path, source: io::Error) -> Self {
        Self::Read { path: path.to_owned(), source }
    }

    pub(crate) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn other_job(folder: &Path, part: Option<&str>, difference: Difference) -> Self {
        Self::OtherJob { folder: folder.to_owned(), part: part.map(str::to_owned), difference: Box::new(difference) }
    }

    pub(crate) fn check_version(path: &Path, found: u64, known: u64) -> Result<(), Self> {
        if found > known { Err(Self::NewerFormat { path: path.to_owned(), found, known }) } else { Ok(()) }
    }
}
