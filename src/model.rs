//! The models of `weights/models.toml`.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::engine::Graph;
use crate::families::{self, Facts, Family, Time};
use crate::{Brightness, Error, Pooling, Reduction};

#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(deny_unknown_fields)]
pub(crate) struct ManifestEntry {
    name: String,
    pub family: String,
    graph: Option<String>,
    dimension: usize,
    parameters: Option<usize>,
    pub repository: String,
    pub file: String,
    pub sha256: Option<String>,
    pub revision: Option<String>,
    licence: String,
    terms: Option<String>,
    paper: String,
}

static MANIFEST: LazyLock<Vec<ManifestEntry>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Manifest {
        model: Vec<ManifestEntry>,
    }
    toml::from_str::<Manifest>(include_str!("../weights/models.toml")).expect("the manifest is tested").model
});

/// A pretrained model. Parse one from its name; the default is `chronos-bolt-tiny`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Model(pub(crate) &'static ManifestEntry);

impl Model {
    /// Every model.
    pub fn all() -> impl Iterator<Item = Self> {
        MANIFEST.iter().map(Self)
    }

    /// The name used on the command line.
    pub fn name(self) -> &'static str {
        &self.0.name
    }

    /// The length of an embedding.
    pub fn dimension(self) -> usize {
        self.0.dimension
    }

    /// The number of parameters that embedding uses, if known.
    pub fn parameters(self) -> Option<usize> {
        self.0.parameters
    }

    /// The licence of the weights.
    pub fn licence(self) -> &'static str {
        &self.0.licence
    }

    /// What the licence forbids or demands, if it restricts use.
    pub fn terms(self) -> Option<&'static str> {
        self.0.terms.as_deref()
    }

    /// The paper to cite.
    pub fn paper(self) -> &'static str {
        &self.0.paper
    }

    /// The most observations that the model sees at once: one limit, or one for each of its [`bands`](Self::bands).
    pub fn window(self) -> &'static [usize] {
        self.facts().windows
    }

    /// The fewest observations that it can embed.
    pub fn min_points(self) -> usize {
        self.facts().min_points
    }

    /// The bands of a multi-band model, which [`Curve::with_bands`](crate::Curve::with_bands) indexes; else empty.
    pub fn bands(self) -> &'static [&'static str] {
        self.facts().bands
    }

    /// Whether curves must come with uncertainties.
    pub fn needs_errors(self) -> bool {
        self.facts().needs_errors
    }

    /// Whether times matter beyond their order.
    pub fn uses_time(self) -> bool {
        self.facts().time != Time::Unused
    }

    /// What values are converted to; `None` if magnitudes and fluxes are both taken as they are.
    pub fn brightness(self) -> Option<Brightness> {
        self.facts().brightness
    }

    /// The poolings that it offers, its default first.
    pub fn poolings(self) -> &'static [Pooling] {
        self.facts().poolings
    }

    /// The reduction used unless another is asked for, with any pooling that gives one vector.
    pub fn default_reduction(self) -> Reduction {
        self.default_reduction_for(self.poolings()[0])
    }

    /// The reduction used with `pooling` unless another is asked for.
    pub fn default_reduction_for(self, pooling: Pooling) -> Reduction {
        match self.facts().reduction {
            Reduction::End | Reduction::NonOverlappingWindows if pooling != Pooling::Sequence => {
                Reduction::WeightedWindows
            }
            published => published,
        }
    }

    /// The path of the verified weights in the Hugging Face cache. They are downloaded if they are not there.
    pub fn fetch(self) -> Result<PathBuf, Error> {
        if let Some(terms) = self.terms() {
            log::warn!("the licence of {self} is {}: {terms}", self.licence());
        }
        Ok(crate::weights::from_hub(self, crate::builder::MAX_WEIGHTS_BYTES, &mut crate::weights::sha256)?.path)
    }

    pub(crate) fn is_published_as_onnx(self) -> bool {
        self.0.file.ends_with(".onnx")
    }

    pub(crate) fn family(self) -> &'static dyn Family {
        families::named(&self.0.family).expect("the manifest is tested")
    }

    pub(crate) fn facts(self) -> &'static Facts {
        self.family().facts()
    }

    pub(crate) fn graph(self) -> Option<&'static Graph> {
        self.0.graph.as_deref().map(|name| Graph::named(name).expect("the manifest is tested"))
    }
}

impl Default for Model {
    fn default() -> Self {
        "chronos-bolt-tiny".parse().expect("the manifest is tested")
    }
}

impl FromStr for Model {
    type Err = Error;

    /// Case is ignored, and `_` equals `-`.
    fn from_str(name: &str) -> Result<Self, Error> {
        let plain = name.trim().to_ascii_lowercase().replace('_', "-");
        Self::all().find(|model| model.name() == plain).ok_or_else(|| Error::UnknownModel(name.to_owned()))
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.name()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_names_a_family_and_a_graph_of_its_dimension() {
        assert_eq!(Model::all().count(), 14);
        for model in Model::all() {
            assert_eq!(model.name().parse::<Model>().unwrap(), model);
            assert!(model.window().len() == 1 || model.window().len() == model.bands().len(), "{model}");
            let last_weight = model.graph().and_then(|graph| graph.weights.last());
            assert!(last_weight.is_none_or(|weight| weight.shape == [model.dimension()]), "{model}");
        }
    }
}
