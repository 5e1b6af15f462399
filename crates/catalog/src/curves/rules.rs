//! The rules that need a whole object: stray times and repeated alerts.

use std::collections::HashSet;

use lcembed_curves::bad_times;

use crate::ReadOptions;
use crate::error::{Fault, Parsed};
use crate::extract::{Dictionary, Point};

pub(super) fn drop_stray_times(points: &mut [Point], dictionary: &mut Dictionary, options: &ReadOptions) -> Parsed<()> {
    if !dictionary.has_low_times || !points.iter().any(|point| point.stored_time <= 0.0) {
        return Ok(());
    }
    let kept = points.iter().enumerate().filter(|(_, point)| point.is_kept());
    for (index, reason) in bad_times(kept.map(|(index, point)| (index, point.stored_time, point.mjd))) {
        if options.strict {
            return Err(Fault::strict(reason.name()));
        }
        points[index].drop_reason = dictionary.drop_reason(reason.name());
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
