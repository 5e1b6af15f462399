//! What the times alone say about which frequencies can be searched and trusted.

use std::iter::repeat;

use crate::joined::Series;
use crate::periodogram::fourier_amplitude;
use crate::statistics::median;

/// In cycles a day.
const YEAR: f64 = 1.0 / 365.2422;
const SYNODIC_MONTH: f64 = 1.0 / 29.530_59;
const SIDEREAL_MONTH: f64 = 1.0 / 27.321_66;
const SIDEREAL_DAY: f64 = 1.0 + YEAR;

/// The cycles that a ground-based survey adds to every star: airmass, twilight, the Moon and the seasons.
#[derive(Clone, Copy)]
pub(crate) struct Sampling {
    /// The width of a peak, in cycles a day. `None` if the points are spread round the clock.
    resolution: Option<f64>,
}

impl Sampling {
    pub fn of(series: &Series) -> Self {
        // A few hundred points show whether they bunch at one time of day.
        let time = Vec::from_iter(series.time.iter().copied().step_by(series.len() / 256 + 1));
        let bunching = |frequency| fourier_amplitude(&time, repeat(1.0), frequency) / time.len() as f64;
        let is_nightly = series.span() > 3.0 && (bunching(1.0) > 0.4 || bunching(SIDEREAL_DAY) > 0.4);
        Self { resolution: is_nightly.then(|| 1.0 / series.span()) }
    }

    pub fn is_nightly(&self) -> bool {
        self.resolution.is_some()
    }

    /// The fundamental frequencies of the survey's own cycles.
    pub fn frequencies(&self) -> &'static [f64] {
        if self.is_nightly() { &[SIDEREAL_DAY, 1.0, SYNODIC_MONTH, SIDEREAL_MONTH, YEAR] } else { &[] }
    }

    /// Whether `frequency` is a whole number of cycles in a solar or sidereal day, or lies between those two.
    pub fn is_daily(&self, frequency: f64) -> bool {
        let multiple = frequency.round();
        self.resolution.is_some_and(|margin| {
            multiple >= 1.0 && (multiple - margin..multiple * SIDEREAL_DAY + margin).contains(&frequency)
        })
    }

    /// Whether `frequency` cannot be told from one of the survey's own.
    pub fn is_own(&self, frequency: f64) -> bool {
        let slow = [SYNODIC_MONTH, 2.0 * SYNODIC_MONTH, SIDEREAL_MONTH, YEAR, 2.0 * YEAR];
        let is_near = |margin: f64| slow.iter().any(|own| (frequency - own).abs() < (0.4 * margin).min(0.1 * own));
        self.is_daily(frequency) || self.resolution.is_some_and(is_near)
    }
}

/// The days from each time to the next one that differs.
pub(crate) fn gaps(time: &[f64]) -> impl Iterator<Item = f64> {
    time.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 0.0)
}

/// The Nyquist frequency, if the points lie on an even lattice: every frequency above it has an exact twin below.
pub(crate) fn nyquist_frequency(time: &[f64]) -> Option<f64> {
    let step = median(gaps(time));
    let is_whole = |steps: f64| steps > 0.5 && (steps - ((steps + 0.5) as u64) as f64).abs() < 0.01;
    let on_lattice = gaps(time).filter(|gap| is_whole(gap / step)).count();
    (on_lattice > 0 && on_lattice as f64 >= 0.95 * gaps(time).count() as f64).then(|| 0.5 / step)
}
