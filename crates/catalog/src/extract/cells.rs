//! Arrow arrays of any type as numbers, times and text.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, LargeStringArray};
use arrow_cast::parse::string_to_datetime;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use chrono::{NaiveDateTime, Utc};

use crate::error::quoted;

/// A cell, or with no index a whole column, that is not what it must be.
pub(crate) struct BadCell {
    pub index: Option<usize>,
    pub problem: String,
}

impl From<ArrowError> for BadCell {
    fn from(error: ArrowError) -> Self {
        Self { index: None, problem: format!("it cannot be read ({error}); name another column") }
    }
}

pub(super) type Cells<T> = Result<Vec<T>, BadCell>;

/// The NaN that stands for a limit such as `>13.6`.
const LIMIT: f64 = f64::from_bits(0x7ff8_0000_4c49_4d54);
const MJD_OF_UNIX_EPOCH: f64 = 40_587.0;

pub(super) fn is_limit(value: f64) -> bool {
    value.to_bits() == LIMIT.to_bits()
}

pub(crate) fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 12] = ["", "nan", "na", "n/a", "null", "none", "--", "-", "#n/a", "<na>", "nat", "\\n"];
    cell.len() <= 4 && WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether a cell starts as a number or a date does.
pub(crate) fn looks_numeric(cell: &str) -> bool {
    let digits = cell.trim_start_matches(['+', '-', '−', '.', '<', '>', ' ']);
    digits.starts_with(|letter: char| letter.is_ascii_digit())
        && digits.chars().all(|letter| letter.is_ascii_digit() || ".,+-eEdDTZ:/ Nan".contains(letter))
}

pub(crate) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Dictionaries are looked up, and text of any kind becomes one kind.
pub(super) fn plain(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Dictionary(_, values) => plain(&cast(array, values)?),
        DataType::FixedSizeBinary(16) => {
            let cells = array.as_fixed_size_binary().iter().map(|cell| cell.map(text_or_uuid));
            Ok(std::sync::Arc::new(cells.collect::<LargeStringArray>()))
        }
        DataType::FixedSizeBinary(_) => plain(&cast(array, &DataType::LargeBinary)?),
        DataType::Utf8 | DataType::Utf8View | DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            cast(array, &DataType::LargeUtf8)
        }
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

/// The decimal marks that a file may use, and has used. It must keep to one: `12,984` may be thousands.
#[derive(Default)]
pub(super) struct DecimalMarks {
    pub allows_comma: bool,
    has_comma: bool,
    has_point: bool,
}

impl DecimalMarks {
    fn parse(&mut self, cell: &str) -> Result<f64, String> {
        let value = match cell.parse() {
            Ok(value) => value,
            Err(_) => self.parse_unusual(cell.trim())?,
        };
        if self.allows_comma {
            self.has_point = self.has_point || cell.contains('.');
            if self.has_point && self.has_comma {
                return Err(format!(
                    "{} mixes decimal commas and points with earlier cells; write one mark, and no thousands separators",
                    quoted(cell)
                ));
            }
        }
        Ok(value)
    }

    fn parse_unusual(&mut self, cell: &str) -> Result<f64, String> {
        if is_missing(cell) {
            return Ok(f64::NAN);
        }
        let number = cell.trim_start_matches(['<', '>']);
        // A typeset minus, and Fortran's exponent.
        let mut spelt = number.trim_start().replace('−', "-").replace(['D', 'd'], "e");
        if self.allows_comma && !spelt.contains('.') {
            spelt = spelt.replacen(',', ".", 1);
        }
        let Ok(value) = spelt.parse() else {
            let advice = if cell.contains(',') {
                "write it with a decimal point and no thousands separator"
            } else {
                "correct it or leave the cell empty"
            };
            return Err(format!("{} is not a number; {advice}", quoted(cell)));
        };
        self.has_comma |= cell.contains(',');
        Ok(if number.len() < cell.len() { LIMIT } else { value })
    }
}

fn parse_each<T>(array: &ArrayRef, mut parse: impl FnMut(&str) -> Result<T, String>) -> Cells<T> {
    let mut values = Vec::with_capacity(array.len());
    for (index, cell) in array.as_string::<i64>().iter().enumerate() {
        values.push(parse(cell.unwrap_or("")).map_err(|problem| BadCell { index: Some(index), problem })?);
    }
    Ok(values)
}

