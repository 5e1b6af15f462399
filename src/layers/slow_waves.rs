//! Astromer's first block reads a linear map of the magnitude plus sinusoids of time, most of which are slow.
//!
//! Over the span of a survey, interpolation between a few slow rates gives all the others to float32's precision. So the
//! projections read a narrower encoding: the fast channels, those few rates and the magnitude, or 112 values for 256.

use std::f64::consts::PI;

use burn::tensor::Tensor;
use lcembed_kernels::{Epilogue, Scratch};

use super::dense::{Affine, Dense};
use super::slot::Loader;
use super::time::SinusoidalEncoding;
use crate::weights::Fault;

/// The interpolation holds within this many days of a window's mean time. Other tokens take the whole projections.
pub(crate) const REACH: f32 = 4096.0;
/// The most radians that a slow sinusoid turns through within the reach.
const SLOW_ANGLE: f32 = 8.0;
/// Chebyshev's nodes above zero. With their negatives they err by at most 4 J₂₂(8), or 4e-8.
const NODES: usize = 11;
/// The features of a token are its magnitude, its time, and whether it is padding.
const FEATURES: usize = 3;

pub(super) struct SlowWaves {
    of_magnitude: Dense,
    encoding: SinusoidalEncoding,
}

fn nodes() -> [f32; NODES] {
    std::array::from_fn(|node| (PI * (node as f64 + 0.5) / (2 * NODES) as f64).cos() as f32 * SLOW_ANGLE / REACH)
}

/// The shares of the nodes' sines in the sine at `rate`, or of their cosines in the cosine. Over the rate, a cosine is a
/// function of the rate's square, and so is a sine divided by the rate; these are Lagrange's weights for that.
fn shares(rate: f32, is_sine: bool) -> [f32; NODES] {
    let (rate, nodes) = (f64::from(rate), nodes().map(f64::from));
    nodes.map(|own| {
        let others = nodes.iter().filter(|&&other| other != own);
        let share: f64 = others.map(|other| (rate * rate - other * other) / (own * own - other * other)).product();
        (if is_sine { share * rate / own } else { share }) as f32
    })
}

impl SlowWaves {
    /// Also gives the map from the narrow encoding to the whole one. `None` if too few of the sinusoids are slow.
    pub fn load(loader: &Loader<'_>) -> Result<Option<(Self, Affine)>, Fault> {
        let (whole, rates) = (Affine::load(loader, "waves")?, loader.values("waves_rates")?);
        let fast = rates.iter().rposition(|&rate| rate.abs() * REACH > SLOW_ANGLE).map_or(0, |last| last + 1);
        // Sines have the even channels. At the rate 0, the last sine adds nothing to the magnitude, and the cosine is 1.
        let fast = fast.next_multiple_of(2);
        let (magnitude, inputs) = (fast + 2 * NODES, fast + 2 * NODES + 2);
        if inputs >= rates.len() {
            return Ok(None);
        }
        let bias = whole.bias.unwrap_or_else(|| vec![0.0; rates.len()]);
        let mut basis = Affine { weight: vec![0.0; rates.len() * inputs], inputs, bias: None };
        for (channel, row) in basis.weight.chunks_mut(inputs).enumerate() {
            if channel < fast {
                row[channel] = 1.0;
                continue;
            }
            let of_nodes = row[fast + channel % 2..].iter_mut().step_by(2);
            of_nodes.zip(shares(rates[channel], channel % 2 == 0)).for_each(|(weight, share)| *weight = share);
            (row[magnitude], row[magnitude + 1]) = (whole.weight[channel], bias[channel]);
        }
        let after_fast = |values: &[f32], rest: [f32; 2]| [&values[..fast], &[0.0; 2 * NODES], &rest].concat();
        let (weight, bias) = (after_fast(&whole.weight, [1.0, 0.0]), Some(after_fast(&bias, [0.0; 2])));
        let rates = [&rates[..fast], nodes().map(|node| [node; 2]).as_flattened(), &[0.0; 2]].concat();
        let of_magnitude = Affine { weight, inputs: 1, bias }.place(loader);
        Ok(Some((Self { of_magnitude, encoding: SinusoidalEncoding::new(rates, loader) }, basis)))
    }

    /// The narrow encoding.
    pub fn encode(&self, features: Tensor<3>) -> Tensor<3> {
        let [magnitudes, times] = [0, 1].map(|feature| features.clone().narrow(2, feature, 1));
        self.encoding.forward(self.of_magnitude.forward(magnitudes), times)
    }
}

/// Replaces the rows of `projected` whose `features` are beyond the reach by what `projection` makes of their `tokens`.
pub(super) fn redo_far_tokens(projected: &mut Scratch, projection: &Dense, tokens: &[f32], features: &[f32]) {
    let [width, outputs] = projection.sizes();
    let far = features.chunks(FEATURES).enumerate().filter(|(_, own)| own[1].abs() > REACH).map(|(row, _)| row);
    let far_tokens = Vec::from_iter(far.clone().flat_map(|row| &tokens[row * width..][..width]).copied());
    for (row, whole) in far.zip(projection.to_scratch(&far_tokens, Epilogue::Store).chunks(outputs)) {
        projected[row * outputs..][..outputs].copy_from_slice(whole);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_sinusoids_are_met_to_the_precision_of_float32() {
        for (is_sine, wave) in [(true, f64::sin as fn(f64) -> f64), (false, f64::cos)] {
            for (rate, step) in (0..=40).flat_map(|rate| (-20..=20).map(move |step| (rate as f32 / 40.0, step))) {
                let (rate, time) = (rate * SLOW_ANGLE / REACH, f64::from(REACH) * f64::from(step) / 20.0);
                let at = |rate: f32| wave(f64::from(rate) * time);
                let terms = shares(rate, is_sine).into_iter().zip(nodes());
                let sum: f64 = terms.map(|(share, node)| f64::from(share) * at(node)).sum();
                assert!((sum - at(rate)).abs() < 1e-7, "{rate} {time}");
            }
        }
    }
}
