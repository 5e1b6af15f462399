//! A ReLU feed-forward block that never computes most of the units that ReLU would zero.
//!
//! With x and w rounded to x̂ and ŵ, x·w - x̂·ŵ = (x - x̂)·ŵ + x·(w - ŵ), which is at most ‖x - x̂‖‖ŵ‖ + ‖x‖‖w - ŵ‖.
//! A unit whose integer product lies below zero by more than that is negative for certain. The others are computed in
//! float32, so the result is that of computing them all.

use std::cell::RefCell;

#[cfg(target_arch = "x86_64")]
use super::avx2;
use super::candidates::ByPair;
use super::{Int8Matrix, Int8Rows, PANEL, Quantisation, with_vnni};
use crate::buffer::Aligned;
use crate::matrix::{Matrix, MatrixMut};
use crate::packed::{BLOCK_DEPTH, PackedMatrix};
use crate::product::BLOCK_ROWS;
use crate::simd::Isa;
use crate::sparse::NonZeros;
use crate::work::{Split, count_multiply_adds};

pub(super) const PAIR_SHIFT: u32 = PANEL.ilog2();

/// For each unit, the bound's factors of a row's rounding change and of its size.
pub(super) struct Margins {
    pub(super) by_change: Vec<f32>,
    pub(super) by_size: Vec<f32>,
}

/// The weights as integers, for the instructions at hand.
enum Quantised {
    Vnni(Int8Matrix),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Int16Sums),
}

impl Quantised {
    fn new(isa: Isa, weights: Matrix<'_>) -> Option<(Self, Vec<Quantisation>)> {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = isa.avx2() {
            let (matrix, quantisations) = avx2::Int16Sums::new(simd, weights);
            return Some((Self::Avx2(matrix), quantisations));
        }
        let (matrix, quantisations) = Int8Matrix::with_quantisations(isa.vnni()?, weights, None);
        Some((Self::Vnni(matrix), quantisations))
    }

    fn quantise(&self, rows: Matrix<'_>) -> Int8Rows {
        match self {
            Self::Vnni(matrix) => Int8Rows::new(matrix.vnni, rows),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(matrix) => matrix.quantise(rows),
        }
    }
}

/// The first linear layer of a ReLU block, without a bias. It beats a plain product while under a quarter of its units
/// pass the screen.
pub struct ScreenedMatrix {
    isa: Isa,
    quantised: Quantised,
    margins: Margins,
    /// `[units, inputs]`.
    exact: Aligned,
}

thread_local! {
    static LISTS: RefCell<(NonZeros, Vec<u32>)> = RefCell::default();
}

impl ScreenedMatrix {
    /// `weights` are `[units, inputs]`, with whole blocks of units. `None` where integers are not fast enough.
    pub fn new(isa: Isa, weights: Matrix<'_>) -> Option<Self> {
        assert!(weights.rows.is_multiple_of(BLOCK_DEPTH), "panels of units must not straddle the next layer's blocks");
        let (quantised, quantisations) = Quantised::new(isa, weights)?;
        // Covers the float32 rounding of the norms, of the bound, and of the product that the bound is about.
        let slack = (weights.columns + 16) as f32 * f32::EPSILON;
        let margins = Margins {
            by_change: quantisations.iter().map(|unit| (unit.size + unit.change) * (1.0 + slack)).collect(),
            by_size: quantisations.iter().map(|unit| unit.change * (1.0 + slack) + unit.size * slack).collect(),
        };
        let mut exact = Aligned::zeros(weights.rows * weights.columns);
        exact
            .chunks_exact_mut(weights.columns)
            .enumerate()
            .for_each(|(unit, to)| to.copy_from_slice(weights.row(unit)));
        Some(Self { isa, quantised, margins, exact })
    }

    /// `output += relu(input · self) · down`.
    pub fn add_block(&self, down: &PackedMatrix, input: Matrix<'_>, output: MatrixMut<'_>, split: Split) {
        assert!(input.columns * down.inputs == self.exact.len() && down.inputs == self.margins.by_size.len());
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
        let (rows, width) = (self.quantised.quantise(input), input.columns);
        for block in down.blocks() {
            // The sparse product reads a weight row for each listed index, unchecked.
            assert!(block.len().is_multiple_of(PANEL), "a panel of units would list indices beyond its block");
            hidden.make_room_in_each(input.rows, block.len());
            for first_unit in block.clone().step_by(PANEL) {
                let units = &self.exact[first_unit * width..][..PANEL * width];
                let upcoming = if input.rows >= WORTH_PREFETCHING { units } else { &units[..0] };
                let (units, first_index) = (Matrix::new(units, width), (first_unit - block.start) as u32);
                let count: usize = match &self.quantised {
                    Quantised::Vnni(quantised) => {
                        pairs.resize(pairs.len().max(input.rows * PANEL), 0);
                        let count: usize = with_vnni!(
                            quantised.vnni,
                            screen_panel(quantised, &self.margins, &rows, first_unit, upcoming, pairs)
                        );
                        self.isa.run(ByPair { input, units, first_index, pairs: &pairs[..count], hidden });
                        count
                    }
                    #[cfg(target_arch = "x86_64")]
                    Quantised::Avx2(quantised) => {
                        let passed = &mut [[0; _]; BLOCK_ROWS][..input.rows];
                        quantised.screen_panel(&self.margins, &rows, first_unit, upcoming, passed);
                        self.isa.run(super::candidates::ByRow { input, units, first_index, passed, hidden });
                        passed.iter().map(|&bits| u64::from_le_bytes(bits).count_ones() as usize).sum()
                    }
                };
                count_multiply_adds(count * width);
            }
            down.add_listed(block, 0, hidden, output);
        }
    }
}
