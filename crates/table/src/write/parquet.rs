//! One Parquet file, with a checksum in its footer.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Metadata, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowWriter, encode_arrow_schema};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::{FORMAT_VERSION, pages};
use crate::checksum::Checksum;
use crate::columns::EMBEDDING;
use crate::{Error, PendingFile, keys, pandas};

/// A row group is held in memory until it is whole.
const ROW_GROUP_BYTES: usize = 8 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// How a file's footer declares its columns of fixed-size lists. The pages are the same either way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListType {
    /// As plain lists, because pyarrow 25 and earlier cannot read a fixed-size list that is null.
    Plain,
    /// As fixed-size lists, like format version 1.
    FixedSize,
}

impl ListType {
    pub fn of(fields: &[FieldRef]) -> Self {
        if fields.iter().any(|field| is_fixed_size(field.data_type())) { Self::FixedSize } else { Self::Plain }
    }

    fn declare(self, field: &FieldRef) -> FieldRef {
        match (self, field.data_type()) {
            (Self::Plain, DataType::FixedSizeList(item, _)) => {
                field.as_ref().clone().with_data_type(DataType::List(item.clone())).into()
            }
            _ => field.clone(),
        }
    }
}

fn is_fixed_size(data_type: &DataType) -> bool {
    matches!(data_type, DataType::FixedSizeList(..))
}

struct HashedFile {
    file: File,
    /// Each with the key that stores it.
    checksums: [(&'static str, Checksum); 2],
}

impl Write for HashedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.checksums.iter_mut().for_each(|(_, checksum)| checksum.add(&bytes[..written]));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Any table as Parquet. The file gets its name only in [`finish`](Self::finish).
pub struct ParquetFile {
    writer: SerializedFileWriter<BufWriter<HashedFile>>,
    encoders: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    /// The rows of the next row group, and their size.
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    /// Whether any fixed-size list is null.
    has_null_list: bool,
    pending: PendingFile,
}

/// Keeps the kind of an I/O error, which says whether the disk is full.
pub(crate) fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

fn properties(schema: &Schema) -> WriterProperties {
    // Embeddings neither repeat nor compress, and nobody filters by them: they are stored as they are.
    let mut properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_write_batch_size(1 << 14);
    for field in schema.fields().iter().filter(|field| !field.data_type().is_nested()) {
        let column = || ColumnPath::from(field.name().as_str());
        properties = properties
            .set_column_compression(column(), Compression::SNAPPY)
            .set_column_statistics_enabled(column(), EnabledStatistics::Chunk);
    }
    properties.build()
}

impl ParquetFile {
    /// Fails if `path` could not be written.
    pub fn create(path: &Path, schema: SchemaRef) -> Result<Self, Error> {
        let pending = PendingFile::create(path)?;
        let file = pending.file().try_clone().map_err(|error| pending.fail(error))?;
        // Arrow's copy of the schema holds the metadata too, so it waits for `close`.
        let options = ArrowWriterOptions::new().with_properties(properties(&schema)).with_skip_arrow_metadata(true);
        let checksums = [(keys::CHECKSUM, Checksum::xxh64()), (keys::FAST_CHECKSUM, Checksum::xxh3())];
        let file = BufWriter::with_capacity(BUFFER_BYTES, HashedFile { file, checksums });
        let writer = ArrowWriter::try_new_with_options(file, schema.clone(), options);
        let writer = writer.and_then(ArrowWriter::into_serialized_writer);
        let (writer, encoders) = writer.map_err(|error| pending.fail(io_error(error)))?;
        Ok(Self { writer, encoders, schema, waiting: Vec::new(), waiting_bytes: 0, has_null_list: false, pending })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        self.has_null_list |=
            batch.columns().iter().any(|cells| is_fixed_size(cells.data_type()) && cells.null_count() > 0);
        let bytes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
        let row_bytes = bytes.sum::<Result<usize, _>>()? / batch.num_rows().max(1) + 1;
        let mut start = 0;
        while start < batch.num_rows() {
            let rows = (ROW_GROUP_BYTES - self.waiting_bytes).div_ceil(row_bytes).min(batch.num_rows() - start);
            self.waiting.push(batch.slice(start, rows));
            self.waiting_bytes += rows * row_bytes;
            start += rows;
            if self.waiting_bytes >= ROW_GROUP_BYTES {
                self.write_row_group().map_err(|error| self.pending.fail(io_error(error)))?;
            }
        }
        Ok(())
    }

    fn write_row_group(&mut self) -> Result<(), ParquetError> {
        let batches = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        if batches.is_empty() {
            return Ok(());
        }
        let (leaves, number) = (self.writer.schema_descr().clone(), self.writer.flushed_row_groups().len());
        let mut encoders = self.encoders.create_column_writers(number)?.into_iter();
        let mut group = self.writer.next_row_group()?;
        for (index, field) in self.schema.fields().iter().enumerate() {
            let own: Vec<_> =
                (0..leaves.num_columns()).filter(|&leaf| leaves.get_column_root_idx(leaf) == index).collect();
            let mut encoders: Vec<_> = encoders.by_ref().take(own.len()).collect();
            let pieces: Vec<_> = batches.iter().map(|batch| batch.column(index)).collect();
            if let Some((bytes, close)) = pages::encode(&pieces, leaves.column(own[0]))? {
                group.append_column(&bytes, close)?;
                continue;
            }
            for piece in pieces {
                encoders.iter_mut().zip(compute_leaves(field, piece)?).try_for_each(|(to, leaf)| to.write(&leaf))?;
            }
            encoders.into_iter().try_for_each(|encoder| encoder.close()?.append_to_row_group(&mut group))?;
        }
        group.close().map(drop)
    }

    /// Gives the file its final name, with the metadata of its schema.
    pub fn finish(self) -> Result<(), Error> {
        let metadata = self.schema.metadata.clone();
        Ok(self.close(metadata, ListType::Plain)?.commit()?)
    }

    pub(crate) fn has_null_list(&self) -> bool {
        self.has_null_list
    }

    pub(crate) fn close(mut self, metadata: Metadata, lists: ListType) -> Result<PendingFile, Error> {
        self.write_footer(metadata, lists).map_err(|error| self.pending.fail(io_error(error)))?;
        Ok(self.pending)
    }

    fn write_footer(&mut self, mut metadata: Metadata, lists: ListType) -> Result<(), ParquetError> {
        self.write_row_group()?;
        self.writer.flush()?;
        metadata.extend(self.writer.inner().get_ref().checksums.iter().map(|(key, checksum)| (*key, checksum.text())));
        if metadata.contains_key(keys::FORMAT_VERSION) {
            metadata.insert(keys::FORMAT_VERSION, FORMAT_VERSION.to_string());
        }
        if let Ok(DataType::FixedSizeList(_, width)) = self.schema.field_with_name(EMBEDDING).map(Field::data_type) {
            metadata.insert(keys::WIDTH, width.to_string());
        }
        pandas::add_attrs(&mut metadata);
        let fields = Vec::from_iter(self.schema.fields().iter().map(|field| lists.declare(field)));
        let schema = encode_arrow_schema(&Schema::new_with_metadata(fields, metadata.clone()));
        metadata.insert(ARROW_SCHEMA_META_KEY, schema);
        for (key, value) in metadata {
            self.writer.append_key_value_metadata(KeyValue::new(key, value));
        }
        self.writer.finish().map(drop)
    }
}
