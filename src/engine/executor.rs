//! A published file, run as it is.

use std::path::PathBuf;

use lcembed_backend::{Backend, profile};
use lcembed_onnx::{Array, DType, OnnxRuntime, Options, loader};

use super::batching::{RunOptions, run_batches};
use crate::families::Inputs;
use crate::weights::Fault;
use crate::{Error, Model, Pooling};

/// Windows per run on a GPU. On the processor each runs alone, so that its batch cannot change its bits.
const GPU_BATCH: usize = 32;

pub(crate) struct Executor {
    model: Model,
    path: PathBuf,
    runtime: OnnxRuntime,
    batch: usize,
}

impl Executor {
    pub(super) fn new(model: Model, file: &loader::Model, max_bytes: u64, backend: &Backend) -> Result<Self, Error> {
        let path = file.path();
        let options = Options::default().device(backend.device()).max_weights_bytes(max_bytes);
        let runtime =
            OnnxRuntime::compile(file, &options).map_err(|cause| Fault::Onnx(cause).into_error(path, model))?;
        let batch = if backend.gpu().is_some() { GPU_BATCH } else { 1 };
        Ok(Self { model, path: path.to_owned(), runtime, batch })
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
            groups.flat_map(|group| group.chunks(self.batch)).map(<[usize]>::to_vec).collect();
        run_batches(&batches, run_options, run_options.split(batches.len(), usize::MAX), |batch| {
            let batch: Vec<&Inputs> = batch.iter().map(|&window| &windows[window]).collect();
            self.run_batch(&batch, pooling).map_err(|fault| fault.into_error(&self.path, self.model))
        })
    }

    fn run_batch(&self, batch: &[&Inputs], pooling: Pooling) -> Result<Vec<Vec<f32>>, Fault> {
        let _span = profile::span("layer", "published file");
        let inputs = self.model.facts().inputs;
        let arrays: Vec<Array> = (0..inputs.len()).map(|index| self.stack(batch, index)).collect();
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
    fn stack(&self, batch: &[&Inputs], index: usize) -> Array {
        let input = &self.model.facts().inputs[index];
        let one = if input.shape.is_empty() { &[batch[0][index].len()] } else { input.shape };
        let shape = [&[batch.len()], one].concat();
        let values = batch.iter().flat_map(|window| &window[index]).copied();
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
