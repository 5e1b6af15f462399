//! Layer norm and RMS norm, where no product follows that could take them in. Sixteen threads share a row.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::quads::{Quad, read, read_or, row_of, total, write};

pub const THREADS: usize = 256;
pub const ROW_THREADS: usize = 16;
/// The floats that a row's threads take at a time.
const STEP: usize = 4 * ROW_THREADS;

#[cube(launch_unchecked)]
pub fn norm<N: Size>(
    x: &Tensor<Vector<f32, N>>,
    gain: &Tensor<Vector<f32, N>>,
    bias: ComptimeOption<&Tensor<Vector<f32, N>>>,
    output: &mut Tensor<Vector<f32, N>>,
    epsilon: f32,
    #[comptime] centres: bool,
) {
    let width = x.shape(2);
    let index = (CUBE_POS * THREADS + UNIT_POS as usize) / ROW_THREADS;
    let batch = index / x.shape(1);
    let row = index % x.shape(1);
    // Threads past the last row get an empty one, as they must still come to the barriers.
    let count = select(batch < x.shape(0), width, 0);
    let line = row_of::<N>(x, batch, row, count);
    let first = UNIT_POS as usize % ROW_THREADS * 4;
    let steps = width.div_ceil(STEP);

    let mut mean = 0.0f32;
    if centres {
        let mut sum = Quad::new(0.0f32);
        for step in 0..steps {
            sum += read::<N>(x, &line, step * STEP + first);
        }
        mean = sum_over_row(total(sum)) / f32::cast_from(width);
    }
    let mut squares = Quad::new(0.0f32);
    for step in 0..steps {
        let centred = read_or::<N>(x, &line, step * STEP + first, mean) - Quad::new(mean);
        squares = fma(centred, centred, squares);
    }
    let scale = 1.0f32 / (sum_over_row(total(squares)) / f32::cast_from(width) + epsilon).sqrt();

    let output_line = row_of::<N>(&*output, batch, row, count);
    for step in 0..steps {
        let at = step * STEP + first;
        let standard = (read::<N>(x, &line, at) - Quad::new(mean)) * Quad::new(scale);
        let mut result = standard * read::<N>(gain, &row_of::<N>(gain, 0, 0, width), at);
        #[comptime]
        if let ComptimeOption::Some(bias) = bias {
            result += read::<N>(bias, &row_of::<N>(bias, 0, 0, width), at);
        }
        write::<N>(output, &output_line, at, result);
    }
}

#[cube]
fn sum_over_row(own: f32) -> f32 {
    let mut partial_sums = Shared::<[f32]>::new_slice(THREADS);
    partial_sums[UNIT_POS as usize] = own;
    sync_cube();
    let first = UNIT_POS as usize / ROW_THREADS * ROW_THREADS;
    let mut sum = 0.0f32;
    for thread in 0..ROW_THREADS {
        sum += partial_sums[first + thread];
    }
    // The next call may be given the same shared memory.
    sync_cube();
    sum
}
