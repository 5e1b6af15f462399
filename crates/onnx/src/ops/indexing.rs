//! Reading and writing by index. Each comes down to taking entries along one axis, with positions from the host.

use super::{Definition, op, single};
use crate::builder::{Binary, Builder, Value};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Operator};
use crate::shape::{self, count};

pub const OPERATORS: &[Definition] = &[
    op("Gather", 2..=2, gather),
    op("GatherElements", 2..=2, gather_elements),
    op("GatherND", 2..=2, gather_nd),
    op("ScatterElements", 3..=3, scatter_elements),
    op("ScatterND", 3..=3, scatter_nd),
    op("OneHot", 3..=3, one_hot),
];

fn gather(node: &mut Attributes) -> Result<Operator> {
    let axis = node.integer_or("axis", 0)?;
    single(move |b, inputs| inputs.first().and_then(|[x, indices]| b.take(x, x.axis(axis)?, indices)))
}

fn gather_elements(node: &mut Attributes) -> Result<Operator> {
    let axis = node.integer_or("axis", 0)?;
    single(move |b, inputs| inputs.first().and_then(|[x, indices]| take_along(b, x, x.axis(axis)?, indices)))
}

/// NumPy's `take_along_axis`.
pub fn take_along(b: &mut Builder, x: &Value, axis: usize, indices: &Value) -> Result<Value> {
    let positions = positions_along(b, x, axis, indices)?;
    b.take(&x.flattened(), 0, &positions)
}

/// The flat positions in `x` of the entries that `indices` name along `axis`.
fn positions_along(b: &mut Builder, x: &Value, axis: usize, indices: &Value) -> Result<Value> {
    let within = |other: usize| other == axis || indices.shape[other] <= x.shape[other];
    let fits = indices.rank() == x.rank() && (0..x.rank()).all(within);
    ensure!(fits, "indices of shape {:?} do not fit data of shape {:?}", indices.shape, x.shape);
    let strides = shape::strides(&x.shape);
    let starts = b.table(&indices.shape, |mut rest| {
        (0..x.rank()).rev().fold(0, |start, other| {
            let position = rest % indices.shape[other];
            rest /= indices.shape[other];
            start + if other == axis { 0 } else { position as i64 * strides[other] as i64 }
        })
    })?;
    let offsets = b.index(indices, x.shape[axis])?;
    let offsets = b.with_number(Binary::Mul, &offsets, strides[axis] as f64)?;
    b.add(&starts, &offsets)
}

/// `x` as rows, and the row that each tuple along the last axis of `indices` names.
fn rows_and_positions(b: &mut Builder, x: &Value, indices: &Value, batch_rank: usize) -> Result<(Value, Value)> {
    let misfit =
        || crate::error::invalid!("indices of shape {:?} do not fit data of shape {:?}", indices.shape, x.shape);
    let (&depth, outer) = indices.shape.split_last().ok_or_else(misfit)?;
    if batch_rank > outer.len() || batch_rank + depth > x.rank() || outer[..batch_rank] != x.shape[..batch_rank] {
        return Err(misfit());
    }
    let per_batch = count(&outer[batch_rank..]);
    let mut positions = b.table(outer, |at| (at / per_batch) as i64)?;
    for (part, &size) in x.shape[batch_rank..][..depth].iter().enumerate() {
        let index = b.pick(indices, outer.len(), part)?;
        let (index, scaled) = (b.index(&index, size)?, b.with_number(Binary::Mul, &positions, size as f64)?);
        positions = b.add(&scaled, &index)?;
    }
    let (indexed, rest) = x.shape.split_at(batch_rank + depth);
    Ok((x.reshape(&[&[count(indexed)], rest].concat())?, positions))
}

fn gather_nd(node: &mut Attributes) -> Result<Operator> {
    let batch_rank = shape::from_values(&[node.integer_or("batch_dims", 0)?])?[0];
    single(move |b, inputs| {
        let (rows, positions) = rows_and_positions(b, inputs.required(0)?, inputs.required(1)?, batch_rank)?;
        b.take(&rows, 0, &positions)
    })
}

/// How an update is combined with what is there, for floats and for integers.
type Combiner = Option<(fn(f64, f64) -> f64, fn(i64, i64) -> i64)>;

