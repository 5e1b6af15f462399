//! A Parquet file whose footer and pages are checked. Its methods may still panic, so they belong in
//! [`decode`](crate::decode).

mod footer;
mod pages;
mod source;
mod thrift;

use std::error::Error;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::DataType;
pub use pages::ColumnPages;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups, RowSelector};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
pub use source::ReadAt;
use source::Source;

use crate::{Refusal, ensure_room};

impl From<Refusal> for ParquetError {
    fn from(refusal: Refusal) -> Self {
        Self::External(Box::new(refusal))
    }
}

/// The values of a column in a row group, as its footer has it.
pub fn values_in(chunk: &ColumnChunkMetaData) -> usize {
    usize::try_from(chunk.num_values()).unwrap_or(0)
}

/// Any number of threads can read it at once.
#[derive(Clone)]
pub struct File {
    source: Source,
    footer: ArrowReaderMetadata,
    rows: usize,
}

impl File {
    /// Reads the footer.
    pub fn open(bytes: impl ReadAt + 'static) -> Result<Self, Box<dyn Error>> {
        let source = Source(Arc::new(bytes));
        let metadata = ParquetMetaDataReader::decode_metadata(&footer::read(&source)?)?;
        let add = |total: usize, group: &RowGroupMetaData| total.checked_add(group.num_rows().try_into().ok()?);
        let rows = metadata.row_groups().iter().try_fold(0, add).ok_or("its count of rows is impossible")?;
        Ok(Self { source, footer: ArrowReaderMetadata::try_new(Arc::new(metadata), Default::default())?, rows })
    }

    pub fn footer(&self) -> &ArrowReaderMetadata {
        &self.footer
    }

    /// None has a negative count of rows.
    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.footer.metadata().row_groups()
    }

    /// The rows of all its groups.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The pages of one column in one row group.
    pub fn pages(&self, group: &RowGroupMetaData, chunk: &ColumnChunkMetaData) -> Result<ColumnPages> {
        ColumnPages::new(&self.source, group, chunk, 1, None)
    }

    /// Where in the file the values of each page lie. `None` unless all are plain and uncompressed, in pages of version 1.
    pub fn plain_values(&self, chunk: &ColumnChunkMetaData) -> Option<Vec<Range<u64>>> {
        pages::plain_values(&self.source, chunk)
    }

    /// The rows of some row groups, after the first `skipped`, and `batch_rows` at a time.
    pub fn batches(
        &self,
        columns: &FieldLevels,
        groups: Range<usize>,
        skipped: usize,
        batch_rows: usize,
    ) -> Result<Batches> {
        let groups = Groups { file: self.clone(), groups, batch_rows, failure: Failure::default() };
        let declared = groups.num_rows() - skipped;
        let selection = (skipped > 0).then(|| vec![RowSelector::skip(skipped), RowSelector::select(declared)].into());
        let reader = ParquetRecordBatchReader::try_new_with_row_groups(columns, &groups, batch_rows, selection)?;
        let row_bytes = padding(&DataType::Struct(reader.schema().fields().clone()));
        ensure_room(row_bytes.saturating_mul(2 * batch_rows.min(declared)))?;
        Ok(Batches { reader, failure: groups.failure, rows: 0, declared })
    }
}

/// The bytes that the decoder fills in for a null of this type, which takes one bit in the file.
fn padding(kind: &DataType) -> usize {
    let count = |size: &i32| usize::try_from(*size).unwrap_or(0);
    match kind {
        DataType::FixedSizeBinary(size) => count(size),
        DataType::FixedSizeList(item, size) => count(size).saturating_mul(padding(item.data_type())),
        DataType::List(item) | DataType::LargeList(item) => padding(item.data_type()),
        DataType::Struct(fields) => {
            fields.iter().map(|field| padding(field.data_type())).fold(0, usize::saturating_add)
        }
        other => other.primitive_width().unwrap_or(size_of::<u64>()),
    }
}

/// Why a page could not be had. The decoder would hand on only its text.
type Failure = Arc<Mutex<Option<ParquetError>>>;

/// Exactly as many rows as the footer declares, or an error.
pub struct Batches {
    reader: ParquetRecordBatchReader,
    failure: Failure,
    rows: usize,
    declared: usize,
}

impl Batches {
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>, Box<dyn Error>> {
        let batch = self.reader.next().transpose();
        if let Some(failure) = self.failure.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Err(failure.into());
        }
        let batch = batch?;
        self.rows += batch.as_ref().map_or(0, RecordBatch::num_rows);
        if self.rows > self.declared || batch.is_none() && self.rows < self.declared {
            return Err(format!("{} of {} rows found", self.rows, self.declared).into());
        }
        Ok(batch)
    }
}

#[derive(Clone)]
struct Groups {
    file: File,
    groups: Range<usize>,
    batch_rows: usize,
    failure: Failure,
}

/// One column of each of some row groups.
struct Chunks(Groups, usize);

impl Iterator for Chunks {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Self(Groups { file, groups, batch_rows, failure }, leaf) = self;
        let group = &file.row_groups()[groups.next()?];
        let pages = ColumnPages::new(&file.source, group, group.column(*leaf), *batch_rows, Some(failure.clone()));
        Some(pages.map(|pages| Box::new(pages) as _))
    }
}

impl PageIterator for Chunks {}

impl RowGroups for Groups {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| group.num_rows() as usize).sum()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(Chunks(self.clone(), leaf)))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.file.row_groups()[self.groups.clone()].iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.file.footer.metadata()
    }
}
