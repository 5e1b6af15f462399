//! Parquet, in stretches of whole row groups.

mod footer;
mod pages;

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
use pages::{ColumnPages, Groups};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::text::Declarations;
use super::{BATCH_VALUES, Batch, Batches, Selection, Stretch, Stretches, Table};
use crate::error::{Fault, Parsed, decode};
use crate::input::Blob;
use crate::{Limits, memory};

const FORMAT: &str = "Parquet";
/// Small row groups are decoded together until they have this many values in a column.
const STRETCH_VALUES: usize = 1 << 16;
/// What one value of each column of a curve takes, from its levels in a page to its point.
const BYTES_PER_VALUE: usize = 160;

pub(super) fn open(blob: Blob, limits: Limits) -> Parsed<Table> {
    let footer = footer::read(&blob)?;
    let metadata = decode(FORMAT, || {
        let metadata = ParquetMetaDataReader::decode_metadata(&footer)?;
        ArrowReaderMetadata::try_new(Arc::new(metadata), Default::default())
    })?;
    let mut schema = metadata.schema().clone();
    // astropy keeps units in a header like ECSV's.
    if let Some(yaml) = schema.metadata().get("table_meta_yaml") {
        let declared = Declarations::parse(yaml.lines());
        let fields = schema.fields().iter().map(|field| declared.describe(field.as_ref().clone()));
        schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    }
    let rows = total_rows(metadata.metadata().row_groups())?;
    let mut table = Table::in_stretches(FORMAT, schema, move |selection| stretches(blob, &metadata, selection, limits));
    table.rows = Some(rows);
    Ok(table)
}

fn total_rows(groups: &[RowGroupMetaData]) -> Parsed<usize> {
    let add = |total: usize, group: &RowGroupMetaData| total.checked_add(group.num_rows().try_into().ok()?);
    groups.iter().try_fold(0, add).ok_or_else(|| Fault::corrupt(FORMAT, "its count of rows is impossible"))
}

fn values_in(chunk: &ColumnChunkMetaData) -> usize {
    usize::try_from(chunk.num_values()).unwrap_or(0)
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
    blob: Blob,
    metadata: Arc<ParquetMetaData>,
    levels: FieldLevels,
    leaves: Vec<usize>,
    limits: Limits,
}

fn stretches(blob: Blob, metadata: &ArrowReaderMetadata, selection: &Selection, limits: Limits) -> Parsed<Stretches> {
    let hint = |(root, field)| if selection.labels.contains(&root) { as_labels(field) } else { Arc::clone(field) };
    let hints: Fields = metadata.schema().fields().iter().enumerate().map(hint).collect();
    let levels = decode(FORMAT, || {
        let mask = ProjectionMask::leaves(metadata.parquet_schema(), selection.leaves.iter().copied());
        parquet_to_arrow_field_levels(metadata.parquet_schema(), mask, Some(&hints))
    })?;
    let leaves = selection.leaves.clone();
    let columns = Arc::new(Columns { blob, metadata: metadata.metadata().clone(), levels, leaves, limits });
    let count = columns.metadata.num_row_groups();
    columns.blob.will_read(columns.chunks(0..count).map(|(_, chunk)| {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
        start..start.saturating_add(chunk.compressed_size() as u64)
    }));
    let (mut next, mut rows) = (0, 0);
    Ok(Box::new(std::iter::from_fn(move || {
        let (start, mut values, rows_before) = (next, 0usize, rows);
        while next < count && values < STRETCH_VALUES {
            let widest = columns.chunks(next..next + 1).map(|(_, chunk)| values_in(chunk)).max();
            values = values.saturating_add(widest.unwrap_or(0));
            rows += columns.metadata.row_group(next).num_rows() as usize;
            next += 1;
        }
        let (columns, groups) = (columns.clone(), start..next);
        let batches = std::iter::once_with(move || columns.batches(groups))
            .flat_map(|batches| batches.unwrap_or_else(|fault| Box::new(std::iter::once(Err(fault)))));
        (start < count).then(|| Ok(Stretch { rows_before, batches: Box::new(batches) }))
    })))
}

impl Columns {
    /// The selected chunks of some row groups, each with its group.
    fn chunks(&self, groups: Range<usize>) -> impl Iterator<Item = (&RowGroupMetaData, &ColumnChunkMetaData)> {
        let groups = self.metadata.row_groups()[groups].iter();
        groups.flat_map(|group| self.leaves.iter().filter_map(move |&leaf| Some((group, group.columns().get(leaf)?))))
    }

    /// How many rows a batch may have. The footer gives only their mean length. Where one of them could be too long,
    /// the levels are read first: a few bytes of those can stand for any number of values.
    fn batch_rows(&self, groups: Range<usize>) -> Parsed<usize> {
        let mut batch_rows = BATCH_VALUES;
        for (group, chunk) in self.chunks(groups).filter(|(_, chunk)| chunk.column_descr().max_rep_level() > 0) {
            let values = values_in(chunk);
            batch_rows = batch_rows.min(BATCH_VALUES.div_ceil((values / (group.num_rows() as usize).max(1)).max(1)));
            if values <= self.limits.points && memory::has_room(values.saturating_mul(BYTES_PER_VALUE)) {
                continue;
            }
            let longest = decode(FORMAT, || ColumnPages::new(&self.blob, group, chunk)?.longest_row())?;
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
        let declared = total_rows(&self.metadata.row_groups()[groups.clone()])?;
        let groups = Groups { blob: self.blob.clone(), metadata: self.metadata.clone(), groups, rows: declared };
        let mut reader = decode(FORMAT, || {
            ParquetRecordBatchReader::try_new_with_row_groups(&self.levels, &groups, batch_rows, None)
        })?;
        let mut rows = 0;
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = match decode(FORMAT, || reader.next().transpose()) {
                Ok(batch) => batch,
                Err(fault) => return Some(Err(fault)),
            };
            rows += batch.as_ref().map_or(0, |batch| batch.num_rows());
            if rows > declared || batch.is_none() && rows < declared {
                return Some(Err(Fault::corrupt(FORMAT, format!("{rows} of {declared} rows found"))));
            }
            batch.map(|batch| Ok(Batch::from(batch)))
        })))
    }
}
