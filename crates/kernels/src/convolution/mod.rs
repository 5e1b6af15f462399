//! Convolution and pooling over images that are `[image, row, column, channel]`. A series is an image of one row.

mod channelwise;
mod direct;
mod winograd;

use std::ops::Range;
use std::sync::OnceLock;

pub use channelwise::{Pooling, pool};
use winograd::Winograd;

use crate::matrix::Matrix;
use crate::packed::{Order, PackedMatrix};
use crate::simd::{Isa, Simd};
use crate::work::Split;

/// The windows along one axis of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowAxis {
    pub size: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the first position. That after the last follows from the number of windows.
    pub padding: usize,
    pub windows: usize,
}

impl WindowAxis {
    /// The rows of a series.
    pub const SINGLE: Self = Self { size: 1, kernel: 1, stride: 1, dilation: 1, padding: 0, windows: 1 };

    /// The position that one tap of a window reads, unless that is padding.
    #[inline(always)]
    pub fn position(&self, window: usize, tap: usize) -> Option<usize> {
        (window * self.stride + tap * self.dilation).checked_sub(self.padding).filter(|&position| position < self.size)
    }

    /// The taps of a window that are not padding.
    pub fn taps_inside(&self, window: usize) -> Range<usize> {
        let first_from = |edge: usize| edge.saturating_sub(window * self.stride).div_ceil(self.dilation);
        first_from(self.padding).min(self.kernel)..first_from(self.padding + self.size).min(self.kernel)
    }
}

/// Images, and the windows over their rows and columns.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub values: &'a [f32],
    pub channels: usize,
    pub axes: [WindowAxis; 2],
}

impl<'a> Images<'a> {
    /// The number of images, after checking that `output` has `channels` for each window of each.
    fn count(&self, output: &[f32], channels: usize) -> usize {
        let [rows, columns] = self.axes;
        let count = self.values.len() / (rows.size * columns.size * self.channels);
        assert_eq!(output.len(), count * rows.windows * columns.windows * channels);
        count
    }

    #[inline(always)]
    fn row(&self, image: usize, row: usize) -> &'a [f32] {
        let length = self.axes[1].size * self.channels;
        &self.values[(image * self.axes[0].size + row) * length..][..length]
    }
}

/// What follows a convolution: `clamp(sum · scale + shift + residual)`.
#[derive(Clone, Copy)]
pub struct Finish<'a> {
    /// One value for each filter, as has `shift`.
    pub scale: &'a [f32],
    pub shift: &'a [f32],
    /// Laid out as the output is.
    pub residual: Option<&'a [f32]>,
    /// The lower and the upper bound. NaN passes through them.
    pub bounds: [f32; 2],
}

#[inline(always)]
fn clamp<S: Simd>(simd: S, values: S::Vector, [low, high]: [f32; 2]) -> S::Vector {
    simd.min(simd.splat(high), simd.max(simd.splat(low), values))
}

enum Weights {
    /// `[tap, channel]`, for one filter on each channel.
    Depthwise(Vec<f32>),
    /// For each group, `[tap · channel, filter]`.
    Groups(Vec<PackedMatrix>),
}

/// The weights of a convolution, packed for one instruction set.
pub struct Filters {
    isa: Isa,
    count: usize,
    weights: Weights,
    /// Made when first used, since that depends on the size of the images.
    winograd: OnceLock<Winograd>,
}

impl Filters {
    /// `weights` is `[filter, channel of the group, tap]`, with none of these empty. Taps run row by row.
    pub fn new(isa: Isa, weights: &[f32], [count, channels, taps]: [usize; 3], groups: usize) -> Self {
        assert!(weights.len() == count * channels * taps && count.is_multiple_of(groups));
        let by_tap = |values: &[f32]| {
            (0..taps).flat_map(|tap| values[tap..].iter().step_by(taps)).copied().collect::<Vec<f32>>()
        };
        let weights = if channels == 1 && groups == count {
            Weights::Depthwise(by_tap(weights))
        } else {
            let pack = |group: &[f32]| {
                let filters: Vec<f32> = group.chunks_exact(channels * taps).flat_map(by_tap).collect();
                PackedMatrix::new(isa, Matrix::new(&filters, channels * taps), Order::OutputMajor, None)
            };
            Weights::Groups(weights.chunks_exact(weights.len() / groups).map(pack).collect())
        };
        Self { isa, count, weights, winograd: OnceLock::new() }
    }

    /// Writes `[image, window row, window column, filter]`. The method depends on the size of one image and never on
    /// their number, so neither do the bits of a finite result.
    pub fn convolve(&self, images: Images<'_>, finish: Finish<'_>, output: &mut [f32], split: Split) {
        images.count(output, self.count);
        assert!(finish.scale.len() == self.count && finish.shift.len() == self.count);
        assert!(finish.residual.is_none_or(|residual| residual.len() == output.len()));
        match &self.weights {
            Weights::Depthwise(weights) => channelwise::convolve(self.isa, images, weights, finish, output, split),
            Weights::Groups(groups) => match &groups[..] {
                [filters] if Winograd::suits(self.isa, images, self.count) => {
                    let winograd = self.winograd.get_or_init(|| Winograd::new(filters, images));
                    winograd.convolve(images, finish, output, split);
                }
                _ => direct::convolve(groups, images, finish, output, split),
            },
        }
    }
}
