//! Steps on the host's integers: shapes, indices and counters.

use std::cmp::Ordering;

use super::{Binary, Primitive, Reduce, Step, Unary};
use crate::error::{Fault, Result, ensure};
use crate::shape::{self, count};
use crate::tensor::Data;
use crate::tensor::strided::{self, View};

/// `output` starts empty.
pub fn compute(step: &Step, operands: &[Data], output: &mut Vec<i64>) -> Result<()> {
    let (x, x_shape) = (operands[0].integers(), &step.operands[0].shape[..]);
    let view = |index: usize| View::dense(operands[index].integers(), &step.operands[index].shape);
    output.resize(step.count(), 0);
    match &step.primitive {
        Primitive::Unary(function) => {
            let function = unary(*function)?;
            output.iter_mut().zip(x).for_each(|(to, &x)| *to = function(x));
        }
        Primitive::Binary(function) => {
            let divides = matches!(function, Binary::Div | Binary::Modulo | Binary::Remainder);
            ensure!(!divides || !operands[1].integers().contains(&0), "it divides an integer by zero");
            strided::combine(&step.shape, [&view(0), &view(1)], output, binary(*function));
        }
        Primitive::Select => strided::select(&step.shape, [&view(0), &view(1), &view(2)], output),
        Primitive::Expand => strided::copy(&step.shape, &view(0), output),
        Primitive::Permute(order) => {
            let strides = shape::strides(x_shape);
            let strides = std::array::from_fn(|axis| order.get(axis).map_or(0, |&source| strides[source]));
            strided::copy(&step.shape, &View { strides, ..view(0) }, output);
        }
        Primitive::Slice(span) => {
            let mut part = view(0);
            part.start = span.start as isize * part.strides[span.axis];
            part.strides[span.axis] *= span.step;
            strided::copy(&step.shape, &part, output);
        }
        Primitive::Concat(axis) => {
            let outer = count(&x_shape[..*axis]);
            output.clear();
            for row in 0..outer {
                operands
                    .iter()
                    .map(Data::integers)
                    .for_each(|part| output.extend(&part[row * part.len() / outer..][..part.len() / outer]));
            }
        }
        &Primitive::Index(size) => {
            let size = size as i64;
            for (to, &index) in output.iter_mut().zip(x) {
                ensure!((-size..size).contains(&index), "index {index} is out of range for an axis of size {size}");
                *to = if index < 0 { index + size } else { index };
            }
        }
        Primitive::Take(axis) => {
            let inner = count(&x_shape[axis + 1..]);
            output.clear();
            for block in x.chunks_exact(x_shape[*axis] * inner) {
                operands[1]
                    .integers()
                    .iter()
                    .for_each(|&index| output.extend(&block[index as usize * inner..][..inner]));
            }
        }
        Primitive::Overwrites => {
            output.iter_mut().zip(0..).for_each(|(to, own)| *to = own);
            x.iter().zip(step.count() as i64..).for_each(|(&row, source)| output[row as usize] = source);
        }
        Primitive::Reduce(function) => {
            for (to, lane) in output.iter_mut().zip(lanes(x_shape)) {
                let total = lane.map(|position| x[position]).reduce(binary(combiner(*function))).unwrap_or(0);
                *to = if *function == Reduce::Mean { total / x_shape[1] as i64 } else { total };
            }
        }
        Primitive::CumulativeSum => {
            for lane in lanes(x_shape) {
                lane.fold(0i64, |sum, position| {
                    output[position] = sum.wrapping_add(x[position]);
                    output[position]
                });
            }
        }
        Primitive::MatMul => multiply(step, x, operands[1].integers(), output),
        _ => return Err(Fault::unsupported(format!("this operator on {}", step.dtype))),
    }
    Ok(())
}

fn unary(function: Unary) -> Result<fn(i64) -> i64> {
    Ok(match function {
        Unary::Abs => i64::wrapping_abs,
        Unary::Neg => i64::wrapping_neg,
        Unary::Sign => i64::signum,
        Unary::Relu => |x| x.max(0),
        other => return Err(Fault::unsupported(format!("{other:?} of integers"))),
    })
}

fn binary(function: Binary) -> fn(i64, i64) -> i64 {
    match function {
        Binary::Add => i64::wrapping_add,
        Binary::Sub => i64::wrapping_sub,
        Binary::Mul => i64::wrapping_mul,
        Binary::Div => i64::wrapping_div,
        Binary::Pow => |base, exponent| match u32::try_from(exponent) {
            Ok(exponent) => base.wrapping_pow(exponent),
            Err(_) if base.unsigned_abs() == 1 => base.pow((exponent & 1) as u32),
            Err(_) => 0,
        },
        Binary::Min => i64::min,
        Binary::Max => i64::max,
        Binary::Remainder => i64::wrapping_rem,
        Binary::Modulo => |x, y| match x.wrapping_rem(y) {
            rest if rest != 0 && (rest < 0) != (y < 0) => rest + y,
            rest => rest,
        },
        Binary::Equal => |x, y| (x == y).into(),
        Binary::Less => |x, y| (x < y).into(),
        Binary::LessOrEqual => |x, y| (x <= y).into(),
    }
}

fn combiner(function: Reduce) -> Binary {
    match function {
        Reduce::Sum | Reduce::Mean => Binary::Add,
        Reduce::Product => Binary::Mul,
        Reduce::Max => Binary::Max,
        Reduce::Min => Binary::Min,
    }
}

/// The positions of each line along the middle axis of `[outer, size, inner]`.
fn lanes(shape: &[usize]) -> impl Iterator<Item = impl Iterator<Item = usize> + Clone> {
    let (size, inner) = (shape[1], shape[2]);
    (0..shape[0] * inner).map(move |lane| (lane / inner * size * inner + lane % inner..).step_by(inner).take(size))
}

pub fn order<T: PartialOrd>(values: &[T], shape: &[usize], descending: bool) -> Vec<i64> {
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    let mut output = vec![0; values.len()];
    for lane in lanes(shape) {
        let mut entries: Vec<(&T, i64)> = lane.clone().map(|position| &values[position]).zip(0..).collect();
        entries.sort_by(|(a, _), (b, _)| {
            let ascending: Ordering = a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)));
            if descending { ascending.reverse() } else { ascending }
        });
        lane.zip(entries).for_each(|(position, (_, index))| output[position] = index);
    }
    output
}

fn multiply(step: &Step, left: &[i64], right: &[i64], output: &mut [i64]) {
    let last = step.shape.len() - 1;
    let (mut a, mut b) = (View::dense(left, &step.operands[0].shape), View::dense(right, &step.operands[1].shape));
    let (a_step, b_step) = (std::mem::take(&mut a.strides[last]), std::mem::take(&mut b.strides[last - 1]));
    let mut terms = vec![0; output.len()];
    for _ in 0..step.operands[0].shape[last] {
        strided::combine(&step.shape, [&a, &b], &mut terms, i64::wrapping_mul);
        output.iter_mut().zip(&terms).for_each(|(sum, &term)| *sum = sum.wrapping_add(term));
        (a.start, b.start) = (a.start + a_step, b.start + b_step);
    }
}
