//! Rows of floats as bytes.

use std::ops::Range;

use super::{Int8Isa, Int8Kernel, QUAD, Quads};
use crate::buffer::Scratch;
use crate::math::ROUNDER;
use crate::matrix::Matrix;
use crate::norm::Norm;
use crate::simd::{MAX_LANES, Simd};
use crate::tile::TILE_ROWS;

/// The vectors that are measured together.
const GROUP: usize = 4;
/// The rows that go through each stage together, so that one's divisions and roots overlap the next one's work.
const TOGETHER: usize = 4;

/// How one vector was rounded: each value is `zero + scale · byte`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quantisation {
    pub(crate) scale: f32,
    pub(crate) zero: f32,
    /// The L2 norms of the vector, and of what rounding changed. Only a screen needs the second, so adjusted
    /// rows have NaN.
    pub(crate) size: f32,
    pub(crate) change: f32,
}

/// Rows of bytes. Each float of `bytes` holds four.
pub(crate) struct Int8Rows {
    /// Padded to whole tiles, with anything.
    pub(crate) bytes: Scratch,
    /// Floats from row to row.
    pub(crate) stride: usize,
    pub(crate) quantisations: Vec<Quantisation>,
}

/// What becomes of a row on its way to bytes. All of it is done while the row is in the L1 cache.
#[derive(Clone, Copy, Default)]
pub(super) struct Rounding<'a> {
    pub norm: Option<Norm<'a>>,
    /// After the norm, each value is multiplied by its entry in the first, and its entry in the second is added. Then
    /// the values are [mixed](mix).
    pub adjustment: Option<[&'a [f32]; 2]>,
    /// Weights are signed, and their grid is even about zero.
    pub is_of_weights: bool,
}

impl Int8Rows {
    /// For the input of a product.
    pub(crate) fn new(isa: Int8Isa, rows: Matrix<'_>) -> Self {
        Rounding::default().apply(isa, rows)
    }

    /// With room for `rows`, and no quantisations yet.
    pub(crate) fn for_matrix(rows: Matrix<'_>) -> Self {
        let stride = Self::stride(rows.columns);
        let bytes = Scratch::new(rows.rows.next_multiple_of(TILE_ROWS) * stride);
        Self { bytes, stride, quantisations: Vec::with_capacity(rows.rows) }
    }

    /// The rows, without those that pad the last tile.
    pub(crate) fn each(&self) -> impl Iterator<Item = &[f32]> {
        self.bytes.chunks_exact(self.stride).take(self.quantisations.len())
    }

    pub(super) fn part(&self, rows: Range<usize>) -> (Matrix<'_>, &[Quantisation]) {
        (Matrix::new(&self.bytes, self.stride).part(rows.clone(), 0..self.stride), &self.quantisations[rows])
    }

    pub(crate) fn stride(columns: usize) -> usize {
        columns.next_multiple_of(MAX_LANES) / QUAD
    }
}

impl Rounding<'_> {
    pub fn apply(self, isa: Int8Isa, rows: Matrix<'_>) -> Int8Rows {
        isa.run((self, rows))
    }

    /// Fills `values` from `row`.
    #[inline(always)]
    fn adjust<S: Simd>(self, simd: S, row: &[f32], (mean, scale): (f32, f32), values: &mut [f32]) {
        let Some([gains, shifts]) = self.adjustment else {
            return values.iter_mut().zip(row).for_each(|(to, from)| *to = (from - mean) * scale);
        };
        for (to, (from, (gain, shift))) in values.iter_mut().zip(row.iter().zip(gains.iter().zip(shifts))) {
            *to = (from - mean) * scale * gain + shift;
        }
        match mixed_together(row.len()) {
            16 => mix::<_, 16>(simd, values),
            8 => mix::<_, 8>(simd, values),
            4 => mix::<_, 4>(simd, values),
            _ => {}
        }
    }

    /// `values` end in zeros, up to whole groups.
    #[inline(always)]
    fn steps<S: Simd>(self, simd: S, values: &[f32]) -> Steps {
        let [mut highest, mut lowest, mut squares] = [simd.splat(0.0); 3];
        for group in values.chunks_exact(GROUP * S::LANES) {
            let [a, b, c, d] = simd.load_vectors::<GROUP>(group);
            highest = simd.max(highest, simd.max(simd.max(a, b), simd.max(c, d)));
            lowest = simd.min(lowest, simd.min(simd.min(a, b), simd.min(c, d)));
            squares = simd.add(squares, simd.mul_add(a, a, simd.mul_add(b, b, simd.mul_add(c, c, simd.mul(d, d)))));
        }
        let (above, below) = (simd.max_lane(highest), simd.max_lane(simd.sub(simd.splat(0.0), lowest)));
        let (step, start) = match self.is_of_weights {
            true => (above.max(below) / 127.0, 0.0),
            false => ((above + below) / 255.0, -below),
        };
        let scale = step.max(f32::MIN_POSITIVE);
        Steps { step, start, size: simd.sum_lanes(squares).sqrt(), per_step: 1.0 / scale, first: -start / scale }
    }

    /// A row that is not finite gets a scale that is not, which carries on to its results.
    #[inline(always)]
    fn round<Q: Quads, const MEASURES: bool>(
        self,
        quads: Q,
        values: &[f32],
        steps: Steps,
        bytes: &mut [f32],
    ) -> Quantisation {
        let (simd, lanes, Steps { step, start, size, per_step, first }) = (quads.simd(), Q::Simd::LANES, steps);
        let least_byte = if self.is_of_weights { 0.0 } else { Q::LEAST_INPUT };
        let (into_byte, mut changes) = (simd.splat(ROUNDER + least_byte), simd.splat(0.0));
        for (chunk, bytes) in values.chunks_exact(lanes).zip(bytes.chunks_exact_mut(lanes / QUAD)) {
            let steps = simd.mul_add(simd.load(chunk), simd.splat(per_step), simd.splat(first));
            let rounded = simd.add(steps, into_byte);
            let change = simd.sub(steps, simd.sub(rounded, into_byte));
            changes = simd.add(changes, simd.mul(change, change));
            quads.store_low_bytes(bytes, rounded);
        }
        let scale = step.max(f32::MIN_POSITIVE);
        let change = if MEASURES { scale * simd.sum_lanes(changes).sqrt() } else { f32::NAN };
        // A row of zeros has the step 0, so that its results are the biases exactly.
        let scale = if size.is_nan() {
            size
        } else if step > 0.0 {
            scale
        } else {
            0.0
        };
        Quantisation { scale, zero: start - least_byte * scale, size, change }
    }
}

