//! Convolution, pooling and recurrent layers.

use lcembed_kernels::{Finish, Images, Pooling, Recurrence, Sequences, Split, WindowAxis, pool};

use super::Kernels;
use crate::compute::Convolution;
use crate::tensor::Buffer;

/// The kernels want channels last. Their results are views with channels second, so one layer's is the next one's
/// input without a copy.
const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

impl Kernels<'_> {
    fn channels_last(&mut self, x: Buffer, [batch, channels]: [usize; 2], [rows, columns]: [usize; 2]) -> Buffer {
        let x = self.pool.reshape(x, &[batch, channels, rows, columns]);
        self.pool.dense(x.permuted(&CHANNELS_LAST))
    }

    /// Runs a kernel that makes `channels` for each window of `x`.
    fn slide(
        &mut self,
        x: Buffer,
        axes: [WindowAxis; 2],
        channels: usize,
        kernel: impl FnOnce(Images<'_>, &mut [f32]),
    ) -> Buffer {
        let [batch, own] = [x.shape()[0], x.shape()[1]];
        let x = self.channels_last(x, [batch, own], axes.map(|axis| axis.size));
        let mut output = self.pool.take(&[batch, axes[0].windows, axes[1].windows, channels]);
        kernel(Images { values: x.values(), channels: own, axes }, output.values_mut());
        self.pool.give(x);
        output.unpermuted(&CHANNELS_LAST)
    }

    pub(super) fn convolve(
        &mut self,
        layer: &Convolution,
        x: Buffer,
        residual: Option<Buffer>,
        split: Split,
    ) -> Buffer {
        let Convolution { filters, axes, scale, shift, bounds, .. } = layer;
        let outer = [x.shape()[0], scale.len()];
        let residual = residual.map(|residual| self.channels_last(residual, outer, axes.map(|axis| axis.windows)));
        let finish = Finish { scale, shift, residual: residual.as_ref().map(Buffer::values), bounds: *bounds };
        let output =
            self.slide(x, *axes, scale.len(), |images, output| filters.convolve(images, finish, output, split));
        residual.into_iter().for_each(|residual| self.pool.give(residual));
        output
    }

    pub(super) fn pool_windows(&mut self, pooling: Pooling, axes: [WindowAxis; 2], x: Buffer, split: Split) -> Buffer {
        let (isa, channels) = (self.isa, x.shape()[1]);
        self.slide(x, axes, channels, |images, output| pool(isa, pooling, images, output, split))
    }

    /// `operands` are the sequences and the first states. `shape` is `[time + states, sequence, width]`.
    pub(super) fn recur(
        &mut self,
        (layer, backwards): (&Recurrence, bool),
        operands: &mut Vec<Buffer>,
        lengths: Option<&[i64]>,
        shape: &[usize],
        split: Split,
    ) -> Buffer {
        let (x, mut output) = (self.pool.dense(operands.remove(0)), self.pool.take(shape));
        let states = output.values_mut().chunks_exact_mut(shape[1] * shape[2]).skip(x.shape()[0]);
        for (to, state) in states.zip(operands.iter()) {
            crate::tensor::strided::copy(state.shape(), &state.view(), to);
        }
        layer.run(Sequences { values: x.values(), count: shape[1], lengths, backwards }, output.values_mut(), split);
        self.pool.give(x);
        output
    }
}
