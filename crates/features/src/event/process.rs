//! A Gaussian process over time and wavelength, with a Matérn 3/2 kernel in each (Boone 2019, AJ 158, 257).
//!
//! In time that kernel is a Markov process of a value and its slope (Hartikainen and Särkkä 2010). So a Kalman filter
//! with those two states for each band gives the likelihood and the mean in linear time, and inverts no matrix.

use super::photometry::Photometry;
use crate::cholesky::dot;
use crate::statistics::median;

const SQRT_3: f64 = 1.732_050_807_568_877_2;
/// The time scales that are tried run down from this many days.
const LONGEST_SCALE: f64 = 400.0;
const SCALE_RATIO: f64 = 2.0;
/// They stop at this many days, or at two mean gaps between points if that is less.
const SHORT_SCALE: f64 = 12.0;
/// The scale of the kernel in the logarithm of the wavelength.
const WAVELENGTH_SCALE: f64 = 1.0;
/// The prior standard deviation, as a share of the largest flux.
const AMPLITUDE: f64 = 0.25;
/// The correlation of two bands if either has no known wavelength.
const UNKNOWN_CORRELATION: f64 = 0.9;

/// The correlation of two different bands.
fn correlation(a: Option<f64>, b: Option<f64>) -> f64 {
    a.zip(b).map_or(UNKNOWN_CORRELATION, |(a, b)| {
        let x = SQRT_3 * (a / b).ln().abs() / WAVELENGTH_SCALE;
        (1.0 + x) * (-x).exp()
    })
}

/// The process, given an object's points.
pub(crate) struct Process {
    /// In days.
    pub time_scale: f64,
    wavelengths: Vec<Option<f64>>,
    /// Each point's time, band, and factor in the mean.
    points: Vec<(f64, usize, f64)>,
}

/// One pass of the filter.
struct Filtered {
    time_scale: f64,
    log_likelihood: f64,
    /// For each point, its innovation over its variance, and then the gain of every state.
    steps: Vec<f64>,
}

/// Moves pairs of a value and its slope on by `x` time scales.
fn transition(x: f64) -> [[f64; 2]; 2] {
    let decay = if x < 40.0 { (-x).exp() } else { return [[0.0; 2]; 2] };
    [[decay * (1.0 + x), decay * x], [-decay * x, decay * (1.0 - x)]]
}

/// `states` holds the values, and then as many slopes.
fn advance([[a, b], [c, d]]: [[f64; 2]; 2], states: &mut [f64]) {
    let (values, slopes) = states.split_at_mut(states.len() / 2);
    for (value, slope) in values.iter_mut().zip(slopes) {
        (*value, *slope) = (a * *value + b * *slope, c * *value + d * *slope);
    }
}

impl Process {
    /// Takes the likeliest time scale.
    pub fn fit(photometry: &Photometry) -> Self {
        let wavelengths = Vec::from_iter(photometry.bands.iter().map(|band| band.wavelength));
        let count = wavelengths.len();
        // The amplitude follows the largest flux that is well above its error.
        let sizes = photometry.points.iter().map(|point| point.flux.abs() - 2.0 * point.error);
        let usual_error = median(photometry.points.iter().map(|point| point.error));
        let variance = (AMPLITUDE * sizes.fold(usual_error, f64::max)).powi(2);
        let between = |a: usize, b: usize| if a == b { 1.0 } else { correlation(wavelengths[a], wavelengths[b]) };
        let prior = Vec::from_iter((0..count * count).map(|at| variance * between(at / count, at % count)));

        let mut best = filter(photometry, &prior, LONGEST_SCALE.min(4.0 * photometry.span()));
        let (mut time_scale, mut failures) = (best.time_scale, 0);
        let shortest = (photometry.span() / photometry.points.len() as f64 * 2.0).min(SHORT_SCALE);
        while failures < 2 && time_scale / SCALE_RATIO >= shortest {
            time_scale /= SCALE_RATIO;
            let trial = filter(photometry, &prior, time_scale);
            if trial.log_likelihood > best.log_likelihood { (best, failures) = (trial, 0) } else { failures += 1 }
        }

        // A backward pass turns the innovations into the covariance's inverse times the fluxes.
        let (mut later, mut points) = (vec![0.0; 2 * count], Vec::with_capacity(photometry.points.len()));
        let mut next_time = photometry.points[photometry.points.len() - 1].time;
        for (point, step) in photometry.points.iter().zip(best.steps.chunks_exact(1 + 2 * count)).rev() {
            let [[a, b], [c, d]] = transition(SQRT_3 * (next_time - point.time) / best.time_scale);
            advance([[a, c], [b, d]], &mut later);
            let factor = step[0] - dot(&step[1..], &later);
            later[point.band] += factor;
            next_time = point.time;
            points.push((point.time, point.band, factor * variance));
        }
        points.reverse();
        Self { time_scale: best.time_scale, wavelengths, points }
    }

