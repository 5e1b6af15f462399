//! MOMENT's first block reads an RMS norm of tokens that are linear in a few features and in the token's place.
//!
//! Those features and a one-hot place, over the token's RMS, are its coordinates. The projections read them instead.

use burn::tensor::Tensor;
use lcembed_backend::slices::Floats;
use lcembed_kernels::Scratch;

use super::dense::{Affine, dot};
use super::residual::PreNormed;
use super::slot::Loader;
use crate::weights::{Fault, transposed};

pub(super) struct Origin {
    places: usize,
    epsilon: f32,
}

impl Origin {
    /// Also gives the map from coordinates to the normalised token.
    pub fn load(loader: &Loader<'_>) -> Result<(Self, Affine), Fault> {
        let (dense, places) = (Affine::load(loader, "origin")?, loader.count("max_tokens"));
        let (token, positions) = (loader.values("origin_token")?, loader.values("origin_positions")?);
        let axes = [&transposed(&dense.weight, dense.inputs), &token, &positions[..places * token.len()]].concat();
        let basis = Affine { weight: transposed(&axes, token.len()), inputs: axes.len() / token.len(), bias: None };
        Ok((Self { places, epsilon: loader.number("epsilon") }, basis))
    }

    /// `x`, with coordinates in the place of its norm. As in [`Positions`](super::Positions), the last token has the
    /// last place.
    pub fn pre_norm(&self, x: Tensor<3>, features: Tensor<3>) -> PreNormed {
        let (shape @ [batch, tokens, width], [.., count]) = (x.dims(), features.dims());
        let (x, features) = (Floats::new(x), Floats::new(features));
        let mut coordinates = Scratch::new(batch * tokens * (count + self.places));
        let rows = x.as_slice().chunks(width).zip(features.as_slice().chunks(count));
        for (row, (coordinates, (token, features))) in coordinates.chunks_mut(count + self.places).zip(rows).enumerate()
        {
            let scale = 1.0 / (dot(token, token) / width as f32 + self.epsilon).sqrt();
            let (of_features, of_places) = coordinates.split_at_mut(count);
            of_features.iter_mut().zip(features).for_each(|(to, feature)| *to = feature * scale);
            of_places.fill(0.0);
            of_places[self.places - tokens + row % tokens] = scale;
        }
        PreNormed { shape, x, normalised: Some(coordinates) }
    }
}
