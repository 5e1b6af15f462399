//! Rows times weights, both in 8 bits.

use super::rounding::{Rounding, mixed_together};
use super::{Int8Isa, Int8Kernel, Int8Rows, QUAD, Quads, Quantisation};
use crate::buffer::{Aligned, Scratch};
use crate::elementwise::{Function, apply};
use crate::matrix::{Matrix, MatrixMut};
use crate::microkernel::TileEpilogue;
use crate::non_zeros::NonZeros;
use crate::norm::Norm;
use crate::packed::BLOCK_DEPTH;
use crate::product::{BLOCK_ROWS, Epilogue, for_each_part};
use crate::resident::Resident;
use crate::screen::{Margins, Passed, SCREENED_TOGETHER, SecondLayer};
use crate::simd::Simd;
use crate::tile::{Prefetch, TILE_ROWS, Tiled, add_terms};
use crate::work::{Split, count_multiply_adds};

/// The rows of a feed-forward block whose hidden units wait in the L2 cache for the second layer.
const HIDDEN_ROWS: usize = 10 * TILE_ROWS;
/// The rows whose hidden units are listed while they are in the L1 cache.
const LISTED_ROWS: usize = 2 * TILE_ROWS;

/// What is usual for each input of a layer.
#[derive(Clone, Copy)]
pub struct InputStatistics<'a> {
    /// It is taken off before rounding.
    pub centres: &'a [f32],
    /// The root mean square of the rest.
    pub spreads: &'a [f32],
}

/// The weights of a linear layer, rounded to 8 bits.
pub struct Int8Matrix {
    pub(crate) isa: Int8Isa,
    inputs: usize,
    outputs: usize,
    /// The gain and the shift of each input, before it is rounded.
    adjustment: Option<[Vec<f32>; 2]>,
    /// Panel after panel; in each, for every four inputs, four signed bytes per output.
    bytes: Resident,
    /// The rest have an entry for each output, padded to whole panels.
    scales: Aligned,
    /// Of its rounded weights. It is multiplied by each row's zero.
    sums: Aligned,
    bias: Aligned,
}

impl Int8Matrix {
    /// Rounds `weights`, which are `[outputs, inputs]`, with 1 to 65,536 inputs.
    ///
    /// Each input is centred, and divided by the root of its spread over the norm of its weights, which are multiplied
    /// by that. So a few large inputs, or large weights, do not take all the steps (Xiao et al. 2023). Both sides are
    /// then mixed by a Hadamard transform (Ashkboos et al. 2024).
    pub fn calibrated(isa: Int8Isa, weights: Matrix<'_>, bias: Option<&[f32]>, usual: InputStatistics<'_>) -> Self {
        let (outputs, inputs) = (weights.rows, weights.columns);
        let (zeros, centres) = (vec![0.0; inputs], usual.centres);
        let (mut squares, mut bias) = (vec![0.0_f32; inputs], Aligned::padded(bias, outputs));
        for (output, bias) in bias.iter_mut().enumerate() {
            squares.iter_mut().zip(weights.row(output)).for_each(|(sum, weight)| *sum += weight * weight);
            *bias += dot_in_float64(weights.row(output), centres) as f32;
        }
        let (spreads, norms) =
            (with_a_floor(usual.spreads.iter().copied()), with_a_floor(squares.iter().map(|sum| sum.sqrt())));
        let divisors = Vec::from_iter(spreads.iter().zip(norms).map(|(spread, norm)| (spread / norm).sqrt()));
        let mixed = mixed_together(inputs) as f32;
        let gains = Vec::from_iter(divisors.iter().map(|divisor| (divisor * mixed).recip()));
        let shifts = gains.iter().zip(centres).map(|(gain, centre)| -gain * centre).collect();
        let rounding = Rounding { adjustment: Some([&divisors, &zeros]), ..Rounding::default() };
        Self { adjustment: Some([gains, shifts]), ..Self::rounded(isa, weights, Some(&bias), rounding).0 }
    }

