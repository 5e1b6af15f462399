//! Cells as times: numbers of any unit, or dates.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_buffer::ScalarBuffer;
use arrow_cast::parse::string_to_datetime;
use arrow_schema::{DataType, TimeUnit};
use chrono::{NaiveDateTime, Utc};

use super::{BadCell, DecimalMarks, cast, for_each_text, numbers, plain};
use crate::error::quoted;
use crate::units::{MJD_OF_1970, parse_epoch};

/// One time for each cell, as stored and as MJD. Dates are MJD in both.
pub(crate) struct Times {
    pub stored: ScalarBuffer<f64>,
    pub mjd: ScalarBuffer<f64>,
}

/// The MJD of an ISO date.
pub(crate) fn parse_date(cell: &str) -> Option<f64> {
    let cell = cell.trim();
    let in_full = string_to_datetime(&Utc, cell.strip_suffix(" UTC").unwrap_or(cell)).ok();
    let to_the_minute = |form| NaiveDateTime::parse_from_str(cell, form).ok().map(|time| time.and_utc());
    let time = in_full.or_else(|| ["%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M"].into_iter().find_map(to_the_minute))?;
    Some((time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) * 1e-9) / 86_400.0 + MJD_OF_1970)
}

fn parse_times(
    array: &ArrayRef,
    marks: &mut DecimalMarks,
    to_mjds: impl Fn(&[f64]) -> Vec<f64>,
) -> Result<Times, BadCell> {
    let (mut stored, mut dates) = (Vec::with_capacity(array.len()), Vec::new());
    for_each_text(array, |index, cell| {
        let date = match cell.as_bytes() {
            [_, _, _, _, b'-', ..] => parse_date(cell),
            [_, _, _, _, b':', ..] | [b'J' | b'B', ..] => parse_epoch(cell),
            _ => None,
        };
        let time = match date.map_or_else(|| marks.parse(cell).map(|parsed| parsed.or_nan()), Ok) {
            Ok(time) => time,
            Err(problem) if cell.contains(',') || marks.are_mixed() => return Err(problem),
            Err(_) => {
                let cell = quoted(cell);
                return Err(format!("{cell} is neither a number nor an ISO date; write dates as 2020-02-01T12:00:00"));
            }
        };
        stored.push(time);
        dates.extend(date.map(|_| index));
        Ok(())
    })?;
    let mut mjd = to_mjds(&stored);
    dates.into_iter().for_each(|index| mjd[index] = stored[index]);
    Ok(Times { stored: stored.into(), mjd: mjd.into() })
}

pub(crate) fn ticks_per_day(unit: &TimeUnit) -> f64 {
    match unit {
        TimeUnit::Second => 86_400.0,
        TimeUnit::Millisecond => 86_400e3,
        TimeUnit::Microsecond => 86_400e6,
        TimeUnit::Nanosecond => 86_400e9,
    }
}

pub(crate) fn times(
    array: &ArrayRef,
    marks: &mut DecimalMarks,
    to_mjds: impl Fn(&[f64]) -> Vec<f64>,
) -> Result<Times, BadCell> {
    let array = plain(array)?;
    let (per_day, origin) = match array.data_type() {
        DataType::Timestamp(unit, _) => (ticks_per_day(unit), MJD_OF_1970),
        DataType::Date32 => (1.0, MJD_OF_1970),
        DataType::Date64 => (86_400e3, MJD_OF_1970),
        DataType::Duration(unit) => (ticks_per_day(unit), 0.0),
        kind if kind.is_string() => return parse_times(&array, marks, to_mjds),
        _ => {
            let stored = numbers(&array, marks)?.values;
            return Ok(Times { mjd: to_mjds(&stored).into(), stored });
        }
    };
    let ticks = cast(&array, &DataType::Int64)?;
    let days = |ticks: Option<i64>| ticks.map_or(f64::NAN, |ticks| ticks as f64 / per_day + origin);
    let mjd: ScalarBuffer<f64> = ticks.as_primitive::<Int64Type>().iter().map(days).collect();
    Ok(Times { stored: mjd.clone(), mjd })
}
