//! The two products of a chunk of keys, on the tensor cores. Each warp of a block has the queries of its own threads.
#![allow(clippy::too_many_arguments)]

use burn_cubecl::cubecl;
use cubecl::cmma::{self, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;

use super::work::Work;
use super::{Form, quad_at};
use crate::gpu::kernels::WIDEST_HEAD;
use crate::gpu::shaders::quads::{Quad, Rows};
use crate::gpu::shaders::tensor_cores::{ALIGNMENT, Halves, SIDE, WARP, fragment, zeros};

/// The scores' memory also takes the weighted sums of the values, with a row for each channel.
pub const SCORE_ROWS: usize = WIDEST_HEAD;
/// The quads in a staged row. The spare ones spread a fragment's rows over the banks of shared memory.
const PITCH: usize = WIDEST_HEAD / 4 + 2;

/// Stages `count` rows from `first_place` on, padded with zeros to whole fragments.
#[cube]
fn rounded<N: Size>(
    tensor: &Tensor<Vector<f32, N>>,
    rows: &Rows,
    ragged: ComptimeOption<&Tensor<f32>>,
    work: &Work,
    first_place: usize,
    #[comptime] count: usize,
    #[comptime] width: usize,
) -> Shared<[Halves]> {
    let quads = comptime![width.next_multiple_of(SIDE) / 4];
    let mut staged = Shared::<[Halves]>::new_aligned_slice(comptime![count * PITCH], ALIGNMENT);
    for slot in range_stepped(UNIT_POS as usize, comptime![count * quads], CUBE_DIM as usize) {
        let quad = quad_at::<N>(tensor, rows, ragged, work, first_place + slot / quads, slot % quads);
        staged[slot / quads * PITCH + slot % quads] = Halves::cast_from(quad);
    }
    staged
}

/// Writes the product of `left`, which has a row for each thread, and `right` into that thread's column of `results`.
#[cube]
fn multiply(
    left: &Shared<[Halves]>,
    right: &Shared<[Halves]>,
    results: &mut Shared<[f32]>,
    #[comptime] depth: usize,
    #[comptime] columns: usize,
    #[comptime] layout: MatrixLayout,
    #[comptime] form: Form,
) {
    let (across, pitch) = (comptime![columns.div_ceil(SIDE)], comptime![form.pitch()]);
    sync_cube();
    for half in 0..comptime![WARP / SIDE] {
        let top = UNIT_POS as usize / WARP * WARP + half * SIDE;
        let sums = zeros(across);
        #[unroll]
        for part in 0..comptime![depth.div_ceil(SIDE)] {
            let at = top * PITCH + comptime![part * SIDE / 4];
            let factors = fragment(left, at, PITCH, MatrixIdent::A, MatrixLayout::RowMajor);
            #[unroll]
            for column in 0..across {
                let line = comptime![if layout == MatrixLayout::RowMajor { part } else { column }];
                let place = comptime![part + column - line];
                let at = comptime![line * SIDE * PITCH + place * SIDE / 4];
                let weights = fragment(right, at, PITCH, MatrixIdent::B, layout);
                cmma::execute(&factors, &weights, sums.index(column), sums.index(column));
            }
        }
        #[unroll]
        for column in 0..across {
            let (at, end) = (comptime![column * SIDE * pitch] + top, results.len());
            cmma::store(&mut results[at..end], sums.index(column), comptime![pitch as u32], MatrixLayout::ColMajor);
        }
    }
    sync_cube();
}

/// Fills `scores` with the products of each query and each key of the chunk.
#[cube]
pub fn score<N: Size>(
    queries: &Tensor<Vector<f32, N>>,
    query_rows: &Rows,
    keys: &Tensor<Vector<f32, N>>,
    key_rows: &Rows,
    ragged: ComptimeOption<&Tensor<f32>>,
    work: &Work,
    first_place: usize,
    scores: &mut Shared<[f32]>,
    #[comptime] form: Form,
) {
    let of_block = work.place - UNIT_POS as usize;
    let own = rounded::<N>(queries, query_rows, ragged, work, of_block, comptime![form.group()], form.key_width);
    let chunk = rounded::<N>(keys, key_rows, ragged, work, first_place, comptime![form.chunk()], form.key_width);
    multiply(&own, &chunk, scores, form.key_width, comptime![form.chunk()], MatrixLayout::ColMajor, form);
}

/// Adds the chunk's values to `sums`, by the first `count` of the `shares` in this thread's column.
#[cube]
pub fn add_values<N: Size>(
    values: &Tensor<Vector<f32, N>>,
    value_rows: &Rows,
    ragged: ComptimeOption<&Tensor<f32>>,
    work: &Work,
    first_place: usize,
    count: usize,
    shares: &mut Shared<[f32]>,
    sums: &mut Array<Quad>,
    #[comptime] form: Form,
) {
    let (thread, pitch) = (UNIT_POS as usize, comptime![form.pitch()]);
    let mut own = Shared::<[Halves]>::new_aligned_slice(comptime![form.group() * PITCH], ALIGNMENT);
    for quad in 0..comptime![form.chunk() / 4] {
        let mut four = Quad::new(0.0f32);
        #[unroll]
        for lane in 0..4usize {
            four.insert(lane, select(4 * quad + lane < count, shares[(4 * quad + lane) * pitch + thread], 0.0f32));
        }
        own[thread * PITCH + quad] = Halves::cast_from(four);
    }
    let chunk = rounded::<N>(values, value_rows, ragged, work, first_place, comptime![form.chunk()], form.value_width);
    multiply(&own, &chunk, shares, comptime![form.chunk()], form.value_width, MatrixLayout::RowMajor, form);
    #[unroll]
    for quad in 0..comptime![form.value_quads()] {
        let mut four = Quad::new(0.0f32);
        #[unroll]
        for lane in 0..4usize {
            four.insert(lane, shares[comptime![(4 * quad + lane) * pitch] + thread]);
        }
        sums[quad] += four;
    }
}
