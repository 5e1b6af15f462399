//! Parquet, in ranges of whole row groups.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
use lcembed_guard::parquet::{File, values_in};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::text::Declarations;
use super::{BATCH_VALUES, Batch, Batches, InputTable, RowRange, RowRanges, Selection};
use crate::error::{Fault, Parsed, decode};
use crate::input::Blob;
use crate::{Limits, memory};

const FORMAT: &str = "Parquet";
/// Adjacent rows are read so quickly that a usual batch would spend much of its time in the allocator, whose locks the
/// threads share.
const LARGE_BATCH_VALUES: usize = 4 * BATCH_VALUES;
/// Small row groups are decoded together until they have this many values in a column.
const RANGE_VALUES: usize = 1 << 16;
/// What one value of each column of a curve takes, from its levels in a page to its point.
const BYTES_PER_VALUE: usize = 160;

pub(super) fn open(blob: Blob, limits: Limits) -> Parsed<InputTable> {
    let file = decode(FORMAT, || File::open(blob.clone()))?;
    let mut schema = file.footer().schema().clone();
    // astropy keeps units in a header like ECSV's.
    if let Some(yaml) = schema.metadata().get("table_meta_yaml") {
        let declared = Declarations::parse(yaml.lines());
        let fields = schema.fields().iter().map(|field| declared.describe(field.as_ref().clone()));
        schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    }
    let rows = file.rows();
    let mut table = InputTable::in_ranges(FORMAT, schema, move |selection| row_ranges(&blob, file, selection, limits));
    table.rows = Some(rows);
    Ok(table)
}

/// Asks for text as a dictionary, which is how Parquet stores labels.
fn as_labels(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Dictionary(_, values) if values.is_string() => return as_labels(&retyped(field, DataType::Utf8)),
        kind if kind.is_string() => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
        _ => return field.clone(),
    };
    retyped(field, data_type)
}

fn retyped(field: &Field, data_type: DataType) -> FieldRef {
    Arc::new(field.clone().with_data_type(data_type))
}

/// The selected columns of a file.
struct Columns {
    file: File,
    levels: FieldLevels,
    leaves: Vec<usize>,
    batch_values: usize,
    limits: Limits,
}

fn row_ranges(blob: &Blob, file: File, selection: &Selection, limits: Limits) -> Parsed<RowRanges> {
    let metadata = file.footer();
    let hint = |(root, field)| if selection.labels.contains(&root) { as_labels(field) } else { Arc::clone(field) };
    let hints: Fields = metadata.schema().fields().iter().enumerate().map(hint).collect();
    let levels = decode(FORMAT, || {
        let mask = ProjectionMask::leaves(metadata.parquet_schema(), selection.leaves.iter().copied());
        parquet_to_arrow_field_levels(metadata.parquet_schema(), mask, Some(&hints))
    })?;
    let leaves = selection.leaves.clone();
    let batch_values = if selection.has_adjacent_objects { LARGE_BATCH_VALUES } else { BATCH_VALUES };
    let columns = Arc::new(Columns { file, levels, leaves, batch_values, limits });
    let count = columns.file.row_groups().len();
    blob.will_read(columns.chunks(0..count).map(|(_, chunk)| {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
        start..start.saturating_add(chunk.compressed_size() as u64)
    }));
    let (mut next, mut rows) = (0, 0);
    Ok(Box::new(std::iter::from_fn(move || {
        let (start, mut values, rows_before) = (next, 0usize, rows);
        while next < count && values < RANGE_VALUES {
            let widest = columns.chunks(next..next + 1).map(|(_, chunk)| values_in(chunk)).max();
            values = values.saturating_add(widest.unwrap_or(0));
            rows += columns.file.row_groups()[next].num_rows() as usize;
            next += 1;
        }
        let (columns, groups) = (columns.clone(), start..next);
        let batches = std::iter::once_with(move || columns.batches(groups))
            .flat_map(|batches| batches.unwrap_or_else(|fault| Box::new(std::iter::once(Err(fault)))));
        (start < count).then(|| Ok(RowRange { rows_before, batches: Box::new(batches) }))
    })))
}

impl Columns {
    /// The selected chunks of some row groups, each with its group.
    fn chunks(&self, groups: Range<usize>) -> impl Iterator<Item = (&RowGroupMetaData, &ColumnChunkMetaData)> {
        let groups = self.file.row_groups()[groups].iter();
        groups.flat_map(|group| self.leaves.iter().filter_map(move |&leaf| Some((group, group.columns().get(leaf)?))))
    }

    /// How many rows a batch may have. The footer gives only their mean length. Where one of them could be too long,
    /// the levels are read first: a few bytes of those can stand for any number of values.
    fn batch_rows(&self, groups: Range<usize>) -> Parsed<usize> {
        let mut batch_rows = self.batch_values;
        for (group, chunk) in self.chunks(groups).filter(|(_, chunk)| chunk.column_descr().max_rep_level() > 0) {
            let values = values_in(chunk);
            batch_rows =
                batch_rows.min(self.batch_values.div_ceil((values / (group.num_rows() as usize).max(1)).max(1)));
            if values <= self.limits.points && memory::ensure_room(values.saturating_mul(BYTES_PER_VALUE)).is_ok() {
                continue;
            }
            let longest = decode(FORMAT, || self.file.pages(group, chunk)?.longest_row())?;
            if longest > self.limits.points {
                return Err(Fault::over_limit(longest, "points in one row", self.limits.points, "‹max_points›"));
            }
            memory::ensure_room(longest.saturating_mul(BYTES_PER_VALUE))?;
            batch_rows = batch_rows.min((128 * BATCH_VALUES).div_ceil(longest.max(1)));
        }
        Ok(batch_rows)
    }

    fn batches(&self, groups: Range<usize>) -> Parsed<Batches> {
        let batch_rows = self.batch_rows(groups.clone())?;
        let mut batches = decode(FORMAT, || self.file.batches(&self.levels, groups, 0, batch_rows))?;
        let next = move || decode(FORMAT, || batches.next_batch()).map(|batch| batch.map(Batch::from)).transpose();
        Ok(Box::new(std::iter::from_fn(next)))
    }
}
