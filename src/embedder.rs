use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lcembed_backend::{Threads, profile};
use lcembed_curves::{Cleaning, CurveBuf};
use rayon::prelude::*;

use crate::engine::Engine;
use crate::error::listed;
use crate::families::Time;
use crate::windows::{Joiner, Windows};
use crate::{Curve, Device, EmbedderBuilder, Error, Model, Outcome, Pooling, Precision, Reduction, Status};

/// Windows go to the model in waves of about this many floats, so that a curve of any length takes bounded memory.
const WAVE_FLOATS: usize = 8 << 20;
/// A longer span means that the times are not in days.
const MAX_SPAN_DAYS: f64 = 100_000.0;
/// From 1886 to 2132.
const PLAUSIBLE_MJD: std::ops::Range<f64> = 10_000.0..100_000.0;

/// A loaded model. Clones share its weights and threads, and it can be used from several threads at once.
#[derive(Clone)]
pub struct Embedder {
    pub(crate) options: EmbedderBuilder,
    pub(crate) engine: Arc<Engine>,
    pub(crate) threads: Arc<Threads>,
    pub(crate) weights_sha256: String,
}

impl Embedder {
    /// Starts from the defaults of `model`.
    pub fn builder(model: Model) -> EmbedderBuilder {
        EmbedderBuilder::new(model)
    }

    /// The model.
    pub fn model(&self) -> Model {
        self.options.model
    }

    /// The pooling.
    pub fn pooling(&self) -> Pooling {
        self.options.pooling
    }

    /// The reductions.
    pub fn reductions(&self) -> &[Reduction] {
        &self.options.reductions
    }

