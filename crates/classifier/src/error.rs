use arrow_schema::ArrowError;
use lcembed_common::text::escaped;

/// Why a classifier cannot be trained, opened or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Table(#[from] lcembed_table::Error),
    #[error(transparent)]
    Onnx(#[from] lcembed_onnx::Error),
    #[error(
        "{table} has no column `{}`; bring the labels along with ‹keep›, and ‹join› if they are in another file",
        escaped(column)
    )]
    NoLabel { table: String, column: String },
    #[error(
        "{table} has no column `{}`, which the classifier reads; embed with the training table's options",
        escaped(column)
    )]
    NoColumn { table: String, column: String },
    #[error("{table}: the column `{}` cannot be used: {cause}", escaped(column))]
    BadColumn { table: String, column: String, cause: String },
    #[error("{table}: the rows of object `{}` are not together; sort the table by id", escaped(id))]
    Scattered { table: String, id: String },
    #[error(
        "{table} has {classes} class(es) of {minimum} or more labelled objects, and training needs two; label more"
    )]
    TooFewClasses { table: String, classes: usize, minimum: usize },
    #[error("{table}: `{}` has over {limit} different labels; name a column of classes", escaped(column))]
    TooManyClasses { table: String, column: String, limit: usize },
    #[error("{table} has nothing to learn from; embed with ‹features›")]
    NothingToLearn { table: String },
    #[error(
        "{table} has a column `{}` already, which the classifier would add; leave it out or rename it",
        escaped(column)
    )]
    ColumnTaken { table: String, column: String },
    #[error("cannot read {file}: {cause}")]
    Read { file: String, cause: std::io::Error },
    #[error("{file} is not a classifier that `lcembed train` wrote; run other ONNX files with `lcembed onnx run`")]
    NotAClassifier { file: String },
    #[error("{file} has classifier format {found}, and this lcembed knows {known}; upgrade")]
    NewerFormat { file: String, found: u64, known: u64 },
    #[error("{file} is damaged: {cause}; copy it again, or train again")]
    Damaged { file: String, cause: String },
    #[error("cannot build the result: {0}")]
    Result(#[from] ArrowError),
    #[error("interrupted")]
    Cancelled,
}
