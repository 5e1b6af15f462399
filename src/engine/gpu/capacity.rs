//! The few shapes in which ragged batches go to a GPU. Kernels skip spare rows, so a shape is only a capacity.

use lcembed_backend::gpu::kernels::TILE;

/// The most bytes in a batch's largest tensor. That makes batches of 32,768 tokens for Chronos-Bolt tiny.
const MOST_BYTES: usize = 256 << 20;
/// No model has a feed-forward block, or queries, keys and values together, wider than this many embeddings.
const MOST_WIDENING: usize = 4;
/// The most arithmetic in a batch on an integrated adapter: about a tenth of a second on an Apple M2.
const MOST_INTEGRATED_FLOPS: usize = 50_000_000_000;

/// Both are powers of two, and whole tiles of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Capacity {
    pub sequences: usize,
    /// Without the graph's own. At least twice the sequences, by which layers tell the blocks of a batch apart.
    pub tokens: usize,
}

impl Capacity {
    pub const LEAST: Self = Self { sequences: TILE, tokens: 2 * TILE };

    /// The most tokens for which every tensor fits in `largest_buffer` bytes.
    pub fn most_tokens(dimension: usize, own_tokens: usize, largest_buffer: usize) -> usize {
        let rows = MOST_BYTES.min(largest_buffer) / (size_of::<f32>() * MOST_WIDENING * dimension);
        1 << (2 * rows / (2 + own_tokens)).max(Self::LEAST.tokens).ilog2()
    }

    /// The most tokens that an integrated adapter is given, whose work the system kills if it takes long.
    pub fn most_tokens_if_integrated(parameters: usize) -> usize {
        1 << (MOST_INTEGRATED_FLOPS / (2 * parameters.max(1))).max(Self::LEAST.tokens).ilog2()
    }

    /// How many of the windows with these `lengths` go in the next batch, and its capacity. One goes whatever its size.
    /// Room is left for a `witness` of so many tokens.
    pub fn next(lengths: impl Iterator<Item = usize>, witness: Option<usize>, most_tokens: usize) -> (usize, Self) {
        let (mut count, mut tokens, witnesses) = (0, witness.unwrap_or(0), usize::from(witness.is_some()));
        for length in lengths.take((most_tokens / 2 - witnesses).max(1)) {
            if count > 0 && tokens + length > most_tokens {
                break;
            }
            (count, tokens) = (count + 1, tokens + length);
        }
        let sequences = Self::LEAST.sequences.max(count + witnesses).next_power_of_two();
        (count, Self { sequences, tokens: tokens.next_power_of_two().max(2 * sequences) })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_catalogue_takes_few_capacities_and_fills_them() {
        let lengths: Vec<usize> = (0..100_000).rev().map(|index| 1 + index * 128 / 100_000).collect();
        let (mut done, mut capacities, mut batches) = (0, HashSet::new(), 0);
        while done < lengths.len() {
            let (count, capacity) = Capacity::next(lengths[done..].iter().copied(), Some(5), 32_768);
            assert!(count < capacity.sequences && 2 * capacity.sequences <= capacity.tokens);
            assert!(lengths[done..][..count].iter().sum::<usize>() + 5 <= capacity.tokens && capacity.tokens <= 32_768);
            (done, batches) = (done + count, batches + 1);
            capacities.insert(capacity);
        }
        assert!(capacities.len() <= 8, "{capacities:?}");
        assert!(batches <= lengths.iter().sum::<usize>().div_ceil(32_768) + 1);
    }

    #[test]
    fn an_integrated_adapter_gets_fewer_tokens_the_larger_the_model() {
        let most = [3_400_000, 85_000_000, 310_000_000].map(Capacity::most_tokens_if_integrated);
        assert_eq!(most, [4096, 256, 256]);
    }

    #[test]
    fn one_window_goes_whatever_the_limit() {
        assert_eq!(Capacity::next([700, 700].into_iter(), None, 256), (1, Capacity { sequences: 128, tokens: 1024 }));
    }

    #[test]
    fn windows_of_one_token_leave_room_for_the_graphs_own() {
        let largest_buffer = 128 << 20;
        let (_, capacity) =
            Capacity::next(std::iter::repeat(1), Some(3), Capacity::most_tokens(768, 2, largest_buffer));
        assert!((capacity.tokens + 2 * capacity.sequences) * 3072 * size_of::<f32>() <= largest_buffer);
    }
}
