//! One ragged batch: packed on the host, run and pooled on the device. [`Layout`] describes its rows.

use std::ops::Range;

use burn::tensor::{Tensor, TensorData};
use lcembed_backend::gpu::kernels::{Kernels, Pool, Ragged};

use super::capacity::Capacity;
use crate::engine::graphs::Generated;
use crate::engine::module::{MAX_OF_NOTHING, pool};
use crate::families::Tokens;
use crate::layers::Layout;
use crate::{Model, Pooling};

#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub model: Model,
    pub pooling: Pooling,
    pub capacity: Capacity,
    /// Whether attention shares its keys.
    pub is_long: bool,
    /// For any of the windows, or any witness.
    pub has_far_times: bool,
    pub windows: &'a [&'a Tokens],
    /// A last window, whose embedding is known.
    pub witness: Option<&'a Tokens>,
}

impl<'a> Batch<'a> {
    /// All that tells one model's computations apart.
    pub fn key(self) -> [usize; 5] {
        let Self { capacity, pooling, is_long, has_far_times, .. } = self;
        [capacity.sequences, capacity.tokens, pooling as usize, is_long.into(), has_far_times.into()]
    }

    fn all_windows(self) -> impl Iterator<Item = &'a Tokens> {
        self.windows.iter().copied().chain(self.witness)
    }

    /// The features of a token.
    fn width(self) -> usize {
        self.windows[0].features.len() / self.windows[0].len()
    }

    /// The rows for the curves' tokens, between the blocks of the graph's own.
    fn token_rows(self) -> Range<usize> {
        let first = self.model.facts().own_tokens[0] * self.capacity.sequences;
        first..first + self.capacity.tokens
    }

    fn rows(self) -> usize {
        self.token_rows().end + self.model.facts().own_tokens[1] * self.capacity.sequences
    }

    /// The rows of each window's tokens.
    fn runs(self) -> impl Iterator<Item = Range<usize>> {
        self.all_windows().scan(self.token_rows().start, |end, window| {
            *end += window.len();
            Some(*end - window.len()..*end)
        })
    }

    /// The sizes of the features, the keys' biases, the ragged table, the flags of the pooled rows, and the runs.
    fn sections(self) -> [usize; 5] {
        let (Capacity { sequences, tokens }, rows) = (self.capacity, self.rows());
        [tokens * self.width(), rows, Ragged::LINES * rows, self.token_rows().end, 2 * sequences]
    }

    /// All sections in one buffer, and so one copy.
    pub fn pack(self) -> TensorData {
        let mut packed = vec![0.0; self.sections().iter().sum()];
        let mut rest = &mut packed[..];
        let [features, biases, table, pooled, runs] =
            self.sections().map(|size| rest.split_off_mut(..size).expect("the buffer is as long as its sections"));
        let (sequences, token_rows, width) = (self.capacity.sequences, self.token_rows(), self.width());
        for (index, (window, run)) in self.all_windows().zip(self.runs()).enumerate() {
            features[(run.start - token_rows.start) * width..][..run.len() * width].copy_from_slice(&window.features);
            biases[run.clone()].copy_from_slice(&window.key_bias);
            pooled[run.clone()].iter_mut().zip(&window.pooled).for_each(|(flag, &pooled)| *flag = f32::from(pooled));
            runs[index] = run.start as f32;
            runs[sequences + index] = run.end as f32;
        }
        let rows_of_sequences = self.runs().enumerate().map(|(index, run)| {
            let before = (index..token_rows.start).step_by(sequences);
            let after = (token_rows.end + index..self.rows()).step_by(sequences);
            before.chain(run).chain(after)
        });
        Ragged::write(table, self.is_long, rows_of_sequences);
        let length = packed.len();
        TensorData::new(packed, [length])
    }

    /// The embeddings, or for `sequence` the rows up to the last of the curves' block.
    pub fn run(self, module: &dyn Generated, kernels: &dyn Kernels, packed: Tensor<1>) -> Tensor<3> {
        let mut end = 0;
        let [features, biases, table, pooled, runs] = self.sections().map(|size| {
            end += size;
            packed.clone().narrow(0, end - size, size)
        });
        let (Capacity { sequences, tokens }, token_rows) = (self.capacity, self.token_rows());
        let (features, mask) = (features.reshape([1, tokens, self.width()]), biases.reshape([1, 1, 1, self.rows()]));
        let wanted = if self.pooling == Pooling::Token { sequences } else { token_rows.end };
        let own_rows = if self.rows() > tokens { sequences } else { 1 };
        let (ragged, has_far_times) = (Ragged::new(table, self.is_long), self.has_far_times);
        let layout = Layout { own_rows, tokens, first_token: token_rows.start, ragged, has_far_times };
        let rows = layout.during(|| module.run(features, mask, wanted));
        if matches!(self.pooling, Pooling::Token | Pooling::Sequence) {
            return rows;
        }
        let floor = (self.pooling == Pooling::Max).then_some(MAX_OF_NOTHING);
        kernels.pool(Pool { rows, runs: runs.reshape([2, sequences]), pooled, floor }).unsqueeze()
    }

    /// The embedding of each window and of the witness, from the output of [`run`](Self::run).
    pub fn unpack(self, output: &[f32]) -> impl Iterator<Item = Vec<f32>> {
        let dimension = self.model.dimension();
        self.all_windows().zip(self.runs()).enumerate().map(move |(index, (window, run))| match self.pooling {
            Pooling::Sequence => pool(window, &output[run.start * dimension..], dimension, self.pooling),
            _ => output[index * dimension..][..dimension].to_vec(),
        })
    }
}
