//! One padded batch: packed on the host, run and pooled on the device.

use burn::tensor::{Tensor, TensorData};

use super::buckets::Shape;
use crate::Pooling;
use crate::engine::graphs::Generated;
use crate::engine::module::{MAX_OF_NOTHING, pool};
use crate::families::{HIDDEN, Tokens};

/// Below the family's own hidden keys, so that padding has no weight even in a window that hides them all.
const PADDING: f32 = 2.0 * HIDDEN;

#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub shape: Shape,
    pub pooling: Pooling,
    pub own_tokens: [usize; 2],
    /// The features of a token.
    pub width: usize,
    pub dimension: usize,
}

impl Batch {
    /// The places for a window's tokens. Padding goes first, since positions are relative or count from the end.
    fn places(self) -> usize {
        self.shape.tokens - self.own_tokens.iter().sum::<usize>()
    }

    /// All that tells one model's computations apart.
    pub fn key(self) -> [usize; 3] {
        [self.shape.sequences, self.shape.tokens, self.pooling as usize]
    }

    /// The features, the keys' biases and each token's share of the mean, in one buffer and so one copy.
    pub fn pack(self, windows: &[&Tokens]) -> TensorData {
        let (Shape { sequences, tokens }, places, before) = (self.shape, self.places(), self.own_tokens[0]);
        let mut packed = vec![0.0; sequences * (places * self.width + tokens + places)];
        let (features, rest) = packed.split_at_mut(sequences * places * self.width);
        let (biases, shares) = rest.split_at_mut(sequences * tokens);
        for (index, window) in windows.iter().enumerate() {
            let padding = places - window.len();
            let first = index * places + padding;
            features[first * self.width..][..window.features.len()].copy_from_slice(&window.features);
            let biases = &mut biases[index * tokens + before..][..places];
            biases[..padding].fill(PADDING);
            biases[padding..].copy_from_slice(&window.key_bias);
            let share = 1.0 / window.pooled.iter().filter(|&&pooled| pooled).count().max(1) as f32;
            for (place, _) in shares[first..].iter_mut().zip(&window.pooled).filter(|(_, pooled)| **pooled) {
                *place = share;
            }
        }
        let length = packed.len();
        TensorData::new(packed, [length])
    }

    pub fn run(self, module: &dyn Generated, packed: Tensor<1>) -> Tensor<3> {
        let (Shape { sequences, tokens }, places, before) = (self.shape, self.places(), self.own_tokens[0]);
        let mut start = 0;
        let mut next = |length: usize| {
            start += length;
            packed.clone().narrow(0, start - length, length)
        };
        let features = next(sequences * places * self.width).reshape([sequences, places, self.width]);
        let mask = next(sequences * tokens).reshape([sequences, 1, 1, tokens]);
        if self.pooling == Pooling::Token {
            return module.run(features, mask, 1);
        }
        let rows = module.run(features, mask, before + places).narrow(1, before, places);
        if self.pooling == Pooling::Sequence {
            return rows;
        }
        let shares = next(sequences * places).reshape([sequences, places, 1]);
        let mean = (rows.clone() * shares.clone()).sum_dim(1);
        if self.pooling != Pooling::Max {
            return mean;
        }
        let left_out = shares.equal_elem(0.0).expand(rows.dims());
        // A GPU's maximum may skip a NaN, which the mean then brings back.
        rows.mask_fill(left_out, MAX_OF_NOTHING).max_dim(1) + mean * 0.0
    }

    /// The embedding of each window, from the output of [`run`](Self::run).
    pub fn unpack(self, windows: &[&Tokens], output: &[f32]) -> impl Iterator<Item = Vec<f32>> {
        let sequences = output.chunks(output.len() / self.shape.sequences);
        windows.iter().zip(sequences).map(move |(window, rows)| match self.pooling {
            Pooling::Sequence => {
                pool(window, &rows[(self.places() - window.len()) * self.dimension..], self.dimension, self.pooling)
            }
            _ => rows.to_vec(),
        })
    }
}
