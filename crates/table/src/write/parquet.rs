//! One Parquet file, with a checksum in its footer.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::{Metadata, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowWriter, encode_arrow_schema};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;
use twox_hash::XxHash64;

use super::pages;
use crate::{Error, PendingFile, keys};

/// A row group is held in memory until it is whole.
const ROW_GROUP_BYTES: usize = 8 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// The value of `lcembed.checksum`, given the hash of the file's first `bytes` bytes.
pub(crate) fn checksum_text(hash: &XxHash64, bytes: u64) -> String {
    format!("xxh64:{:016x}:{bytes}", hash.finish())
}

struct HashedFile {
    file: File,
    hash: XxHash64,
}

impl Write for HashedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hash.write(&bytes[..written]);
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
        let file = BufWriter::with_capacity(BUFFER_BYTES, HashedFile { file, hash: XxHash64::default() });
        let writer = ArrowWriter::try_new_with_options(file, schema.clone(), options);
        let writer = writer.and_then(ArrowWriter::into_serialized_writer);
        let (writer, encoders) = writer.map_err(|error| pending.fail(io_error(error)))?;
        Ok(Self { writer, encoders, schema, waiting: Vec::new(), waiting_bytes: 0, pending })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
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
        Ok(self.close(metadata)?.commit()?)
    }

    pub(crate) fn close(mut self, metadata: Metadata) -> Result<PendingFile, Error> {
        self.write_footer(metadata).map_err(|error| self.pending.fail(io_error(error)))?;
        Ok(self.pending)
    }

    fn write_footer(&mut self, mut metadata: Metadata) -> Result<(), ParquetError> {
        self.write_row_group()?;
        self.writer.flush()?;
        let checksum = checksum_text(&self.writer.inner().get_ref().hash, self.writer.bytes_written() as u64);
        metadata.insert(keys::CHECKSUM, checksum);
        let schema = encode_arrow_schema(&Schema::new_with_metadata(self.schema.fields().clone(), metadata.clone()));
        metadata.insert(ARROW_SCHEMA_META_KEY, schema);
        for (key, value) in metadata {
            self.writer.append_key_value_metadata(KeyValue::new(key, value));
        }
        self.writer.finish().map(drop)
    }
}
