//! Periods, grids and features of simulated stars.

mod columns;
mod eclipses;
mod events;
mod false_periods;
mod grid;
mod options;
mod periods;

use std::f64::consts::TAU;

use lcembed_curves::{Brightness, Curve, SplitMix64};
use lcembed_features::{Analyser, Analysis, Options, Variability, View};

/// One band.
#[derive(Clone)]
struct Star {
    time: Vec<f64>,
    value: Vec<f64>,
    error: Vec<f64>,
    brightness: Brightness,
}

impl Star {
    /// The magnitudes `15 + shape(time / period)`, with Gaussian noise.
    fn new(time: Vec<f64>, period: f64, shape: impl Fn(f64) -> f64, noise: f64) -> Self {
        let mut normal = gaussian(time.iter().sum::<f64>().to_bits());
        let value = time.iter().map(|time| 15.0 + shape((time / period).rem_euclid(1.0)) + noise * normal()).collect();
        Self { error: vec![noise; time.len()], time, value, brightness: Brightness::Magnitude }
    }

    /// With `change(time)` added to each value.
    fn plus(mut self, mut change: impl FnMut(f64) -> f64) -> Self {
        self.value.iter_mut().zip(&self.time).for_each(|(value, &time)| *value += change(time));
        self
    }

    fn constant(time: Vec<f64>, noise: f64) -> Self {
        Self::new(time, 1.0, |_| 0.0, noise)
    }

    fn in_flux(&self) -> Self {
        let value: Vec<_> = self.value.iter().map(|mag| 10f64.powf(0.4 * (25.0 - mag))).collect();
        let error = value.iter().zip(&self.error).map(|(flux, error)| flux * error / 1.0857).collect();
        Self { time: self.time.clone(), value, error, brightness: Brightness::Flux { zero_point: Some(25.0) } }
    }

    fn curve(&self) -> Curve<'_> {
        let curve = Curve::new(&self.time, &self.value).and_then(|curve| curve.with_errors(&self.error));
        curve.unwrap().with_brightness(self.brightness)
    }
}

/// Times as a ground-based survey has them, in no order: at night, for two thirds of each of three years.
fn nights(count: usize, seed: u64) -> Vec<f64> {
    let mut random = SplitMix64::new(seed);
    let mut night = || (58_000 + 365 * random.below(3) + random.below(240)) as f64 + 0.3 * f64::from(random.uniform());
    (0..count).map(|_| night()).collect()
}

/// Times as a satellite has them: `minutes` apart, for this many days.
fn continuous(days: f64, minutes: f64) -> Vec<f64> {
    (0..(days * 1440.0 / minutes) as u32).map(|step| 59_000.0 + f64::from(step) * minutes / 1440.0).collect()
}

fn gaussian(seed: u64) -> impl FnMut() -> f64 {
    let mut random = SplitMix64::new(seed);
    move || (0..12).map(|_| f64::from(random.uniform())).sum::<f64>() - 6.0
}

/// A damped random walk, to be sampled at times that rise.
fn walk(time_scale: f64, amplitude: f64, seed: u64) -> impl FnMut(f64) -> f64 {
    let (mut normal, mut before, mut value) = (gaussian(seed), f64::MIN, 0.0);
    move |time| {
        let kept = ((std::mem::replace(&mut before, time) - time) / time_scale).exp();
        value = value * kept + amplitude * (1.0 - kept * kept).sqrt() * normal();
        value
    }
}

fn in_order(mut time: Vec<f64>) -> Vec<f64> {
    time.sort_by(f64::total_cmp);
    time
}

fn sine(phase: f64) -> f64 {
    0.3 * (TAU * phase).sin()
}

/// Faintest at phase 0, with a fast rise and a slow decline.
fn rr_lyrae(phase: f64) -> f64 {
    -0.8 * if phase < 0.15 { phase / 0.15 } else { (1.0 - phase) / 0.85 }
}

/// Eclipses of these depths at phases 0 and 0.5.
fn binary(depths: [f64; 2], width: f64) -> impl Fn(f64) -> f64 {
    move |phase| {
        let dip = |distance: f64| (-0.5 * (distance / width).powi(2)).exp();
        depths[0] * dip(phase.min(1.0 - phase)) + depths[1] * dip(phase - 0.5)
    }
}

fn everything() -> Options {
    Options { features: true, view: vec![View::Phase, View::Shape], ..Options::default() }
}

/// An analysis with its columns' names.
struct Found(Vec<String>, Analysis);

impl Found {
    fn new(options: &Options, bands: &[(&str, &Star)], given_period: Option<f64>) -> Self {
        let analyser = Analyser::new(options, &["g", "r", "i"].map(str::to_owned));
        let curves: Vec<_> = bands.iter().map(|(band, star)| (Some(*band), star.curve())).collect();
        let analysis = analyser.analyse(&curves, given_period);
        assert_eq!(analysis.values.len(), analyser.columns().len());
        Self(analyser.columns().to_vec(), analysis)
    }

    fn of(star: &Star) -> Self {
        Self::new(&everything(), &[("g", star)], None)
    }

    fn at_period(star: &Star, period: f64) -> Self {
        Self::new(&Options { period: "p".parse().ok(), ..everything() }, &[("g", star)], Some(period))
    }

    fn get(&self, column: &str) -> Option<f64> {
        self.1.values[self.0.iter().position(|name| name == column).expect(column)]
    }

    #[track_caller]
    fn assert_near(&self, column: &str, expected: f64, tolerance: f64) {
        let found = self.get(column);
        assert!(
            found.is_some_and(|found| (found - expected).abs() <= tolerance),
            "{column}: {found:?}, not {expected}"
        );
    }

    fn variability(&self) -> Variability {
        self.1.variability.unwrap()
    }

    fn grid(&self, band: usize) -> &[f64] {
        &self.1.phase_curves[band].as_ref().unwrap().value
    }
}
