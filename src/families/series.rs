//! What the time-series models share: one input, `context`, in which NaN is a gap, cut into patches.

use lcembed_curves::Reduction;

use super::{Facts, HIDDEN, Input, Time, Tokens};
use crate::Pooling;

pub(super) const FACTS: Facts = Facts {
    windows: &[],
    bands: &[],
    poolings: &[Pooling::Mean, Pooling::Sequence],
    reduction: Reduction::End,
    brightness: None,
    time: Time::Unused,
    needs_errors: false,
    min_points: 2,
    inputs: &[Input { name: "context", shape: &[] }],
    own_tokens: [0, 0],
};

/// `values` as float32, with gaps before them up to `length`.
pub(super) fn context(values: &[f64], length: usize) -> Vec<f32> {
    std::iter::repeat_n(f32::NAN, length - values.len()).chain(values.iter().map(|&value| value as f32)).collect()
}

/// Adds up the values that are present in float32, in ONNX Runtime's order. A quiet star's spread is only some
/// thousand steps of its magnitude's last bit, so a better-rounded mean would move its embedding by over 1e-4.
fn sum_as_published(context: &[f32]) -> f32 {
    let mut lanes = [0.0; 8];
    for chunk in context.chunks(lanes.len()) {
        lanes.iter_mut().zip(chunk).for_each(|(lane, &value)| *lane += if value.is_nan() { 0.0 } else { value });
    }
    let [a, b, c, d] = [0, 1, 2, 3].map(|lane| lanes[lane] + lanes[lane + 4]);
    (a + c) + (b + d)
}

/// The mean and the population standard deviation of the values that are present.
pub(super) fn mean_and_spread(context: &[f32]) -> (f32, f32) {
    let present = || context.iter().filter(|value| !value.is_nan()).map(|&value| f64::from(value));
    let count = present().count().max(1) as f64;
    let mean = sum_as_published(context) / count as f32;
    let variance = present().map(|value| (value - f64::from(mean)).powi(2)).sum::<f64>() / count;
    (mean, variance.sqrt() as f32)
}

/// One token per patch. Patches before the first `valid` one are dropped unless their rows are wanted: they are
/// hidden as keys, and positions count from the end.
pub(super) fn patch_tokens<F: AsRef<[f32]>>(valid: &[bool], pooling: Pooling, features: impl Fn(usize) -> F) -> Tokens {
    let first_valid = valid.iter().position(|&valid| valid).unwrap_or(valid.len() - 1);
    let mut tokens = Tokens::default();
    for (patch, &valid) in valid.iter().enumerate().skip(if pooling == Pooling::Sequence { 0 } else { first_valid }) {
        let token = tokens.push(features(patch).as_ref(), if valid { 0.0 } else { HIDDEN }, valid);
        tokens.rows.push(token);
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_is_rounded_as_onnx_runtime_rounds_it() {
        // The sum is that of ReduceSum in ONNX Runtime 1.32; the exact one rounds to 17447.958984375.
        let context: Vec<f32> = (0..1024).map(|slot| 17.0 + (slot * 37 % 79) as f32 / 1000.0).collect();
        assert_eq!(mean_and_spread(&context).0, 17447.957 / 1024.0);
    }
}
