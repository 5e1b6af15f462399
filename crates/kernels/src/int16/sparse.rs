//! The 16-bit product after a ReLU: only the weight rows of the non-zero inputs are added up, two at a time.
//!
//! That takes half as many operations again as the dense product does for each input. The two are even where half
//! the inputs are zeros, and a ReLU leaves more, so there is no dense path. A run is a block of inputs.

use std::ops::Range;

use super::rounding::{NormLimit, round, rounded_len, scale_of};
use super::{Int16Isa, Int16Kernel, Pairs};
use crate::buffer::{Aligned, Scratch};
use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::TileEpilogue;
use crate::non_zeros::NonZeros;
use crate::packed::{BLOCK_DEPTH, even_parts};
use crate::product::for_each_part;
use crate::resident::Resident;
use crate::simd::{MAX_LANES, Simd};
use crate::tile::Prefetch;
use crate::work::{Split, count_multiply_adds};

/// The vectors of sums across a panel. A row of its weights takes half as many.
const VECTORS: usize = 8;

/// The weights of a linear layer whose inputs are mostly zeros, rounded to 16 bits.
pub struct SparseInt16Matrix {
    isa: Int16Isa,
    inputs: usize,
    outputs: usize,
    panel: usize,
    /// Block after block, and panel after panel: the columns' scales, then a row of packed weights for each input.
    weights: Resident,
    /// Padded to whole panels.
    bias: Aligned,
}

impl SparseInt16Matrix {
    /// Rounds `weights`, which are `[outputs, inputs]` with at least one of each.
    pub fn new(isa: Int16Isa, weights: Matrix<'_>, bias: Option<&[f32]>) -> Self {
        let (outputs, inputs, panel) = (weights.rows, weights.columns, VECTORS * isa.lanes());
        assert!(inputs > 0 && outputs > 0, "an empty matrix cannot be packed");
        let padded = outputs.next_multiple_of(panel);
        let room = Resident::zeros(padded / 2 * (inputs + 2 * inputs.div_ceil(BLOCK_DEPTH)));
        let mut packed = Self { isa, inputs, outputs, panel, weights: room, bias: Aligned::padded(bias, padded) };
        for (index, block) in even_parts(inputs, BLOCK_DEPTH).enumerate() {
            for left in (0..outputs).step_by(panel) {
                let (weights, range) = (
                    weights.part(left..outputs.min(left + panel), block.clone()),
                    packed.panel_range(index, &block, left),
                );
                isa.run(Pack { weights, output: &mut packed.weights[range] });
            }
        }
        packed
    }

    /// The width of the rows that go in.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The width of the rows that come out.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    fn panel_range(&self, index: usize, block: &Range<usize>, column: usize) -> Range<usize> {
        let start = ((block.start + 2 * index) * self.bias.len() + column * (block.len() + 2)) / 2;
        start..start + (block.len() + 2) * self.panel / 2
    }

    /// `output += input · weights + bias`.
    pub fn add_product(&self, input: Matrix<'_>, output: MatrixMut<'_>, split: Split) {
        assert!(input.columns == self.inputs && output.columns == self.outputs);
        for_each_part(input, output, self.panel, split, |input, first_column, mut output| {
            NonZeros::with_spare(|listed| {
                for (index, block) in even_parts(self.inputs, BLOCK_DEPTH).enumerate() {
                    listed.list(self.isa.floats, input.columns(block.clone()), 1.0);
                    self.add_listed(index, block, first_column, listed, &mut output);
                }
            });
        });
    }

    /// The share of the block of inputs with that `index` in the columns from `first_column` on.
    pub(crate) fn add_listed(
        &self,
        index: usize,
        block: Range<usize>,
        first_column: usize,
        listed: &NonZeros,
        output: &mut MatrixMut<'_>,
    ) {
        assert!(listed.inputs() == block.len() && listed.rows() == output.rows);
        count_multiply_adds(listed.len() * output.columns);
        let rounded = self.isa.run(RoundListed(listed));
        for left in (0..output.columns).step_by(self.panel) {
            let range = self.panel_range(index, &block, first_column + left);
            let rest = &self.weights[range.end..];
            self.isa.run(SumRows {
                upcoming: &rest[..rest.len().min(range.len())],
                panel: &self.weights[range],
                bias: if index == 0 { &self.bias[first_column + left..] } else { &[] },
                listed,
                rounded: &rounded,
                output: output.part(0..output.rows, left..output.columns.min(left + self.panel)),
            });
        }
    }
}

struct Pack<'a> {
    weights: Matrix<'a>,
    output: &'a mut [f32],
}

