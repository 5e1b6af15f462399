//! The period search: screen every frequency, fit harmonics at the likeliest, refine the best, and perhaps double it.

use std::fmt;
use std::ops::RangeInclusive;

use lcembed_curves::Curve;
use lcembed_kernels::{HARMONICS, HarmonicSums, Isa, harmonic_sums};

use crate::doubling::is_half_the_period;
use crate::fit::Fit;
use crate::joined::{Band, Joined, Series};
use crate::sampling::{DailyAliases, nyquist_frequency};
use crate::screen::Screen;

/// 25 cycles a day, which takes in most δ Scuti stars.
pub(crate) const DEFAULT_MIN_PERIOD: f64 = 0.04;
/// One more than the terms of the largest fit.
pub(crate) const MIN_POINTS: usize = 2 + 2 * HARMONICS;
/// The highest peaks of the screen, from which candidates are drawn.
const PEAKS: usize = 64;
const CANDIDATES: usize = 24;
/// The frequencies tried around a candidate in each round. The next round is four times finer.
const TRIALS: usize = 8;
const KEPT_BY_ROUND: [usize; 3] = [3, 1, 1];
/// White noise passes this a few times in a hundred.
const LEAST_EVIDENCE: f64 = 2.0;

/// The periods to search, in days.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PeriodRange {
    /// By default 0.04, or two steps of an evenly sampled curve if that is more.
    pub min: Option<f64>,
    /// By default half the time that the object's points span.
    pub max: Option<f64>,
}

/// Why an object has no period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum NoPeriod {
    /// The column of periods holds no positive number for it.
    NotGiven,
    /// It has under ten points in bands that vary.
    TooFewPoints,
    /// Its points span too short a time for any period in the range.
    TooShort,
    /// The range and its span call for over 2²⁴ trial frequencies.
    TooManyFrequencies,
    /// No peak stands out from noise.
    NoPeak,
    /// Its strongest change does not repeat within its span.
    Trend,
}

impl NoPeriod {
    /// The words used in summaries.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotGiven => "none given",
            Self::TooFewPoints => "under 10 points that vary",
            Self::TooShort => "too short a span for the range",
            Self::TooManyFrequencies => "span over 4 million times the shortest period",
            Self::NoPeak => "no peak above the noise",
            Self::Trend => "under two cycles seen",
        }
    }
}

impl fmt::Display for NoPeriod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The period, in days, of the object that has these bands.
pub fn find_period(curves: &[Curve<'_>], range: PeriodRange) -> Result<f64, NoPeriod> {
    let bands: Vec<_> = curves.iter().map(Band::new).collect();
    let joined = Joined::new(&bands).ok_or(NoPeriod::TooFewPoints)?;
    Search::new(Isa::best(), &joined.series, range)?.period()
}

#[derive(Clone, Copy)]
struct Trial {
    frequency: f64,
    evidence: f64,
}

pub(crate) struct Search<'a> {
    isa: Isa,
    series: &'a Series,
    /// The frequencies that are searched.
    frequencies: RangeInclusive<f64>,
    /// The lowest that counts as a period.
    lowest_periodic: f64,
    aliases: DailyAliases,
    screen: Screen,
}

impl<'a> Search<'a> {
    /// Screens the series.
    pub fn new(isa: Isa, series: &'a Series, range: PeriodRange) -> Result<Self, NoPeriod> {
        if series.len() < MIN_POINTS || !series.variance.is_normal() {
            return Err(NoPeriod::TooFewPoints);
        }
        let usual_highest = nyquist_frequency(series).unwrap_or(f64::INFINITY).min(1.0 / DEFAULT_MIN_PERIOD);
        let highest = range.min.map_or(usual_highest, f64::recip);
        // By default trends are searched too, or their side lobes and aliases would pass for periods.
        let lowest = range.max.map_or(0.0, f64::recip).max(0.5 / series.span());
        let lowest_periodic = if range.max.is_some() { lowest } else { 2.0 / series.span() };
        if lowest_periodic >= highest {
            return Err(NoPeriod::TooShort);
        }
        // A narrow range still needs its harmonics.
        let reach = highest.max(usual_highest.min(HARMONICS as f64 * highest));
        let screen = Screen::new(isa, series, reach).ok_or(NoPeriod::TooManyFrequencies)?;
        let aliases = DailyAliases::of(series);
        Ok(Self { isa, series, frequencies: lowest..=highest, lowest_periodic, aliases, screen })
    }

    pub fn period(&self) -> Result<f64, NoPeriod> {
        let (mut centres, mut spacing, mut trials) = (self.candidates(), self.screen.step, Vec::new());
        for kept in KEPT_BY_ROUND {
            spacing /= TRIALS as f64 / 2.0;
            trials = self.best_near(&centres, spacing);
            trials.sort_by(|a, b| b.evidence.total_cmp(&a.evidence));
            centres = trials.iter().take(kept).map(|trial| trial.frequency).collect();
        }
        let best = trials.first().filter(|best| best.evidence > LEAST_EVIDENCE).ok_or(NoPeriod::NoPeak)?.frequency;
        if best < self.lowest_periodic {
            Err(NoPeriod::Trend)
        } else if best / 2.0 >= self.lowest_periodic && is_half_the_period(self.series, best) {
            Ok(2.0 / best)
        } else {
            Ok(1.0 / best)
        }
    }

