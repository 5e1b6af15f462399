//! Sines and cosines. WGSL and Vulkan promise the built-in ones only to 2⁻¹¹, which would move an embedding by 1e-3.

use std::f32::consts::FRAC_1_PI;

use burn_cubecl::cubecl;
use cubecl::prelude::*;
use lcembed_kernels::{PI_PIECES, SINE_SERIES};

use super::quads::{Line, Quad, read, row_of, write};

pub const THREADS: usize = 256;

/// The sine of `angles` plus π times `shifts`, which are 0 or 0.5.
#[cube]
#[allow(clippy::needless_range_loop, reason = "a kernel has no iterators")]
fn wave(angles: Quad, shifts: Quad) -> Quad {
    let half_turns = fma(angles, Quad::new(FRAC_1_PI), shifts).round();
    // An explicit `fma` keeps a compiler from fusing the product that made the angle, which the published graphs round.
    let mut rest = angles;
    #[unroll]
    for piece in 0..3usize {
        rest = fma(shifts - half_turns, Quad::new(comptime![PI_PIECES[piece]]), rest);
    }
    let mut series = Quad::new(comptime![SINE_SERIES[5]]);
    #[unroll]
    for term in 0..5usize {
        series = fma(series, rest * rest, Quad::new(comptime![SINE_SERIES[4 - term]]));
    }
    let odd = half_turns - Quad::new(2.0f32) * (half_turns * Quad::new(0.5f32)).floor();
    (Quad::new(1.0f32) - Quad::new(2.0f32) * odd) * rest * series
}

/// A thread has one quad of `angles`, which has one axis.
#[cube(launch_unchecked)]
pub fn waves<N: Size>(angles: &Tensor<Vector<f32, N>>, output: &mut Tensor<Vector<f32, N>>, shift: f32) {
    let (at, count) = (4 * ABSOLUTE_POS, angles.shape(0));
    let start = 0usize.runtime();
    let quad = read::<N>(angles, &Line { start, step: angles.stride(0), count }, at);
    let line = Line { start, step: output.stride(0), count };
    write::<N>(output, &line, at, wave(quad, Quad::new(shift)));
}

/// The sinusoidal encoding of time. A thread has one quad of channels of one token.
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
    let angles = Quad::new(times[row * times.stride(1)]) * read::<N>(rates, &row_of::<N>(rates, 0, 0, width), at);
    let mut shifts = Quad::new(0.0f32);
    shifts.insert(1usize, 0.5f32);
    shifts.insert(3usize, 0.5f32);
    let line = row_of::<N>(&*output, 0, row, width);
    write::<N>(output, &line, at, read::<N>(x, &row_of::<N>(x, 0, row, width), at) + wave(angles, shifts));
}
