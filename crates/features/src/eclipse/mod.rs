//! The search for eclipses and transits that are too narrow for a few harmonics.

mod boxes;
mod dips;
mod harmonic_sum;
mod profile;

use self::boxes::{Boxes, Folder};
use self::dips::Dips;
use self::harmonic_sum::{Candidate, candidates};
use self::profile::{Depth, Ephemeris};
use crate::cycle::Cycle;
use crate::joined::Joined;
use crate::sampling::nyquist_frequency;
use crate::search::Scope;
use crate::statistics::{best_by, median, phase_of};

/// The candidates whose multiples are tried, and whose frequency is refined.
const FINALISTS: usize = 3;
/// In cycles a day. A faster eclipse would be shorter than a visit.
const HIGHEST_FREQUENCY: f64 = 15.0;
/// The candidates that are folded at all.
const CANDIDATES: usize = 40;
/// The least logarithm of the odds; and the least for dips that could be outliers or systematic errors.
const LEAST_ODDS: [f64; 2] = [4.0, 8.0];
/// In magnitudes.
const SHALLOW: f64 = 0.1;
/// Eclipses that fill more of the cycle than this are left to the smooth cycle.
const LARGEST_SHARE: f64 = 0.4;

/// Eclipses or transits.
#[derive(Clone, Debug)]
pub(crate) struct Eclipses {
    pub period: f64,
    /// The logarithm of the odds against dips at random times.
    pub odds: f64,
    /// The middle of a primary eclipse, in days since the first point.
    pub time: f64,
    pub primary: Eclipse,
    pub secondary: Option<Eclipse>,
}

impl Eclipses {
    /// Whether `cycle` keeps in step with them over `span` days.
    pub fn has_harmonic(&self, cycle: &Cycle, span: f64) -> bool {
        let harmonic = cycle.frequency * self.period;
        harmonic > 0.5 && (harmonic - harmonic.round()).abs() * span / self.period < 1.0
    }

