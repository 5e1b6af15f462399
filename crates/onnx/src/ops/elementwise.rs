//! Arithmetic, comparison, logic and casts.

use super::{ANY, Definition, map, op, several, single};
use crate::builder::{Binary, Builder, Unary, Value};
use crate::error::{Fault, Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Inputs, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] = &[
    op("Abs", 1..=1, |_| unary(Unary::Abs)),
    op("Neg", 1..=1, |_| unary(Unary::Neg)),
    op("Sign", 1..=1, |_| unary(Unary::Sign)),
    op("Sqrt", 1..=1, |_| unary(Unary::Sqrt)),
    op("Reciprocal", 1..=1, |_| unary(Unary::Reciprocal)),
    op("Exp", 1..=1, |_| unary(Unary::Exp)),
    op("Log", 1..=1, |_| unary(Unary::Log)),
    op("Log1p", 1..=1, |_| unary(Unary::Log1p)),
    op("Sin", 1..=1, |_| unary(Unary::Sin)),
    op("Cos", 1..=1, |_| unary(Unary::Cos)),
    op("Tan", 1..=1, |_| unary(Unary::Tan)),
    op("Asin", 1..=1, |_| unary(Unary::Asin)),
    op("Acos", 1..=1, |_| unary(Unary::Acos)),
    op("Atan", 1..=1, |_| unary(Unary::Atan)),
    op("Sinh", 1..=1, |_| unary(Unary::Sinh)),
    op("Cosh", 1..=1, |_| unary(Unary::Cosh)),
    op("Asinh", 1..=1, |_| unary(Unary::Asinh)),
    op("Acosh", 1..=1, |_| unary(Unary::Acosh)),
    op("Atanh", 1..=1, |_| unary(Unary::Atanh)),
    op("Erf", 1..=1, |_| unary(Unary::Erf)),
    op("Floor", 1..=1, |_| unary(Unary::Floor)),
    op("Ceil", 1..=1, |_| unary(Unary::Ceil)),
    op("Round", 1..=1, |_| unary(Unary::Round)),
    op("IsNaN", 1..=1, |_| unary(Unary::IsNan)),
    op("IsInf", 1..=1, is_inf),
    op("Add", 2..=2, |_| fold(Binary::Add)),
    op("Sub", 2..=2, |_| fold(Binary::Sub)),
    op("Mul", 2..=2, |_| fold(Binary::Mul)),
    op("Div", 2..=2, |_| fold(Binary::Div)),
    op("Pow", 2..=2, |_| single(power)),
    op("Mod", 2..=2, modulo),
    op("Min", 1..=ANY, |_| fold(Binary::Min)),
    op("Max", 1..=ANY, |_| fold(Binary::Max)),
    op("Sum", 1..=ANY, |_| fold(Binary::Add)),
    op("Mean", 1..=ANY, |_| single(mean)),
    op("Clip", 1..=3, clip),
    op("Equal", 2..=2, |_| fold(Binary::Equal)),
    op("Less", 2..=2, |_| fold(Binary::Less)),
    op("LessOrEqual", 2..=2, |_| fold(Binary::LessOrEqual)),
    op("Greater", 2..=2, |_| swapped(Binary::Less)),
    op("GreaterOrEqual", 2..=2, |_| swapped(Binary::LessOrEqual)),
    op("Not", 1..=1, |_| map(|b, x| b.not(boolean(x)?))),
    op("And", 2..=2, |_| single(|b, inputs| logic(b, inputs, Binary::Min))),
    op("Or", 2..=2, |_| single(|b, inputs| logic(b, inputs, Binary::Max))),
    op("Xor", 2..=2, |_| single(|b, inputs| logic(b, inputs, Binary::Equal).and_then(|same| b.not(&same)))),
    op("Where", 3..=3, |_| single(|b, inputs| inputs.first().and_then(|[test, yes, no]| b.select(test, yes, no)))),
    op("Cast", 1..=1, cast),
    op("CastLike", 2..=2, cast_like),
    op("Identity", 1..=1, |_| map(|_, x| Ok(x.clone()))),
    op("Dropout", 1..=3, dropout),
];

/// These concern only the 8-bit floats.
const FLOAT8_ATTRIBUTES: &[&str] = &["saturate", "round_mode"];

pub fn unary(function: Unary) -> Result<Operator> {
    map(move |b, x| b.unary(function, x))
}

fn combine(b: &mut Builder, inputs: &Inputs, function: Binary) -> Result<Value> {
    (1..inputs.len())
        .try_fold(inputs.required(0)?.clone(), |total, next| b.binary(function, &total, inputs.required(next)?))
}

fn fold(function: Binary) -> Result<Operator> {
    single(move |b, inputs| combine(b, inputs, function))
}

