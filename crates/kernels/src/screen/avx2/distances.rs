//! The [`DistanceScreen`](crate::DistanceScreen) on AVX2, which processors with AVX-512 use too.

use std::arch::x86_64::*;
use std::ops::Range;

use super::{Grid, INPUTS, LANES, STRIP, ShortSums, TILE_ROWS, VECTORS, WEIGHTS, multiply_tile, strip_len};
use crate::int8::Int8Rows;
use crate::matrix::Matrix;
use crate::simd::avx2::Avx2;
use crate::simd::{Isa, Simd};
use crate::tile::Prefetch;

/// So that the sums fit 32 bits.
const MOST_COLUMNS: usize = 1 << 16;
/// Under this, squares lose their precision.
const SMALLEST_DISTANCE: f32 = 1e-16;

/// Vectors as bytes, and for each the terms of the bound.
pub(in crate::screen) struct Rows {
    rounded: Int8Rows,
    /// ‖x̂‖², or a little less.
    squares: Vec<f32>,
    /// ‖x - x̂‖, or a little more.
    changes: Vec<f32>,
}

/// Covers the relative rounding of a float32 sum over so many columns, and of the bound itself.
fn slack(columns: usize) -> f32 {
    (columns + 16) as f32 * f32::EPSILON
}

impl Rows {
    fn new(simd: Avx2, grid: &Grid, rows: Matrix<'_>) -> Self {
        let rounded = grid.quantise(simd, rows);
        let (mut squares, mut changes) = (Vec::with_capacity(rows.rows), Vec::with_capacity(rows.rows));
        for (quads, row) in rounded.each().zip(&rounded.quantisations) {
            // SAFETY: `simd` exists only where these instructions do.
            let steps = unsafe { squared_steps(quads, rows.columns, grid.zero) };
            squares.push(steps as f32 * row.scale * row.scale * (1.0 - 16.0 * f32::EPSILON));
            // The last term covers the rounding of a subtraction that centred the row.
            changes.push(row.change * (1.0 + slack(rows.columns)) + 2.0 * f32::EPSILON * row.size);
        }
        Self { rounded, squares, changes }
    }
}

/// The sum of the squares of a row's first `columns` bytes, each less `zero`.
#[target_feature(enable = "avx2")]
fn squared_steps(quads: &[f32], columns: usize, zero: i8) -> i32 {
    // SAFETY: any floats are valid as four times as many bytes.
    let bytes = unsafe { std::slice::from_raw_parts(quads.as_ptr().cast::<i8>(), size_of_val(quads)) };
    bytes[..columns].iter().map(|&byte| i32::from(byte.wrapping_sub(zero)).pow(2)).sum()
}

pub(in crate::screen) struct Queries {
    matrix: ShortSums,
    count: usize,
    columns: usize,
    /// As in [`Rows`], and padded to whole strips.
    squares: Vec<f32>,
    changes: Vec<f32>,
    /// The bytes of the first query.
    first: Vec<i8>,
}

impl Queries {
    pub fn new(queries: Matrix<'_>) -> Option<Self> {
        let (count, columns) = (queries.rows, queries.columns);
        let simd = Isa::available().find_map(Isa::avx2).filter(|_| columns <= MOST_COLUMNS)?;
        let mut padded = vec![0.0; count.next_multiple_of(STRIP) * columns];
        for (query, to) in padded.chunks_exact_mut(columns).take(count).enumerate() {
            to.copy_from_slice(queries.row(query));
        }
        let Rows { rounded, mut squares, changes } = Rows::new(simd, &WEIGHTS, Matrix::new(&padded, columns));
        squares[count..].fill(f32::INFINITY);
        let first =
            rounded.bytes[..rounded.stride].iter().flat_map(|quad| quad.to_le_bytes().map(u8::cast_signed)).collect();
        Some(Self { matrix: ShortSums::of_rounded(simd, &rounded), count, columns, squares, changes, first })
    }

    pub fn round(&self, rows: Matrix<'_>) -> Rows {
        Rows::new(self.matrix.simd, &INPUTS, rows)
    }

    pub fn list_near(&self, rows: &Rows, range: Range<usize>, limits: &[f32], pairs: &mut Vec<(usize, usize)>) {
        assert!(limits.len() == self.count && rows.rounded.stride == Int8Rows::stride(self.columns));
        assert!(range.start.is_multiple_of(TILE_ROWS) && range.end <= rows.squares.len());
        // SAFETY: `simd` exists only where these instructions do.
        unsafe {
            match limits {
                &[limit] => list_near_one(self, rows, range, limit, pairs),
                _ => list_near(self, rows, range, limits, pairs),
            }
        }
    }
}

