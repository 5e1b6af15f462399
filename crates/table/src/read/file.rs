//! One stored Parquet file.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::{MutableBuffer, NullBuffer};
use arrow_schema::{DataType, Schema, SchemaRef};
use lcembed_guard::parquet::{self as checked, ReadAt, values_in};
use lcembed_guard::{Refusal, cause, ensure_room};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::shared_file::SharedFile;
use super::{Picked, pages};
use crate::checksum::Checksum;
use crate::columns::EMBEDDING;
use crate::{Error, Recipe, Shape, keys, restore_metadata};

/// The approximate maximum size of one read. lcembed's own row groups are smaller.
const SLICE_BYTES: usize = 32 << 20;
/// No encoding fits this many rows with ids into one byte, so a footer that claims more is damaged.
const MOST_ROWS_IN_A_BYTE: u64 = 256;
/// The minimum size of a row in memory: its id, band, status and counts.
const LEAST_ROW_BYTES: usize = 32;
/// What one value of a list takes while it is decoded and converted, with its levels.
const BYTES_PER_VALUE: usize = 48;

/// Rows of one row group, few enough to hold in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Slice {
    pub row_group: usize,
    pub rows: Range<usize>,
}

/// A Parquet file and its footer.
pub(crate) struct StoredFile {
    pub path: PathBuf,
    file: SharedFile,
    parquet: checked::File,
    /// The schema as lcembed works with it: the embeddings have a fixed size, and metadata lost in pandas are restored.
    schema: SchemaRef,
    /// The width of the embeddings when lcembed wrote them. Format version 1 does not record it.
    recorded_width: Option<usize>,
}

/// Keeps the decoder of the last slice for the next one. A new decoder would start again at the top of the row group.
#[derive(Default)]
pub(crate) struct Bookmark(Option<(Place, checked::Batches)>);

/// A file, a row group and a row in it.
type Place = (PathBuf, usize, usize);

fn decode<T, E: Into<Box<dyn std::error::Error>>>(
    path: &Path,
    decoder: impl FnOnce() -> Result<T, E>,
) -> Result<T, Error> {
    lcembed_guard::decode(decoder).map_err(|error| match cause::<Refusal>(&*error) {
        Some(&refusal) => Error::Refused { path: path.to_owned(), refusal },
        None => Error::damaged(path, error),
    })
}