fn swapped(function: Binary) -> Result<Operator> {
    single(move |b, inputs| b.binary(function, inputs.required(1)?, inputs.required(0)?))
}

fn boolean(x: &Value) -> Result<&Value> {
    ensure!(x.dtype == DType::Bool, "it needs bool values, but got {}", x.dtype);
    Ok(x)
}

fn logic(b: &mut Builder, inputs: &Inputs, function: Binary) -> Result<Value> {
    b.binary(function, boolean(inputs.required(0)?)?, inputs.required(1)?)
}

fn mean(b: &mut Builder, inputs: &Inputs) -> Result<Value> {
    let sum = combine(b, inputs, Binary::Add)?;
    b.with_number(Binary::Div, &sum, inputs.len() as f64)
}

fn power(b: &mut Builder, inputs: &Inputs) -> Result<Value> {
    let [base, exponent] = inputs.first()?;
    let shape = shape::broadcast(&base.shape, &exponent.shape)?;
    match exponent.number() {
        Some(2.0) => b.mul(base, base)?.reshape(&shape),
        Some(3.0) => b.mul(base, base).and_then(|square| b.mul(&square, base))?.reshape(&shape),
        _ if base.dtype.is_float() => b.cast_like(exponent, base).and_then(|power| b.binary(Binary::Pow, base, &power)),
        _ => {
            let wide = if exponent.dtype.is_float() { DType::F64 } else { DType::I64 };
            let (wide_base, exponent) = (b.cast(base, wide)?, b.cast(exponent, wide)?);
            let result = b.binary(Binary::Pow, &wide_base, &exponent)?;
            b.cast(&result, base.dtype)
        }
    }
}

fn modulo(node: &mut Attributes) -> Result<Operator> {
    let function = if node.flag("fmod", false)? { Binary::Remainder } else { Binary::Modulo };
    single(move |b, inputs| {
        let [x, y] = inputs.first()?;
        if !x.dtype.is_float() || x.dtype != y.dtype {
            return b.binary(function, x, y);
        }
        let (wide_x, wide_y) = (b.cast(x, DType::F64)?, b.cast(y, DType::F64)?);
        let rest = b.binary(function, &wide_x, &wide_y)?;
        b.cast_like(&rest, x)
    })
}

fn is_inf(node: &mut Attributes) -> Result<Operator> {
    let signs = (node.flag("detect_negative", true)?, node.flag("detect_positive", true)?);
    map(move |b, x| match (x.expect_float().map(|_| signs))? {
        (true, true) => b.unary(Unary::Abs, x).and_then(|size| b.with_number(Binary::Equal, &size, f64::INFINITY)),
        (true, false) => b.with_number(Binary::Equal, x, f64::NEG_INFINITY),
        (false, true) => b.with_number(Binary::Equal, x, f64::INFINITY),
        (false, false) => b.binary(Binary::Less, x, x),
    })
}

fn clip(node: &mut Attributes) -> Result<Operator> {
    let bounds = [(Binary::Max, node.float("min")?, 1), (Binary::Min, node.float("max")?, 2)];
    single(move |b, inputs| {
        bounds.iter().try_fold(inputs.required(0)?.clone(), |x, &(function, attribute, input)| {
            match inputs.optional(input).cloned().or(attribute.map(|bound| x.scalar(bound))) {
                Some(bound) => b.binary(function, &x, &bound.reshape(&[])?),
                None => Ok(x),
            }
        })
    })
}

fn cast(node: &mut Attributes) -> Result<Operator> {
    node.ignore(FLOAT8_ATTRIBUTES);
    // Exporters cast string labels to string.
    let code = node.required("to", Attributes::integer)?;
    let to = if code == i64::from(DType::String.code()) { DType::String } else { DType::from_code(code)? };
    map(move |b, x| b.cast(x, to))
}

fn cast_like(node: &mut Attributes) -> Result<Operator> {
    node.ignore(FLOAT8_ATTRIBUTES);
    single(|b, inputs| b.cast(inputs.required(0)?, inputs.required(1)?.dtype))
}

fn dropout(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["ratio", "seed"]);
    let wants_mask = node.wants_output(1);
    several(move |b, inputs| {
        let x = inputs.required(0)?;
        let training = inputs.optional(2).map_or(Ok(0), |flag| b.read_integer(flag, "training_mode"))? != 0;
        if training && inputs.optional(1).map_or(Ok(0.5), |ratio| b.read_number(ratio, "ratio"))? != 0.0 {
            return Err(Fault::unsupported("Dropout in training mode"));
        }
        let kept = Value::integers(&[], DType::Bool, vec![1]);
        Ok(if wants_mask { vec![x.clone(), b.expand(&kept, &x.shape)?] } else { vec![x.clone()] })
    })
}
