//! Astromer's first block reads a linear map of the magnitude plus sinusoids of time, most of which are slow.
//!
//! Over the span of a survey, a few polynomials of time give all the slow ones to float32's precision. So the projections
//! read those polynomials, the magnitude and the fast channels: 110 values in place of 256.

use std::f64::consts::{FRAC_PI_2, PI};

use lcembed_kernels::{Epilogue, Scratch};

use super::dense::{Affine, Dense};
use super::slot::Loader;
use crate::weights::Fault;

/// The polynomials hold within this many days of a window's mean time. Other tokens take the whole projections.
const REACH: f64 = 4096.0;
/// The most radians that a slow sinusoid turns through within the reach.
const SLOW_ANGLE: f64 = 8.0;
/// Chebyshev's polynomials. The first that is left out has a coefficient of at most 2 J₂₂(8), or 2e-8.
const TERMS: usize = 22;
/// The features of a token are its magnitude, its time, and whether it is padding.
const FEATURES: usize = 3;

pub(super) struct SlowWaves {
    /// The leading channels, which are read as they are.
    fast: usize,
    /// The projections, of those channels, the magnitude and the polynomials.
    maps: [Dense; 2],
}

/// The coefficients of `function` on -1..1.
fn chebyshev_series(function: impl Fn(f64) -> f64) -> [f64; TERMS] {
    const NODES: usize = 2 * TERMS;
    let angles = (0..NODES).map(|node| PI * (node as f64 + 0.5) / NODES as f64);
    let values = Vec::from_iter(angles.map(|angle| (angle, function(angle.cos()))));
    std::array::from_fn(|term| {
        let sum: f64 = values.iter().map(|(angle, value)| value * (term as f64 * angle).cos()).sum();
        sum * if term == 0 { 1.0 } else { 2.0 } / NODES as f64
    })
}

impl SlowWaves {
    /// `None` if too few of the sinusoids are slow.
    pub fn load(loader: &Loader<'_>, projections: [&Affine; 2]) -> Result<Option<Self>, Fault> {
        let (of_magnitude, rates) = (Affine::load(loader, "waves")?, loader.values("waves_rates")?);
        let fast =
            rates.iter().rposition(|&rate| f64::from(rate).abs() * REACH > SLOW_ANGLE).map_or(0, |last| last + 1);
        let inputs = fast + 1 + TERMS;
        if inputs >= rates.len() {
            return Ok(None);
        }
        let mut basis = Affine { weight: vec![0.0; rates.len() * inputs], inputs, bias: None };
        for (channel, row) in basis.weight.chunks_mut(inputs).enumerate() {
            if channel < fast {
                row[channel] = 1.0;
                continue;
            }
            let bias = of_magnitude.bias.as_ref().map_or(0.0, |bias| f64::from(bias[channel]));
            let (rate, shift) = (f64::from(rates[channel]) * REACH, FRAC_PI_2 * (channel % 2) as f64);
            row[fast] = of_magnitude.weight[channel];
            row[fast + 1..]
                .copy_from_slice(&chebyshev_series(|x| bias + (rate * x + shift).sin()).map(|term| term as f32));
        }
        Ok(Some(Self { fast, maps: projections.map(|map| map.clone().after(&basis).place(loader)) }))
    }

    /// What `projections` make of the `tokens`, which have these `features`.
    pub fn project(&self, projections: &[Dense; 2], tokens: &[f32], features: &[f32]) -> [Scratch; 2] {
        let (width, inputs) = (projections[0].sizes()[0], self.fast + 1 + TERMS);
        let (mut coordinates, mut far) = (Scratch::new(tokens.len() / width * inputs), Vec::new());
        let rows = coordinates.chunks_mut(inputs).zip(tokens.chunks(width).zip(features.chunks(FEATURES)));
        for (row, (coordinates, (token, features))) in rows.enumerate() {
            coordinates[..self.fast].copy_from_slice(&token[..self.fast]);
            coordinates[self.fast] = features[0];
            let x = f64::from(features[1]) / REACH;
            far.extend((x.abs() > 1.0).then_some(row));
            let (x, mut pair) = (x.clamp(-1.0, 1.0), [1.0, x.clamp(-1.0, 1.0)]);
            for polynomial in &mut coordinates[self.fast + 1..] {
                (*polynomial, pair) = (pair[0] as f32, [pair[1], 2.0 * x * pair[1] - pair[0]]);
            }
        }
        let far_tokens = Vec::from_iter(far.iter().flat_map(|row| &tokens[row * width..][..width]).copied());
        [0, 1].map(|map| {
            let (mut projected, outputs) =
                (self.maps[map].to_scratch(&coordinates, Epilogue::Store), self.maps[map].sizes()[1]);
            for (row, whole) in
                far.iter().zip(projections[map].to_scratch(&far_tokens, Epilogue::Store).chunks(outputs))
            {
                projected[row * outputs..][..outputs].copy_from_slice(whole);
            }
            projected
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_slow_sinusoid_is_met_to_the_precision_of_float32() {
        for shift in [0.0, FRAC_PI_2] {
            let wave = |x: f64| (SLOW_ANGLE * x + shift).sin();
            let series = chebyshev_series(wave);
            for x in (-100..=100).map(|step| f64::from(step) / 100.0) {
                let sum: f64 =
                    series.iter().zip(0..).map(|(factor, term)| factor * (f64::from(term) * x.acos()).cos()).sum();
                assert!((sum - wave(x)).abs() < 3e-8, "{x}");
            }
        }
    }
}
