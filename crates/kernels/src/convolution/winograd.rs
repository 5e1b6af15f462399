//! Winograd's F(4, 3), after Lavin and Gray (2016, arXiv:1509.09308): four windows of three taps take six
//! multiplications. In an image it applies along both axes. In a series, a longer kernel is cut into pieces of three
//! taps, which then count as further channels.

use super::{Finish, Images, WindowAxis};
use crate::buffer::{LINE, Scratch};
use crate::matrix::{Matrix, MatrixMut};
use crate::packed::{Order, PackedMatrix};
use crate::product::Epilogue;
use crate::reduce::{Reduction, reduce};
use crate::simd::{Isa, Kernel, MAX_LANES, Simd};
use crate::work::Split;

/// Along one axis: the windows of a tile, the taps of a piece, and the points of the transform.
const TILE: usize = 4;
const TAPS: usize = 3;
const POINTS: usize = 6;
/// With fewer tiles in an image, reading the larger weights costs more than the multiplications saved.
const FEWEST_TILES: usize = 9;
/// About this many tiles are transformed and multiplied together.
const BLOCK_TILES: usize = 48;

const FILTER_TRANSFORM: [[f64; TAPS]; POINTS] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];

#[inline(always)]
fn transform_input<S: Simd>(simd: S, x: [S::Vector; POINTS]) -> [S::Vector; POINTS] {
    let (four, minus_four, minus_five) = (simd.splat(4.0), simd.splat(-4.0), simd.splat(-5.0));
    let (even, odd) = (simd.mul_add(x[2], minus_four, x[4]), simd.mul_add(x[1], minus_four, x[3]));
    let (far_even, far_odd) = (simd.sub(x[4], x[2]), simd.sub(x[3], x[1]));
    [
        simd.mul_add(x[0], four, simd.mul_add(x[2], minus_five, x[4])),
        simd.add(even, odd),
        simd.sub(even, odd),
        simd.mul_add(far_odd, simd.splat(2.0), far_even),
        simd.mul_add(far_odd, simd.splat(-2.0), far_even),
        simd.mul_add(x[1], four, simd.mul_add(x[3], minus_five, x[5])),
    ]
}

#[inline(always)]
fn transform_output<S: Simd>(simd: S, m: [S::Vector; POINTS]) -> [S::Vector; TILE] {
    let (even, odd) = (simd.add(m[1], m[2]), simd.sub(m[1], m[2]));
    let (far_even, far_odd) = (simd.add(m[3], m[4]), simd.sub(m[3], m[4]));
    [
        simd.add(simd.add(m[0], even), far_even),
        simd.mul_add(far_odd, simd.splat(2.0), odd),
        simd.mul_add(far_even, simd.splat(4.0), even),
        simd.add(simd.mul_add(far_odd, simd.splat(8.0), odd), m[5]),
    ]
}

/// For each point of the transform, a matrix of `[piece · channel, filter]`.
pub(super) struct Winograd(Vec<PackedMatrix>);

/// Tiles side by side, whose results are one run of the output.
struct Strip<'a> {
    image: usize,
    /// The row and the column of its first window.
    corner: [usize; 2],
    /// Its columns of windows.
    width: usize,
    /// Where `output` starts in the whole result.
    place: usize,
    output: &'a mut [f32],
}

impl Winograd {
    pub(super) fn suits(isa: Isa, images: Images<'_>, filters: usize) -> bool {
        let [rows, columns] = images.axes;
        let fits = |axis: &WindowAxis| axis.stride == 1 && axis.dilation == 1;
        let is_series = rows == WindowAxis::SINGLE && columns.kernel >= TAPS && columns.kernel != TAPS + 1;
        (is_series || rows.kernel == TAPS && columns.kernel == TAPS)
            && images.axes.iter().all(fits)
            && images.channels.is_multiple_of(MAX_LANES)
            && filters.is_multiple_of(MAX_LANES)
            && rows.windows.div_ceil(TILE) * columns.windows.div_ceil(TILE) >= FEWEST_TILES
            && is_finite(isa, images.values)
    }

    /// `filters` is `[tap · channel, filter]`.
    pub(super) fn new(filters: &PackedMatrix, images: Images<'_>) -> Self {
        let ([rows, columns], channels, count) = (images.axes, images.channels, filters.outputs);
        let (weights, piece_length) = (filters.unpacked(), channels * count);
        let row_transform = if rows.kernel == 1 { &[[1.0, 0.0, 0.0]][..] } else { &FILTER_TRANSFORM };
        let at_point = |down: &[f64; TAPS], across: &[f64; TAPS]| {
            let mut sums = vec![0.0; columns.kernel.div_ceil(TAPS) * piece_length];
            for (tap, weights) in weights.chunks_exact(piece_length).enumerate() {
                let (row, column) = (tap / columns.kernel, tap % columns.kernel);
                let (factor, piece) = (down[row] * across[column % TAPS], &mut sums[column / TAPS * piece_length..]);
                piece.iter_mut().zip(weights).for_each(|(sum, &weight)| *sum += factor * f64::from(weight));
            }
            let sums: Vec<f32> = sums.into_iter().map(|sum: f64| sum as f32).collect();
            PackedMatrix::new(filters.isa, Matrix::new(&sums, count), Order::InputMajor, None)
        };
        let points = row_transform.iter().flat_map(|down| FILTER_TRANSFORM.iter().map(move |across| (down, across)));
        Self(points.map(|(down, across)| at_point(down, across)).collect())
    }

