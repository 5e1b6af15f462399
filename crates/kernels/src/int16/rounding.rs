//! Rounding runs of floats to 16 bits, on a scale at which their products cannot overflow.

use super::{Int16Isa, Int16Kernel, Pairs};
use crate::buffer::Scratch;
use crate::matrix::Matrix;
use crate::simd::{MAX_LANES, Simd};

/// The most values in a run, for which [`SLACK`] holds.
pub(crate) const LONGEST_RUN: usize = 4096;
/// Rounding moves each value by half a step at most, and so the norm by 32. Float32 misses the norm by under
/// 4,096 · 2⁻²⁴ of it, which is 23 steps at the largest limit.
const SLACK: u32 = 64;
/// At this scale, values whose squares underflow round to zero.
const LEAST_SCALE: f32 = 1e-15;

/// The norm, in steps, that a run's integers stay within.
#[derive(Clone, Copy)]
pub(super) struct NormLimit(u32);

impl NormLimit {
    /// For both sides of a dense product.
    pub(super) const EVEN: Self = Self(46_340);
    /// A sparse product has fewer values to a run than weights, so the weights get more of the range.
    pub(super) const FEW_VALUES: Self = Self(Self::EVEN.0 / 2);
    pub(super) const MANY_WEIGHTS: Self = Self(Self::EVEN.0 * 2);
}

const _: () = assert!(NormLimit::EVEN.0 * NormLimit::EVEN.0 <= i32::MAX as u32);
const _: () = assert!(NormLimit::FEW_VALUES.0 * NormLimit::MANY_WEIGHTS.0 <= i32::MAX as u32);

/// The floats that a rounded run takes: its scale, then its pairs.
#[inline(always)]
pub(super) fn rounded_len(values: usize) -> usize {
    1 + values.div_ceil(2)
}

/// The value of one step. If the run is not finite, neither is this, which carries on to its products.
#[inline(always)]
pub(super) fn scale_of<S: Simd>(simd: S, run: &[f32], limit: NormLimit) -> f32 {
    let (chunks, mut squares) = (run.chunks_exact(2 * S::LANES), [simd.splat(0.0); 2]);
    if !chunks.remainder().is_empty() {
        let [a, b] = load_last(simd, chunks.remainder());
        squares = [simd.mul(a, a), simd.mul(b, b)];
    }
    for chunk in chunks {
        let [a, b] = simd.load_vectors(chunk);
        squares = [simd.mul_add(a, a, squares[0]), simd.mul_add(b, b, squares[1])];
    }
    let squares = simd.add(squares[0], squares[1]);
    let per_square = |steps: u32| 1.0 / ((steps - SLACK) as f32).powi(2);
    let by_norm = simd.sum_lanes(squares) * per_square(limit.0);
    // No value is larger than the norm of its lane, and each must fit 16 bits.
    let by_largest = (simd.max_lane(squares) * per_square(i16::MAX as u32)).max(LEAST_SCALE * LEAST_SCALE);
    if by_largest > by_norm { by_largest } else { by_norm }.sqrt()
}

#[inline(always)]
fn load_last<S: Simd>(simd: S, values: &[f32]) -> [S::Vector; 2] {
    let (first, second) = values.split_at(values.len().min(S::LANES));
    [simd.load(first), simd.load(second)]
}

/// Writes the scale and then the pairs, with zeros up to a whole vector.
#[inline(always)]
pub(super) fn round<P: Pairs>(pairs: P, run: &[f32], scale: f32, output: &mut [f32]) {
    let (simd, lanes) = (pairs.simd(), P::Simd::LANES);
    let factor = simd.splat(1.0 / scale);
    output[0] = scale;
    let mut output = output[1..][..run.len().div_ceil(2 * lanes) * lanes].chunks_exact_mut(lanes);
    macro_rules! write {
        ($output:expr, $values:expr) => {
            let [a, b] = $values;
            simd.store($output, pairs.in_order(pairs.pack(simd.mul(a, factor), simd.mul(b, factor))));
        };
    }
    let chunks = run.chunks_exact(2 * lanes);
    let last = chunks.remainder();
    for (chunk, output) in chunks.zip(&mut output) {
        write!(output, simd.load_vectors(chunk));
    }
    if let Some(output) = output.next() {
        write!(output, load_last(simd, last));
    }
}

/// Rows cut into runs, each rounded to its scale and its pairs.
pub(crate) struct RoundedRows {
    values: Scratch,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl RoundedRows {
    /// `run` is even, unless it is the whole row.
    pub(crate) fn new(isa: Int16Isa, rows: Matrix<'_>, run: usize) -> Self {
        assert!(run <= LONGEST_RUN, "the sums must fit 32 bits");
        let columns = Self::columns(rows.columns, run);
        // Room for the zeros after the last run, and an odd number of cache lines.
        let stride = columns.next_multiple_of(2 * MAX_LANES) + MAX_LANES;
        let mut rounded = Self { values: Scratch::new(rows.rows * stride), rows: rows.rows, columns, stride };
        isa.run(RoundRows { rows, run, output: &mut rounded.values, stride });
        rounded
    }

    /// The floats that a row of `values` takes.
    pub(super) fn columns(values: usize, run: usize) -> usize {
        values.div_ceil(run) + values.div_ceil(2)
    }

    pub(crate) fn matrix(&self) -> Matrix<'_> {
        Matrix::strided(&self.values, self.rows, self.columns, self.stride)
    }
}

struct RoundRows<'a> {
    rows: Matrix<'a>,
    run: usize,
    output: &'a mut [f32],
    stride: usize,
}

impl Int16Kernel for RoundRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<P: Pairs>(self, pairs: P) {
        // The scales of several rows first, so that their roots and quotients overlap.
        const TOGETHER: usize = 8;
        let Self { rows, run, output, stride } = self;
        for top in (0..rows.rows).step_by(TOGETHER) {
            let group = top..rows.rows.min(top + TOGETHER);
            for (index, left) in (0..rows.columns).step_by(run).enumerate() {
                let (runs, mut scales) = (rows.columns(left..rows.columns.min(left + run)), [0.0; TOGETHER]);
                for (scale, row) in scales.iter_mut().zip(group.clone()) {
                    *scale = scale_of(pairs.simd(), runs.row(row), NormLimit::EVEN);
                }
                for (&scale, row) in scales.iter().zip(group.clone()) {
                    round(pairs, runs.row(row), scale, &mut output[row * stride + index * rounded_len(run)..]);
                }
            }
        }
    }
}
