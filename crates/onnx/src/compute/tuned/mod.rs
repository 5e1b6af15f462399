//! Steps on the `cpu` device. Each has a plain twin on Burn tensors, which `flex` runs.

mod elementwise;
mod layers;
mod movement;

pub use elementwise::{MAX_OPERANDS, operation};
use half::{bf16, f16};
use lcembed_kernels::{
    Attention, Dequantisation, Epilogue, Function, Grid, Instruction, Isa, Matrix, MatrixMut, Norm, Order,
    PackedMatrix, ScoreBias, Split,
};
use rayon::prelude::*;

use super::step::{ELEMENT_WORK, LEAST_SHARED_WORK};
use super::{Primitive, Step, Tuned};
use crate::format::DType;
use crate::shape;
use crate::tensor::{Buffer, Pool, strided};

/// The fewest values that one thread takes at a time.
const SHARE: usize = 1 << 15;

pub struct Kernels<'a> {
    pub isa: Isa,
    pub pool: &'a mut Pool,
}

impl Kernels<'_> {
    /// Computes a step from its float operands, which it uses up, and its integers.
    pub fn compute(&mut self, step: &Step, operands: &mut Vec<Buffer>, integers: Option<&[i64]>) -> Buffer {
        let output = match (&step.primitive, operation(&step.primitive)) {
            (_, Some(operation)) => {
                let arguments = [0, 1, 2].map(|operand: u8| operand.min(operands.len() as u8 - 1));
                self.formula(&[Instruction { operation, arguments }], &step.shape, operands)
            }
            (Primitive::Tuned(kernel), _) => self.fused(kernel, step, operands, integers),
            (Primitive::Concat(axis), _) => self.concat(operands, *axis, &step.shape),
            (Primitive::Take(axis), _) => self.take(operands.remove(0), *axis, integers.unwrap_or_default()),
            (Primitive::Reduce(function), _) => self.reduce(*function, operands.remove(0)),
            (Primitive::CumulativeSum, _) => self.cumulative_sum(operands.remove(0)),
            (Primitive::Softmax(axis), _) => self.softmax(operands.remove(0), *axis),
            (Primitive::MatMul, _) => self.multiply(step, operands.remove(0), operands.remove(0)),
            (Primitive::Narrow, _) => {
                let operation = lcembed_kernels::Operation::Call(match step.dtype {
                    DType::F16 => |value| f16::from_f32(value).to_f32(),
                    _ => |value| bf16::from_f32(value).to_f32(),
                });
                self.formula(&[Instruction { operation, arguments: [0; 3] }], &step.shape, operands)
            }
            _ => unreachable!("views, conversions and the host's steps do not come here"),
        };
        operands.drain(..).for_each(|operand| self.pool.give(operand));
        output
    }

    fn fused(&mut self, kernel: &Tuned, step: &Step, operands: &mut Vec<Buffer>, integers: Option<&[i64]>) -> Buffer {
        let split = split(step.work());
        match kernel {
            Tuned::Formula(formula) => self.formula(formula, &step.shape, operands),
            Tuned::Norm { kind, width, epsilon, gain, bias } => {
                let (gain, bias) = (gain.as_deref(), bias.as_deref());
                self.norm(Norm { kind: *kind, width: *width, epsilon: *epsilon, gain, bias }, operands.remove(0))
            }
            Tuned::Linear { weights, activation, sparse } => {
                self.linear(weights, *activation, *sparse, operands.remove(0), operands.pop())
            }
            Tuned::QuantisedProduct { weights, lowest, bias, activation } => {
                let (mut output, epilogue) = match operands.len() {
                    6 => (self.pool.writable(operands.remove(5)), Epilogue::Add),
                    _ => (self.pool.take(&step.shape), activation.map_or(Epilogue::Store, Epilogue::Activate)),
                };
                let [scales, x] = [4, 0].map(|operand| self.pool.dense(operands.remove(operand)));
                let [step, shift, zero] = [0, 1, 2].map(|operand| operands[operand].values()[0]);
                let from = (Matrix::new(x.values(), weights.inputs()), Grid { step, shift, zero, lowest: *lowest });
                let dequantisation = Dequantisation { scales: scales.values(), bias: bias.as_deref() };
                let to = (MatrixMut::new(output.values_mut(), weights.outputs()), dequantisation);
                weights.multiply(from, to, epilogue, split);
                operands.extend([scales, x]);
                output
            }
            Tuned::Attention { scale } => self.attention(*scale, operands, split),
            Tuned::Convolution(layer) => self.convolve(layer, operands.remove(0), operands.pop(), split),
            Tuned::Pooling(pooling, axes) => self.pool_windows(*pooling, *axes, operands.remove(0), split),
            Tuned::Recurrence { layer, backwards } => {
                self.recur((layer, *backwards), operands, integers, &step.shape, split)
            }
            Tuned::Function(_) | Tuned::Product { .. } => unreachable!("one is elementwise, and the other is for GPUs"),
        }
    }

    /// Products whose right side is not constant, and so is packed in each run.
    fn multiply(&mut self, step: &Step, left: Buffer, right: Buffer) -> Buffer {
        let (isa, rank) = (self.isa, step.shape.len());
        let (batch, [rows, depth, columns]) =
            (&step.shape[..rank - 2], [step.shape[rank - 2], left.shape()[rank - 1], step.shape[rank - 1]]);
        let (order, right) = match right.view().strides[rank - 2] == 1 && columns > 1 {
            true => (Order::OutputMajor, right.permuted(&Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2])))),
            false => (Order::InputMajor, right),
        };
        let (left, right, mut output) = (self.pool.dense(left), self.pool.dense(right), self.pool.take(&step.shape));
        let start = |side: &Buffer, mut index: usize| {
            batch.iter().zip(side.view().strides).rev().fold(0, |start, (&size, stride)| {
                let position = index % size;
                index /= size;
                start + position * stride as usize
            })
        };
        let within = if shape::count(batch) == 1 { split(step.work()) } else { Split::No };
        for_each_share(output.values_mut(), rows * columns, step.work(), |first, outputs| {
            for (index, output) in (first / (rows * columns)..).zip(outputs.chunks_exact_mut(rows * columns)) {
                let weights = &right.values()[start(&right, index)..][..depth * columns];
                let weights = PackedMatrix::new(isa, Matrix::new(weights, right.shape()[rank - 1]), order, None);
                let input = Matrix::new(&left.values()[start(&left, index)..][..rows * depth], depth);
                weights.multiply(input, MatrixMut::new(output, columns), Epilogue::Store, within);
            }
        });
        [left, right].into_iter().for_each(|buffer| self.pool.give(buffer));
        output
    }

    fn norm(&mut self, norm: Norm, x: Buffer) -> Buffer {
        let (isa, work) = (self.isa, x.count() * ELEMENT_WORK);
        let mut x = self.pool.dense(x);
        if x.is_writable() {
            for_each_share(x.values_mut(), norm.width, work, |_, rows| norm.apply_in_place(isa, rows));
            return x;
        }
        let mut output = self.pool.take(x.shape());
        for_each_share(output.values_mut(), norm.width, work, |first, rows| {
            norm.apply(isa, &x.values()[first..][..rows.len()], rows);
        });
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

    /// Graphs split heads by transposing, which only makes a view. Turning the views back gives the kernel
    /// its layout of one row per token, and the graph's next transpose undoes that of the result: nothing is copied.
    fn attention(&mut self, scale: f32, operands: &mut Vec<Buffer>, split: Split) -> Buffer {
        let mut operands = operands.drain(..).map(|x| {
            let shape = shape::padded(x.shape(), 4);
            Pool::default().reshape(x, &shape)
        });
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
}

/// Work is shared only inside a pool. Outside one, rayon would start its global threads.
pub fn split(work: usize) -> Split {
    let shares =
        work >= LEAST_SHARED_WORK && rayon::current_thread_index().is_some() && rayon::current_num_threads() > 1;
    if shares { Split::AcrossPool } else { Split::No }
}

/// Calls `each` on parts of `values` that are whole rows of `width`, with the position at which each part starts.
fn for_each_share(values: &mut [f32], width: usize, work: usize, each: impl Fn(usize, &mut [f32]) + Send + Sync) {
    if split(work) == Split::No {
        return each(0, values);
    }
    let share = SHARE.min(values.len().div_ceil(rayon::current_num_threads())).next_multiple_of(width);
    values.par_chunks_mut(share).enumerate().for_each(|(index, values)| each(index * share, values));
}
