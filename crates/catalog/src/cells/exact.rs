//! Cells as numbers that lose no digit, for conditions on ids and bit masks.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, downcast_integer_array};
use arrow_schema::DataType;

use super::{Cells, DecimalMarks, for_each_text, numbers, plain};

/// A number that keeps every digit of a 64-bit id or bit mask.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    /// True and false are 1 and 0.
    pub fn parse(text: &str) -> Option<Self> {
        let is_any = |words: [&str; 2]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        let flag =
            || [["false", "f"], ["true", "t"]].into_iter().position(is_any).map(|flag| Self::Whole(flag as i128));
        text.parse().map(Self::Whole).or_else(|_| text.parse().map(Self::Real)).ok().or_else(flag)
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }
}

/// Applies `test` to each cell. A null gives false.
pub(crate) fn exact_numbers(array: &ArrayRef, allows_comma: bool, test: impl Fn(Number) -> bool) -> Cells<bool> {
    let array = &plain(array)?;
    let mut marks = DecimalMarks::new(allows_comma, false);
    let whole = |value: Option<i128>| value.is_some_and(|value| test(Number::Whole(value)));
    Ok(downcast_integer_array!(
        array => array.iter().map(|value| whole(value.map(i128::from))).collect(),
        DataType::Boolean => array.as_boolean().iter().map(|value| whole(value.map(i128::from))).collect(),
        kind if kind.is_string() => {
            let mut results = Vec::with_capacity(array.len());
            for_each_text(array, |_, cell| {
                results.push(test(match Number::parse(cell.trim()) {
                    Some(number) => number,
                    None => Number::Real(marks.parse(cell)?.or_nan()),
                }));
                Ok(())
            })?;
            results
        }
        _ => numbers(array, &mut marks)?.values.iter().map(|&value| test(Number::Real(value))).collect(),
    ))
}