    pub(super) fn convolve(&self, images: Images<'_>, finish: Finish<'_>, output: &mut [f32], split: Split) {
        let ([rows, columns], filters) = (images.axes, self.0[0].outputs);
        let width = if rows.kernel == 1 { columns.windows.min(TILE * BLOCK_TILES) } else { columns.windows };
        let (image_length, strip_length) = (rows.windows * columns.windows * filters, width * filters);
        let strip_length = strip_length * if rows.kernel == 1 { 1 } else { TILE };
        let mut strips = Vec::new();
        for (image, output) in output.chunks_exact_mut(image_length).enumerate() {
            for (index, output) in output.chunks_mut(strip_length).enumerate() {
                let (corner, width) = match rows.kernel {
                    1 => ([0, index * width], output.len() / filters),
                    _ => ([index * TILE, 0], width),
                };
                strips.push(Strip { image, corner, width, place: image * image_length + index * strip_length, output });
            }
        }
        // Small weights stay in cache, and then so can smaller blocks.
        let tiles = if self.0.len() * self.0[0].weights.len() <= 1 << 18 { BLOCK_TILES / 2 } else { BLOCK_TILES };
        let together = tiles.div_ceil(width.div_ceil(TILE));
        let shares_blocks = strips.len().div_ceil(together) >= 3 * split.parts();
        let (outer, inner) = if shares_blocks { (split, Split::No) } else { (Split::No, split) };
        outer.for_each(strips.chunks_mut(together), |strips| self.block(images, finish, strips, inner));
    }

    fn block(&self, images: Images<'_>, finish: Finish<'_>, strips: &mut [Strip<'_>], split: Split) {
        let (isa, depth, filters) = (self.0[0].isa, self.0[0].inputs, self.0[0].outputs);
        let counts: Vec<usize> = strips.iter().map(|strip| strip.width.div_ceil(TILE)).collect();
        // A tile is one row of `[point, channel]`. An odd number of cache lines keeps rows out of each other's sets.
        let (tiles, [input_stride, sum_stride]) =
            (counts.iter().sum::<usize>(), [depth, filters].map(|width| (self.0.len() * width) | LINE));
        let mut scratch = Scratch::new(tiles * (input_stride + sum_stride) + images.channels);
        let (zeros, rest) = scratch.split_at_mut(images.channels);
        let (inputs, sums) = rest.split_at_mut(tiles * input_stride);
        zeros.fill(0.0);

        let zeros = &*zeros;
        split.for_each(strips.iter().zip(cut(inputs, &counts, input_stride)), |(strip, output)| {
            let (image, corner) = (strip.image, strip.corner);
            isa.run(TransformInputs { images, image, corner, zeros, depth, stride: input_stride, output });
        });
        let points = MatrixMut::strided(sums, tiles, self.0.len() * filters, sum_stride).into_blocks(tiles, filters);
        split.for_each(self.0.iter().zip(points).enumerate(), |(point, (weights, (_, sums)))| {
            let inputs = Matrix::strided(&inputs[point * depth..], tiles, depth, input_stride);
            weights.multiply(inputs, sums, Epilogue::Store, Split::No);
        });
        split.for_each(strips.iter_mut().zip(cut(sums, &counts, sum_stride)), |(strip, sums)| {
            isa.run(TransformSums { is_series: self.0.len() == POINTS, sums, stride: sum_stride, finish, strip });
        });
    }
}

/// The transform would spread NaN or an infinity over its whole tile. A sum is finite only if all its terms are.
fn is_finite(isa: Isa, values: &[f32]) -> bool {
    let mut sum = [0.0];
    reduce(isa, Reduction::Sum, values, [values.len(), 1], &mut sum);
    sum[0].is_finite()
}

/// Consecutive parts of `values`, with these numbers of rows.
fn cut<'a>(mut values: &'a mut [f32], rows: &'a [usize], stride: usize) -> impl Iterator<Item = &'a mut [f32]> {
    rows.iter().filter_map(move |rows| values.split_off_mut(..rows * stride))
}

struct TransformInputs<'a> {
    images: Images<'a>,
    image: usize,
    corner: [usize; 2],
    /// A pixel of padding.
    zeros: &'a [f32],
    depth: usize,
    stride: usize,
    output: &'a mut [f32],
}

