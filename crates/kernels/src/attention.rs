//! Scores, softmax and the weighted sum of values in one pass, a few queries at a time.

use crate::buffer::Scratch;
use crate::matrix::{Matrix, MatrixMut};
use crate::simd::{Isa, Kernel, Simd};
use crate::softmax::exponentiate_to_unit_sum;
use crate::strip::{Landing, Strip, TILE_ROWS};
use crate::work::{Split, count_multiply_adds};

/// Up to this many keys, dot products cost less than transposing the keys.
const FEW_KEYS: usize = 8;
const QUERY_BLOCK: usize = 4 * TILE_ROWS;
/// A weight below e⁻⁶⁰ adds nothing to a float32 sum, and its products would be slow subnormal numbers.
const WEIGHT_FLOOR: f32 = -60.0;

/// Values added to the scores. Those of one query lie side by side, one per key.
#[derive(Clone, Copy)]
pub struct ScoreBias<'a> {
    pub values: &'a [f32],
    /// The steps to the next sequence, head and query; 0 to repeat.
    pub strides: [usize; 3],
}

/// Multi-head attention over sequences of equal length. Each matrix has one row per token, sequence after sequence,
/// and its heads side by side.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub sequences: usize,
    pub heads: usize,
    pub scale: f32,
    pub queries: Matrix<'a>,
    pub keys: Matrix<'a>,
    pub values: Matrix<'a>,
    pub biases: &'a [ScoreBias<'a>],
}

impl Attention<'_> {
    /// Writes one row per query. There must be at least one key.
    pub fn apply(self, isa: Isa, output: MatrixMut<'_>, split: Split) {
        let Self { sequences, heads, queries, keys, values, .. } = self;
        assert!(queries.rows == output.rows && values.columns == output.columns);
        assert!(keys.rows == values.rows && keys.columns == queries.columns);
        if output.rows == 0 || output.columns == 0 {
            return;
        }
        assert!(keys.rows > 0 && keys.rows.is_multiple_of(sequences) && queries.rows.is_multiple_of(sequences));
        assert!(keys.columns > 0 && keys.columns.is_multiple_of(heads) && values.columns.is_multiple_of(heads));
        count_multiply_adds(queries.rows * (keys.rows / sequences) * (keys.columns + values.columns));

        let (rows, columns) = (queries.rows / sequences, values.columns / heads);
        let part = if split.parts() == 1 { [output.rows, output.columns] } else { [rows, columns] };
        split.for_each(output.into_blocks(part[0], part[1]), |([top, left], output)| {
            isa.run(Heads { attention: &self, first_sequence: top / rows, first_head: left / columns, output });
        });
    }
}

/// The sequences and heads that `output` covers.
struct Heads<'a> {
    attention: &'a Attention<'a>,
    first_sequence: usize,
    first_head: usize,
    output: MatrixMut<'a>,
}

