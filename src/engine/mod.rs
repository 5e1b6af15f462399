//! Running windows through a network: the module generated from our graph, or else a published file on the executor.

mod batching;
mod calibration;
mod executor;
mod gpu;
mod graphs;
mod module;
mod proof;
mod published;
mod remembered;

use lcembed_backend::Backend;

pub use batching::Parallelism;
pub(crate) use batching::RunOptions;
use executor::Executor;
pub use gpu::BatchSize;
pub(crate) use gpu::flops_for;
pub(crate) use graphs::Graph;
use module::LoadedModule;
pub(crate) use proof::Proof;
pub(crate) use published::PublishedFile;

use crate::families::Inputs;
use crate::weights::{Fault, Format, SafetensorsFile, WeightSource, WeightsFile};
use crate::{EmbedderBuilder, Error, Model, Pooling};

pub(crate) enum Engine {
    Generated(LoadedModule),
    Executor(Box<Executor>),
}

impl Engine {
    pub fn load(options: &EmbedderBuilder, file: &mut WeightsFile, backend: &Backend) -> Result<Self, Error> {
        let model = options.model;
        if file.format().map_err(|fault| fault.into_error(&file.path, model))? == Format::Onnx {
            let file = PublishedFile::open(options, file)?;
            return file.engine(file.trusted_binding()?.as_ref(), backend);
        }
        let load = || {
            let graph =
                model.graph().ok_or_else(|| Fault::Mismatch("that model runs only from an ONNX file".into()))?;
            Self::generated(model, graph, &SafetensorsFile::open(&file.path, graph.weights)?, backend)
        };
        load().map_err(|fault| fault.into_error(&file.path, model))
    }

    pub fn generated(model: Model, graph: &Graph, source: &dyn WeightSource, backend: &Backend) -> Result<Self, Fault> {
        Ok(Self::Generated(LoadedModule::new(model, graph, source, backend)?))
    }

    /// Set for a generated module on a GPU.
    pub fn batch_size(&self) -> Option<BatchSize> {
        if let Self::Generated(module) = self { module.batch_size() } else { None }
    }

    /// The embedding of each window. Call it from inside the thread pool.
    pub fn run(&self, windows: &[Inputs], pooling: Pooling, run_options: &RunOptions) -> Result<Vec<Vec<f32>>, Error> {
        run_options.check_cancel()?;
        match self {
            Self::Generated(module) => module.run(windows, pooling, run_options),
            Self::Executor(executor) => executor.run(windows, pooling, run_options),
        }
    }
}
