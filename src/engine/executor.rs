//! A published file, run as it is.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use lcembed_backend::{Backend, profile};
use lcembed_onnx::{Array, DType, OnnxRuntime, Options, loader};

use super::Proof;
use super::batching::{RunOptions, run_batches};
use crate::families::Inputs;
use crate::probes::{AGREEMENT, largest_error, short_probes};
use crate::weights::Fault;
use crate::{Error, Model, Pooling};

/// Windows per run on a GPU. On the processor each runs alone, so that its batch cannot change its bits.
const GPU_BATCH: usize = 32;
/// The system kills long work on such an adapter.
const INTEGRATED_GPU_BATCH: usize = 8;
/// A shortened window is rounded up to a multiple of this many slots, which keeps the plans few.
const LENGTH_STEP: usize = 6;

pub(crate) struct Executor {
    model: Model,
    path: PathBuf,
    runtime: OnnxRuntime,
    batch: usize,
    /// A pooling that was found to give the same without the padding.
    shortened: Option<Pooling>,
    /// Set on a GPU.
    pub(super) proof: Option<Proof>,
    /// The batches so far.
    serial: AtomicUsize,
}

/// The slots of a window, for a model whose inputs all end in padding that only its file knows how to compute.
fn padded_length(model: Model) -> Option<usize> {
    let length = *model.window().first()?;
    (model.graph().is_none() && model.facts().inputs.iter().all(|input| input.shape == [length])).then_some(length)
}

impl Executor {
    pub(super) fn new(model: Model, file: &loader::Model, max_bytes: u64, backend: &Backend) -> Result<Self, Error> {
        let path = file.path();
        let options = Options::default().device(backend.device()).max_weights_bytes(max_bytes).replays();
        let options = padded_length(model).into_iter().fold(options, Options::shortens);
        let runtime =
            OnnxRuntime::compile(file, &options).map_err(|cause| Fault::Onnx(cause).into_error(path, model))?;
        let batch =
            backend.gpu().map_or(1, |gpu| if gpu.adapter().is_integrated() { INTEGRATED_GPU_BATCH } else { GPU_BATCH });
        Ok(Self { model, path: path.to_owned(), runtime, batch, shortened: None, proof: None, serial: 0.into() })
    }

    /// Runs probes with and without their padding. If they agree, `pooling` skips the padding from then on. `sequence`
    /// has rows for the padding, and a GPU does better with full batches.
    pub(super) fn skip_padding_if_safe(&mut self, pooling: Pooling) {
        if padded_length(self.model).is_none() || pooling == Pooling::Sequence || self.batch > 1 {
            return;
        }
        let agrees = |probe: &Inputs| {
            let [short, full] =
                [self.short_length(probe), None].map(|length| self.run_batch(&[probe], pooling, length));
            short.ok().zip(full.ok()).is_some_and(|(short, full)| largest_error(&short, &full) <= AGREEMENT)
        };
        self.shortened = short_probes(self.model).iter().all(agrees).then_some(pooling);
        if self.shortened.is_none() {
            log::info!("{} needs its padding, so short curves take as long as full windows", self.path.display());
        }
    }

    /// The slots that cover the window's observations.
    fn short_length(&self, window: &Inputs) -> Option<usize> {
        let real = self.model.family().real_rows(window);
        Some((real.iter().rposition(|&is_real| is_real)? + 1).next_multiple_of(LENGTH_STEP).min(real.len()))
    }

