use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lcembed_backend::{Threads, profile};
use lcembed_curves::{Cleaning, CurveBuf, Dropped, MAX_SPAN_DAYS, PLAUSIBLE_MJD};
use rayon::prelude::*;

use crate::engine::Engine;
use crate::error::listed;
use crate::families::{Inputs, Time};
use crate::windows::{Accumulator, Windows};
use crate::{Curve, Device, EmbedderBuilder, Error, Model, Outcome, Pooling, Precision, Reduction, Status};

/// Windows go to the model in rounds of about this many floats, so that a curve of any length takes bounded memory.
const ROUND_FLOATS: usize = 8 << 20;
const GPU_ROUND_FLOATS: usize = 40 << 20;
/// Rough sizes, to fill a round by: the floats of input for each observation, and the observations and the rows of a
/// sequence that a window seldom exceeds.
const FLOATS_PER_OBSERVATION: usize = 8;
const USUAL_OBSERVATIONS: usize = 256;
const USUAL_SEQUENCE_ROWS: usize = 512;

/// Whether bad observations have already been dropped.
#[derive(Clone, Copy)]
pub(crate) enum Observations {
    Raw,
    Cleaned,
}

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
        embedder.options.run_options.cancel = Some(flag);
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
    /// Each curve is cleaned first: observations that are NaN, infinite or placeholders such as 99.99 are dropped and
    /// counted, the rest are converted to what the model needs and sorted by time. On the `cpu` device a curve's
    /// embedding is the same to the bit whatever its batch. A few thousand curves per call use the processor best.
    pub fn embed_batch<'a>(&self, curves: impl IntoIterator<Item = Curve<'a>>) -> Result<Vec<Outcome>, Error> {
        let curves: Vec<Curve<'a>> = curves.into_iter().collect();
        self.embed_all(&curves, Observations::Raw)
    }

    pub(crate) fn embed_all(&self, curves: &[Curve<'_>], observations: Observations) -> Result<Vec<Outcome>, Error> {
        self.threads.install(|| self.embed_in_pool(curves, observations)).map_err(Error::runtime)?
    }

    fn embed_in_pool(&self, curves: &[Curve<'_>], observations: Observations) -> Result<Vec<Outcome>, Error> {
        let span = profile::span("layer", "windows");
        let cut: Vec<_> = curves.par_iter().map(|&curve| self.cut_into_windows(curve, observations)).collect();
        let (mut outcomes, mut windowed) = (Vec::with_capacity(curves.len()), Vec::with_capacity(curves.len()));
        for (index, cut) in cut.into_iter().enumerate() {
            let (outcome, windows) = cut.map_err(|problem| Error::UnsuitableCurve { index, problem })?;
            outcomes.push(outcome);
            windowed.extend(windows.map(|windows| (index, windows)));
        }
        drop(span);

        let (indices, windowed): (Vec<usize>, Vec<Windows>) = windowed.into_iter().unzip();
        for (index, accumulator) in indices.into_iter().zip(self.run_curves(&windowed)?) {
            let embedding = accumulator.finish();
            // Unlike `all`, this has no branch, so it is vectorised.
            if embedding.values.iter().fold(true, |finite, value| finite & value.is_finite()) {
                outcomes[index].embedding = Some(embedding);
            } else {
                outcomes[index].status = Status::NonFiniteOutput;
            }
        }
        Ok(outcomes)
    }

    /// The outcome so far, and the windows of a curve that can be embedded.
    fn cut_into_windows(
        &self,
        curve: Curve<'_>,
        observations: Observations,
    ) -> Result<(Outcome, Option<Windows>), String> {
        let facts = self.model().facts();
        let cleaning = self.cleaning(curve)?;
        let (clean, dropped) = match observations {
            Observations::Raw => cleaning.clean(curve),
            Observations::Cleaned => (cleaning.convert_and_sort(curve), Dropped::default()),
        };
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
        let wanted = model.brightness().unwrap_or(curve.brightness().on_common_scale());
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

    /// Call it from inside the thread pool.
    fn run_curves(&self, curves: &[Windows]) -> Result<Vec<Accumulator>, Error> {
        let (model, pooling) = (self.model(), self.pooling());
        let mut accumulators: Vec<_> = curves.iter().map(|windows| windows.accumulator(model, pooling)).collect();
        let all: Vec<(usize, usize)> =
            (0..curves.len()).flat_map(|curve| (0..curves[curve].len()).map(move |window| (curve, window))).collect();
        self.run_windows(
            &all,
            self.windows_per_round(all.len()),
            |&(curve, window)| curves[curve].inputs(model, window),
            |&(curve, window), inputs, embedding| {
                accumulators[curve].add(inputs, embedding, curves[curve].weight(window))
            },
            || true,
        )?;
        Ok(accumulators)
    }

    /// The rounds are of equal size, since a small last one would leave threads idle.
    fn windows_per_round(&self, windows: usize) -> usize {
        let slots: usize = self.model().window().iter().sum();
        let rows = if self.pooling() == Pooling::Sequence { slots.min(USUAL_SEQUENCE_ROWS) } else { 1 };
        let floats = FLOATS_PER_OBSERVATION * slots.min(USUAL_OBSERVATIONS) + rows * self.model().dimension();
        // A GPU's batch can hold many short windows.
        let round = if self.engine.batch_size().is_some() { GPU_ROUND_FLOATS } else { ROUND_FLOATS };
        let most = (round / floats).max(rayon::current_num_threads());
        let rounds = windows.div_ceil(most).max(1);
        windows.div_ceil(rounds).max(1)
    }

    /// Runs `windows` in rounds. `take` gets each embedding in order, and `go_on` is asked between rounds; both are
    /// called on this thread.
    pub(crate) fn run_windows<W: Sync>(
        &self,
        windows: &[W],
        per_round: usize,
        inputs_of: impl Fn(&W) -> Inputs + Sync,
        mut take: impl FnMut(&W, &Inputs, Vec<f32>),
        mut go_on: impl FnMut() -> bool,
    ) -> Result<(), Error> {
        for (number, round) in windows.chunks(per_round).enumerate() {
            if number > 0 && !go_on() {
                return Err(Error::Cancelled);
            }
            let run = || {
                let inputs: Vec<_> = round.par_iter().map(&inputs_of).collect();
                let embeddings = self.engine.run(&inputs, self.pooling(), &self.options.run_options);
                (inputs, embeddings)
            };
            let (inputs, embeddings) = self.threads.install(run).map_err(Error::runtime)?;
            for ((window, inputs), embedding) in round.iter().zip(&inputs).zip(embeddings?) {
                take(window, inputs, embedding);
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedder").field("options", &self.options).finish_non_exhaustive()
    }
}
