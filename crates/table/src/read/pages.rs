//! A column of vectors straight from its Parquet pages.
//!
//! Parquet's own decoder works out two levels for every number. lcembed stores the numbers plainly, and `status` says
//! which rows have none, so the levels can be passed over. `benches/storage.rs` compares the two.

use arrow_buffer::{MutableBuffer, NullBuffer};
use lcembed_guard::parquet::ColumnPages;
use parquet::basic::Encoding::{PLAIN, RLE};
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;

use crate::Shape;

/// The numbers of a row group's vectors, with zeros where `valid` has none. `None` if they are stored in another way,
/// or do not fill exactly the valid rows.
pub(super) fn decode(
    mut pages: ColumnPages,
    chunk: &ColumnChunkMetaData,
    shape: &Shape,
    valid: &NullBuffer,
) -> Result<Option<MutableBuffer>> {
    let (row_bytes, present) = (shape.row_bytes(), valid.len() - valid.null_count());
    let is_plain = chunk.dictionary_page_offset().is_none()
        && chunk.num_values() == (present * shape.row_width() + valid.null_count()) as i64
        && cfg!(target_endian = "little");
    if !is_plain {
        return Ok(None);
    }
    let mut numbers = MutableBuffer::with_capacity(valid.len() * row_bytes);
    let mut rows = valid.valid_indices();
    while let Some(page) = pages.next().transpose()? {
        let is_plain = matches!(
            page,
            Page::DataPageV2 { encoding: PLAIN, .. }
                | Page::DataPage { encoding: PLAIN, def_level_encoding: RLE, rep_level_encoding: RLE, .. }
        );
        let vectors = pages.after_levels(&page).filter(|vectors| is_plain && vectors.len() % row_bytes == 0);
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
