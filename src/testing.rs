//! For this workspace's tests. No promise of stability covers it.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use lcembed_backend::Backend;
use lcembed_curves::Cleaning;

use crate::builder::Loaded;
use crate::engine::Engine;
pub use crate::probes::relative_error;
pub use crate::simulation::Simulated;
use crate::weights::Fault;
use crate::weights::seeded::Seeded;
pub use crate::weights::seeded::seeded_values;
use crate::windows::Windows;
use crate::{Curve, Embedder, EmbedderBuilder, Error, Model, Pooling, Reduction};

/// Writes seeded weights as a safetensors file, which `--weights` accepts.
pub fn write_seeded_weights(model: Model, path: impl AsRef<Path>) -> io::Result<()> {
    let graph = model.graph().ok_or_else(|| io::Error::other(format!("{model} has no graph to seed")))?;
    Seeded::write_safetensors(graph.weights, path.as_ref()).map_err(io::Error::other)
}

/// Builds with seeded weights, without a file.
pub fn build_seeded(builder: EmbedderBuilder) -> Result<Embedder, Error> {
    let load = |options: &EmbedderBuilder, backend: &Backend| {
        let graph = options.model.graph().ok_or_else(|| Error::runtime("the model has no graph to seed"))?;
        let engine = Engine::generated(options.model, graph, &Seeded, backend);
        engine.map_err(|fault: Fault| fault.into_error(Path::new("seeded"), options.model))
    };
    builder.build_with(|options, backend| {
        Ok(Loaded { engine: load(options, backend)?, sha256: String::new(), again: Box::new(load) })
    })
}

/// Keeps the verdicts of first-load checks in `folder`, so that a test neither reads nor fills the user's cache.
pub fn with_cache(mut builder: EmbedderBuilder, folder: &Path) -> EmbedderBuilder {
    builder.cache = Some(folder.to_owned());
    builder
}

/// The first model of each family in `models.toml`, which is its smallest.
pub fn families() -> Vec<Model> {
    let mut seen = HashSet::new();
    Model::all().filter(|model| seen.insert(&model.0.family)).collect()
}

/// Those of [`families`] that have a generated module.
pub fn generated_families() -> Vec<Model> {
    families().into_iter().filter(|model| model.graph().is_some()).collect()
}

/// The same loaded model, with other options.
pub fn with_options(embedder: &Embedder, pooling: Pooling, reductions: &[Reduction]) -> Result<Embedder, Error> {
    let options = embedder.options.clone().pooling(pooling).reductions(reductions.iter().copied());
    options.check()?;
    Ok(Embedder { options, ..embedder.clone() })
}

/// The default reduction of `light_curve.embed`, which most goldens use.
pub fn peer_reduction(model: Model) -> Reduction {
    model.facts().reduction
}

/// Whether the generated module runs, rather than the executor.
pub fn is_generated(embedder: &Embedder) -> bool {
    matches!(*embedder.engine, Engine::Generated(_))
}

/// Each input of the published file by name, over all windows of a clean curve.
pub fn published_inputs(model: Model, reductions: &[Reduction], curve: Curve<'_>) -> Vec<(&'static str, Vec<f32>)> {
    let cleaning = Cleaning::new(curve.brightness(), model.brightness().unwrap_or_default(), f64::INFINITY);
    let clean = cleaning.expect("test curves have a zero point").clean(curve).0;
    let windows = Windows::new(model.facts(), reductions, clean, curve.seed());
    let inputs: Vec<_> = (0..windows.len()).map(|index| windows.inputs(model, index)).collect();
    let joined = |index: usize| inputs.iter().flat_map(|window| window[index].clone()).collect();
    model.facts().inputs.iter().enumerate().map(|(index, input)| (input.name, joined(index))).collect()
}