/// Nulls become NaN.
pub(super) fn numbers(array: &ArrayRef, marks: &mut DecimalMarks) -> Cells<f64> {
    let array = plain(array)?;
    match array.data_type() {
        DataType::LargeUtf8 => parse_each(&array, |cell| marks.parse(cell)),
        kind if kind.is_numeric() || kind.is_null() => {
            let reals = cast(&array, &DataType::Float64)?;
            let reals = reals.as_primitive::<Float64Type>();
            let has_nulls = reals.null_count() > 0;
            Ok(if has_nulls {
                reals.iter().map(|value| value.unwrap_or(f64::NAN)).collect()
            } else {
                reals.values().to_vec()
            })
        }
        other => {
            Err(BadCell { index: None, problem: format!("it has the type {other}, not numbers; name another column") })
        }
    }
}

/// The MJD of an ISO date.
pub(crate) fn parse_date(cell: &str) -> Option<f64> {
    let cell = cell.trim();
    let in_full = string_to_datetime(&Utc, cell.strip_suffix(" UTC").unwrap_or(cell)).ok();
    let to_the_minute = |form| NaiveDateTime::parse_from_str(cell, form).ok().map(|time| time.and_utc());
    let time = in_full.or_else(|| ["%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M"].into_iter().find_map(to_the_minute))?;
    Some((time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) * 1e-9) / 86_400.0 + MJD_OF_UNIX_EPOCH)
}

/// The times as stored, and as MJD. Dates are MJD in both.
pub(super) fn times(array: &ArrayRef, marks: &mut DecimalMarks, to_mjd: impl Fn(f64) -> f64) -> Cells<(f64, f64)> {
    let array = plain(array)?;
    let per_day = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 86_400.0,
        TimeUnit::Millisecond => 86_400e3,
        TimeUnit::Microsecond => 86_400e6,
        TimeUnit::Nanosecond => 86_400e9,
    };
    let (per_day, origin) = match array.data_type() {
        DataType::Timestamp(unit, _) => (per_day(unit), MJD_OF_UNIX_EPOCH),
        DataType::Date32 => (1.0, MJD_OF_UNIX_EPOCH),
        DataType::Date64 => (86_400e3, MJD_OF_UNIX_EPOCH),
        DataType::Duration(unit) => (per_day(unit), 0.0),
        DataType::LargeUtf8 => {
            return parse_each(&array, |cell| {
                let date = match cell.as_bytes() {
                    [_, _, _, _, b'-', ..] => parse_date(cell),
                    [_, _, _, _, b':', ..] | [b'J' | b'B', ..] => crate::units::spelt_epoch(cell),
                    _ => None,
                };
                date.map(|mjd| Ok((mjd, mjd))).unwrap_or_else(|| {
                    let time = marks.parse(cell).map_err(|problem| match cell.contains(',') {
                        true => problem,
                        false => format!(
                            "{} is neither a number nor an ISO date; write dates as 2020-02-01T12:00:00",
                            quoted(cell)
                        ),
                    })?;
                    Ok((time, to_mjd(time)))
                })
            });
        }
        _ => return Ok(numbers(&array, marks)?.into_iter().map(|time| (time, to_mjd(time))).collect()),
    };
    let ticks = cast(&array, &DataType::Int64)?;
    let days = ticks
        .as_primitive::<Int64Type>()
        .iter()
        .map(|ticks| ticks.map_or(f64::NAN, |ticks| ticks as f64 / per_day + origin));
    Ok(days.map(|mjd| (mjd, mjd)).collect())
}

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

/// `test` of each cell; false for a null.
pub(crate) fn exact_numbers(array: &ArrayRef, allows_comma: bool, test: impl Fn(Number) -> bool) -> Cells<bool> {
    let array = plain(array)?;
    let mut marks = DecimalMarks { allows_comma, ..DecimalMarks::default() };
    let whole = |value: Option<i128>| value.is_some_and(|value| test(Number::Whole(value)));
    match array.data_type() {
        DataType::LargeUtf8 => parse_each(&array, |cell| {
            Ok(test(Number::parse(cell.trim()).map_or_else(|| marks.parse(cell).map(Number::Real), Ok)?))
        }),
        DataType::UInt64 => {
            Ok(array.as_primitive::<UInt64Type>().iter().map(|value| whole(value.map(i128::from))).collect())
        }
        kind if kind.is_integer() || *kind == DataType::Boolean => {
            let values = cast(&array, &DataType::Int64)?;
            Ok(values.as_primitive::<Int64Type>().iter().map(|value| whole(value.map(i128::from))).collect())
        }
        _ => Ok(numbers(&array, &mut marks)?.into_iter().map(|value| test(Number::Real(value))).collect()),
    }
}
