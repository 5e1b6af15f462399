//! Steps on the `cpu` device. Each has a plain twin on Burn tensors, which `flex` runs.

use lcembed_kernels::{
    Attention, Epilogue, Function, Isa, Matrix, MatrixMut, Norm, PackedMatrix, ScoreBias, Split, apply, softmax,
};
use rayon::prelude::*;

use super::{Binary, Primitive, Reduce, Step, Tuned, Unary};
use crate::shape::{self, count};
use crate::tensor::{Buffer, Placement, Pool, strided};

/// With fewer multiply-adds, waking other threads costs more than it saves.
const LEAST_SHARED_PRODUCT: usize = 1 << 20;
/// The elements that one thread takes at a time.
const SHARE: usize = 1 << 15;

pub fn tuned_function(function: Unary) -> Option<Function> {
    Some(match function {
        Unary::Relu => Function::Relu,
        Unary::Tanh => Function::Tanh,
        Unary::Sigmoid => Function::Sigmoid,
        Unary::Erf => Function::Erf,
        Unary::Exp => Function::Exp,
        Unary::Sin => Function::Sin,
        Unary::Cos => Function::Cos,
        _ => return None,
    })
}

pub fn handles(step: &Step) -> bool {
    step.placement == Placement::Device
        && match step.primitive {
            Primitive::Unary(function) => tuned_function(function).is_some(),
            Primitive::Binary(function) => !matches!(function, Binary::Pow | Binary::Modulo | Binary::Remainder),
            Primitive::Softmax(axis) => count(&step.shape[axis + 1..]) == 1,
            // As in pooling over tokens. Along a last axis, Burn's own order of additions stays.
            Primitive::Reduce(function) => matches!(function, Reduce::Sum | Reduce::Max) && step.shape[2] > 1,
            Primitive::Select | Primitive::Take(_) | Primitive::Tuned(_) => true,
            _ => false,
        }
}

pub struct Kernels<'a> {
    pub isa: Isa,
    pub pool: &'a mut Pool,
}

