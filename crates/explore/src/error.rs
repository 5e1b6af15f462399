use arrow_schema::ArrowError;

/// Why a table could not be explored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Table(#[from] lcembed_table::Error),
    #[error("{table} has no column {column:?}; it has {}", columns.join(", "))]
    NoColumn { table: String, column: String, columns: Vec<String> },
    #[error("{table}: the column {column:?} cannot be used: {cause}")]
    BadColumn { table: String, column: String, cause: String },
    #[error("{table} has no embeddings; its `status` column says why")]
    Empty { table: String },
    #[error("{table} has over {limit} bands, the most that can be compared; embed fewer with ‹bands›")]
    TooManyBands { table: String, limit: u32 },
    #[error("{table}: the rows of object {id:?} are not together; sort the table by id, or embed into one file")]
    Scattered { table: String, id: String },
    #[error("{table}: object {id:?} has two rows for one band; drop one, or give it another id")]
    Repeated { table: String, id: String },
    #[error("{table} has no object {id:?} with anything to compare; its ids look like {example:?}")]
    NoObject { table: String, id: String, example: String },
    #[error("{query} cannot be compared with {table}: {difference}")]
    OtherRecipe { table: String, query: String, difference: String },
    #[error(
        "{table} does not record how it was made; embed the curves in the same way, and give their table as ‹query›"
    )]
    NoRecipe { table: String },
    #[error(
        "{query} has none of the bands of {table}: {query_bands:?} against {bands:?}; only like bands are compared"
    )]
    OtherBands { table: String, query: String, bands: Vec<String>, query_bands: Vec<String> },
    #[error(
        "{table} has periods, but its recipe is lost, so it is not known which views its embeddings hold; use the table \
         that lcembed wrote, or weigh the whole embedding as one view with ‹weigh=time=1›"
    )]
    UnknownViews { table: String },
    #[error("{table} has no {view} view to weigh; embed with ‹view={view}›")]
    NoView { table: String, view: String },
    #[error("‹weigh› leaves nothing to compare; give some view or column a weight above 0")]
    NothingWeighed,
    #[error("{0} must be at least 1")]
    Zero(&'static str),
    #[error("none of the objects on the map is in ‹curves›; give the input that {table} was made from")]
    NoCurves { table: String },
    #[error("cannot sort the ranking in a temporary file: {0}; set TMPDIR to a folder with room")]
    Spill(std::io::Error),
    #[error("cannot build the result: {0}")]
    Result(#[from] ArrowError),
    /// The caller's [`Sink`](crate::Sink) failed.
    #[error(transparent)]
    Output(std::io::Error),
    #[error("interrupted")]
    Cancelled,
}
