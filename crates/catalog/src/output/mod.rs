//! Embedding tables: Parquet, `.npy` with a table of ids, or record batches in memory.

mod columns;
mod npy;
mod pending;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
pub use columns::{Dtype, Embedded, TableShape};
use lcembed_curves::Status;
use npy::NpyFile;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
pub use pending::{PendingFile, remove_abandoned_files, remove_pending_files};

use crate::error::{Fault, decode};
use crate::{Chunk, Error, ObjectColumns};

const VERSION_KEY: &str = "lcembed.format_version";
const FORMAT_VERSION: u32 = 1;
/// A row group is held in memory until it is whole.
const ROW_GROUP_BYTES: usize = 16 << 20;
const EMBEDDING: usize = 5;

struct ParquetFile {
    writer: ArrowWriter<File>,
    pending: PendingFile,
}

/// Keeps the kind of an I/O error, which says whether the disk is full.
fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

impl ParquetFile {
    fn create(path: &Path, schema: SchemaRef) -> Result<Self, Error> {
        let pending = PendingFile::create(path)?;
        let metadata: BTreeMap<_, _> = schema.metadata().iter().collect();
        // Embeddings neither repeat nor compress, and nobody filters by them: they are stored as they are.
        let mut properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_write_batch_size(1 << 14)
            .set_key_value_metadata(Some(
                metadata.into_iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect(),
            ));
        for field in schema.fields().iter().filter(|field| !field.data_type().is_nested()) {
            let column = || ColumnPath::from(field.name().as_str());
            properties = properties
                .set_column_compression(column(), Compression::SNAPPY)
                .set_column_statistics_enabled(column(), EnabledStatistics::Chunk);
        }
        let writer = ArrowWriter::try_new(pending.handle()?, schema, Some(properties.build()));
        Ok(Self { writer: writer.map_err(|error| pending.fail(io_error(error)))?, pending })
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let mut written = self.writer.write(batch);
        if written.is_ok() && self.writer.in_progress_size() >= ROW_GROUP_BYTES {
            written = self.writer.flush();
        }
        written.map_err(|error| self.pending.fail(io_error(error)))
    }

    fn close(self) -> Result<PendingFile, Error> {
        self.writer.close().map_err(|error| self.pending.fail(io_error(error)))?;
        Ok(self.pending)
    }
}

/// A Parquet file with a schema and no rows.
pub(crate) fn write_schema(path: &Path, schema: SchemaRef) -> Result<(), Error> {
    ParquetFile::create(path, schema)?.close()?.commit()
}

enum Sink {
    Parquet(ParquetFile),
    Npy { ids: ParquetFile, numbers: NpyFile, pending: PendingFile },
    Memory(Vec<RecordBatch>),
}

/// Writes one table. No file has its final name before [`finish`](Self::finish).
pub struct Writer {
    shape: TableShape,
    schema: SchemaRef,
    sink: Sink,
}

fn without_embedding(columns: usize) -> Vec<usize> {
    (0..columns).filter(|&column| column != EMBEDDING).collect()
}

fn unfit(error: arrow_schema::ArrowError) -> Error {
    Error::Options(format!(
        "the id or a --keep column does not fit the output ({error}); store it as text or leave it out"
    ))
}

impl Writer {
    /// The table of ids that goes with `path`, if that is a `.npy` file.
    pub fn id_table(path: &Path) -> Option<PathBuf> {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("npy")).then(|| path.with_extension("ids.parquet"))
    }

    /// Writes to `path`, or with none, to memory.
    pub fn create(path: Option<&Path>, shape: TableShape, objects: &ObjectColumns) -> Result<Self, Error> {
        let schema = shape.schema(objects)?;
        let sink = match (path, path.and_then(Self::id_table)) {
            (None, _) => Sink::Memory(vec![RecordBatch::new_empty(schema.clone())]),
            (Some(path), None) => Sink::Parquet(ParquetFile::create(path, schema.clone())?),
            (Some(_), Some(_)) if shape.is_sequence => {
                return Err(Error::Options(
                    "sequences differ in length, so they do not fit .npy; write .parquet".to_owned(),
                ));
            }
            (Some(path), Some(ids)) => {
                let pending = PendingFile::create(path)?;
                let numbers = NpyFile::new(pending.handle()?, shape.dtype, shape.row_width())
                    .map_err(|error| pending.fail(error))?;
                let id_schema = schema.project(&without_embedding(schema.fields().len())).map_err(unfit)?;
                Sink::Npy { ids: ParquetFile::create(&ids, Arc::new(id_schema))?, numbers, pending }
            }
        };
        Ok(Self { shape, schema, sink })
    }

    /// Adds the rows of `chunk`, given one result for each of its curves. Returns the status of each row's curve.
    pub fn write<'a>(
        &mut self,
        chunk: &Chunk,
        embedded: impl Iterator<Item = Embedded<'a>>,
    ) -> Result<Vec<Status>, Error> {
        let results = self.shape.results(chunk, embedded);
        let batch = self.shape.batch(&self.schema, chunk, &results).map_err(unfit)?;
        match &mut self.sink {
            Sink::Parquet(file) => file.write(&batch)?,
            Sink::Npy { ids, numbers, pending } => {
                numbers.append(batch.column(EMBEDDING)).map_err(|error| pending.fail(error))?;
                ids.write(&batch.project(&without_embedding(batch.num_columns())).map_err(unfit)?)?;
            }
            Sink::Memory(batches) => {
                batches.retain(|batch| batch.num_rows() > 0);
                batches.push(batch);
            }
        }
        Ok(results.iter().map(|result| result.status).collect())
    }

    /// Gives the files their final names. A table in memory is returned, as at least one batch.
    pub fn finish(self) -> Result<Vec<RecordBatch>, Error> {
        match self.sink {
            Sink::Parquet(file) => file.close()?.commit()?,
            Sink::Npy { ids, mut numbers, pending } => {
                numbers.write_header().map_err(|error| pending.fail(error))?;
                // Both are safe on the disk before either replaces an older one.
                let ids = ids.close()?;
                pending.sync()?;
                ids.commit()?;
                pending.commit()?;
            }
            Sink::Memory(batches) => return Ok(batches),
        }
        Ok(Vec::new())
    }
}

/// The footer of an embedding table.
#[non_exhaustive]
pub struct StoredTable {
    pub schema: SchemaRef,
    pub rows: u64,
}

impl StoredTable {
    /// Fails if the file is damaged, or in a newer format.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let fail = |fault: Fault| fault.in_file(&path.to_string_lossy());
        let file = File::open(path).map_err(|error| fail(error.into()))?;
        let footer = decode("Parquet", || ArrowReaderMetadata::load(&file, Default::default()));
        let footer = footer.map_err(|_| fail(Fault::new("it is damaged; delete it and run again")))?;
        let table = Self { schema: footer.schema().clone(), rows: footer.metadata().file_metadata().num_rows() as u64 };
        match table.metadata(VERSION_KEY).and_then(|version| version.parse::<u32>().ok()) {
            Some(..=FORMAT_VERSION) => Ok(table),
            Some(newer) => Err(fail(Fault::new(format!(
                "it has format version {newer}, and this lcembed knows {FORMAT_VERSION}; upgrade"
            )))),
            None => Err(fail(Fault::new("lcembed did not write it; move it away, or choose another output"))),
        }
    }

    /// A value of the file's metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.schema.metadata().get(key).map(String::as_str)
    }
}
