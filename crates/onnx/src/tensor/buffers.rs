//! Float32 tensors in the host's memory, and the pool that the tuned kernels take theirs from.

use std::cmp::Reverse;
use std::sync::Arc;

use super::strided::{self, View};
use crate::shape::{MAX_RANK, count};

const MAX_KEPT: usize = 32;
/// Small tensors all get this many floats, so that any of them can reuse another's memory.
const LEAST_ALLOCATED: usize = 256;
/// Floats in a cache line. A vector that straddles two lines takes twice as long to load.
const LINE: usize = 16;

/// A strided view of shared floats. Changing the view allocates nothing.
#[derive(Clone)]
pub struct Buffer {
    storage: Arc<Vec<f32>>,
    start: usize,
    rank: usize,
    shape: [usize; MAX_RANK],
    /// 0 for a dimension of 1.
    strides: [isize; MAX_RANK],
}

impl Buffer {
    /// All of `values`, in row-major order.
    pub fn new(values: Arc<Vec<f32>>, shape: &[usize]) -> Self {
        let mut dims = [1; MAX_RANK];
        dims[..shape.len()].copy_from_slice(shape);
        Self { storage: values, start: 0, rank: shape.len(), shape: dims, strides: crate::shape::strides(shape) }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    pub fn count(&self) -> usize {
        self.shape().iter().product()
    }

    pub fn view(&self) -> View<'_, f32> {
        View { values: &self.storage, start: self.start as isize, strides: self.strides }
    }

    pub fn permuted(mut self, order: &[usize]) -> Self {
        let shape = self.shape;
        self.arrange(&shape[..order.len()], Some(order));
        self
    }

    /// Undoes [`permuted`](Self::permuted).
    pub fn unpermuted(mut self, order: &[usize]) -> Self {
        let (shape, strides) = (self.shape, self.strides);
        for (source, &axis) in order.iter().enumerate() {
            (self.shape[axis], self.strides[axis]) = (shape[source], strides[source]);
        }
        self
    }

    /// `length` entries along `axis`, from `start`, `step` apart.
    pub fn sliced(mut self, axis: usize, start: usize, step: isize, length: usize) -> Self {
        self.start = self.start.wrapping_add_signed(start as isize * self.strides[axis]);
        self.strides[axis] *= if length == 1 { 0 } else { step };
        self.shape[axis] = length;
        self
    }

    /// Broadcasts to a shape of the same rank, and then puts the axes in `order`.
    pub fn arrange(&mut self, shape: &[usize], order: Option<&[usize]>) {
        let strides = self.strides;
        for axis in 0..shape.len() {
            let source = order.map_or(axis, |order| order[axis]);
            (self.shape[axis], self.strides[axis]) = (shape[source], strides[source]);
        }
    }

