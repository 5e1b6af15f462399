//! All bands of an object as one series.

use crate::band::{Band, in_time_order};
use crate::statistics::{central_moment, mean, median};

/// Fewer points say nothing of a band's level and spread.
const MIN_BAND_POINTS: usize = 3;
/// In units of the spread. A few harmonics fit no star to within tiny errors, so those must not outweigh the rest.
const ERROR_FLOOR: f64 = 0.3;

/// Weighted points in time order. The weights sum to 1, and the weighted mean of the values is 0.
#[derive(Clone)]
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
#[derive(Clone)]
pub(crate) struct Joined {
    /// What is searched and fitted: the extremes are clipped.
    pub series: Series,
    /// The same points, not clipped.
    pub unclipped: Vec<f64>,
    /// NaN where there is none.
    pub error: Vec<f64>,
    /// Each point's index into `members`.
    pub member: Vec<usize>,
    pub members: Vec<Member>,
    /// The time of the first point.
    pub epoch: f64,
    /// The mean of the bands' spreads, which turns the values back into the curve's units.
    pub spread: f64,
    /// The same in magnitudes. `None` for difference flux.
    pub spread_in_magnitudes: Option<f64>,
}

/// A band that is part of a [`Joined`] series.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    /// Its index among the object's bands.
    pub band: usize,
    pub spread: f64,
}

impl Joined {
    /// `None` unless a band has a few points that differ.
    pub fn new(bands: &[Band]) -> Option<Self> {
        let (mut points, mut members) = (Vec::with_capacity(bands.iter().map(Band::len).sum()), Vec::new());
        for (index, band) in bands.iter().enumerate().filter(|(_, band)| band.len() >= MIN_BAND_POINTS) {
            let (low, high) = clipping_limits(band.dimming().collect());
            let clipped: Vec<_> = band.dimming().map(|value| value.max(low).min(high)).collect();
            let spread = central_moment(&clipped, 2).sqrt();
            if !spread.is_normal() {
                continue;
            }
            let member = members.len() as f64;
            for ((&[time, _, error], value), clipped) in band.points.iter().zip(band.dimming()).zip(clipped) {
                points.push([time, value / spread, clipped / spread, error / spread, member]);
            }
            members.push(Member { band: index, spread });
        }
        if members.len() > 1 {
            points.sort_by(in_time_order);
        }
        let epoch = points.first()?[0];
        let column = |index: usize| points.iter().map(move |point| point[index]);
        let time = column(0).map(|time| time - epoch).collect();
        let in_magnitudes = members.iter().map(|member| member.spread * bands[member.band].magnitudes_per_unit());
        Some(Self {
            series: Series::new(time, column(2).collect(), column(3).map(weight).collect()),
            unclipped: column(1).collect(),
            error: column(3).collect(),
            member: column(4).map(|member| member as usize).collect(),
            epoch,
            spread: mean(members.iter().map(|member| member.spread)),
            spread_in_magnitudes: (!Band::is_difference_flux(bands)).then(|| mean(in_magnitudes)),
            members,
        })
    }

    /// The series with its sign changed in each member for which `is_inverted` holds.
    pub fn inverted(&self, is_inverted: &[bool]) -> Self {
        let signed = |values: &[f64]| -> Vec<f64> {
            values.iter().zip(&self.member).map(|(&value, &at)| if is_inverted[at] { -value } else { value }).collect()
        };
        let series = Series::new(self.series.time.clone(), signed(&self.series.value), self.series.weight.clone());
        Self { series, unclipped: signed(&self.unclipped), ..self.clone() }
    }

    /// The median error. NaN if no point has one.
    pub fn usual_error(&self) -> f64 {
        median(self.error.iter().copied().filter(|error| !error.is_nan()))
    }
}

/// The narrower of two ranges, each widened so that a clean curve is left alone: that of the values without the most
/// extreme hundredth, and without the most extreme twentieth.
fn clipping_limits(mut values: Vec<f64>) -> (f64, f64) {
    let count = values.len();
    let mut widened = |extremes: usize, share: f64| {
        let ranks = [extremes, count - 1 - extremes];
        let [low, high] = ranks.map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
        (low - share * (high - low), high + share * (high - low))
    };
    let (outer, inner) = (widened(if count < 5 { 0 } else { 1 + count / 100 }, 0.1), widened(count / 20, 0.25));
    if inner.0 < inner.1 { (outer.0.max(inner.0), outer.1.min(inner.1)) } else { outer }
}

fn weight(error: f64) -> f64 {
    let error = if error.is_nan() { 0.0 } else { error.min(1e6) };
    1.0 / (error * error + ERROR_FLOOR * ERROR_FLOOR)
}