impl Kernel for TransformInputs<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        if self.images.axes[0].kernel == 1 { self.tiles::<S, 1>(simd) } else { self.tiles::<S, POINTS>(simd) }
    }
}

impl TransformInputs<'_> {
    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize>(self, simd: S) {
        let Self { images, image, corner, zeros, depth, stride, output } = self;
        let ([rows, columns], channels) = (images.axes, images.channels);
        assert!(channels.is_multiple_of(S::LANES) && zeros.len() == channels && ROWS * POINTS * depth <= stride);
        for (tile, output) in output.chunks_exact_mut(stride).enumerate() {
            for piece in 0..depth / channels {
                let mut pixels = [[zeros.as_ptr(); POINTS]; ROWS];
                for row in 0..ROWS {
                    let Some(source) = rows.position(corner[0], row) else { continue };
                    for column in 0..POINTS {
                        if let Some(at) = columns.position(corner[1] + tile * TILE, piece * TAPS + column) {
                            pixels[row][column] = images.row(image, source)[at * channels..][..channels].as_ptr();
                        }
                    }
                }
                for channel in (0..channels).step_by(S::LANES) {
                    let mut values = [[simd.splat(0.0); POINTS]; POINTS];
                    for row in 0..ROWS {
                        for column in 0..POINTS {
                            // SAFETY: each pixel has `channels` values, which are whole vectors.
                            values[row][column] = unsafe { simd.read(pixels[row][column].add(channel)) };
                        }
                        values[row] = transform_input(simd, values[row]);
                    }
                    for column in 0..POINTS {
                        let down = column_of::<S, POINTS>(&values, column);
                        let down = if ROWS == 1 { down } else { transform_input(simd, down) };
                        for row in 0..ROWS {
                            let at = (row * POINTS + column) * depth + piece * channels + channel;
                            // SAFETY: as asserted, a tile's row of the output has `depth` values for each point.
                            unsafe { simd.write(output.as_mut_ptr().add(at), down[row]) };
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn column_of<S: Simd, const WIDTH: usize>(rows: &[[S::Vector; WIDTH]; POINTS], at: usize) -> [S::Vector; POINTS] {
    [rows[0][at], rows[1][at], rows[2][at], rows[3][at], rows[4][at], rows[5][at]]
}

struct TransformSums<'a, 'b> {
    is_series: bool,
    sums: &'a [f32],
    stride: usize,
    finish: Finish<'a>,
    strip: &'a mut Strip<'b>,
}

impl Kernel for TransformSums<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        if self.is_series { self.tiles::<S, 1>(simd) } else { self.tiles::<S, POINTS>(simd) }
    }
}

impl TransformSums<'_, '_> {
    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize>(self, simd: S) {
        let Self { sums, stride, finish, strip: Strip { width, place, output, .. }, .. } = self;
        let (filters, width, length) = (finish.scale.len(), *width, output.len());
        let height = length / (width * filters);
        let residual = finish.residual.map(|all| all[*place..][..length].as_ptr());
        assert!(filters.is_multiple_of(S::LANES) && ROWS * POINTS * filters <= stride);
        for (tile, sums) in sums.chunks_exact(stride).enumerate() {
            for filter in (0..filters).step_by(S::LANES) {
                let mut across = [[simd.splat(0.0); TILE]; POINTS];
                for row in 0..ROWS {
                    let mut values = [simd.splat(0.0); POINTS];
                    for column in 0..POINTS {
                        // SAFETY: as asserted, a tile's row of the sums has whole vectors of filters for each point.
                        values[column] =
                            unsafe { simd.read(sums.as_ptr().add((row * POINTS + column) * filters + filter)) };
                    }
                    across[row] = transform_output(simd, values);
                }
                let (scale, shift) = (simd.load(&finish.scale[filter..]), simd.load(&finish.shift[filter..]));
                for column in 0..TILE {
                    let down = column_of::<S, TILE>(&across, column);
                    let down = if ROWS == 1 { [down[0]; TILE] } else { transform_output(simd, down) };
                    for row in 0..TILE.min(ROWS) {
                        if row < height && tile * TILE + column < width {
                            let at = (row * width + tile * TILE + column) * filters + filter;
                            let mut values = simd.mul_add(down[row], scale, shift);
                            // SAFETY: the window was just checked to lie in the strip, whose length the residual has.
                            unsafe {
                                if let Some(residual) = residual {
                                    values = simd.add(values, simd.read(residual.add(at)));
                                }
                                simd.write(output.as_mut_ptr().add(at), super::clamp(simd, values, finish.bounds));
                            }
                        }
                    }
                }
            }
        }
    }
}