    pub(super) fn run(
        &self,
        windows: &[Inputs],
        pooling: Pooling,
        run_options: &RunOptions,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let mut order: Vec<usize> = (0..windows.len()).collect();
        order.sort_by_key(|&window| windows[window][0].len());
        let groups = order.chunk_by(|&a, &b| windows[a][0].len() == windows[b][0].len());
        let batches: Vec<Vec<usize>> =
            groups.flat_map(|group| group.chunks((self.batch - 1).max(1))).map(<[usize]>::to_vec).collect();
        run_batches(&batches, run_options, run_options.split(batches.len(), usize::MAX), |batch| {
            let batch: Vec<&Inputs> = batch.iter().map(|&window| &windows[window]).collect();
            if let Some(proof) = &self.proof {
                return self.run_witnessed(batch, pooling, proof);
            }
            let length = self.shortened.filter(|&own| own == pooling).and_then(|_| self.short_length(batch[0]));
            // A graph may fit some shorter lengths and not others.
            let short = length.and_then(|length| self.run_batch(&batch, pooling, Some(length)).ok());
            let embeddings = short.map_or_else(|| self.run_batch(&batch, pooling, None), Ok);
            embeddings.map_err(|fault| fault.into_error(&self.path, self.model))
        })
    }

    /// Fills the batch up to a power of two, so that few shapes are recorded. It is filled with a witness, if the
    /// windows have a witness's length. The executor passes a serial number through its steps in any case.
    fn run_witnessed<'a>(
        &self,
        mut batch: Vec<&'a Inputs>,
        pooling: Pooling,
        proof: &'a Proof,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let (count, witnesses) = (batch.len(), proof.witnesses(pooling));
        let witness = self.serial.fetch_add(1, Ordering::Relaxed).checked_rem(witnesses.len());
        let witness = witness.filter(|&witness| witnesses[witness][0].len() == batch[0][0].len());
        batch.resize((count + 1).next_power_of_two(), witness.map_or(batch[0], |witness| &witnesses[witness]));
        let mut embeddings =
            self.run_batch(&batch, pooling, None).map_err(|fault| fault.into_error(&self.path, self.model))?;
        witness.map(|witness| proof.check(witness, &embeddings[batch.len() - 1])).transpose().map_err(Error::gpu)?;
        embeddings.truncate(count);
        Ok(embeddings)
    }

    /// With a `length`, each input is cut to that many slots.
    fn run_batch(&self, batch: &[&Inputs], pooling: Pooling, length: Option<usize>) -> Result<Vec<Vec<f32>>, Fault> {
        let _span = profile::span("layer", "published file");
        let inputs = self.model.facts().inputs;
        let arrays: Vec<Array> = (0..inputs.len()).map(|index| self.stack(batch, index, length)).collect();
        let feed: Vec<(&str, &Array)> = inputs.iter().map(|input| input.name).zip(&arrays).collect();
        let output = self.runtime.run_only(&feed, &[pooling.name()]).map_err(Fault::Onnx)?.remove(0);

        let mut expected = vec![batch.len(), self.model.dimension()];
        if pooling == Pooling::Sequence {
            expected.insert(1, self.model.family().real_rows(batch[0]).len());
        }
        match output.as_f32() {
            Some(values) if output.shape() == expected => {
                Ok(values.chunks(values.len() / batch.len()).map(<[f32]>::to_vec).collect())
            }
            _ => {
                Err(Fault::Mismatch(format!("its output `{pooling}` is {:?}, not float {expected:?}", output.shape())))
            }
        }
    }

    /// Input `index` of every window, in the type that the file declares.
    fn stack(&self, batch: &[&Inputs], index: usize, length: Option<usize>) -> Array {
        let input = &self.model.facts().inputs[index];
        let kept = length.unwrap_or(batch[0][index].len());
        let one = if input.shape.len() <= 1 { &[kept] } else { input.shape };
        let shape = [&[batch.len()], one].concat();
        let values = batch.iter().flat_map(|window| &window[index][..kept]).copied();
        match self
            .runtime
            .inputs()
            .iter()
            .find(|declared| declared.name() == input.name)
            .and_then(|declared| declared.dtype())
        {
            Some(DType::Bool) => Array::from_bool(shape, values.map(|value| value != 0.0).collect()),
            Some(DType::I32 | DType::I64) => Array::from_i64(shape, values.map(|value| value as i64).collect()),
            _ => Array::from_f32(shape, values.collect()),
        }
    }
}
