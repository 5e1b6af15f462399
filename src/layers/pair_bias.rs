//! What is added to attention's scores for each pair of tokens.

use burn::tensor::Tensor;
use lcembed_backend::Bodies;

use super::slot::{Layer, Loader};
use crate::weights::Fault;

#[derive(Clone)]
#[allow(clippy::large_enum_variant)] // Large only with a GPU backend, and made once for a batch.
pub(crate) enum PairBias {
    /// Broadcasts to `[batch, heads, queries, keys]`. For a ragged batch it goes by places within a sequence.
    Table(Tensor<4>),
    /// A number for each query times one for each key. A ragged batch has too many rows to multiply them out.
    Factors(Tensor<4>, Tensor<4>),
}

impl PairBias {
    pub(super) fn into_table(self) -> Tensor<4> {
        match self {
            Self::Table(table) => table,
            Self::Factors(of_queries, of_keys) => of_queries * of_keys,
        }
    }
}

/// A graph's `Mul` that makes a pair bias, as `build/lowering.rs` marks it.
pub(crate) struct FactoredBias(Bodies);

impl Layer for FactoredBias {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        Ok(Self(loader.backend.bodies()))
    }
}

impl FactoredBias {
    /// From `[batch, 1, queries, 1]` and `[batch, 1, 1, keys]`.
    pub fn forward(&self, of_queries: Tensor<4>, of_keys: Tensor<4>) -> PairBias {
        let factors = PairBias::Factors(of_queries, of_keys);
        match self.0 {
            Bodies::Gpu(_) => factors,
            Bodies::Plain | Bodies::Tuned(_) => PairBias::Table(factors.into_table()),
        }
    }
}
