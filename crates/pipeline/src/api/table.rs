use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use lcembed_backend::Threads;
use lcembed_explore::Source;
use lcembed_table::{OutputKind, Recipe};

use crate::{Control, Error, Fault, FolderStatus, Output};

/// A table of embeddings: a Parquet file, a `.npy` pair, a folder of parts, or rows in memory. A clone is cheap.
#[derive(Clone)]
pub struct Table {
    pub(crate) name: String,
    store: Store,
    pub(super) threads: Arc<Threads>,
    pub(super) control: Control,
    pub(super) force: bool,
}

type StoredBatches = Box<dyn Iterator<Item = Result<RecordBatch, lcembed_table::Error>> + Send>;

#[derive(Clone)]
enum Store {
    Files(PathBuf, lcembed_table::Table),
    Memory(SchemaRef, Vec<RecordBatch>),
}

impl Table {
    /// Opens what a job wrote. Only the footers are read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self::stored(path.as_ref(), lcembed_table::Table::open(path.as_ref())?))
    }

    /// Also opens a Parquet file of your own that has the columns `id` and `embedding`.
    pub fn open_any(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self::open_file(path.as_ref())?)
    }

    pub(crate) fn open_file(path: &Path) -> Result<Self, Fault> {
        Ok(Self::stored(path, lcembed_table::Table::open_any(path)?))
    }

    /// `None` if what is at `path` is no table of embeddings, and so may be light curves.
    pub(super) fn at(path: &Path) -> Result<Option<Self>, Fault> {
        match Self::open_file(path) {
            Err(_) if !lcembed_table::Table::is_at(path) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Rows with the columns `id` and `embedding`, such as [`Summary::batches`](crate::Summary::batches). `name` is what
    /// messages call them.
    pub fn from_batches(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::new(name.to_owned(), Store::Memory(schema, batches))
    }

    fn stored(path: &Path, table: lcembed_table::Table) -> Self {
        Self::new(path.display().to_string(), Store::Files(path.to_owned(), table))
    }

    fn new(name: String, store: Store) -> Self {
        Self { name, store, threads: Arc::new(Threads::new(None)), control: Control::default(), force: false }
    }

    /// The maximum number of threads for a search or a map. With 0, the default, as many as the process may use.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: Arc::new(Threads::new(Some(threads))), ..self }
    }

    /// Searches and maps report progress to `control`, and stop when that is cancelled.
    #[must_use]
    pub fn controlled_by(self, control: Control) -> Self {
        Self { control, ..self }
    }

    /// With `true`, whatever is written from this table may replace any file but its own inputs. By default it replaces
    /// only an earlier output of the same kind.
    #[must_use]
    pub fn forced(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// The columns, and the metadata that say how the table was made.
    pub fn schema(&self) -> SchemaRef {
        match &self.store {
            Store::Files(_, table) => table.schema().clone(),
            Store::Memory(schema, _) => schema.clone(),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        match &self.store {
            Store::Files(_, table) => table.rows(),
            Store::Memory(_, batches) => batches.iter().map(|batch| batch.num_rows() as u64).sum(),
        }
    }

    /// The rows, a few megabytes at a time. A file that does not match its checksum gives an error in place of its last
    /// batch.
    pub fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<RecordBatch, Error>> + Send>, Error> {
        Ok(Box::new(self.stored_batches(None)?.map(|batch| Ok(batch?))))
    }

    /// With at least these columns, or with all.
    pub(crate) fn stored_batches(&self, columns: Option<&[&str]>) -> Result<StoredBatches, Fault> {
        Ok(match &self.store {
            Store::Files(_, table) => Box::new(table.batches(columns)?),
            Store::Memory(_, batches) => Box::new(batches.clone().into_iter().map(Ok)),
        })
    }

    /// Writes the rows and their metadata to `.parquet` or `.npy`, whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let schema = self.schema();
        let is_embeddings = self.recipe()?.is_some() && schema.index_of("embedding").is_ok();
        let kind = if is_embeddings { OutputKind::Embeddings } else { OutputKind::Table(&schema) };
        self.check_replaceable(path.as_ref(), kind)?;
        let mut batches = vec![RecordBatch::new_empty(self.schema())];
        batches.extend(self.batches()?.collect::<Result<Vec<_>, _>>()?);
        Ok(lcembed_table::write_table(path.as_ref(), &batches)?)
    }

    pub(crate) fn recipe(&self) -> Result<Option<Recipe>, Fault> {
        Ok(Recipe::from_metadata(Path::new(&self.name), self.schema().metadata())?)
    }

    pub(super) fn source(&self) -> Result<Source, Fault> {
        Ok(match &self.store {
            Store::Files(_, table) => Source::stored(&self.name, table.clone())?,
            Store::Memory(schema, batches) => Source::in_memory(&self.name, schema.clone(), batches.clone())?,
        })
    }

    pub(super) fn check_replaceable(&self, output: &Path, kind: OutputKind<'_>) -> Result<(), Fault> {
        Ok(if self.force { Ok(()) } else { kind.check_replaceable(output) }?)
    }

    /// Fails if writing `output` would replace this table, or add a stray part to it.
    pub(crate) fn protect(&self, output: &Path) -> Result<(), Fault> {
        match &self.store {
            Store::Files(path, _) if Output::from_path(path).is_ok_and(|table| table.may_write(output)) => {
                Err(Fault::OutputInTable { output: output.to_owned(), table: self.name.clone() })
            }
            _ => Ok(()),
        }
    }
}

/// How far the job in an output folder is. With `verify`, every part is read and compared with its checksum.
/// A single file counts as a folder of one part.
pub fn folder_status(folder: impl AsRef<Path>, verify: bool) -> Result<FolderStatus, Error> {
    Ok(FolderStatus::read(folder.as_ref(), verify)?)
}