/// The grid of one row: a value lies `first + per_step · value` steps from `start`.
#[derive(Clone, Copy, Default)]
struct Steps {
    step: f32,
    start: f32,
    per_step: f32,
    first: f32,
    /// The row's L2 norm.
    size: f32,
}

/// The values that [`mix`] combines lie this far apart, on every instruction set.
const MIXED_STRIDE: usize = MAX_LANES;

/// How many values of a row of `columns` are mixed with each other. Mixing both sides multiplies a product by this.
pub(super) fn mixed_together(columns: usize) -> usize {
    [16, 8, 4].into_iter().find(|count| columns.is_multiple_of(count * MIXED_STRIDE)).unwrap_or(1)
}

/// A Hadamard transform, which spreads a large value over several, so that the steps can be finer.
#[inline(always)]
fn mix<S: Simd, const COUNT: usize>(simd: S, values: &mut [f32]) {
    for block in values.chunks_exact_mut(COUNT * MIXED_STRIDE) {
        for first in (0..MIXED_STRIDE).step_by(S::LANES) {
            let mut vectors = [simd.splat(0.0); COUNT];
            for at in 0..COUNT {
                vectors[at] = simd.load(&block[first + at * MIXED_STRIDE..][..S::LANES]);
            }
            for stage in 0..COUNT.ilog2() {
                for pair in 0..COUNT / 2 {
                    let low = pair >> stage << (stage + 1) | pair & ((1 << stage) - 1);
                    let (a, b) = (vectors[low], vectors[low + (1 << stage)]);
                    (vectors[low], vectors[low + (1 << stage)]) = (simd.add(a, b), simd.sub(a, b));
                }
            }
            for at in 0..COUNT {
                simd.store(&mut block[first + at * MIXED_STRIDE..][..S::LANES], vectors[at]);
            }
        }
    }
}

impl Int8Kernel for (Rounding<'_>, Matrix<'_>) {
    type Output = Int8Rows;

    #[inline(always)]
    fn run<Q: Quads>(self, quads: Q) -> Int8Rows {
        let (rounding, rows) = self;
        let (simd, width) = (quads.simd(), rows.columns.next_multiple_of(GROUP * MAX_LANES));
        let (mut rounded, mut padded) = (Int8Rows::for_matrix(rows), Scratch::new(TOGETHER * width));
        padded.chunks_exact_mut(width).for_each(|values| values[rows.columns..].fill(0.0));
        for top in (0..rows.rows).step_by(TOGETHER) {
            let count = TOGETHER.min(rows.rows - top);
            let (mut norms, mut steps) = ([(0.0, 1.0); TOGETHER], [Steps::default(); TOGETHER]);
            if let Some(norm) = rounding.norm {
                for row in 0..count {
                    norms[row] = norm.mean_and_scale(simd, rows.row(top + row));
                }
            }
            for row in 0..count {
                rounding.adjust(simd, rows.row(top + row), norms[row], &mut padded[row * width..][..rows.columns]);
            }
            for row in 0..count {
                steps[row] = rounding.steps(simd, &padded[row * width..][..width]);
            }
            for row in 0..count {
                let values = &padded[row * width..][..width];
                let bytes = &mut rounded.bytes[(top + row) * rounded.stride..][..rounded.stride];
                rounded.quantisations.push(match rounding.adjustment {
                    Some(_) => rounding.round::<_, false>(quads, values, steps[row], bytes),
                    None => rounding.round::<_, true>(quads, values, steps[row], bytes),
                });
            }
        }
        rounded
    }
}
