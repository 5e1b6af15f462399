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
    let positions = b.add(&starts, &offsets)?;
    b.take(&x.flattened(), 0, &positions)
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

fn scatter_nd(node: &mut Attributes) -> Result<Operator> {
    node.choice("reduction", &[("none", ())])?;
    single(|b, inputs| {
        let [x, indices, updates] = inputs.first()?;
        let (rows, positions) = rows_and_positions(b, x, indices, 0)?;
        updates.expect_shape(&[&positions.shape, &rows.shape[1..]].concat(), "the updates")?;
        let updates = updates.reshape(&shape::replaced(&rows.shape, 0, positions.count()))?;
        b.overwrite(&rows, &positions, &updates)?.reshape(&x.shape)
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
