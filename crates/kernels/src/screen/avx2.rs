//! The screen's integer product on AVX2.
//!
//! Without VNNI, bytes are three times as fast as floats only if their products are added up in 16 bits. Each 16-bit
//! lane takes half the inputs of a run, and both sides are scaled so that the product of their norms over those inputs
//! fits. By Cauchy and Schwarz the finished sum then does too, however often it wraps on the way.

pub(super) mod distances;

use std::arch::x86_64::*;

use super::{Margins, Passed, SCREENED_TOGETHER};
use crate::avx2_tile::{ROWS as TILE_ROWS, VECTORS, add_quads};
use crate::buffer::Aligned;
use crate::int8::{Int8Rows, QUAD, Quantisation};
use crate::matrix::Matrix;
use crate::simd::Simd;
use crate::simd::avx2::Avx2;
use crate::tile::Prefetch;

const LANES: usize = Avx2::LANES;
/// The units whose sums share the registers.
const STRIP: usize = VECTORS * LANES;
/// The inputs after which sums move on to 32 bits.
const RUN: usize = 128;

fn strip_len(quads: usize) -> usize {
    (quads + quads.div_ceil(RUN / QUAD)) * STRIP
}

/// The limits of one side, in steps.
struct Grid {
    largest: f32,
    lane_norm: f32,
    zero: i8,
}

/// Seven bits, so that a pair of products cannot saturate. 140 · 234 < 2¹⁵.
const INPUTS: Grid = Grid { largest: 63.0, lane_norm: 140.0, zero: 64 };
const WEIGHTS: Grid = Grid { largest: 127.0, lane_norm: 234.0, zero: 0 };

impl Grid {
    fn quantise(&self, simd: Avx2, rows: Matrix<'_>) -> Int8Rows {
        let mut rounded = Int8Rows::for_matrix(rows);
        for (row, bytes) in rounded.bytes.chunks_exact_mut(rounded.stride).take(rows.rows).enumerate() {
            // SAFETY: `simd` exists only where these instructions do.
            rounded.quantisations.push(unsafe { quantise_row(simd, self, rows.row(row), bytes) });
        }
        rounded
    }
}

/// Weights rounded for 16-bit sums.
pub(super) struct ShortSums {
    simd: Avx2,
    /// Strip after strip, and run after run: a row of sums that cancel the inputs' zero, then a row for every four
    /// inputs. A row has four bytes per unit.
    bytes: Aligned,
    scales: Vec<f32>,
}

impl ShortSums {
    /// `weights` are `[units, inputs]`, in whole strips.
    pub(super) fn new(simd: Avx2, weights: Matrix<'_>) -> (Self, Vec<Quantisation>) {
        let rounded = WEIGHTS.quantise(simd, weights);
        (Self::of_rounded(simd, &rounded), rounded.quantisations)
    }

    fn of_rounded(simd: Avx2, weights: &Int8Rows) -> Self {
        let strip_len = strip_len(weights.stride);
        let mut bytes = Aligned::zeros(weights.quantisations.len() / STRIP * strip_len);
        for (unit, row) in weights.each().enumerate() {
            let entries = row.chunks(RUN / QUAD).flat_map(|run| [start_of(run)].into_iter().chain(run.iter().copied()));
            let places = bytes[unit / STRIP * strip_len + unit % STRIP..].iter_mut().step_by(STRIP);
            places.zip(entries).for_each(|(to, entry)| *to = entry);
        }
        Self { simd, bytes, scales: weights.quantisations.iter().map(|quantisation| quantisation.scale).collect() }
    }

    pub(super) fn quantise(&self, rows: Matrix<'_>) -> Int8Rows {
        INPUTS.quantise(self.simd, rows)
    }

    pub(super) fn screen_panel(
        &self,
        margins: &Margins,
        rows: &Int8Rows,
        first_unit: usize,
        upcoming: &[f32],
        passed: &mut [Passed],
    ) {
        // SAFETY: `simd` exists only where these instructions do.
        unsafe { screen_panel(self, margins, rows, first_unit, upcoming, passed) }
    }
}

/// The two 16-bit sums from which a unit's run of weights starts.
fn start_of(run: &[f32]) -> f32 {
    let mut sums = [0i16; 2];
    for [a, b, c, d] in run.iter().map(|quad| quad.to_le_bytes().map(|byte| i16::from(byte as i8))) {
        sums = [sums[0] + a + b, sums[1] + c + d];
    }
    let [low, high] = sums.map(|sum| u32::from(sum.wrapping_mul(-i16::from(INPUTS.zero)) as u16));
    f32::from_bits(high << 16 | low)
}

