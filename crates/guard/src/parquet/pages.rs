//! The pages of one column. The decoder allocates what a page declares, so each is checked on its way there.

use std::ops::Range;
use std::sync::{Arc, PoisonError};

use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::source::Source;
use super::thrift::Thrift;
use super::{Failure, values_in};
use crate::ensure_room;

fn invalid(problem: &str) -> ParquetError {
    ParquetError::General(problem.to_owned())
}

/// The pages of one column in one row group.
pub struct ColumnPages {
    pages: SerializedPageReader<Source>,
    batch_rows: usize,
    failure: Option<Failure>,
    values_left: usize,
    is_text: bool,
    max_repetition: i16,
    max_definition: i16,
}

impl ColumnPages {
    pub(super) fn new(
        source: &Source,
        group: &RowGroupMetaData,
        chunk: &ColumnChunkMetaData,
        batch_rows: usize,
        failure: Option<Failure>,
    ) -> Result<Self> {
        Ok(Self {
            pages: SerializedPageReader::new(Arc::new(source.clone()), chunk, group.num_rows() as usize, None)?,
            batch_rows,
            failure,
            values_left: values_in(chunk),
            is_text: chunk.column_type() == Type::BYTE_ARRAY,
            max_repetition: chunk.column_descr().max_rep_level(),
            max_definition: chunk.column_descr().max_def_level(),
        })
    }

    /// Keeps an error for the caller of the decoder, and gives the decoder another to stop at.
    fn keep_failure<T>(&self, result: Result<T>) -> Result<T> {
        let Some(failure) = &self.failure else { return result };
        result.map_err(|error| {
            failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            invalid("a page cannot be read")
        })
    }

    fn check(&mut self, page: &Page) -> Result<()> {
        let (count, bytes) = (page.num_values() as usize, page.buffer());
        if page.is_data_page() {
            let left = self.values_left.checked_sub(count);
            self.values_left = left.ok_or_else(|| invalid("its pages hold more values than its footer says"))?;
            // The lengths of these texts are unpacked for a whole page at once.
            let lists = match page.encoding() {
                Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
                Encoding::DELTA_BYTE_ARRAY => 2,
                _ => return Ok(()),
            };
            let mut values = Thrift(self.after_levels(page).unwrap_or_default());
            if !values.0.is_empty() && (0..lists).any(|_| skip_deltas(&mut values, count).is_none()) {
                return Err(invalid("the lengths in a page are impossible"));
            }
            ensure_room(16 * count)?;
        } else if count > 8 * bytes.len() {
            return Err(invalid("a dictionary has more entries than bytes"));
        } else if self.is_text {
            // Every row of a batch may be a copy of the longest entry.
            let (mut rest, mut longest) = (&bytes[..], 0);
            while let Some((length, after)) = rest.split_first_chunk()
                && let Some(after_entry) = after.get(u32::from_le_bytes(*length) as usize..)
            {
                (longest, rest) = (longest.max(after.len() - after_entry.len()), after_entry);
            }
            ensure_room(3 * longest * self.batch_rows.min(self.values_left))?;
        }
        Ok(())
    }

    /// The values of a data page.
    pub fn after_levels<'a>(&self, page: &'a Page) -> Option<&'a [u8]> {
        let mut bytes = &page.buffer()[..];
        if let Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } = page {
            return bytes.get(*rep_levels_byte_len as usize + *def_levels_byte_len as usize..);
        }
        for _ in [self.max_repetition, self.max_definition].into_iter().filter(|&level| level > 0) {
            let (length, rest) = bytes.split_first_chunk()?;
            bytes = rest.get(u32::from_le_bytes(*length) as usize..)?;
        }
        Some(bytes)
    }

    /// The most values in one row, from the repetition levels alone: a level of 0 starts a row.
    pub fn longest_row(mut self) -> Result<usize> {
        let width = (i16::BITS - self.max_repetition.leading_zeros()) as usize;
        let (mut longest, mut current) = (0, 0);
        while let Some(page) = self.get_next_page()? {
            let levels = match &page {
                Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => buf.get(4..),
                Page::DataPageV2 { buf, .. } => Some(&buf[..]),
                Page::DataPage { .. } => return Err(invalid("its lists have an obsolete encoding")),
                Page::DictionaryPage { .. } => continue,
            };
            let see = |is_zero: bool, count: usize| {
                current = if is_zero { 1 } else { current + count };
                longest = longest.max(current);
            };
            let runs = levels.and_then(|levels| zero_runs(levels, width, page.num_values() as usize, see));
            runs.ok_or_else(|| invalid("the levels of a page end early"))?;
        }
        Ok(longest)
    }
}