    /// The frequency with the most Fourier power.
    pub fn highest_peak(&self) -> Option<f64> {
        self.screen.peaks(self.frequencies.clone(), 1, |peak| !self.aliases.contains(peak)).pop()
    }

    /// The frequencies worth a fit: the highest peaks, and the fundamentals whose harmonics hold most power.
    fn candidates(&self) -> Vec<f64> {
        let (lowest, highest) = (*self.frequencies.start(), *self.frequencies.end());
        let reach = lowest..=HARMONICS as f64 * highest;
        let peaks = self.screen.peaks(reach, PEAKS, |peak| !self.aliases.contains(peak));
        let is_allowed = |frequency: &f64| self.frequencies.contains(frequency) && !self.aliases.contains(*frequency);
        let harmonic_power = |frequency: f64| (1..=HARMONICS).map(|h| self.screen.at(h as f64 * frequency)).sum();
        let mut fundamentals: Vec<(f64, f64)> = (peaks.iter())
            .flat_map(|peak| (1..=HARMONICS).map(move |harmonic| peak / harmonic as f64))
            .filter(is_allowed)
            .map(|frequency| (frequency, harmonic_power(frequency)))
            .collect();
        fundamentals.sort_by(|a, b| b.1.total_cmp(&a.1));

        let mut candidates: Vec<_> = peaks.into_iter().filter(is_allowed).take(CANDIDATES / 2).collect();
        // A slow star's daily aliases can crowd out its own peak.
        let slow = self.screen.peaks(lowest..=highest.min(0.5), 2, |_| true);
        // A range narrower than a peak may hold no summit.
        let middle = (highest - lowest < 4.0 * self.screen.step).then(|| lowest.midpoint(highest));
        for frequency in slow.into_iter().chain(middle).chain(fundamentals.into_iter().map(|pair| pair.0)) {
            let is_new = |other: &f64| (other - frequency).abs() > self.screen.step / 2.0;
            if candidates.len() < CANDIDATES && candidates.iter().all(is_new) {
                candidates.push(frequency);
            }
        }
        candidates
    }

    /// For each centre, the best of a few frequencies around it, `spacing` apart.
    fn best_near(&self, centres: &[f64], spacing: f64) -> Vec<Trial> {
        let around = |&centre: &f64| {
            let offsets = (0..TRIALS).map(move |trial| (trial as f64 - (TRIALS - 1) as f64 / 2.0) * spacing);
            offsets.map(move |offset| (centre + offset).clamp(*self.frequencies.start(), *self.frequencies.end()))
        };
        let frequencies: Vec<_> = centres.iter().flat_map(around).collect();
        let Series { time, value, weight, .. } = self.series;
        let sums = harmonic_sums(self.isa, time, value, weight, &frequencies);
        let trials: Vec<_> = (frequencies.into_iter().zip(&sums))
            .map(|(frequency, sums)| Trial { frequency, evidence: self.evidence(frequency, sums) })
            .collect();
        let best_of = |trials: &[Trial]| trials.iter().copied().max_by(|a, b| a.evidence.total_cmp(&b.evidence));
        trials.chunks(TRIALS).filter_map(best_of).collect()
    }

    /// Roughly the logarithm of the odds for this frequency against a constant.
    fn evidence(&self, frequency: f64, sums: &HarmonicSums) -> f64 {
        let (series, points) = (self.series, self.series.effective_len);
        // The second term outweighs the rounding of the float32 sums.
        let damping = 1.0 / points + 1e-4;
        let fit = Fit::<{ 1 + 2 * HARMONICS }>::from_sums(&sums.window, &sums.signal, damping);
        // A multiple of the period fits at least as well as the period, but with little in its first harmonic.
        let is_multiple =
            fit.explained(1) < 0.2 * fit.explained(HARMONICS) && self.frequencies.contains(&(2.0 * frequency));
        let most_harmonics = if is_multiple { 1 } else { HARMONICS };
        // Schwarz's criterion, with twice its price for each harmonic after the first, since stars are not regular.
        let of_fits = (1..=most_harmonics).map(|harmonics| {
            let unexplained = (1.0 - fit.explained(harmonics) / series.variance).max(1e-6);
            let freedom = (points - (1 + 2 * harmonics) as f64).max(0.0);
            -0.5 * freedom * unexplained.ln() - (2 * harmonics - 1) as f64 * points.ln()
        });
        // Each decade of periods is taken to be as likely as the next, and a fast one holds more peaks.
        of_fits.fold(f64::MIN, f64::max) - (frequency * series.span()).max(1.0).ln()
    }
}