    /// For the screen, which needs to know what rounding did to each unit.
    pub(crate) fn with_quantisations(isa: Int8Isa, weights: Matrix<'_>) -> (Self, Vec<Quantisation>) {
        Self::rounded(isa, weights, None, Rounding::default())
    }

    fn rounded(
        isa: Int8Isa,
        weights: Matrix<'_>,
        bias: Option<&[f32]>,
        rounding: Rounding<'_>,
    ) -> (Self, Vec<Quantisation>) {
        let (outputs, inputs, width) = (weights.rows, weights.columns, isa.panel_width());
        assert!((1..=1 << 16).contains(&inputs) && outputs > 0, "the sums must fit 32 bits");
        let (padded, quads) = (outputs.next_multiple_of(width), inputs.div_ceil(QUAD));
        let (mut bytes, mut sums, mut quantisations) = (Resident::zeros(padded * quads), Vec::new(), Vec::new());
        for (index, panel) in bytes.chunks_exact_mut(width * quads).enumerate() {
            let part = weights.part(index * width..outputs.min((index + 1) * width), 0..inputs);
            let rows = Rounding { is_of_weights: true, ..rounding }.apply(isa, part);
            for (column, (row, quantisation)) in rows.each().zip(&rows.quantisations).enumerate() {
                let sum: i32 = bytemuck::cast_slice::<f32, i8>(row).iter().map(|&byte| i32::from(byte)).sum();
                sums.push(sum as f32 * quantisation.scale);
                panel[column..].iter_mut().step_by(width).zip(row).for_each(|(to, quad)| *to = *quad);
            }
            quantisations.extend(rows.quantisations);
        }
        let scales = Vec::from_iter(quantisations.iter().map(|quantisation| quantisation.scale));
        let [scales, sums, bias] = [Some(&scales[..]), Some(&sums), bias].map(|values| Aligned::padded(values, padded));
        (Self { isa, inputs, outputs, adjustment: None, bytes, scales, sums, bias }, quantisations)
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
            self.multiply_part(&self.round(input, None), [0, first_column], output, epilogue);
        });
    }

    /// `rows += activation(norm(rows) · self) · down`, where `norm` has no gain or bias. Neither the normalised rows nor
    /// the hidden units leave the cache before they are rounded.
    pub fn add_block(&self, norm: Option<Norm<'_>>, activation: Function, down: &Self, rows: &mut [f32], split: Split) {
        assert!(self.outputs == down.inputs && self.inputs == down.outputs);
        let count = rows.len() / self.inputs;
        let together = count.div_ceil(count.div_ceil(HIDDEN_ROWS).max(split.parts())).next_multiple_of(TILE_ROWS);
        split.for_each(rows.chunks_mut(together.max(1) * self.inputs), |rows| {
            let (input, mut hidden) =
                (Matrix::new(rows, self.inputs), Scratch::new(rows.len() / self.inputs * self.outputs));
            let to_hidden = MatrixMut::new(&mut hidden, self.outputs);
            self.multiply_part(&self.round(input, norm), [0, 0], to_hidden, Epilogue::Activate(activation));
            let hidden = down.round(Matrix::new(&hidden, down.inputs), None);
            down.multiply_part(&hidden, [0, 0], MatrixMut::new(rows, down.outputs), Epilogue::Add);
        });
    }

    /// The same after a ReLU, whose zeros `down` skips. That is faster than a dense product in 8 bits, and more exact.
    pub fn add_relu_block(&self, norm: Option<Norm<'_>>, down: SecondLayer<'_>, rows: &mut [f32], split: Split) {
        assert!(down.sizes() == [self.outputs, self.inputs] && self.has_whole_blocks());
        let count = rows.len() / self.inputs;
        let together = count.div_ceil(count.div_ceil(BLOCK_ROWS).max(split.parts()).max(1));
        split.for_each(rows.chunks_mut(together.max(1) * self.inputs), |rows| {
            let (bytes, count) = (self.round(Matrix::new(rows, self.inputs), norm), rows.len() / self.inputs);
            let mut hidden = Scratch::new(LISTED_ROWS * BLOCK_DEPTH);
            NonZeros::with_spare(|listed| {
                for index in 0..self.outputs / BLOCK_DEPTH {
                    listed.clear(BLOCK_DEPTH);
                    for top in (0..count).step_by(LISTED_ROWS) {
                        let hidden = &mut hidden[..LISTED_ROWS.min(count - top) * BLOCK_DEPTH];
                        let (start, relu) = ([top, index * BLOCK_DEPTH], Epilogue::Activate(Function::Relu));
                        self.multiply_part(&bytes, start, MatrixMut::new(hidden, BLOCK_DEPTH), relu);
                        listed.append(self.isa.floats, Matrix::new(hidden, BLOCK_DEPTH));
                    }
                    down.add_block(index, listed, &mut MatrixMut::new(rows, self.inputs));
                }
            });
        });
    }

    /// Whether its outputs suit [`add_relu_block`](Self::add_relu_block).
    pub fn has_whole_blocks(&self) -> bool {
        self.outputs.is_multiple_of(BLOCK_DEPTH)
    }

    fn round(&self, input: Matrix<'_>, norm: Option<Norm<'_>>) -> Int8Rows {
        let adjustment = self.adjustment.as_ref().map(|[gains, shifts]| [&gains[..], shifts]);
        Rounding { norm, adjustment, is_of_weights: false }.apply(self.isa, input)
    }

    /// The part of the product that starts at that row and column.
    fn multiply_part(
        &self,
        rows: &Int8Rows,
        [top, first_column]: [usize; 2],
        mut output: MatrixMut<'_>,
        epilogue: Epilogue,
    ) {
        let rows = rows.part(top..top + output.rows);
        count_multiply_adds(output.rows * self.inputs * output.columns);
        let ((tile_epilogue, afterwards), width) = (epilogue.for_block(true, true), self.isa.panel_width());
        for left in (0..output.columns).step_by(width) {
            let finish =
                Finish::Store(output.part(0..output.rows, left..output.columns.min(left + width)), tile_epilogue);
            self.isa.run(Panel { matrix: self, rows, column: first_column + left, upcoming: &[], finish });
        }
        if let Some(function) = afterwards {
            (0..output.rows).for_each(|row| apply(self.isa.floats, function, output.row(row)));
        }
    }

    /// Marks in `passed`, for each row, the units from `first_unit` on that are not certainly negative. Meanwhile
    /// `upcoming` is brought into cache.
    pub(crate) fn screen(
        &self,
        margins: &Margins,
        rows: &Int8Rows,
        first_unit: usize,
        upcoming: &[f32],
        passed: &mut [Passed],
    ) {
        let (width, rows) = (self.isa.panel_width(), rows.part(0..passed.len()));
        let mut upcoming = upcoming.chunks(upcoming.len().div_ceil(SCREENED_TOGETHER / width).max(1));
        for column in (first_unit..first_unit + SCREENED_TOGETHER).step_by(width) {
            let (upcoming, finish) = (upcoming.next().unwrap_or_default(), Finish::Screen(margins, passed));
            self.isa.run(Panel { matrix: self, rows, column, upcoming, finish });
        }
    }
}

