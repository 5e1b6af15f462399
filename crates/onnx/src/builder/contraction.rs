//! Steps that work along an axis, and matrix products.

use lcembed_kernels::Order;

use super::Builder;
use super::arithmetic::same_type;
use crate::compute::{Primitive, Reduce, Tuned};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::shape::{self, count};
use crate::tensor::{Placement, Value};

/// `x` as `[outer, size, inner]`, with `axes` in the middle.
fn around(x: &Value, axes: std::ops::Range<usize>) -> Result<Value> {
    x.reshape(&[count(&x.shape[..axes.start]), count(&x.shape[axes.clone()]), count(&x.shape[axes.end..])])
}

fn expect_numbers(x: &Value) -> Result<()> {
    ensure!(x.dtype.is_float() || x.dtype.is_integer(), "it needs numbers, but got {}", x.dtype);
    Ok(())
}

impl Builder<'_> {
    /// Leaves a 1 in place of each of `axes`.
    pub fn reduce(&mut self, function: Reduce, x: &Value, axes: &[usize]) -> Result<Value> {
        if !(x.dtype == DType::Bool && matches!(function, Reduce::Max | Reduce::Min)) {
            expect_numbers(x)?;
        }
        let reduced = |axis| axes.contains(&axis);
        let shape: Vec<usize> = (0..x.rank()).map(|axis| if reduced(axis) { 1 } else { x.shape[axis] }).collect();
        if x.count() == 0 {
            return self.fill(x, &shape, function.identity(x.dtype));
        }
        if count(&shape) == x.count() {
            return Ok(x.clone());
        }
        let (first, last) = (axes.iter().min().unwrap_or(&0), axes.iter().max().unwrap_or(&0));
        let x = if (*first..*last).all(|axis| reduced(axis) || x.shape[axis] == 1) {
            around(x, *first..last + 1)?
        } else {
            let order: Vec<usize> = (0..x.rank()).filter(|&axis| !reduced(axis)).chain(axes.iter().copied()).collect();
            around(&self.permute(x, &order)?, x.rank() - axes.len()..x.rank())?
        };
        let (like, kept) = ((x.dtype, x.placement), shape::replaced(&x.shape, 1, 1));
        self.emit(Primitive::Reduce(function), vec![x], kept, like)?.reshape(&shape)
    }

    pub fn cumulative_sum(&mut self, x: &Value, axis: usize) -> Result<Value> {
        expect_numbers(x)?;
        let lanes = around(x, axis..axis + 1)?;
        self.emit(Primitive::CumulativeSum, vec![lanes.clone()], lanes.shape, (x.dtype, x.placement))?.reshape(&x.shape)
    }

    /// The indices that sort `x` along `axis`. It runs on the host, since GPU sorts do not keep ties in order.
    pub fn order(&mut self, x: &Value, axis: usize, descending: bool) -> Result<Value> {
        expect_numbers(x)?;
        let placement = if x.dtype.is_float() { Placement::Double } else { Placement::Integer };
        let lanes = self.move_to(&around(x, axis..axis + 1)?, placement)?;
        let like = (DType::I64, Placement::Integer);
        self.emit(Primitive::Order { descending }, vec![lanes.clone()], lanes.shape, like)?.reshape(&x.shape)
    }

    pub fn softmax(&mut self, x: &Value, axis: usize) -> Result<Value> {
        self.emit(Primitive::Softmax(axis), vec![x.expect_float()?.clone()], x.shape.clone(), (x.dtype, x.placement))
    }

    /// The product that NumPy's `matmul` gives.
    pub fn matmul(&mut self, left: &Value, right: &Value) -> Result<Value> {
        same_type(left, right)?;
        expect_numbers(left)?;
        ensure!(left.rank() > 0 && right.rank() > 0, "a scalar cannot be multiplied as a matrix");
        let column = if right.rank() == 1 { right.reshape(&[right.count(), 1])? } else { right.clone() };
        let rank = left.rank().max(column.rank());
        let (a, b) = (left.with_rank(rank), column.with_rank(rank));
        let [rows, depth, columns] = [a.shape[rank - 2], a.shape[rank - 1], b.shape[rank - 1]];
        ensure!(depth == b.shape[rank - 2], "shapes {:?} and {:?} cannot be multiplied", left.shape, right.shape);
        let batch = shape::broadcast(&a.shape[..rank - 2], &b.shape[..rank - 2])?;
        let mut shape = batch.clone();
        shape.extend((left.rank() > 1).then_some(rows));
        shape.extend((right.rank() > 1).then_some(columns));
        if a.count() == 0 || b.count() == 0 {
            return self.fill(left, &shape, 0.0);
        }
        let like = (a.dtype, a.placement);
        if b.count() != depth * columns || count(&batch) == 1 && b.fixed().is_none() {
            let full = [&batch[..], &[rows, columns]].concat();
            return self.emit(Primitive::MatMul, vec![a, b], full, like)?.reshape(&shape);
        }
        // The same right-hand matrix serves the whole batch, so all rows go into one product.
        let (a, b) = (a.reshape(&[a.count() / depth, depth])?, b.reshape(&[depth, columns])?);
        let full = vec![a.shape[0], columns];
        let isa = self.isa_for(&a);
        let product = match (isa, b.fixed()) {
            // A product that will be a step gets its weights packed later, together with its bias.
            (Some(isa), Some(weights)) if a.known().is_some() && !weights.is_computed() => {
                let weights = weights.packed(isa, [depth, columns], Order::InputMajor, None)?;
                let linear = Tuned::Linear { weights, activation: None, sparse: false };
                self.emit(Primitive::Tuned(linear), vec![a], full, like)
            }
            _ => self.emit(Primitive::MatMul, vec![a, b], full, like),
        };
        product?.reshape(&shape)
    }
}

impl Reduce {
    /// What a reduction of nothing gives.
    pub fn identity(self, dtype: DType) -> f64 {
        let bits = 8 * dtype.size() as i32;
        let (lowest, highest) = match dtype {
            DType::Bool => (0.0, 1.0),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => (0.0, 2f64.powi(bits) - 1.0),
            _ if dtype.is_float() => (f64::NEG_INFINITY, f64::INFINITY),
            _ => (-(2f64.powi(bits - 1)), 2f64.powi(bits - 1) - 1.0),
        };
        match self {
            Reduce::Sum => 0.0,
            Reduce::Mean => f64::NAN,
            Reduce::Product => 1.0,
            Reduce::Max => lowest,
            Reduce::Min => highest,
        }
    }
}
