//! The rules that need a whole object: stray times, repeated alerts, and folding.

use std::collections::HashSet;

use lcembed_curves::Brightness;

use crate::ReadOptions;
use crate::error::{Fault, Parsed};
use crate::extract::meaning::{STRAY_TIME, stray_times};
use crate::extract::{Dictionary, Object, Point};

pub(super) fn drop_stray_times(points: &mut [Point], dictionary: &mut Dictionary, options: &ReadOptions) -> Parsed<()> {
    if !dictionary.has_low_times || !points.iter().any(|point| point.stored_time <= 0.0) {
        return Ok(());
    }
    for index in stray_times(points) {
        if options.strict {
            return Err(Fault::strict(STRAY_TIME));
        }
        points[index].drop_reason = dictionary.drop_reason(STRAY_TIME);
    }
    Ok(())
}

/// Alerts repeat their history: of observations with one time and band, the first stays.
pub(super) fn drop_repeats(points: &mut [Point], dictionary: &mut Dictionary, options: &ReadOptions) -> Parsed<()> {
    const REASON: &str = "repeat of an earlier alert";
    if !dictionary.units.iter().any(|unit| unit.drops_repeats) {
        return Ok(());
    }
    let (reason, mut seen) = (dictionary.drop_reason(REASON), HashSet::new());
    for point in points.iter_mut().filter(|point| point.is_observation()) {
        // A flag on the first copy holds for all; a first copy that is unusable or unwanted hides none.
        let is_measured = point.is_kept() || dictionary.reason(point.drop_reason).is_quality_cut;
        let name = &dictionary.bands[usize::from(point.band)].name;
        if is_measured
            && dictionary.units[usize::from(point.unit)].drops_repeats
            && !seen.insert((point.mjd.to_bits(), name))
        {
            if options.strict {
                return Err(Fault::strict(REASON));
            }
            point.drop_reason = reason;
        }
    }
    Ok(())
}

pub(super) fn folds(options: &ReadOptions) -> bool {
    options.fold.is_some() || options.periods.is_some()
}

/// Settles an object's period. To be folded it needs one, or else all its observations are dropped.
pub(super) fn settle_period(
    object: &mut Object,
    points: &mut [Point],
    dictionary: &mut Dictionary,
    options: &ReadOptions,
) -> Parsed<()> {
    const REASON: &str = "no period to fold by";
    if let Some(periods) = &options.periods {
        object.period = periods.get(&*object.id.text()).copied();
    }
    object.period = object.period.filter(|period| period.is_finite() && *period > 0.0);
    if object.period.is_none() && folds(options) {
        if options.strict {
            return Err(Fault::strict(REASON));
        }
        let reason = dictionary.drop_reason(REASON);
        points.iter_mut().filter(|point| point.is_kept()).for_each(|point| point.drop_reason = reason);
    }
    Ok(())
}

/// Turns times into days since phase zero. That is the brightest point, so that like stars give like sequences.
pub fn fold_times(times: &mut [f64], values: &[f64], brightness: Brightness, period: f64) {
    let sign = if brightness == Brightness::Magnitude { 1.0 } else { -1.0 };
    let points = values.iter().zip(&*times).map(|(value, time)| (sign * value, *time));
    let Some((_, origin)) = points.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))) else { return };
    times.iter_mut().for_each(|time| *time = (*time - origin).rem_euclid(period));
}
