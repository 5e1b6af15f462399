//! The wanted columns of a block's rows as Arrow arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Float64Array};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use super::cells::Cells;
use super::decimal::Decimals;
use crate::error::{Fault, Parsed, quoted};
use crate::formats::Batch;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Text,
    Arrays,
    Numbers,
    /// Text that repeats.
    Labels,
}

pub(super) struct Wanted {
    /// Its place in a row.
    pub index: usize,
    pub field: FieldRef,
    pub used_as: Use,
}

/// Rows that have been split. A field that starts with a quote ends with one, and the cell is what lies between.
pub(super) struct SplitRows {
    pub bytes: Vec<u8>,
    /// Where each field starts. It ends one byte before the next.
    pub field_starts: Vec<usize>,
    /// The first field of each row.
    pub rows: Vec<usize>,
    pub lines: Vec<u64>,
}

/// A field's last 16 bytes. Most labels are no longer, so they can be compared without a loop.
#[derive(Clone, Copy)]
struct Ending {
    last_bytes: u128,
    length: usize,
    end: usize,
}

impl Ending {
    const BYTES: usize = size_of::<u128>();
    /// For each length, all ones in that many of the last bytes.
    const MASKS: [u128; Self::BYTES + 1] = {
        let (mut masks, mut length) = ([0; Self::BYTES + 1], 1);
        while length <= Self::BYTES {
            masks[length] = u128::MAX << (8 * (Self::BYTES - length));
            length += 1;
        }
        masks
    };

    #[inline(always)]
    fn of(bytes: &[u8], field: &Range<usize>) -> Self {
        let (length, end) = (field.end - field.start, field.end);
        let last_bytes = match bytes[..end].last_chunk() {
            Some(last) => u128::from_le_bytes(*last),
            None => bytes[..end].iter().fold(0, |last, &byte| last >> 8 | u128::from(byte) << 120),
        };
        Self { last_bytes: last_bytes & Self::MASKS[length.min(Self::BYTES)], length, end }
    }

    fn hash(&self) -> usize {
        (((self.last_bytes >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize
    }

    #[inline(always)]
    fn has_same_text(&self, other: &Self, bytes: &[u8]) -> bool {
        let start = |field: &Self| &bytes[field.end - field.length..field.end - Self::BYTES];
        (self.last_bytes, self.length) == (other.last_bytes, other.length)
            && (self.length <= Self::BYTES || start(self) == start(other))
    }
}

impl SplitRows {
    /// The field `index` of each row, with its quotes and padding.
    fn fields(&self, index: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
        let starts = self.field_starts.get(index..).unwrap_or_default();
        self.rows.iter().map(move |&first| starts[first]..starts[first + 1] - 1)
    }

    fn cell(&self, field: Range<usize>) -> &[u8] {
        match &self.bytes[field] {
            [b'"', inside @ .., _] => inside.trim_ascii(),
            bare => bare.trim_ascii(),
        }
    }

    /// `None` unless every cell is an ordinary number or empty.
    #[inline(never)]
    fn numbers(&self, index: usize) -> Option<Vec<f64>> {
        let (mut numbers, mut decimals, bytes) = (vec![0.0; self.rows.len()], Decimals::default(), &self.bytes[..]);
        for (number, field) in numbers.iter_mut().zip(self.fields(index)) {
            *number = match decimals.read(bytes, field.clone()) {
                Some(number) => number,
                None => match self.cell(field) {
                    [] => f64::NAN,
                    cell => lexical_core::parse(cell).ok()?,
                },
            };
        }
        Some(numbers)
    }

    /// A cell is copied unless it equals a recent one. An error has the row.
    #[inline(never)]
    fn labels(&self, index: usize) -> Result<ArrayRef, (usize, String)> {
        // The last field with each hash, and its key.
        let mut recent = [(None, 0); 64];
        let (mut entries, mut count, mut keys) = (Cells::default(), 0, vec![0; self.rows.len()]);
        let bytes = &self.bytes[..];
        for (key, field) in keys.iter_mut().zip(self.fields(index)) {
            let ending = Ending::of(bytes, &field);
            let (last, its_key) = &mut recent[ending.hash() % 64];
            if !last.is_some_and(|last: Ending| last.has_same_text(&ending, bytes)) {
                (*last, *its_key) = (Some(ending), count);
                entries.push(self.cell(field));
                count += 1;
            }
            *key = *its_key;
        }
        let first_row = |entry: usize| keys.iter().position(|&key| key as usize == entry).unwrap_or(0);
        let entries = entries.finish(&DataType::LargeUtf8).map_err(|(entry, problem)| (first_row(entry), problem))?;
        Ok(Arc::new(DictionaryArray::<Int32Type>::new(keys.into(), entries)))
    }

    fn texts(&self, wanted: &Wanted) -> Result<ArrayRef, (usize, String)> {
        let mut cells = Cells::with_capacity(self.rows.len());
        for (row, field) in self.fields(wanted.index).enumerate() {
            match wanted.used_as {
                Use::Arrays => cells.push_array(self.cell(field)).map_err(|problem| (row, problem))?,
                _ => cells.push(self.cell(field)),
            }
        }
        cells.finish(wanted.field.data_type())
    }

    /// Where commas may be decimal marks, the batch says whether the numbers that come parsed had points.
    pub fn into_batch(self, columns: &[Wanted], allows_decimal_comma: bool) -> Parsed<Batch> {
        let (mut fields, mut arrays, mut has_decimal_points) = (Vec::new(), Vec::new(), false);
        for wanted in columns {
            let name = wanted.field.name();
            let array = match wanted.used_as {
                Use::Numbers if let Some(numbers) = self.numbers(wanted.index) => {
                    has_decimal_points |= allows_decimal_comma
                        && self.fields(wanted.index).any(|field| self.bytes[field].contains(&b'.'));
                    Ok(Arc::new(Float64Array::from(numbers)) as ArrayRef)
                }
                Use::Labels => self.labels(wanted.index),
                _ => self.texts(wanted),
            };
            let fault = |(row, problem): (usize, String)| {
                Fault::at(format!("line {}, column {}", self.lines[row], quoted(name)), problem)
            };
            let array = array.map_err(fault)?;
            fields.push(Field::new(name, array.data_type().clone(), true));
            arrays.push(array);
        }
        let batch = Batch::new(Schema::new(fields), arrays, self.lines.len())?;
        Ok(Batch { lines: Some(self.lines), has_decimal_points, ..batch })
    }
}
