//! Every kernel, on every instruction set of this processor, against a naive float64 twin.

mod attention;
mod convolution;
#[cfg(target_arch = "x86_64")]
mod distances;
mod forest;
mod products;
mod recurrent;
mod rows;
mod screen;
mod support;

use support::{assert_close, bits, dot, noise, on_three_threads};

fn naive_softmax(scores: &[f64]) -> Vec<f64> {
    let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.iter().map(|score| (score - largest).exp()).sum();
    scores.iter().map(|score| (score - largest).exp() / total).collect()
}
