//! Attention over a few keys. Each lane holds another head, so that the softmax never has to work across lanes.

use super::{FEW_KEYS, Head, Heads};
use crate::dot::{multiply_lanes, sum_each};
use crate::math::attention_weight;
use crate::matrix::Matrix;
use crate::simd::{Kernel, MAX_LANES, MAX_PANEL_VECTORS, Simd};

/// For each key, one value per head.
type ByKey = [[f32; MAX_LANES]; FEW_KEYS];

pub(super) struct Short<'a>(pub(super) Heads<'a>);

impl Kernel for Short<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(mut heads) = self;
        let (all, sizes) = (heads.all, heads.sizes());
        let every: Vec<Head<'_>> = heads.each(sizes).collect();
        for group in every.chunks(S::LANES) {
            for top in (0..sizes.queries).step_by(FEW_KEYS) {
                let block = top..sizes.queries.min(top + FEW_KEYS);
                let mut weights: [ByKey; FEW_KEYS] = [[[0.0; MAX_LANES]; FEW_KEYS]; FEW_KEYS];
                for (query, scores) in block.clone().zip(&mut weights) {
                    let scores = &mut scores[..sizes.keys];
                    for bias in all.biases {
                        for (lane, head) in group.iter().enumerate() {
                            // With a known bound, the compiler unrolls this, and does not gather and scatter.
                            let bias = bias.row(head, query);
                            for key in 0..FEW_KEYS.min(bias.len()) {
                                scores[key][lane] += bias[key];
                            }
                        }
                    }
                    for (key, scores) in scores.iter_mut().enumerate() {
                        let score =
                            simd.mul_add(dots(simd, group, query, key), simd.splat(all.scale), simd.load(scores));
                        simd.store(scores, score);
                    }
                    softmax_down(simd, scores);
                }
                for (lane, head) in group.iter().enumerate() {
                    let mut output = heads.output_of(head, sizes);
                    for (query, weights) in block.clone().zip(&weights) {
                        mix(simd, &weights[..sizes.keys], lane, head.values, output.row(query));
                    }
                }
            }
        }
    }
}

/// In each head's lane, the dot product of its `query` and its `key`.
#[inline(always)]
fn dots<S: Simd>(simd: S, group: &[Head<'_>], query: usize, key: usize) -> S::Vector {
    let mut products = [simd.splat(0.0); MAX_LANES];
    for (product, head) in products.iter_mut().zip(group) {
        let (queries, keys) = (head.queries.row(query), head.keys.row(key));
        // Most heads are 64 wide, and a known width needs no loop.
        *product = match (queries.as_array::<64>(), keys.as_array::<64>()) {
            (Some(queries), Some(keys)) => multiply_lanes(simd, queries, keys),
            _ => multiply_lanes(simd, queries, keys),
        };
    }
    sum_each(simd, &products)
}

/// The softmax of each lane, over the rows.
#[inline(always)]
fn softmax_down<S: Simd>(simd: S, rows: &mut [[f32; MAX_LANES]]) {
    let (mut largest, mut sum) = (simd.splat(f32::NEG_INFINITY), simd.splat(0.0));
    for row in rows.iter() {
        largest = simd.max(largest, simd.load(row));
    }
    for row in rows.iter_mut() {
        let weights = attention_weight(simd, simd.sub(simd.load(row), largest));
        sum = simd.add(sum, weights);
        simd.store(row, weights);
    }
    let normaliser = simd.div(simd.splat(1.0), sum);
    for row in rows {
        let weights = simd.mul(simd.load(row), normaliser);
        simd.store(row, weights);
    }
}

/// Adds up the rows of `values` with the weights in `lane`.
#[inline(always)]
fn mix<S: Simd>(simd: S, weights: &[[f32; MAX_LANES]], lane: usize, values: Matrix<'_>, output: &mut [f32]) {
    let run = MAX_PANEL_VECTORS * S::LANES;
    let whole = output.len() / run * run;
    for (index, output) in output.chunks_exact_mut(run).enumerate() {
        let mut sums = [simd.splat(0.0); MAX_PANEL_VECTORS];
        for (key, weights) in weights.iter().enumerate() {
            let values = &values.row(key)[index * run..][..run];
            for at in 0..MAX_PANEL_VECTORS {
                sums[at] = simd.mul_add(simd.splat(weights[lane]), simd.load(&values[at * S::LANES..]), sums[at]);
            }
        }
        for at in 0..MAX_PANEL_VECTORS {
            simd.store(&mut output[at * S::LANES..], sums[at]);
        }
    }
    for left in (whole..output.len()).step_by(S::LANES) {
        let mut sum = simd.splat(0.0);
        for (key, weights) in weights.iter().enumerate() {
            sum = simd.mul_add(simd.splat(weights[lane]), simd.load(&values.row(key)[left..]), sum);
        }
        simd.store(&mut output[left..], sum);
    }
}