impl StoredFile {
    /// Fails unless the file is Parquet, and has lcembed's metadata or a column of embeddings.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let stored = Self::open_parquet(path)?;
        if stored.metadata(keys::FORMAT_VERSION).is_none() && stored.schema().index_of(EMBEDDING).is_err() {
            return Err(Error::NotATable { path: stored.path });
        }
        let possible = 0..=(stored.bytes() * MOST_ROWS_IN_A_BYTE).min(i32::MAX as u64) as i64;
        let counts = || stored.row_groups().iter().map(RowGroupMetaData::num_rows);
        if !counts().all(|rows| possible.contains(&rows))
            || counts().sum::<i64>() != stored.parquet.footer().metadata().file_metadata().num_rows()
        {
            return Err(Error::damaged(path, "the row counts in its footer do not add up"));
        }
        Ok(stored)
    }

    /// Opens any Parquet file.
    pub fn open_parquet(path: &Path) -> Result<Self, Error> {
        let (file, mut magic) = (SharedFile::open(path)?, [0; 4]);
        if file.at(0).read_exact(&mut magic).is_err() || magic != *b"PAR1" {
            return Err(Error::NotATable { path: path.to_owned() });
        }
        let parquet = decode(path, || checked::File::open(file.clone()))?;
        let schema = parquet.footer().schema().clone();
        let (mut fields, mut metadata) = (schema.fields().to_vec(), restore_metadata(&schema.metadata));
        let recorded_width = metadata.remove(keys::WIDTH).and_then(|width| width.parse().ok());
        let mut stored = Self { path: path.to_owned(), file, parquet, schema, recorded_width };
        // Another program may have changed the vectors and kept the metadata, so the width is trusted only in our files.
        if let Some(width) = recorded_width.filter(|_| stored.checksum().is_some())
            && let Some(field) = fields.iter_mut().find(|field| field.name() == EMBEDDING)
            && let (DataType::List(number), Ok(width)) = (field.data_type(), i32::try_from(width))
        {
            *field = Arc::new(field.as_ref().clone().with_data_type(DataType::FixedSizeList(number.clone(), width)));
        }
        stored.schema = Arc::new(Schema::new_with_metadata(fields, metadata));
        Ok(stored)
    }

    /// A part of a folder, and its recipe.
    pub fn open_part(path: &Path) -> Result<(Self, Recipe), Error> {
        match Self::open(path).and_then(|part| Ok((part.recipe()?, part))) {
            Ok((recipe, part)) => Ok((part, recipe)),
            Err(Error::NotATable { path }) => Err(Error::InTheWay { path }),
            Err(error) => Err(error),
        }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The schema as other programs see it.
    pub fn declared_schema(&self) -> &SchemaRef {
        self.parquet.footer().schema()
    }

    pub fn recorded_width(&self) -> Option<usize> {
        self.recorded_width
    }

    /// Whether the footer names the Parquet library that lcembed uses, rather than that of pyarrow, Polars or DuckDB.
    pub fn has_our_writer(&self) -> bool {
        let writer = self.parquet.footer().metadata().file_metadata().created_by();
        writer.is_some_and(|writer| writer.starts_with("parquet-rs"))
    }

    /// The stored checksum and the bytes that it covers. A copy saved by another program may keep the key, but has
    /// other bytes, so it counts as having no checksum.
    fn checksum(&self) -> Option<(&str, u64)> {
        let last = self.row_groups().last().and_then(|group| group.columns().last());
        let end_of_data = last.map_or(b"PAR1".len() as i64, |chunk| {
            chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()).saturating_add(chunk.compressed_size())
        });
        let text =
            self.metadata(keys::FAST_CHECKSUM).or(self.metadata(keys::CHECKSUM)).filter(|_| self.has_our_writer())?;
        Some((text, Checksum::length_in(text).filter(|&length| length == end_of_data as u64)?))
    }

    /// From now on, reading the file also hashes it. Returns whether it has a checksum.
    pub fn start_verifying(&self) -> bool {
        self.checksum().map(|(text, length)| self.file.start_verifying(text, 0..length)).is_some()
    }

    /// Hashes the rest of the file, and fails if it does not match the checksum.
    pub fn finish_verifying(&self) -> Result<(), Error> {
        self.file.finish_verifying(&self.path)
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.schema().metadata().get(key).map(String::as_str)
    }

    /// Fails unless lcembed wrote the file, in a format that is known.
    pub fn recipe(&self) -> Result<Recipe, Error> {
        let recipe = Recipe::from_metadata(&self.path, self.schema().metadata())?;
        recipe.ok_or_else(|| Error::NotATable { path: self.path.clone() })
    }

    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.parquet.row_groups()
    }

    pub fn rows(&self) -> u64 {
        self.parquet.rows() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.file.size()
    }

    /// Splits the file into slices, in order. A decoded row takes at least `vector_bytes`, however it is compressed.
    pub fn slices(&self, vector_bytes: usize) -> Vec<Slice> {
        let mut slices = Vec::new();
        for (row_group, group) in self.row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0) {
            let rows = group.num_rows() as usize;
            let stored_bytes = group.total_byte_size().clamp(0, SLICE_BYTES as i64 * group.num_rows()) as usize / rows;
            let step = (SLICE_BYTES / stored_bytes.max(vector_bytes).max(LEAST_ROW_BYTES)).max(1);
            slices
                .extend((0..rows).step_by(step).map(|start| Slice { row_group, rows: start..rows.min(start + step) }));
        }
        slices
    }

    /// Reads one slice. Columns that the file lacks are skipped.
    pub fn read(&self, slice: &Slice, columns: &[&str]) -> Result<RecordBatch, Error> {
        self.read_on(slice, columns, &mut Bookmark::default())
    }

    /// Like [`read`](Self::read), but faster for consecutive slices with the same columns.
    pub fn read_on(&self, slice: &Slice, columns: &[&str], bookmark: &mut Bookmark) -> Result<RecordBatch, Error> {
        let place = |row: usize| (self.path.clone(), slice.row_group, row);
        let mut batches = match bookmark.0.take().filter(|(at, _)| *at == place(slice.rows.start)) {
            Some((_, batches)) => batches,
            None => decode(&self.path, || self.decoder(slice, columns))?,
        };
        let batch = decode(&self.path, || batches.next_batch())?.filter(|batch| batch.num_rows() == slice.rows.len());
        if slice.rows.end < self.row_groups()[slice.row_group].num_rows() as usize {
            bookmark.0 = Some((place(slice.rows.end), batches));
        }
        batch.ok_or_else(|| Error::damaged(&self.path, "rows are missing"))
    }

    fn decoder(&self, slice: &Slice, columns: &[&str]) -> parquet::errors::Result<checked::Batches> {
        let (leaves, group) = (self.parquet.footer().parquet_schema(), &self.row_groups()[slice.row_group]);
        let mask = ProjectionMask::roots(leaves, columns.iter().filter_map(|name| self.schema().index_of(name).ok()));
        for (leaf, chunk) in group.columns().iter().enumerate() {
            let is_list = mask.leaf_included(leaf) && chunk.column_descr().max_rep_level() > 0;
            // Run-length encoded levels can declare a huge list in a few bytes, so check that it fits in memory.
            if is_list && ensure_room(values_in(chunk).saturating_mul(BYTES_PER_VALUE)).is_err() {
                let longest = self.parquet.pages(group, chunk)?.longest_row()?;
                let values = longest.saturating_mul(slice.rows.len()).min(values_in(chunk));
                ensure_room(values.saturating_mul(BYTES_PER_VALUE))?;
            }
        }
        let levels = parquet_to_arrow_field_levels(leaves, mask, Some(self.schema().fields()))?;
        self.parquet.batches(&levels, slice.row_group..slice.row_group + 1, slice.rows.start, slice.rows.len())
    }

    /// The column of embeddings, if they have this shape, and the slice is a whole row group.
    pub fn plain_chunk(&self, slice: &Slice, shape: &Shape) -> Option<&ColumnChunkMetaData> {
        let group = &self.row_groups()[slice.row_group];
        let stored = Shape::of(self.schema().field_with_name(EMBEDDING).ok()?.data_type(), None)?;
        let is_alike = (stored.width, stored.dtype, stored.is_sequence) == (shape.row_width(), shape.dtype, false);
        let chunk = group.columns().iter().find(|chunk| chunk.column_path().parts()[0] == EMBEDDING);
        chunk.filter(|_| is_alike && slice.rows.len() as i64 == group.num_rows())
    }

    /// The bytes of a [`plain_chunk`](Self::plain_chunk), if they are stored as plain numbers.
    pub fn plain_numbers(
        &self,
        slice: &Slice,
        chunk: &ColumnChunkMetaData,
        shape: &Shape,
        valid: &NullBuffer,
        picked: Picked<'_>,
    ) -> Result<Option<MutableBuffer>, Error> {
        if let Some(picked) = picked
            && let Some(stored) = self.parquet.plain_values(chunk)
        {
            let numbers = self.file.read_picked(&stored, valid, shape.row_bytes(), picked);
            return numbers.map_err(|error| Error::read(&self.path, error));
        }
        let group = &self.row_groups()[slice.row_group];
        decode(&self.path, || pages::decode(self.parquet.pages(group, chunk)?, chunk, shape, valid))
    }

    /// Every row, with every column.
    pub fn batches(&self) -> impl Iterator<Item = Result<RecordBatch, Error>> {
        self.batches_of(self.schema().fields().iter().map(|field| field.name().as_str()).collect())
    }

    /// Every row, with those of `columns` that the file has.
    pub fn batches_of(&self, columns: Vec<&str>) -> impl Iterator<Item = Result<RecordBatch, Error>> {
        let mut bookmark = Bookmark::default();
        self.slices(0).into_iter().map(move |slice| self.read_on(&slice, &columns, &mut bookmark))
    }

    /// Reads the whole file, and returns whether it has a checksum. A file without one is only decoded.
    pub fn verify(&self) -> Result<bool, Error> {
        if self.start_verifying() {
            return self.finish_verifying().map(|()| true);
        }
        self.batches().try_for_each(|batch| batch.map(drop)).map(|()| false)
    }
}
