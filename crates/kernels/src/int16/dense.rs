//! Rows times weights, both in 16 bits.

use std::ops::Range;

use super::rounding::{RoundedRows, rounded_len};
use super::{Int16Isa, Int16Kernel, Pairs};
use crate::buffer::Aligned;
use crate::elementwise::apply;
use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::TileEpilogue;
use crate::packed::even_parts;
use crate::product::{Epilogue, for_each_part};
use crate::resident::Resident;
use crate::simd::{MAX_LANES, Simd};
use crate::tile::{Prefetch, Tiled};
use crate::work::{Split, count_multiply_adds};

/// The most inputs in a run. Each doubling costs half a bit on both sides, and saves a little time.
const RUN: usize = 256;
/// The most inputs in a block: a panel then stays in the L1 cache.
const BLOCK: usize = 512;

/// The weights of a linear layer, rounded to 16 bits.
pub struct Int16Matrix {
    isa: Int16Isa,
    inputs: usize,
    outputs: usize,
    blocks: Vec<Block>,
    /// Block after block, and panel after panel. Each is the transpose of its outputs' [`RoundedRows`].
    weights: Resident,
    /// Padded to whole panels.
    bias: Aligned,
}

struct Block {
    inputs: Range<usize>,
    run: usize,
    /// Where they lie in the weights.
    panels: Range<usize>,
}

impl Int16Matrix {
    /// Rounds `weights`, which are `[outputs, inputs]` with at least one of each.
    pub fn new(isa: Int16Isa, weights: Matrix<'_>, bias: Option<&[f32]>) -> Self {
        let (outputs, inputs, panel) = (weights.rows, weights.columns, isa.panel_width());
        assert!(inputs > 0 && outputs > 0, "an empty matrix cannot be packed");
        let padded = outputs.next_multiple_of(panel);
        let (mut blocks, mut len) = (Vec::new(), 0);
        for inputs in even_parts(inputs, BLOCK) {
            let run = inputs.len().div_ceil(inputs.len().div_ceil(RUN)).next_multiple_of(2 * MAX_LANES);
            let start = len;
            len += padded * RoundedRows::columns(inputs.len(), run);
            blocks.push(Block { inputs, run, panels: start..len });
        }
        let mut packed = Resident::zeros(len);
        for Block { inputs, run, panels } in &blocks {
            for (index, output) in packed[panels.clone()].chunks_exact_mut(panels.len() / padded * panel).enumerate() {
                let weights = weights.part(index * panel..outputs.min((index + 1) * panel), inputs.clone());
                let rounded = RoundedRows::new(isa, weights, *run);
                isa.run(Transpose { matrix: rounded.matrix(), output, stride: panel });
            }
        }
        Self { isa, inputs, outputs, blocks, weights: packed, bias: Aligned::padded(bias, padded) }
    }

    /// The width of the rows that go in.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The width of the rows that come out.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// Rounds each row of `input`, and multiplies it into the same row of `output`.
    pub fn multiply(&self, input: Matrix<'_>, output: MatrixMut<'_>, epilogue: Epilogue, split: Split) {
        assert!(input.columns == self.inputs && output.columns == self.outputs);
        for_each_part(input, output, self.isa.panel_width(), split, |input, first_column, output| {
            count_multiply_adds(input.rows * self.inputs * output.columns);
            self.multiply_part(input, first_column, output, epilogue);
        });
    }

    /// The columns from `first_column` on, which may reach into the padding.
    pub(crate) fn multiply_part(
        &self,
        input: Matrix<'_>,
        first_column: usize,
        mut output: MatrixMut<'_>,
        epilogue: Epilogue,
    ) {
        let width = self.isa.panel_width();
        for Block { inputs, run, panels } in &self.blocks {
            let rounded = RoundedRows::new(self.isa, input.columns(inputs.clone()), *run);
            let (left, is_first) = (rounded.matrix(), inputs.start == 0);
            let (tile_epilogue, afterwards) = epilogue.for_block(is_first, inputs.end == self.inputs);
            for column in (0..output.columns).step_by(width) {
                let (panel, rest) = self.weights[panels.start + (first_column + column) * left.columns..]
                    .split_at(width * left.columns);
                self.isa.run(Panel {
                    left,
                    panel,
                    run: rounded_len(*run),
                    bias: if is_first { &self.bias[first_column + column..] } else { &[] },
                    output: output.part(0..left.rows, column..output.columns.min(column + width)),
                    tile_epilogue,
                    upcoming: &rest[..rest.len().min(panel.len())],
                });
            }
            if let Some(function) = afterwards {
                (0..left.rows).for_each(|row| apply(self.isa.floats, function, output.row(row)));
            }
        }
    }
}

struct Transpose<'a> {
    matrix: Matrix<'a>,
    output: &'a mut [f32],
    stride: usize,
}

impl Int16Kernel for Transpose<'_> {
    type Output = ();

    #[inline(always)]
    fn run<P: Pairs>(self, pairs: P) {
        self.matrix.transpose_into(pairs.simd(), self.output, self.stride);
    }
}

/// The twin of [`MicroKernel`](crate::microkernel::MicroKernel).
struct Panel<'a> {
    left: Matrix<'a>,
    panel: &'a [f32],
    /// The floats of a whole run, its scale included.
    run: usize,
    bias: &'a [f32],
    output: MatrixMut<'a>,
    tile_epilogue: TileEpilogue,
    upcoming: &'a [f32],
}

impl Int16Kernel for Panel<'_> {
    type Output = ();

    #[inline(always)]
    fn run<P: Pairs>(self, pairs: P) {
        let (rows, columns) = (self.left.rows, self.output.columns);
        (Prefetch::during::<P>(self.left, self.upcoming), self).all_tiles(pairs, rows, columns);
    }
}

impl<P: Pairs> Tiled<P> for (Prefetch, Panel<'_>) {
    #[inline(always)]
    fn tile<const ROWS: usize, const VECTORS: usize>(&mut self, pairs: P, top: usize) {
        let (prefetch, Panel { left, panel, run, bias, output, tile_epilogue, .. }) = self;
        let (simd, width) = (pairs.simd(), P::TILE[1] * P::Simd::LANES);
        output.prefetch_tile::<_, ROWS, VECTORS>(simd, top);
        let zeros = [simd.splat(0.0); VECTORS];
        let mut totals = [if bias.is_empty() { zeros } else { simd.load_vectors(bias) }; ROWS];
        let (left, mut start) = (left.part(top..top + ROWS, 0..left.columns), 0);
        while start < left.columns {
            let end = left.columns.min(start + *run);
            let (column_scales, weights) = panel[start * width..end * width].split_at(width);
            let sums = pairs.sums::<ROWS, VECTORS>(left.columns(start + 1..end), weights, prefetch);
            let column_scales: [_; VECTORS] = simd.load_vectors(column_scales);
            for row in 0..ROWS {
                let row_scale = simd.splat(left.row(row)[start]);
                for at in 0..VECTORS {
                    let scale = simd.mul(row_scale, column_scales[at]);
                    totals[row][at] = simd.mul_add(pairs.to_floats(sums[row][at]), scale, totals[row][at]);
                }
            }
            start += *run;
        }
        tile_epilogue.apply_to_tile(simd, totals, output, top);
    }
}
