//! Linear quantisation, and products of quantised values.
//!
//! Integers live on the host, where arithmetic is slow. So a quantised result also has a float32 twin, and a model
//! that casts or dequantises it, as they all do, never computes the integers.

use super::window::{Sliding, convolve};
use super::{Definition, op, several, single};
use crate::builder::{Binary, Builder, Reduce, Unary, Value};
use crate::error::{Fault, Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Inputs, Operator};
use crate::shape;

pub const OPERATORS: &[Definition] = &[
    op("QuantizeLinear", 2..=3, quantize_linear),
    op("DequantizeLinear", 2..=3, dequantize_linear),
    op("DynamicQuantizeLinear", 1..=1, |_| several(quantize_dynamically)),
    op("MatMulInteger", 2..=4, |_| single(matmul_integer)),
    op("QLinearMatMul", 8..=8, |_| single(quantised_matmul)),
    op("ConvInteger", 2..=4, conv_integer),
    op("QLinearConv", 8..=9, quantised_conv),
];

/// How a scale or a zero point spreads over a tensor.
#[derive(Clone, Copy)]
struct Granularity {
    axis: i64,
    block: Option<usize>,
}

impl Granularity {
    fn new(node: &mut Attributes) -> Result<Self> {
        let block = shape::from_values(&[node.integer_or("block_size", 0)?])?[0];
        Ok(Self { axis: node.integer_or("axis", 1)?, block: (block > 0).then_some(block) })
    }

    /// `parameter` in float32, ready to broadcast to `x`.
    fn spread(self, b: &mut Builder, parameter: &Value, x: &Value) -> Result<Value> {
        let parameter = b.cast(parameter, DType::F32)?;
        if parameter.count() == 1 {
            return parameter.reshape(&[]);
        }
        let axis = x.axis(self.axis)?;
        let Some(block) = self.block else {
            let parameter = parameter.expect_shape(&[x.shape[axis]], "a scale or a zero point")?;
            return parameter.reshape(&shape::replaced(&vec![1; x.rank()], axis, x.shape[axis]));
        };
        parameter
            .expect_shape(&shape::replaced(&x.shape, axis, x.shape[axis].div_ceil(block)), "a scale or a zero point")?;
        let blocks = b.table(&[x.shape[axis]], |at| (at / block) as i64)?;
        b.take(&parameter, axis, &blocks)
    }
}

/// One scale for each filter of a convolution's weights.
const BY_FILTER: Granularity = Granularity { axis: 0, block: None };

/// Whole numbers in float32, clamped to the range of `dtype`, as integers of that type.
fn saturate(b: &mut Builder, whole: &Value, dtype: DType) -> Result<Value> {
    if !matches!(dtype, DType::U8 | DType::I8 | DType::U16 | DType::I16) {
        return Err(Fault::unsupported(format!("quantising to {dtype}")));
    }
    let (lowest, highest) = (Reduce::Max.identity(dtype), Reduce::Min.identity(dtype));
    // Unlike Max, a comparison also turns NaN into the lowest value, as ONNX Runtime does.
    let is_above = b.binary(Binary::Less, &whole.scalar(lowest), whole)?;
    let floats = b.select(&is_above, whole, &whole.scalar(lowest))?;
    let floats = b.with_number(Binary::Min, &floats, highest)?;
    let integers = b.cast(&floats, dtype)?;
    Ok(b.with_float_twin(integers, floats))
}

/// All three are float32.
fn quantize(b: &mut Builder, x: &Value, scale: &Value, zero_point: &Value, dtype: DType) -> Result<Value> {
    let steps = b.div(x, scale).and_then(|steps| b.unary(Unary::Round, &steps))?;
    let steps = b.add(&steps, zero_point)?;
    saturate(b, &steps, dtype)
}

/// The integers `x` less their zero point, both cast to `dtype`.
fn centred(b: &mut Builder, x: &Value, zero_point: Option<&Value>, dtype: DType) -> Result<Value> {
    ensure!(x.dtype.is_integer(), "it needs integers, but got {}", x.dtype);
    let wide = b.cast(x, dtype)?;
    let Some(zero_point) = zero_point else { return Ok(wide) };
    let zero_point = if zero_point.count() == 1 { zero_point.reshape(&[])? } else { zero_point.clone() };
    let difference = b.cast(&zero_point, dtype).and_then(|zero_point| b.sub(&wide, &zero_point))?;
    difference.expect_shape(&x.shape, "a tensor less its zero point").cloned()
}

