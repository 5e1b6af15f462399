//! The few shapes in which windows go to a GPU.

/// The most floats in a batch's largest tensor, at first: 64 MiB, half of what every adapter can bind.
pub(super) const BATCH_FLOATS: usize = 16 << 20;
/// A grid of work groups has at most 65,535 along one axis, and attention gives one to each head of each sequence.
const MAX_SEQUENCES: usize = 2048;
/// No model has more heads, or a feed-forward block that widens more.
const MAX_HEADS: usize = 16;
const MAX_WIDENING: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub sequences: usize,
    /// The graph's own tokens count too.
    pub tokens: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Buckets {
    /// The tables of position end here.
    pub longest: usize,
    pub dimension: usize,
}

impl Buckets {
    /// 4, 8, 12, 16, 24, 32, 48 and so on: multiples of a GPU's vector, and at most a third padding from 8 on.
    fn tokens(self, length: usize) -> usize {
        let power = length.next_power_of_two().max(4);
        let between = power / 4 * 3;
        (if power >= 16 && length <= between { between } else { power }).min(self.longest).max(length)
    }

    /// The floats in the largest tensor: the hidden units, or the scores.
    pub fn floats(self, Shape { sequences, tokens }: Shape) -> usize {
        sequences * tokens * (MAX_WIDENING * self.dimension).max(MAX_HEADS * tokens)
    }

    /// The shape for the next batch of `lengths`, which fall. Its spare places are for the shorter windows that follow.
    pub fn next(self, lengths: &[usize], budget: usize) -> Shape {
        let tokens = self.tokens(lengths[0]);
        let fitting = (budget / self.floats(Shape { sequences: 1, tokens })).clamp(1, MAX_SEQUENCES);
        let alike = lengths.partition_point(|&length| self.tokens(length) == tokens);
        Shape { sequences: alike.next_power_of_two().min(1 << fitting.ilog2()), tokens }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    const BOLT: Buckets = Buckets { longest: 129, dimension: 256 };

    #[test]
    fn lengths_fall_into_few_buckets_within_the_tables() {
        let mut buckets: Vec<usize> = (1..=129).map(|length| BOLT.tokens(length)).collect();
        assert!(buckets.iter().zip(1..).all(|(&bucket, length)| bucket >= length));
        buckets.dedup();
        assert_eq!(buckets, [4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 129]);
    }

    #[test]
    fn a_catalogue_takes_few_shapes_and_keeps_to_the_budget() {
        let lengths: Vec<usize> = (0..100_000).rev().map(|index| 2 + index * 128 / 100_000).collect();
        let (mut done, mut shapes, mut computed) = (0, HashSet::new(), 0);
        while done < lengths.len() {
            let shape = BOLT.next(&lengths[done..], BATCH_FLOATS);
            assert!(shape.tokens >= lengths[done] && BOLT.floats(shape) <= BATCH_FLOATS);
            (done, computed) = (done + shape.sequences, computed + shape.sequences * shape.tokens);
            shapes.insert(shape);
        }
        assert!(shapes.len() <= 22, "{} shapes", shapes.len());
        assert!(computed < lengths.iter().sum::<usize>() * 13 / 10);
    }

    #[test]
    fn one_sequence_goes_whatever_the_budget() {
        assert_eq!(BOLT.next(&[129, 129], 1), Shape { sequences: 1, tokens: 129 });
    }
}
