//! Activations, spelt in primitives. On the `cpu` device the planner recognises GELU and ELU again.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use super::elementwise::unary;
use super::{Definition, map, op, single};
use crate::builder::{Binary, Builder, Reduce, Unary, Value};
use crate::error::Result;
use crate::graph::{Attributes, Operator};
use crate::shape::count;

pub const OPERATORS: &[Definition] = &[
    op("Relu", 1..=1, |_| unary(Unary::Relu)),
    op("Tanh", 1..=1, |_| unary(Unary::Tanh)),
    op("Sigmoid", 1..=1, |_| unary(Unary::Sigmoid)),
    op("LeakyRelu", 1..=1, |node| with_alpha(node, 0.01, |b, x, alpha| leaky(b, x, &x.scalar(alpha)))),
    op("PRelu", 2..=2, |_| single(|b, inputs| leaky(b, inputs.required(0)?, inputs.required(1)?))),
    op("ThresholdedRelu", 1..=1, |node| with_alpha(node, 1.0, thresholded)),
    op("Elu", 1..=1, |node| with_alpha(node, 1.0, |b, x, alpha| elu(b, x, alpha, 1.0))),
    op("Celu", 1..=1, |node| with_alpha(node, 1.0, |b, x, alpha| elu(b, x, alpha, alpha))),
    op("Selu", 1..=1, selu),
    op("HardSigmoid", 1..=1, hard_sigmoid),
    op("HardSwish", 1..=1, |_| map(|b, x| ramp(b, x, 1.0 / 6.0, 0.5).and_then(|gate| b.mul(x, &gate)))),
    op("Softplus", 1..=1, |_| map(softplus)),
    op("Softsign", 1..=1, |_| map(softsign)),
    op("Mish", 1..=1, |_| map(mish)),
    op("Swish", 1..=1, |node| with_alpha(node, 1.0, swish)),
    op("Gelu", 1..=1, gelu),
    op("Softmax", 1..=1, |node| along_axis(node, |b, x, axis| b.softmax(x, axis))),
    op("LogSoftmax", 1..=1, |node| along_axis(node, log_softmax)),
];

fn with_alpha(
    node: &mut Attributes,
    default: f32,
    lower: fn(&mut Builder, &Value, f64) -> Result<Value>,
) -> Result<Operator> {
    let alpha = node.float_or("alpha", default)?;
    map(move |b, x| lower(b, x.expect_float()?, alpha))
}

fn below_zero(b: &mut Builder, x: &Value, then: &Value) -> Result<Value> {
    let negative = b.with_number(Binary::Less, x, 0.0)?;
    b.select(&negative, then, x)
}

fn leaky(b: &mut Builder, x: &Value, slope: &Value) -> Result<Value> {
    let scaled = b.mul(x, slope)?;
    below_zero(b, x, &scaled)
}

fn thresholded(b: &mut Builder, x: &Value, alpha: f64) -> Result<Value> {
    let above = b.binary(Binary::Less, &x.scalar(alpha), x)?;
    b.select(&above, x, &x.scalar(0.0))
}

/// `alpha · (exp(x / width) − 1)` below zero.
fn elu(b: &mut Builder, x: &Value, alpha: f64, width: f64) -> Result<Value> {
    // An overflow in the branch not taken would still make its gradient NaN.
    let curve = b.with_number(Binary::Min, x, 0.0)?;
    let curve = b.with_number(Binary::Div, &curve, width)?;
    let curve = b.unary(Unary::Exp, &curve)?;
    let curve = b.with_number(Binary::Sub, &curve, 1.0)?;
    let curve = b.with_number(Binary::Mul, &curve, alpha)?;
    below_zero(b, x, &curve)
}

fn selu(node: &mut Attributes) -> Result<Operator> {
    let (alpha, gamma) = (node.float_or("alpha", 1.673_263_2)?, node.float_or("gamma", 1.050_701)?);
    map(move |b, x| elu(b, x, alpha, 1.0).and_then(|y| b.with_number(Binary::Mul, &y, gamma)))
}

fn ramp(b: &mut Builder, x: &Value, slope: f64, offset: f64) -> Result<Value> {
    [(Binary::Mul, slope), (Binary::Add, offset), (Binary::Max, 0.0), (Binary::Min, 1.0)]
        .into_iter()
        .try_fold(x.expect_float()?.clone(), |x, (function, number)| b.with_number(function, &x, number))
}

