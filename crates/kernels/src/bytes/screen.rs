//! A ReLU feed-forward block that never computes most of the units that ReLU would zero.
//!
//! With x and w rounded to x̂ and ŵ, x·w - x̂·ŵ = (x - x̂)·ŵ + x·(w - ŵ), which is at most ‖x - x̂‖‖ŵ‖ + ‖x‖‖w - ŵ‖.
//! A unit whose integer product lies below zero by more than that is negative for certain. The others are computed in
//! float32, so the result is that of computing them all.

use std::cell::RefCell;

use super::{ByteMatrix, ByteRows, PANEL, Vnni, with_vnni};
use crate::buffer::Aligned;
use crate::dot::{multiply_lanes, sum_each};
use crate::matrix::{Matrix, MatrixMut};
use crate::packed::PackedMatrix;
use crate::product::BLOCK_ROWS;
use crate::simd::{Kernel, MAX_LANES, Simd};
use crate::sparse::NonZeros;
use crate::work::{Split, count_multiply_adds};

pub(super) const PAIR_SHIFT: u32 = PANEL.ilog2();

/// For each unit, the bound's factors of a row's rounding change and of its size.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Margins {
    pub(super) by_change: Vec<f32>,
    pub(super) by_size: Vec<f32>,
}

/// The first linear layer of a ReLU block, without a bias. It beats a plain product while under a quarter of its units
/// pass the screen.
pub struct ScreenedMatrix {
    rounded: ByteMatrix,
    margins: Margins,
    /// `[units, inputs]`.
    exact: Aligned,
}

thread_local! {
    static LISTS: RefCell<(NonZeros, Vec<u32>)> = RefCell::default();
}

impl ScreenedMatrix {
    /// `weights` are `[units, inputs]`, with a multiple of 512 units.
    pub fn new(vnni: Vnni, weights: Matrix<'_>) -> Self {
        assert!(weights.rows.is_multiple_of(512), "panels of units must not straddle the next layer's blocks");
        let (rounded, roundings) = ByteMatrix::with_roundings(vnni, weights, None);
        // Covers the float32 rounding of the norms, of the bound, and of the product that the bound is about.
        let slack = (weights.columns + 16) as f32 * f32::EPSILON;
        let margins = Margins {
            by_change: roundings.iter().map(|unit| (unit.size + unit.change) * (1.0 + slack)).collect(),
            by_size: roundings.iter().map(|unit| unit.change * (1.0 + slack) + unit.size * slack).collect(),
        };
        let mut exact = Aligned::zeros(weights.rows * weights.columns);
        exact
            .chunks_exact_mut(weights.columns)
            .enumerate()
            .for_each(|(unit, to)| to.copy_from_slice(weights.row(unit)));
        Self { rounded, margins, exact }
    }

    /// `output += relu(input · self) · down`.
    pub fn add_block(&self, down: &PackedMatrix, input: Matrix<'_>, output: MatrixMut<'_>, split: Split) {
        assert!(input.columns == self.rounded.inputs && self.rounded.outputs == down.inputs);
        assert!(input.rows == output.rows && output.columns == down.outputs);
        let rows = input.rows.div_ceil(input.rows.div_ceil(BLOCK_ROWS).max(split.parts())).max(1);
        split.for_each(output.into_blocks(rows, down.outputs), |([top, _], mut output)| {
            let input = input.part(top..top + output.rows, 0..input.columns);
            LISTS.with_borrow_mut(|(hidden, pairs)| self.add_rows(down, input, &mut output, hidden, pairs));
        });
    }

    fn add_rows(
        &self,
        down: &PackedMatrix,
        input: Matrix<'_>,
        output: &mut MatrixMut<'_>,
        hidden: &mut NonZeros,
        pairs: &mut Vec<u32>,
    ) {
        // For a few rows, most weights are never read, so fetching them ahead would only cost.
        const WORTH_PREFETCHING: usize = 24;
        let (vnni, width) = (self.rounded.vnni, input.columns);
        let rows = ByteRows::new(vnni, input);
        pairs.resize(pairs.len().max(input.rows * PANEL), 0);
        for block in down.blocks() {
            hidden.make_room_in_each(input.rows, block.len());
            for first_unit in block.clone().step_by(PANEL) {
                let units = &self.exact[first_unit * width..][..PANEL * width];
                let upcoming = if input.rows >= WORTH_PREFETCHING { units } else { &units[..0] };
                let count: usize =
                    with_vnni!(vnni, screen_panel(&self.rounded, &self.margins, &rows, first_unit, upcoming, pairs));
                count_multiply_adds(count * width);
                let (units, first_index) = (Matrix::new(units, width), (first_unit - block.start) as u32);
                vnni.0.run(Candidates { input, units, first_index, pairs: &pairs[..count], hidden });
            }
            down.add_listed(block, 0, hidden, output);
        }
    }
}

/// Computes the pairs of row and unit that passed the screen, and lists the positive ones.
struct Candidates<'a> {
    input: Matrix<'a>,
    units: Matrix<'a>,
    first_index: u32,
    pairs: &'a [u32],
    hidden: &'a mut NonZeros,
}

impl Kernel for Candidates<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let unpair = |pair: u32| ((pair >> PAIR_SHIFT) as usize, pair % PANEL as u32);
        let mut products = [simd.splat(0.0); MAX_LANES];
        for pairs in self.pairs.chunks(S::LANES) {
            for (product, &pair) in products.iter_mut().zip(pairs) {
                let (row, unit) = unpair(pair);
                *product = multiply_lanes(simd, self.input.row(row), self.units.row(unit as usize));
            }
            let activated = simd.lanes(simd.max(simd.splat(0.0), sum_each(simd, &products)));
            for (value, &pair) in activated.into_iter().zip(pairs) {
                let (row, unit) = unpair(pair);
                self.hidden.push_unless_zero(row, self.first_index + unit, value);
            }
        }
    }
}
