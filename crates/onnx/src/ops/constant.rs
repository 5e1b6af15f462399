//! Tensors made from attributes and shapes.

use super::{Definition, map, op, single};
use crate::builder::Value;
use crate::error::{Fault, Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] = &[
    op("Constant", 0..=0, constant),
    op("ConstantOfShape", 1..=1, constant_of_shape),
    op("Range", 3..=3, range),
    op("Shape", 1..=1, shape_of),
    op("Size", 1..=1, |_| map(|_, x| Value::list(vec![x.count() as i64]).reshape(&[]))),
];

fn constant(node: &mut Attributes) -> Result<Operator> {
    let forms = [
        node.tensor("value")?,
        node.floats("value_floats")?.map(Value::floats),
        node.integers("value_ints")?.map(Value::list),
        node.float("value_float")?.map(|value| Value::floats(vec![value as f32]).reshape(&[])).transpose()?,
        node.integer("value_int")?.map(|value| Value::integers(&[], DType::I64, vec![value])),
    ];
    let mut given = forms.into_iter().flatten();
    let value = given.next().ok_or_else(|| Fault::unsupported("Constant without a dense numeric value"))?;
    ensure!(given.next().is_none(), "it has more than one value");
    single(move |b, _| b.adapted(&value))
}

fn constant_of_shape(node: &mut Attributes) -> Result<Operator> {
    let value = node.tensor("value")?.unwrap_or_else(|| Value::floats(vec![0.0])).reshape(&[])?;
    map(move |b, shape| b.expand(&value, &shape::from_values(&b.read_integers(shape, "the shape")?)?))
}

fn range(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["stash_type"]);
    single(|b, inputs| {
        let [start, limit, delta] = inputs.first()?;
        ensure!(start.dtype == limit.dtype && start.dtype == delta.dtype, "its inputs must have one type");
        let length = if start.dtype.is_float() {
            let [start, limit, delta] = [start, limit, delta].map(|value| b.read_number(value, "the range"));
            let (start, limit, delta) = (start?, limit?, delta?);
            let length = ((limit - start) / delta).ceil();
            ensure!(length.is_finite(), "a range from {start} to {limit} in steps of {delta} has no end");
            length as usize
        } else {
            let [start, limit, delta] = [start, limit, delta].map(|value| b.read_integer(value, "the range"));
            let (span, delta) = (i128::from(limit?) - i128::from(start?), i128::from(delta?));
            ensure!(delta != 0, "the step must not be zero");
            usize::try_from(((span + delta - delta.signum()) / delta).max(0)).unwrap_or(usize::MAX)
        };
        let positions = b.table(&[length], |position| position as i64)?;
        let positions = b.cast_like(&positions, start)?;
        let offsets = b.mul(&positions, &delta.reshape(&[])?)?;
        b.add(&offsets, &start.reshape(&[])?)
    })
}

fn shape_of(node: &mut Attributes) -> Result<Operator> {
    let bounds = [node.integer_or("start", 0)?, node.integer_or("end", i64::MAX)?];
    map(move |_, x| {
        let rank = x.rank() as i64;
        let [start, end] = bounds.map(|bound| if bound < 0 { bound + rank } else { bound }.clamp(0, rank) as usize);
        Ok(Value::list(x.shape[start..end.max(start)].iter().map(|&dim| dim as i64).collect()))
    })
}
