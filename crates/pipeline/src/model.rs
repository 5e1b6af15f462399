//! A job's model: loaded by its options, or given to it already loaded.

use std::fmt;
use std::str::FromStr;

use lcembed::{Device, Embedder, Model, Precision};
use lcembed_backend::profile;
use lcembed_catalog::Input;

use crate::{Fault, JobSpec};

/// About how many bytes a curve takes in a file, to guess the size of a job.
const CURVE_BYTES: u64 = 700;

/// The value of the option `model`: a model, or `none`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ModelChoice(pub Option<Model>);

impl ModelChoice {
    const NONE: &str = "none";

    pub(crate) fn name(self) -> &'static str {
        self.0.map_or(Self::NONE, Model::name)
    }
}

impl Default for ModelChoice {
    fn default() -> Self {
        Self(Some(Model::default()))
    }
}

impl fmt::Display for ModelChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ModelChoice {
    type Err = <Model as FromStr>::Err;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        if name.eq_ignore_ascii_case(Self::NONE) { Ok(Self(None)) } else { name.parse().map(Some).map(Self) }
    }
}

pub(crate) fn load(JobSpec { model, run, read, .. }: &JobSpec, inputs: &[Input]) -> Result<Option<Embedder>, Fault> {
    let ModelChoice(Some(chosen)) = model.model else { return Ok(None) };
    let _span = profile::span("stage", "load the model");
    let mut builder = Embedder::builder(chosen).sentinel(read.sentinel).precision(model.precision);
    let bytes = inputs.iter().map(|input| Some(input.path()?.metadata().ok()?.len())).sum::<Option<u64>>();
    if let Some(bytes) = bytes {
        builder = builder.expected_curves((bytes / CURVE_BYTES) as usize);
    }
    if let Some(pooling) = model.pooling {
        builder = builder.pooling(pooling);
    }
    if !model.reduction.is_empty() {
        builder = builder.reductions(model.reduction.iter().copied());
    }
    if let Some(path) = &model.weights {
        builder = builder.weights(path);
    }
    if let Some(bytes) = model.max_weights_bytes {
        builder = builder.max_weights_bytes(bytes as u64);
    }
    if let Some(device) = run.device {
        builder = builder.device(device);
    }
    if let Some(parallelism) = run.parallelism {
        builder = builder.parallelism(parallelism);
    }
    Ok(Some(builder.build()?))
}

/// The loaded model, cutting curves as `spec` says.
pub(crate) fn reuse(spec: &JobSpec, loaded: &Embedder) -> Result<Embedder, Fault> {
    let reductions = if spec.model.reduction.is_empty() { loaded.reductions() } else { &spec.model.reduction };
    Ok(lcembed::raw::with_options(loaded, reductions, spec.read.sentinel)?)
}

/// Makes `spec` describe a loaded model. Fails if the options that the user `named` ask for another.
pub(crate) fn adopt(spec: &mut JobSpec, named: &JobSpec, loaded: &Embedder) -> Result<(), Fault> {
    let JobSpec { model, run, .. } = named;
    let contradictions = [
        ("model", ![ModelChoice::default(), ModelChoice(Some(loaded.model()))].contains(&model.model)),
        ("precision", ![Precision::default(), loaded.precision()].contains(&model.precision)),
        ("pooling", model.pooling.is_some_and(|pooling| pooling != loaded.pooling())),
        ("device", run.device.is_some_and(|device| ![Device::Auto, loaded.device()].contains(&device))),
        ("weights", model.weights.is_some()),
        ("max_weights_bytes", model.max_weights_bytes.is_some()),
        ("parallelism", run.parallelism.is_some()),
    ];
    if let Some((name, _)) = contradictions.into_iter().find(|(_, contradicts)| *contradicts) {
        return Err(Fault::SettledByModel { name });
    }
    let model = &mut spec.model;
    (model.model, model.precision, model.pooling) =
        (ModelChoice(Some(loaded.model())), loaded.precision(), Some(loaded.pooling()));
    Ok(())
}
