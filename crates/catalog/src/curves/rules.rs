//! The rules that need a whole object: stray times and repeated alerts.

use std::collections::{BTreeMap, HashSet};

use lcembed_curves::{MAX_SPAN_DAYS, bad_times};

use crate::error::{Fault, Parsed};
use crate::extract::{Dictionary, Point};
use crate::{Error, ReadOptions};

/// No date is this many days from any origin in use, but a count of seconds soon is.
const LATEST_DAY: f64 = 1e7;

/// Drops placeholders and strays. If the times still cannot be days, drops all of them and returns why.
pub(super) fn drop_bad_times(
    points: &mut [Point],
    dictionary: &mut Dictionary,
    options: &ReadOptions,
) -> Parsed<Option<Fault>> {
    if !dictionary.has_odd_times {
        return Ok(None);
    }
    let kept = points.iter().enumerate().filter(|(_, point)| point.is_kept());
    for (index, reason) in bad_times(kept.map(|(index, point)| (index, point.stored_time, point.mjd))) {
        if options.strict {
            return Err(Fault::strict(reason.name()));
        }
        points[index].drop_reason = dictionary.drop_reason(reason.name());
    }
    let (kept, by_time) =
        (points.iter().filter(|point| point.is_kept()), |a: &&Point, b: &&Point| a.mjd.total_cmp(&b.mjd));
    let Some((first, last)) = kept.clone().min_by(by_time).zip(kept.max_by(by_time)) else { return Ok(None) };
    let problem = match last.mjd - first.mjd {
        span if span > MAX_SPAN_DAYS => format!("over {MAX_SPAN_DAYS} days"),
        _ if first.mjd.abs() > LATEST_DAY => "and no date is that many days".to_owned(),
        _ => return Ok(None),
    };
    let fault = Fault::new(format!(
        "its times run from {} to {}, {problem}; if they are not days, give ‹time_unit› (s, min, h), else correct them",
        first.stored_time, last.stored_time
    ));
    if options.strict {
        return Err(fault);
    }
    let reason = dictionary.drop_reason("times that cannot be days");
    points.iter_mut().filter(|point| point.is_kept()).for_each(|point| point.drop_reason = reason);
    Ok(Some(fault))
}

/// Tells a few bad objects, which only lose their points, from a file whose times are not days, which is an error.
#[derive(Default)]
pub(super) struct TimeUnitCheck {
    /// By input: the objects whose times can be days.
    good: Vec<u64>,
    /// By input: how many cannot, and the error for the first.
    bad: BTreeMap<usize, (u64, Error)>,
}

impl TimeUnitCheck {
    /// So many bad objects are enough to judge a file before its end.
    const ENOUGH: u64 = 100;

    pub fn see_good(&mut self, input: usize) {
        self.good.resize(self.good.len().max(input + 1), 0);
        self.good[input] += 1;
    }

    pub fn see_bad(&mut self, input: usize, error: Error) -> Result<(), Error> {
        let (count, _) = self.bad.entry(input).or_insert((0, error));
        *count += 1;
        if *count == Self::ENOUGH { self.check(input) } else { Ok(()) }
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        Vec::from_iter(self.bad.keys().copied()).into_iter().try_for_each(|input| self.check(input))
    }

    fn check(&mut self, input: usize) -> Result<(), Error> {
        let is_wrong = self.bad[&input].0 > self.good.get(input).copied().unwrap_or(0);
        is_wrong.then(|| self.bad.remove(&input)).flatten().map_or(Ok(()), |(_, error)| Err(error))
    }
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