    /// The device in use; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.options.device
    }

    /// The precision.
    pub fn precision(&self) -> Precision {
        self.options.precision
    }

    /// The same model, whose calls give [`Error::Cancelled`] soon after `flag` is set.
    #[must_use]
    pub fn cancelled_by(&self, flag: Arc<AtomicBool>) -> Self {
        let mut embedder = self.clone();
        embedder.options.pacing.cancel = Some(flag);
        embedder
    }

    /// The SHA-256 of the weights file, in hexadecimal.
    pub fn weights_sha256(&self) -> &str {
        &self.weights_sha256
    }

    /// Embeds one curve, as [`embed_batch`](Self::embed_batch) would.
    pub fn embed(&self, curve: Curve<'_>) -> Result<Outcome, Error> {
        Ok(self.embed_batch([curve])?.remove(0))
    }

    /// Embeds curves of any lengths, and gives one outcome for each, in order.
    ///
    /// Each curve is cleaned first: observations that are NaN, infinite or sentinel magnitudes are dropped and
    /// counted, the rest are converted to what the model needs and sorted by time. On the `cpu` device a curve's
    /// embedding is the same to the bit whatever its batch. A few thousand curves per call use the processor best.
    pub fn embed_batch<'a>(&self, curves: impl IntoIterator<Item = Curve<'a>>) -> Result<Vec<Outcome>, Error> {
        let curves: Vec<Curve<'a>> = curves.into_iter().collect();
        self.threads.install(|| self.embed_in_pool(&curves)).map_err(Error::runtime)?
    }

    fn embed_in_pool(&self, curves: &[Curve<'_>]) -> Result<Vec<Outcome>, Error> {
        let span = profile::span("layer", "windows");
        let planned: Vec<_> = curves.par_iter().map(|&curve| self.plan(curve)).collect();
        let (mut outcomes, mut plans) = (Vec::with_capacity(curves.len()), Vec::with_capacity(curves.len()));
        for (index, plan) in planned.into_iter().enumerate() {
            let (outcome, windows) = plan.map_err(|problem| Error::UnsuitableCurve { index, problem })?;
            outcomes.push(outcome);
            plans.extend(windows.map(|windows| (index, windows)));
        }
        drop(span);

        let (indices, plans): (Vec<usize>, Vec<Windows>) = plans.into_iter().unzip();
        for (index, joiner) in indices.into_iter().zip(self.run_windows(&plans)?) {
            let embedding = joiner.finish();
            if embedding.values.iter().fold(true, |finite, value| finite & value.is_finite()) {
                outcomes[index].embedding = Some(embedding);
            } else {
                outcomes[index].status = Status::NonFiniteOutput;
            }
        }
        Ok(outcomes)
    }

    /// The outcome so far, and the windows of a curve that can be embedded.
    fn plan(&self, curve: Curve<'_>) -> Result<(Outcome, Option<Windows>), String> {
        let facts = self.model().facts();
        let (clean, dropped) = self.cleaning(curve)?.clean(curve);
        self.check_times(&clean)?;
        let used = clean.time.len();
        let windows = Windows::new(facts, self.reductions(), clean, curve.seed());
        let status = match used {
            0 => Status::Empty,
            _ if used < facts.min_points => Status::TooFewPoints,
            _ if windows.is_constant() => Status::Constant,
            _ => Status::Ok,
        };
        let windows = (status == Status::Ok).then_some(windows);
        let was_cut = windows.as_ref().is_some_and(Windows::cuts);
        let has_thin_window = windows.as_ref().is_some_and(|windows| windows.last_is_thin(facts));
        Ok((Outcome { status, used, dropped, embedding: None, was_cut, has_thin_window }, windows))
    }

    fn cleaning(&self, curve: Curve<'_>) -> Result<Cleaning, String> {
        let (model, bands) = (self.model(), self.model().bands());
        let indices = curve.band().unwrap_or_default();
        if bands.is_empty() && indices.iter().any(|band| *band != indices[0]) {
            return Err(format!("it has several bands, but {model} takes one; give each band as a curve of its own"));
        }
        if !bands.is_empty() {
            let wanted = || format!("give each observation's band as an index into {}", listed(bands));
            if indices.len() != curve.len() {
                return Err(format!("it has no bands, which {model} needs; {}", wanted()));
            }
            if let Some(row) = indices.iter().position(|&band| usize::from(band) >= bands.len()) {
                return Err(format!("observation {row} has band {}, which {model} lacks; {}", indices[row], wanted()));
            }
        }
        if model.needs_errors() && curve.error().is_none() && !curve.is_empty() {
            return Err(format!("it has no uncertainties, which {model} needs; give them"));
        }
        let wanted = model.brightness().unwrap_or(curve.brightness());
        let cleaning = Cleaning::new(curve.brightness(), wanted, self.options.sentinel);
        let cleaning = cleaning.ok_or_else(|| format!("its flux has no zero point, which {model} needs; give one"))?;
        Ok(cleaning.needing_errors(model.needs_errors()))
    }

    fn check_times(&self, clean: &CurveBuf) -> Result<(), String> {
        let (Some(&first), Some(&last)) = (clean.time.first(), clean.time.last()) else { return Ok(()) };
        match self.model().facts().time {
            Time::Days if last - first > MAX_SPAN_DAYS => {
                Err(format!("its times span {}, too long to be days; convert them to days", last - first))
            }
            Time::Mjd if !PLAUSIBLE_MJD.contains(&first) || !PLAUSIBLE_MJD.contains(&last) => {
                Err(format!("its times run from {first} to {last}, but {} needs MJD; convert them", self.model()))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn run_windows(&self, curves: &[Windows]) -> Result<Vec<Joiner>, Error> {
        let (model, pooling) = (self.model(), self.pooling());
        let slots: usize = model.window().iter().sum();
        let rows = if pooling == Pooling::Sequence { slots.min(512) } else { 1 };
        let wave = (WAVE_FLOATS / (8 * slots.min(256) + rows * model.dimension())).max(rayon::current_num_threads());

        let mut joiners: Vec<Joiner> = curves.iter().map(|windows| windows.joiner(model.dimension())).collect();
        let all: Vec<(usize, usize)> =
            (0..curves.len()).flat_map(|curve| (0..curves[curve].len()).map(move |window| (curve, window))).collect();
        for wave in all.chunks(all.len().div_ceil(all.len().div_ceil(wave).max(1)).max(1)) {
            let inputs: Vec<_> = wave.par_iter().map(|&(curve, window)| curves[curve].inputs(model, window)).collect();
            let embeddings = self.engine.run(&inputs, pooling, &self.options.pacing)?;
            for ((&(curve, _), inputs), embedding) in wave.iter().zip(&inputs).zip(embeddings) {
                joiners[curve].add(model, pooling, inputs, embedding);
            }
        }
        Ok(joiners)
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("options", &self.options).finish_non_exhaustive()
    }
}