fn dot_in_float64(a: &[f32], b: &[f32]) -> f64 {
    // Separate sums let the compiler use vectors.
    let mut sums = [0.0; 8];
    for (a, b) in a.chunks(sums.len()).zip(b.chunks(sums.len())) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (&a, &b))| *sum += f64::from(a) * f64::from(b));
    }
    sums.iter().sum()
}

/// An input that hardly varied in calibration may yet do so.
fn with_a_floor(sizes: impl Iterator<Item = f32> + Clone) -> Vec<f32> {
    const SHARE_OF_MEAN: f32 = 0.2;
    let floor = SHARE_OF_MEAN * sizes.clone().sum::<f32>() / sizes.clone().count() as f32;
    sizes.map(|size| if floor.is_normal() { size.max(floor) } else { 1.0 }).collect()
}

/// All rows times the panel that starts at output `column`.
struct Panel<'a> {
    matrix: &'a Int8Matrix,
    rows: (Matrix<'a>, &'a [Quantisation]),
    column: usize,
    /// Memory to bring into cache meanwhile, in place of the next panel.
    upcoming: &'a [f32],
    finish: Finish<'a>,
}

enum Finish<'a> {
    Store(MatrixMut<'a>, TileEpilogue),
    Screen(&'a Margins, &'a mut [Passed]),
}

