//! Weighted least-squares fits of a constant and the harmonics of one frequency.

use std::f64::consts::TAU;

use crate::cholesky::{Cholesky, dot};
use crate::joined::Series;

/// The normal equations, factored. Terms come in the order 1, cos θ, sin θ, cos 2θ, …, so that one factorisation
/// holds the fit of every smaller number of harmonics.
pub(crate) struct Fit(Cholesky);

impl Fit {
    /// `window` and `signal` are as in [`lcembed_kernels::HarmonicSums`]. `damping` holds back the terms that gaps in
    /// phase leave undetermined.
    pub fn from_sums(window: &[[f64; 2]], signal: &[[f64; 2]], damping: f64) -> Self {
        let window = |harmonic: usize| if harmonic == 0 { [1.0, 0.0] } else { window[harmonic - 1] };
        let is_sine = |term: usize| term > 0 && term.is_multiple_of(2);
        let product = |row: usize, column: usize| {
            let (high, low) = (row.div_ceil(2), column.div_ceil(2));
            let ([cos_sum, sin_sum], [cos_gap, sin_gap]) = (window(high + low), window(high - low));
            0.5 * match (is_sine(row), is_sine(column)) {
                (false, false) => cos_gap + cos_sum,
                (true, true) => cos_gap - cos_sum,
                (true, false) => sin_sum + sin_gap,
                (false, true) => sin_sum - sin_gap,
            }
        };
        let right = |row: usize| if row == 0 { 0.0 } else { signal[(row - 1) / 2][(row - 1) % 2] };
        Self(Cholesky::new(1 + 2 * signal.len(), product, |_| damping, right))
    }

    /// The fit of up to this many harmonics, in float64.
    pub fn new(series: &Series, frequency: f64, harmonics: usize) -> Self {
        let (mut window, mut signal) = (vec![[0.0; 2]; 2 * harmonics], vec![[0.0; 2]; harmonics]);
        for ((time, value), weight) in series.time.iter().zip(&series.value).zip(&series.weight) {
            for (harmonic, [cos, sin]) in waves(time * frequency).take(window.len()).enumerate() {
                window[harmonic] = [window[harmonic][0] + weight * cos, window[harmonic][1] + weight * sin];
                if let Some(sum) = signal.get_mut(harmonic) {
                    *sum = [sum[0] + weight * value * cos, sum[1] + weight * value * sin];
                }
            }
        }
        Self::from_sums(&window, &signal, 1e-9)
    }

    /// The variance that this many harmonics explain.
    pub fn explained(&self, harmonics: usize) -> f64 {
        self.0.explained(1 + 2 * harmonics)
    }

    /// How many times larger the variance of `harmonic` is, in a fit of `harmonics`, than if the phases were even.
    pub fn variance_inflation(&self, harmonic: usize, harmonics: usize) -> f64 {
        [2 * harmonic - 1, 2 * harmonic].map(|term| self.0.variance(term, 1 + 2 * harmonics)).iter().sum::<f64>() / 4.0
    }

    /// The best curve of this many harmonics.
    pub fn shape(&self, harmonics: usize) -> Shape {
        let terms = self.0.solve(1 + 2 * harmonics);
        Shape { level: terms[0], harmonics: terms[1..].as_chunks().0.to_vec() }
    }
}

/// A Fourier series.
pub(crate) struct Shape {
    level: f64,
    /// The cosine and sine coefficients, from the first harmonic up.
    harmonics: Vec<[f64; 2]>,
}

impl Shape {
    pub fn at(&self, cycles: f64) -> f64 {
        self.level + self.harmonics.iter().zip(waves(cycles)).map(|(terms, wave)| dot(terms, &wave)).sum::<f64>()
    }

    /// `A` of the harmonic `A cos(hθ + φ)`.
    pub fn amplitude(&self, harmonic: usize) -> f64 {
        let [cos, sin] = self.harmonics[harmonic - 1];
        cos.hypot(sin)
    }

    /// `φ` of this harmonic less `harmonic` times that of the first, which does not depend on the origin of time.
    pub fn relative_phase(&self, harmonic: usize) -> f64 {
        let phase = |[cos, sin]: [f64; 2]| (-sin).atan2(cos);
        phase(self.harmonics[harmonic - 1]) - harmonic as f64 * phase(self.harmonics[0])
    }

    /// What is left of `series` without this curve.
    pub fn residuals(&self, series: &Series, frequency: f64) -> Series {
        let rest = series.time.iter().zip(&series.value).map(|(time, value)| value - self.at(time * frequency));
        Series::new(series.time.clone(), rest.collect(), series.weight.clone())
    }
}

/// The cosine and sine of each harmonic of a phase, from the first up.
pub(crate) fn waves(cycles: f64) -> impl Iterator<Item = [f64; 2]> {
    let (sin, cos) = (TAU * cycles.fract()).sin_cos();
    std::iter::successors(Some([cos, sin]), move |[re, im]| Some([re * cos - im * sin, re * sin + im * cos]))
}
