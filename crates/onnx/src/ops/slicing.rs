//! Cutting and padding.

use super::{Definition, Integers, op, several, single};
use crate::builder::{Binary, Builder, Span, Value};
use crate::error::{Result, ensure};
use crate::graph::{Attributes, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] =
    &[op("Slice", 1..=5, slice), op("Split", 1..=2, split), op("Pad", 1..=4, pad), op("Trilu", 1..=2, triangle)];

fn slice(node: &mut Attributes) -> Result<Operator> {
    let (starts, ends) = (Integers::new(node, "starts", 1)?, Integers::new(node, "ends", 2)?);
    let (axes, steps) = (Integers::new(node, "axes", 3)?, Integers::new(node, "steps", 4)?);
    single(move |b, inputs| {
        let (mut x, starts, ends) = (inputs.required(0)?.clone(), starts.require(b, inputs)?, ends.require(b, inputs)?);
        let axes = axes.read(b, inputs)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
        let steps = steps.read(b, inputs)?.unwrap_or_else(|| vec![1; starts.len()]);
        ensure!([&ends, &axes, &steps].iter().all(|list| list.len() == starts.len()), "its lists differ in length");
        ensure!(!steps.contains(&0), "a step must not be zero");
        for (index, axis) in shape::axes(&axes, x.rank())?.into_iter().enumerate() {
            let size = x.shape[axis] as i64;
            let [start, end] = [starts[index], ends[index]].map(|bound| if bound < 0 { bound + size } else { bound });
            let step = steps[index].clamp(-size - 1, size + 1);
            let (start, end) = match step > 0 {
                true => (start.clamp(0, size), end.clamp(0, size)),
                false => (start.max(0).min(size - 1), end.clamp(-1, size - 1)),
            };
            let length = ((end - start + step - step.signum()) / step).max(0) as usize;
            x = b.slice(&x, Span { axis, start: start.max(0) as usize, step: step as isize, length })?;
        }
        Ok(x)
    })
}

fn split(node: &mut Attributes) -> Result<Operator> {
    let (axis, sizes, parts) = (node.integer_or("axis", 0)?, Integers::new(node, "split", 1)?, node.output_count());
    ensure!(parts > 0 && node.size("num_outputs")?.is_none_or(|count| count == parts), "its outputs are miscounted");
    several(move |b, inputs| {
        let x = inputs.required(0)?;
        let axis = x.axis(axis)?;
        let (size, share) = (x.shape[axis], x.shape[axis].div_ceil(parts));
        let sizes = match sizes.read(b, inputs)? {
            Some(sizes) => shape::from_values(&sizes)?,
            None => (0..parts).map(|part| size.saturating_sub(part * share).min(share)).collect(),
        };
        let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
        ensure!(sizes.len() == parts && total == size, "sizes {sizes:?} do not cut {size} into {parts} parts");
        let starts = sizes.iter().scan(0, |start, size| Some(std::mem::replace(start, *start + size)));
        starts.zip(&sizes).map(|(start, &size)| b.narrow(x, axis, start, size)).collect()
    })
}

/// Where a position outside an axis of some size takes its value from.
type Border = fn(i64, i64) -> i64;

const BORDERS: [(&str, Option<Border>); 4] = [
    ("constant", None),
    ("edge", Some(|position, size| position.clamp(0, size - 1))),
    ("wrap", Some(i64::rem_euclid)),
    ("reflect", Some(|position, size| size - 1 - (position.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs())),
];

fn pad(node: &mut Attributes) -> Result<Operator> {
    let (border, pads) = (node.choice("mode", &BORDERS)?, Integers::new(node, "pads", 1)?);
    let default = node.float_or("value", 0.0)?;
    single(move |b, inputs| {
        let (mut x, pads) = (inputs.required(0)?.clone(), pads.require(b, inputs)?);
        let axes = match inputs.optional(3) {
            Some(axes) => shape::axes(&b.read_integers(axes, "the axes")?, x.rank())?,
            None => (0..x.rank()).collect(),
        };
        ensure!(pads.len() == 2 * axes.len(), "pads {pads:?} do not fit {} axes", axes.len());
        ensure!(pads.iter().all(|pad| pad.unsigned_abs() < 1 << 40), "pads {pads:?} are too large");
        let filler = inputs.optional(2).map_or(Ok(x.scalar(default)), |filler| filler.reshape(&[]))?;
        for (index, &axis) in axes.iter().enumerate() {
            let (before, after) = (pads[index], pads[index + axes.len()]);
            let grown = [before, after].map(|pad| pad.max(0) as usize);
            // A constant pad may itself be cut by a negative one at the other end.
            if border.is_none() {
                x = extend(b, &x, axis, grown, None, &filler)?;
            }
            let size = x.shape[axis] as i64 + before.min(0) + after.min(0);
            ensure!(size >= 0, "pads {pads:?} remove more than shape {:?} has", x.shape);
            x = b.narrow(&x, axis, -before.min(0) as usize, size as usize)?;
            if border.is_some() {
                x = extend(b, &x, axis, grown, border, &filler)?;
            }
        }
        Ok(x)
    })
}

fn extend(
    b: &mut Builder,
    x: &Value,
    axis: usize,
    pads: [usize; 2],
    border: Option<Border>,
    filler: &Value,
) -> Result<Value> {
    let size = x.shape[axis];
    match border {
        _ if pads == [0, 0] => Ok(x.clone()),
        Some(border) => {
            ensure!(size > 0, "an empty axis has no values to pad with");
            let sources = b.table(&[pads[0] + size + pads[1]], |at| border(at as i64 - pads[0] as i64, size as i64))?;
            b.take(x, axis, &sources)
        }
        None => {
            let [before, after] = pads.map(|pad| b.expand(filler, &shape::replaced(&x.shape, axis, pad)));
            b.concat(&[before?, x.clone(), after?], axis)
        }
    }
}

fn triangle(node: &mut Attributes) -> Result<Operator> {
    let upper = node.flag("upper", true)?;
    single(move |b, inputs| {
        let x = inputs.required(0)?;
        let &[.., rows, columns] = &x.shape[..] else { return x.dims::<2>("the input").map(|_| x.clone()) };
        let diagonals = b.table(&[rows, columns], |at| (at % columns) as i64 - (at / columns) as i64)?;
        let k = inputs.optional(1).map_or(Ok(diagonals.scalar(0.0)), |k| k.reshape(&[]))?;
        let (low, high) = if upper { (&k, &diagonals) } else { (&diagonals, &k) };
        let kept = b.binary(Binary::LessOrEqual, low, high)?;
        b.select(&kept, x, &x.scalar(0.0))
    })
}
