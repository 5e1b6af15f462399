//! A generated module on a GPU: large ragged batches, each queued before the one ahead of it is collected.
//!
//! A call holds the GPU's thread only to queue a batch, so the batches of several calls are in flight together.

mod batch;
mod capacity;
#[cfg(all(test, any(feature = "wgpu", feature = "cuda")))]
mod tests;

use std::sync::atomic::{AtomicUsize, Ordering};

use batch::Batch;
use burn::tensor::Tensor;
use capacity::Capacity;
use lcembed_backend::gpu::kernels::{Kernels, Ragged};
use lcembed_backend::gpu::{Download, Gpu, GpuError, Program};
use lcembed_backend::{Arithmetic, profile};
use lcembed_curves::CurveBuf;

use super::graphs::Generated;
use super::{Proof, RunOptions};
use crate::families::Tokens;
use crate::{Error, Model, Pooling};

/// The tokens of a full window, without the graph's own.
fn most_tokens(model: Model) -> usize {
    let full = |&points: &usize| {
        let [time, value, error] = std::array::from_fn(|_| vec![1.0; points]);
        CurveBuf { time, value, error, band: vec![0; points] }
    };
    let parts: Vec<CurveBuf> = model.window().iter().map(full).collect();
    model.family().real_rows(&model.family().prepare(&parts)).len()
}

/// Roughly the floating-point operations that so many observations take.
pub(crate) fn flops_for(model: Model, points: usize) -> Option<f64> {
    let (parameters, slots) = (model.parameters()?, model.window().iter().sum::<usize>());
    let tokens = (most_tokens(model) * points).div_ceil(slots);
    Some(2.0 * parameters as f64 * tokens as f64)
}

/// How much a GPU takes at once.
#[derive(Clone, Copy, Debug)]
pub struct BatchSize {
    /// The most tokens.
    pub tokens: usize,
    /// The observations in a token.
    pub patch: usize,
}

pub(super) struct Pipeline {
    model: Model,
    program: Program,
    kernels: &'static dyn Kernels,
    /// The tokens of each witness, once the GPU has proved itself.
    pub witnesses: Option<(Proof, Vec<Tokens>)>,
    /// The most tokens in a batch. It shrinks for good when memory runs out.
    most_tokens: AtomicUsize,
}

/// One call.
struct Work<'a> {
    module: &'a dyn Generated,
    pooling: Pooling,
    run_options: &'a RunOptions,
    /// Longest first, so that neighbouring threads of attention have about as many keys.
    windows: &'a [&'a Tokens],
    witnesses: &'a [Tokens],
}

/// A batch on its way, and the number of its witness.
type Launched<'a> = (Batch<'a>, Option<usize>, Download);

type Failure<'a> = (Batch<'a>, GpuError);

impl Pipeline {
    pub fn new(model: Model, gpu: &'static Gpu, arithmetic: Arithmetic) -> Self {
        let own_tokens = model.facts().own_tokens.iter().sum();
        let mut most_tokens = Capacity::most_tokens(model.dimension(), own_tokens, gpu.largest_buffer());
        if gpu.adapter().is_integrated() {
            most_tokens = most_tokens.min(Capacity::most_tokens_if_integrated(model.parameters().unwrap_or(0)));
        }
        let (program, kernels) = (Program::new(gpu), gpu.kernels(arithmetic));
        Self { model, program, kernels, witnesses: None, most_tokens: AtomicUsize::new(most_tokens) }
    }

    pub fn batch_size(&self) -> BatchSize {
        let patch = self.model.window().iter().sum::<usize>() / most_tokens(self.model);
        BatchSize { tokens: self.most_tokens.load(Ordering::Relaxed), patch }
    }

    pub fn run(
        &self,
        module: &dyn Generated,
        windows: &[Tokens],
        pooling: Pooling,
        run_options: &RunOptions,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let mut order: Vec<usize> = (0..windows.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(windows[index].len()));
        let sorted: Vec<&Tokens> = order.iter().map(|&index| &windows[index]).collect();
        let witnesses = self.witnesses.as_ref().map_or(&[][..], |(proof, all)| &all[..proof.witnesses(pooling).len()]);
        let work = Work { module, pooling, run_options, windows: &sorted, witnesses };
        let mut done = Vec::with_capacity(windows.len());
        while let Err((batch, error)) = self.stream(&work, &mut done) {
            self.make_room(batch, error).map_err(Error::gpu)?;
        }
        if done.len() < windows.len() {
            return Err(Error::Cancelled);
        }

        let mut embeddings = vec![Vec::new(); windows.len()];
        order.into_iter().zip(done).for_each(|(index, embedding)| embeddings[index] = embedding);
        Ok(embeddings)
    }

