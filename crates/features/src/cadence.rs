//! How fast a period the cadence can show, and the binning that makes a dense curve cheap to search.

use std::borrow::Cow;

use lcembed_kernels::Isa;

use crate::band::Band;
use crate::joined::Joined;
use crate::period::{DEFAULT_MIN_PERIOD, PeriodRange};
use crate::periodogram::Periodogram;
use crate::statistics::{best_by, median};

/// The default range never goes below four minutes.
const FASTEST: f64 = 360.0;
/// Nor does it go below this share of the span, which keeps the periodogram to 16 MiB.
const MOST_CYCLES: f64 = 1e6;
/// A curve of fewer points is never binned.
const DENSE_POINTS: usize = 400;
/// In days: half of the usual shortest period.
const WIDEST_BIN: f64 = DEFAULT_MIN_PERIOD / 2.0;

/// The bands that the models are fitted to.
pub(crate) struct Resampled<'a> {
    pub bands: Cow<'a, [Band]>,
    /// The highest frequency to search, in cycles a day.
    pub highest: f64,
}

impl<'a> Resampled<'a> {
    /// `given_frequency` is one that the bins must resolve, whatever the curve shows.
    pub fn new(isa: Isa, bands: &'a [Band], range: PeriodRange, given_frequency: Option<f64>) -> Self {
        let usual = 1.0 / DEFAULT_MIN_PERIOD;
        let continuous = best_by(bands, |band| band.len() as f64).and_then(highest_if_continuous);
        let mut highest = range.min.map_or(continuous.unwrap_or(usual), f64::recip);
        let mut width = 0.25 / highest.max(usual);
        if continuous.is_some()
            && points(bands) >= DENSE_POINTS
            && let Some(fastest) = fastest_signal(isa, &binned(bands, 0.4 / highest), highest)
        {
            width = WIDEST_BIN.min(0.1 / fastest.max(range.max.map_or(0.0, f64::recip)));
            highest = highest.min(0.5 / width);
        }
        Self { bands: binned(bands, given_frequency.map_or(width, |given| width.min(0.05 / given))), highest }
    }

    pub fn is_binned(&self) -> bool {
        matches!(self.bands, Cow::Owned(_))
    }
}

fn points(bands: &[Band]) -> usize {
    bands.iter().map(Band::len).sum()
}

/// The bands in bins of `width` days, if that saves enough points to matter.
fn binned(bands: &[Band], width: f64) -> Cow<'_, [Band]> {
    let close_pairs = |band: &Band| band.points.windows(2).filter(|pair| pair[1][0] - pair[0][0] < width).count();
    if points(bands) < DENSE_POINTS || 3 * bands.iter().map(close_pairs).sum::<usize>() < points(bands) {
        return Cow::Borrowed(bands);
    }
    bands.iter().map(|band| band.binned(width)).collect()
}

/// The Nyquist frequency of a band that is observed in long runs of exposures under half an hour apart.
fn highest_if_continuous(band: &Band) -> Option<f64> {
    let gaps = || band.points.windows(2).step_by(band.len() / 1000 + 1).map(|pair| pair[1][0] - pair[0][0]);
    let (step, span) = (median(gaps()), band.points.last()?[0] - band.points[0][0]);
    let is_continuous = gaps().filter(|gap| *gap < 1.5 * step).count() as f64 >= 0.9 * gaps().count() as f64;
    let highest = (0.5 / step).min(FASTEST).min(MOST_CYCLES / span);
    (is_continuous && step > 0.0 && highest > 1.0 / DEFAULT_MIN_PERIOD).then_some(highest)
}

/// The highest frequency with a peak that is both significant and a fair share of the strongest; 0 if there is none.
fn fastest_signal(isa: Isa, bands: &[Band], highest: f64) -> Option<f64> {
    let series = Joined::new(bands)?.series;
    let periodogram = Periodogram::new(isa, &series, highest)?;
    let strongest = periodogram.peaks(2.0 / series.span()..=highest, 1, |_| true);
    let strongest = strongest.first().map_or(0.0, |&frequency| periodogram.at(frequency));
    // Slow changes can hold most of the variance, so the noise is measured among the fast frequencies.
    let noise = median((100..200).map(|step| periodogram.at(highest * f64::from(step) / 200.0))) / 2f64.ln();
    let least = (noise * ((highest * series.span()).max(1.0).ln() + 8.0)).max(0.01 * strongest);
    Some(periodogram.last_above(least).unwrap_or_default())
}