fn quantize_linear(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["saturate"]);
    let (granularity, output) = (Granularity::new(node)?, node.integer("output_dtype")?.filter(|&code| code != 0));
    let output = output.map(DType::from_code).transpose()?;
    single(move |b, inputs| {
        let [x, scale] = inputs.first()?;
        let dtype = inputs.optional(2).map(|zero_point| zero_point.dtype).or(output).unwrap_or(DType::U8);
        let (x, scale) = (b.cast(x, DType::F32)?, granularity.spread(b, scale, x)?);
        let zero_point = inputs.optional(2).map_or(Ok(x.scalar(0.0)), |given| granularity.spread(b, given, &x))?;
        quantize(b, &x, &scale, &zero_point, dtype)
    })
}

fn dequantize(
    b: &mut Builder,
    granularity: Granularity,
    x: &Value,
    scale: &Value,
    zero: Option<&Value>,
) -> Result<Value> {
    let zero_point = zero.map(|zero_point| granularity.spread(b, zero_point, x)).transpose()?;
    let (steps, scale) = (centred(b, x, zero_point.as_ref(), DType::F32)?, granularity.spread(b, scale, x)?);
    b.mul(&steps, &scale)
}

fn dequantize_linear(node: &mut Attributes) -> Result<Operator> {
    let (granularity, output) = (Granularity::new(node)?, node.integer("output_dtype")?.filter(|&code| code != 0));
    let output = output.map(DType::from_code).transpose()?;
    single(move |b, inputs| {
        let [x, scale] = inputs.first()?;
        let y = dequantize(b, granularity, x, scale.expect_float()?, inputs.optional(2))?;
        b.cast(&y, output.unwrap_or(scale.dtype))
    })
}

/// To uint8, over a range that holds the values and 0.
fn quantize_dynamically(b: &mut Builder, inputs: &Inputs) -> Result<Vec<Value>> {
    let x = b.cast(inputs.required(0)?.expect_float()?, DType::F32)?;
    let [low, high] = [(Reduce::Min, Binary::Min), (Reduce::Max, Binary::Max)].map(|(reduce, with_zero)| {
        let extreme = b.reduce(reduce, &x.flattened(), &[0])?.reshape(&[])?;
        b.with_number(with_zero, &extreme, 0.0)
    });
    let (low, high) = (low?, high?);
    let (is_flat, range) = (b.binary(Binary::Equal, &high, &low)?, b.sub(&high, &low)?);
    let scale = b.with_number(Binary::Div, &range, 255.0).and_then(|step| b.select(&is_flat, &x.scalar(1.0), &step))?;
    let depth = b.unary(Unary::Neg, &low)?;
    let zero_point = quantize(b, &depth, &scale, &x.scalar(0.0), DType::U8)?;
    let shift = b.cast(&zero_point, DType::F32)?;
    Ok(vec![quantize(b, &x, &scale, &shift, DType::U8)?, scale, zero_point])
}

/// A parameter of the left matrix of a product. A vector has one value for each row.
fn by_row(parameter: &Value) -> Result<Value> {
    if parameter.rank() == 1 { parameter.reshape(&[parameter.count(), 1]) } else { Ok(parameter.clone()) }
}

fn expect_bytes(values: [&Value; 2], zero_points: [Option<&Value>; 2]) -> Result<()> {
    for (values, zero_point) in values.into_iter().zip(zero_points) {
        ensure!(matches!(values.dtype, DType::U8 | DType::I8), "it needs int8 or uint8, but got {}", values.dtype);
        ensure!(zero_point.is_none_or(|own| own.dtype == values.dtype), "a zero point must have its tensor's type");
    }
    Ok(())
}

/// Whether `right` is a constant matrix, with one zero point in all or one for each column.
fn is_weight(right: &Value, zero_point: &Value) -> bool {
    let is_matrix = right.fixed().is_some() && right.rank() == 2;
    is_matrix && (zero_point.count() == 1 || zero_point.shape == right.shape[1..])
}

