//! Row-major views of slices.

use std::marker::PhantomData;
use std::ops::Range;

use crate::buffer::LINE;
use crate::simd::{MAX_LANES, Simd};

#[inline]
fn check_fit(len: usize, rows: usize, columns: usize, stride: usize) {
    let needed = rows.checked_sub(1).map_or(Some(0), |last| last.checked_mul(stride)?.checked_add(columns));
    assert!(columns <= stride && needed.is_some_and(|needed| needed <= len), "the matrix does not fit its slice");
}

fn whole_rows(len: usize, columns: usize) -> usize {
    assert!(columns > 0 && len.is_multiple_of(columns), "{len} values are no rows of {columns}");
    len / columns
}

/// A matrix to read.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub(crate) data: &'a [f32],
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) stride: usize,
}

impl<'a> Matrix<'a> {
    /// All of `data`, as rows of `columns` values.
    pub fn new(data: &'a [f32], columns: usize) -> Self {
        Self { data, rows: whole_rows(data.len(), columns), columns, stride: columns }
    }

    /// Rows that start `stride` values apart.
    #[inline]
    pub fn strided(data: &'a [f32], rows: usize, columns: usize, stride: usize) -> Self {
        check_fit(data.len(), rows, columns, stride);
        Self { data, rows, columns, stride }
    }

    /// Some of the rows and columns.
    #[inline]
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = (rows.start * self.stride + columns.start).min(self.data.len());
        Self { data: &self.data[start..], rows: rows.len(), columns: columns.len(), stride: self.stride }
    }

    /// Some of the columns.
    #[inline]
    pub fn columns(self, columns: Range<usize>) -> Self {
        self.part(0..self.rows, columns)
    }

    /// How many rows it has.
    pub fn rows(self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        &self.data[row * self.stride..][..self.columns]
    }

    /// Writes column `c` to `output[c * stride..]`, followed by zeros up to a whole number of vectors.
    #[inline(always)]
    pub(crate) fn transpose_into<S: Simd>(self, simd: S, output: &mut [f32], stride: usize) {
        for top in (0..self.rows).step_by(S::LANES) {
            for left in (0..self.columns).step_by(S::LANES) {
                let mut block = [simd.splat(0.0); MAX_LANES];
                for row in 0..S::LANES {
                    if top + row < self.rows {
                        block[row] = simd.load(&self.row(top + row)[left..]);
                    }
                }
                // log2(LANES) perfect shuffles make a transpose.
                for _ in 0..S::LANES.ilog2() {
                    let before = block;
                    for pair in 0..S::LANES / 2 {
                        [block[2 * pair], block[2 * pair + 1]] =
                            simd.interleave(before[pair], before[pair + S::LANES / 2]);
                    }
                }
                for column in 0..S::LANES {
                    if left + column < self.columns {
                        simd.store(&mut output[(left + column) * stride + top..][..S::LANES], block[column]);
                    }
                }
            }
        }
    }
}

/// A matrix to write. It is a pointer rather than a slice, so that threads can hold columns side by side.
pub struct MatrixMut<'a> {
    pub(crate) start: *mut f32,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: a `MatrixMut` is the only way to its entries, as a `&mut [f32]` would be.
unsafe impl Send for MatrixMut<'_> {}

impl<'a> MatrixMut<'a> {
    /// All of `data`, as rows of `columns` values.
    pub fn new(data: &'a mut [f32], columns: usize) -> Self {
        let rows = whole_rows(data.len(), columns);
        Self::strided(data, rows, columns, columns)
    }

    /// Rows that start `stride` values apart.
    pub fn strided(data: &'a mut [f32], rows: usize, columns: usize, stride: usize) -> Self {
        check_fit(data.len(), rows, columns, stride);
        Self { start: data.as_mut_ptr(), rows, columns, stride, borrow: PhantomData }
    }

    /// Some of the rows and columns.
    #[inline]
    pub fn part(&mut self, rows: Range<usize>, columns: Range<usize>) -> MatrixMut<'_> {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = self.start.wrapping_add(rows.start * self.stride + columns.start);
        MatrixMut { start, rows: rows.len(), columns: columns.len(), stride: self.stride, borrow: PhantomData }
    }

    /// Cuts the matrix into blocks of at most `rows` by `columns`, each with the place of its first entry.
    pub(crate) fn into_blocks(self, rows: usize, columns: usize) -> impl Iterator<Item = ([usize; 2], Self)> {
        let Self { start, rows: height, columns: width, stride, borrow } = self;
        (0..height).step_by(rows).flat_map(move |top| {
            (0..width).step_by(columns).map(move |left| {
                let (rows, columns) = (rows.min(height - top), columns.min(width - left));
                ([top, left], Self { start: start.wrapping_add(top * stride + left), rows, columns, stride, borrow })
            })
        })
    }

    /// Asks for the cache lines of a tile, which would otherwise hold up its stores and all that come after them.
    #[inline(always)]
    pub(crate) fn prefetch_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S, top: usize) {
        for row in top..top + ROWS {
            let first = self.start.wrapping_add(row * self.stride);
            for line in 0..(VECTORS * S::LANES).div_ceil(LINE) {
                simd.prefetch(first.wrapping_add(line * LINE));
            }
            simd.prefetch(first.wrapping_add(VECTORS * S::LANES - 1));
        }
    }

    #[inline(always)]
    pub(crate) fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        // SAFETY: the row lies within the slice that was checked and borrowed at construction.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.stride), self.columns) }
    }
}
