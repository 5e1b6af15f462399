//! Products of float16 on NVIDIA's tensor cores, with float32 sums.
//!
//! Tensors stay float32 in memory, and are rounded on their way into shared memory. A warp then multiplies fragments of
//! 16 x 16 from there.

use burn_cubecl::cubecl;
use cubecl::cmma::{self, Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;
use half::f16;

use super::product::{Block, Fused, finish_row, is_wanted, read_biases};
use super::quads::{Quad, Rows, read, read_or, row_of, total};
use crate::gpu::kernels::TILE;

pub type Halves = Vector<f16, Const<4>>;

pub const WARP: usize = 32;
/// The side of a fragment, and that in quads.
pub const SIDE: usize = 16;
const SIDE_QUADS: usize = SIDE / 4;
/// Of a fragment's first element, in bytes.
pub const ALIGNMENT: usize = 32;

const THREADS: usize = 256;
const TILE_QUADS: usize = TILE / 4;
const STEP: usize = 32;
const STEP_QUADS: usize = STEP / 4;
/// The quads that a thread fetches of each operand in a step.
const FETCHES: usize = TILE * STEP_QUADS / THREADS;
/// The quads in a row of each stage. The spare ones spread a fragment's rows over the banks of shared memory.
const LEFT_PITCH: usize = STEP_QUADS + 2;
const RIGHT_PITCH: usize = TILE_QUADS + 2;
const RESULT_PITCH: usize = TILE_QUADS + 1;
/// A warp's fragments of results. Two warps lie side by side.
const DOWN: usize = 2;
const ACROSS: usize = 4;

/// One for each of `count` fragments of results, all zero.
#[cube]
pub fn zeros(#[comptime] count: usize) -> Sequence<Matrix<f32>> {
    let mut sums = Sequence::<Matrix<f32>>::new();
    #[unroll]
    for _ in 0..count {
        sums.push(Matrix::<f32>::from_value(
            MatrixIdent::Accumulator,
            SIDE,
            SIDE,
            SIDE,
            MatrixLayout::Undefined,
            0.0f32,
        ));
    }
    sums
}

/// The fragment that starts at the quad `at` of `stage`, whose lines are `pitch` quads apart.
#[cube]
pub fn fragment(
    stage: &Shared<[Halves]>,
    at: usize,
    #[comptime] pitch: usize,
    #[comptime] role: MatrixIdent,
    #[comptime] layout: MatrixLayout,
) -> Matrix<Halves> {
    Matrix::<Halves>::from_slice(role, SIDE, SIDE, SIDE, layout, &stage[at..stage.len()], comptime![4 * pitch as u32])
}

/// One block of a product. A norm is applied before the rounding, since a row that it has yet to scale can be too large
/// for float16.
#[cube]
#[allow(clippy::too_many_arguments)]
pub fn compute<L: Size, R: Size, O: Size>(
    left: &Tensor<Vector<f32, L>>,
    right: &Tensor<Vector<f32, R>>,
    bias: ComptimeOption<&Tensor<Vector<f32, O>>>,
    residual: ComptimeOption<&Tensor<Vector<f32, O>>>,
    in_use: ComptimeOption<&Tensor<f32>>,
    output: &mut Tensor<Vector<f32, O>>,
    epsilon: f32,
    block: &Block,
    #[comptime] fused: Fused,
) {
    let (rows, columns, depth) = (output.shape(1), output.shape(2), left.shape(2));
    let (batch, top, thread) = (block.batch, block.top, UNIT_POS as usize);
    let left_rows = Rows { first: row_of::<L>(left, batch, 0, depth), stride: left.stride(1), count: rows };

    let mut results = Shared::<[Quad]>::new_aligned_slice(comptime![TILE / DOWN * RESULT_PITCH], ALIGNMENT);
    let mut means = Array::<f32>::new(FETCHES);
    let mut scales = Array::<f32>::new(FETCHES);
    measure_rows::<L>(left, &left_rows, top, epsilon, &mut results, &mut means, &mut scales, fused);

    let mut left_stage = Shared::<[Halves]>::new_aligned_slice(comptime![TILE * LEFT_PITCH], ALIGNMENT);
    let mut right_stage = Shared::<[Halves]>::new_aligned_slice(comptime![STEP * RIGHT_PITCH], ALIGNMENT);
    let warp_row = thread / WARP / 2;
    let warp_quad = thread / WARP % 2 * comptime![ACROSS * SIDE_QUADS];
    let computes = is_wanted(in_use, top + warp_row * DOWN * SIDE, rows);
    let sums = zeros(comptime![DOWN * ACROSS]);
    // Each turn fetches a step, and computes the one before it while the fetch is under way.
    for turn in 0..depth.div_ceil(STEP) + 1 {
        let mut lefts = Array::<Quad>::new(FETCHES);
        let mut rights = Array::<Quad>::new(FETCHES);
        #[unroll]
        for fetch in 0..FETCHES {
            let slot = fetch * THREADS + thread;
            let line = left_rows.line(top + slot / STEP_QUADS);
            lefts[fetch] = read_or::<L>(left, &line, turn * STEP + slot % STEP_QUADS * 4, means[fetch]);
            rights[fetch] = read::<R>(right, &block.right_rows.line(turn * STEP + slot / TILE_QUADS), block.right_at);
        }
        if computes && turn > 0 {
            accumulate(&sums, &left_stage, warp_row * comptime![DOWN * SIDE * LEFT_PITCH], &right_stage, warp_quad);
        }
        sync_cube();
        #[unroll]
        for fetch in 0..FETCHES {
            let slot = fetch * THREADS + thread;
            let normalised = (lefts[fetch] - Quad::new(means[fetch])) * Quad::new(scales[fetch]);
            left_stage[slot / STEP_QUADS * LEFT_PITCH + slot % STEP_QUADS] = Halves::cast_from(normalised);
            right_stage[slot / TILE_QUADS * RIGHT_PITCH + slot % TILE_QUADS] = Halves::cast_from(rights[fetch]);
        }
        sync_cube();
    }

    // Which thread holds which sum of a fragment is not known, so they pass through shared memory, half at a time.
    let own_quad = thread % comptime![fused.tile.across()];
    let own_column = block.first_column + 4 * own_quad;
    let biases = read_biases::<O>(bias, own_column, columns, fused);
    #[unroll]
    for half in 0..DOWN {
        #[unroll]
        for column in 0..ACROSS {
            let at = warp_row * comptime![SIDE * RESULT_PITCH] + warp_quad + column * SIDE_QUADS;
            let (sum, end) = (sums.index(comptime![half * ACROSS + column]), results.len());
            cmma::store(&mut results[at..end], sum, comptime![4 * RESULT_PITCH as u32], MatrixLayout::RowMajor);
        }
        sync_cube();
        for of_warp in 0..comptime![TILE / DOWN / SIDE] {
            let within = thread / comptime![fused.tile.across()];
            let row = top + (of_warp * DOWN + half) * SIDE + within;
            let mut own = Array::<Quad>::new(2usize);
            #[unroll]
            for quad in 0..2usize {
                let at = (of_warp * SIDE + within) * RESULT_PITCH + own_quad + comptime![quad * fused.tile.across()];
                own[quad] = results[at] + biases[quad];
            }
            if row < rows {
                finish_row::<O>(&own, residual, output, batch, row, own_column, fused);
            }
        }
        sync_cube();
    }
}

/// The mean and the scale of each row that this thread fetches from. The threads that share a row meet in `partial`.
#[cube]
#[allow(clippy::too_many_arguments)]
fn measure_rows<L: Size>(
    left: &Tensor<Vector<f32, L>>,
    rows: &Rows,
    top: usize,
    epsilon: f32,
    partial: &mut Shared<[Quad]>,
    means: &mut Array<f32>,
    scales: &mut Array<f32>,
    #[comptime] fused: Fused,
) {
    let thread = UNIT_POS as usize;
    let depth = rows.first.count;
    #[unroll]
    for fetch in 0..FETCHES {
        means[fetch] = 0.0f32;
        scales[fetch] = 1.0f32;
    }
    #[unroll]
    for power in comptime![if fused.centres { 1usize } else { 2 }]..comptime![if fused.scales { 3usize } else { 2 }] {
        let mut sums = Array::<Quad>::new(FETCHES);
        for turn in 0..depth.div_ceil(STEP) {
            #[unroll]
            for fetch in 0..FETCHES {
                let line = rows.line(top + (fetch * THREADS + thread) / STEP_QUADS);
                let mean = means[fetch];
                let centred = read_or::<L>(left, &line, turn * STEP + thread % STEP_QUADS * 4, mean) - Quad::new(mean);
                if comptime![power == 1] {
                    sums[fetch] += centred;
                } else {
                    sums[fetch] += centred * centred;
                }
            }
        }
        let mut totals = Quad::new(0.0f32);
        #[unroll]
        for fetch in 0..FETCHES {
            totals.insert(fetch, total(sums[fetch]));
        }
        partial[thread] = totals;
        sync_cube();
        totals = Quad::new(0.0f32);
        for other in 0..STEP_QUADS {
            totals += partial[thread / STEP_QUADS * STEP_QUADS + other];
        }
        sync_cube();
        #[unroll]
        for fetch in 0..FETCHES {
            let average = totals.extract(fetch) / f32::cast_from(depth);
            if comptime![power == 1] {
                means[fetch] = average;
            } else {
                scales[fetch] = 1.0f32 / (average + epsilon).sqrt();
            }
        }
    }
}

/// Adds one step to a warp's fragments.
#[cube]
fn accumulate(
    sums: &Sequence<Matrix<f32>>,
    left: &Shared<[Halves]>,
    left_at: usize,
    right: &Shared<[Halves]>,
    right_at: usize,
) {
    #[unroll]
    for part in 0..comptime![STEP / SIDE] {
        let mut factors = Sequence::<Matrix<Halves>>::new();
        #[unroll]
        for row in 0..DOWN {
            let at = left_at + comptime![row * SIDE * LEFT_PITCH + part * SIDE_QUADS];
            factors.push(fragment(left, at, LEFT_PITCH, MatrixIdent::A, MatrixLayout::RowMajor));
        }
        #[unroll]
        for column in 0..ACROSS {
            let at = right_at + comptime![part * SIDE * RIGHT_PITCH + column * SIDE_QUADS];
            let weights = fragment(right, at, RIGHT_PITCH, MatrixIdent::B, MatrixLayout::RowMajor);
            #[unroll]
            for row in 0..DOWN {
                let sum = sums.index(comptime![row * ACROSS + column]);
                cmma::execute(factors.index(row), &weights, sum, sum);
            }
        }
    }
}