impl Int16Kernel for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn run<P: Pairs>(self, pairs: P) {
        let (simd, lanes) = (pairs.simd(), P::Simd::LANES);
        let (scales, rows) = self.output.split_at_mut(VECTORS * lanes);
        let mut factors = [0.0; VECTORS * MAX_LANES];
        for column in 0..self.weights.rows {
            scales[column] = scale_of(simd, self.weights.row(column), NormLimit::MANY_WEIGHTS);
            factors[column] = 1.0 / scales[column];
        }
        let mut turned = Scratch::new(self.weights.columns * VECTORS * lanes);
        turned.fill(0.0);
        self.weights.transpose_into(simd, &mut turned, VECTORS * lanes);
        for (from, to) in turned.chunks_exact(VECTORS * lanes).zip(rows.chunks_exact_mut(VECTORS * lanes / 2)) {
            for at in 0..VECTORS / 2 {
                let ([a, b], [of_a, of_b]) =
                    (simd.load_vectors(&from[2 * at * lanes..]), simd.load_vectors(&factors[2 * at * lanes..]));
                simd.store(&mut to[at * lanes..], pairs.pack(simd.mul(a, of_a), simd.mul(b, of_b)));
            }
        }
    }
}

/// Gives each row's values as a rounded run, one after the other.
struct RoundListed<'a>(&'a NonZeros);

impl Int16Kernel for RoundListed<'_> {
    type Output = Scratch;

    #[inline(always)]
    fn run<P: Pairs>(self, pairs: P) -> Scratch {
        let Self(listed) = self;
        let (mut scales, mut start) = (Scratch::new(listed.rows()), 0);
        for (row, scale) in scales.iter_mut().enumerate() {
            *scale = scale_of(pairs.simd(), listed.padded_values(row), NormLimit::FEW_VALUES);
        }
        let mut rounded = Scratch::new(listed.len() / 2 + 2 * listed.rows() + 2 * MAX_LANES);
        for (row, &scale) in scales.iter().enumerate() {
            round(pairs, listed.padded_values(row), scale, &mut rounded[start..]);
            start += rounded_len(listed.row(row).0.len());
        }
        rounded
    }
}

struct SumRows<'a> {
    /// It has a row for each of the inputs of `listed`.
    panel: &'a [f32],
    bias: &'a [f32],
    listed: &'a NonZeros,
    rounded: &'a [f32],
    output: MatrixMut<'a>,
    upcoming: &'a [f32],
}

impl Int16Kernel for SumRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<P: Pairs>(self, pairs: P) {
        let Self { panel, bias, listed, mut rounded, mut output, upcoming } = self;
        let (simd, lanes) = (pairs.simd(), P::Simd::LANES);
        let (scales, weights) = panel.split_at(VECTORS * lanes);
        assert!(weights.len() == listed.inputs() * VECTORS * lanes / 2);
        let mut prefetch = Prefetch::over(upcoming, listed.len() / 2);
        for row in 0..output.rows {
            let (indices, run) = (listed.index_pairs(row), rounded);
            rounded = &rounded[1 + indices.len()..];
            output.prefetch_tile::<_, 1, VECTORS>(simd, row);
            let mut sums = [simd.splat(0.0); VECTORS];
            for (&values, &[first, second]) in run[1..].iter().zip(indices) {
                let values = simd.splat(values);
                let [first, second] = [first as usize * VECTORS / 2, second as usize * VECTORS / 2];
                for at in 0..VECTORS / 2 {
                    // SAFETY: as asserted, `weights` has a row for every index that can be listed.
                    let [a, b] = unsafe {
                        let first = simd.read(weights.as_ptr().add((first + at) * lanes));
                        pairs.unpack(first, simd.read(weights.as_ptr().add((second + at) * lanes)))
                    };
                    sums[2 * at] = pairs.add_products(values, a, sums[2 * at]);
                    sums[2 * at + 1] = pairs.add_products(values, b, sums[2 * at + 1]);
                }
                prefetch.step(simd);
            }
            let mut totals = if bias.is_empty() { [simd.splat(0.0); VECTORS] } else { simd.load_vectors(bias) };
            let (row_scale, column_scales) = (simd.splat(run[0]), simd.load_vectors::<VECTORS>(scales));
            for at in 0..VECTORS {
                totals[at] =
                    simd.mul_add(pairs.to_floats(sums[at]), simd.mul(row_scale, column_scales[at]), totals[at]);
            }
            TileEpilogue::ADD.apply_to_tile(simd, [totals], &mut output, row);
        }
    }
}
