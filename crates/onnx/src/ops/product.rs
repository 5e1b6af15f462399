//! Matrix products.

use super::{Definition, op, single};
use crate::builder::{Binary, Builder, Value};
use crate::error::{Fault, Result, ensure};
use crate::graph::{Attributes, Operator};

pub const OPERATORS: &[Definition] = &[
    op("MatMul", 2..=2, |_| single(|b, inputs| b.matmul(inputs.required(0)?, inputs.required(1)?))),
    op("Gemm", 2..=3, gemm),
];

/// `x` times the transpose of a matrix stored as `[outputs, inputs]`.
pub fn project(b: &mut Builder, x: &Value, weights: &Value) -> Result<Value> {
    weights.dims::<2>("the weights")?;
    let weights = b.swap_axes(weights, 0, 1)?;
    b.matmul(x, &weights)
}

fn gemm(node: &mut Attributes) -> Result<Operator> {
    let (alpha, beta) = (node.float_or("alpha", 1.0)?, node.float_or("beta", 1.0)?);
    let (turns_a, turns_b) = (node.flag("transA", false)?, node.flag("transB", false)?);
    single(move |b, inputs| {
        let [left, right] = inputs.first()?;
        right.dims::<2>("B")?;
        if !left.dtype.is_float() && (alpha.fract() != 0.0 || beta.fract() != 0.0) {
            return Err(Fault::unsupported("Gemm on integers with a fractional alpha or beta"));
        }
        let rank = left.rank();
        let left = if turns_a && rank > 1 { b.swap_axes(left, rank - 2, rank - 1)? } else { left.clone() };
        let product = if turns_b { project(b, &left, right)? } else { b.matmul(&left, right)? };
        let product = b.with_number(Binary::Mul, &product, alpha)?;
        let Some(offset) = inputs.optional(2).filter(|_| beta != 0.0) else { return Ok(product) };
        let offset = b.with_number(Binary::Mul, offset, beta)?;
        let sum = b.add(&product, &offset)?;
        ensure!(sum.shape == product.shape, "C of shape {:?} does not broadcast to {:?}", offset.shape, product.shape);
        Ok(sum)
    })
}
