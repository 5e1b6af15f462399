//! Windows that treat each channel on its own: depthwise convolution and pooling.

use std::ops::Range;

use super::{Finish, Images, clamp};
use crate::simd::{Isa, Kernel, Simd};
use crate::work::Split;

/// Neighbouring windows that are computed together, and so share the loads of weights.
const TOGETHER: usize = 4;

/// What pooling makes of a window. Padding is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// NaN if any value is.
    Max,
    Sum,
}

/// Writes `[image, window row, window column, channel]`.
pub fn pool(isa: Isa, pooling: Pooling, images: Images<'_>, output: &mut [f32], split: Split) {
    match pooling {
        Pooling::Max => slide(isa, images, Largest, output, split),
        Pooling::Sum => slide(isa, images, Total, output, split),
    }
}

pub(super) fn convolve(isa: Isa, images: Images, weights: &[f32], finish: Finish, output: &mut [f32], split: Split) {
    assert_eq!(finish.scale.len(), images.channels);
    assert_eq!(weights.len(), images.axes[0].kernel * images.axes[1].kernel * images.channels);
    slide(isa, images, Weighted { weights, finish }, output, split);
}

/// Combines the taps of a window.
trait Combine: Copy + Send + Sync {
    const START: f32 = 0.0;

    /// The weights as `[tap, channel]`, and what follows the sum.
    #[inline(always)]
    fn filters(&self) -> Option<(&[f32], Finish<'_>)> {
        None
    }

    fn add_tap<S: Simd>(simd: S, total: S::Vector, value: S::Vector, weight: S::Vector) -> S::Vector;
}

#[derive(Clone, Copy)]
struct Largest;

impl Combine for Largest {
    const START: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn add_tap<S: Simd>(simd: S, total: S::Vector, value: S::Vector, _: S::Vector) -> S::Vector {
        // `max` keeps a NaN total. For a NaN value, `|value|` is not above -1, and the value is taken.
        simd.if_less(simd.splat(-1.0), simd.abs(value), simd.max(value, total), value)
    }
}

#[derive(Clone, Copy)]
struct Total;

impl Combine for Total {
    #[inline(always)]
    fn add_tap<S: Simd>(simd: S, total: S::Vector, value: S::Vector, _: S::Vector) -> S::Vector {
        simd.add(total, value)
    }
}

#[derive(Clone, Copy)]
struct Weighted<'a> {
    weights: &'a [f32],
    finish: Finish<'a>,
}

impl Combine for Weighted<'_> {
    #[inline(always)]
    fn filters(&self) -> Option<(&[f32], Finish<'_>)> {
        Some((self.weights, self.finish))
    }

    #[inline(always)]
    fn add_tap<S: Simd>(simd: S, total: S::Vector, value: S::Vector, weight: S::Vector) -> S::Vector {
        simd.mul_add(value, weight, total)
    }
}

fn slide<C: Combine>(isa: Isa, images: Images<'_>, combine: C, output: &mut [f32], split: Split) {
    images.count(output, images.channels);
    let [rows, columns] = images.axes;
    let column_taps: Vec<_> = (0..columns.windows).map(|window| columns.taps_inside(window)).collect();
    let length = columns.windows * images.channels;
    let lines = (output.len() / length).div_ceil(4 * split.parts());
    split.for_each(output.chunks_mut(lines * length).enumerate(), |(part, output)| {
        let mut taps = Vec::new();
        for (line, output) in (part * lines..).zip(output.chunks_exact_mut(length)) {
            let (image, row, place) = (line / rows.windows, line % rows.windows, line * length);
            isa.run(Line { images, combine, image, row, column_taps: &column_taps, taps: &mut taps, place, output });
        }
    });
}

/// One row of windows.
struct Line<'a, C> {
    images: Images<'a>,
    combine: C,
    image: usize,
    row: usize,
    column_taps: &'a [Range<usize>],
    /// For each tap of the current window that is not padding, where its values and its weights start. The values'
    /// place is what it would be for the first window of the row, and so may have wrapped below 0.
    taps: &'a mut Vec<[usize; 2]>,
    /// Where `output` starts in the whole result.
    place: usize,
    output: &'a mut [f32],
}

