//! Elementwise loops over strided, broadcast views of slices.

use crate::shape::{self, MAX_RANK};

/// A transposing copy moves this many rows at a time, so that the cache lines that it reads are used whole.
const TRANSPOSED_ROWS: usize = 64;

/// Has one stride per dimension of the result.
pub struct View<'a, T> {
    pub values: &'a [T],
    pub start: isize,
    pub strides: [isize; MAX_RANK],
}

impl<'a, T: Copy> View<'a, T> {
    pub fn dense(values: &'a [T], shape: &[usize]) -> Self {
        Self { values, start: 0, strides: shape::strides(shape) }
    }

    fn at(&self, start: isize, step: isize, index: usize) -> T {
        self.values[(start + step * index as isize) as usize]
    }

    fn run(&self, start: isize, length: usize) -> &'a [T] {
        &self.values[start as usize..][..length]
    }
}

/// Walks the positions of a shape in row-major order, and tracks where each of several views has them.
struct Cursor<const N: usize> {
    /// The size of each axis and the views' steps along it, innermost first. Axes that step evenly are merged.
    axes: [(usize, [isize; N]); MAX_RANK],
    rank: usize,
    position: [usize; MAX_RANK],
    starts: [isize; N],
}

impl<const N: usize> Cursor<N> {
    fn new<T>(shape: &[usize], views: [&View<T>; N]) -> Self {
        let (mut axes, mut rank) = ([(1, [0; N]); MAX_RANK], 0usize);
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1) {
            let steps = views.map(|view| view.strides[axis]);
            match axes[..rank].last_mut() {
                Some((size, inner)) if inner.map(|step| step * *size as isize) == steps => *size *= shape[axis],
                _ => (axes[rank], rank) = ((shape[axis], steps), rank + 1),
            }
        }
        Self { axes, rank, position: [0; MAX_RANK], starts: views.map(|view| view.start) }
    }

    /// Moves on by one entry along `axis`, carrying into the axes outside it.
    #[inline]
    fn advance(&mut self, axis: usize) {
        for (&(size, steps), position) in self.axes.iter().zip(&mut self.position).take(self.rank).skip(axis) {
            *position = if *position + 1 == size { 0 } else { *position + 1 };
            let moves = if *position == 0 { 1 - size as isize } else { 1 };
            self.starts = std::array::from_fn(|view| self.starts[view] + moves * steps[view]);
            if *position > 0 {
                break;
            }
        }
    }

    /// Calls `each` for every run of `output` along the innermost axis, with the views' starts and steps.
    fn for_each_run<U>(mut self, output: &mut [U], mut each: impl FnMut(&mut [U], [isize; N], [isize; N])) {
        for run in output.chunks_exact_mut(self.axes[0].0) {
            each(run, self.starts, self.axes[0].1);
            self.advance(1);
        }
    }
}

pub fn copy<T: Copy>(shape: &[usize], view: &View<T>, output: &mut [T]) {
    let mut cursor = Cursor::new(shape, [view]);
    let [(width, [across]), (height, [down])] = [cursor.axes[0], cursor.axes[1]];
    if down != 1 || across <= 1 {
        return cursor.for_each_run(output, |run, [start], [step]| copy_run(view, start, step, run));
    }
    for plane in output.chunks_exact_mut(height * width) {
        for (index, rows) in plane.chunks_mut(TRANSPOSED_ROWS * width).enumerate() {
            let (top, count) = (cursor.starts[0] + (index * TRANSPOSED_ROWS) as isize, rows.len() / width);
            for column in 0..width {
                for (row, &value) in view.run(top + column as isize * across, count).iter().enumerate() {
                    rows[row * width + column] = value;
                }
            }
        }
        cursor.advance(2);
    }
}

/// Copies the values from position `first` on, in row-major order.
pub fn copy_from<T: Copy>(shape: &[usize], view: &View<T>, first: usize, mut output: &mut [T]) {
    let mut cursor = Cursor::new(shape, [view]);
    let (width, [step]) = cursor.axes[0];
    let (mut skipped, mut rest) = (first % width, first / width);
    for axis in 1..cursor.rank {
        let (size, [step]) = cursor.axes[axis];
        (cursor.position[axis], rest) = (rest % size, rest / size);
        cursor.starts[0] += cursor.position[axis] as isize * step;
    }
    while let Some(run) = output.split_off_mut(..output.len().min(width - skipped)).filter(|run| !run.is_empty()) {
        copy_run(view, cursor.starts[0] + skipped as isize * step, step, run);
        skipped = 0;
        cursor.advance(1);
    }
}

#[inline]
fn copy_run<T: Copy>(view: &View<T>, start: isize, step: isize, run: &mut [T]) {
    match step {
        0 => run.fill(view.at(start, 0, 0)),
        1 => run.copy_from_slice(view.run(start, run.len())),
        _ => run.iter_mut().enumerate().for_each(|(index, to)| *to = view.at(start, step, index)),
    }
}

pub fn combine<T: Copy>(shape: &[usize], [a, b]: [&View<T>; 2], output: &mut [T], function: impl Fn(T, T) -> T) {
    Cursor::new(shape, [a, b]).for_each_run(output, |run, [i, j], [p, q]| {
        run.iter_mut().enumerate().for_each(|(k, to)| *to = function(a.at(i, p, k), b.at(j, q, k)));
    });
}

pub fn select<T: Copy + Default + PartialEq>(shape: &[usize], [condition, yes, no]: [&View<T>; 3], output: &mut [T]) {
    Cursor::new(shape, [condition, yes, no]).for_each_run(output, |run, [c, i, j], [r, p, q]| {
        for (k, to) in run.iter_mut().enumerate() {
            *to = if condition.at(c, r, k) != T::default() { yes.at(i, p, k) } else { no.at(j, q, k) };
        }
    });
}
