//! Cells as floats.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, downcast_integer_array};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;

use super::{BadCell, cast, for_each_text, is_missing_number, plain};
use crate::error::quoted;

/// One float for each cell. Nulls and limits are NaN.
pub(crate) struct Numbers {
    pub values: ScalarBuffer<f64>,
    /// The cells that hold a limit such as `>13.6`, in order.
    pub limits: Vec<usize>,
}

/// The decimal marks that a file has used. Mixing them is an error, as the comma in `12,984` may mark thousands.
#[derive(Clone, Copy, Default)]
pub(crate) struct DecimalMarks {
    allows_comma: bool,
    has_comma: bool,
    has_point: bool,
}

/// A number that was written as text.
pub(super) enum TextNumber {
    Number(f64),
    Limit,
}

impl TextNumber {
    pub fn or_nan(self) -> f64 {
        if let Self::Number(number) = self { number } else { f64::NAN }
    }
}

impl DecimalMarks {
    pub const ADVICE: &str = "write one mark, and no thousands separators";

    /// `has_point` if numbers with a decimal point are already known.
    pub fn new(allows_comma: bool, has_point: bool) -> Self {
        Self { allows_comma, has_comma: false, has_point }
    }

    pub fn add(&mut self, other: Self) {
        self.has_comma |= other.has_comma;
        self.has_point |= other.has_point;
    }

    pub fn are_mixed(self) -> bool {
        self.has_comma && self.has_point
    }

    pub(super) fn parse(&mut self, cell: &str) -> Result<TextNumber, String> {
        let value = match cell.parse() {
            Ok(value) => TextNumber::Number(value),
            Err(_) => self.parse_unusual(cell.trim())?,
        };
        if self.allows_comma {
            self.has_point = self.has_point || cell.contains('.');
            if self.are_mixed() {
                let (cell, advice) = (quoted(cell), Self::ADVICE);
                return Err(format!("{cell} mixes decimal commas and points with other cells; {advice}"));
            }
        }
        Ok(value)
    }

    fn parse_unusual(&mut self, cell: &str) -> Result<TextNumber, String> {
        if is_missing_number(cell) {
            return Ok(TextNumber::Number(f64::NAN));
        }
        let number = cell.trim_start_matches(['<', '>']);
        // A typeset minus, and Fortran's exponent.
        let mut plain = number.trim_start().replace('−', "-").replace(['D', 'd'], "e");
        if self.allows_comma && !plain.contains('.') {
            plain = plain.replacen(',', ".", 1);
        }
        let Ok(value) = plain.parse() else {
            let advice = if cell.contains(',') {
                "write it with a decimal point and no thousands separator"
            } else {
                "correct it or leave the cell empty"
            };
            return Err(format!("{} is not a number; {advice}", quoted(cell)));
        };
        self.has_comma |= cell.contains(',');
        Ok(if number.len() < cell.len() { TextNumber::Limit } else { TextNumber::Number(value) })
    }
}

pub(crate) fn numbers(array: &ArrayRef, marks: &mut DecimalMarks) -> Result<Numbers, BadCell> {
    let array = &plain(array)?;
    let mut limits = Vec::new();
    let mut values: Vec<f64> = downcast_integer_array!(
        array => array.values().iter().map(|&value| value as f64).collect(),
        DataType::Float64 if array.null_count() == 0 => {
            return Ok(Numbers { values: array.as_primitive::<Float64Type>().values().clone(), limits });
        }
        DataType::Float64 => array.as_primitive::<Float64Type>().values().to_vec(),
        DataType::Float32 => array.as_primitive::<Float32Type>().values().iter().map(|&value| value.into()).collect(),
        kind if kind.is_string() => {
            let mut values = Vec::with_capacity(array.len());
            for_each_text(array, |index, cell| {
                let parsed = marks.parse(cell)?;
                if let TextNumber::Limit = parsed {
                    limits.push(index);
                }
                values.push(parsed.or_nan());
                Ok(())
            })?;
            values
        }
        kind if kind.is_numeric() || kind.is_null() => return numbers(&cast(array, &DataType::Float64)?, marks),
        other => {
            let problem = format!("it has the type {other}, not numbers; name another column");
            return Err(BadCell { index: None, problem });
        }
    );
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|index| values[index] = f64::NAN);
    }
    Ok(Numbers { values: values.into(), limits })
}
