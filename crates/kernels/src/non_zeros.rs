//! The non-zero inputs of some rows within one block, as lists for the sparse products.

use std::cell::RefCell;
use std::ops::Range;

use crate::matrix::Matrix;
use crate::simd::{Isa, Kernel, MAX_LANES, Simd};

/// The zeros that follow each row's values, so that they can be read two vectors at a time.
const PADDING: usize = 2 * MAX_LANES;

/// Within a row, indices rise. All are below `inputs`, on which the products rely to read weights unchecked.
#[derive(Default)]
pub(crate) struct NonZeros {
    values: Vec<f32>,
    indices: Vec<u32>,
    /// Where each row's entries lie.
    rows: Vec<Range<usize>>,
    inputs: usize,
    len: usize,
}

thread_local! {
    static SPARE: RefCell<NonZeros> = RefCell::default();
}

impl NonZeros {
    /// Lends this thread's lists.
    pub(crate) fn with_spare<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        SPARE.with_borrow_mut(work)
    }

    /// Empties the lists, for rows of `inputs` values.
    pub(crate) fn clear(&mut self, inputs: usize) {
        assert!(inputs > 0);
        self.rows.clear();
        (self.inputs, self.len) = (inputs, 0);
    }

    /// Lists the rows of `input`. Gives up, with `false`, as soon as more than the share `density` is non-zero.
    pub(crate) fn list(&mut self, isa: Isa, input: Matrix<'_>, density: f32) -> bool {
        self.clear(input.columns);
        isa.run(List { input, density, listed: self })
    }

    /// Lists the rows of `input` after those that are there.
    pub(crate) fn append(&mut self, isa: Isa, input: Matrix<'_>) {
        isa.run(List { input, density: f32::INFINITY, listed: self });
    }

    /// Lists the non-zero values of one more row. `indices`, if given, are theirs.
    #[inline(always)]
    pub(crate) fn push_row<S: Simd>(&mut self, simd: S, values: &[f32], indices: Option<&[u32]>) {
        assert!(values.len() <= self.inputs);
        let start = self.rows.last().map_or(0, |last| last.start + last.len().next_multiple_of(PADDING));
        let room = start + values.len() + PADDING + MAX_LANES;
        if self.values.len() < room {
            self.values.resize(2 * room, 0.0);
            self.indices.resize(2 * room, 0);
        }
        let end = start + simd.list_non_zero(values, &mut self.values[start..], &mut self.indices[start..]);
        if let Some(indices) = indices {
            let last = self.inputs as u32 - 1;
            self.indices[start..end].iter_mut().for_each(|index| *index = indices[*index as usize].min(last));
        }
        self.values[end..][..PADDING].fill(0.0);
        self.indices[end] = 0;
        self.rows.push(start..end);
        self.len += end - start;
    }

    pub(crate) fn inputs(&self) -> usize {
        self.inputs
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The entries of all rows.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// A row's values and indices.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> (&[f32], &[u32]) {
        (&self.values[self.rows[row].clone()], &self.indices[self.rows[row].clone()])
    }

    /// A row's values, and zeros up to a whole number of the widest pair of vectors.
    #[inline(always)]
    pub(crate) fn padded_values(&self, row: usize) -> &[f32] {
        &self.values[self.rows[row].start..][..self.rows[row].len().next_multiple_of(PADDING)]
    }

    /// A row's indices, two by two. An odd one is paired with index 0, whose value is the first of the padding.
    #[inline(always)]
    pub(crate) fn index_pairs(&self, row: usize) -> &[[u32; 2]] {
        self.indices[self.rows[row].start..][..self.rows[row].len().next_multiple_of(2)].as_chunks().0
    }
}

struct List<'a> {
    input: Matrix<'a>,
    density: f32,
    listed: &'a mut NonZeros,
}

impl Kernel for List<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> bool {
        const TRIAL_ROWS: usize = 24;
        let Self { input, density, listed } = self;
        for row in 0..input.rows {
            listed.push_row(simd, input.row(row), None);
            if listed.len as f32 > (input.rows.min(row + TRIAL_ROWS) * input.columns) as f32 * density {
                return false;
            }
        }
        true
    }
}
