//! Tokens that depend on no input.

use burn::tensor::Tensor;
use lcembed_backend::Bodies;

use super::dense::{Affine, dot};
use super::layout::Layout;
use super::slot::{Layer, Loader};
use crate::weights::Fault;

/// A learned vector.
pub(crate) struct Token {
    vector: Tensor<3>,
    bodies: Bodies,
}

impl Layer for Token {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let (table, width) = loader.rows("table")?;
        Ok(Self::new(loader, table[loader.count("row") * width..][..width].to_vec()))
    }
}

impl Token {
    fn new(loader: &Loader<'_>, vector: Vec<f32>) -> Self {
        let width = vector.len();
        Self { vector: loader.upload(vector, [1, 1, width]), bodies: loader.backend.bodies() }
    }

    /// One copy for each sequence of `x`.
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let vector = self.vector.clone();
        match self.bodies {
            Bodies::Gpu(_) => vector.expand([1, Layout::current().own_rows, self.vector.dims()[2]]),
            Bodies::Plain | Bodies::Tuned(_) => vector.repeat_dim(0, x.dims()[0]),
        }
    }
}

/// What a ReLU feed-forward block with a learned skip makes of zeros, worked out at load.
pub(crate) struct BlankToken(Token);

impl Layer for BlankToken {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let hidden: Vec<f32> = loader.values("up_bias")?.iter().map(|bias| bias.max(0.0)).collect();
        let (down, mut token) = (Affine::load(loader, "down")?, loader.values("skip_bias")?);
        token.iter_mut().zip(down.weight.chunks(down.inputs)).for_each(|(value, row)| *value += dot(row, &hidden));
        token.iter_mut().zip(down.bias.iter().flatten()).for_each(|(value, bias)| *value += bias);
        Ok(Self(Token::new(loader, token)))
    }
}

impl BlankToken {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        self.0.forward(x)
    }
}
