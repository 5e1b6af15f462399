//! Rows times packed weights.

use std::ops::Range;

use crate::elementwise::{Function, apply};
use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::{MicroKernel, TileEpilogue};
use crate::packed::PackedMatrix;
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
    /// The epilogue of one block of inputs, and the function that is left to apply to them.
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

    /// The share of one block of inputs in the columns from `first_column` on.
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
        for left in (0..width).step_by(self.panel) {
            let columns = left..width.min(left + self.panel);
            let (done, rest) = self.weights.split_at(self.panel_range(block, first_column + left).end);
            let panel = &done[done.len() - block.len() * self.panel..];
            self.isa.run(MicroKernel {
                left: input.columns(block.clone()),
                panel,
                bias: self.bias_of(block, first_column + left),
                output: output.part(0..rows, columns.clone()),
                tile_epilogue,
                upcoming: &rest[..rest.len().min(panel.len())],
            });
            if let Some(function) = afterwards {
                (0..rows).for_each(|row| apply(self.isa, function, &mut output.row(row)[columns.clone()]));
            }
        }
    }

    /// The first block starts from the bias.
    #[inline(always)]
    pub(crate) fn bias_of(&self, block: &Range<usize>, column: usize) -> &[f32] {
        if block.start == 0 { &self.bias[column..] } else { &[] }
    }
}
