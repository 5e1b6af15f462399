//! What the times alone say about which frequencies can be trusted.

use std::iter::repeat;

use crate::joined::Series;
use crate::screen::fourier_amplitude;
use crate::statistics::median;

/// Sidereal days in a solar day.
const SIDEREAL: f64 = 1.002_737_9;
/// The night has little power at higher multiples of a cycle a day.
const DAILY_HARMONICS: f64 = 4.0;

/// The frequencies at which the night itself varies: airmass, twilight and the season.
pub(crate) struct DailyAliases {
    /// How near to a multiple of a cycle a day is too near. `None` if the points are spread round the clock.
    margin: Option<f64>,
}

impl DailyAliases {
    pub fn of(series: &Series) -> Self {
        let bunching = |frequency| fourier_amplitude(&series.time, repeat(1.0), frequency) / series.len() as f64;
        let is_nightly = series.span() > 3.0 && bunching(1.0).max(bunching(SIDEREAL)) > 0.4;
        Self { margin: is_nightly.then(|| 1.0 / series.span()) }
    }

    pub fn contains(&self, frequency: f64) -> bool {
        let multiple = frequency.round();
        self.margin.is_some_and(|margin| {
            (1.0..=DAILY_HARMONICS).contains(&multiple)
                && (multiple - margin..multiple * SIDEREAL + margin).contains(&frequency)
        })
    }
}

/// The Nyquist frequency, if the points lie on an even lattice: every frequency above it has an exact twin below.
pub(crate) fn nyquist_frequency(series: &Series) -> Option<f64> {
    let gaps = || series.time.windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 0.0);
    let step = median(gaps());
    let on_lattice = gaps().filter(|gap| *gap > 0.5 * step && (gap / step - (gap / step).round()).abs() < 0.01).count();
    (on_lattice > 0 && on_lattice as f64 >= 0.95 * gaps().count() as f64).then(|| 0.5 / step)
}
