//! The shortlist of frequencies for a smooth cycle: take the periodogram, fit harmonics at its likeliest peaks, and
//! refine the best.

use std::ops::RangeInclusive;

use lcembed_kernels::{HARMONICS, HarmonicSums, Isa, harmonic_sums};

use crate::fit::Fit;
use crate::joined::Series;
use crate::period::{DEFAULT_MIN_PERIOD, MIN_POINTS, NoPeriod, PeriodRange};
use crate::periodogram::{Periodogram, exact_power};
use crate::sampling::{Sampling, nyquist_frequency};
use crate::statistics::best_by;

/// The frequencies tried around a candidate in each round. The next round is four times finer.
const TRIALS: usize = 8;
/// The candidates that go on to be refined.
const FINALISTS: usize = 4;

/// The frequencies to search, in cycles a day, and the means to do it.
#[derive(Clone)]
pub(crate) struct Scope {
    pub isa: Isa,
    pub frequencies: RangeInclusive<f64>,
    /// How far the periodogram goes: a narrow range still needs its harmonics.
    pub reach: f64,
    pub sampling: Sampling,
}

impl Scope {
    /// `highest` is what the cadence allows, or what `range` asks for.
    pub fn new(isa: Isa, series: &Series, range: PeriodRange, highest: f64) -> Result<Self, NoPeriod> {
        if series.len() < MIN_POINTS || !series.variance.is_normal() {
            return Err(NoPeriod::TooFewPoints);
        }
        let nyquist = nyquist_frequency(&series.time).unwrap_or(f64::INFINITY);
        let highest = if range.min.is_some() { highest } else { highest.min(nyquist) };
        let lowest = range.max.map_or(2.0 / series.span(), |max| (1.0 / max).max(0.5 / series.span()));
        if lowest >= highest {
            return Err(NoPeriod::TooShort);
        }
        let reach = highest.max((HARMONICS as f64 * highest).min(nyquist).min(1.0 / DEFAULT_MIN_PERIOD));
        Ok(Self { isa, frequencies: lowest..=highest, reach, sampling: Sampling::of(series) })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trial {
    pub frequency: f64,
    /// Roughly the logarithm of the odds for this frequency against a constant, if the noise is white.
    pub score: f64,
    /// The share of the variance that its harmonics explain.
    pub explained: f64,
}

pub(crate) struct Search<'a> {
    scope: &'a Scope,
    series: &'a Series,
    periodogram: Periodogram,
}

impl<'a> Search<'a> {
    pub fn new(scope: &'a Scope, series: &'a Series) -> Result<Self, NoPeriod> {
        let periodogram = Periodogram::new(scope.isa, series, scope.reach).ok_or(NoPeriod::TooManyFrequencies)?;
        Ok(Self { scope, series, periodogram })
    }

    /// The few frequencies that fit best, from the best down.
    pub fn finalists(&self) -> Vec<Trial> {
        let spacing = self.periodogram.step / (TRIALS as f64 / 2.0);
        let mut trials = self.best_near(&self.candidates(), spacing);
        trials.sort_by(|a, b| b.score.total_cmp(&a.score));
        let least = trials.first().map_or(0.0, |best| best.score - 6.0 - 0.3 * best.score.abs());
        let mut kept: Vec<Trial> = Vec::new();
        for trial in trials.into_iter().filter(|trial| trial.score >= least) {
            let is_new = |other: &Trial| (other.frequency - trial.frequency).abs() > 2.0 * self.periodogram.step;
            if kept.len() < FINALISTS && kept.iter().all(is_new) {
                kept.push(trial);
            }
        }
        for finer in [4.0, 16.0] {
            kept = self.best_near(&Vec::from_iter(kept.iter().map(|trial| trial.frequency)), spacing / finer);
        }
        kept.sort_by(|a, b| b.score.total_cmp(&a.score));
        kept
    }

    /// The frequency with the most Fourier power, other than the day's.
    pub fn highest_peak(&self) -> Option<f64> {
        let range =
            (0.5 / self.series.span()).max(self.scope.frequencies.start() / 4.0)..=*self.scope.frequencies.end();
        self.periodogram.peaks(range, 1, |peak| !self.scope.sampling.is_daily(peak)).pop()
    }

    /// The power of the highest peak in any of `ranges`.
    pub fn highest_power(&self, ranges: [RangeInclusive<f64>; 2]) -> f64 {
        let peaks = ranges
            .into_iter()
            .flat_map(|range| self.periodogram.peaks(range, 1, |peak| !self.scope.sampling.is_daily(peak)));
        peaks.map(|peak| exact_power(self.series, peak)).fold(f64::NAN, f64::max)
    }