/// A row that is not finite gets a size or a change that is not, and so passes every screen.
#[target_feature(enable = "avx2,fma")]
fn quantise_row(simd: Avx2, grid: &Grid, row: &[f32], bytes: &mut [f32]) -> Quantisation {
    // Rounding moves each of a lane's 64 values by half a step at most, and so their norm by 4.
    const ROUNDING_ROOM: f32 = 4.01;
    let zero = simd.splat(0.0);
    let (mut largest, mut all_squares, mut lane_squares, mut changes) = (zero, zero, zero, zero);
    for run in row.chunks(RUN) {
        let mut squares = zero;
        for chunk in run.chunks(LANES) {
            let values = simd.load(chunk);
            largest = simd.max(largest, simd.abs(values));
            squares = simd.mul_add(values, values, squares);
        }
        all_squares = simd.add(all_squares, squares);
        let by_lane = simd.add(squares, _mm256_permute2f128_ps::<1>(squares, squares));
        lane_squares = simd.max(lane_squares, _mm256_hadd_ps(by_lane, by_lane));
    }
    let for_sums = simd.max_lane(lane_squares).sqrt() / (grid.lane_norm - ROUNDING_ROOM);
    let scale = (simd.max_lane(largest) / grid.largest).max(for_sums).max(f32::MIN_POSITIVE);
    // Weights of zero cancel whatever pads the inputs.
    bytes[row.len() / QUAD..].fill(0.0);
    for (chunk, bytes) in row.chunks(LANES).zip(bytes.chunks_exact_mut(LANES / QUAD)) {
        let values = simd.load(chunk);
        let steps = _mm256_cvtps_epi32(simd.mul(values, simd.splat(1.0 / scale)));
        let change = simd.mul_add(_mm256_cvtepi32_ps(steps), simd.splat(-scale), values);
        changes = simd.mul_add(change, change, changes);
        let shorts = _mm_packs_epi32(_mm256_castsi256_si128(steps), _mm256_extracti128_si256::<1>(steps));
        let narrow = _mm_add_epi8(_mm_packs_epi16(shorts, shorts), _mm_set1_epi8(grid.zero));
        // SAFETY: two floats are eight bytes.
        unsafe { _mm_storel_epi64(bytes.as_mut_ptr().cast(), narrow) };
    }
    Quantisation {
        scale,
        zero: -scale * f32::from(grid.zero),
        size: simd.sum_lanes(all_squares).sqrt(),
        change: simd.sum_lanes(changes).sqrt(),
    }
}

/// The integer products of a strip with a tile's rows.
#[target_feature(enable = "avx2,fma")]
#[inline]
fn multiply_tile(
    simd: Avx2,
    strip: &[f32],
    left: Matrix<'_>,
    prefetch: &mut Prefetch,
) -> [[__m256i; VECTORS]; TILE_ROWS] {
    assert!(left.rows == TILE_ROWS && strip.len() == strip_len(left.columns));
    let mut totals = [[_mm256_setzero_si256(); VECTORS]; TILE_ROWS];
    for (index, run) in strip.chunks((RUN / QUAD + 1) * STRIP).enumerate() {
        let (starts, run) = run.split_at(STRIP);
        let quads = index * RUN / QUAD..index * RUN / QUAD + run.len() / STRIP;
        let sums = add_quads([simd.load_vectors(starts); TILE_ROWS], left.columns(quads), run, prefetch);
        for row in 0..TILE_ROWS {
            for at in 0..VECTORS {
                let widened = _mm256_madd_epi16(_mm256_castps_si256(sums[row][at]), _mm256_set1_epi16(1));
                totals[row][at] = _mm256_add_epi32(totals[row][at], widened);
            }
        }
    }
    totals
}

#[target_feature(enable = "avx2,fma")]
fn screen_panel(
    matrix: &ShortSums,
    margins: &Margins,
    rows: &Int8Rows,
    first_unit: usize,
    upcoming: &[f32],
    passed: &mut [Passed],
) {
    let (simd, bytes, length) = (matrix.simd, Matrix::new(&rows.bytes, rows.stride), strip_len(rows.stride));
    let mut prefetch =
        Prefetch::over(upcoming, rows.bytes.len() * (SCREENED_TOGETHER / STRIP) / (TILE_ROWS * Avx2::UNROLL));
    for index in 0..SCREENED_TOGETHER / STRIP {
        let unit = first_unit + index * STRIP;
        let strip = &matrix.bytes[unit / STRIP * length..][..length];
        let scales = simd.load_vectors::<VECTORS>(&matrix.scales[unit..]);
        let by_change = simd.load_vectors::<VECTORS>(&margins.by_change[unit..]);
        let by_size = simd.load_vectors::<VECTORS>(&margins.by_size[unit..]);
        for (tile, (quantisations, passed)) in
            rows.quantisations.chunks(TILE_ROWS).zip(passed.chunks_mut(TILE_ROWS)).enumerate()
        {
            let left = bytes.part(tile * TILE_ROWS..(tile + 1) * TILE_ROWS, 0..rows.stride);
            let totals = multiply_tile(simd, strip, left, &mut prefetch);
            for ((totals, row), passed) in totals.iter().zip(quantisations).zip(passed) {
                for at in 0..VECTORS {
                    let most = simd.mul(_mm256_cvtepi32_ps(totals[at]), simd.mul(simd.splat(row.scale), scales[at]));
                    let most = simd.mul_add(simd.splat(row.change), by_change[at], most);
                    let most = simd.mul_add(simd.splat(row.size), by_size[at], most);
                    passed[index * VECTORS + at] =
                        _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NLT_UQ>(most, simd.splat(0.0))) as u8;
                }
            }
        }
    }
}
