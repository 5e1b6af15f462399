//! A ReLU feed-forward block that never computes most of the units that ReLU would zero.
//!
//! With x and w rounded to 8 bits as x̂ and ŵ, x·w - x̂·ŵ = (x - x̂)·ŵ + x·(w - ŵ), which is at most
//! ‖x - x̂‖‖ŵ‖ + ‖x‖‖w - ŵ‖. A unit whose integer product lies below zero by more than that is negative for certain.
//! The others are computed in the model's precision, so the result is that of computing them all.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

#[cfg(target_arch = "x86_64")]
mod avx2;
mod candidates;
mod distances;

use std::cell::RefCell;

pub use distances::{ByteRows, DistanceScreen};

use candidates::{Candidates, Compute, Operands};

use crate::buffer::Scratch;
use crate::int8::{Int8Matrix, Int8Rows, Quantisation};
use crate::int16::{Int16Isa, SparseInt16Matrix};
use crate::matrix::{Matrix, MatrixMut};
use crate::non_zeros::NonZeros;
use crate::packed::{BLOCK_DEPTH, PackedMatrix};
use crate::product::BLOCK_ROWS;
use crate::resident::Resident;
use crate::simd::Isa;
use crate::work::{Split, count_multiply_adds};

/// The units of one panel of the screen.
pub(crate) const SCREENED_TOGETHER: usize = 64;

/// One bit for each unit of a panel.
pub(crate) type Passed = [u8; SCREENED_TOGETHER / 8];

/// For each unit, the bound's factors of a row's rounding change and of its size.
pub(crate) struct Margins {
    pub(crate) by_change: Vec<f32>,
    pub(crate) by_size: Vec<f32>,
}

impl Margins {
    pub(crate) fn new(units: &[Quantisation], inputs: usize) -> Self {
        // Covers the float32 rounding of the norms, of the bound, and of the product that the bound is about.
        let slack = (2 * inputs + 32) as f32 * f32::EPSILON;
        Self {
            by_change: units.iter().map(|unit| (unit.size + unit.change) * (1.0 + slack)).collect(),
            by_size: units.iter().map(|unit| unit.change * (1.0 + slack) + unit.size * slack).collect(),
        }
    }
}

/// The weights in 8 bits, for the instructions at hand.
enum Quantised {
    Int8(Box<Int8Matrix>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::ShortSums),
}

impl Quantised {
    fn new(isa: Isa, weights: Matrix<'_>) -> Option<(Self, Vec<Quantisation>)> {
        #[cfg(target_arch = "x86_64")]
        if let (None, Some(simd)) = (isa.int8(), isa.avx2()) {
            let (matrix, quantisations) = avx2::ShortSums::new(simd, weights);
            return Some((Self::Avx2(matrix), quantisations));
        }
        let (matrix, quantisations) = Int8Matrix::with_quantisations(isa.int8()?, weights);
        Some((Self::Int8(Box::new(matrix)), quantisations))
    }

    fn quantise(&self, rows: Matrix<'_>) -> Int8Rows {
        match self {
            Self::Int8(matrix) => Int8Rows::new(matrix.isa, rows),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(matrix) => matrix.quantise(rows),
        }
    }

    /// Marks in `passed`, for each row, the units of a panel that are not certainly negative.
    fn screen(&self, margins: &Margins, rows: &Int8Rows, first_unit: usize, upcoming: &[f32], passed: &mut [Passed]) {
        match self {
            Self::Int8(matrix) => matrix.screen(margins, rows, first_unit, upcoming, passed),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(matrix) => matrix.screen_panel(margins, rows, first_unit, upcoming, passed),
        }
    }
}

/// The second layer of a ReLU block.
#[derive(Clone, Copy)]
pub enum SecondLayer<'a> {
    Float32(&'a PackedMatrix),
    Int16(&'a SparseInt16Matrix),
}

impl SecondLayer<'_> {
    /// `output += hidden · self`, skipping the zeros.
    pub fn add_product(self, hidden: Matrix<'_>, output: MatrixMut<'_>, split: Split) {
        match self {
            Self::Float32(weights) => weights.add_sparse_product(hidden, output, split),
            Self::Int16(weights) => weights.add_product(hidden, output, split),
        }
    }

    pub(crate) fn sizes(self) -> [usize; 2] {
        match self {
            Self::Float32(weights) => [weights.inputs(), weights.outputs()],
            Self::Int16(weights) => [weights.inputs(), weights.outputs()],
        }
    }

    pub(crate) fn add_block(self, index: usize, hidden: &NonZeros, output: &mut MatrixMut<'_>) {
        let block = index * BLOCK_DEPTH..(index + 1) * BLOCK_DEPTH;
        match self {
            Self::Float32(weights) => weights.add_listed(block, 0, hidden, output),
            Self::Int16(weights) => weights.add_listed(index, block, 0, hidden, output),
        }
    }
}

