//! The cells of one text column, gathered into an Arrow array.

use std::sync::Arc;

use arrow_array::{ArrayRef, LargeBinaryArray, LargeListArray, LargeStringArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

use crate::cells::is_missing;
use crate::error::quoted;

pub(super) struct Cells {
    bytes: Vec<u8>,
    offsets: Vec<i64>,
    /// The entries of each row, if the cells are arrays.
    lengths: Vec<usize>,
}

impl Default for Cells {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0], lengths: Vec::new() }
    }
}

fn not_utf8(cell: &[u8]) -> String {
    format!("{} is not UTF-8; save the file as UTF-8", quoted(&String::from_utf8_lossy(cell)))
}

impl Cells {
    pub fn with_capacity(rows: usize) -> Self {
        let mut cells = Self::default();
        cells.offsets.reserve(rows);
        cells
    }

    #[inline]
    pub fn push(&mut self, cell: &[u8]) {
        self.bytes.extend_from_slice(cell);
        self.offsets.push(self.bytes.len() as i64);
    }

    pub fn push_array(&mut self, cell: &[u8]) -> Result<(), String> {
        let cell = str::from_utf8(cell).map_err(|_| not_utf8(cell))?;
        let body = array_body(cell).or(is_missing(cell).then_some(""));
        let body =
            body.ok_or_else(|| format!("{} is not an array like the other cells; write [1, 2]", quoted(cell)))?;
        let before = self.offsets.len();
        array_entries(body).for_each(|entry| self.push(entry.as_bytes()));
        self.lengths.push(self.offsets.len() - before);
        Ok(())
    }

    /// Fails with the first row that is not UTF-8.
    pub fn finish(self, data_type: &DataType) -> Result<ArrayRef, (usize, String)> {
        let cells = LargeBinaryArray::new(OffsetBuffer::new(self.offsets.into()), self.bytes.into(), None);
        let texts = LargeStringArray::try_from_binary(cells.clone()).map_err(|_| {
            let row = cells.iter().flatten().position(|cell| str::from_utf8(cell).is_err()).unwrap_or(0);
            (row, not_utf8(cells.value(row)))
        })?;
        let DataType::LargeList(item) = data_type else { return Ok(Arc::new(texts)) };
        Ok(Arc::new(LargeListArray::new(item.clone(), OffsetBuffer::from_lengths(self.lengths), Arc::new(texts), None)))
    }
}

/// The inside of a cell such as `[1, 2]` or `(1, 2)`.
pub(super) fn array_body(cell: &str) -> Option<&str> {
    let inside = |open, close| cell.strip_prefix(open)?.strip_suffix(close);
    inside('[', ']').or_else(|| inside('(', ')')).or_else(|| inside('{', '}'))
}

/// The entries of an array cell, separated by commas or, as NumPy prints them, by spaces.
fn array_entries(body: &str) -> impl Iterator<Item = &str> {
    let has_commas = body.contains(',');
    let entries = body.split(move |letter: char| if has_commas { letter == ',' } else { letter.is_whitespace() });
    entries.filter(move |entry| has_commas || !entry.is_empty()).map(|entry| entry.trim().trim_matches(['"', '\'']))
}