    /// Gives the view another shape, if the strides allow it.
    fn try_reshape(&mut self, shape: &[usize]) -> bool {
        let (mut dims, mut strides) = ([1; MAX_RANK], [0; MAX_RANK]);
        dims[..shape.len()].copy_from_slice(shape);
        let (mut old, mut left, mut stride) = (self.rank, 1, 0);
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1 && !shape.contains(&0)) {
            // Old axes are taken from the inside out, and joined for as long as they step evenly.
            while left % shape[axis] != 0 {
                old -= 1;
                if left == 1 {
                    stride = self.strides[old];
                } else if self.shape[old] > 1 && self.strides[old] != stride * left as isize {
                    return false;
                }
                left *= self.shape[old];
            }
            (strides[axis], left) = (stride, left / shape[axis]);
            stride *= shape[axis] as isize;
        }
        (self.rank, self.shape, self.strides) = (shape.len(), dims, strides);
        true
    }

    pub fn is_dense(&self) -> bool {
        let mut expected = 1;
        (0..self.rank).rev().filter(|&axis| self.shape[axis] > 1).all(|axis| {
            let fits = self.strides[axis] == expected;
            expected *= self.shape[axis] as isize;
            fits
        })
    }

    /// The axes from the outermost in memory to the innermost, if this is a dense tensor that was transposed. Steps
    /// that keep this order let channels stay last from one convolution to the next.
    pub fn memory_order(&self) -> Option<[usize; MAX_RANK]> {
        if self.is_dense() {
            return None;
        }
        let mut order = std::array::from_fn(|axis| axis);
        order[..self.rank].sort_by_key(|&axis| (self.shape[axis] > 1, Reverse(self.strides[axis])));
        self.clone().permuted(&order[..self.rank]).is_dense().then_some(order)
    }

    pub fn is_writable(&self) -> bool {
        self.is_dense() && Arc::strong_count(&self.storage) == 1
    }

    /// The values of a dense buffer.
    pub fn values(&self) -> &[f32] {
        &self.storage[self.start..][..self.count()]
    }

    /// The values of a writable buffer.
    pub fn values_mut(&mut self) -> &mut [f32] {
        let length = self.count();
        &mut Arc::make_mut(&mut self.storage)[self.start..][..length]
    }

    /// The values in row-major order.
    pub fn into_vec(self) -> Vec<f32> {
        if self.is_dense() && self.count() == self.storage.len() {
            return Arc::unwrap_or_clone(self.storage);
        }
        let mut values = vec![0.0; self.count()];
        strided::copy(self.shape(), &self.view(), &mut values);
        values
    }
}

/// The vector to write to: this one if nothing else reads it, and else a new one.
pub fn unshared<T: Clone>(values: &mut Arc<Vec<T>>) -> &mut Vec<T> {
    if Arc::get_mut(values).is_none() {
        *values = Arc::default();
    }
    Arc::make_mut(values)
}

/// Freed memory, the most recent last. Reusing it keeps the data in cache, and spares page faults.
#[derive(Default)]
pub struct Pool(Vec<Arc<Vec<f32>>>);

impl Pool {
    /// A dense buffer with arbitrary contents.
    pub fn take(&mut self, shape: &[usize]) -> Buffer {
        let length = count(shape).max(LEAST_ALLOCATED) + LINE;
        let storage = match self.0.iter().rposition(|kept| (length..=2 * length).contains(&kept.len())) {
            Some(index) => self.0.remove(index),
            None => Arc::new(vec![0.0; length]),
        };
        let start = storage.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        Buffer { start, ..Buffer::new(storage, shape) }
    }

    /// Keeps the memory, if nothing else reads it.
    pub fn give(&mut self, Buffer { storage, .. }: Buffer) {
        if Arc::strong_count(&storage) == 1 && storage.len() >= LEAST_ALLOCATED {
            if self.0.len() == MAX_KEPT {
                self.0.remove(0);
            }
            self.0.push(storage);
        }
    }

    /// The values in row-major order.
    pub fn dense(&mut self, buffer: Buffer) -> Buffer {
        if buffer.is_dense() { buffer } else { self.copy(buffer) }
    }

    /// The values in row-major order, in memory that may be changed.
    pub fn writable(&mut self, buffer: Buffer) -> Buffer {
        if buffer.is_writable() { buffer } else { self.copy(buffer) }
    }

    /// The same values in another shape. They are copied only if no strides can describe that.
    pub fn reshape(&mut self, mut buffer: Buffer, shape: &[usize]) -> Buffer {
        if buffer.shape().iter().eq(shape) {
            return buffer;
        }
        if buffer.is_dense() {
            return Buffer { start: buffer.start, ..Buffer::new(buffer.storage, shape) };
        }
        if buffer.try_reshape(shape) {
            return buffer;
        }
        let dense = self.copy(buffer);
        self.reshape(dense, shape)
    }

    fn copy(&mut self, buffer: Buffer) -> Buffer {
        let mut copy = self.take(buffer.shape());
        strided::copy(buffer.shape(), &buffer.view(), copy.values_mut());
        self.give(buffer);
        copy
    }
}
