//! Numbers that writers put in place of a missing measurement. `docs/inputs.md` states each rule.

use std::ops::{Range, RangeInclusive};

use crate::{DropReason, MAX_SPAN_DAYS};

/// The years 1900 to 2100.
pub const SURVEY_MJD: Range<f64> = 15_020.0..88_069.0;
/// The Julian date of MJD 0.
pub const JD_OF_MJD_ZERO: f64 = 2_400_000.5;
/// A time such as 0 is a placeholder only if it is at least this many days before all others.
const SENTINEL_GAP: f64 = 1000.0;

/// No placeholder has such an error, so most observations need no further test.
pub(crate) fn is_usual_error(error: f64) -> bool {
    error > 0.0 && error < 9.0
}

pub(crate) fn of_magnitude(time: f64, value: f64, error: f64, sentinel: f64) -> Option<DropReason> {
    if is_padding(time, value, error) {
        return Some(DropReason::Padding);
    }
    let is_placeholder = error.is_finite() && error.abs() >= sentinel || is_nines(error) && error != 9.0;
    is_placeholder.then_some(DropReason::SentinelError)
}

/// -999 can be a real flux. It is a placeholder only if its error is missing, not positive, or the same number.
pub(crate) fn of_flux(time: f64, value: f64, error: Option<f64>) -> Option<DropReason> {
    let Some(error) = error else { return (value <= -999.0 && is_nines(value)).then_some(DropReason::SentinelFlux) };
    if is_padding(time, value, error) {
        return Some(DropReason::Padding);
    }
    let lacks_error = error.is_nan() || error <= 0.0;
    // Whole counts of 99 or 999 can equal their error by chance.
    let repeats = error == value.abs() && (error >= 9999.0 || error > 99.0 && error.fract() != 0.0);
    if (value <= -99.0 && lacks_error || repeats) && is_nines(value) {
        return Some(DropReason::SentinelFlux);
    }
    (error < 0.0 && is_nines(error)).then_some(DropReason::SentinelError)
}

/// Finds placeholders such as a 0 among dates, and strays far from all other times, in order. `times` gives each
/// observation's index, its time as it was written, and that time in days.
pub fn bad_times(times: impl Iterator<Item = (usize, f64, f64)> + Clone) -> Vec<(usize, DropReason)> {
    let dates = times.clone().filter(|&(_, written, _)| !is_sentinel_time(written)).map(|(.., day)| day);
    let (first, last) = dates.fold((f64::NAN, f64::NAN), |(first, last), day| (day.min(first), day.max(last)));
    let are_dates = SURVEY_MJD.contains(&first) || SURVEY_MJD.contains(&(first - JD_OF_MJD_ZERO));
    let is_placeholder = |&(_, written, day): &(usize, f64, f64)| {
        are_dates && is_sentinel_time(written) && first - day > SENTINEL_GAP.max(last - first)
    };
    let usual = usual_days(times.clone().filter(|time| !is_placeholder(time)).map(|(.., day)| day));
    let reason = |time: &(usize, f64, f64)| match &usual {
        _ if is_placeholder(time) => Some(DropReason::SentinelTime),
        Some(usual) if !usual.contains(&time.2) => Some(DropReason::StrayTime),
        _ => None,
    };
    times.filter_map(|time| Some((time.0, reason(&time)?))).collect()
}

/// If only a few times make the span too long for days, the range of the others. Times in seconds have no such gap.
fn usual_days(days: impl Iterator<Item = f64> + Clone) -> Option<RangeInclusive<f64>> {
    let (first, last) = days.clone().fold((f64::NAN, f64::NAN), |(first, last), day| (day.min(first), day.max(last)));
    if last - first <= MAX_SPAN_DAYS {
        return None;
    }
    let mut days: Vec<_> = days.collect();
    days.sort_by(f64::total_cmp);
    let median = *days.get(days.len() / 2)?;
    let (near, far): (Vec<f64>, Vec<f64>) = days.iter().partition(|day| (*day - median).abs() <= MAX_SPAN_DAYS / 2.0);
    let gap = far.iter().map(|day| (day - median).abs()).fold(f64::INFINITY, f64::min);
    let usual = near[0]..=near[near.len() - 1];
    let are_few = far.len() < near.len() && far.len() <= (days.len() / 10).max(1);
    (are_few && gap > 4.0 * (usual.end() - usual.start())).then_some(usual)
}

fn is_padding(time: f64, value: f64, error: f64) -> bool {
    error == 0.0 && value == 0.0 && is_sentinel_time(time)
}

/// Whether writers use this number for a missing time. A relative time can have the same value.
fn is_sentinel_time(time: f64) -> bool {
    time <= 0.0 && (time == 0.0 || time == -1.0 || is_nines(time))
}

/// Whether a number is written with nines alone, as -99, 9.999 and 99.9 are, in float32 or float64.
fn is_nines(number: f64) -> bool {
    let size = number.abs();
    if !(9.0..1e12).contains(&size) {
        return false;
    }
    let next_power = 10f64.powf(size.log10().ceil());
    [1.0, 0.1, 0.01, 0.001, 0.0001].iter().any(|short| {
        size == next_power - short || {
            // A float32 of over 7 digits is a power of ten.
            let nines = (next_power - short) as f32;
            size as f32 == nines && f64::from(nines) != next_power
        }
    })
}
