//! Reading a table in any of its forms, a few megabytes at a time.

mod description;
mod file;
mod npy;
mod open;
mod pages;
mod shared_file;
mod vectors;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
pub use description::Description;
pub(crate) use file::StoredFile;
use file::{Bookmark, Slice};
use lcembed_curves::Status;
use npy::Numbers;
use serde::Serialize;
pub use vectors::Vectors;

use crate::columns::{EMBEDDING, STATUS, cast};
use crate::{Error, Recipe, Shape, keys};

/// How a table is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Form {
    Parquet,
    /// `OUT.npy` and `OUT.ids.parquet`.
    Npy,
    Folder,
    Hats,
}

/// A stored embedding table. A clone is cheap, and several threads can read at once.
#[derive(Clone)]
pub struct Table(Arc<Contents>);

struct Contents {
    form: Form,
    recipe: Recipe,
    schema: SchemaRef,
    shape: Shape,
    /// The Parquet files in order, then any `.npy` file.
    files: Vec<PathBuf>,
    /// For each Parquet file, whether its checksum has been verified.
    verified: Vec<AtomicBool>,
    missing_parts: usize,
    groups: Vec<Group>,
    numbers: Option<Numbers>,
    /// The file that was read last, by its index. A folder has too many files to keep them all open.
    current: Mutex<(usize, Arc<StoredFile>)>,
}

struct Group {
    file: usize,
    /// The file's size when the table was opened, to notice if it has been replaced.
    file_bytes: u64,
    slice: Slice,
    /// Counted over the whole table.
    rows: Range<u64>,
}

/// Whether a row's embedding is wanted, by its index in its group. `None` wants all.
type Picked<'a> = Option<&'a dyn Fn(usize) -> bool>;

fn no_column(schema: &Schema, column: &str) -> Error {
    let columns = schema.fields().iter().map(|field| field.name().clone()).collect();
    Error::NoColumn { column: column.to_owned(), columns }
}

/// Builds a batch with the columns and types of `schema`. A column that `column` does not find is filled with nulls.
pub(crate) fn conform<'a>(
    column: impl Fn(&str) -> Option<&'a ArrayRef>,
    rows: usize,
    schema: SchemaRef,
) -> Result<RecordBatch, ArrowError> {
    let mut columns = Vec::new();
    for field in schema.fields() {
        columns.push(match column(field.name()) {
            Some(column) if column.null_count() < rows => cast(column, field.data_type())?,
            _ => new_null_array(field.data_type(), rows),
        });
    }
    RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))
}

impl Table {
    /// How it was made. For a folder, it holds the presets and kinds of brightness of all parts.
    pub fn recipe(&self) -> &Recipe {
        &self.0.recipe
    }

    /// Its columns and metadata. A `.npy` pair has `embedding` too.
    pub fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    /// What `embedding` holds.
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// The files that hold its rows.
    pub fn files(&self) -> &[PathBuf] {
        &self.0.files
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.0.groups.last().map_or(0, |group| group.rows.end)
    }

    /// The number of groups of rows that it is read in.
    pub fn groups(&self) -> usize {
        self.0.groups.len()
    }

    /// Which of the table's rows a group holds.
    pub fn group_rows(&self, group: usize) -> Range<u64> {
        self.0.groups[group].rows.clone()
    }