    /// The frequencies worth a fit: the highest peaks, and the fundamentals whose harmonics hold most power.
    fn candidates(&self) -> Vec<f64> {
        let (periodogram, range) = (&self.periodogram, &self.scope.frequencies);
        let (lowest, highest) = (*range.start(), *range.end());
        // With few points, chance peaks are higher and a fit is cheaper.
        let count = (3000 / self.series.len()).clamp(24, 200);
        let peaks = periodogram.peaks(lowest..=HARMONICS as f64 * highest, 3 * count, |_| true);
        let harmonic_power = |frequency: f64| (1..=HARMONICS).map(|h| periodogram.at(h as f64 * frequency)).sum();
        let mut fundamentals: Vec<(f64, f64)> = (peaks.iter())
            .flat_map(|peak| (1..=HARMONICS).map(move |harmonic| peak / harmonic as f64))
            .filter(|frequency| range.contains(frequency))
            .map(|frequency| (frequency, harmonic_power(frequency)))
            .collect();
        fundamentals.sort_by(|a, b| b.1.total_cmp(&a.1));
        let least_power = fundamentals.first().map_or(0.0, |best| 0.25 * best.1);

        let mut candidates: Vec<f64> = Vec::new();
        let strongest = peaks.into_iter().filter(|peak| range.contains(peak)).take(count / 2);
        // A slow star's daily aliases can crowd out its own peak.
        let slow = periodogram.peaks(lowest..=highest.min(0.5), 2, |_| true);
        for frequency in strongest.chain(slow).chain(fundamentals.into_iter().map(|pair| pair.0)) {
            let is_new = |other: &f64| (other - frequency).abs() > periodogram.step / 2.0;
            if candidates.len() < count && harmonic_power(frequency) >= least_power && candidates.iter().all(is_new) {
                candidates.push(frequency);
            }
        }
        // A range narrower than a peak may hold no summit.
        candidates.extend((highest - lowest < 4.0 * periodogram.step).then(|| lowest.midpoint(highest)));
        candidates
    }

    /// For each centre, the best of a few frequencies around it, `spacing` apart.
    fn best_near(&self, centres: &[f64], spacing: f64) -> Vec<Trial> {
        let range = &self.scope.frequencies;
        let around = |&centre: &f64| {
            let offsets = (0..TRIALS).map(move |trial| (trial as f64 - (TRIALS - 1) as f64 / 2.0) * spacing);
            offsets.map(move |offset| (centre + offset).clamp(*range.start(), *range.end()))
        };
        let trials = try_frequencies(self.scope, self.series, &Vec::from_iter(centres.iter().flat_map(around)));
        trials.chunks(TRIALS).filter_map(|trials| best_by(trials, |trial| trial.score).copied()).collect()
    }
}

/// Fits harmonics at each frequency.
pub(crate) fn try_frequencies(scope: &Scope, series: &Series, frequencies: &[f64]) -> Vec<Trial> {
    let sums = harmonic_sums(scope.isa, &series.time, &series.value, &series.weight, frequencies);
    frequencies.iter().zip(&sums).map(|(&frequency, sums)| trial(scope, series, frequency, sums)).collect()
}

fn trial(scope: &Scope, series: &Series, frequency: f64, sums: &HarmonicSums) -> Trial {
    let points = series.effective_len;
    // The second term outweighs the rounding of the float32 sums.
    let fit = Fit::from_sums(&sums.window, &sums.signal, 0.5 / points + 1e-4);
    // A multiple of the period fits at least as well as the period, but with little in its first harmonic.
    let is_multiple =
        fit.explained(1) < 0.2 * fit.explained(HARMONICS) && scope.frequencies.contains(&(2.0 * frequency));
    let price = points.ln();
    // Schwarz's criterion, with a higher price for each harmonic after the first, since stars are not regular.
    let of_fits = (1..=if is_multiple { 1 } else { HARMONICS }).map(|harmonics| {
        let unexplained = (1.0 - fit.explained(harmonics) / series.variance).max(1e-6);
        let freedom = (points - (1 + 2 * harmonics) as f64).max(0.0);
        -0.5 * freedom * unexplained.ln() - price - (harmonics - 1) as f64 * (2.0 * price - 3.5).max(1.0)
    });
    // Each decade of periods is taken to be as likely as the next, and a fast one holds more peaks.
    let score = of_fits.fold(f64::MIN, f64::max) - (frequency * series.span()).max(1.0).ln();
    Trial { frequency, score, explained: fit.explained(HARMONICS) / series.variance }
}
