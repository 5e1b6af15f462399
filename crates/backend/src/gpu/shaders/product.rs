//! The product. A block computes 128 x 128 results, and each of its threads 8 rows of two or four quads.
//!
//! The depth is taken 8 at a time through shared memory, which has two stages: while threads compute from one, the
//! next step is on its way from global memory. A norm's scale is one number for each row, so it waits until the end.

use std::f32::consts::FRAC_1_SQRT_2;

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::quads::{Line, Quad, Rows, read, read_or, row_of, total, write};
use super::tensor_cores;
use crate::gpu::kernels::{Activation, TILE, ThreadTile};

const STEP: usize = 8;
const THREAD_ROWS: usize = 8;
const TILE_QUADS: usize = TILE / 4;
/// The quads of one operand in a step.
const STAGE: usize = TILE_QUADS * STEP;
/// Beyond this a tanh is 1 in float32, and some drivers' own overflows.
const TANH_LIMIT: f32 = 15.0;
const SQRT_2_OVER_PI: f32 = 0.797_884_6;

impl ThreadTile {
    fn quads(self) -> usize {
        if self == Self::Large { 4 } else { 2 }
    }

    /// How many numbers of each of its rows of the left a thread holds at a time. The left is staged in such vectors.
    fn held(self) -> usize {
        self.quads()
    }

    /// The threads across a tile. They take its quads in turn, so that neighbouring threads read neighbouring quads.
    pub(super) fn across(self) -> usize {
        TILE_QUADS / self.quads()
    }

    pub(super) fn threads(self) -> usize {
        self.across() * TILE / THREAD_ROWS
    }
}

/// What is done around the product. Each combination is compiled apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fused {
    pub centres: bool,
    pub scales: bool,
    pub activation: Option<Activation>,
    pub gated: bool,
    pub tile: ThreadTile,
    /// On the tensor cores, which take the small tile.
    pub is_half: bool,
}

impl Fused {
    /// The columns of results in a tile. With gates, the tile's second half holds those of its first.
    pub fn columns(self) -> usize {
        if self.gated { TILE / 2 } else { TILE }
    }
}

#[cube(launch_unchecked)]
pub fn product<L: Size, R: Size, O: Size>(
    left: &Tensor<Vector<f32, L>>,
    right: &Tensor<Vector<f32, R>>,
    bias: ComptimeOption<&Tensor<Vector<f32, O>>>,
    residual: ComptimeOption<&Tensor<Vector<f32, O>>>,
    in_use: ComptimeOption<&Tensor<f32>>,
    output: &mut Tensor<Vector<f32, O>>,
    epsilon: f32,
    #[comptime] fused: Fused,
) {
    let columns = output.shape(2);
    let span = comptime![fused.columns()];
    let across = columns.div_ceil(span);
    let down = output.shape(1).div_ceil(TILE);
    let batch = CUBE_POS / across / down;
    let top = CUBE_POS / across % down * TILE;
    if batch >= output.shape(0) || !is_wanted(in_use, top, output.shape(1)) {
        terminate!();
    }
    let first_column = CUBE_POS % across * span;
    let tile_column = UNIT_POS as usize % TILE_QUADS * 4;
    let step = right.stride(2);
    let start = batch * right.stride(0) + tile_column / span * columns * step;
    let right_rows =
        Rows { first: Line { start, step, count: columns }, stride: right.stride(1), count: left.shape(2) };
    let block = Block { batch, top, first_column, right_rows, right_at: first_column + tile_column % span };
    if comptime![fused.is_half] {
        tensor_cores::compute::<L, R, O>(left, right, bias, residual, in_use, output, epsilon, &block, fused);
    } else if comptime![fused.tile.held() == 4] {
        compute::<L, R, O, Const<4>>(left, right, bias, residual, in_use, output, epsilon, &block, fused);
    } else {
        compute::<L, R, O, Const<2>>(left, right, bias, residual, in_use, output, epsilon, &block, fused);
    }
}

/// Where a block's results lie, and the one quad of columns of the right that this thread fetches from.
#[derive(CubeType)]
pub struct Block {
    pub batch: usize,
    pub top: usize,
    pub first_column: usize,
    pub right_rows: Rows,
    pub right_at: usize,
}

