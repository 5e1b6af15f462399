//! Tables of position, made at load for the longest sequence. A shorter one uses a corner of them.

use burn::tensor::Tensor;
use lcembed_backend::Bodies;

use super::layout::Layout;
use super::pair_bias::PairBias;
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
pub(crate) struct RelativeBias {
    table: Tensor<4>,
    bodies: Bodies,
}

impl Layer for RelativeBias {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let ((table, heads), tokens) = (loader.rows("table")?, loader.count("max_tokens"));
        let buckets: Vec<usize> = (0..tokens * tokens).map(|pair| bucket(pair / tokens, pair % tokens)).collect();
        let table = &table;
        let values = (0..heads).flat_map(|head| buckets.iter().map(move |bucket| table[bucket * heads + head]));
        Ok(Self { table: loader.upload(values.collect(), [1, heads, tokens, tokens]), bodies: loader.backend.bodies() })
    }
}

impl RelativeBias {
    pub fn forward(&self, x: Tensor<3>) -> PairBias {
        let (table, tokens) = (self.table.clone(), x.dims()[1]);
        PairBias::Table(match self.bodies {
            Bodies::Gpu(_) => table,
            Bodies::Plain | Bodies::Tuned(_) => table.narrow(2, 0, tokens).narrow(3, 0, tokens),
        })
    }
}

/// One vector per place, added so that the last token always has the last place.
pub(crate) struct Positions {
    table: Tensor<3>,
    bodies: Bodies,
}

impl Layer for Positions {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let ((table, width), tokens) = (loader.rows("table")?, loader.count("max_tokens"));
        Ok(Self {
            table: loader.upload(table[..tokens * width].to_vec(), [1, tokens, width]),
            bodies: loader.backend.bodies(),
        })
    }
}

impl Positions {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let (table, tokens, longest) = (self.table.clone(), x.dims()[1], self.table.dims()[1]);
        x + match self.bodies {
            Bodies::Gpu(_) => {
                let layout = Layout::current();
                let places = layout.places(tokens) - layout.lengths(tokens) + longest as f32;
                // A spare row would be one past the end.
                table.select(1, places.clamp_max((longest - 1) as f32).int())
            }
            Bodies::Plain | Bodies::Tuned(_) => table.narrow(1, longest - tokens, tokens),
        }
    }
}
