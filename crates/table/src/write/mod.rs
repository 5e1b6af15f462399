//! Writing a table: Parquet, `.npy` with a table of ids, or record batches in memory.

mod npy;
mod pages;
mod parquet;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::parquet::ParquetFile;
pub(crate) use self::parquet::{ListType, io_error};
use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, Metadata, Schema, SchemaRef};
use npy::NpyFile;

use crate::columns::EMBEDDING;
use crate::{Error, PendingFile, Recipe, Shape, Vectors, keys};

/// Version 2 declares the embeddings as plain lists, and records their width.
pub(crate) const FORMAT_VERSION: u64 = 2;

/// The table of ids that goes with `path`, if that is a `.npy` file.
pub fn id_table(path: &Path) -> Option<PathBuf> {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("npy")).then(|| path.with_extension("ids.parquet"))
}

/// Writes an embedding table that is in memory, with its metadata, to `.parquet` or `.npy`.
pub fn write_table(path: &Path, batches: &[RecordBatch]) -> Result<(), Error> {
    let schema = batches.first().ok_or_else(|| ArrowError::SchemaError("there is no batch".to_owned()))?.schema();
    let mut writer = Writer::create(Some(path), schema.clone())?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.close(schema.metadata.clone(), ListType::Plain)?.commit().map(drop)
}

/// The metadata of a table that this program writes by `recipe`.
pub(crate) fn metadata_for(recipe: &Recipe) -> Metadata {
    let metadata = recipe.to_metadata().with(keys::FORMAT_VERSION, FORMAT_VERSION.to_string());
    metadata.with(keys::PROGRAM_VERSION, env!("CARGO_PKG_VERSION"))
}

enum Sink {
    Parquet(ParquetFile),
    Npy { numbers: Box<NpyFile>, ids: ParquetFile, id_columns: Vec<usize> },
    Memory(Vec<RecordBatch>),
}

/// Writes one table. No file has its final name before [`finish`](Self::finish). Writers share nothing.
pub struct Writer {
    schema: SchemaRef,
    sink: Sink,
}

/// A completely written table whose files do not have their final names yet.
#[derive(Default)]
pub(crate) struct Closed {
    files: Vec<PendingFile>,
    batches: Vec<RecordBatch>,
}

impl Closed {
    pub fn commit(self) -> Result<Vec<RecordBatch>, Error> {
        self.files.into_iter().try_for_each(PendingFile::commit)?;
        Ok(self.batches)
    }
}

impl Writer {
    /// Writes to `path`, or with none, to memory.
    pub fn create(path: Option<&Path>, schema: SchemaRef) -> Result<Self, Error> {
        let sink = match (path, path.and_then(id_table)) {
            (None, _) => Sink::Memory(Vec::new()),
            (Some(path), None) => Sink::Parquet(ParquetFile::create(path, schema.clone())?),
            (Some(path), Some(ids)) => {
                let embedding = schema.index_of(EMBEDDING)?;
                let shape = Shape::of(schema.field(embedding).data_type(), None).filter(|shape| !shape.is_sequence);
                let numbers = Box::new(NpyFile::create(path, shape.ok_or(Error::SequenceInNpy)?)?);
                let id_columns: Vec<_> = (0..schema.fields().len()).filter(|&index| index != embedding).collect();
                let ids = ParquetFile::create(&ids, Arc::new(schema.project(&id_columns)?))?;
                Sink::Npy { numbers, ids, id_columns }
            }
        };
        Ok(Self { schema, sink })
    }

    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        match &mut self.sink {
            Sink::Parquet(file) => file.write(batch)?,
            Sink::Npy { numbers, ids, id_columns } => {
                numbers.append(&Vectors::of(batch)?)?;
                ids.write(&batch.project(id_columns)?)?;
            }
            Sink::Memory(batches) => batches.extend((batch.num_rows() > 0).then(|| batch.clone())),
        }
        Ok(())
    }

    /// Gives the files their final names. A table in memory is returned, as at least one batch.
    pub fn finish(self, recipe: &Recipe) -> Result<Vec<RecordBatch>, Error> {
        self.close(metadata_for(recipe), ListType::Plain)?.commit()
    }

    /// `lists` is a preference: a file in which a list is null always gets plain lists.
    pub(crate) fn close(self, metadata: Metadata, lists: ListType) -> Result<Closed, Error> {
        let mut closed = Closed::default();
        match self.sink {
            Sink::Parquet(file) => {
                let lists = if file.has_null_list() { ListType::Plain } else { lists };
                closed.files.push(file.close(metadata, lists)?);
            }
            Sink::Npy { numbers, ids, .. } => {
                let metadata = metadata.with(keys::NPY_CHECKSUM, numbers.checksum());
                closed.files.extend([ids.close(metadata, ListType::Plain)?, numbers.close()?]);
                // Both are safe on the disk before either replaces an older one.
                closed.files.iter().try_for_each(PendingFile::sync)?;
            }
            Sink::Memory(batches) => {
                let schema = Arc::new(Schema::new_with_metadata(self.schema.fields().clone(), metadata));
                for batch in batches {
                    closed.batches.push(RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?);
                }
                if closed.batches.is_empty() {
                    closed.batches.push(RecordBatch::new_empty(schema));
                }
            }
        }
        Ok(closed)
    }
}
