//! The mean or the maximum over each sequence's rows. A thread has one channel of one sequence.

use burn_cubecl::cubecl;
use cubecl::prelude::*;

pub const THREADS: usize = 256;

#[cube(launch_unchecked)]
pub fn pool(
    rows: &Tensor<f32>,
    runs: &Tensor<f32>,
    pooled: &Tensor<f32>,
    output: &mut Tensor<f32>,
    start: f32,
    #[comptime] maximum: bool,
) {
    let sequence = ABSOLUTE_POS / rows.shape(2);
    let channel = ABSOLUTE_POS % rows.shape(2);
    if sequence >= runs.shape(1) {
        terminate!();
    }
    let first = usize::cast_from(runs[sequence * runs.stride(1)]);
    let end = min(usize::cast_from(runs[runs.stride(0) + sequence * runs.stride(1)]), rows.shape(1));

    let mut result = start;
    let mut count = 0.0f32;
    for row in first..end {
        if pooled[row * pooled.stride(0)] != 0.0f32 {
            let value = rows[row * rows.stride(1) + channel * rows.stride(2)];
            if maximum {
                result = select(value > result || value.is_nan(), value, result);
            } else {
                result += value;
                count += 1.0f32;
            }
        }
    }
    output[ABSOLUTE_POS] = result / max(count, 1.0f32);
}