    /// The share of the period that is spent in eclipse.
    pub fn share_of_cycle(&self) -> f64 {
        self.primary.width + self.secondary.map_or(0.0, |secondary| secondary.width)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Eclipse {
    /// In the units of the bands.
    pub depth: f64,
    /// From first to last contact, as a share of the period.
    pub width: f64,
    /// In cycles after the primary.
    pub phase: f64,
}

/// The best eclipses, if the curve has dips and they repeat.
///
/// `systematic` is the part of each value that is the survey's. `cycle` is the best smooth cycle, which may be the
/// eclipses' fundamental or one of its harmonics.
pub(crate) fn find(
    scope: &Scope,
    joined: &Joined,
    systematic: &[f64],
    cycle: Option<&Cycle>,
    given_period: Option<f64>,
) -> Option<Eclipses> {
    // Bright outliers must not hide the dips of a star that has nothing else to show.
    let significant = cycle.filter(|cycle| cycle.is_significant());
    let ratio = if significant.is_some() { 1.0 } else { 0.3 };
    let dips = Dips::new(joined, systematic).filter(|dips| dips.are_present(ratio))?;
    // Visits at even steps cannot show an eclipse that repeats within a few of them.
    let times = Vec::from_iter(dips.visits.iter().map(|visit| visit.time));
    let nyquist = nyquist_frequency(&times).unwrap_or(f64::INFINITY);
    let frequencies = *scope.frequencies.start()..=scope.frequencies.end().min(nyquist / 2.0).min(HIGHEST_FREQUENCY);
    let scope = &Scope { frequencies, reach: nyquist.min(25.0), ..*scope };

    let mut folder = Folder::new(&dips.visits);
    let mut found = match given_period {
        Some(period) => [64, 256, 1024].into_iter().filter_map(|bins| folder.fold(1.0 / period, bins)).collect(),
        None => search(scope, &dips, &mut folder, cycle),
    };
    found.sort_by(|a, b| b.odds.total_cmp(&a.odds));
    let checked = found.iter().take(FINALISTS + 1).map(|boxes| boxes.judged_by_cycle(&dips.visits));
    let (boxes, odds) = best_by(checked.filter(|(_, odds)| *odds > LEAST_ODDS[0]), |(boxes, odds)| boxes.odds + odds)?;

    let magnitudes_per_unit = joined.spread_in_magnitudes.map(|spread| spread / joined.spread);
    let ephemeris = match given_period {
        Some(_) => Ephemeris::fit(&boxes, &dips.points),
        None => orbit(scope, &dips, &boxes, magnitudes_per_unit),
    };
    let found = describe(&ephemeris, &dips, odds);
    let is_shallow = magnitudes_per_unit.is_none_or(|unit| found.primary.depth * unit < SHALLOW);
    let is_supported = given_period.is_some()
        || significant.is_some_and(|cycle| found.has_harmonic(cycle, folder.span()))
        || dips.are_confirmed() && !(is_shallow && scope.sampling.is_nightly());
    let is_doubtful = !is_supported && odds.midpoint(boxes.odds) < LEAST_ODDS[1];
    // A star that varies as much between its minima as in them is a smooth cycle.
    let scatter = median(dips.visits.iter().map(|visit| visit.error));
    let is_smooth = cycle.is_some_and(Cycle::fits_closely) && found.primary.depth < 4.0 * scatter;
    (found.share_of_cycle() < LARGEST_SHARE && !is_doubtful && !is_smooth).then_some(found)
}

/// The boxes at the likeliest frequencies, and at their simple multiples.
fn search(scope: &Scope, dips: &Dips, folder: &mut Folder, cycle: Option<&Cycle>) -> Vec<Boxes> {
    let mut candidates =
        if cycle.is_some_and(Cycle::fits_closely) { Vec::new() } else { candidates(scope, &dips.visits) };
    candidates.truncate(CANDIDATES);
    candidates.extend(cycle.map(|cycle| Candidate::new(cycle.frequency, 8)));

    // The two eclipses of an eccentric orbit can put most of their power in its second harmonic.
    let mut found = Vec::new();
    for candidate in candidates {
        for divisor in [1, 2] {
            let bins = (4 * candidate.harmonics * divisor).clamp(32, 256);
            found.extend(best_near(scope, folder, candidate.frequency / divisor as f64, bins, 1));
        }
    }
    found.sort_by(|a, b| b.odds.total_cmp(&a.odds));
    let mut finalists: Vec<Boxes> = Vec::new();
    for boxes in found {
        let is_new = |other: &Boxes| (other.frequency - boxes.frequency).abs() * folder.span() > 0.5;
        if finalists.len() < FINALISTS && finalists.iter().all(is_new) {
            finalists.push(boxes);
        }
    }
    let ratios = [1.0, 2.0, 3.0, 0.5, 1.5, 1.0 / 3.0, 2.0 / 3.0, 0.25, 0.2];
    let related = finalists.iter().flat_map(|boxes| ratios.map(|ratio| (boxes, ratio)));
    let refined = related.filter_map(|(boxes, ratio)| {
        let bins = ((5.0 / (boxes.first.width * ratio)) as usize).clamp(64, 1024).next_power_of_two();
        best_near(scope, folder, boxes.frequency * ratio, bins, 3)
    });
    refined.collect()
}

/// The best boxes within `steps` of `centre`, where a step moves the last cycle by two bins.
fn best_near(scope: &Scope, folder: &mut Folder, centre: f64, bins: usize, steps: i32) -> Option<Boxes> {
    let step = 2.0 / (bins as f64 * folder.span());
    let frequencies = (-steps..=steps).map(|offset| centre + f64::from(offset) * step);
    let allowed = frequencies.filter(|&frequency| {
        scope.frequencies.contains(&frequency)
            && !scope.sampling.is_own(frequency)
            && !scope.sampling.is_own(2.0 * frequency)
    });
    best_by(allowed.filter_map(|frequency| folder.fold(frequency, bins)), |boxes| boxes.odds)
}

/// The eclipses over one whole orbit, which may be half or twice the period of `boxes`.
fn orbit(scope: &Scope, dips: &Dips, boxes: &Boxes, magnitudes_per_unit: Option<f64>) -> Ephemeris {
    // Two boxes that lie opposite may be one eclipse at half the period, so they are fitted as one to begin with.
    let single = boxes.as_one_box().filter(|single| scope.frequencies.contains(&single.frequency));
    let ephemeris = Ephemeris::fit(single.as_ref().unwrap_or(boxes), &dips.points);
    if ephemeris.profiles.len() > 1 || !scope.frequencies.contains(&(ephemeris.frequency / 2.0)) {
        return ephemeris;
    }
    let doubled = ephemeris.doubled();
    if let [odd, even] = doubled.depths(&dips.points)[..]
        && !differ(odd, even)
    {
        if let Some(both) = ephemeris.with_faint_secondary(&dips.points) {
            return both;
        }
        if !could_be_twins(odd.value.midpoint(even.value), magnitudes_per_unit) {
            return ephemeris;
        }
    }
    if single.is_some() { Ephemeris::fit(boxes, &dips.points) } else { doubled }
}

fn describe(ephemeris: &Ephemeris, dips: &Dips, odds: f64) -> Eclipses {
    let mut found = Vec::from_iter(ephemeris.profiles.iter().zip(ephemeris.depths(&dips.points)));
    found.sort_by(|a, b| b.1.value.total_cmp(&a.1.value));
    let start = found[0].0.window.centre;
    let mut eclipses = found.iter().map(|(profile, depth)| Eclipse {
        depth: depth.value,
        width: profile.duration(),
        phase: phase_of(profile.window.centre - start),
    });
    let (primary, period) = (eclipses.next().expect("there is a first box"), 1.0 / ephemeris.frequency);
    Eclipses { period, odds, time: phase_of(start) * period, primary, secondary: eclipses.next() }
}

/// Whether the odd and even eclipses of a single series have different depths.
fn differ(odd: Depth, even: Depth) -> bool {
    let (depth, difference) = (odd.value.midpoint(even.value), (odd.value - even.value).abs());
    difference > 4.0 * odd.error.hypot(even.error) && difference > 0.1 * depth
}

/// Whether a series of equal eclipses is that of two equal stars.
fn could_be_twins(depth: f64, magnitudes_per_unit: Option<f64>) -> bool {
    // Equal eclipses take at most half the light, 0.75 mag. Shallow ones are a planet's or a small star's, whose
    // secondary is too faint to see. In between, the secondary would show if it were not these eclipses themselves.
    let twins = SHALLOW..0.8;
    magnitudes_per_unit.is_some_and(|unit| twins.contains(&(depth * unit)))
}
