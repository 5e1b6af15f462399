//! The instructions behind the integer products.

use std::arch::x86_64::*;

use super::{Int8Matrix, Int8Rows, PANEL, QUAD, Quantisation};
use crate::matrix::MatrixMut;
use crate::microkernel::TileEpilogue;
use crate::screen::{Margins, Passed};
use crate::tile::TILE_ROWS;

const LANES: usize = 16;
const VECTORS: usize = PANEL / LANES;

fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count.min(LANES)) - 1) as __mmask16
}

/// Missing lanes are zero.
#[target_feature(enable = "avx512f")]
fn load(from: &[f32]) -> __m512 {
    // SAFETY: the mask leaves out every lane past the end of the slice.
    unsafe { _mm512_maskz_loadu_ps(first_lanes(from.len()), from.as_ptr()) }
}

#[target_feature(enable = "avx512f")]
fn load_panel(from: &[f32]) -> [__m512; VECTORS] {
    let from = &from[..PANEL];
    [load(from), load(&from[LANES..]), load(&from[2 * LANES..]), load(&from[3 * LANES..])]
}

/// A row that is not finite gets a scale that is not, which carries on to its results.
#[target_feature(enable = "avx512f")]
pub(super) fn quantise_row(row: &[f32], bytes: &mut [f32]) -> Quantisation {
    let (mut largest, mut squares, mut changes) = (_mm512_setzero_ps(), _mm512_setzero_ps(), _mm512_setzero_ps());
    for chunk in row.chunks(LANES) {
        largest = _mm512_max_ps(largest, _mm512_abs_ps(load(chunk)));
        squares = _mm512_fmadd_ps(load(chunk), load(chunk), squares);
    }
    let size = _mm512_reduce_add_ps(squares).sqrt();
    let scale = if size.is_nan() { size } else { (_mm512_reduce_max_ps(largest) / 127.0).max(f32::MIN_POSITIVE) };
    for (chunk, bytes) in row.chunks(LANES).zip(bytes.chunks_exact_mut(LANES / QUAD)) {
        let steps = _mm512_cvtps_epi32(_mm512_mul_ps(load(chunk), _mm512_set1_ps(1.0 / scale)));
        let change = _mm512_fnmadd_ps(_mm512_cvtepi32_ps(steps), _mm512_set1_ps(scale), load(chunk));
        changes = _mm512_fmadd_ps(change, change, changes);
        let narrow = _mm512_cvtepi32_epi8(_mm512_add_epi32(steps, _mm512_set1_epi32(128)));
        // SAFETY: four floats are sixteen bytes.
        unsafe { _mm_storeu_si128(bytes.as_mut_ptr().cast(), narrow) };
    }
    Quantisation { scale, size, change: _mm512_reduce_add_ps(changes).sqrt() }
}

/// Hands `take` each row's number and its products with the panel that starts at output `column`, before the bias.
/// Meanwhile the next panel and `upcoming` are brought into cache.
#[target_feature(enable = "avx512f,avx512vnni,popcnt")]
#[inline]
fn sweep(
    matrix: &Int8Matrix,
    rows: &Int8Rows,
    column: usize,
    upcoming: &[f32],
    mut take: impl FnMut(usize, [__m512; VECTORS]),
) {
    let (count, quads) = (rows.quantisations.len(), matrix.inputs.div_ceil(QUAD));
    let (panel, later) = matrix.bytes[column * quads..].split_at(PANEL * quads);
    let scales = load_panel(&matrix.scales[column..]);
    // SAFETY: the slice is as long as the array, which is read without regard to alignment.
    let starts = unsafe { matrix.starts[column..][..PANEL].as_ptr().cast::<[__m512i; VECTORS]>().read_unaligned() };
    let steps = (count.div_ceil(TILE_ROWS) * quads).max(1);
    let mut prefetch =
        [&later[..later.len().min(panel.len())], upcoming].map(|next| (next.as_ptr(), size_of_val(next) / steps));

    for top in (0..count).step_by(TILE_ROWS) {
        // The last tile repeats its last row.
        let left: [&[f32]; TILE_ROWS] =
            std::array::from_fn(|row| &rows.bytes[(top + row).min(count - 1) * rows.stride..][..quads]);
        let mut sums = [starts; TILE_ROWS];
        for (quad, weights) in panel.chunks_exact(PANEL).enumerate() {
            let weights = load_panel(weights);
            for row in 0..TILE_ROWS {
                // SAFETY: the panel has as many quads as each row.
                let inputs = _mm512_set1_epi32(unsafe { left[row].as_ptr().add(quad).cast::<i32>().read() });
                for at in 0..VECTORS {
                    sums[row][at] = _mm512_dpbusd_epi32(sums[row][at], inputs, _mm512_castps_si512(weights[at]));
                }
            }
            for (next, bytes) in &mut prefetch {
                _mm_prefetch::<_MM_HINT_T1>(next.cast());
                *next = next.wrapping_byte_add(*bytes);
            }
        }
        // Copying the sums out first keeps them in registers above.
        let mut finished = [[_mm512_setzero_ps(); VECTORS]; TILE_ROWS];
        for row in 0..TILE_ROWS {
            for at in 0..VECTORS {
                finished[row][at] = _mm512_cvtepi32_ps(sums[row][at]);
            }
        }
        for (row, mut products) in (top..count).zip(finished) {
            let scale = _mm512_set1_ps(rows.quantisations[row].scale);
            for at in 0..VECTORS {
                products[at] = _mm512_mul_ps(products[at], _mm512_mul_ps(scale, scales[at]));
            }
            take(row, products);
        }
    }
}

#[target_feature(enable = "avx512f,avx512vnni,popcnt")]
pub(super) fn multiply_panel(
    matrix: &Int8Matrix,
    rows: &Int8Rows,
    column: usize,
    output: &mut MatrixMut<'_>,
    tile_epilogue: TileEpilogue,
) {
    let bias = load_panel(&matrix.bias[column..]);
    sweep(matrix, rows, column, &matrix.bias[..0], |row, products| {
        let output = output.row(row);
        for at in 0..VECTORS {
            let Some(output) = output.get_mut(at * LANES..) else { break };
            let mut sum = _mm512_add_ps(products[at], bias[at]);
            if tile_epilogue.add_to_output {
                sum = _mm512_add_ps(sum, load(output));
            }
            if tile_epilogue.relu {
                sum = _mm512_max_ps(_mm512_setzero_ps(), sum);
            }
            // SAFETY: the mask leaves out every lane past the end of the slice.
            unsafe { _mm512_mask_storeu_ps(output.as_mut_ptr(), first_lanes(output.len()), sum) };
        }
    });
}

#[target_feature(enable = "avx512f,avx512vnni,popcnt")]
pub(crate) fn screen_panel(
    matrix: &Int8Matrix,
    margins: &Margins,
    rows: &Int8Rows,
    column: usize,
    upcoming: &[f32],
    passed: &mut [Passed],
) {
    let (by_change, by_size) = (load_panel(&margins.by_change[column..]), load_panel(&margins.by_size[column..]));
    sweep(matrix, rows, column, upcoming, |row, products| {
        let (Quantisation { size, change, .. }, mut bits) = (rows.quantisations[row], 0);
        for at in 0..VECTORS {
            let most = _mm512_fmadd_ps(_mm512_set1_ps(change), by_change[at], products[at]);
            let most = _mm512_fmadd_ps(_mm512_set1_ps(size), by_size[at], most);
            bits |= u64::from(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(most, _mm512_setzero_ps())) << (at * LANES);
        }
        passed[row] = bits.to_le_bytes();
    });
}
