//! A column of vectors straight from its Parquet pages.
//!
//! Parquet's own decoder works out two levels for every number. lcembed stores the numbers plainly, and `status` says
//! which rows have none, so the levels can be passed over. `benches/storage.rs` compares the two.

use std::sync::Arc;

use arrow_buffer::{MutableBuffer, NullBuffer};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::Length;
use parquet::file::serialized_reader::SerializedPageReader;

use super::file::SharedFile;
use crate::Shape;

/// What follows a block of levels, which starts with its length.
fn after_levels(bytes: &[u8]) -> Option<&[u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.get(u32::from_le_bytes(*length) as usize..)
}

/// The numbers of a row group's vectors, with zeros where `valid` has none. `None` if they are stored in another way,
/// or do not fill exactly the valid rows.
pub(super) fn decode(
    file: &SharedFile,
    chunk: &ColumnChunkMetaData,
    shape: &Shape,
    valid: &NullBuffer,
) -> Result<Option<MutableBuffer>> {
    let (row_bytes, present) = (shape.row_bytes(), valid.len() - valid.null_count());
    let is_plain = chunk.compression() == Compression::UNCOMPRESSED
        && chunk.dictionary_page_offset().is_none()
        && (0..=file.len() as i64).contains(&chunk.compressed_size())
        && chunk.num_values() == (present * shape.width + valid.null_count()) as i64
        && cfg!(target_endian = "little");
    if !is_plain {
        return Ok(None);
    }
    let mut numbers = MutableBuffer::with_capacity(valid.len() * row_bytes);
    let mut rows = valid.valid_indices();
    for page in SerializedPageReader::new(Arc::new(file.clone()), chunk, valid.len(), None)? {
        let Page::DataPage {
            buf,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            ..
        } = page?
        else {
            return Ok(None);
        };
        let vectors = after_levels(&buf).and_then(after_levels).filter(|vectors| vectors.len() % row_bytes == 0);
        let Some(vectors) = vectors else { return Ok(None) };
        for vector in vectors.chunks_exact(row_bytes) {
            let Some(row) = rows.next() else { return Ok(None) };
            numbers.resize(row * row_bytes, 0);
            numbers.extend_from_slice(vector);
        }
    }
    numbers.resize(valid.len() * row_bytes, 0);
    Ok(rows.next().is_none().then_some(numbers))
}
