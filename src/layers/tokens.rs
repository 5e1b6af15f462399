//! Tokens that depend on no input.

use burn::tensor::Tensor;

use super::dense::{Affine, dot};
use super::slot::{Layer, Loader};
use crate::weights::Fault;

/// A learned vector.
pub(crate) struct Token(Tensor<3>);

impl Layer for Token {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let (table, width) = loader.rows("table")?;
        Ok(Self(loader.upload(table[loader.count("row") * width..][..width].to_vec(), [1, 1, width])))
    }
}

impl Token {
    /// One copy for each sequence of `x`.
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        self.0.clone().repeat_dim(0, x.dims()[0])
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
        let width = token.len();
        Ok(Self(Token(loader.upload(token, [1, 1, width]))))
    }
}

impl BlankToken {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        self.0.forward(x)
    }
}