    /// Every group in turn, with these columns in this order, or with all.
    ///
    /// If the embeddings are among the columns, each file's checksum is verified on the way. A mismatch is reported in
    /// place of the file's last group, so do not act on the rows before the iterator has ended.
    pub fn batches(
        &self,
        columns: Option<&[&str]>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, Error>> + Send + use<>, Error> {
        self.batches_of(Vec::from_iter(0..self.groups()), columns)
    }

    /// Only these groups, which are in order. A file's checksum is verified only if its last group is among them.
    pub fn batches_of(
        &self,
        groups: Vec<usize>,
        columns: Option<&[&str]>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, Error>> + Send + use<>, Error> {
        let (table, schema) = (self.clone(), self.project(columns)?);
        let mut bookmark = Bookmark::default();
        Ok(groups.into_iter().map(move |group| table.read(group, schema.clone(), &mut bookmark, None)))
    }

    /// As [`batches_of`](Self::batches_of), but only the embeddings in the rows that are `picked` need be read, and others
    /// may come as zeros. No checksum is verified, so a pass that verifies them must follow.
    pub fn picked_batches<F: Fn(u64) -> bool + Send>(
        &self,
        groups: Vec<usize>,
        columns: &[&str],
        picked: F,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, Error>> + Send + use<F>, Error> {
        let (table, schema, mut bookmark) = (self.clone(), self.project(Some(columns))?, Bookmark::default());
        Ok(groups.into_iter().map(move |group| {
            let start = table.group_rows(group).start;
            table.read(group, schema.clone(), &mut bookmark, Some(&|row| picked(start + row as u64)))
        }))
    }

    /// One group, with these columns in this order, or with all. The first call verifies the group's whole file.
    pub fn read_group(&self, group: usize, columns: Option<&[&str]>) -> Result<RecordBatch, Error> {
        let file = self.file(&self.0.groups[group])?;
        self.start_verifying(group, &file);
        self.finish_verifying(group, &file)?;
        self.read(group, self.project(columns)?, &mut Bookmark::default(), None)
    }

    /// Reads a single file or `.npy` pair whole, and returns whether it has a checksum.
    pub(crate) fn verify_file(&self) -> Result<bool, Error> {
        let has_checksum = StoredFile::open(&self.0.files[0])?.verify()?;
        self.0.numbers.iter().try_for_each(Numbers::finish_verifying)?;
        Ok(has_checksum && (self.0.numbers.is_none() || self.schema().metadata.contains_key(keys::NPY_CHECKSUM)))
    }

    fn start_verifying(&self, group: usize, file: &StoredFile) {
        if !self.0.verified[self.0.groups[group].file].load(Ordering::Relaxed) {
            file.start_verifying();
        }
    }

    fn finish_verifying(&self, group: usize, file: &StoredFile) -> Result<(), Error> {
        file.finish_verifying()?;
        self.0.numbers.iter().try_for_each(Numbers::finish_verifying)?;
        self.0.verified[self.0.groups[group].file].store(true, Ordering::Relaxed);
        Ok(())
    }

    fn project(&self, columns: Option<&[&str]>) -> Result<SchemaRef, Error> {
        let (schema, Some(columns)) = (self.schema(), columns) else { return Ok(self.schema().clone()) };
        let indices = columns.iter().map(|name| schema.index_of(name).map_err(|_| no_column(schema, name)));
        Ok(Arc::new(schema.project(&indices.collect::<Result<Vec<_>, _>>()?)?))
    }

    fn file(&self, group: &Group) -> Result<Arc<StoredFile>, Error> {
        let mut current = self.0.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.0 != group.file {
            let file = StoredFile::open(&self.0.files[group.file])?;
            if file.bytes() != group.file_bytes {
                return Err(Error::read(
                    &file.path,
                    std::io::Error::other("it was replaced while being read; run again"),
                ));
            }
            *current = (group.file, Arc::new(file));
        }
        Ok(current.1.clone())
    }

    fn read(
        &self,
        index: usize,
        schema: SchemaRef,
        bookmark: &mut Bookmark,
        picked: Picked<'_>,
    ) -> Result<RecordBatch, Error> {
        let group = &self.0.groups[index];
        let file = self.file(group)?;
        let mut columns: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let verifies = columns.contains(&EMBEDDING) && picked.is_none();
        if verifies {
            self.start_verifying(index, &file);
        }
        let vectors = if columns.contains(&EMBEDDING) { self.plain_vectors(group, &file, picked)? } else { None };
        columns.retain(|name| vectors.is_none() || *name != EMBEDDING);
        let stored = file.read_on(&group.slice, &columns, bookmark)?;
        if verifies && self.0.groups.get(index + 1).is_none_or(|next| next.file != group.file) {
            self.finish_verifying(index, &file)?;
        }
        let column = |name: &str| vectors.as_ref().filter(|_| name == EMBEDDING).or(stored.column_by_name(name));
        conform(column, group.slice.rows.len(), schema).map_err(|error| Error::damaged(&file.path, error))
    }

    /// The group's embeddings, if they are stored with the plain encoding.
    fn plain_vectors(&self, group: &Group, file: &StoredFile, picked: Picked<'_>) -> Result<Option<ArrayRef>, Error> {
        let chunk = file.plain_chunk(&group.slice, self.shape());
        if chunk.is_none() && self.0.numbers.is_none() {
            return Ok(None);
        }
        let valid = match file.read(&group.slice, &[STATUS])?.column_by_name(STATUS) {
            Some(status) => {
                let status = cast(status, &DataType::Utf8).map_err(|error| Error::damaged(&file.path, error))?;
                status.as_string::<i32>().iter().map(|status| status == Some(Status::Ok.name())).collect()
            }
            None => NullBuffer::new_valid(group.slice.rows.len()),
        };
        let numbers = match (&self.0.numbers, chunk) {
            (Some(numbers), _) => numbers.read(group.rows.clone(), picked)?,
            (None, Some(chunk)) => file.plain_numbers(&group.slice, chunk, self.shape(), &valid, picked)?,
            (None, None) => None,
        };
        Ok(numbers.map(|numbers| self.shape().vectors(numbers, valid)).transpose()?)
    }
}