/// The product of two matrices of bytes less their zero points, in float32.
fn float_product(b: &mut Builder, [left, right]: [&Value; 2], zero_points: [Option<&Value>; 2]) -> Result<Value> {
    expect_bytes([left, right], zero_points)?;
    let [left_zero, right_zero] = zero_points.map(|given| given.cloned().unwrap_or_else(|| right.scalar(0.0)));
    if is_weight(right, &right_zero)
        && left_zero.count() == 1
        && left.shape.last() == right.shape.first()
        && let Some(product) = b.try_quantised_product([left, &left_zero], [right, &right_zero])?
    {
        return Ok(product);
    }
    let left = centred(b, left, zero_points[0].map(by_row).transpose()?.as_ref(), DType::F32)?;
    let right = centred(b, right, zero_points[1], DType::F32)?;
    b.matmul(&left, &right)
}

fn matmul_integer(b: &mut Builder, inputs: &Inputs) -> Result<Value> {
    let ([left, right], zero_points) = (inputs.first()?, [inputs.optional(2), inputs.optional(3)]);
    let floats = float_product(b, [left, right], zero_points)?;
    let left = centred(b, left, zero_points[0].map(by_row).transpose()?.as_ref(), DType::I32)?;
    let exact = match zero_points[1].filter(|zero_point| is_weight(right, zero_point)) {
        // The zero point is taken off afterwards, so that planning makes no copy of the weights.
        Some(zero_point) => {
            let product = b.matmul(&left, &right.with_dtype(DType::I32))?;
            let sums = b.reduce(Reduce::Sum, &left, &[left.rank() - 1])?;
            let excess = b.mul(&sums, &zero_point.flattened().with_dtype(DType::I32))?;
            b.sub(&product, &excess)?
        }
        None => centred(b, &right.with_dtype(DType::I32), zero_points[1], DType::I32)
            .and_then(|right| b.matmul(&left, &right))?,
    };
    Ok(b.with_float_twin(exact, floats))
}

fn quantised_matmul(b: &mut Builder, inputs: &Inputs) -> Result<Value> {
    let [left, left_scale, left_zero, right, right_scale, right_zero, scale, zero_point] = inputs.first()?;
    let product = float_product(b, [left, right], [Some(left_zero), Some(right_zero)])?;
    let [left_scale, right_scale, scale, shift] = [&by_row(left_scale)?, right_scale, scale, zero_point].map(|given| {
        let wide = b.cast(given, DType::F32)?;
        if wide.count() == 1 { wide.reshape(&[]) } else { Ok(wide) }
    });
    let y = b.mul(&left_scale?, &right_scale?).and_then(|both| b.mul(&product, &both))?;
    quantize(b, &y, &scale?, &shift?, zero_point.dtype)
}

/// In float64, which holds every sum exactly.
fn conv_integer(node: &mut Attributes) -> Result<Operator> {
    let (sliding, groups) = (Sliding::new(node)?, node.size("group")?.unwrap_or(1));
    single(move |b, inputs| {
        let [x, weights] = inputs.first()?;
        expect_bytes([x, weights], [inputs.optional(2), inputs.optional(3)])?;
        let zero_points = inputs.optional(3).map(|given| BY_FILTER.spread(b, given, weights)).transpose()?;
        let x = centred(b, x, inputs.optional(2), DType::F64)?;
        let weights = centred(b, weights, zero_points.as_ref(), DType::F64)?;
        convolve(b, &sliding, groups, &x, (&weights, None)).and_then(|sums| b.cast(&sums, DType::I32))
    })
}

fn quantised_conv(node: &mut Attributes) -> Result<Operator> {
    let (sliding, groups) = (Sliding::new(node)?, node.size("group")?.unwrap_or(1));
    single(move |b, inputs| {
        let [x, x_scale, x_zero, weights, weight_scale, weight_zero, scale, zero_point] = inputs.first()?;
        expect_bytes([x, weights], [Some(x_zero), Some(weight_zero)])?;
        let [x_scale, scale, shift] =
            [x_scale, scale, zero_point].map(|given| b.cast(&given.reshape(&[])?, DType::F32));
        let steps = b.cast(weight_scale, DType::F32).and_then(|own| b.mul(&own, &x_scale?))?;
        let bias = inputs.optional(8).map(|bias| dequantize(b, BY_FILTER, bias, &steps, None)).transpose()?;
        let weights = dequantize(b, BY_FILTER, weights, &steps, Some(weight_zero))?;
        let x = centred(b, x, Some(x_zero), DType::F32)?;
        let y = convolve(b, &sliding, groups, &x, (&weights, bias.as_ref()))?;
        quantize(b, &y, &scale?, &shift?, zero_point.dtype)
    })
}
