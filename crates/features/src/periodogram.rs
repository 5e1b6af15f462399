//! The Fourier power at every trial frequency, and its highest peaks.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;

use lcembed_kernels::{Isa, fourier_power};

use crate::joined::Series;
use crate::statistics::vertex;

/// Trial frequencies across the width of a peak, which is one cycle in the whole span.
const SAMPLES_PER_PEAK: f64 = 4.0;
/// This bounds a search's memory at 64 MiB.
const MAX_FREQUENCIES: f64 = (1 << 24) as f64;

/// The power from frequency 0 up, as the share of the variance that a sine would explain if phases were even.
pub(crate) struct Periodogram {
    pub step: f64,
    power: Vec<f32>,
}

impl Periodogram {
    /// `None` if reaching `highest` takes too many frequencies.
    pub fn new(isa: Isa, series: &Series, highest: f64) -> Option<Self> {
        Self::with_step(isa, series, highest, 1.0 / (SAMPLES_PER_PEAK * series.span()))
    }

    pub fn with_step(isa: Isa, series: &Series, highest: f64, step: f64) -> Option<Self> {
        let count = Some(highest / step).filter(|count| *count <= MAX_FREQUENCIES && step.is_normal())? as usize + 3;
        let cycles: Vec<_> = series.time.iter().map(|time| time * step).collect();
        let scale = (2.0 / series.variance).sqrt();
        let values: Vec<_> = series.value.iter().zip(&series.weight).map(|(y, w)| (scale * y * w) as f32).collect();
        let mut power = vec![0.0; count];
        fourier_power(isa, &cycles, &values, &mut power);
        Some(Self { step, power })
    }

    /// The power at the nearest trial frequency; 0 past the last.
    pub fn at(&self, frequency: f64) -> f64 {
        self.power.get((frequency / self.step + 0.5) as usize).map_or(0.0, |&power| f64::from(power))
    }

    /// The highest frequency whose power is above `least`.
    pub fn last_above(&self, least: f64) -> Option<f64> {
        self.power.iter().rposition(|&power| f64::from(power) > least).map(|index| index as f64 * self.step)
    }

    pub fn power(&self) -> &[f32] {
        &self.power
    }

    /// The frequencies of the `count` highest peaks in `range` that are `wanted`, highest first.
    pub fn peaks(&self, range: RangeInclusive<f64>, count: usize, wanted: impl Fn(f64) -> bool) -> Vec<f64> {
        const RUN: usize = 32;
        let first = ((range.start() / self.step) as usize).max(1);
        let end = ((range.end() / self.step + 2.0) as usize).min(self.power.len() - 1);
        let keep_highest = |peaks: &mut Vec<(f32, f64)>| {
            peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
            peaks.truncate(count);
        };
        let (mut peaks, mut least) = (Vec::new(), 0.0);
        for start in (first..end).step_by(RUN) {
            let run = start..end.min(start + RUN);
            // Most runs hold nothing high enough, and counting them is vectorised.
            if self.power[run.clone()].iter().map(|&power| u32::from(power > least)).sum::<u32>() == 0 {
                continue;
            }
            for index in run {
                let [before, power, after] = [self.power[index - 1], self.power[index], self.power[index + 1]];
                if power > least && power > before && power >= after {
                    let frequency = (index as f64 + vertex([before, power, after].map(f64::from))) * self.step;
                    if range.contains(&frequency) && wanted(frequency) {
                        peaks.push((power, frequency));
                    }
                }
            }
            if peaks.len() >= 2 * count {
                keep_highest(&mut peaks);
                least = peaks[count - 1].0;
            }
        }
        keep_highest(&mut peaks);
        peaks.into_iter().map(|(_, frequency)| frequency).collect()
    }
}

/// The power that a [`Periodogram`] has at one frequency, summed in float64.
pub(crate) fn exact_power(series: &Series, frequency: f64) -> f64 {
    let terms = series.value.iter().zip(&series.weight).map(|(value, weight)| value * weight);
    2.0 * fourier_amplitude(&series.time, terms, frequency).powi(2) / series.variance
}

/// |Σ `terms` exp(2πi `frequency` `time`)|.
pub(crate) fn fourier_amplitude(time: &[f64], terms: impl Iterator<Item = f64>, frequency: f64) -> f64 {
    let (mut re, mut im) = (0.0, 0.0);
    for (time, term) in time.iter().zip(terms) {
        let (sin, cos) = (TAU * (time * frequency).fract()).sin_cos();
        (re, im) = (re + term * cos, im + term * sin);
    }
    f64::hypot(re, im)
}
