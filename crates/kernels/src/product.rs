//! Rows times packed weights.

use std::ops::Range;

use crate::elementwise::{Function, apply};
use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::{MicroKernel, TileEpilogue};
use crate::packed::PackedMatrix;
use crate::simd::{Kernel, Simd};
use crate::tile::TILE_ROWS;
use crate::work::{Split, count_multiply_adds};

/// The most rows that meet the weights in one pass.
pub(crate) const BLOCK_ROWS: usize = 384;

/// The last step of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Epilogue {
    /// `output = input · weights + bias`
    Store,
    /// `output += input · weights + bias`
    Add,
    /// `output = function(input · weights + bias)`
    Activate(Function),
}

impl Epilogue {
    /// The epilogue of one block of inputs, and any function that the caller must then apply to the results.
    pub(crate) fn for_block(self, first_block: bool, last_block: bool) -> (TileEpilogue, Option<Function>) {
        let function = match self {
            Self::Activate(function) if last_block => Some(function),
            _ => None,
        };
        let relu = function == Some(Function::Relu);
        (TileEpilogue { add_to_output: !first_block || self == Self::Add, relu }, function.filter(|_| !relu))
    }
}

/// Cuts a product into blocks of rows, and into one run of panels per thread. `work` gets each part's first column.
pub(crate) fn for_each_part(
    input: Matrix<'_>,
    output: MatrixMut<'_>,
    panel: usize,
    split: Split,
    work: impl Fn(Matrix<'_>, usize, MatrixMut<'_>) + Send + Sync,
) {
    assert_eq!(input.rows, output.rows);
    if input.rows == 0 {
        return;
    }
    let rows = input.rows.div_ceil(input.rows.div_ceil(BLOCK_ROWS)).next_multiple_of(TILE_ROWS);
    let columns = output.columns.div_ceil(split.parts()).next_multiple_of(panel);
    split.for_each(output.into_blocks(rows, columns), |([top, left], output)| {
        work(input.part(top..top + output.rows, 0..input.columns), left, output);
    });
}

impl PackedMatrix {
    /// Multiplies each row of `input` into the same row of `output`.
    pub fn multiply(&self, input: Matrix<'_>, output: MatrixMut<'_>, epilogue: Epilogue, split: Split) {
        assert!(input.columns == self.inputs && output.columns == self.outputs);
        for_each_part(input, output, self.panel, split, |input, first_column, mut output| {
            for block in self.blocks() {
                self.multiply_block(input, &block, first_column, &mut output, epilogue);
            }
        });
    }

    /// Multiplies one block of inputs into the output columns from `first_column` on.
    pub(crate) fn multiply_block(
        &self,
        input: Matrix<'_>,
        block: &Range<usize>,
        first_column: usize,
        output: &mut MatrixMut<'_>,
        epilogue: Epilogue,
    ) {
        let (rows, width) = (output.rows, output.columns);
        count_multiply_adds(rows * block.len() * width);
        let (tile_epilogue, afterwards) = epilogue.for_block(block.start == 0, block.end == self.inputs);
        if rows == 1 {
            let (input, output) = (&input.row(0)[block.clone()], output.row(0));
            self.isa.run(OneRow { packed: self, block, first_column, input, output, tile_epilogue, backwards: false });
            return afterwards.into_iter().for_each(|function| apply(self.isa, function, output));
        }
        for left in (0..width).step_by(self.panel) {
            let columns = left..width.min(left + self.panel);
            let (done, rest) = self.weights.split_at(self.panel_range(block, first_column + left).end);
            let panel = &done[done.len() - block.len() * self.panel..];
            self.isa.run(MicroKernel {
                left: input.columns(block.clone()),
                panel,
                bias: self.bias_of(block, first_column + left),
                output: output.part(0..rows, columns),
                tile_epilogue,
                upcoming: &rest[..rest.len().min(panel.len())],
            });
        }
        if let Some(function) = afterwards {
            (0..rows).for_each(|row| apply(self.isa, function, output.row(row)));
        }
    }

    /// The product of one row, with no activation. A caller that alternates `backwards` starts each time with the
    /// weights that are still in the L1 cache.
    #[inline(always)]
    pub(crate) fn multiply_row<S: Simd>(
        &self,
        simd: S,
        input: &[f32],
        output: &mut [f32],
        epilogue: Epilogue,
        backwards: bool,
    ) {
        for block in self.blocks() {
            let (input, (tile_epilogue, _)) = (&input[block.clone()], epilogue.for_block(block.start == 0, false));
            simd.run(OneRow { packed: self, block: &block, first_column: 0, input, output, tile_epilogue, backwards });
        }
    }

    /// The first block starts from the bias.
    #[inline(always)]
    pub(crate) fn bias_of(&self, block: &Range<usize>, column: usize) -> &[f32] {
        if block.start == 0 { &self.bias[column..] } else { &[] }
    }
}

/// A single row has too few sums in one panel to hide the latency of a multiply-add, so it takes several at once.
struct OneRow<'a> {
    packed: &'a PackedMatrix,
    block: &'a Range<usize>,
    first_column: usize,
    input: &'a [f32],
    output: &'a mut [f32],
    tile_epilogue: TileEpilogue,
    /// Whether the last outputs are computed first.
    backwards: bool,
}

impl Kernel for OneRow<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let (group, width) = (8 * S::LANES, self.output.len());
        let groups = width.div_ceil(group);
        for turn in 0..groups {
            let mut left = group * if self.backwards { groups - 1 - turn } else { turn };
            let end = width.min(left + group);
            while left < end {
                left += match (end - left).div_ceil(S::PANEL) * S::PANEL_VECTORS {
                    8.. => self.panels::<S, 8>(simd, left),
                    4.. => self.panels::<S, 4>(simd, left),
                    2.. if S::PANEL_VECTORS <= 2 => self.panels::<S, 2>(simd, left),
                    _ => self.panels::<S, 1>(simd, left),
                };
            }
        }
    }
}

impl OneRow<'_> {
    /// Sums whole panels, `VECTORS` wide in all, and returns their width.
    #[inline(always)]
    fn panels<S: Simd, const VECTORS: usize>(&mut self, simd: S, left: usize) -> usize {
        let panel = self.packed.panel_range(self.block, self.first_column + left);
        assert_eq!(panel.len(), self.input.len() * S::PANEL);
        let weights = &self.packed.weights[panel.start..][..VECTORS.div_ceil(S::PANEL_VECTORS) * panel.len()];
        let bias = self.packed.bias_of(self.block, self.first_column + left);
        let mut sums = if bias.is_empty() { [simd.splat(0.0); VECTORS] } else { simd.load_vectors(bias) };
        for (index, &value) in self.input.iter().enumerate() {
            for at in 0..VECTORS {
                let offset = at / S::PANEL_VECTORS * panel.len() + at % S::PANEL_VECTORS * S::LANES;
                // SAFETY: `weights` holds these panels, each with a row for every input.
                let weight = unsafe { simd.read(weights.as_ptr().add(offset + index * S::PANEL)) };
                sums[at] = simd.mul_add(simd.splat(value), weight, sums[at]);
            }
        }
        // Indexing `sums` itself would force it out of registers in the main loop, so an opaque copy is indexed.
        self.tile_epilogue.apply_to_row(simd, &std::hint::black_box(sums), &mut self.output[left..]);
        VECTORS * S::LANES
    }
}
