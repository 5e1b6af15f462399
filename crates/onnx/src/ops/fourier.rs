//! The discrete Fourier transform, as products with small matrices, so that it runs on every device and has gradients.

use std::f64::consts::TAU;

use super::{Definition, op, single};
use crate::builder::{Binary, Builder, Value};
use crate::error::{Result, ensure};
use crate::graph::{Attributes, Operator};
use crate::shape::{self, count};

pub const OPERATORS: &[Definition] = &[op("DFT", 1..=3, dft)];

/// A transform up to this length is one product.
const LONGEST_PRODUCT: usize = 128;

/// Real and imaginary parts of one shape.
type Complex = [Value; 2];

fn each(parts: &Complex, mut change: impl FnMut(&Value) -> Result<Value>) -> Result<Complex> {
    Ok([change(&parts[0])?, change(&parts[1])?])
}

/// `exp(2πi · turns(position))` at each flat position of `shape`.
fn phases(b: &Builder, like: &Value, shape: &[usize], turns: impl Fn(usize) -> f64) -> Result<Complex> {
    let part = |wave: fn(f64) -> f64| b.float_table(like, shape, |at| wave(TAU * turns(at)));
    Ok([part(f64::cos)?, part(f64::sin)?])
}

type Product<'b> = fn(&mut Builder<'b>, &Value, &Value) -> Result<Value>;

fn multiply<'b>(
    b: &mut Builder<'b>,
    product: Product<'b>,
    [re, im]: &Complex,
    [cos, sin]: &Complex,
) -> Result<Complex> {
    let terms = [product(b, re, cos)?, product(b, im, sin)?, product(b, re, sin)?, product(b, im, cos)?];
    Ok([b.sub(&terms[0], &terms[1])?, b.add(&terms[2], &terms[3])?])
}

/// `x` of `[rows, length]`, cut or filled with zeros to `wanted`.
fn fitted(b: &mut Builder, x: &Value, wanted: usize) -> Result<Value> {
    let kept = b.narrow(x, 1, 0, wanted.min(x.shape[1]))?;
    let zeros = b.fill(x, &[x.shape[0], wanted - kept.shape[1]], 0.0)?;
    b.concat(&[kept, zeros], 1)
}

/// Transforms each row, without scaling. `sign` is that of the exponent.
fn transform(b: &mut Builder, x: &Complex, sign: f64) -> Result<Complex> {
    let [rows, length] = x[0].dims("the signal")?;
    let turns = |product: usize| sign * (product % length) as f64 / length as f64;
    if length <= LONGEST_PRODUCT {
        let matrix = phases(b, &x[0], &[length, length], |at| turns(at / length * (at % length)))?;
        return multiply(b, Builder::matmul, x, &matrix);
    }
    let Some(outer) = (2..=length.isqrt()).rev().find(|&factor| length.is_multiple_of(factor)) else {
        return transform_prime(b, x, sign);
    };
    // Cooley and Tukey: transform the columns of `[outer, inner]`, turn each entry, and then transform the rows.
    let inner = length / outer;
    let transposed = |b: &mut Builder, x: &Complex, [height, width]: [usize; 2], shape: [usize; 2]| {
        each(x, |part| b.swap_axes(&part.reshape(&[rows, height, width])?, 1, 2)?.reshape(&shape))
    };
    let columns = transposed(b, x, [outer, inner], [rows * inner, outer])?;
    let columns = each(&transform(b, &columns, sign)?, |part| part.reshape(&[rows, length]))?;
    let twiddles = phases(b, &x[0], &[length], |at| turns(at / outer * (at % outer)))?;
    let turned = multiply(b, Builder::mul, &columns, &twiddles)?;
    let lines = transposed(b, &turned, [inner, outer], [rows * outer, inner])?;
    let lines = transform(b, &lines, sign)?;
    transposed(b, &lines, [outer, inner], [rows, length])
}

/// Bluestein's method: a convolution with a chirp, by transforms whose length is a power of two.
fn transform_prime(b: &mut Builder, x: &Complex, sign: f64) -> Result<Complex> {
    let length = x[0].shape[1];
    let padded = (2 * length).next_power_of_two();
    let turns = |at: usize| sign * ((at as u128).pow(2) % (2 * length as u128)) as f64 / (2 * length) as f64;
    let chirp = phases(b, &x[0], &[length], turns)?;
    let signal =
        multiply(b, Builder::mul, x, &chirp).and_then(|signal| each(&signal, |part| fitted(b, part, padded)))?;
    let filter = phases(b, &x[0], &[1, padded], |at| -turns(at.min(padded - at)))?;
    let filter = each(&filter, |part| b.with_number(Binary::Div, part, padded as f64))?;
    let (signal, filter) = (transform(b, &signal, -1.0)?, transform(b, &filter, -1.0)?);
    let convolved = multiply(b, Builder::mul, &signal, &filter).and_then(|product| transform(b, &product, 1.0))?;
    let convolved = each(&convolved, |part| fitted(b, part, length))?;
    multiply(b, Builder::mul, &convolved, &chirp)
}

fn dft(node: &mut Attributes) -> Result<Operator> {
    let (inverse, one_sided) = (node.flag("inverse", false)?, node.flag("onesided", false)?);
    let default_axis = if node.opset < 20 { node.integer_or("axis", 1)? } else { -2 };
    single(move |b, inputs| {
        let x = inputs.required(0)?.expect_float()?;
        let axis = x.axis(inputs.optional(2).map_or(Ok(default_axis), |axis| b.read_integer(axis, "the axis"))?)?;
        let last = x.rank() - 1;
        let fits = axis < last && matches!(x.shape[last], 1 | 2);
        ensure!(fits, "the last axis of {:?} must hold real or complex parts, and is not transformed", x.shape);
        let gives_real = inverse && one_sided;
        let length = match inputs.optional(1) {
            Some(length) => shape::from_values(&[b.read_integer(length, "dft_length")?])?[0],
            None if gives_real => 2 * x.shape[axis].saturating_sub(1),
            None => x.shape[axis],
        };
        ensure!(length > 0, "the length of the transform must be at least 1");
        b.check_bytes((length as u64).saturating_mul(8))?;

        let moved = b.swap_axes(x, axis, last - 1)?;
        let (outer, bins) = (&moved.shape[..last - 1], length / 2 + 1);
        let [re, im] = [0, 1].map(|part| match part < x.shape[last] {
            true => {
                b.pick(&moved, last, part)?.reshape(&[count(outer), x.shape[axis]]).and_then(|x| fitted(b, &x, length))
            }
            false => b.fill(x, &[count(outer), length], 0.0),
        });
        let mut signal = [re?, im?];
        if inverse {
            // Of half a spectrum, each bin also stands for its mirror image, unless it is its own.
            let copies = |bin: usize| match bin {
                _ if !gives_real || bin == 0 || 2 * bin == length => 1.0,
                _ if bin < bins => 2.0,
                _ => 0.0,
            };
            let weights = b.float_table(x, &[length], |bin| copies(bin) / length as f64)?;
            signal = each(&signal, |part| b.mul(part, &weights))?;
        }
        let kept = if one_sided && !inverse { bins } else { length };
        let result = transform(b, &signal, if inverse { 1.0 } else { -1.0 })?;
        let result = each(&result, |part| fitted(b, part, kept)?.reshape(&[outer, &[kept, 1]].concat()))?;
        let result = b.concat(&result[..if gives_real { 1 } else { 2 }], last)?;
        b.swap_axes(&result, axis, last - 1)
    })
}
