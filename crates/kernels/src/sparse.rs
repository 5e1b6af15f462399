//! Products whose input is mostly zeros, as after a ReLU: only the weight rows of the other inputs are added up.

use std::cell::RefCell;
use std::ops::Range;

use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::TileEpilogue;
use crate::packed::PackedMatrix;
use crate::product::{Epilogue, for_each_part};
use crate::simd::{Kernel, MAX_LANES, MAX_PANEL_VECTORS, Simd};
use crate::work::{Split, count_multiply_adds};

/// A sparse term loads its own weights, where six dense ones share them. Above this density, dense wins.
const DENSITY_LIMIT: f32 = 0.25;
/// Panels summed side by side, to hide the latency of each chain of additions.
const GROUP: usize = 4;

/// The non-zero inputs of some rows, within one block.
#[derive(Default)]
pub(crate) struct NonZeros {
    values: Vec<f32>,
    indices: Vec<u32>,
    /// Where each row's entries lie.
    rows: Vec<Range<usize>>,
}

impl NonZeros {
    fn make_room(&mut self, entries: usize) {
        self.values.resize(self.values.len().max(entries), 0.0);
        self.indices.resize(self.values.len(), 0);
        self.rows.clear();
    }

    /// Empties the lists, and gives each row room of its own for `inputs` entries.
    pub(crate) fn make_room_in_each(&mut self, rows: usize, inputs: usize) {
        // An odd number of cache lines keeps the rows in different sets.
        let stride = inputs.next_multiple_of(2 * MAX_LANES) + MAX_LANES;
        self.make_room(rows * stride);
        self.rows.extend((0..rows).map(|row| row * stride..row * stride));
    }

    /// The indices that a row keeps must rise, and stay below the size of the block.
    #[inline(always)]
    pub(crate) fn push_if(&mut self, kept: bool, row: usize, index: u32, value: f32) {
        let end = &mut self.rows[row].end;
        (self.values[*end], self.indices[*end]) = (value, index);
        *end += usize::from(kept);
    }
}

thread_local! {
    static NON_ZEROS: RefCell<NonZeros> = RefCell::default();
}

impl PackedMatrix {
    /// `output += input · weights + bias`, skipping zeros where that pays. With finite weights, the result is that
    /// of [`multiply`](Self::multiply) to the bit.
    pub fn add_sparse_product(&self, input: Matrix<'_>, output: MatrixMut<'_>, split: Split) {
        assert!(input.columns == self.inputs && output.columns == self.outputs);
        for_each_part(input, output, self.panel, split, |input, first_column, mut output| {
            NON_ZEROS.with_borrow_mut(|listed| {
                for block in self.blocks() {
                    if self.isa.run(List { input: input.columns(block.clone()), listed }) {
                        self.add_listed(block, first_column, listed, &mut output);
                    } else {
                        self.multiply_block(input, &block, first_column, &mut output, Epilogue::Add);
                    }
                }
            });
        });
    }

    pub(crate) fn add_listed(
        &self,
        block: Range<usize>,
        first_column: usize,
        listed: &NonZeros,
        output: &mut MatrixMut<'_>,
    ) {
        count_multiply_adds(listed.rows.iter().map(Range::len).sum::<usize>() * output.columns);
        self.isa.run(SumRows { packed: self, block, first_column, listed, output });
    }
}

struct List<'a> {
    input: Matrix<'a>,
    listed: &'a mut NonZeros,
}

impl Kernel for List<'_> {
    /// False as soon as there are too many.
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> bool {
        const TRIAL_ROWS: usize = 24;
        let Self { input, listed } = self;
        let allowed = |rows: usize| ((rows * input.columns) as f32 * DENSITY_LIMIT) as usize;
        listed.make_room(allowed(input.rows) + input.columns + MAX_LANES);
        let mut start = 0;
        for row in 0..input.rows {
            let end =
                start + simd.list_non_zero(input.row(row), &mut listed.values[start..], &mut listed.indices[start..]);
            if end > allowed(input.rows.min(row + TRIAL_ROWS)) {
                return false;
            }
            listed.rows.push(start..end);
            start = end;
        }
        true
    }
}

struct SumRows<'a, 'b> {
    packed: &'a PackedMatrix,
    block: Range<usize>,
    first_column: usize,
    /// Indices are below `block.len()`.
    listed: &'a NonZeros,
    output: &'a mut MatrixMut<'b>,
}

impl Kernel for SumRows<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let mut left = 0;
        while left < self.output.columns {
            left += match (self.output.columns - left).div_ceil(S::PANEL) {
                GROUP.. => self.panels::<S, GROUP>(simd, left),
                2.. => self.panels::<S, 2>(simd, left),
                _ => self.panels::<S, 1>(simd, left),
            };
        }
    }
}

impl SumRows<'_, '_> {
    /// Returns the number of columns done.
    #[inline(always)]
    fn panels<S: Simd, const PANELS: usize>(&mut self, simd: S, left: usize) -> usize {
        const ADD: TileEpilogue = TileEpilogue { add_to_output: true, relu: false };
        let panel = self.packed.panel_range(&self.block, self.first_column + left);
        let weights = &self.packed.weights[panel.start..][..PANELS * panel.len()];
        let bias = self.packed.bias_of(&self.block, self.first_column + left);
        for (row, &Range { start, end }) in self.listed.rows.iter().enumerate() {
            let mut sums = [[simd.splat(0.0); MAX_PANEL_VECTORS]; PANELS];
            if !bias.is_empty() {
                for at in 0..PANELS {
                    for vector in 0..S::PANEL_VECTORS {
                        sums[at][vector] = simd.load(&bias[at * S::PANEL + vector * S::LANES..][..S::LANES]);
                    }
                }
            }
            for (&value, &index) in self.listed.values[start..end].iter().zip(&self.listed.indices[start..end]) {
                let value = simd.splat(value);
                for at in 0..PANELS {
                    for vector in 0..S::PANEL_VECTORS {
                        let offset = at * panel.len() + index as usize * S::PANEL + vector * S::LANES;
                        // SAFETY: `weights` holds PANELS panels, each with a row for every index of the block.
                        let weight = unsafe { simd.read(weights.as_ptr().add(offset)) };
                        sums[at][vector] = simd.mul_add(value, weight, sums[at][vector]);
                    }
                }
            }
            let output = &mut self.output.row(row)[left..];
            for at in 0..PANELS {
                for vector in 0..S::PANEL_VECTORS {
                    if let Some(output) = output.get_mut(at * S::PANEL + vector * S::LANES..) {
                        ADD.apply_to_vector(simd, sums[at][vector], output);
                    }
                }
            }
        }
        PANELS * S::PANEL
    }
}