#[cube]
#[allow(
    clippy::too_many_arguments,
    clippy::collapsible_if,
    reason = "the outer conditions are settled at compile time"
)]
fn compute<L: Size, R: Size, O: Size, Held: Size>(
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
    let (threads, quads) = (comptime![fused.tile.threads()], comptime![fused.tile.quads()]);
    let own_row = thread / comptime![fused.tile.across()] * THREAD_ROWS;
    let own_quad = thread % comptime![fused.tile.across()];
    let own_column = block.first_column + 4 * own_quad;
    let computes = is_wanted(in_use, top + own_row, rows) && own_column < columns;
    // A thread fetches from one row of the left.
    let left_line = row_of::<L>(left, batch, min(top + thread % TILE, rows - 1), depth);

    let mut mean = 0.0f32;
    if comptime![fused.centres] {
        let mut sum = Quad::new(0.0f32);
        for quad in 0..depth.div_ceil(4) {
            sum += read::<L>(left, &left_line, 4 * quad);
        }
        mean = total(sum) / f32::cast_from(depth);
    }

    let (held, parts) = (comptime![fused.tile.held()], comptime![4 / fused.tile.held()]);
    let mut left_stages = Shared::<[Vector<f32, Held>]>::new_slice(comptime![2 * parts * STAGE]);
    let mut right_stages = Shared::<[Quad]>::new_slice(comptime![2 * STAGE]);
    let mut sums = Array::<Quad>::new(comptime![THREAD_ROWS * quads]);
    let fetches = comptime![STAGE / threads];
    let mut squares = Quad::new(0.0f32);
    let steps = depth.div_ceil(STEP);
    // Each turn fetches a step, and computes the one before it. The large tile does so while the fetch is under way. The
    // small one has no registers to hold a fetch in, and twice the threads to wait for it with.
    let overlaps = comptime![fused.tile == ThreadTile::Large];
    for turn in 0..steps + 1 {
        let stage = (turn + 1) % 2 * STAGE;
        let (left_at, right_at) = (parts * stage + own_row, stage + own_quad);
        if comptime![!overlaps] {
            if computes && turn > 0 {
                accumulate::<Held>(&mut sums, &left_stages, left_at, &right_stages, right_at, fused.tile);
            }
        }
        let mut lefts = Array::<Quad>::new(fetches);
        let mut rights = Array::<Quad>::new(fetches);
        #[unroll]
        for fetch in 0..fetches {
            let slot = fetch * threads + thread;
            lefts[fetch] = read_or::<L>(left, &left_line, turn * STEP + slot / TILE * 4, mean);
            rights[fetch] = read::<R>(right, &block.right_rows.line(turn * STEP + slot / TILE_QUADS), block.right_at);
        }
        if overlaps {
            if computes && turn > 0 {
                accumulate::<Held>(&mut sums, &left_stages, left_at, &right_stages, right_at, fused.tile);
            }
        }
        #[unroll]
        for fetch in 0..fetches {
            let centred = lefts[fetch] - Quad::new(mean);
            if comptime![fused.scales] {
                squares = fma(centred, centred, squares);
            }
            let at = turn % 2 * STAGE + fetch * threads + thread;
            #[unroll]
            for part in 0..parts {
                let mut numbers = Vector::<f32, Held>::new(0.0f32);
                #[unroll]
                for lane in 0..held {
                    numbers.insert(lane, centred.extract(comptime![part * held + lane]));
                }
                left_stages[parts * (at - thread % TILE) + part * TILE + thread % TILE] = numbers;
            }
            right_stages[at] = rights[fetch];
        }
        sync_cube();
    }

    let mut all_squares = Shared::<[f32]>::new_slice(threads);
    if comptime![fused.scales] {
        all_squares[thread] = total(squares);
        sync_cube();
    }
    if computes {
        let biases = read_biases::<O>(bias, own_column, columns, fused);
        for row in own_row..min(own_row + THREAD_ROWS, rows - top) {
            let mut scale = 1.0f32;
            if comptime![fused.scales] {
                let mut sum = 0.0f32;
                #[unroll]
                for fetcher in 0..comptime![threads / TILE] {
                    sum += all_squares[fetcher * TILE + row];
                }
                scale = 1.0f32 / (sum / f32::cast_from(depth) + epsilon).sqrt();
            }
            let mut results = Array::<Quad>::new(quads);
            #[unroll]
            for quad in 0..quads {
                results[quad] = sums[quad] * Quad::new(scale) + biases[quad];
            }
            finish_row::<O>(&results, residual, output, batch, top + row, own_column, fused);
            // Registers have no index that can vary, so the next row moves to the front.
            #[unroll]
            for quad in quads..comptime![THREAD_ROWS * quads] {
                sums[quad - quads] = sums[quad];
            }
        }
    }
}

