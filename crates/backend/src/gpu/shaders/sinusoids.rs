//! The sinusoidal encoding of time. A thread has one quad of channels of one token.

use std::f32::consts::TAU;

use burn_cubecl::cubecl;
use cubecl::prelude::*;

use super::quads::{Quad, read, row_of, write};
use crate::gpu::kernels::TURN_PIECES;

pub const THREADS: usize = 256;

#[cube(launch_unchecked)]
pub fn sinusoids<N: Size>(
    x: &Tensor<Vector<f32, N>>,
    times: &Tensor<f32>,
    rates: &Tensor<Vector<f32, N>>,
    output: &mut Tensor<Vector<f32, N>>,
) {
    let width = x.shape(2);
    let row = ABSOLUTE_POS / width.div_ceil(4);
    let at = ABSOLUTE_POS % width.div_ceil(4) * 4;
    if row >= x.shape(1) {
        terminate!();
    }
    let mut angles = Quad::new(times[row * times.stride(1)]) * read::<N>(rates, &row_of::<N>(rates, 0, 0, width), at);
    // An explicit `fma` keeps a compiler from fusing the product above instead, which the published graphs round.
    let turns = (angles / Quad::new(TAU)).round();
    angles = fma(turns, Quad::new(comptime![-TURN_PIECES[0]]), angles);
    angles = fma(turns, Quad::new(comptime![-TURN_PIECES[1]]), angles);
    angles = fma(turns, Quad::new(comptime![-TURN_PIECES[2]]), angles);
    let mut waves = Quad::new(0.0f32);
    #[unroll]
    for pair in 0..2usize {
        waves.insert(2 * pair, angles.extract(2 * pair).sin());
        waves.insert(2 * pair + 1, angles.extract(2 * pair + 1).cos());
    }
    let line = row_of::<N>(&*output, 0, row, width);
    write::<N>(output, &line, at, read::<N>(x, &row_of::<N>(x, 0, row, width), at) + waves);
}
