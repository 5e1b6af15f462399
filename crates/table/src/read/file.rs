//! One stored Parquet file.

use std::cell::Cell;
use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::{MutableBuffer, NullBuffer};
use arrow_schema::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use twox_hash::XxHash64;

use super::pages;
use crate::columns::EMBEDDING;
use crate::write::checksum_text;
use crate::{Error, Recipe, Shape, keys};

/// About the most that is read at once. lcembed's own row groups are smaller.
const SLICE_BYTES: usize = 32 << 20;
/// How much of a footer's end is searched for lcembed's keys.
const FOOTER_END_BYTES: u64 = 4 << 20;
/// More than any encoding packs rows with ids into.
const MOST_ROWS_IN_A_BYTE: u64 = 256;
/// The least that a row takes in memory, for its id, band, status and counts.
const LEAST_ROW_BYTES: usize = 32;

/// An open file that several threads can read at once. It stays the same file if its name is given to another.
#[derive(Clone)]
pub(crate) struct SharedFile {
    file: Arc<File>,
    length: u64,
    position: u64,
}

impl SharedFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            // Opening a pipe would wait for its writer.
            if !path.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let file = File::open(path)?;
            Ok(Self { length: file.metadata()?.len(), file: Arc::new(file), position: 0 })
        };
        open().map_err(|error| Error::read(path, error))
    }

    pub fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    pub fn position(&self) -> u64 {
        self.position
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&*self.file, buffer, self.position)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("it is cut short".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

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
    footer: ArrowReaderMetadata,
}

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in Parquet's decoder, whose panic on damaged bytes is caught and becomes an error. A
/// program's panic hook can ask, and keep such a panic off the terminal.
pub fn is_decoding() -> bool {
    DECODING.get()
}

fn decode<T>(path: &Path, decoder: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Error> {
    DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decoder));
    DECODING.set(false);
    match outcome {
        Ok(result) => result.map_err(|error| Error::damaged(path, error)),
        Err(_) => Err(Error::damaged(path, "its contents contradict each other")),
    }
}

/// Whether a Parquet file's footer has one of these words. That tells other files from ours without the decoder,
/// which knows no limit to how deep their columns nest.
pub(crate) fn footer_mentions(path: &Path, file: &SharedFile, words: &[&str]) -> Result<bool, Error> {
    let read = |start, length| file.get_bytes(start, length).map_err(|error| Error::damaged(path, error));
    if !read(0, 4).is_ok_and(|start| start == b"PAR1"[..]) {
        return Ok(false);
    }
    let end = file.length.saturating_sub(8);
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = read(end, 8)?[..] else {
        return Err(Error::damaged(path, "it has no footer"));
    };
    // The metadata come last, and the columns' names are in every row group's entry.
    let length = u64::from(u32::from_le_bytes([a, b, c, d])).min(end).min(FOOTER_END_BYTES);
    let footer = read(end - length, length as usize)?;
    Ok(words.iter().any(|word| memchr::memmem::find(&footer, word.as_bytes()).is_some()))
}

impl StoredFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = SharedFile::open(path)?;
        if !footer_mentions(path, &file, &[keys::FORMAT_VERSION, EMBEDDING])? {
            return Err(Error::NotATable { path: path.to_owned() });
        }
        let footer = decode(path, || ArrowReaderMetadata::load(&file, Default::default()))?;
        let stored = Self { path: path.to_owned(), file, footer };
        let possible = 0..=(stored.bytes() * MOST_ROWS_IN_A_BYTE).min(i32::MAX as u64) as i64;
        let counts = || stored.row_groups().iter().map(RowGroupMetaData::num_rows);
        if !counts().all(|rows| possible.contains(&rows))
            || counts().sum::<i64>() != stored.footer.metadata().file_metadata().num_rows()
        {
            return Err(Error::damaged(path, "its counts of rows contradict each other"));
        }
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
        self.footer.schema()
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
        self.footer.metadata().row_groups()
    }

    pub fn rows(&self) -> u64 {
        self.row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.file.length
    }

    /// Covers the file in order. A row takes `vector_bytes` in memory at least, however it is stored.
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

    /// Those of `columns` that the file has.
    pub fn read(&self, slice: &Slice, columns: &[&str]) -> Result<RecordBatch, Error> {
        let roots = columns.iter().filter_map(|name| self.schema().index_of(name).ok());
        let mask = ProjectionMask::roots(self.footer.parquet_schema(), roots);
        decode(&self.path, || {
            let mut builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.footer.clone())
                    .with_row_groups(vec![slice.row_group])
                    .with_projection(mask)
                    .with_batch_size(slice.rows.len());
            if slice.rows.start > 0 {
                builder = builder.with_offset(slice.rows.start);
            }
            let batch = builder.build()?.next().transpose()?.filter(|batch| batch.num_rows() == slice.rows.len());
            batch.ok_or_else(|| ParquetError::EOF("rows are missing".to_owned()))
        })
    }

    /// The bytes of a whole row group's embeddings, if they have this shape and are stored as lcembed stores them.
    pub fn plain_numbers(
        &self,
        slice: &Slice,
        shape: &Shape,
        valid: &NullBuffer,
    ) -> Result<Option<MutableBuffer>, Error> {
        let group = &self.row_groups()[slice.row_group];
        let shape = Shape { width: shape.row_width(), wide_bands: None, is_sequence: false, ..*shape };
        let stored = self.schema().field_with_name(EMBEDDING).ok().and_then(|field| Shape::of(field.data_type(), None));
        let chunk = group.columns().iter().find(|chunk| chunk.column_path().parts()[0] == EMBEDDING);
        match chunk.filter(|_| stored.as_ref() == Some(&shape) && slice.rows.len() as i64 == group.num_rows()) {
            Some(chunk) => decode(&self.path, || pages::decode(&self.file, chunk, &shape, valid)),
            None => Ok(None),
        }
    }

    /// Every row, with every column.
    pub fn batches(&self) -> impl Iterator<Item = Result<RecordBatch, Error>> {
        let columns: Vec<_> = self.schema().fields().iter().map(|field| field.name().as_str()).collect();
        self.slices(0).into_iter().map(move |slice| self.read(&slice, &columns))
    }

    /// Reads the whole file, and returns whether it has a checksum. One without can only be decoded.
    pub fn verify(&self) -> Result<bool, Error> {
        let Some(recorded) = self.metadata(keys::CHECKSUM) else {
            return self.batches().try_for_each(|batch| batch.map(drop)).map(|()| false);
        };
        let length = recorded.rsplit(':').next().and_then(|length| length.parse().ok()).unwrap_or(0);
        let (mut data, mut hash, mut buffer) = (self.file.at(0).take(length), XxHash64::default(), vec![0; 1 << 20]);
        loop {
            match data.read(&mut buffer).map_err(|error| Error::read(&self.path, error))? {
                0 if checksum_text(&hash, length) == recorded => return Ok(true),
                0 => return Err(Error::damaged(&self.path, "its checksum does not match")),
                count => hash.write(&buffer[..count]),
            }
        }
    }
}