#[cube]
pub fn is_wanted(in_use: ComptimeOption<&Tensor<f32>>, row: usize, rows: usize) -> bool {
    let mut wanted = row < rows;
    #[comptime]
    if let ComptimeOption::Some(in_use) = in_use {
        wanted = wanted && in_use[min(row, rows - 1) * in_use.stride(0)] != 0.0f32;
    }
    wanted
}

/// Adds one step. `left` has a vector for each row of the tile, and then their next ones. `right` has the tile's columns for each
/// place in the depth.
#[cube]
fn accumulate<Held: Size>(
    sums: &mut Array<Quad>,
    left: &Shared<[Vector<f32, Held>]>,
    left_at: usize,
    right: &Shared<[Quad]>,
    right_at: usize,
    #[comptime] tile: ThreadTile,
) {
    let (quads, held) = (comptime![tile.quads()], comptime![tile.held()]);
    for part in 0..comptime![STEP / held] {
        let mut factors = Array::<Vector<f32, Held>>::new(THREAD_ROWS);
        #[unroll]
        for row in 0..THREAD_ROWS {
            factors[row] = left[left_at + part * TILE + row];
        }
        #[unroll]
        for lane in 0..held {
            #[unroll]
            for quad in 0..quads {
                let weights =
                    right[right_at + part * held * TILE_QUADS + comptime![lane * TILE_QUADS + quad * tile.across()]];
                #[unroll]
                for row in 0..THREAD_ROWS {
                    let sum = comptime![row * quads + quad];
                    sums[sum] = fma(Quad::new(factors[row].extract(lane)), weights, sums[sum]);
                }
            }
        }
    }
}

/// One for each of a thread's quads. Those past the tile's columns are gates.
#[cube]
pub fn read_biases<O: Size>(
    bias: ComptimeOption<&Tensor<Vector<f32, O>>>,
    column: usize,
    columns: usize,
    #[comptime] fused: Fused,
) -> Array<Quad> {
    let (span, quads) = (comptime![fused.columns()], comptime![fused.tile.quads()]);
    let mut biases = Array::<Quad>::new(quads);
    #[comptime]
    if let ComptimeOption::Some(bias) = bias {
        let step = bias.stride(2);
        #[unroll]
        for quad in 0..quads {
            let offset = comptime![4 * fused.tile.across() * quad];
            let line = Line { start: columns * step * comptime![offset / span], step, count: columns };
            biases[quad] = read::<O>(bias, &line, column + comptime![offset % span]);
        }
    }
    biases
}

#[cube]
pub fn finish_row<O: Size>(
    results: &Array<Quad>,
    residual: ComptimeOption<&Tensor<Vector<f32, O>>>,
    output: &mut Tensor<Vector<f32, O>>,
    batch: usize,
    row: usize,
    column: usize,
    #[comptime] fused: Fused,
) {
    let line = row_of::<O>(&*output, batch, row, output.shape(2));
    let quads = comptime![fused.columns() / (4 * fused.tile.across())];
    #[unroll]
    for quad in 0..quads {
        let at = column + comptime![4 * fused.tile.across() * quad];
        let mut result = activate(results[quad], fused.activation);
        if comptime![fused.gated] {
            result *= results[quad + quads];
        }
        #[comptime]
        if let ComptimeOption::Some(residual) = residual {
            result += read::<O>(residual, &row_of::<O>(residual, batch, row, line.count), at);
        }
        write::<O>(output, &line, at, result);
    }
}

/// Comparisons are used in place of `max` and `clamp`, which would hide a NaN.
#[cube]
fn activate(x: Quad, #[comptime] activation: Option<Activation>) -> Quad {
    let zero = Quad::new(0.0f32);
    let half = Quad::new(0.5f32);
    let one = Quad::new(1.0f32);
    match comptime![activation] {
        None => x,
        Some(Activation::Relu) => select_many(x.less_than(&zero), zero, x),
        Some(Activation::Tanh) => bounded_tanh(x),
        Some(Activation::Sigmoid) => one / (one + (zero - x).exp()),
        Some(Activation::Gelu) => half * x * (one + Quad::erf(x * Quad::new(FRAC_1_SQRT_2))),
        Some(Activation::GeluTanh) => {
            let cubic = x + Quad::new(0.044715f32) * x * x * x;
            half * x * (one + bounded_tanh(Quad::new(SQRT_2_OVER_PI) * cubic))
        }
    }
}

#[cube]
fn bounded_tanh(x: Quad) -> Quad {
    let high = Quad::new(TANH_LIMIT);
    let low = Quad::new(comptime![-TANH_LIMIT]);
    select_many(x.greater_than(&high), high, select_many(x.less_than(&low), low, x)).tanh()
}
