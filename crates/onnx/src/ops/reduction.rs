//! Reductions and running sums.

use super::layout::without;
use super::{Definition, Integers, map, op, single};
use crate::builder::{Binary, Builder, Reduce, Unary, Value};
use crate::error::Result;
use crate::graph::{Attributes, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] = &[
    op("ReduceSum", 1..=2, |node| over_axes(node, |b, x, axes| b.reduce(Reduce::Sum, x, axes))),
    op("ReduceMean", 1..=2, |node| over_axes(node, |b, x, axes| b.reduce(Reduce::Mean, x, axes))),
    op("ReduceMax", 1..=2, |node| over_axes(node, |b, x, axes| b.reduce(Reduce::Max, x, axes))),
    op("ReduceMin", 1..=2, |node| over_axes(node, |b, x, axes| b.reduce(Reduce::Min, x, axes))),
    op("ReduceProd", 1..=2, |node| over_axes(node, |b, x, axes| b.reduce(Reduce::Product, x, axes))),
    op("ReduceL1", 1..=2, |node| over_axes(node, l1)),
    op("ReduceL2", 1..=2, |node| over_axes(node, l2)),
    op("ReduceSumSquare", 1..=2, |node| over_axes(node, sum_of_squares)),
    op("ReduceLogSum", 1..=2, |node| over_axes(node, log_sum)),
    op("ReduceLogSumExp", 1..=2, |node| over_axes(node, log_sum_exp)),
    op("GlobalAveragePool", 1..=1, |_| global(Reduce::Mean)),
    op("GlobalMaxPool", 1..=1, |_| global(Reduce::Max)),
    op("CumSum", 2..=2, cumulative_sum),
];

pub type Reduction = fn(&mut Builder, &Value, &[usize]) -> Result<Value>;

fn over_axes(node: &mut Attributes, reduce: Reduction) -> Result<Operator> {
    let (axes, keeps) = (Integers::new(node, "axes", 1)?, node.flag("keepdims", true)?);
    let empty_means_all = !node.flag("noop_with_empty_axes", false)?;
    single(move |b, inputs| {
        let x = inputs.required(0)?;
        let mut axes = shape::axes(&axes.read(b, inputs)?.unwrap_or_default(), x.rank())?;
        if axes.is_empty() && empty_means_all {
            axes.extend(0..x.rank());
        }
        let reduced = reduce(b, x, &axes)?;
        if keeps { Ok(reduced) } else { reduced.reshape(&without(&x.shape, &axes)) }
    })
}

pub fn l1(b: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    let sizes = b.unary(Unary::Abs, x)?;
    b.reduce(Reduce::Sum, &sizes, axes)
}

fn sum_of_squares(b: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    let squares = b.mul(x, x)?;
    b.reduce(Reduce::Sum, &squares, axes)
}

pub fn l2(b: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    let wide = if x.dtype.is_float() { x.clone() } else { b.cast(x, crate::format::DType::F64)? };
    let sum = sum_of_squares(b, &wide, axes)?;
    let root = b.unary(Unary::Sqrt, &sum)?;
    b.cast(&root, x.dtype)
}

fn log_sum(b: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    let sum = b.reduce(Reduce::Sum, x.expect_float()?, axes)?;
    b.unary(Unary::Log, &sum)
}

fn log_sum_exp(b: &mut Builder, x: &Value, axes: &[usize]) -> Result<Value> {
    // The largest value is taken out first, so that no term overflows. An infinite one would leave only NaN.
    let largest = b.reduce(Reduce::Max, x.expect_float()?, axes)?;
    let is_finite = b.unary(Unary::Abs, &largest).and_then(|size| b.with_number(Binary::Less, &size, f64::INFINITY))?;
    let shift = b.select(&is_finite, &largest, &x.scalar(0.0))?;
    let terms = b.sub(x, &shift).and_then(|shifted| b.unary(Unary::Exp, &shifted))?;
    log_sum(b, &terms, axes).and_then(|rest| b.add(&rest, &shift))
}

fn global(function: Reduce) -> Result<Operator> {
    map(move |b, x| b.reduce(function, x, &Vec::from_iter(2..x.rank())))
}

fn cumulative_sum(node: &mut Attributes) -> Result<Operator> {
    let (exclusive, reverse) = (node.flag("exclusive", false)?, node.flag("reverse", false)?);
    single(move |b, inputs| {
        let x = inputs.required(0)?;
        let axis = x.axis(b.read_integer(inputs.required(1)?, "the axis")?)?;
        let mut terms = if reverse { b.flip(x, axis)? } else { x.clone() };
        if exclusive && x.shape[axis] > 0 {
            let zeros = b.fill(x, &shape::replaced(&x.shape, axis, 1), 0.0)?;
            let earlier = b.narrow(&terms, axis, 0, x.shape[axis] - 1)?;
            terms = b.concat(&[zeros, earlier], axis)?;
        }
        let sums = b.cumulative_sum(&terms, axis)?;
        if reverse { b.flip(&sums, axis) } else { Ok(sums) }
    })
}