impl Int8Kernel for Panel<'_> {
    type Output = ();

    #[inline(always)]
    fn run<Q: Quads>(self, quads: Q) {
        let (count, depth, width) = (self.rows.1.len(), self.matrix.inputs.div_ceil(QUAD), Q::TILE[1] * Q::Simd::LANES);
        let left = self.rows.0.columns(0..depth);
        let (panel, rest) = self.matrix.bytes[self.column * depth..].split_at(width * depth);
        let upcoming = if self.upcoming.is_empty() { &rest[..rest.len().min(panel.len())] } else { self.upcoming };
        (Prefetch::during::<Q>(left, upcoming), left, panel, self).whole_tiles_down(quads, count);
    }
}

impl<Q: Quads> Tiled<Q> for (Prefetch, Matrix<'_>, &[f32], Panel<'_>) {
    #[inline(always)]
    fn tile<const ROWS: usize, const VECTORS: usize>(&mut self, quads: Q, top: usize) {
        let (prefetch, left, panel, Panel { matrix, rows, column, finish, .. }) = self;
        let (simd, column) = (quads.simd(), *column);
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        add_terms(quads, &mut sums, left.part(top..top + ROWS, 0..left.columns), panel, prefetch);
        let rows = &rows.1[top..top + ROWS];
        let scales = simd.load_vectors::<VECTORS>(&matrix.scales[column..]);
        let weights = simd.load_vectors::<VECTORS>(&matrix.sums[column..]);
        let bias = simd.load_vectors::<VECTORS>(&matrix.bias[column..]);
        for row in 0..ROWS {
            let (zero, scale) = (simd.splat(rows[row].zero), simd.splat(rows[row].scale));
            for at in 0..VECTORS {
                let start = simd.mul_add(zero, weights[at], bias[at]);
                sums[row][at] = simd.mul_add(quads.to_floats(sums[row][at]), simd.mul(scale, scales[at]), start);
            }
        }
        match finish {
            Finish::Store(output, epilogue) => epilogue.apply_to_tile(simd, sums, output, top),
            Finish::Screen(margins, passed) => {
                let (by_change, by_size) = (&margins.by_change[column..], &margins.by_size[column..]);
                let (by_change, by_size) =
                    (simd.load_vectors::<VECTORS>(by_change), simd.load_vectors::<VECTORS>(by_size));
                let bytes = Q::Simd::LANES / u8::BITS as usize;
                for row in 0..ROWS {
                    let passed =
                        &mut passed[top + row][column % SCREENED_TOGETHER / u8::BITS as usize..][..VECTORS * bytes];
                    for at in 0..VECTORS {
                        let most = simd.mul_add(simd.splat(rows[row].change), by_change[at], sums[row][at]);
                        let most = simd.mul_add(simd.splat(rows[row].size), by_size[at], most);
                        passed[at * bytes..][..bytes].copy_from_slice(&quads.not_negative(most).to_le_bytes()[..bytes]);
                    }
                }
            }
        }
    }
}
