//! Attention as two matrix products, a few queries at a time.

use super::Heads;
use crate::buffer::Scratch;
use crate::math::attention_weight;
use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::{MicroKernel, TILE_ROWS, TileEpilogue};
use crate::simd::{Kernel, Simd};

const QUERY_BLOCK: usize = 4 * TILE_ROWS;

pub(super) struct Long<'a>(pub(super) Heads<'a>);

impl Kernel for Long<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self(mut heads) = self;
        let (all, sizes) = (heads.all, heads.sizes());
        let (stride, padded_width) =
            (sizes.keys.next_multiple_of(S::LANES), sizes.value_width.next_multiple_of(S::LANES));
        let mut scratch = Scratch::new((sizes.key_width + QUERY_BLOCK + 1) * stride + sizes.keys * padded_width);
        let (key_panels, rest) = scratch.split_at_mut(sizes.key_width * stride);
        let (key_bias, rest) = rest.split_at_mut(stride);
        let (scores, values) = rest.split_at_mut(QUERY_BLOCK * stride);

        for head in heads.each(sizes) {
            turn_into_panels(simd, head.keys, key_panels);
            let values = gather(simd, head.values, values, padded_width);
            // What is the same for every query is added up once. It also hides the lanes past the last key.
            key_bias.fill(0.0);
            key_bias[sizes.keys..].fill(f32::NEG_INFINITY);
            for bias in all.biases.iter().filter(|bias| bias.strides[2] == 0) {
                key_bias.iter_mut().zip(bias.row(&head, 0)).for_each(|(sum, bias)| *sum += bias);
            }

            let mut output = heads.output_of(&head, sizes);
            for top in (0..sizes.queries).step_by(QUERY_BLOCK) {
                let block = top..sizes.queries.min(top + QUERY_BLOCK);
                let scores = &mut scores[..block.len() * stride];
                score_by_panels(simd, head.queries.part(block.clone(), 0..sizes.key_width), key_panels, scores, stride);
                // Step by step over all rows, so that one row's long chain of operations overlaps the next row's.
                for (query, row) in block.clone().zip(scores.chunks_exact_mut(stride)) {
                    scale_and_add(simd, row, all.scale, key_bias);
                    for bias in all.biases.iter().filter(|bias| bias.strides[2] != 0) {
                        scale_and_add(simd, row, 1.0, bias.row(&head, query));
                    }
                }
                let mut per_row = [0.0; QUERY_BLOCK];
                for (result, row) in per_row.iter_mut().zip(scores.chunks_exact(stride)) {
                    *result = largest(simd, row);
                }
                for (largest, row) in per_row.iter_mut().zip(scores.chunks_exact_mut(stride)) {
                    *largest = 1.0 / exponentiate(simd, row, *largest);
                }

                let weights = Matrix { data: scores, rows: block.len(), columns: sizes.keys, stride };
                for left in (0..sizes.value_width).step_by(S::PANEL) {
                    let right = values.columns(left..padded_width.min(left + S::PANEL));
                    let columns = left..sizes.value_width.min(left + S::PANEL);
                    store_product(simd, weights, right, output.part(block.clone(), columns));
                }
                for (query, normaliser) in block.zip(per_row) {
                    for chunk in output.row(query).chunks_mut(S::LANES) {
                        simd.store(chunk, simd.mul(simd.load(chunk), simd.splat(normaliser)));
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn store_product<S: Simd>(simd: S, left: Matrix<'_>, right: Matrix<'_>, output: MatrixMut<'_>) {
    simd.run(MicroKernel {
        left,
        right,
        bias: &[],
        output,
        tile_epilogue: TileEpilogue::STORE,
        upcoming: &right.data[..0],
    });
}

/// Transposes each run of `S::PANEL` keys into a panel of its own.
#[inline(always)]
fn turn_into_panels<S: Simd>(simd: S, keys: Matrix<'_>, panels: &mut [f32]) {
    for (index, panel) in panels.chunks_mut(S::PANEL * keys.columns).enumerate() {
        let (run, width) = (index * S::PANEL..keys.rows.min((index + 1) * S::PANEL), panel.len() / keys.columns);
        keys.part(run, 0..keys.columns).transpose_into(simd, panel, width);
    }
}

/// Copies one head's rows together: a whole token apart, they would share a few cache sets.
#[inline(always)]
fn gather<'a, S: Simd>(simd: S, values: Matrix<'_>, together: &'a mut [f32], width: usize) -> Matrix<'a> {
    for (row, to) in together.chunks_exact_mut(width).enumerate() {
        for (to, from) in to.chunks_exact_mut(S::LANES).zip(values.row(row).chunks(S::LANES)) {
            simd.store(to, simd.load(from));
        }
    }
    Matrix::new(together, width)
}

#[inline(always)]
fn score_by_panels<S: Simd>(simd: S, queries: Matrix<'_>, panels: &[f32], scores: &mut [f32], stride: usize) {
    let mut scores = MatrixMut::new(scores, stride);
    for (index, panel) in panels.chunks(S::PANEL * queries.columns).enumerate() {
        let (left, width) = (index * S::PANEL, panel.len() / queries.columns);
        store_product(simd, queries, Matrix::new(panel, width), scores.part(0..queries.rows, left..left + width));
    }
}

/// `row` is padded to whole vectors; `bias` need not be.
#[inline(always)]
fn scale_and_add<S: Simd>(simd: S, row: &mut [f32], scale: f32, bias: &[f32]) {
    let whole = bias.len() / S::LANES * S::LANES;
    for (scores, bias) in row.chunks_exact_mut(S::LANES).zip(bias.chunks_exact(S::LANES)) {
        simd.store(scores, simd.mul_add(simd.load(scores), simd.splat(scale), simd.load(bias)));
    }
    if whole < bias.len() {
        let scores = &mut row[whole..][..S::LANES];
        simd.store(scores, simd.mul_add(simd.load(scores), simd.splat(scale), simd.load(&bias[whole..])));
    }
}

#[inline(always)]
fn largest<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let mut largest = simd.splat(f32::NEG_INFINITY);
    for scores in row.chunks_exact(S::LANES) {
        largest = simd.max(largest, simd.load(scores));
    }
    simd.max_lane(largest)
}

/// Turns scores into weights that are not yet normalised, and returns their sum.
#[inline(always)]
fn exponentiate<S: Simd>(simd: S, row: &mut [f32], largest: f32) -> f32 {
    let mut sum = simd.splat(0.0);
    for scores in row.chunks_exact_mut(S::LANES) {
        let weights = attention_weight(simd, simd.sub(simd.load(scores), simd.splat(largest)));
        sum = simd.add(sum, weights);
        simd.store(scores, weights);
    }
    simd.sum_lanes(sum)
}
