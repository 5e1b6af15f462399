//! A few windows on which two ways of running one model must agree.

use lcembed_curves::CurveBuf;

use crate::engine::{Engine, RunOptions};
use crate::families::Inputs;
use crate::simulation::Simulated;
use crate::windows::Windows;
use crate::{Error, Model, Pooling, Reduction};

/// The relative error within which two ways agree: half of what parity allows, and several times what rounding alone
/// does to the probes.
pub(crate) const AGREEMENT: f64 = 5e-5;

/// Short, partly padded, and full. With under a tenth of its window filled, trained Astromer 1 magnifies rounding
/// until two correct float32 runs differ by 1e-4, so no probe is that short.
pub(crate) fn probes(model: Model) -> Vec<Inputs> {
    windows_of(model, &[|limit| (limit / 5).min(41), |limit| limit / 2 + 1, |limit| limit])
}

/// Windows that are mostly padding. Shortened, the first has no padding left, and the second has a little.
pub(crate) fn short_probes(model: Model) -> Vec<Inputs> {
    windows_of(model, &[|_| 6, |limit| limit / 2 + 1])
}

/// Simulated windows, each with a length that follows from the limit.
fn windows_of(model: Model, lengths: &[fn(usize) -> usize]) -> Vec<Inputs> {
    let counts = |length: &fn(usize) -> usize| Vec::from_iter(model.window().iter().copied().map(length));
    lengths.iter().zip(1..).map(|(length, seed)| window(model, &counts(length), seed)).collect()
}

/// Simulated windows with about so many observations each.
pub(crate) fn windows_with(model: Model, points: impl Iterator<Item = usize>) -> Vec<Inputs> {
    points.zip(1..).map(|(points, seed)| window(model, &counts_with(model, points), seed)).collect()
}

/// About so many observations, shared among the bands as the window's slots are.
pub(crate) fn counts_with(model: Model, points: usize) -> Vec<usize> {
    let slots: usize = model.window().iter().sum();
    model.window().iter().map(|&limit| (limit * points).div_ceil(slots).min(limit)).collect()
}

fn window(model: Model, counts: &[usize], seed: u64) -> Inputs {
    let Simulated { time, value, error, band, .. } = Simulated::new(model, counts, seed);
    inputs_of(model, CurveBuf { time, value, error, band })
}

/// For a clean curve that fits one window.
pub(crate) fn inputs_of(model: Model, curve: CurveBuf) -> Inputs {
    Windows::new(model.facts(), &[Reduction::End], curve, 0).inputs(model, 0)
}

/// The embeddings of the probes under each of `poolings`.
pub(crate) fn answers(model: Model, engine: &Engine, poolings: &[Pooling]) -> Result<Vec<Vec<Vec<f32>>>, Error> {
    let probes = probes(model);
    poolings.iter().map(|&pooling| engine.run(&probes, pooling, &RunOptions::default())).collect()
}

/// The largest relative error among the embeddings.
pub(crate) fn largest_error(found: &[Vec<f32>], expected: &[Vec<f32>]) -> f64 {
    found.iter().zip(expected).map(|(found, expected)| relative_error(found, expected)).fold(0.0, f64::max)
}

/// The relative L2 error; infinite if the lengths differ or a value is NaN.
pub fn relative_error(found: &[f32], expected: &[f32]) -> f64 {
    let squares = found.iter().zip(expected).map(|(&found, &expected)| f64::from(found - expected).powi(2));
    let size = expected.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
    let error = (squares.sum::<f64>() / size.max(f64::MIN_POSITIVE)).sqrt();
    if found.len() == expected.len() && !error.is_nan() { error } else { f64::INFINITY }
}
