//! The `embedding` column as plain numbers.

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;

use super::no_column;
use crate::columns::{EMBEDDING, cast};
use crate::{Error, Shape};

/// One vector for each row of a batch.
#[derive(Clone, Debug)]
pub struct Vectors {
    /// Row after row, with NaN where there is no embedding.
    pub values: ScalarBuffer<f32>,
    pub width: usize,
    nulls: Option<NullBuffer>,
}

/// The length of the first list of numbers in a column of any kind of list; `None` if all are null.
pub(super) fn first_width(column: &dyn Array) -> Result<Option<usize>, Error> {
    let first = (0..column.len()).find(|&row| column.is_valid(row));
    Ok(match column.data_type() {
        DataType::FixedSizeList(number, width) if number.data_type().is_floating() => Some(*width as usize),
        DataType::List(number) if number.data_type().is_floating() => {
            first.map(|row| column.as_list::<i32>().value_length(row) as usize)
        }
        DataType::LargeList(number) if number.data_type().is_floating() => {
            first.map(|row| column.as_list::<i64>().value_length(row) as usize)
        }
        _ => return Err(Error::NotVectors),
    })
}

impl Vectors {
    /// Takes lists of one length and of any floats. Float32 as lcembed gives it is not copied.
    pub fn of(batch: &RecordBatch) -> Result<Self, Error> {
        let column = batch.column_by_name(EMBEDDING).ok_or_else(|| no_column(&batch.schema(), EMBEDDING))?;
        let width = first_width(column)?.unwrap_or(1).max(1);
        let lists = cast(column, Shape { width, ..Shape::default() }.field().data_type());
        let lists = lists.map_err(|_| Error::NotVectors)?;
        let numbers = lists.as_fixed_size_list().values().as_primitive::<Float32Type>();
        let is_missing = |at: usize| numbers.is_null(at) || lists.is_null(at / width);
        let slots = |row: usize| &numbers.values()[row * width..][..width];
        let mut null_rows =
            lists.nulls().into_iter().flat_map(|nulls| (0..nulls.len()).filter(|&row| nulls.is_null(row)));
        let values = if numbers.null_count() == 0 && null_rows.all(|row| slots(row).iter().all(|slot| slot.is_nan())) {
            numbers.values().clone()
        } else {
            numbers
                .values()
                .iter()
                .enumerate()
                .map(|(at, &value)| if is_missing(at) { f32::NAN } else { value })
                .collect()
        };
        Ok(Self { values, width, nulls: lists.nulls().cloned() })
    }

    /// The number of rows, with or without an embedding.
    pub fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    /// `None` where there is no embedding.
    #[inline]
    pub fn row(&self, index: usize) -> Option<&[f32]> {
        let is_valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index));
        is_valid.then(|| &self.values[index * self.width..][..self.width])
    }
}
