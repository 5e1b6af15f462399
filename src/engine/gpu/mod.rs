//! A generated module on a GPU: large padded batches, each queued before the one ahead of it is collected.

mod batch;
mod buckets;
#[cfg(all(test, feature = "wgpu"))]
mod tests;

use std::sync::atomic::{AtomicUsize, Ordering};

use batch::Batch;
use buckets::{BATCH_FLOATS, Buckets, Shape};
use burn::tensor::Tensor;
use lcembed_backend::gpu::{Download, Gpu, GpuError, Program, Queue};
use lcembed_backend::profile;
use lcembed_curves::CurveBuf;

use super::RunOptions;
use super::graphs::Generated;
use crate::families::Tokens;
use crate::{Error, Model, Pooling};

/// The observations in a window of a usual survey, for estimating the size of a job.
const USUAL_POINTS: usize = 200;

/// The tokens of a full window, without the graph's own.
fn most_tokens(model: Model) -> usize {
    let full = |&points: &usize| {
        let [time, value, error] = std::array::from_fn(|_| vec![1.0; points]);
        CurveBuf { time, value, error, band: vec![0; points] }
    };
    let parts: Vec<CurveBuf> = model.window().iter().map(full).collect();
    model.family().real_rows(&model.family().prepare(&parts)).len()
}

/// Roughly the floating-point operations that one curve takes.
pub(crate) fn flops_per_curve(model: Model) -> Option<f64> {
    let (parameters, points) = (model.parameters()?, model.window().iter().sum::<usize>());
    let tokens = (most_tokens(model) * USUAL_POINTS.min(points)).div_ceil(points);
    Some(2.0 * parameters as f64 * tokens as f64)
}

pub(super) struct Pipeline {
    model: Model,
    program: Program,
    buckets: Buckets,
    /// The most floats in a batch's largest tensor. It shrinks for good when memory runs out.
    budget: AtomicUsize,
}

/// The windows of one call, longest first, and the embeddings of those that are done.
struct Work<'a> {
    module: &'a dyn Generated,
    pooling: Pooling,
    run_options: &'a RunOptions,
    windows: Vec<&'a Tokens>,
    lengths: Vec<usize>,
    embeddings: Vec<Vec<f32>>,
}

impl Pipeline {
    pub fn new(model: Model, gpu: &'static Gpu) -> Self {
        let longest = most_tokens(model) + model.facts().own_tokens.iter().sum::<usize>();
        let buckets = Buckets { longest, dimension: model.dimension() };
        Self { model, program: Program::new(gpu), buckets, budget: AtomicUsize::new(BATCH_FLOATS) }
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
        let own_tokens: usize = self.model.facts().own_tokens.iter().sum();
        let mut work = Work {
            module,
            pooling,
            run_options,
            windows: order.iter().map(|&index| &windows[index]).collect(),
            lengths: order.iter().map(|&index| windows[index].len() + own_tokens).collect(),
            embeddings: Vec::with_capacity(windows.len()),
        };
        self.program.gpu().install(|queue| self.finish(queue, &mut work)).flatten().map_err(Error::gpu)?;
        if work.embeddings.len() < windows.len() {
            return Err(Error::Cancelled);
        }

        let mut embeddings = vec![Vec::new(); windows.len()];
        order.into_iter().zip(work.embeddings).for_each(|(index, embedding)| embeddings[index] = embedding);
        Ok(embeddings)
    }

    /// When memory runs out, graphs are given up first, and then the batch is halved.
    fn finish(&self, queue: &mut Queue, work: &mut Work<'_>) -> Result<(), GpuError> {
        while let Err((shape, error)) = self.stream(queue, work) {
            let freed_graphs = queue.release();
            if error != GpuError::OutOfMemory || (shape.sequences == 1 && !freed_graphs) {
                return Err(error);
            }
            if freed_graphs {
                log::debug!("the GPU ran out of memory; going on with fewer graphs");
            } else {
                self.budget.store(self.buckets.floats(shape) / 2, Ordering::Relaxed);
                log::debug!("the GPU ran out of memory for {} windows; going on with half as many", shape.sequences);
            }
        }
        Ok(())
    }

    /// Embeds the windows that are left, up to a batch that fails or a request to cancel.
    fn stream(&self, queue: &mut Queue, work: &mut Work<'_>) -> Result<(), (Shape, GpuError)> {
        let (mut queued, mut ahead) = (work.embeddings.len(), None);
        while queued < work.windows.len() && work.run_options.check_cancel().is_ok() {
            let shape = self.buckets.next(&work.lengths[queued..], self.budget.load(Ordering::Relaxed));
            let windows = &work.windows[queued..work.windows.len().min(queued + shape.sequences)];
            let batch = Batch {
                shape,
                pooling: work.pooling,
                own_tokens: self.model.facts().own_tokens,
                width: windows[0].features.len() / windows[0].len(),
                dimension: self.model.dimension(),
            };
            let download = queue.launch((&self.program, &batch.key()), vec![batch.pack(windows)], &mut |mut inputs| {
                Ok(vec![batch.run(work.module, Tensor::from_dispatch(inputs.remove(0))).into_dispatch()])
            });
            queued += windows.len();
            work.collect(queue, ahead.take())?;
            ahead = Some((batch, download.map_err(|error| (shape, error))?));
        }
        work.collect(queue, ahead)
    }
}

impl Work<'_> {
    fn collect(&mut self, queue: &mut Queue, launch: Option<(Batch, Download)>) -> Result<(), (Shape, GpuError)> {
        let Some((batch, download)) = launch else { return Ok(()) };
        let _span = profile::span("layer", "waiting for the GPU");
        let outputs = queue.wait(download).map_err(|error| (batch.shape, error))?;
        self.embeddings.extend(batch.unpack(&self.windows[self.embeddings.len()..], &outputs[0]));
        Ok(())
    }
}
