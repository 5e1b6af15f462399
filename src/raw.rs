//! Embedding without the cleaning, for the catalogue job and the Python package. No promise of stability covers it.

use std::sync::Arc;

use lcembed_backend::Threads;
use lcembed_curves::Conversion;
pub use lcembed_curves::CurveBuf;

use crate::embedder::Observations;
pub use crate::engine::BatchSize;
use crate::windows::Accumulator;
use crate::{Brightness, Curve, Embedder, Embedding, Error, Model, Outcome, Pooling, Reduction};

/// One window's share of each input of the published file, in the order of [`inputs`].
pub type Inputs = Vec<Vec<f32>>;

/// The name of each input of the published file, and its shape without the batch axis; empty for any length.
pub fn inputs(model: Model) -> impl Iterator<Item = (&'static str, &'static [usize])> {
    model.facts().inputs.iter().map(|input| (input.name, input.shape))
}

/// Preprocesses one window, given a part for each limit of [`Model::window`]. What the model does not use may be
/// empty. Flux has the `zero_point`.
pub fn prepare(model: Model, mut parts: Vec<CurveBuf>, zero_point: Option<f64>) -> Result<Inputs, Error> {
    let has_band_column = !model.bands().is_empty() && model.window().len() == 1;
    let fits = |(part, &limit): (&CurveBuf, &usize)| {
        let used = [
            (model.uses_time(), part.time.len()),
            (model.needs_errors(), part.error.len()),
            (has_band_column, part.band.len()),
        ];
        part.value.len() <= limit && used.iter().all(|&(is_used, length)| !is_used || length == part.value.len())
    };
    if parts.len() != model.window().len() || !parts.iter().zip(model.window()).all(fits) {
        let limits = model.window();
        return Err(Error::InvalidOption(format!(
            "a window of {model} needs arrays of one length, at most {limits:?}"
        )));
    }
    let scale = flux_scale(model, zero_point)?;
    for part in &mut parts {
        part.value.iter_mut().chain(&mut part.error).for_each(|value| *value *= scale);
    }
    Ok(model.family().prepare(&parts))
}

/// A flux of 1 on the model's own scale.
fn flux_scale(model: Model, zero_point: Option<f64>) -> Result<f64, Error> {
    let Some(wanted @ Brightness::Flux { .. }) = model.brightness() else { return Ok(1.0) };
    match Conversion::between(Brightness::Flux { zero_point }, wanted) {
        Some(Conversion::Scale(factor)) => Ok(factor),
        _ => Err(Error::InvalidOption(format!("{model} needs the flux's zero point"))),
    }
}

/// Few, so that a long curve hears Ctrl-C soon.
const WINDOWS_PER_ROUND: usize = 64;

/// Embeds the windows of one curve. With `weights`, one for each window, the results are averaged; otherwise they are
/// stacked. Between rounds of windows it asks whether to `go_on`.
pub fn run(
    embedder: &Embedder,
    windows: &[Inputs],
    weights: Option<&[usize]>,
    go_on: impl FnMut() -> bool,
) -> Result<Embedding, Error> {
    let (model, pooling, averaged) = (embedder.model(), embedder.pooling(), weights.is_some());
    check_windows(model, windows, pooling == Pooling::Sequence && !averaged)?;
    let mut accumulator = Accumulator::new(model, pooling, averaged);
    let mut weights = weights.unwrap_or_default().iter().copied();
    let take = |_: &Inputs, inputs: &Inputs, embedding| accumulator.add(inputs, embedding, weights.next().unwrap_or(1));
    embedder.run_windows(windows, WINDOWS_PER_ROUND, Clone::clone, take, go_on)?;
    Ok(accumulator.finish())
}

/// As [`Embedder::embed_batch`], for curves from which a reader has already dropped the bad observations.
pub fn embed_cleaned(embedder: &Embedder, curves: &[Curve<'_>]) -> Result<Vec<Outcome>, Error> {
    embedder.embed_all(curves, Observations::Cleaned)
}

/// The threads that `embedder` computes on.
pub fn threads(embedder: &Embedder) -> Arc<Threads> {
    embedder.threads.clone()
}

/// How much `embedder` takes at once, if it is on a GPU and its batches are ragged.
pub fn batch_size(embedder: &Embedder) -> Option<BatchSize> {
    embedder.engine.batch_size()
}

/// The observations in one token of a model that takes windows of any length.
const PATCH: usize = 16;

/// Callers may have changed the tensors since [`prepare`].
fn check_windows(model: Model, windows: &[Inputs], of_one_length: bool) -> Result<(), Error> {
    let fits = |window: &Inputs| {
        let has_size = |((_, shape), values): ((&str, &[usize]), &Vec<f32>)| match shape {
            [] => !values.is_empty() && values.len().is_multiple_of(PATCH) && values.len() <= model.window()[0],
            shape => values.len() == shape.iter().product::<usize>(),
        };
        window.len() == inputs(model).count() && inputs(model).zip(window).all(has_size)
    };
    let problem = if windows.is_empty() || !windows.iter().all(fits) {
        format!("the tensors are not those of {model}; make them with its `preprocess_lc`")
    } else if of_one_length && windows.iter().any(|window| window[0].len() != windows[0][0].len()) {
        "the windows differ in length, so their sequences cannot be stacked; use one reduction".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::InvalidOption(problem))
}

/// The same loaded model, with another way to clean and cut curves.
pub fn with_options(embedder: &Embedder, reductions: &[Reduction], sentinel: f64) -> Result<Embedder, Error> {
    let options = embedder.options.clone().reductions(reductions.iter().copied()).sentinel(sentinel);
    options.check()?;
    Ok(Embedder { options, ..embedder.clone() })
}
