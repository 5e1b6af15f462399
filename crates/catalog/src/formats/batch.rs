//! The columns to read from an input, and the batches that it gives.

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;

use crate::error::Parsed;

/// About how many observations a batch holds: few enough to stay in the cache.
pub(super) const BATCH_VALUES: usize = 8192;

/// The columns to read: top-level indices, and the indices of leaves in depth-first order. Both are sorted.
#[derive(Default)]
pub(crate) struct Selection {
    pub roots: Vec<usize>,
    pub leaves: Vec<usize>,
    /// A row that equals the one before in these columns may be left out, and counted in [`Batch::repeats`].
    pub skips_repeats: bool,
    /// Rows then take little memory each, so batches may be larger.
    pub has_adjacent_objects: bool,
    /// The roots that are only wanted as floats, so that their text may come parsed.
    pub numbers: Vec<usize>,
    /// The roots that hold a few labels, which may come as a dictionary.
    pub labels: Vec<usize>,
    /// The root that is only wanted as ids. They repeat too, but there are many.
    pub id: Option<usize>,
    /// The first column holds ids, so a line of text that starts with `#` can be a row.
    pub starts_with_id: bool,
    /// The first root that holds a brightness. A row of text that ends before it has no value.
    pub first_value: usize,
}

pub(crate) struct Batch {
    pub columns: RecordBatch,
    /// The line of each row, for text.
    pub lines: Option<Vec<u64>>,
    /// How many rows of the file each row stands for, if not one.
    pub repeats: Option<Vec<usize>>,
    /// Whether text that comes parsed had a decimal point.
    pub has_decimal_points: bool,
    pub warning: Option<(&'static str, String)>,
}

impl Batch {
    /// There may be no columns to tell the number of rows.
    pub fn new(schema: impl Into<SchemaRef>, columns: Vec<ArrayRef>, rows: usize) -> Parsed<Self> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema.into(), columns, &options)?.into())
    }
}

impl From<RecordBatch> for Batch {
    fn from(columns: RecordBatch) -> Self {
        Self { columns, lines: None, repeats: None, has_decimal_points: false, warning: None }
    }
}

pub(crate) type Batches = Box<dyn Iterator<Item = Parsed<Batch>> + Send>;

/// Consecutive rows that can be decoded without the others: a row group, or some lines of text.
pub(crate) struct RowRange {
    /// For row numbers in messages, if the batches have no line numbers.
    pub rows_before: usize,
    /// Iterating decodes the rows, on any thread.
    pub batches: Batches,
}

pub(crate) type RowRanges = Box<dyn Iterator<Item = Parsed<RowRange>> + Send>;

impl RowRange {
    /// A table that can only be decoded from its start.
    pub fn whole(batches: impl Iterator<Item = Parsed<Batch>> + Send + 'static) -> RowRanges {
        Box::new(std::iter::once(Ok(Self { rows_before: 0, batches: Box::new(batches) })))
    }
}