fn hard_sigmoid(node: &mut Attributes) -> Result<Operator> {
    let (alpha, beta) = (node.float_or("alpha", 0.2)?, node.float_or("beta", 0.5)?);
    map(move |b, x| ramp(b, x, alpha, beta))
}

fn softplus(b: &mut Builder, x: &Value) -> Result<Value> {
    // From here on the result is x in any precision, and eˣ heads for overflow.
    const LINEAR_FROM: f64 = 40.0;
    let curve = b.with_number(Binary::Min, x, LINEAR_FROM)?;
    let curve = b.unary(Unary::Exp, &curve)?;
    let curve = b.unary(Unary::Log1p, &curve)?;
    let curved = b.with_number(Binary::Less, x, LINEAR_FROM)?;
    b.select(&curved, &curve, x)
}

fn softsign(b: &mut Builder, x: &Value) -> Result<Value> {
    let size = b.unary(Unary::Abs, x.expect_float()?)?;
    let size = b.with_number(Binary::Add, &size, 1.0)?;
    b.div(x, &size)
}

fn mish(b: &mut Builder, x: &Value) -> Result<Value> {
    let gate = softplus(b, x)?;
    let gate = b.unary(Unary::Tanh, &gate)?;
    b.mul(x, &gate)
}

fn swish(b: &mut Builder, x: &Value, alpha: f64) -> Result<Value> {
    let gate = b.with_number(Binary::Mul, x, alpha)?;
    let gate = b.unary(Unary::Sigmoid, &gate)?;
    b.mul(x, &gate)
}

fn gelu(node: &mut Attributes) -> Result<Operator> {
    let approximate = node.choice("approximate", &[("none", false), ("tanh", true)])?;
    map(move |b, x| {
        let curve = if approximate {
            let square = b.mul(x.expect_float()?, x)?;
            let term = b.mul(&square, x)?;
            let term = b.with_number(Binary::Mul, &term, 0.044715)?;
            let sum = b.add(x, &term)?;
            let sum = b.with_number(Binary::Mul, &sum, FRAC_2_PI.sqrt())?;
            b.unary(Unary::Tanh, &sum)?
        } else {
            let scaled = b.with_number(Binary::Div, x, SQRT_2)?;
            b.unary(Unary::Erf, &scaled)?
        };
        let (half, gate) = (b.with_number(Binary::Mul, x, 0.5)?, b.with_number(Binary::Add, &curve, 1.0)?);
        b.mul(&half, &gate)
    })
}

/// Before opset 13, the axis and all that follow it count as one.
pub fn along_axis(node: &mut Attributes, lower: fn(&mut Builder, &Value, usize) -> Result<Value>) -> Result<Operator> {
    let flattens = node.opset < 13;
    let axis = node.integer_or("axis", if flattens { 1 } else { -1 })?;
    map(move |b, x| {
        let axis = x.axis(axis)?;
        let merged = [&x.shape[..axis], &[count(&x.shape[axis..])]].concat();
        lower(b, &x.reshape(if flattens { &merged } else { &x.shape })?, axis)?.reshape(&x.shape)
    })
}

fn log_softmax(b: &mut Builder, x: &Value, axis: usize) -> Result<Value> {
    let largest = b.reduce(Reduce::Max, x, &[axis])?;
    let shifted = b.sub(x, &largest)?;
    // The sum leaves out the 1 of the largest value, beside which the small terms would be lost.
    let tops = b.with_number(Binary::Equal, &shifted, 0.0).and_then(|tops| b.cast_like(&tops, x))?;
    let terms = b.unary(Unary::Exp, &shifted).and_then(|terms| b.sub(&terms, &tops))?;
    let ties = b.reduce(Reduce::Sum, &tops, &[axis]).and_then(|count| b.with_number(Binary::Sub, &count, 1.0))?;
    let rest = b.reduce(Reduce::Sum, &terms, &[axis]).and_then(|sum| b.add(&sum, &ties))?;
    let total = b.unary(Unary::Log1p, &rest)?;
    b.sub(&shifted, &total)
}
