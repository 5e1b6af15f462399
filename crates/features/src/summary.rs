//! The `f_*` numbers. One that an object does not have comes out as NaN or an infinity.

use lcembed_curves::Brightness;
use lcembed_kernels::HARMONICS;

use crate::band::Band;
use crate::eclipse::Eclipses;
use crate::event::{Event, Peak};
use crate::fit::Fit;
use crate::fold::Fold;
use crate::joined::{Joined, Series};
use crate::periodogram::exact_power;
use crate::regression::Fitted;
use crate::search::{Scope, Search};
use crate::statistics::{central_moment, mean, quantile, sorted, von_neumann_ratio};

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

pub(crate) const OF_FOLD: [&str; 17] = [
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
    "f_overtone_snr",
    "f_sidelobe_snr",
    "f_residual_over_error",
];

pub(crate) const OF_RED_NOISE: [&str; 2] = ["f_red_time", "f_red_amplitude"];

pub(crate) const OF_ECLIPSES: [&str; 5] =
    ["f_primary_depth", "f_primary_width", "f_secondary_depth", "f_secondary_width", "f_secondary_phase"];

pub(crate) const OF_RAINBOW: [&str; 7] = [
    "f_event_odds",
    "f_rainbow_peak",
    "f_rainbow_rise",
    "f_rainbow_fall",
    "f_rainbow_temperature",
    "f_rainbow_cooling",
    "f_rainbow_chi2",
];

pub(crate) const OF_PROCESS: [&str; 8] = [
    "f_event_peak",
    "f_event_scale",
    "f_rise_half",
    "f_fall_half",
    "f_rise_fifth",
    "f_fall_fifth",
    "f_quiet_rms",
    "f_quiet_chi2",
];

/// The columns of an event's spectral slope, and their days since the peak.
pub(crate) const SLOPES: [(&str, f64); 5] =
    [("f_slope_early", -10.0), ("f_slope_peak", 0.0), ("f_slope_15", 15.0), ("f_slope_30", 30.0), ("f_slope_60", 60.0)];

/// The ratios of two periods, the shorter over the longer, in a star that pulsates in two radial modes.
const OVERTONE_RATIOS: [f64; 2] = [0.69, 0.81];
/// The same for the peaks that a slow modulation, such as the Blazhko effect, puts beside a cycle's own.
const SIDELOBE_RATIOS: [f64; 2] = [0.95, 1.0];
/// A Fourier number is null if gaps in phase make its variance this many times larger.
const MOST_INFLATION: f64 = 50.0;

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
        std / joined.usual_error(),
        (middle - low) / (high - low),
        (upper_quartile - lower_quartile) / std,
    ]
}

/// The numbers of [`OF_PEAK`], which an object has even if it has no period.
pub(crate) fn of_peak(series: &Series, frequency: f64) -> [f64; OF_PEAK.len()] {
    [1.0 / frequency, exact_power(series, frequency) * series.effective_len / 2.0]
}

/// The numbers of [`OF_FOLD`]. `fit` is the fit at `period`.
pub(crate) fn of_fold(scope: Option<&Scope>, joined: &Joined, period: f64, fit: &Fit) -> [f64; OF_FOLD.len()] {
    let (series, shape) = (&joined.series, fit.shape(HARMONICS));
    let if_determined = |harmonics: &[usize], number: f64| {
        let is_determined = |&harmonic: &usize| fit.variance_inflation(harmonic, HARMONICS) < MOST_INFLATION;
        if harmonics.iter().all(is_determined) { number } else { f64::NAN }
    };
    let [a1, a2, a3, a4] = [1, 2, 3, 4].map(|h| if_determined(&[h], shape.amplitude(h) * joined.spread));
    let [phi21, phi31] = [2, 3].map(|h| if_determined(&[1, h], shape.relative_phase(h)));
    let residuals = shape.residuals(series, 1.0 / period);
    let left_by_double = series.variance - Fit::new(series, 0.5 / period, 2 * HARMONICS).explained(2 * HARMONICS);
    let folded = Fold::from_start(period).in_phase_order(series.time.iter().copied().zip(series.value.iter().copied()));
    let search = scope.and_then(|scope| Search::new(scope, &residuals).ok());
    let second = search.as_ref().and_then(Search::highest_peak);
    let [overtone, sidelobe] = [OVERTONE_RATIOS, SIDELOBE_RATIOS].map(|[low, high]| {
        let ranges = [low / period..=high / period, 1.0 / (high * period)..=1.0 / (low * period)];
        search.as_ref().map_or(f64::NAN, |search| search.highest_power(ranges) * residuals.effective_len / 2.0)
    });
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
        overtone,
        sidelobe,
        residuals.variance.sqrt() / joined.usual_error(),
    ]
}

/// The numbers of [`OF_RED_NOISE`].
pub(crate) fn of_red_noise(joined: &Joined, fitted: &Fitted) -> [f64; OF_RED_NOISE.len()] {
    let (time_scale, walk) = (f64::from(fitted.noise.time_scale), f64::from(fitted.noise.walk));
    // A walk that is lost in the white noise has no time scale to measure.
    [if walk > 0.02 { time_scale } else { f64::NAN }, (fitted.scale * walk).sqrt() * joined.spread]
}

/// The numbers of [`OF_ECLIPSES`].
pub(crate) fn of_eclipses(Eclipses { primary, secondary, .. }: &Eclipses) -> [f64; OF_ECLIPSES.len()] {
    let [depth, width, phase] = secondary.map_or([f64::NAN; 3], |second| [second.depth, second.width, second.phase]);
    [primary.depth, primary.width, depth, width, phase]
}

/// The numbers of [`OF_RAINBOW`].
pub(crate) fn of_rainbow(Event { photometry, rainbow }: &Event, odds: Option<f64>) -> [f64; OF_RAINBOW.len()] {
    let Some(rainbow) = rainbow else { return [f64::NAN; OF_RAINBOW.len()] };
    let mut wavelengths = photometry.bands.iter().filter_map(|band| band.wavelength);
    let has_colour = wavelengths.next().is_some_and(|first| wavelengths.any(|other| other != first));
    [
        odds.unwrap_or(f64::NAN),
        photometry.magnitude(rainbow.curve(None)(rainbow.peak_time())),
        rainbow.rise_time(),
        rainbow.fall_time(),
        if has_colour { rainbow.temperature() } else { f64::NAN },
        if has_colour { rainbow.cooling() } else { f64::NAN },
        rainbow.chi_square / photometry.points.len() as f64,
    ]
}

/// The numbers of [`OF_PROCESS`].
pub(crate) fn of_process(Event { photometry, .. }: &Event, peak: &Peak) -> [f64; OF_PROCESS.len()] {
    let ([rise_half, fall_half], [rise_fifth, fall_fifth]) = (peak.days_to(0.5), peak.days_to(0.2));
    let [quiet_rms, quiet_chi2] = peak.activity_elsewhere(photometry);
    let magnitude = photometry.magnitude(peak.flux);
    [magnitude, peak.process.time_scale, rise_half, fall_half, rise_fifth, fall_fifth, quiet_rms, quiet_chi2]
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
