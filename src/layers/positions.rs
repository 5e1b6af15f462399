//! Tables of position, made at load for the longest sequence. A shorter one uses a corner of them.

use burn::tensor::Tensor;

use super::slot::{Layer, Loader};
use crate::weights::Fault;

/// The least distance in each of T5's buckets after the first.
const BUCKET_EDGES: [usize; 15] = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91];

/// Keys after the query have the second half of the buckets.
fn bucket(query: usize, key: usize) -> usize {
    let within_half = BUCKET_EDGES.partition_point(|&edge| edge <= query.abs_diff(key));
    within_half + if key > query { BUCKET_EDGES.len() + 1 } else { 0 }
}

/// T5's bias on the scores, `[1, heads, queries, keys]`.
pub(crate) struct RelativeBias(Tensor<4>);

impl Layer for RelativeBias {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let ((table, heads), tokens) = (loader.rows("table")?, loader.count("max_tokens"));
        let buckets: Vec<usize> = (0..tokens * tokens).map(|pair| bucket(pair / tokens, pair % tokens)).collect();
        let table = &table;
        let values = (0..heads).flat_map(|head| buckets.iter().map(move |bucket| table[bucket * heads + head]));
        Ok(Self(loader.upload(values.collect(), [1, heads, tokens, tokens])))
    }
}

impl RelativeBias {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<4> {
        let tokens = x.dims()[1];
        self.0.clone().narrow(2, 0, tokens).narrow(3, 0, tokens)
    }
}

/// One vector per place, added so that the last token always has the last place.
pub(crate) struct Positions(Tensor<3>);

impl Layer for Positions {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let ((table, width), tokens) = (loader.rows("table")?, loader.count("max_tokens"));
        Ok(Self(loader.upload(table[..tokens * width].to_vec(), [1, tokens, width])))
    }
}

impl Positions {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let tokens = x.dims()[1];
        x + self.0.clone().narrow(1, self.0.dims()[1] - tokens, tokens)
    }
}
