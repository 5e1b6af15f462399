//! All bands of an object as one series.

use lcembed_curves::{Brightness, Curve};

use crate::statistics::{central_moment, mean, median, sorted};

/// Fewer points say nothing of a band's level and spread.
const MIN_BAND_POINTS: usize = 3;
/// In units of the spread. A few harmonics fit no star to within tiny errors, so those must not outweigh the rest.
const ERROR_FLOOR: f64 = 0.3;

/// One band's measurements in time order.
pub(crate) struct Band {
    /// Time, value and error. An error that is not a positive number is NaN.
    pub points: Vec<[f64; 3]>,
    pub median: f64,
    pub brightness: Brightness,
}

impl Band {
    pub fn new(curve: &Curve<'_>) -> Self {
        let error =
            |row: usize| curve.error().map(|error| error[row]).filter(|error| error.is_finite() && *error > 0.0);
        let mut points: Vec<_> = (0..curve.len())
            .map(|row| [curve.time()[row], curve.value()[row], error(row).unwrap_or(f64::NAN)])
            .filter(|[time, value, _]| time.is_finite() && value.is_finite())
            .collect();
        points.sort_unstable_by(in_time_order);
        Self { median: median(points.iter().map(|point| point[1])), points, brightness: curve.brightness() }
    }

    /// Each point's distance from the median, positive when fainter.
    pub fn dimming(&self) -> impl ExactSizeIterator<Item = f64> {
        let sign = if self.brightness == Brightness::Magnitude { 1.0 } else { -1.0 };
        self.points.iter().map(move |point| sign * (point[1] - self.median))
    }
}

fn in_time_order<const N: usize>(a: &[f64; N], b: &[f64; N]) -> std::cmp::Ordering {
    a.iter().zip(b).map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal)
}

/// Weighted points in time order. The weights sum to 1, and the weighted mean of the values is 0.
pub(crate) struct Series {
    /// Days since the first point.
    pub time: Vec<f64>,
    pub value: Vec<f64>,
    pub weight: Vec<f64>,
    /// The weighted variance.
    pub variance: f64,
    /// How many points of equal weight would say as much.
    pub effective_len: f64,
}

impl Series {
    pub fn new(time: Vec<f64>, mut value: Vec<f64>, mut weight: Vec<f64>) -> Self {
        let total: f64 = weight.iter().sum();
        weight.iter_mut().for_each(|weight| *weight /= total);
        let centre: f64 = value.iter().zip(&weight).map(|(value, weight)| value * weight).sum();
        value.iter_mut().for_each(|value| *value -= centre);
        let variance = value.iter().zip(&weight).map(|(value, weight)| value * value * weight).sum();
        let effective_len = 1.0 / weight.iter().map(|weight| weight * weight).sum::<f64>();
        Self { time, value, weight, variance, effective_len }
    }

    pub fn len(&self) -> usize {
        self.time.len()
    }

    pub fn span(&self) -> f64 {
        self.time.last().copied().unwrap_or_default()
    }
}

/// The bands, each measured from its median in units of its own spread, and positive when fainter.
pub(crate) struct Joined {
    /// What is searched and fitted: the extremes are clipped.
    pub series: Series,
    /// The same points, not clipped.
    pub unclipped: Vec<f64>,
    /// NaN where there is none.
    pub error: Vec<f64>,
    /// The time of the first point.
    pub epoch: f64,
    /// The mean of the bands' spreads, which turns the values back into the curve's units.
    pub spread: f64,
}

impl Joined {
    /// `None` unless a band has a few points that differ.
    pub fn new(bands: &[Band]) -> Option<Self> {
        let (mut points, mut spreads) = (Vec::new(), Vec::new());
        for band in bands.iter().filter(|band| band.points.len() >= MIN_BAND_POINTS) {
            let (low, high) = clipping_limits(&sorted(band.dimming()));
            let clipped: Vec<_> = band.dimming().map(|value| value.max(low).min(high)).collect();
            let spread = central_moment(&clipped, 2).sqrt();
            if !spread.is_normal() {
                continue;
            }
            let usual_error = median(band.points.iter().map(|point| point[2]).filter(|error| !error.is_nan()));
            for ((&[time, _, error], value), clipped) in band.points.iter().zip(band.dimming()).zip(clipped) {
                let error = if error.is_nan() { usual_error } else { error };
                points.push([time, value / spread, clipped / spread, error / spread]);
            }
            spreads.push(spread);
        }
        points.sort_unstable_by(in_time_order);
        let epoch = points.first()?[0];
        let column = |index: usize| points.iter().map(move |point| point[index]);
        let time = column(0).map(|time| time - epoch).collect();
        Some(Self {
            series: Series::new(time, column(2).collect(), column(3).map(weight).collect()),
            unclipped: column(1).collect(),
            error: column(3).collect(),
            epoch,
            spread: mean(sorted(spreads).into_iter()),
        })
    }
}

/// The range of the values without the most extreme, widened a little, so that a clean curve is left alone.
fn clipping_limits(sorted: &[f64]) -> (f64, f64) {
    let extremes = if sorted.len() < 5 { 0 } else { 1 + sorted.len() / 100 };
    let (low, high) = (sorted[extremes], sorted[sorted.len() - 1 - extremes]);
    let margin = 0.1 * (high - low);
    (low - margin, high + margin)
}

fn weight(error: f64) -> f64 {
    let error = if error.is_nan() { 0.0 } else { error.min(1e6) };
    1.0 / (error * error + ERROR_FLOOR * ERROR_FLOOR)
}