/// A strip of queries takes three times as long as reading the rows, so one query has a loop of its own.
#[target_feature(enable = "avx2,fma")]
fn list_near_one(query: &Queries, rows: &Rows, range: Range<usize>, limit: f32, pairs: &mut Vec<(usize, usize)>) {
    let (stride, (runs, rest)) = (rows.rounded.stride, query.first.as_chunks::<32>());
    let offset = i32::from(INPUTS.zero) * query.first.iter().map(|&step| i32::from(step)).sum::<i32>();
    let reach = limit.sqrt() * (1.0 + slack(query.columns)) + query.changes[0] + SMALLEST_DISTANCE;
    for row in range {
        let quads = &rows.rounded.bytes[row * stride..][..stride];
        let mut sums = _mm256_setzero_si256();
        let mut add = |inputs, steps| {
            sums = _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(inputs, steps), _mm256_set1_epi16(1)));
        };
        // SAFETY: `quads` has as many bytes as `query.first`: whole runs of 32, and then 16 or none.
        unsafe {
            for (inputs, steps) in quads.chunks_exact(LANES).zip(runs) {
                add(_mm256_loadu_si256(inputs.as_ptr().cast()), _mm256_loadu_si256(steps.as_ptr().cast()));
            }
            if !rest.is_empty() {
                let half = |start: *const __m128i| _mm256_zextsi128_si256(_mm_loadu_si128(start));
                add(half(quads[runs.len() * LANES..].as_ptr().cast()), half(rest.as_ptr().cast()));
            }
        }
        let sums = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
        let sums = _mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums));
        let total = _mm_cvtsi128_si32(sums) + _mm_extract_epi32::<1>(sums) - offset;
        let scale = -2.0 * rows.rounded.quantisations[row].scale * query.matrix.scales[0];
        let apart = (total as f32).mul_add(scale, query.squares[0] + rows.squares[row]);
        // Written so that NaN counts as near.
        let is_far = apart > (reach + rows.changes[row]).powi(2);
        if !is_far {
            pairs.push((row, 0));
        }
    }
}

#[target_feature(enable = "avx2,fma")]
fn list_near(queries: &Queries, rows: &Rows, range: Range<usize>, limits: &[f32], pairs: &mut Vec<(usize, usize)>) {
    let (simd, stride) = (queries.matrix.simd, rows.rounded.stride);
    let (bytes, length) = (Matrix::new(&rows.rounded.bytes, stride), strip_len(stride));
    let mut no_prefetch = Prefetch::over(limits, usize::MAX);
    for (index, strip) in queries.matrix.bytes.chunks_exact(length).enumerate() {
        let first = index * STRIP;
        // How far from each rounded query a row can lie and yet be within its limit.
        let mut reaches = [0.0; STRIP];
        for ((reach, limit), change) in reaches.iter_mut().zip(&limits[first..]).zip(&queries.changes[first..]) {
            *reach = limit.sqrt() * (1.0 + slack(queries.columns)) + change + SMALLEST_DISTANCE;
        }
        let reaches = simd.load_vectors::<VECTORS>(&reaches);
        let scales = simd.load_vectors::<VECTORS>(&queries.matrix.scales[first..]);
        let squares = simd.load_vectors::<VECTORS>(&queries.squares[first..]);
        for top in range.clone().step_by(TILE_ROWS) {
            let totals = multiply_tile(simd, strip, bytes.part(top..top + TILE_ROWS, 0..stride), &mut no_prefetch);
            for (row, totals) in (top..range.end).zip(&totals) {
                let scale = simd.splat(-2.0 * rows.rounded.quantisations[row].scale);
                let mut near = 0;
                for at in 0..VECTORS {
                    let both = simd.add(squares[at], simd.splat(rows.squares[row]));
                    let apart = simd.mul_add(_mm256_cvtepi32_ps(totals[at]), simd.mul(scale, scales[at]), both);
                    let reach = simd.add(reaches[at], simd.splat(rows.changes[row]));
                    let is_near = _mm256_cmp_ps::<_CMP_NGT_UQ>(apart, simd.mul(reach, reach));
                    near |= (_mm256_movemask_ps(is_near) as u32) << (at * LANES);
                }
                while near != 0 {
                    let query = first + near.trailing_zeros() as usize;
                    if query < queries.count {
                        pairs.push((row, query));
                    }
                    near &= near - 1;
                }
            }
        }
    }
}
