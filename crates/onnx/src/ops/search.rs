//! Operators whose results are indices.

use super::activation::along_axis;
use super::indexing::take_along;
use super::layout::without;
use super::{Definition, map, op, several, single};
use crate::builder::{Binary, Builder, Data, Value};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Operator};
use crate::shape::{self, count};

pub const OPERATORS: &[Definition] = &[
    op("TopK", 1..=2, top_k),
    op("ArgMax", 1..=1, |node| extreme(node, true)),
    op("ArgMin", 1..=1, |node| extreme(node, false)),
    op("Hardmax", 1..=1, |node| along_axis(node, hardmax)),
    op("Compress", 2..=2, compress),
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
    ensure!(x.dtype.is_float() || x.dtype.is_integer(), "it needs numbers, but got {}", x.dtype);
    let (size, inner) = (x.shape[axis], count(&x.shape[axis + 1..]));
    ensure!(size > 0, "axis {axis} of shape {:?} is empty", x.shape);
    b.on_host(&[x], (&shape::replaced(&x.shape, axis, 1), DType::I64), 0, move |operands, _, numbers| {
        let positions = &mut numbers.integers;
        match &operands[0] {
            Data::Integer(values) => extreme_positions(values, [size, inner], largest, positions),
            floats => extreme_positions(floats.doubles_in(&mut numbers.operand)?, [size, inner], largest, positions),
        }
        Ok(())
    })
}

/// Along the middle axis of `[outer, size, inner]`. NaN counts as the largest value, as it does in sorting.
fn extreme_positions<T: PartialOrd>(values: &[T], [size, inner]: [usize; 2], largest: bool, positions: &mut Vec<i64>) {
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    let is_less = |a: &T, b: &T| a < b || is_nan(b) && !is_nan(a);
    for block in values.chunks_exact(size * inner) {
        positions.extend((0..inner).map(|lane| {
            let at = |position: usize| &block[position * inner + lane];
            let beats = |next, best| if largest { is_less(at(best), at(next)) } else { is_less(at(next), at(best)) };
            (1..size).fold(0, |best, next| if beats(next, best) { next } else { best }) as i64
        }));
    }
}

/// 1 at the first largest value along the axis, and 0 elsewhere.
fn hardmax(b: &mut Builder, x: &Value, axis: usize) -> Result<Value> {
    let best = first_extreme(b, x.expect_float()?, axis, true)?;
    let positions = b.table(&shape::replaced(&vec![1; x.rank()], axis, x.shape[axis]), |at| at as i64)?;
    b.binary(Binary::Equal, &best, &positions).and_then(|hot| b.cast(&hot, x.dtype))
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

fn non_zero_positions(b: &Builder, x: &Value) -> Result<Vec<usize>> {
    ensure!(x.dtype != DType::String, "it needs numbers or booleans, but got strings");
    let values = b.read_numbers(x, "the number of non-zero values")?;
    Ok((0..values.len()).filter(|&position| values[position] != 0.0).collect())
}

fn compress(node: &mut Attributes) -> Result<Operator> {
    let axis = node.integer("axis")?;
    single(move |b, inputs| {
        let [x, condition] = inputs.first()?;
        let (x, axis) = if let Some(axis) = axis { (x.clone(), x.axis(axis)?) } else { (x.flattened(), 0) };
        let kept = non_zero_positions(b, condition)?.into_iter().map(|position| position as i64).collect();
        b.take(&x, axis, &Value::list(kept))
    })
}

fn non_zero(b: &mut Builder, x: &Value) -> Result<Value> {
    let found = non_zero_positions(b, x)?;
    let shape = x.with_rank(1).shape;
    b.table(&[shape.len(), found.len()], |at| {
        let axis = at / found.len();
        (found[at % found.len()] / count(&shape[axis + 1..]) % shape[axis]) as i64
    })
}