impl Kernels<'_> {
    /// Computes a step that [`handles`] accepts, from its float operands and its indices.
    pub fn compute(&mut self, step: &Step, mut operands: Vec<Buffer>, indices: &[i64]) -> Buffer {
        let isa = self.isa;
        let output = match &step.primitive {
            Primitive::Unary(function) => {
                let function = tuned_function(*function).expect("only tuned functions come here");
                self.in_place(operands.remove(0), 1, |values| apply(isa, function, values))
            }
            Primitive::Tuned(Tuned::Function(function)) => {
                self.in_place(operands.remove(0), 1, |values| apply(isa, *function, values))
            }
            Primitive::Softmax(axis) => {
                let width = step.shape[*axis];
                self.in_place(operands.remove(0), width, |rows| softmax(isa, rows, width))
            }
            Primitive::Tuned(Tuned::Norm { kind, width, epsilon, gain, bias }) => {
                let (gain, bias) = (gain.as_deref(), bias.as_deref());
                self.norm(Norm { kind: *kind, width: *width, epsilon: *epsilon, gain, bias }, operands.remove(0))
            }
            Primitive::Tuned(Tuned::Linear { weights, activation, sparse }) => {
                self.linear(weights, *activation, *sparse, operands.remove(0), operands.pop())
            }
            Primitive::Tuned(Tuned::Attention { scale }) => self.attention(*scale, std::mem::take(&mut operands)),
            Primitive::Reduce(Reduce::Sum) => self.reduce_rows(operands.remove(0), |x, y| x + y),
            Primitive::Reduce(Reduce::Max) => self.reduce_rows(operands.remove(0), max),
            Primitive::Take(axis) => self.take(operands.remove(0), *axis, indices),
            Primitive::Binary(function) => self.binary(*function, &step.shape, &operands),
            _ => {
                let mut output = self.pool.take(&step.shape);
                let [condition, yes, no] = [0, 1, 2].map(|index| operands[index].view());
                strided::select(&step.shape, [&condition, &yes, &no], output.values_mut());
                output
            }
        };
        operands.into_iter().for_each(|operand| self.pool.give(operand));
        output
    }

    fn in_place(&mut self, x: Buffer, width: usize, work: impl Fn(&mut [f32]) + Send + Sync) -> Buffer {
        let mut x = self.pool.writable(x);
        match share(x.values().len(), width) {
            Some(share) => x.values_mut().par_chunks_mut(share).for_each(work),
            None => work(x.values_mut()),
        }
        x
    }

    fn norm(&mut self, norm: Norm, x: Buffer) -> Buffer {
        let isa = self.isa;
        if x.is_writable() {
            return self.in_place(x, norm.width, |rows| norm.apply_in_place(isa, rows));
        }
        let x = self.pool.dense(x);
        let mut output = self.pool.take(x.shape());
        let (from, to) = (x.values(), output.values_mut());
        match share(from.len(), norm.width) {
            Some(n) => from.par_chunks(n).zip(to.par_chunks_mut(n)).for_each(|(from, to)| norm.apply(isa, from, to)),
            None => norm.apply(isa, from, to),
        }
        self.pool.give(x);
        output
    }

    fn linear(
        &mut self,
        weights: &PackedMatrix,
        activation: Option<Function>,
        sparse: bool,
        x: Buffer,
        residual: Option<Buffer>,
    ) -> Buffer {
        let (x, adds) = (self.pool.dense(x), residual.is_some());
        let mut output = match residual {
            Some(residual) => self.pool.writable(residual),
            None => self.pool.take(&[x.values().len() / weights.inputs(), weights.outputs()]),
        };
        if sparse && !adds {
            output.values_mut().fill(0.0);
        }
        let split = split(x.values().len() * weights.outputs());
        let from = Matrix::new(x.values(), weights.inputs());
        let to = MatrixMut::new(output.values_mut(), weights.outputs());
        match activation {
            Some(function) => weights.multiply(from, to, Epilogue::Activate(function), split),
            None if sparse => weights.add_sparse_product(from, to, split),
            None => weights.multiply(from, to, if adds { Epilogue::Add } else { Epilogue::Store }, split),
        }
        self.pool.give(x);
        output
    }

    /// Graphs split heads by transposing, which on flex only makes a view. Turning the views back gives the kernel
    /// its layout of one row per token, and the graph's next transpose undoes that of the result: nothing is copied.
    fn attention(&mut self, scale: f32, operands: Vec<Buffer>) -> Buffer {
        let mut operands = operands.into_iter().map(|x| (x.shape().len()..4).fold(x, |x, _| x.with_axis(0)));
        let [queries, keys, values] = [[0, 2, 1, 3], [0, 3, 1, 2], [0, 2, 1, 3]]
            .map(|order| self.pool.dense(operands.next().expect("attention has three matrices").permuted(&order)));
        let (&[sequences, length, heads, width], key_count) = (queries.shape(), keys.shape()[1]) else {
            unreachable!("the operands were given four dimensions")
        };
        let biases: Vec<Buffer> = operands.map(|bias| self.rows_of(bias, key_count)).collect();
        let score_biases = biases.iter().map(|bias| {
            let view = bias.view();
            let strides = std::array::from_fn(|axis| view.strides[axis] as usize);
            ScoreBias { values: &view.values[view.start as usize..], strides }
        });
        let value_width = values.shape()[3];
        let mut output = self.pool.take(&[sequences, length, heads, value_width]);
        let attention = Attention {
            sequences,
            heads,
            scale,
            queries: Matrix::new(queries.values(), heads * width),
            keys: Matrix::new(keys.values(), heads * width),
            values: Matrix::new(values.values(), heads * value_width),
            biases: &score_biases.collect::<Vec<_>>(),
        };
        let split = split(2 * queries.values().len() * key_count);
        attention.apply(self.isa, MatrixMut::new(output.values_mut(), heads * value_width), split);
        [queries, keys, values].into_iter().chain(biases).for_each(|buffer| self.pool.give(buffer));
        output.permuted(&[0, 2, 1, 3])
    }

    /// `bias` with a contiguous last axis of `width`, and no negative stride.
    fn rows_of(&mut self, bias: Buffer, width: usize) -> Buffer {
        let view = bias.view();
        if (width == 1 || view.strides[3] == 1) && view.strides.iter().all(|&stride| stride >= 0) {
            return bias;
        }
        let shape = shape::replaced(bias.shape(), 3, width);
        let mut rows = self.pool.take(&shape);
        strided::copy(&shape, &view, rows.values_mut());
        rows
    }

    fn take(&mut self, x: Buffer, axis: usize, indices: &[i64]) -> Buffer {
        let x = self.pool.dense(x);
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
        output
    }

    /// Reduces the middle axis of three.
    fn reduce_rows(&mut self, x: Buffer, function: impl Fn(f32, f32) -> f32) -> Buffer {
        let x = self.pool.dense(x);
        let (rows, width) = (x.shape()[1], x.shape()[2]);
        let mut output = self.pool.take(&shape::replaced(x.shape(), 1, 1));
        for (block, reduced) in x.values().chunks_exact(rows * width).zip(output.values_mut().chunks_exact_mut(width)) {
            let (first, rest) = block.split_at(width);
            reduced.copy_from_slice(first);
            for row in rest.chunks_exact(width) {
                reduced.iter_mut().zip(row).for_each(|(to, &value)| *to = function(*to, value));
            }
        }
        self.pool.give(x);
        output
    }

    fn binary(&mut self, function: Binary, shape: &[usize], operands: &[Buffer]) -> Buffer {
        let mut output = self.pool.take(shape);
        let (views, to) = ([&operands[0].view(), &operands[1].view()], output.values_mut());
        let flag = |holds| if holds { 1.0 } else { 0.0 };
        match function {
            Binary::Add => strided::combine(shape, views, to, |x, y| x + y),
            Binary::Sub => strided::combine(shape, views, to, |x, y| x - y),
            Binary::Mul => strided::combine(shape, views, to, |x, y| x * y),
            Binary::Div => strided::combine(shape, views, to, |x, y| x / y),
            Binary::Min => strided::combine(shape, views, to, |x, y| if x > y || y.is_nan() { y } else { x }),
            Binary::Max => strided::combine(shape, views, to, max),
            Binary::Equal => strided::combine(shape, views, to, |x, y| flag(x == y)),
            Binary::Less => strided::combine(shape, views, to, |x, y| flag(x < y)),
            Binary::LessOrEqual => strided::combine(shape, views, to, |x, y| flag(x <= y)),
            Binary::Pow | Binary::Modulo | Binary::Remainder => unreachable!("these are left to Burn"),
        }
        output
    }
}

/// NaN if either is.
fn max(x: f32, y: f32) -> f32 {
    if x < y || y.is_nan() { y } else { x }
}

fn split(multiply_adds: usize) -> Split {
    if multiply_adds < LEAST_SHARED_PRODUCT { Split::No } else { Split::AcrossPool }
}

/// The whole rows that each thread takes, if there is enough to share.
fn share(length: usize, width: usize) -> Option<usize> {
    (length >= 2 * SHARE && rayon::current_num_threads() > 1).then(|| SHARE.next_multiple_of(width))
}
