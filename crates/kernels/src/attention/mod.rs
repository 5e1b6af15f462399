//! Scores, softmax and the weighted sum of values, without leaving the cache.

mod long;
mod short;

use std::ops::Range;

use crate::int16::Int16Isa;
use crate::matrix::{Matrix, MatrixMut};
use crate::simd::Isa;
use crate::work::{Split, count_multiply_adds};

/// Up to this many keys, lanes are better filled with heads than with keys.
const FEW_KEYS: usize = 8;
/// From this many keys on, 16-bit products repay the rounding of their factors.
const MANY_KEYS: usize = 224;

/// Values added to the scores. Those of one query lie side by side, one per key.
#[derive(Clone, Copy)]
pub struct ScoreBias<'a> {
    pub values: &'a [f32],
    /// The steps to the next sequence, head and query; 0 to repeat.
    pub strides: [usize; 3],
}

/// Multi-head attention over sequences of equal length. Each matrix has one row per token, sequence after sequence,
/// and its heads side by side.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub sequences: usize,
    pub heads: usize,
    pub scale: f32,
    pub queries: Matrix<'a>,
    pub keys: Matrix<'a>,
    pub values: Matrix<'a>,
    pub biases: &'a [ScoreBias<'a>],
}

impl Attention<'_> {
    /// Writes one row per query. There must be at least one key.
    pub fn apply(self, isa: Isa, output: MatrixMut<'_>, split: Split) {
        self.apply_with(isa, None, output, split);
    }

    /// The same, with the two products in 16 bits if `int16` is given and the sequences are long.
    pub fn apply_with(self, isa: Isa, int16: Option<Int16Isa>, output: MatrixMut<'_>, split: Split) {
        let Self { sequences, heads, queries, keys, values, .. } = self;
        assert!(queries.rows == output.rows && values.columns == output.columns);
        assert!(keys.rows == values.rows && keys.columns == queries.columns);
        if output.rows == 0 || output.columns == 0 {
            return;
        }
        assert!(keys.rows > 0 && keys.rows.is_multiple_of(sequences) && queries.rows.is_multiple_of(sequences));
        assert!(keys.columns > 0 && keys.columns.is_multiple_of(heads) && values.columns.is_multiple_of(heads));
        count_multiply_adds(queries.rows * (keys.rows / sequences) * (keys.columns + values.columns));

        let (rows, columns) = (queries.rows / sequences, values.columns / heads);
        let part = if split.parts() == 1 { [output.rows, output.columns] } else { [rows, columns] };
        split.for_each(output.into_blocks(part[0], part[1]), |([top, left], output)| {
            let heads = Heads { all: &self, first_sequence: top / rows, first_head: left / columns, output };
            match keys.rows / sequences {
                ..=FEW_KEYS => isa.run(short::Short(heads)),
                keys => isa.run(long::Long { heads, int16: int16.filter(|_| keys >= MANY_KEYS) }),
            }
        });
    }
}

/// The sequences and heads that `output` covers.
struct Heads<'a> {
    all: &'a Attention<'a>,
    first_sequence: usize,
    first_head: usize,
    output: MatrixMut<'a>,
}

/// The sizes of one head of one sequence.
#[derive(Clone, Copy)]
struct Sizes {
    queries: usize,
    keys: usize,
    key_width: usize,
    value_width: usize,
}

/// One head of one sequence.
#[derive(Clone, Copy)]
struct Head<'a> {
    queries: Matrix<'a>,
    keys: Matrix<'a>,
    values: Matrix<'a>,
    /// Its sequence and head, among all.
    place: [usize; 2],
}

fn span(index: usize, size: usize) -> Range<usize> {
    index * size..(index + 1) * size
}

impl<'a> Heads<'a> {
    #[inline(always)]
    fn sizes(&self) -> Sizes {
        let Attention { sequences, heads, queries, keys, values, .. } = *self.all;
        let (key_width, value_width) = (keys.columns / heads, values.columns / heads);
        Sizes { queries: queries.rows / sequences, keys: keys.rows / sequences, key_width, value_width }
    }

    #[inline(always)]
    fn each(&self, sizes: Sizes) -> impl Iterator<Item = Head<'a>> + use<'a> {
        let (all, first_head, heads) = (self.all, self.first_head, self.output.columns / sizes.value_width);
        (self.first_sequence..self.first_sequence + self.output.rows / sizes.queries).flat_map(move |sequence| {
            (first_head..first_head + heads).map(move |head| Head {
                queries: all.queries.part(span(sequence, sizes.queries), span(head, sizes.key_width)),
                keys: all.keys.part(span(sequence, sizes.keys), span(head, sizes.key_width)),
                values: all.values.part(span(sequence, sizes.keys), span(head, sizes.value_width)),
                place: [sequence, head],
            })
        })
    }

    #[inline(always)]
    fn output_of(&mut self, head: &Head<'_>, sizes: Sizes) -> MatrixMut<'_> {
        let (sequence, head) = (head.place[0] - self.first_sequence, head.place[1] - self.first_head);
        self.output.part(span(sequence, sizes.queries), span(head, sizes.value_width))
    }
}

impl<'a> ScoreBias<'a> {
    #[inline(always)]
    fn row(&self, head: &Head<'_>, query: usize) -> &'a [f32] {
        let start = head.place[0] * self.strides[0] + head.place[1] * self.strides[1] + query * self.strides[2];
        &self.values[start..][..head.keys.rows]
    }
}
