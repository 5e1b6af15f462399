//! Attention as two matrix products, a few queries at a time.

use super::{Head, Heads};
use crate::buffer::Scratch;
use crate::int16::{Int16Isa, Int16Matrix};
use crate::math::attention_weight;
use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::{MicroKernel, TileEpilogue};
use crate::product::Epilogue;
use crate::simd::{Kernel, Simd};
use crate::tile::TILE_ROWS;

const QUERY_BLOCK: usize = 8 * TILE_ROWS;

pub(super) struct Long<'a> {
    pub(super) heads: Heads<'a>,
    /// Set if the two products are in 16 bits.
    pub(super) int16: Option<Int16Isa>,
}

impl Kernel for Long<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { mut heads, int16 } = self;
        let (all, sizes) = (heads.all, heads.sizes());
        let stride = sizes.keys.next_multiple_of(S::LANES);
        let mut scratch = Scratch::new((QUERY_BLOCK + 1) * stride);
        let (key_bias, scores) = scratch.split_at_mut(stride);

        for head in heads.each(sizes) {
            let [keys, values] = Factor::of(simd, &head, int16);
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
                keys.multiply(
                    simd,
                    head.queries.part(block.clone(), 0..sizes.key_width),
                    MatrixMut::new(scores, stride),
                );
                // Step by step over all rows, so that one row's long chain of operations overlaps the next row's.
                let mut per_row = [0.0; QUERY_BLOCK];
                for ((query, row), largest) in block.clone().zip(scores.chunks_exact_mut(stride)).zip(&mut per_row) {
                    *largest = scale_and_add(simd, row, all.scale, key_bias);
                    for bias in all.biases.iter().filter(|bias| bias.strides[2] != 0) {
                        *largest = scale_and_add(simd, row, 1.0, bias.row(&head, query));
                    }
                }
                for (largest, row) in per_row.iter_mut().zip(scores.chunks_exact_mut(stride)) {
                    *largest = 1.0 / exponentiate(simd, row, *largest);
                }

                let weights = Matrix { data: scores, rows: block.len(), columns: sizes.keys, stride };
                values.multiply(simd, weights, output.part(block.clone(), 0..sizes.value_width));
                for (query, normaliser) in block.zip(per_row) {
                    output.row(query).iter_mut().for_each(|value| *value *= normaliser);
                }
            }
        }
    }
}

/// One head's keys or values, packed as the right side of a product. Where they lie, a whole token apart, they would
/// share a few cache sets.
enum Factor {
    Float32(Scratch),
    Int16(Int16Matrix),
}

impl Factor {
    #[inline(always)]
    fn of<S: Simd>(simd: S, &Head { keys, values, .. }: &Head<'_>, int16: Option<Int16Isa>) -> [Self; 2] {
        if let Some(isa) = int16 {
            let stride = values.rows.next_multiple_of(S::LANES);
            let mut turned = Scratch::new(values.columns * stride);
            values.transpose_into(simd, &mut turned, stride);
            let turned = Matrix::strided(&turned, values.columns, values.rows, stride);
            return [keys, turned].map(|weights| Self::Int16(Int16Matrix::new(isa, weights, None)));
        }
        let mut of_keys = Scratch::new(keys.rows.next_multiple_of(S::PANEL) * keys.columns);
        for (index, panel) in of_keys.chunks_exact_mut(S::PANEL * keys.columns).enumerate() {
            let run = index * S::PANEL..keys.rows.min((index + 1) * S::PANEL);
            keys.part(run, 0..keys.columns).transpose_into(simd, panel, S::PANEL);
        }
        let mut of_values = Scratch::new(values.columns.next_multiple_of(S::PANEL) * values.rows);
        for row in 0..values.rows {
            for (at, from) in values.row(row).chunks(S::LANES).enumerate() {
                let start = (at / S::PANEL_VECTORS * values.rows + row) * S::PANEL + at % S::PANEL_VECTORS * S::LANES;
                simd.store(&mut of_values[start..][..S::LANES], simd.load(from));
            }
        }
        [of_keys, of_values].map(Self::Float32)
    }

    /// `output` may have more columns than there are outputs, up to a whole vector. They get zeros.
    #[inline(always)]
    fn multiply<S: Simd>(&self, simd: S, left: Matrix<'_>, mut output: MatrixMut<'_>) {
        match self {
            Self::Int16(matrix) => matrix.multiply_part(left, 0, output, Epilogue::Store),
            Self::Float32(panels) => {
                for (index, panel) in panels.chunks_exact(S::PANEL * left.columns).enumerate() {
                    simd.run(MicroKernel {
                        left,
                        panel,
                        bias: &[],
                        output: output.part(0..left.rows, index * S::PANEL..output.columns.min((index + 1) * S::PANEL)),
                        tile_epilogue: TileEpilogue::STORE,
                        upcoming: &panel[..0],
                    });
                }
            }
        }
    }
}

/// Returns the largest result. `row` is padded to whole vectors; `bias` need not be.
#[inline(always)]
fn scale_and_add<S: Simd>(simd: S, row: &mut [f32], scale: f32, bias: &[f32]) -> f32 {
    let (whole, mut largest) = (bias.len() / S::LANES * S::LANES, simd.splat(f32::NEG_INFINITY));
    macro_rules! update {
        ($scores:expr, $bias:expr) => {
            let updated = simd.mul_add(simd.load($scores), simd.splat(scale), simd.load($bias));
            simd.store($scores, updated);
            largest = simd.max(largest, updated);
        };
    }
    for (scores, bias) in row.chunks_exact_mut(S::LANES).zip(bias.chunks_exact(S::LANES)) {
        update!(scores, bias);
    }
    if whole < bias.len() {
        update!(&mut row[whole..][..S::LANES], &bias[whole..]);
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
