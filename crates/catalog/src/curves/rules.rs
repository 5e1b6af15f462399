//! The rules that need a whole object: repeated alerts, and folding.

use std::collections::HashSet;

use lcembed_curves::Brightness;

use crate::ReadOptions;
use crate::error::{Fault, Parsed, quoted};
use crate::extract::{Dictionary, Object, Point};

/// Alerts repeat their history: of observations with one time and band, the first stays.
pub(super) fn drop_repeats(points: &mut [Point], dictionary: &mut Dictionary, options: &ReadOptions) -> Parsed<()> {
    const REASON: &str = "repeat of an earlier alert";
    if !dictionary.units.iter().any(|unit| unit.drops_repeats) {
        return Ok(());
    }
    let (fate, mut seen) = (dictionary.fate(REASON), HashSet::new());
    for point in points.iter_mut().filter(|point| point.fate != Point::PLACEHOLDER) {
        // A flag on the first copy holds for all; a first copy that is unusable or unwanted hides none.
        let is_measured = point.fate == Point::KEPT || dictionary.flagged.contains(&point.fate);
        let name = &dictionary.bands[usize::from(point.band)].name;
        if is_measured
            && dictionary.units[usize::from(point.unit)].drops_repeats
            && !seen.insert((point.mjd.to_bits(), name))
        {
            if options.strict {
                return Err(Fault::strict(REASON));
            }
            point.fate = fate;
        }
    }
    Ok(())
}

/// The period to fold by. An object without one has no phases, so all its observations are dropped.
pub(super) fn period(object: &mut Object, dictionary: &mut Dictionary, options: &ReadOptions) -> Parsed<Option<f64>> {
    const REASON: &str = "no period to fold by";
    let Some(name) = &options.fold else { return Ok(None) };
    let parse = |text: &str| {
        text.parse()
            .map_err(|_| Fault::new(format!("the period {} in `{name}` is not a number; correct it", quoted(text))))
    };
    let period: Option<f64> = object.fields.last().and_then(Option::as_deref).map(parse).transpose()?;
    let period = period.filter(|period| period.is_finite() && *period > 0.0);
    if period.is_none() {
        if options.strict {
            return Err(Fault::strict(REASON));
        }
        let fate = dictionary.fate(REASON);
        object.points.iter_mut().filter(|point| point.fate == Point::KEPT).for_each(|point| point.fate = fate);
    }
    Ok(period)
}

/// Turns times into days since phase zero. That is the brightest point, so that like stars give like sequences.
pub(super) fn fold(times: &mut [f64], values: &[f64], brightness: Brightness, period: f64) {
    let sign = if brightness == Brightness::Magnitude { 1.0 } else { -1.0 };
    let points = values.iter().zip(&*times).map(|(value, time)| (sign * value, *time));
    let Some((_, origin)) = points.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))) else { return };
    times.iter_mut().for_each(|time| *time = (*time - origin).rem_euclid(period));
}