    /// The correlations of a band with each observed band. `observed` is its index among those, if it is one.
    pub fn band(&self, observed: Option<usize>, wavelength: Option<f64>) -> Vec<f64> {
        let with = |(at, &other): (usize, &Option<f64>)| {
            if observed == Some(at) { 1.0 } else { correlation(wavelength, other) }
        };
        self.wavelengths.iter().enumerate().map(with).collect()
    }

    /// The mean flux at `times`, which must rise, in a [`band`](Self::band) or in a weighted sum of bands.
    pub fn mean(&self, band: &[f64], times: &[f64]) -> Vec<f64> {
        let mut means = vec![0.0; times.len()];
        let sources = || self.points.iter().map(|&(time, at, factor)| (time, factor * band[at]));
        let rate = SQRT_3 / self.time_scale;
        sweep(sources(), times.iter().copied().zip(&mut means), rate, true);
        let backwards = times.iter().map(|time| -time).zip(&mut means).rev();
        sweep(sources().rev().map(|(time, size)| (-time, size)), backwards, rate, false);
        means
    }
}

/// Adds to each target the kernel's sum over the sources before it, and with `inclusive` over those at its time.
fn sweep<'a>(
    sources: impl Iterator<Item = (f64, f64)>,
    targets: impl Iterator<Item = (f64, &'a mut f64)>,
    rate: f64,
    inclusive: bool,
) {
    // Σ size exp(-x) and Σ size x exp(-x), where x is the time since a source in time scales.
    let (mut sources, mut sums, mut now) = (sources.peekable(), [0.0; 2], f64::MIN);
    let mut move_to = |time: f64, sums: &mut [f64; 2]| {
        let x = (rate * (time - std::mem::replace(&mut now, time))).min(700.0);
        *sums = [sums[0], sums[1] + x * sums[0]].map(|sum| if x < 40.0 { sum } else { 0.0 });
        let decay = (-x).exp();
        *sums = sums.map(|sum| sum * decay);
    };
    for (time, target) in targets {
        while let Some((then, size)) = sources.next_if(|source| source.0 < time || inclusive && source.0 == time) {
            move_to(then, &mut sums);
            sums[0] += size;
        }
        move_to(time, &mut sums);
        *target += sums[0] + sums[1];
    }
}

/// `prior` is the covariance of the bands' values.
fn filter(photometry: &Photometry, prior: &[f64], time_scale: f64) -> Filtered {
    let count = photometry.bands.len();
    let size = 2 * count;
    // `learnt` is the prior covariance of the states less their present one.
    let (mut means, mut learnt, mut shared) = (vec![0.0; size], vec![0.0; size * size], vec![0.0; size]);
    let (mut steps, mut log_likelihood) = (Vec::with_capacity(photometry.points.len() * (1 + size)), 0.0);
    let mut now = photometry.points[0].time;
    for point in &photometry.points {
        if point.time > now {
            let transition = transition(SQRT_3 * (point.time - now) / time_scale);
            advance(transition, &mut means);
            advance(transition, &mut learnt);
            learnt.chunks_exact_mut(size).for_each(|row| advance(transition, row));
            now = point.time;
        }
        shared.iter_mut().zip(&learnt[point.band * size..]).for_each(|(shared, learnt)| *shared = -learnt);
        shared.iter_mut().zip(&prior[point.band * count..][..count]).for_each(|(shared, prior)| *shared += prior);
        let variance = shared[point.band].max(0.0) + point.variance() + 1e-8 * prior[0];
        let (innovation, inverse) = (point.flux - means[point.band], 1.0 / variance);
        log_likelihood -= 0.5 * (innovation * innovation * inverse + variance.ln());
        steps.push(innovation * inverse);
        for ((row, mean), own) in learnt.chunks_exact_mut(size).zip(&mut means).zip(&shared) {
            let gain = own * inverse;
            steps.push(gain);
            *mean += gain * innovation;
            row.iter_mut().zip(&shared).for_each(|(learnt, other)| *learnt += gain * other);
        }
    }
    Filtered { time_scale, log_likelihood, steps }
}
