//! The modules that `build.rs` generates from `weights/graphs`.

use burn::tensor::{Device, Tensor};

use crate::layers::Fill;
use crate::weights::Weight;

/// What `build.rs` implements for each generated module.
pub(super) trait Generated: Send + Sync {
    fn slots(&mut self) -> Vec<&mut dyn Fill>;

    /// `features` is `[batch, tokens, width]`. `mask` is `[batch, 1, 1, keys]`, added to the scores, and covers the
    /// graph's own tokens too. The result is the first `rows` tokens, `[batch, rows, dimension]`.
    fn run(&self, features: Tensor<3>, mask: Tensor<4>, rows: usize) -> Tensor<3>;
}

pub(crate) struct Graph {
    name: &'static str,
    /// Changes when the graph's file does.
    pub(super) digest: u64,
    pub weights: &'static [Weight],
    pub(super) new: fn(&Device) -> Box<dyn Generated>,
}

impl Graph {
    pub fn named(name: &str) -> Option<&'static Self> {
        generated::GRAPHS.iter().find(|graph| graph.name == name)
    }
}

#[allow(warnings, clippy::all)]
mod generated {
    use super::{Generated, Graph};

    include!(concat!(env!("OUT_DIR"), "/graphs.rs"));
}