/// The first linear layer of a ReLU block, without a bias. It beats a plain product while under a quarter of its units
/// pass the screen.
pub struct ScreenedMatrix {
    isa: Isa,
    /// Set if the units that pass are computed in 16 bits.
    int16: Option<Int16Isa>,
    sizes: [usize; 2],
    quantised: Quantised,
    margins: Margins,
    units: Operands<Resident>,
}

thread_local! {
    static CANDIDATES: RefCell<Candidates> = RefCell::default();
}

impl ScreenedMatrix {
    /// `weights` are `[units, inputs]`, with whole blocks of units. `None` where bytes are not fast enough.
    pub fn new(isa: Isa, int16: Option<Int16Isa>, weights: Matrix<'_>) -> Option<Self> {
        assert!(weights.rows.is_multiple_of(BLOCK_DEPTH), "the units must come in the next layer's blocks");
        let (quantised, quantisations) = Quantised::new(isa, weights)?;
        let margins = Margins::new(&quantisations, weights.columns);
        let units = Operands::new(weights, int16, Resident::zeros);
        Some(Self { isa, int16, sizes: [weights.columns, weights.rows], quantised, margins, units })
    }

    /// `output += relu(input · self) · down`.
    pub fn add_block(&self, down: SecondLayer<'_>, input: Matrix<'_>, output: MatrixMut<'_>, split: Split) {
        let [units, outputs] = down.sizes();
        assert!(self.sizes == [input.columns, units] && input.rows == output.rows && output.columns == outputs);
        let rows = input.rows.div_ceil(input.rows.div_ceil(BLOCK_ROWS).max(split.parts())).max(1);
        split.for_each(output.into_blocks(rows, outputs), |([top, _], mut output)| {
            let input = input.part(top..top + output.rows, 0..input.columns);
            let (bytes, operands) = (self.quantised.quantise(input), Operands::new(input, self.int16, Scratch::new));
            NonZeros::with_spare(|hidden| {
                for index in 0..units / BLOCK_DEPTH {
                    CANDIDATES.with_borrow_mut(|candidates| {
                        self.list_block(index * BLOCK_DEPTH, &bytes, &operands, candidates, hidden);
                    });
                    down.add_block(index, hidden, &mut output);
                }
            });
        });
    }

    /// Lists in `hidden` the positive units of the block that starts at `first_of_block`.
    fn list_block(
        &self,
        first_of_block: usize,
        bytes: &Int8Rows,
        input: &Operands<Scratch>,
        candidates: &mut Candidates,
        hidden: &mut NonZeros,
    ) {
        // The panels whose weights wait in the L2 cache while all the rows meet them.
        const PANELS: usize = 2;
        // For a few rows, most weights are never read, so fetching them ahead would only cost.
        const WORTH_PREFETCHING: usize = 24;
        let rows = bytes.quantisations.len();
        let passed = &mut [Passed::default(); PANELS * BLOCK_ROWS][..PANELS * rows];
        candidates.clear(rows);
        hidden.clear(BLOCK_DEPTH);
        for first_index in (0..BLOCK_DEPTH).step_by(PANELS * SCREENED_TOGETHER) {
            for (panel, passed) in passed.chunks_exact_mut(rows).enumerate() {
                let first = first_of_block + first_index + panel * SCREENED_TOGETHER;
                let upcoming =
                    self.units.rows(first..first + if rows >= WORTH_PREFETCHING { SCREENED_TOGETHER } else { 0 });
                self.quantised.screen(&self.margins, bytes, first, upcoming, passed);
            }
            let hidden = (first_index + PANELS * SCREENED_TOGETHER == BLOCK_DEPTH).then_some(&mut *hidden);
            let compute =
                Compute { input, units: &self.units, first_of_block, first_index, passed, candidates, hidden };
            match self.int16 {
                Some(isa) => isa.run(compute),
                None => self.isa.run(compute),
            }
        }
        count_multiply_adds(candidates.len() * self.sizes[0]);
    }
}
