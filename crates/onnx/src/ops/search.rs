//! Operators whose results are indices.

use super::indexing::take_along;
use super::layout::without;
use super::{Definition, map, op, several};
use crate::builder::{Builder, Value};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Operator};
use crate::shape::count;

pub const OPERATORS: &[Definition] = &[
    op("TopK", 1..=2, top_k),
    op("ArgMax", 1..=1, |node| extreme(node, true)),
    op("ArgMin", 1..=1, |node| extreme(node, false)),
    op("NonZero", 1..=1, |_| map(non_zero)),
];

fn top_k(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["sorted"]);
    let (axis, largest, fixed) = (node.integer_or("axis", -1)?, node.flag("largest", true)?, node.integer("k")?);
    several(move |b, inputs| {
        let x = inputs.required(0)?;
        let (axis, k) = (x.axis(axis)?, fixed.map_or_else(|| b.read_integer(inputs.required(1)?, "k"), Ok)?);
        ensure!((0..=x.shape[axis] as i64).contains(&k), "cannot take {k} of {} values", x.shape[axis]);
        let order = b.order(x, axis, largest)?;
        let indices = b.narrow(&order, axis, 0, k as usize)?;
        Ok(vec![take_along(b, x, axis, &indices)?, indices])
    })
}

/// The index of the first largest, or smallest, value along `axis`, which is kept.
pub fn first_extreme(b: &mut Builder, x: &Value, axis: usize, largest: bool) -> Result<Value> {
    let order = b.order(x, axis, largest)?;
    b.narrow(&order, axis, 0, 1)
}

fn extreme(node: &mut Attributes, largest: bool) -> Result<Operator> {
    let (axis, keeps) = (node.integer_or("axis", 0)?, node.flag("keepdims", true)?);
    let from_end = node.flag("select_last_index", false)?;
    map(move |b, x| {
        let axis = x.axis(axis)?;
        let index = if from_end {
            let flipped = b.flip(x, axis)?;
            let index = first_extreme(b, &flipped, axis, largest)?;
            b.sub(&index.scalar(x.shape[axis] as f64 - 1.0), &index)?
        } else {
            first_extreme(b, x, axis, largest)?
        };
        if keeps { Ok(index) } else { index.reshape(&without(&x.shape, &[axis])) }
    })
}

fn non_zero(b: &mut Builder, x: &Value) -> Result<Value> {
    let flags = b.cast(x, DType::Bool)?;
    let flags = b.read_integers(&flags, "the number of non-zero values")?;
    let found: Vec<usize> = (0..flags.len()).filter(|&position| flags[position] != 0).collect();
    let shape = x.with_rank(1).shape;
    b.table(&[shape.len(), found.len()], |at| {
        let axis = at / found.len();
        (found[at % found.len()] / count(&shape[axis + 1..]) % shape[axis]) as i64
    })
}
