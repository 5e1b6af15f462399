//! Steps that copy or combine entries along an axis.

use lcembed_kernels::{Reduction, reduce, softmax};

use super::{ELEMENT_WORK, Kernels, for_each_share};
use crate::compute::Reduce;
use crate::shape::{self, MAX_RANK, count};
use crate::tensor::Buffer;

/// The memory order of `like`, and the place of `axis` in it.
fn order_around(like: &Buffer, axis: usize) -> ([usize; MAX_RANK], usize) {
    let order = like.memory_order().unwrap_or(std::array::from_fn(|axis| axis));
    (order, order.iter().position(|&own| own == axis).unwrap_or(axis))
}

impl Kernels<'_> {
    pub(super) fn take(&mut self, x: Buffer, axis: usize, indices: &[i64]) -> Buffer {
        let (order, axis) = order_around(&x, axis);
        let order = &order[..x.shape().len()];
        let x = self.pool.dense(x.permuted(order));
        let inner = count(&x.shape()[axis + 1..]);
        let mut output = self.pool.take(&shape::replaced(x.shape(), axis, indices.len()));
        let blocks = x.values().chunks_exact(x.shape()[axis] * inner);
        for (block, taken) in blocks.zip(output.values_mut().chunks_exact_mut(indices.len() * inner)) {
            if inner == 1 {
                taken.iter_mut().zip(indices).for_each(|(to, &index)| *to = block[index as usize]);
                continue;
            }
            for (to, &index) in taken.chunks_exact_mut(inner).zip(indices) {
                to.copy_from_slice(&block[index as usize * inner..][..inner]);
            }
        }
        self.pool.give(x);
        output.unpermuted(order)
    }

    pub(super) fn concat(&mut self, parts: &mut Vec<Buffer>, axis: usize, shape: &[usize]) -> Buffer {
        let largest = parts.iter().max_by_key(|part| part.count()).expect("the planner supplies every operand");
        let (order, axis) = order_around(largest, axis);
        let (order, dims) = (&order[..shape.len()], order.map(|axis| shape.get(axis).copied().unwrap_or(1)));
        let mut output = self.pool.take(&dims[..shape.len()]);
        let (values, width, mut left) = (output.values_mut(), count(&dims[axis..]), 0);
        for part in parts.drain(..) {
            let part = self.pool.dense(part.permuted(order));
            let own = count(&part.shape()[axis..]);
            for (to, from) in values.chunks_exact_mut(width).zip(part.values().chunks_exact(own)) {
                to[left..left + own].copy_from_slice(from);
            }
            left += own;
            self.pool.give(part);
        }
        output.unpermuted(order)
    }

    /// Reduces the middle axis of three.
    pub(super) fn reduce(&mut self, function: Reduce, x: Buffer) -> Buffer {
        let x = self.pool.dense(x);
        let (size, inner) = (x.shape()[1], x.shape()[2]);
        let reduction = match function {
            Reduce::Sum | Reduce::Mean => Reduction::Sum,
            Reduce::Product => Reduction::Product,
            Reduce::Min => Reduction::Min,
            Reduce::Max => Reduction::Max,
        };
        let mut output = self.pool.take(&[x.shape()[0], 1, inner]);
        reduce(self.isa, reduction, x.values(), [size, inner], output.values_mut());
        if function == Reduce::Mean {
            output.values_mut().iter_mut().for_each(|sum| *sum /= size as f32);
        }
        self.pool.give(x);
        output
    }

    /// Along the middle axis of three.
    pub(super) fn cumulative_sum(&mut self, x: Buffer) -> Buffer {
        let mut x = self.pool.writable(x);
        let (size, inner) = (x.shape()[1], x.shape()[2]);
        for block in x.values_mut().chunks_exact_mut(size * inner) {
            (inner..block.len()).for_each(|at| block[at] += block[at - inner]);
        }
        x
    }

    pub(super) fn softmax(&mut self, x: Buffer, axis: usize) -> Buffer {
        let (isa, rank, width) = (self.isa, x.shape().len(), x.shape()[axis]);
        let mut order: [usize; MAX_RANK] = std::array::from_fn(|axis| axis);
        order[axis..rank].rotate_left(1);
        let mut rows = self.pool.writable(x.permuted(&order[..rank]));
        let work = rows.count() * ELEMENT_WORK;
        for_each_share(rows.values_mut(), width, work, |_, rows| softmax(isa, rows, width));
        rows.unpermuted(&order[..rank])
    }
}
