//! Norms, spelt in primitives. On the `cpu` device the planner recognises them again.

use super::reduction::{Reduction, l1, l2};
use super::{Definition, map, op, several, single};
use crate::builder::{Binary, Builder, Reduce, Unary, Value};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Operator};
use crate::shape::{self, count};

pub const OPERATORS: &[Definition] = &[
    op("LayerNormalization", 2..=3, |node| trailing(node, true)),
    op("RMSNormalization", 2..=2, |node| trailing(node, false)),
    op("BatchNormalization", 5..=5, batch),
    op("InstanceNormalization", 3..=3, |node| grouped(node, None)),
    op("GroupNormalization", 3..=3, |node| {
        node.required("num_groups", Attributes::size).and_then(|n| grouped(node, Some(n)))
    }),
    op("LpNormalization", 1..=1, unit_length),
];

/// The normalised values, the mean if it is removed, and the inverse of the spread, over `axis` and all after it.
fn standardise(
    b: &mut Builder,
    x: &Value,
    axis: usize,
    centres: bool,
    epsilon: f64,
) -> Result<(Value, Option<Value>, Value)> {
    let axes = Vec::from_iter(axis..x.expect_float()?.rank());
    let mean = centres.then(|| b.reduce(Reduce::Mean, x, &axes)).transpose()?;
    let centred = mean.as_ref().map_or(Ok(x.clone()), |mean| b.sub(x, mean))?;
    let squares = b.mul(&centred, &centred)?;
    let variance = b.reduce(Reduce::Mean, &squares, &axes)?;
    let inverse = inverse_spread(b, &variance, epsilon)?;
    Ok((b.mul(&centred, &inverse)?, mean, inverse))
}

fn inverse_spread(b: &mut Builder, variance: &Value, epsilon: f64) -> Result<Value> {
    let variance = b.with_number(Binary::Add, variance, epsilon)?;
    let spread = b.unary(Unary::Sqrt, &variance)?;
    b.unary(Unary::Reciprocal, &spread)
}

fn affine(b: &mut Builder, x: &Value, gain: &Value, bias: Option<&Value>) -> Result<Value> {
    let x = b.cast_like(x, gain.expect_float()?)?;
    let scaled = b.mul(&x, gain)?;
    let y = bias.map_or(Ok(scaled.clone()), |bias| b.add(&scaled, bias))?;
    ensure!(y.shape == x.shape, "the scale or the bias does not broadcast to shape {:?}", x.shape);
    Ok(y)
}

/// Statistics are taken in float32, or in float64 for an input of that type.
fn check_precision(node: &mut Attributes) -> Result<()> {
    match node.dtype("stash_type")? {
        Some(DType::F64) => Err(node.unsupported("stash_type float64")),
        _ => Ok(()),
    }
}

fn trailing(node: &mut Attributes, centres: bool) -> Result<Operator> {
    check_precision(node)?;
    let (axis, epsilon) = (node.integer_or("axis", -1)?, node.float_or("epsilon", 1e-5)?);
    let wants_statistics = centres && node.output_count() > 1;
    several(move |b, inputs| {
        let [x, gain] = inputs.first()?;
        let (y, mean, inverse) = standardise(b, x, x.axis(axis)?, centres, epsilon)?;
        let mut outputs = vec![affine(b, &y, gain, inputs.optional(2))?];
        for statistic in mean.iter().chain([&inverse]).filter(|_| wants_statistics) {
            outputs.push(b.cast(statistic, DType::F32)?);
        }
        Ok(outputs)
    })
}

/// One value per channel of `x`, in its type, ready to broadcast.
fn per_channel(b: &mut Builder, values: &Value, x: &Value) -> Result<Value> {
    let channels = x.shape[x.axis(1)?];
    let values = b.cast_like(values.expect_shape(&[channels], "a parameter")?, x)?;
    values.reshape(&shape::replaced(&vec![1; x.rank()], 1, channels))
}

fn batch(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["momentum"]);
    if node.flag("training_mode", false)? || !node.flag("spatial", true)? || node.wants_output(1) {
        return Err(node.unsupported("training mode or spatial = 0"));
    }
    let epsilon = node.float_or("epsilon", 1e-5)?;
    single(move |b, inputs| {
        let x = inputs.required(0)?;
        let [gain, bias, mean, variance] = [1, 2, 3, 4].map(|index| per_channel(b, inputs.required(index)?, x));
        let inverse = inverse_spread(b, &variance?, epsilon)?;
        let (centred, gain) = (b.sub(x, &mean?)?, b.mul(&gain?, &inverse)?);
        affine(b, &centred, &gain, Some(&bias?))
    })
}

/// Without a number of groups, each channel is its own.
fn grouped(node: &mut Attributes, groups: Option<usize>) -> Result<Operator> {
    check_precision(node)?;
    if groups.is_some() && node.opset < 21 {
        return Err(node.unsupported("its form before opset 21"));
    }
    let epsilon = node.float_or("epsilon", 1e-5)?;
    single(move |b, inputs| {
        let [x, gain, bias] = inputs.first()?;
        let (gain, bias) = (per_channel(b, gain, x)?, per_channel(b, bias, x)?);
        let groups = groups.unwrap_or(x.shape[1]).max(1);
        ensure!(x.shape[1] % groups == 0, "{} channels do not divide into {groups} groups", x.shape[1]);
        let rows = x.reshape(&[x.shape[0], groups, count(&x.shape[1..]) / groups])?;
        let (y, ..) = standardise(b, &rows, 2, true, epsilon)?;
        affine(b, &y.reshape(&x.shape)?, &gain, Some(&bias))
    })
}

/// `x` over its norm along `axis`, or as it is where the norm is 0.
pub fn divide_by_norm(b: &mut Builder, x: &Value, axis: usize, norm: Reduction) -> Result<Value> {
    let norm = norm(b, x.expect_float()?, &[axis])?;
    let zero = b.with_number(Binary::Equal, &norm, 0.0)?;
    let divisor = b.select(&zero, &norm.scalar(1.0), &norm)?;
    b.div(x, &divisor)
}

fn unit_length(node: &mut Attributes) -> Result<Operator> {
    let (axis, order) = (node.integer_or("axis", -1)?, node.integer_or("p", 2)?);
    ensure!(order == 1 || order == 2, "p must be 1 or 2, not {order}");
    map(move |b, x| divide_by_norm(b, x, x.axis(axis)?, if order == 1 { l1 } else { l2 }))
}
