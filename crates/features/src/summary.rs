//! The `f_*` numbers. One that an object does not have comes out as NaN or an infinity.

use lcembed_curves::Brightness;
use lcembed_kernels::{HARMONICS, Isa};

use crate::fit::Fit;
use crate::fold::Fold;
use crate::joined::{Band, Joined, Series};
use crate::period::{PeriodRange, Search};
use crate::screen::exact_power;
use crate::statistics::{central_moment, mean, median, quantile, sorted, von_neumann_ratio};

/// The column that holds the range from the 5th to the 95th percentile.
pub const AMPLITUDE: &str = "f_amplitude";
pub(crate) const MEDIAN: &str = "f_median";

pub(crate) const OF_VALUES: [&str; 8] = [
    AMPLITUDE,
    "f_std",
    "f_skew",
    "f_kurtosis",
    "f_von_neumann",
    "f_std_over_error",
    "f_median_place",
    "f_iqr_over_std",
];

pub(crate) const OF_PEAK: [&str; 2] = ["f_peak_period", "f_peak_snr"];

pub(crate) const OF_FOLD: [&str; 14] = [
    "f_a1",
    "f_a2",
    "f_r21",
    "f_r31",
    "f_r41",
    "f_cos_phi21",
    "f_sin_phi21",
    "f_cos_phi31",
    "f_sin_phi31",
    "f_residual_std",
    "f_double_residual",
    "f_phase_von_neumann",
    "f_second_ratio",
    "f_second_power",
];

/// The mean of the bands' medians.
pub(crate) fn level(bands: &[Band]) -> f64 {
    mean(sorted(bands.iter().filter(|band| !band.points.is_empty()).map(|band| band.median)).into_iter())
}

/// The numbers of [`OF_VALUES`].
pub(crate) fn of_values(joined: &Joined) -> [f64; OF_VALUES.len()] {
    let values = &joined.unclipped;
    let in_order = sorted(values.iter().copied());
    let [low, lower_quartile, middle, upper_quartile, high] =
        [0.05, 0.25, 0.5, 0.75, 0.95].map(|share| quantile(&in_order, share));
    let std = central_moment(values, 2).sqrt();
    [
        (high - low) * joined.spread,
        std * joined.spread,
        central_moment(values, 3) / std.powi(3),
        central_moment(values, 4) / std.powi(4) - 3.0,
        von_neumann_ratio(values),
        std / median(joined.error.iter().copied().filter(|error| !error.is_nan())),
        (middle - low) / (high - low),
        (upper_quartile - lower_quartile) / std,
    ]
}

/// The numbers of [`OF_PEAK`], which an object has even if it has no period.
pub(crate) fn of_peak(series: &Series, frequency: f64) -> [f64; OF_PEAK.len()] {
    [1.0 / frequency, exact_power(series, frequency) * series.effective_len / 2.0]
}

/// The numbers of [`OF_FOLD`]. `fit` is the fit at `period`.
pub(crate) fn of_fold(isa: Isa, joined: &Joined, period: f64, fit: &Fit, range: PeriodRange) -> [f64; OF_FOLD.len()] {
    let (series, shape) = (&joined.series, fit.shape(HARMONICS));
    let [a1, a2, a3, a4] = [1, 2, 3, 4].map(|harmonic| shape.amplitude(harmonic) * joined.spread);
    let [phi21, phi31] = [2, 3].map(|harmonic| shape.relative_phase(harmonic));
    let residuals = shape.residuals(series, 1.0 / period);
    let left_by_double = series.variance - Fit::new(series, 0.5 / period).explained(2 * HARMONICS);
    let folded = Fold::from_start(period).in_phase_order(series.time.iter().copied().zip(series.value.iter().copied()));
    let second = Search::new(isa, &residuals, range).ok().and_then(|search| search.highest_peak());
    [
        a1,
        a2,
        a2 / a1,
        a3 / a1,
        a4 / a1,
        phi21.cos(),
        phi21.sin(),
        phi31.cos(),
        phi31.sin(),
        residuals.variance.sqrt() * joined.spread,
        left_by_double.max(0.0) / residuals.variance,
        von_neumann_ratio(&Vec::from_iter(folded.into_iter().map(|(_, value)| value))),
        second.map_or(f64::NAN, |frequency| 1.0 / (frequency * period)),
        second.map_or(f64::NAN, |frequency| exact_power(&residuals, frequency)),
    ]
}

/// The first band's median less the second's, in magnitudes.
pub(crate) fn colour(blue: &Band, red: &Band) -> f64 {
    let magnitude = |band: &Band| match band.brightness {
        Brightness::Flux { zero_point } => zero_point.unwrap_or_default() - 2.5 * band.median.log10(),
        _ => band.median,
    };
    let has_scale = |band: &Band| band.brightness != Brightness::Flux { zero_point: None };
    if has_scale(blue) == has_scale(red) { magnitude(blue) - magnitude(red) } else { f64::NAN }
}
