//! Arrow arrays of any type as numbers, times, labels and text.
//!
//! The usual types are read directly. Arrow's casts are compiled for size, so only rare types go through them.

mod exact;
mod labels;
mod numbers;
mod times;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, LargeStringArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType};
pub(crate) use exact::{Number, exact_numbers};
pub(crate) use labels::labels;
pub(crate) use numbers::{DecimalMarks, Numbers, numbers};
pub(crate) use times::{Times, parse_date, ticks_per_day, times};

/// A cell that cannot be read. Without an index, the whole column is at fault.
pub(crate) struct BadCell {
    pub index: Option<usize>,
    pub problem: String,
}

impl From<ArrowError> for BadCell {
    fn from(error: ArrowError) -> Self {
        Self { index: None, problem: format!("it cannot be read ({error}); name another column") }
    }
}

pub(crate) type Cells<T> = Result<Vec<T>, BadCell>;

pub(crate) fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 12] = ["", "nan", "na", "n/a", "null", "none", "--", "-", "#n/a", "<na>", "nat", "\\n"];
    cell.len() <= 4 && WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Also words that could be an id or a label, but in a column of numbers only mean that there is none.
pub(crate) fn is_missing_number(cell: &str) -> bool {
    const WORDS: [&str; 8] = ["indef", "untrusted", "no", "masked", "missing", "nil", "n.a.", "\\nodata"];
    is_missing(cell)
        || WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
        || cell.chars().all(|letter| "-–—.…*?".contains(letter))
}

/// Whether a cell starts as a number or a date does.
pub(crate) fn looks_numeric(cell: &str) -> bool {
    let digits = cell.trim_start_matches(['+', '-', '−', '.', '<', '>', ' ']);
    digits.starts_with(|letter: char| letter.is_ascii_digit())
        && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || b",+-eEdDTZ:/ Nan".contains(&byte))
}

pub(crate) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Dictionaries are looked up, and bytes become text.
pub(crate) fn plain(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Dictionary(_, values) => plain(&cast(array, values)?),
        DataType::FixedSizeBinary(16) => {
            let cells = array.as_fixed_size_binary().iter().map(|cell| cell.map(text_or_uuid));
            Ok(Arc::new(cells.collect::<LargeStringArray>()))
        }
        DataType::FixedSizeBinary(_) => plain(&cast(array, &DataType::LargeBinary)?),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => cast(array, &DataType::LargeUtf8),
        _ => Ok(array.clone()),
    }
}

/// Sixteen bytes are a UUID unless they are text: writers differ in whether they mark the type.
fn text_or_uuid(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.trim_end_matches('\0').contains(char::is_control)
    {
        return text.to_owned();
    }
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub(crate) fn texts(array: &ArrayRef) -> Result<LargeStringArray, BadCell> {
    Ok(cast(&plain(array)?, &DataType::LargeUtf8)?.as_string().clone())
}

/// The keys and the entries of a dictionary of text, if it has no nulls and no more entries than cells.
pub(crate) fn as_coded_text(array: &ArrayRef) -> Option<(&[i32], Vec<&str>)> {
    let coded = array.as_dictionary_opt::<Int32Type>()?;
    let entries =
        Some(coded.values()).filter(|entries| entries.len() <= coded.len() && coded.logical_null_count() == 0)?;
    let entries = match entries.data_type() {
        DataType::Utf8 => entries.as_string::<i32>().iter().map(Option::unwrap_or_default).collect(),
        DataType::LargeUtf8 => entries.as_string::<i64>().iter().map(Option::unwrap_or_default).collect(),
        _ => return None,
    };
    Some((coded.keys().values(), entries))
}

/// Calls `visit` with each cell of a [`plain`] array as text, a null as the empty text, until it fails.
pub(crate) fn for_each_text(
    array: &ArrayRef,
    mut visit: impl FnMut(usize, &str) -> Result<(), String>,
) -> Result<(), BadCell> {
    let mut visit = |(index, cell): (usize, Option<&str>)| {
        visit(index, cell.unwrap_or("")).map_err(|problem| BadCell { index: Some(index), problem })
    };
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().iter().enumerate().try_for_each(&mut visit),
        DataType::Utf8View => array.as_string_view().iter().enumerate().try_for_each(&mut visit),
        _ => texts(array)?.iter().enumerate().try_for_each(&mut visit),
    }
}