    /// When memory runs out, graphs are given up first, and then the batch is halved.
    fn make_room(&self, batch: Batch<'_>, error: GpuError) -> Result<(), GpuError> {
        let freed_graphs = self.program.gpu().install(|queue| queue.release())?;
        let is_least = batch.windows.len() == 1 || batch.capacity == Capacity::LEAST;
        if error != GpuError::OutOfMemory || (is_least && !freed_graphs) {
            return Err(error);
        }
        if freed_graphs {
            log::debug!("the GPU ran out of memory; going on with fewer graphs");
        } else {
            self.most_tokens.fetch_min(batch.capacity.tokens / 2, Ordering::Relaxed);
            log::debug!("the GPU ran out of memory for {} tokens; going on with half as many", batch.capacity.tokens);
        }
        Ok(())
    }

    /// Embeds the windows that are not `done`, up to a batch that fails or a request to cancel.
    fn stream<'a>(&self, work: &Work<'a>, done: &mut Vec<Vec<f32>>) -> Result<(), Failure<'a>> {
        let (mut rest, mut ahead) = (&work.windows[done.len()..], None);
        let (witness, own_tokens) = (work.witnesses.iter().map(Tokens::len).max(), self.model.facts().own_tokens);
        while !rest.is_empty() && work.run_options.check_cancel().is_ok() {
            let (lengths, most) = (rest.iter().map(|window| window.len()), self.most_tokens.load(Ordering::Relaxed));
            let (count, capacity) = Capacity::next(lengths.clone(), witness, most);
            let lengths = lengths.take(count).chain(witness);
            log::trace!("a batch has {} tokens, of at most {most}", lengths.clone().sum::<usize>());
            let is_long = Ragged::are_long(lengths.map(|length| length + own_tokens[0] + own_tokens[1]));
            let (model, pooling, windows) = (self.model, work.pooling, &rest[..count]);
            let has_far_times = windows.iter().copied().chain(work.witnesses).any(|window| window.has_far_times);
            let batch = Batch { model, pooling, capacity, is_long, has_far_times, windows, witness: None };
            let launched = self.launch(work, batch);
            rest = &rest[count..];
            self.collect(ahead.take(), done)?;
            ahead = Some(launched.map_err(|error| (batch, error))?);
        }
        self.collect(ahead, done)
    }

    fn launch<'a>(&self, work: &Work<'a>, batch: Batch<'a>) -> Result<Launched<'a>, GpuError> {
        self.program.gpu().install(|queue| {
            // Batches of one shape reuse each other's memory, so neighbours among those must differ in their witnesses.
            let shape = (&self.program, &batch.key()[..]);
            let witness = queue.launches(shape).checked_rem(work.witnesses.len());
            let batch = Batch { witness: witness.map(|witness| &work.witnesses[witness]), ..batch };
            let download = queue.launch(shape, vec![batch.pack()], &mut |mut inputs, _| {
                Ok(vec![batch.run(work.module, self.kernels, Tensor::from_dispatch(inputs.remove(0))).into_dispatch()])
            });
            Ok((batch, witness, download?))
        })?
    }

    fn collect<'a>(&self, launched: Option<Launched<'a>>, done: &mut Vec<Vec<f32>>) -> Result<(), Failure<'a>> {
        let Some((batch, witness, download)) = launched else { return Ok(()) };
        let span = profile::span("layer", "waiting for the GPU");
        let outputs = self.program.gpu().wait(download).map_err(|error| (batch, error))?;
        drop(span);
        let mut embeddings = Vec::from_iter(batch.unpack(&outputs[0]));
        if let Some((witness, (proof, _))) = witness.zip(self.witnesses.as_ref()) {
            proof.check(witness, &embeddings.pop().unwrap_or_default()).map_err(|error| (batch, error))?;
        }
        done.append(&mut embeddings);
        Ok(())
    }
}