const COMBINERS: [(&str, Combiner); 5] = [
    ("none", None),
    ("add", Some((|x, y| x + y, i64::wrapping_add))),
    ("mul", Some((|x, y| x * y, i64::wrapping_mul))),
    ("max", Some((|x, y| if x < y || y.is_nan() { y } else { x }, i64::max))),
    ("min", Some((|x, y| if x > y || y.is_nan() { y } else { x }, i64::min))),
];

/// `rows` with each row of `updates` put at, or combined into, the one at its checked position.
fn scatter(b: &mut Builder, rows: &Value, positions: &Value, updates: &Value, combiner: Combiner) -> Result<Value> {
    let Some((floats, integers)) = combiner.filter(|_| updates.count() > 0) else {
        return b.overwrite(rows, positions, updates);
    };
    let fits = rows.dtype == updates.dtype && rows.dtype != DType::String;
    ensure!(fits, "updates of {} cannot be combined with data of {}", updates.dtype, rows.dtype);
    fn combined<T: Copy>(mut rows: Vec<T>, positions: &[i64], updates: &[T], combine: fn(T, T) -> T) -> Vec<T> {
        let width = updates.len() / positions.len();
        for (&position, update) in positions.iter().zip(updates.chunks_exact(width)) {
            rows[position as usize * width..].iter_mut().zip(update).for_each(|(old, &new)| *old = combine(*old, new));
        }
        rows
    }
    let is_float = rows.dtype.is_float();
    b.on_host(&[positions, rows, updates], (&rows.shape, rows.dtype), 0, move |operands, _, numbers| {
        let (positions, rows, updates) = (operands[0].integers(), operands[1].clone(), operands[2].clone());
        match is_float {
            true => numbers.floats = combined(rows.into_doubles()?, positions, &updates.into_doubles()?, floats),
            false => numbers.integers = combined(rows.into_integers()?, positions, &updates.into_integers()?, integers),
        }
        Ok(())
    })
}

fn scatter_elements(node: &mut Attributes) -> Result<Operator> {
    let (axis, combiner) = (node.integer_or("axis", 0)?, node.choice("reduction", &COMBINERS)?);
    single(move |b, inputs| {
        let [x, indices, updates] = inputs.first()?;
        let positions = positions_along(b, x, x.axis(axis)?, indices)?;
        let updates = updates.expect_shape(&indices.shape, "the updates")?.flattened();
        scatter(b, &x.flattened(), &positions, &updates, combiner)?.reshape(&x.shape)
    })
}

fn scatter_nd(node: &mut Attributes) -> Result<Operator> {
    let combiner = node.choice("reduction", &COMBINERS)?;
    single(move |b, inputs| {
        let [x, indices, updates] = inputs.first()?;
        let (rows, positions) = rows_and_positions(b, x, indices, 0)?;
        updates.expect_shape(&[&positions.shape, &rows.shape[1..]].concat(), "the updates")?;
        let updates = updates.reshape(&shape::replaced(&rows.shape, 0, positions.count()))?;
        scatter(b, &rows, &positions, &updates, combiner)?.reshape(&x.shape)
    })
}

fn one_hot(node: &mut Attributes) -> Result<Operator> {
    let axis = node.integer_or("axis", -1)?;
    single(move |b, inputs| {
        let [indices, depth, values] = inputs.first()?;
        let (depth, axis) = (b.read_number(depth, "the depth")?.trunc(), shape::axis(axis, indices.rank() + 1)?);
        ensure!(depth >= 1.0, "the depth must be at least 1, not {depth}");
        let classes = shape::replaced(&vec![1; indices.rank() + 1], axis, depth as usize);
        let classes = b.table(&classes, |class| class as i64)?;
        let indices = indices.reshape(&[&indices.shape[..axis], &[1], &indices.shape[axis..]].concat())?;
        let indices = b.cast(&indices, DType::I64)?;
        let from_end = b.with_number(Binary::Add, &indices, depth)?;
        let hot = [b.binary(Binary::Equal, &indices, &classes)?, b.binary(Binary::Equal, &from_end, &classes)?];
        let hot = b.binary(Binary::Max, &hot[0], &hot[1])?;
        let (off, on) = (b.pick(values.expect_shape(&[2], "the values")?, 0, 0)?, b.pick(values, 0, 1)?);
        b.select(&hot, &on, &off)
    })
}