/// Reads only the headers of the pages, and the lengths of their levels.
pub(super) fn plain_values(source: &Source, chunk: &ColumnChunkMetaData) -> Option<Vec<Range<u64>>> {
    /// Enough for a header without long statistics.
    const HEADER_BYTES: u64 = 256;
    let is_plain = chunk.encodings().all(|encoding| matches!(encoding, Encoding::PLAIN | Encoding::RLE));
    (is_plain && chunk.compression() == Compression::UNCOMPRESSED).then_some(())?;
    let (mut at, mut ranges) = (u64::try_from(chunk.data_page_offset()).ok()?, Vec::new());
    let end = at.checked_add(chunk.compressed_size().try_into().ok()?)?;
    while at < end {
        let bytes = source.get_bytes(at, HEADER_BYTES.min(end - at) as usize).ok()?;
        // A header starts with the page's type, which is 0 for data of version 1, and its size.
        let (mut start, mut header, mut id) = (Thrift(&bytes), Thrift(&bytes), 0);
        let [kind, size] = [(); 2].map(|()| start.field(&mut id)?.and_then(|_| start.integer()));
        header.skip(Thrift::STRUCT, 0).filter(|()| kind == Some(0))?;
        at += (bytes.len() - header.0.len()) as u64;
        let page_end = at.checked_add(size?.try_into().ok()?).filter(|&page_end| page_end <= end)?;
        for level in [chunk.column_descr().max_rep_level(), chunk.column_descr().max_def_level()] {
            if level > 0 {
                at += 4 + u64::from(u32::from_le_bytes(*source.get_bytes(at, 4).ok()?.first_chunk()?));
            }
        }
        ranges.push((at <= page_end).then_some(at..page_end)?);
        at = page_end;
    }
    Some(ranges)
}

/// Passes over a list of `DELTA_BINARY_PACKED` integers, if it declares no more than `most`.
fn skip_deltas(bytes: &mut Thrift, most: usize) -> Option<()> {
    let mut number = || usize::try_from(bytes.varint()?).ok();
    let (block, miniblocks, count) = (number()?, number()?, number().filter(|count| *count <= most)?);
    let miniblock = block.checked_div(miniblocks).filter(|values| *values > 0)?;
    // The first value stands in the header, and each block starts with its least difference.
    bytes.varint()?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        bytes.varint()?;
        for &width in bytes.0.split_off(..miniblocks)?.iter().take(left.div_ceil(miniblock)) {
            // Some writers do not pad the last one.
            let length = miniblock.checked_mul(width.into())? / 8;
            bytes.0 = bytes.0.get(length..).unwrap_or_default();
        }
        left = left.saturating_sub(miniblock * miniblocks);
    }
    Some(())
}

/// Walks `count` levels of `width` bits in Parquet's hybrid of runs and packed bits, and tells of each run of equal
/// levels whether they are zero, and its length.
fn zero_runs(levels: &[u8], width: usize, mut count: usize, mut see: impl FnMut(bool, usize)) -> Option<()> {
    let mut bytes = Thrift(levels);
    while count > 0 {
        let header = bytes.varint()?;
        let length = usize::try_from(header >> 1).ok()?;
        if header & 1 == 0 {
            let level = bytes.0.split_off(..width.div_ceil(8))?;
            if length > 0 {
                see(level.iter().all(|&byte| byte == 0), length.min(count));
            }
            count -= length.min(count);
        } else {
            let length = length.checked_mul(8)?.min(count);
            let packed = bytes.0.split_off(..(length * width).div_ceil(8))?;
            let is_set = |bit: usize| (packed[bit / 8] >> (bit % 8)) & 1 == 1;
            (0..length).for_each(|at| see(!(at * width..(at + 1) * width).any(is_set), 1));
            count -= length;
        }
    }
    Some(())
}

impl Iterator for ColumnPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for ColumnPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = self.pages.get_next_page();
        let page = page.and_then(|page| page.map(|page| self.check(&page).map(|()| page)).transpose());
        self.keep_failure(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let page = self.pages.peek_next_page();
        self.keep_failure(page)
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        let is_there = self.pages.at_record_boundary();
        self.keep_failure(is_there)
    }
}
