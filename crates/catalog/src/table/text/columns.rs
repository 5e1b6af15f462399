//! The wanted columns of a block's rows as Arrow arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Float64Array};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use super::cells::Cells;
use super::decimal::short_decimal;
use crate::error::{Fault, Parsed, quoted};
use crate::table::Batch;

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

impl SplitRows {
    /// The field `index` of each row, with its quotes and padding.
    fn fields(&self, index: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
        let starts = &self.field_starts[..];
        self.rows.iter().map(move |first| starts[first + index]..starts[first + index + 1] - 1)
    }

    fn cell(&self, field: Range<usize>) -> &[u8] {
        match &self.bytes[field] {
            [b'"', inside @ .., _] => inside.trim_ascii(),
            bare => bare.trim_ascii(),
        }
    }

    /// `None` unless every cell is an ordinary number or empty.
    fn numbers(&self, index: usize) -> Option<Vec<f64>> {
        let mut numbers = vec![0.0; self.rows.len()];
        for (number, field) in numbers.iter_mut().zip(self.fields(index)) {
            *number = match short_decimal(&self.bytes, field.clone()) {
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
    fn labels(&self, index: usize) -> Result<ArrayRef, (usize, String)> {
        // The length, the last eight bytes, the start and the key of the last field with each hash.
        let mut recent = [(usize::MAX, 0, 0, 0); 64];
        let (mut entries, mut count, mut keys) = (Cells::default(), 0, vec![0; self.rows.len()]);
        for (key, field) in keys.iter_mut().zip(self.fields(index)) {
            let length = field.len();
            let end = self.bytes[..field.end].last_chunk().map(|word| u64::from_le_bytes(*word));
            let tail = end.unwrap_or(0).checked_shr(64 - 8 * length.min(8) as u32).unwrap_or(0);
            let slot = &mut recent[(tail.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize];
            let is_equal = (slot.0, slot.1) == (length, tail)
                && (length <= 8 && slot.2 >= 8 || self.bytes[slot.2..][..length] == self.bytes[field.clone()]);
            if !is_equal {
                *slot = (length, tail, field.start, count);
                entries.push(self.cell(field));
                count += 1;
            }
            *key = slot.3;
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