impl Kernel for Heads<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let all = self.attention;
        let (query_count, key_count) = (all.queries.rows / all.sequences, all.keys.rows / all.sequences);
        let (key_width, value_width) = (all.keys.columns / all.heads, all.values.columns / all.heads);
        let (padded_keys, padded_width) =
            (key_count.next_multiple_of(S::LANES), value_width.next_multiple_of(S::LANES));
        let mut scratch = Scratch::new((key_width + QUERY_BLOCK) * padded_keys + key_count * padded_width);
        let (turned_keys, rest) = scratch.split_at_mut(key_width * padded_keys);
        let (scores, gathered_values) = rest.split_at_mut(QUERY_BLOCK * padded_keys);
        let span = |index: usize, size: usize| index * size..(index + 1) * size;

        for local_sequence in 0..self.output.rows / query_count {
            for local_head in 0..self.output.columns / value_width {
                let (sequence, head) = (self.first_sequence + local_sequence, self.first_head + local_head);
                let queries = all.queries.part(span(sequence, query_count), span(head, key_width));
                let keys = all.keys.part(span(sequence, key_count), span(head, key_width));
                let mut values = all.values.part(span(sequence, key_count), span(head, value_width));
                let mut output = self.output.part(span(local_sequence, query_count), span(local_head, value_width));
                if key_count > FEW_KEYS {
                    turn_into_panels(simd, keys, turned_keys);
                }
                if key_count > FEW_KEYS || padded_width != value_width {
                    values = gather(simd, values, gathered_values, padded_width);
                }
                for top in (0..query_count).step_by(QUERY_BLOCK) {
                    let block = top..query_count.min(top + QUERY_BLOCK);
                    let (queries, scores) =
                        (queries.part(block.clone(), 0..key_width), &mut scores[..block.len() * padded_keys]);
                    if key_count > FEW_KEYS {
                        score_by_panels(simd, queries, turned_keys, scores, padded_keys);
                    } else {
                        score_by_dots(simd, queries, keys, scores, padded_keys);
                    }
                    for (query, row) in block.clone().zip(scores.chunks_exact_mut(padded_keys)) {
                        weigh(simd, all, [sequence, head, query], row, key_count);
                    }
                    let weights = Matrix { data: scores, rows: block.len(), columns: key_count, stride: padded_keys };
                    for left in (0..value_width).step_by(S::PANEL) {
                        let right = values.columns(left..padded_width.min(left + S::PANEL));
                        let output = output.part(block.clone(), left..value_width.min(left + S::PANEL));
                        store_product(simd, weights, right, output);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn store_product<S: Simd>(simd: S, left: Matrix<'_>, right: Matrix<'_>, output: MatrixMut<'_>) {
    simd.run(Strip { left, right, bias: &[], output, landing: Landing::STORE, upcoming: &right.data[..0] });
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

#[inline(always)]
fn score_by_dots<S: Simd>(simd: S, queries: Matrix<'_>, keys: Matrix<'_>, scores: &mut [f32], stride: usize) {
    let whole = queries.columns - queries.columns % S::LANES;
    for (query, row) in scores.chunks_exact_mut(stride).enumerate() {
        let (query, query_rest) = queries.row(query).split_at(whole);
        for (key, score) in row[..keys.rows].iter_mut().enumerate() {
            let (key, key_rest) = keys.row(key).split_at(whole);
            let mut sum = simd.splat(0.0);
            for (query, key) in query.chunks_exact(S::LANES).zip(key.chunks_exact(S::LANES)) {
                sum = simd.mul_add(simd.load(query), simd.load(key), sum);
            }
            if !key_rest.is_empty() {
                sum = simd.mul_add(simd.load(query_rest), simd.load(key_rest), sum);
            }
            *score = simd.sum_lanes(sum);
        }
    }
}

/// Turns the scores of the query at `place` into weights. `row` is padded to whole vectors.
#[inline(always)]
fn weigh<S: Simd>(simd: S, attention: &Attention<'_>, place: [usize; 3], row: &mut [f32], keys: usize) {
    const LANE_NUMBERS: [f32; 16] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
    let hidden = simd.splat(f32::NEG_INFINITY);
    let mut largest = hidden;
    for (index, chunk) in row.chunks_exact_mut(S::LANES).enumerate() {
        let left = index * S::LANES;
        let mut score = simd.mul(simd.load(chunk), simd.splat(attention.scale));
        for bias in attention.biases {
            let start = place[0] * bias.strides[0] + place[1] * bias.strides[1] + place[2] * bias.strides[2];
            score = simd.add(score, simd.load(&bias.values[start + left..start + keys]));
        }
        if left + S::LANES > keys {
            score = simd.if_less(simd.load(&LANE_NUMBERS), simd.splat((keys - left) as f32), score, hidden);
        }
        largest = simd.max(largest, score);
        simd.store(chunk, score);
    }
    exponentiate_to_unit_sum(simd, row, simd.max_lane(largest), WEIGHT_FLOOR);
}
