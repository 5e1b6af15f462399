//! The product of a quantised model, whose weights are bytes already, and whose inputs share one grid.

use super::{Int8Isa, Int8Kernel, QUAD, Quads};
use crate::buffer::{Aligned, Scratch};
use crate::elementwise::apply;
use crate::math::ROUNDER;
use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::TileEpilogue;
use crate::product::{Epilogue, for_each_part};
use crate::resident::Resident;
use crate::simd::{Isa, MAX_LANES, Simd};
use crate::tile::{Prefetch, Tiled, add_terms};
use crate::work::{Split, count_multiply_adds};

/// With more inputs, a sum could overflow 32 bits.
const MOST_INPUTS: usize = 1 << 15;

/// An input becomes the integer `round(input / step) + shift`, within 256 steps from `lowest`, and counts as that less
/// `zero`. NaN becomes `lowest`. The last three are whole numbers, and `shift` and `zero` are within that range.
#[derive(Clone, Copy)]
pub struct Grid {
    pub step: f32,
    pub shift: f32,
    pub zero: f32,
    pub lowest: f32,
}

/// What is done with the sum of each output: it is multiplied by its scale, and its bias is added.
#[derive(Clone, Copy)]
pub struct Dequantisation<'a> {
    /// One for all outputs, or one for each.
    pub scales: &'a [f32],
    pub bias: Option<&'a [f32]>,
}

/// Packed weights. Sums are exact up to 2²⁴.
pub struct QuantisedMatrix {
    isa: Int8Isa,
    inputs: usize,
    outputs: usize,
    /// The inputs that stand again after the others, each in a pair of its own.
    moved: Vec<usize>,
    /// The quads of a row.
    depth: usize,
    /// Panel after panel; in each, for every quad, four signed bytes per output.
    bytes: Resident,
    /// Of each output's bytes.
    sums: Vec<i32>,
    /// What each output's weights have beyond their bytes.
    offsets: Aligned,
}

impl QuantisedMatrix {
    /// The weights are `bytes`, which are `[inputs, outputs]`, less each output's zero point. `None` if the processor
    /// has no integer products, or there are too many inputs.
    pub fn new(isa: Isa, bytes: &[i8], zero_points: &[f32]) -> Option<Self> {
        let inputs = Some(bytes.len() / zero_points.len()).filter(|inputs| (1..=MOST_INPUTS).contains(inputs))?;
        if let Some(isa) = isa.int8() {
            return Some(Self::packed(isa, bytes, zero_points, Vec::new()));
        }
        // Without VNNI, each two products are first added in 16 bits. Where they could overflow, the second is moved.
        let row = |input: usize| &bytes[input * zero_points.len()..][..zero_points.len()];
        let overflows = |(&a, &b): (&i8, &i8)| (i16::from(a) + i16::from(b)).abs() > 128;
        let moved = Vec::from_iter((1..inputs).step_by(2).filter(|&at| row(at - 1).iter().zip(row(at)).any(overflows)));
        match isa.narrow_int8()? {
            narrow if moved.len() <= inputs / 4 => Some(Self::packed(narrow, bytes, zero_points, moved)),
            _ => Some(Self::packed(isa.emulated_int8()?, bytes, zero_points, Vec::new())),
        }
    }

    pub(super) fn packed(isa: Int8Isa, weights: &[i8], zero_points: &[f32], moved: Vec<usize>) -> Self {
        let (inputs, outputs, width) = (weights.len() / zero_points.len(), zero_points.len(), isa.panel_width());
        let (padded, depth) = (outputs.next_multiple_of(width), inputs.div_ceil(QUAD) + moved.len().div_ceil(2));
        let (mut bytes, mut sums) = (Resident::zeros(padded * depth), vec![0; padded]);
        let packed = bytemuck::cast_slice_mut::<f32, i8>(&mut bytes);
        for (input, row) in weights.chunks_exact(outputs).enumerate() {
            let place = moved.binary_search(&input).map_or(input, |at| inputs.next_multiple_of(QUAD) + 2 * at);
            for (panel, (row, sums)) in row.chunks(width).zip(sums.chunks_mut(width)).enumerate() {
                let quads = packed[(panel * depth + place / QUAD) * width * QUAD..].chunks_exact_mut(QUAD);
                for ((quad, sum), &weight) in quads.zip(sums).zip(row) {
                    quad[place % QUAD] = weight;
                    *sum += i32::from(weight);
                }
            }
        }
        let offsets = Aligned::padded(Some(&Vec::from_iter(zero_points.iter().map(|zero| -zero))), padded);
        Self { isa, inputs, outputs, moved, depth, bytes, sums, offsets }
    }