impl<C: Combine> Kernel for Line<'_, C> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let ([rows, columns], channels) = (self.images.axes, self.images.channels);
        let (row_taps, mut column) = (rows.taps_inside(self.row), 0);
        for alike in self.column_taps.chunk_by(|a, b| a == b) {
            self.taps.clear();
            for tap_row in row_taps.clone() {
                let source = self.image * rows.size + self.row * rows.stride + tap_row * rows.dilation - rows.padding;
                self.taps.extend(alike[0].clone().map(|tap| {
                    let pixel = (source * columns.size + tap * columns.dilation).wrapping_sub(columns.padding);
                    [pixel.wrapping_mul(channels), (tap_row * columns.kernel + tap) * channels]
                }));
            }
            let end = column + alike.len();
            while column < end {
                let (mut channel, together) = (0, alike.len() >= TOGETHER);
                if together {
                    // The last few windows are computed with some that are done already.
                    column = column.min(end - TOGETHER);
                    channel = self.tiles::<S, TOGETHER, 2>(simd, column, 0);
                    channel = self.tiles::<S, TOGETHER, 1>(simd, column, channel);
                }
                for _ in 0..if together { TOGETHER } else { 1 } {
                    if channel < channels {
                        let done = self.tiles::<S, 1, 4>(simd, column, channel);
                        let done = self.tiles::<S, 1, 1>(simd, column, done);
                        self.last_channels(simd, column, done);
                    }
                    column += 1;
                }
            }
        }
    }
}

impl<C: Combine> Line<'_, C> {
    /// Computes `WINDOWS` windows that all have the listed taps, from `channel` on for as long as `VECTORS` whole
    /// vectors are left. Returns the first channel that is not done.
    #[inline(always)]
    fn tiles<S: Simd, const WINDOWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        column: usize,
        mut channel: usize,
    ) -> usize {
        let (channels, filters) = (self.images.channels, self.combine.filters());
        let (step, values) = (self.images.axes[1].stride * channels, self.images.values.as_ptr());
        let output = self.output[column * channels..][..WINDOWS * channels].as_mut_ptr();
        let (place, zero) = (self.place + column * channels, simd.splat(0.0));
        while channel + VECTORS * S::LANES <= channels {
            let mut totals = [[simd.splat(C::START); VECTORS]; WINDOWS];
            // SAFETY: the listed taps of these windows are pixels of the images, and have weights. The callers checked
            // that scale and shift have a value for each channel, and the residual one for each output. The loop's
            // condition keeps each vector within its pixel.
            unsafe {
                for &[start, first_weight] in self.taps.iter() {
                    let pixel = values.add(start.wrapping_add(column * step) + channel);
                    for vector in 0..VECTORS {
                        let at = vector * S::LANES;
                        let weight = match filters {
                            Some((weights, _)) => simd.read(weights.as_ptr().add(first_weight + channel + at)),
                            None => zero,
                        };
                        for window in 0..WINDOWS {
                            let value = simd.read(pixel.add(window * step + at));
                            totals[window][vector] = C::add_tap(simd, totals[window][vector], value, weight);
                        }
                    }
                }
                for vector in 0..VECTORS {
                    for window in 0..WINDOWS {
                        let (at, mut total) = (channel + vector * S::LANES, totals[window][vector]);
                        if let Some((_, Finish { scale, shift, residual, bounds })) = filters {
                            total = simd.mul_add(
                                total,
                                simd.read(scale.as_ptr().add(at)),
                                simd.read(shift.as_ptr().add(at)),
                            );
                            if let Some(residual) = residual {
                                total =
                                    simd.add(total, simd.read(residual.as_ptr().add(place + window * channels + at)));
                            }
                            total = clamp(simd, total, bounds);
                        }
                        simd.write(output.add(window * channels + at), total);
                    }
                }
            }
            channel += VECTORS * S::LANES;
        }
        channel
    }

    /// The channels of one window from `channel` on, which are fewer than a vector.
    #[inline(always)]
    fn last_channels<S: Simd>(&mut self, simd: S, column: usize, channel: usize) {
        let (channels, filters) = (self.images.channels, self.combine.filters());
        if channel == channels {
            return;
        }
        let (offset, mut total) = (column * self.images.axes[1].stride * channels + channel, simd.splat(C::START));
        for &[start, first_weight] in self.taps.iter() {
            let weights = filters.map_or(&[][..], |(weights, _)| &weights[first_weight + channel..]);
            total = C::add_tap(
                simd,
                total,
                simd.load(&self.images.values[start.wrapping_add(offset)..]),
                simd.load(weights),
            );
        }
        if let Some((_, Finish { scale, shift, residual, bounds })) = filters {
            total = simd.mul_add(total, simd.load(&scale[channel..]), simd.load(&shift[channel..]));
            if let Some(residual) = residual {
                total = simd.add(total, simd.load(&residual[self.place + column * channels + channel..]));
            }
            total = clamp(simd, total, bounds);
        }
        simd.store(&mut self.output[column * channels..][channel..channels], total);
    }
}
