//! A column of vectors as Parquet pages.
//!
//! Parquet's own encoder works out two levels for every number. Vectors of one width have the same levels in every
//! row, so they are written here as runs, and the numbers are copied as they are. `benches/storage.rs` compares the two.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeListArray};
use bytes::Bytes;
use integer_encoding::VarInt;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::{Dtype, Shape};

const PAGE_BYTES: usize = 1 << 20;
/// The definition level of a number in a list that may be null, and may hold nulls.
const DEFINED: u8 = 3;

/// Levels in Parquet's run-length encoding.
#[derive(Default)]
struct Runs(Vec<(u8, usize)>);

impl Runs {
    fn push(&mut self, level: u8, count: usize) {
        match self.0.last_mut() {
            Some((last, run)) if *last == level => *run += count,
            _ if count > 0 => self.0.push((level, count)),
            _ => {}
        }
    }

    /// The length in bytes, then each run as twice its count, in a varint, and its level.
    fn append_to(&self, page: &mut Vec<u8>) {
        let start = page.len();
        page.extend([0; 4]);
        for &(level, count) in &self.0 {
            page.extend((count << 1).encode_var_vec());
            page.push(level);
        }
        let length = (page.len() - start - 4) as u32;
        page[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }
}

fn page(vectors: &FixedSizeListArray, shape: &Shape) -> Page {
    let (mut repetition, mut definition) = (Runs::default(), Runs::default());
    for row in 0..vectors.len() {
        repetition.push(0, 1);
        if vectors.is_valid(row) {
            repetition.push(1, shape.width - 1);
            definition.push(DEFINED, shape.width);
        } else {
            definition.push(0, 1);
        }
    }
    let (numbers, row_bytes) = (vectors.values().to_data(), shape.row_bytes());
    let numbers = &numbers.buffers()[0][numbers.offset() * shape.dtype.bytes()..];
    let mut bytes = Vec::with_capacity(vectors.len() * (row_bytes + 8) + 16);
    repetition.append_to(&mut bytes);
    definition.append_to(&mut bytes);
    for row in (0..vectors.len()).filter(|&row| vectors.is_valid(row)) {
        bytes.extend_from_slice(&numbers[row * row_bytes..][..row_bytes]);
    }
    Page::DataPage {
        buf: bytes.into(),
        num_values: definition.0.iter().map(|(_, count)| *count as u32).sum(),
        encoding: Encoding::PLAIN,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    }
}

/// The column chunk of these pieces of a column; `None` unless they are plain vectors.
pub(super) fn encode(pieces: &[&ArrayRef], column: ColumnDescPtr) -> Result<Option<(Bytes, ColumnCloseResult)>> {
    let shape = pieces.first().and_then(|piece| Shape::of(piece.data_type(), None));
    let Some(shape) = shape.filter(|shape| !shape.is_sequence) else { return Ok(None) };
    let has_gaps = pieces.iter().any(|piece| piece.as_fixed_size_list().values().null_count() > 0);
    if has_gaps || column.max_def_level() != i16::from(DEFINED) || cfg!(target_endian = "big") {
        return Ok(None);
    }
    let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
    let nulls: usize = pieces.iter().map(|piece| piece.null_count()).sum();
    let mut sink = TrackedWrite::new(Vec::with_capacity(rows * (shape.row_bytes() + 8) + 64 * pieces.len()));
    let (mut writer, step) = (SerializedPageWriter::new(&mut sink), PAGE_BYTES.div_ceil(shape.row_bytes()));
    for piece in pieces.iter().map(|piece| piece.as_fixed_size_list()) {
        for start in (0..piece.len()).step_by(step) {
            let page = page(&piece.slice(start, step.min(piece.len() - start)), &shape);
            let size = page.buffer().len();
            writer.write_page(CompressedPage::new(page, size))?;
        }
    }
    let bytes = Bytes::from(sink.into_inner()?);
    // LSDB counts the bytes only of columns that have statistics.
    let statistics = match shape.dtype {
        Dtype::Float32 => Statistics::float(None, None, None, Some(nulls as u64), false),
        Dtype::Float16 => Statistics::fixed_len_byte_array(None, None, None, Some(nulls as u64), false),
    };
    let metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
        .set_num_values(((rows - nulls) * shape.width + nulls) as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(bytes.len() as i64)
        .set_data_page_offset(0)
        .set_statistics(statistics)
        .build()?;
    let (bytes_written, rows_written) = (bytes.len() as u64, rows as u64);
    let close = ColumnCloseResult {
        bytes_written,
        rows_written,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok(Some((bytes, close)))
}