    /// The width of the rows that go in.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The width of the rows that come out.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// Puts each row of `input` on the grid, and multiplies it into the same row of `output`.
    pub fn multiply(
        &self,
        (input, grid): (Matrix<'_>, Grid),
        (output, Dequantisation { scales, bias }): (MatrixMut<'_>, Dequantisation<'_>),
        epilogue: Epilogue,
        split: Split,
    ) {
        assert!(input.columns == self.inputs && output.columns == self.outputs);
        let (width, padded) = (self.isa.panel_width(), self.sums.len());
        let zero_byte = (grid.zero - grid.lowest + self.isa.least_input()) as i32;
        let mut columns = Scratch::new(3 * padded);
        for (at, sum) in self.sums.iter().enumerate() {
            columns[at] = f32::from_bits((-zero_byte * sum).cast_unsigned());
            columns[padded + at] = *scales.get(at).unwrap_or(&scales[0]);
            columns[2 * padded + at] = bias.and_then(|bias| bias.get(at)).copied().unwrap_or(0.0);
        }
        let ((tile_epilogue, afterwards), columns) = (epilogue.for_block(true, true), Matrix::new(&columns, padded));
        for_each_part(input, output, width, split, |input, first_column, mut output| {
            count_multiply_adds(input.rows * self.inputs * output.columns);
            // Room for whole vectors of bytes and for the row's sum, in an odd number of cache lines.
            let stride = (self.depth + QUAD + 1).next_multiple_of(2 * MAX_LANES) + MAX_LANES;
            let mut rows = Scratch::new(input.rows * stride);
            self.isa.run(OntoGrid { matrix: self, input, grid, rows: MatrixMut::new(&mut rows, stride) });
            for left in (0..output.columns).step_by(width) {
                let output = output.part(0..input.rows, left..output.columns.min(left + width));
                let (rows, column) = (Matrix::new(&rows, stride), first_column + left);
                self.isa.run(Panel { matrix: self, rows, column, columns, output, tile_epilogue });
            }
            if let Some(function) = afterwards {
                (0..input.rows).for_each(|row| apply(self.isa.floats, function, output.row(row)));
            }
        });
    }
}

/// Writes each row's bytes, and in its last column the sum of what they count as.
struct OntoGrid<'a> {
    matrix: &'a QuantisedMatrix,
    input: Matrix<'a>,
    grid: Grid,
    rows: MatrixMut<'a>,
}

impl Int8Kernel for OntoGrid<'_> {
    type Output = ();

    #[inline(always)]
    fn run<Q: Quads>(mut self, quads: Q) {
        let (simd, lanes, Grid { step, shift, zero, lowest }) = (quads.simd(), Q::Simd::LANES, self.grid);
        let (least, most, rounder) =
            (simd.splat(lowest - shift), simd.splat(lowest + 255.0 - shift), simd.splat(ROUNDER));
        let into_byte = simd.splat(shift - lowest + Q::LEAST_INPUT);
        for row in 0..self.input.rows {
            let (values, rounded, mut sum) = (self.input.row(row), self.rows.row(row), simd.splat(0.0));
            macro_rules! round {
                ($values:expr, $bytes:expr) => {
                    let steps = simd.add(simd.min(simd.max(simd.div($values, simd.splat(step)), least), most), rounder);
                    sum = simd.add(sum, simd.sub(steps, rounder));
                    quads.store_low_bytes($bytes, simd.add(steps, into_byte));
                };
            }
            let whole = values.len() / lanes * lanes;
            for (values, bytes) in values.chunks_exact(lanes).zip(rounded.chunks_exact_mut(lanes / QUAD)) {
                round!(simd.load(values), bytes);
            }
            if whole < values.len() {
                round!(simd.load(&values[whole..]), &mut rounded[whole / QUAD..][..lanes / QUAD]);
            }
            let bytes = bytemuck::cast_slice_mut::<f32, u8>(rounded);
            for (index, &input) in self.matrix.moved.iter().enumerate() {
                bytes[values.len().next_multiple_of(QUAD) + 2 * index] = bytes[input];
            }
            rounded[rounded.len() - 1] = simd.sum_lanes(sum) + values.len() as f32 * (shift - zero);
        }
    }
}

/// All rows times the panel that starts at output `column`.
struct Panel<'a> {
    matrix: &'a QuantisedMatrix,
    rows: Matrix<'a>,
    column: usize,
    /// For each output: the integer that its sum starts from, its scale, and its bias.
    columns: Matrix<'a>,
    output: MatrixMut<'a>,
    tile_epilogue: TileEpilogue,
}

impl Int8Kernel for Panel<'_> {
    type Output = ();

    #[inline(always)]
    fn run<Q: Quads>(self, quads: Q) {
        let (count, depth) = (self.rows.rows, self.matrix.depth);
        let (panel, rest) = self.matrix.bytes[self.column * depth..].split_at(Q::TILE[1] * Q::Simd::LANES * depth);
        let prefetch = Prefetch::during::<Q>(self.rows.columns(0..depth), &rest[..rest.len().min(panel.len())]);
        (prefetch, panel, self).whole_tiles_down(quads, count);
    }
}

impl<Q: Quads> Tiled<Q> for (Prefetch, &[f32], Panel<'_>) {
    #[inline(always)]
    fn tile<const ROWS: usize, const VECTORS: usize>(&mut self, quads: Q, top: usize) {
        let (prefetch, panel, Panel { matrix, rows, column, columns, output, tile_epilogue }) = self;
        let simd = quads.simd();
        output.prefetch_tile::<_, ROWS, VECTORS>(simd, top);
        let mut sums = [simd.load_vectors::<VECTORS>(&columns.row(0)[*column..]); ROWS];
        add_terms(quads, &mut sums, rows.part(top..top + ROWS, 0..matrix.depth), panel, prefetch);
        let offsets = simd.load_vectors::<VECTORS>(&matrix.offsets[*column..]);
        let scales = simd.load_vectors::<VECTORS>(&columns.row(1)[*column..]);
        let biases = simd.load_vectors::<VECTORS>(&columns.row(2)[*column..]);
        for row in 0..ROWS {
            let row_sum = simd.splat(rows.row(top + row)[rows.columns - 1]);
            for at in 0..VECTORS {
                let sum = simd.mul_add(row_sum, offsets[at], quads.to_floats(sums[row][at]));
                sums[row][at] = simd.add(simd.mul(sum, scales[at]), biases[at]);
            }
        }
        tile_epilogue.apply_to_tile(simd, sums, output, top);
    }
}
