//! Rows of floats as bytes.

use super::{Int8Isa, Int8Kernel, QUAD, Quads};
use crate::buffer::Scratch;
use crate::math::ROUNDER;
use crate::matrix::Matrix;
use crate::norm::Norm;
use crate::simd::{MAX_LANES, Simd};
use crate::tile::TILE_ROWS;

/// The vectors that are measured together.
const GROUP: usize = 4;

/// How one vector was rounded: each value is `zero + scale · byte`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quantisation {
    pub(crate) scale: f32,
    pub(crate) zero: f32,
    /// The L2 norms of the vector, and of what rounding changed.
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
    /// After the norm, each value is multiplied by its entry in the first, and its entry in the second is added.
    pub adjustment: Option<[&'a [f32]; 2]>,
    /// Then the values are [mixed](mix), which is done alike to inputs and to weights.
    pub mixes: bool,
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

    pub(crate) fn stride(columns: usize) -> usize {
        columns.next_multiple_of(MAX_LANES) / QUAD
    }
}

impl Rounding<'_> {
    pub fn apply(self, isa: Int8Isa, rows: Matrix<'_>) -> Int8Rows {
        isa.run((self, rows))
    }

    /// `values` end in zeros, up to whole groups. A row that is not finite gets a scale that is not, which carries on
    /// to its results.
    #[inline(always)]
    fn round<Q: Quads>(self, quads: Q, values: &[f32], bytes: &mut [f32]) -> Quantisation {
        let (simd, lanes) = (quads.simd(), Q::Simd::LANES);
        let [mut highest, mut lowest, mut squares, mut changes] = [simd.splat(0.0); 4];
        for group in values.chunks_exact(GROUP * lanes) {
            let [a, b, c, d] = simd.load_vectors::<GROUP>(group);
            highest = simd.max(highest, simd.max(simd.max(a, b), simd.max(c, d)));
            lowest = simd.min(lowest, simd.min(simd.min(a, b), simd.min(c, d)));
            squares = simd.add(squares, simd.mul_add(a, a, simd.mul_add(b, b, simd.mul_add(c, c, simd.mul(d, d)))));
        }
        let (above, below) = (simd.max_lane(highest), simd.max_lane(simd.sub(simd.splat(0.0), lowest)));
        let size = simd.sum_lanes(squares).sqrt();
        let (step, start, least_byte) = match self.is_of_weights {
            true => (above.max(below) / 127.0, 0.0, 0.0),
            false => ((above + below) / 255.0, -below, Q::LEAST_INPUT),
        };
        let scale = step.max(f32::MIN_POSITIVE);
        let (per_step, first_step) = (simd.splat(1.0 / scale), simd.splat(-start / scale));
        let into_byte = simd.splat(ROUNDER + least_byte);
        for (chunk, bytes) in values.chunks_exact(lanes).zip(bytes.chunks_exact_mut(lanes / QUAD)) {
            let steps = simd.mul_add(simd.load(chunk), per_step, first_step);
            let rounded = simd.add(steps, into_byte);
            let change = simd.sub(steps, simd.sub(rounded, into_byte));
            changes = simd.add(changes, simd.mul(change, change));
            quads.store_low_bytes(bytes, rounded);
        }
        let change = scale * simd.sum_lanes(changes).sqrt();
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
        let (mut rounded, mut padded) =
            (Int8Rows::for_matrix(rows), Scratch::new(rows.columns.next_multiple_of(GROUP * MAX_LANES)));
        padded[rows.columns..].fill(0.0);
        for (row, bytes) in rounded.bytes.chunks_exact_mut(rounded.stride).take(rows.rows).enumerate() {
            let (row, values) = (rows.row(row), &mut padded[..rows.columns]);
            let (mean, scale) = match rounding.norm {
                Some(norm) => norm.mean_and_scale(quads.simd(), row),
                None => (0.0, 1.0),
            };
            match rounding.adjustment {
                Some([gains, shifts]) => {
                    for (to, (from, (gain, shift))) in values.iter_mut().zip(row.iter().zip(gains.iter().zip(shifts))) {
                        *to = (from - mean) * scale * gain + shift;
                    }
                }
                None => values.iter_mut().zip(row).for_each(|(to, from)| *to = (from - mean) * scale),
            }
            match if rounding.mixes { mixed_together(rows.columns) } else { 1 } {
                16 => mix::<_, 16>(quads.simd(), values),
                8 => mix::<_, 8>(quads.simd(), values),
                4 => mix::<_, 4>(quads.simd(), values),
                _ => {}
            }
            rounded.quantisations.push(rounding.round(quads, &padded, bytes));
        }
        rounded
    }
}
