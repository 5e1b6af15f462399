//! An ONNX file is the authority on its model. Its weights go into our generated module only if both then give the
//! same numbers; otherwise the file itself runs. A wrong guess of ours costs speed, never correctness.

use lcembed_backend::{Arithmetic, Backend};
use lcembed_onnx::loader::{self, proto};

use super::remembered::Remembered;
use super::{Engine, Executor, RunOptions};
use crate::error::listed;
use crate::probes::{AGREEMENT, answers, largest_error, probes};
use crate::weights::{Binding, Fault, WeightsFile};
use crate::{Device, EmbedderBuilder, Error, Model, Pooling};

pub(crate) struct PublishedFile<'a> {
    options: &'a EmbedderBuilder,
    file: &'a WeightsFile,
    onnx: loader::Model,
}

impl<'a> PublishedFile<'a> {
    /// Opens the file, and checks that it has the model's inputs and the wanted output.
    pub fn open(options: &'a EmbedderBuilder, file: &'a mut WeightsFile) -> Result<Self, Error> {
        let mut open = || {
            let onnx = loader::open(&file.path, options.max_weights_bytes).map_err(Fault::Onnx)?;
            check_signature(onnx.graph(), options.model, options.pooling)?;
            file.include_external_data(&onnx)?;
            Ok(onnx)
        };
        let onnx = open().map_err(|fault: Fault| fault.into_error(&file.path, options.model))?;
        Ok(Self { options, file, onnx })
    }

    /// The model's poolings that the file has outputs for.
    pub fn poolings(&self) -> Vec<Pooling> {
        let has = |pooling: &Pooling| self.onnx.graph().output.iter().any(|output| output.name == pooling.name());
        self.options.model.poolings().iter().copied().filter(has).collect()
    }

    /// The file's weights for our graph, if the generated module gives the file's numbers with them.
    pub fn trusted_binding(&self) -> Result<Option<Binding>, Error> {
        let (model, path) = (self.options.model, self.file.path.display());
        let reason = match self.bind() {
            Ok(binding) => {
                let verdict = Remembered::verdict(binding.graph, &self.file.sha256, self.options.cache.clone());
                let error = match verdict.recall().and_then(|line| line.parse::<f64>().ok()) {
                    Some(error) => error,
                    None => self.disagreement(&binding).inspect(|error| verdict.remember(&format!("{error:e}")))?,
                };
                if error <= AGREEMENT {
                    log::debug!("{path} runs on the generated module, which agrees with it to {error:.1e}");
                    return Ok(Some(binding));
                }
                format!("its results differ from the built-in {model}'s by {error:.1e}")
            }
            Err(Fault::Mismatch(reason)) => {
                self.refuse_another_model()?;
                reason
            }
            Err(fault) => return Err(self.error(fault)),
        };
        if model.graph().is_some() {
            log::info!("{path} runs as it is, on the slower run-time executor: {reason}");
        }
        Ok(None)
    }

    /// The generated module with `binding`, or without one the executor.
    pub fn engine(&self, binding: Option<&Binding>, backend: &Backend) -> Result<Engine, Error> {
        let EmbedderBuilder { model, pooling, max_weights_bytes, .. } = *self.options;
        if let Some(binding) = binding {
            return Engine::generated(model, binding.graph, binding, backend).map_err(|fault| self.error(fault));
        }
        if backend.arithmetic() != Arithmetic::Float32 {
            let (path, precision) = (self.file.path.display(), self.options.precision);
            let problem = format!("{path} runs on the executor, which has no {precision}; use float32");
            return Err(Error::InvalidOption(problem));
        }
        let mut executor = Executor::new(model, &self.onnx, max_weights_bytes, backend)?;
        // Exporters leave the sizes of outputs unstated, so only a run shows a model of another size.
        executor.run(&probes(model)[..1], pooling, &RunOptions::default())?;
        executor.skip_padding_if_safe(pooling);
        Ok(Engine::Executor(Box::new(executor)))
    }

    fn bind(&self) -> Result<Binding, Fault> {
        let model = self.options.model;
        match model.graph() {
            Some(graph) if model.is_published_as_onnx() => Binding::new(&self.onnx, graph),
            _ => Err(Fault::Mismatch(format!("the built-in {model} takes its weights from safetensors"))),
        }
    }

    /// Astromer 1 and 2 have one signature, but their weights tell them apart.
    fn refuse_another_model(&self) -> Result<(), Error> {
        let fits = |model: &Model| model.graph().is_some_and(|graph| Binding::new(&self.onnx, graph).is_ok());
        match Model::all().filter(|model| model.is_published_as_onnx()).find(fits) {
            Some(other) => Err(self.error(Fault::Mismatch(format!("its weights are those of {other}")))),
            None => Ok(()),
        }
    }

    /// Compared on the processor, whose rounding is known, and one engine at a time, to hold the weights once.
    fn disagreement(&self, binding: &Binding) -> Result<f64, Error> {
        let backend = Backend::open(Device::Cpu).or_else(|_| Backend::open(Device::Flex))?;
        let answers = |binding| answers(self.options.model, &self.engine(binding, &backend)?, &self.poolings());
        Ok(largest_error(&answers(Some(binding))?.concat(), &answers(None)?.concat()))
    }

    fn error(&self, fault: Fault) -> Error {
        fault.into_error(&self.file.path, self.options.model)
    }
}

/// Sizes that the file states, with `None` for the others.
fn stated_shape(value: &proto::ValueInfoProto) -> Option<Vec<Option<usize>>> {
    let shape = value.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref()?;
    Some(shape.dim.iter().map(|axis| usize::try_from(axis.dim_value?).ok()).collect())
}

fn describe(name: &str, shape: &[Option<usize>]) -> String {
    format!("{name} [{}]", listed(shape.iter().map(|size| size.map_or("?".into(), |size| size.to_string()))))
}

fn check_signature(graph: &proto::GraphProto, model: Model, pooling: Pooling) -> Result<(), Fault> {
    let inputs: Vec<_> =
        graph.input.iter().filter(|input| graph.initializer.iter().all(|tensor| tensor.name != input.name)).collect();
    let wanted = model.facts().inputs.iter().map(|input| {
        let one = if input.shape.is_empty() { vec![None] } else { input.shape.iter().copied().map(Some).collect() };
        (input.name, [vec![None], one].concat())
    });
    let is_declared = |(name, shape): (&str, Vec<Option<usize>>)| {
        let fits = |stated: Vec<Option<usize>>| {
            let agree = |(stated, wanted): (&Option<usize>, &Option<usize>)| stated.is_none() || stated == wanted;
            stated.len() == shape.len() && stated.iter().zip(&shape).skip(1).all(agree)
        };
        inputs.iter().any(|input| input.name == name && stated_shape(input).is_none_or(fits))
    };
    let has_output = graph.output.iter().any(|output| output.name == pooling.name());
    if has_output && inputs.len() == wanted.len() && wanted.clone().all(is_declared) {
        return Ok(());
    }
    let found = |value: &proto::ValueInfoProto| describe(&value.name, &stated_shape(value).unwrap_or_default());
    Err(Fault::Mismatch(format!(
        "it takes {} and gives {}, where that model takes {} and gives {pooling}",
        listed(inputs.iter().copied().map(found)),
        listed(graph.output.iter().map(found)),
        listed(wanted.map(|(name, shape)| describe(name, &shape))),
    )))
}
