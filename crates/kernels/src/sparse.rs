//! Products whose input is mostly zeros, as after a ReLU: only the weight rows of the other inputs are added up.

use std::ops::Range;

use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::TileEpilogue;
use crate::non_zeros::NonZeros;
use crate::packed::PackedMatrix;
use crate::product::{Epilogue, for_each_part};
use crate::simd::{Kernel, Simd};
use crate::tile::Prefetch;
use crate::work::{Split, count_multiply_adds};

/// A sparse term loads its own weights, where six dense ones share them. Above this density, dense wins.
const DENSITY_LIMIT: f32 = 0.25;

impl PackedMatrix {
    /// `output += input · weights + bias`, skipping zeros where that pays. With finite weights, the result is that
    /// of [`multiply`](Self::multiply) to the bit.
    pub fn add_sparse_product(&self, input: Matrix<'_>, output: MatrixMut<'_>, split: Split) {
        assert!(input.columns == self.inputs && output.columns == self.outputs);
        for_each_part(input, output, self.panel, split, |input, first_column, mut output| {
            NonZeros::with_spare(|listed| {
                for block in self.blocks() {
                    if listed.list(self.isa, input.columns(block.clone()), DENSITY_LIMIT) {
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
        assert!(listed.inputs() == block.len() && listed.rows() == output.rows);
        count_multiply_adds(listed.len() * output.columns);
        self.isa.run(SumRows { packed: self, block, first_column, listed, output });
    }
}

struct SumRows<'a, 'b> {
    packed: &'a PackedMatrix,
    /// As long as `listed` has inputs.
    block: Range<usize>,
    first_column: usize,
    listed: &'a NonZeros,
    output: &'a mut MatrixMut<'b>,
}

impl Kernel for SumRows<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let mut left = 0;
        while left < self.output.columns {
            // Eight sums side by side hide the latency of each chain of additions.
            left += match (self.output.columns - left).div_ceil(S::PANEL) * S::PANEL_VECTORS {
                8.. => self.panels::<S, 8>(simd, left),
                4.. => self.panels::<S, 4>(simd, left),
                2.. if S::PANEL_VECTORS <= 2 => self.panels::<S, 2>(simd, left),
                _ => self.panels::<S, 1>(simd, left),
            };
        }
    }
}

impl SumRows<'_, '_> {
    /// Sums whole panels, `VECTORS` wide in all, and returns their width.
    #[inline(always)]
    fn panels<S: Simd, const VECTORS: usize>(&mut self, simd: S, left: usize) -> usize {
        let (panel, width) = (self.packed.panel_range(&self.block, self.first_column + left), VECTORS * S::LANES);
        let (weights, rest) =
            self.packed.weights[panel.start..].split_at(VECTORS.div_ceil(S::PANEL_VECTORS) * panel.len());
        let bias = self.packed.bias_of(&self.block, self.first_column + left);
        let mut output = self.output.part(0..self.output.rows, left..self.output.columns.min(left + width));
        let mut prefetch = Prefetch::over(&rest[..rest.len().min(weights.len())], self.listed.len());
        for row in 0..output.rows {
            let mut sums = if bias.is_empty() { [simd.splat(0.0); VECTORS] } else { simd.load_vectors(bias) };
            output.prefetch_tile::<S, 1, VECTORS>(simd, row);
            let (values, indices) = self.listed.row(row);
            for (&value, &index) in values.iter().zip(indices) {
                let value = simd.splat(value);
                for at in 0..VECTORS {
                    let offset = at / S::PANEL_VECTORS * panel.len() + at % S::PANEL_VECTORS * S::LANES;
                    // SAFETY: `weights` holds these panels, each with a row for every index of the block.
                    let weight = unsafe { simd.read(weights.as_ptr().add(offset + index as usize * S::PANEL)) };
                    sums[at] = simd.mul_add(value, weight, sums[at]);
                }
                prefetch.step(simd);
            }
            TileEpilogue::ADD.apply_to_tile(simd, [sums], &mut output, row);
        }
        width
    }
}
