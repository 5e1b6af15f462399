//! Elementwise loops over strided, broadcast views of slices.

use crate::shape::{self, MAX_RANK};

/// Has one stride per dimension of the result.
pub struct View<'a, T> {
    pub values: &'a [T],
    pub start: isize,
    pub strides: Vec<isize>,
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

/// Calls `each` for every run of `output` that all views cross in even steps, with their starts and steps.
fn for_each_run<T, U, const N: usize>(
    shape: &[usize],
    views: [&View<T>; N],
    output: &mut [U],
    mut each: impl FnMut(&mut [U], [isize; N], [isize; N]),
) {
    // Innermost first, with neighbours merged where every view allows it.
    let (mut axes, mut rank) = ([(1, [0; N]); MAX_RANK], 0usize);
    for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1) {
        let steps = views.map(|view| view.strides[axis]);
        match axes[..rank].last_mut() {
            Some((size, inner)) if inner.map(|step| step * *size as isize) == steps => *size *= shape[axis],
            _ => (axes[rank], rank) = ((shape[axis], steps), rank + 1),
        }
    }
    let (mut starts, mut position) = (views.map(|view| view.start), [0; MAX_RANK]);
    for run in output.chunks_exact_mut(axes[0].0) {
        each(run, starts, axes[0].1);
        for (&(size, steps), position) in axes.iter().zip(&mut position).take(rank).skip(1) {
            *position = if *position + 1 == size { 0 } else { *position + 1 };
            let moves = if *position == 0 { 1 - size as isize } else { 1 };
            starts = std::array::from_fn(|view| starts[view] + moves * steps[view]);
            if *position > 0 {
                break;
            }
        }
    }
}

pub fn copy<T: Copy>(shape: &[usize], view: &View<T>, output: &mut [T]) {
    for_each_run(shape, [view], output, |run, [start], [step]| match step {
        0 => run.fill(view.at(start, 0, 0)),
        1 => run.copy_from_slice(view.run(start, run.len())),
        _ => run.iter_mut().enumerate().for_each(|(index, to)| *to = view.at(start, step, index)),
    });
}

pub fn combine<T: Copy>(shape: &[usize], [a, b]: [&View<T>; 2], output: &mut [T], function: impl Fn(T, T) -> T) {
    for_each_run(shape, [a, b], output, |run, [i, j], steps| {
        let (length, run) = (run.len(), run.iter_mut());
        match steps {
            [1, 1] => run.zip(a.run(i, length)).zip(b.run(j, length)).for_each(|((to, &x), &y)| *to = function(x, y)),
            [1, 0] => {
                let y = b.at(j, 0, 0);
                run.zip(a.run(i, length)).for_each(|(to, &x)| *to = function(x, y));
            }
            [0, 1] => {
                let x = a.at(i, 0, 0);
                run.zip(b.run(j, length)).for_each(|(to, &y)| *to = function(x, y));
            }
            [p, q] => run.enumerate().for_each(|(k, to)| *to = function(a.at(i, p, k), b.at(j, q, k))),
        }
    });
}

pub fn select<T: Copy + Default + PartialEq>(shape: &[usize], [condition, yes, no]: [&View<T>; 3], output: &mut [T]) {
    for_each_run(shape, [condition, yes, no], output, |run, [c, i, j], [r, p, q]| {
        for (k, to) in run.iter_mut().enumerate() {
            *to = if condition.at(c, r, k) != T::default() { yes.at(i, p, k) } else { no.at(j, q, k) };
        }
    });
}
