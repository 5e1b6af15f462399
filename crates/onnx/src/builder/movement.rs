//! Steps that move elements.

use super::Builder;
use super::arithmetic::{common_placement, same_type};
use crate::compute::{Primitive, Span};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::shape;
use crate::tensor::{Constant, Placement, Value};

impl Builder<'_> {
    fn rearrange(&mut self, primitive: Primitive, x: &Value, shape: Vec<usize>) -> Result<Value> {
        self.emit(primitive, vec![x.clone()], shape, (x.dtype, x.placement))
    }

    /// `order` must name each axis once.
    pub fn permute(&mut self, x: &Value, order: &[usize]) -> Result<Value> {
        let shape: Vec<usize> = order.iter().map(|&axis| x.shape[axis]).collect();
        if x.count() == 0 || order.iter().filter(|&&axis| x.shape[axis] != 1).is_sorted() {
            return x.reshape(&shape);
        }
        if let (Some(matrix), &[rows, columns], Placement::Device) = (x.fixed(), &x.shape[..], x.placement)
            && !matrix.is_computed()
            && !matrix.is_view()
        {
            return Ok(Value::new(&shape, x.dtype, x.placement, Constant::transposed(matrix.clone(), [rows, columns])));
        }
        self.rearrange(Primitive::Permute(order.to_vec()), x, shape)
    }

    pub fn swap_axes(&mut self, x: &Value, first: usize, second: usize) -> Result<Value> {
        let mut order: Vec<usize> = (0..x.rank()).collect();
        order.swap(first, second);
        self.permute(x, &order)
    }

    /// `span` must lie inside `x`.
    pub fn slice(&mut self, x: &Value, span: Span) -> Result<Value> {
        let span = Span { step: if span.length > 1 { span.step } else { 1 }, ..span };
        if span.step == 1 && span.length == x.shape[span.axis] {
            return Ok(x.clone());
        }
        self.rearrange(Primitive::Slice(span), x, shape::replaced(&x.shape, span.axis, span.length))
    }

    pub fn narrow(&mut self, x: &Value, axis: usize, start: usize, length: usize) -> Result<Value> {
        ensure!(
            start + length <= x.shape[axis],
            "axis {axis} of shape {:?} is shorter than {}",
            x.shape,
            start + length
        );
        self.slice(x, Span { axis, start, step: 1, length })
    }

    /// One entry along `axis`, which is dropped.
    pub fn pick(&mut self, x: &Value, axis: usize, index: usize) -> Result<Value> {
        self.narrow(x, axis, index, 1)?.reshape(&[&x.shape[..axis], &x.shape[axis + 1..]].concat())
    }

    pub fn flip(&mut self, x: &Value, axis: usize) -> Result<Value> {
        let length = x.shape[axis];
        self.slice(x, Span { axis, start: length.saturating_sub(1), step: -1, length })
    }

    pub fn expand(&mut self, x: &Value, shape: &[usize]) -> Result<Value> {
        ensure!(shape::broadcast(&x.shape, shape)? == shape, "shape {:?} does not broadcast to {shape:?}", x.shape);
        if x.count() == shape::count(shape) {
            return x.reshape(shape);
        }
        self.rearrange(Primitive::Expand, &x.with_rank(shape.len()), shape.to_vec())
    }

    /// There must be a part, and it must have the axis.
    pub fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let first = &parts[0];
        let mut shape = shape::replaced(&first.shape, axis, 0);
        for part in parts {
            same_type(first, part)?;
            let fits = part.rank() == first.rank() && shape::replaced(&part.shape, axis, shape[axis]) == shape;
            ensure!(fits, "shapes {:?} and {:?} cannot be joined along axis {axis}", first.shape, part.shape);
            shape[axis] += part.shape[axis];
        }
        let filled: Vec<&Value> = parts.iter().filter(|part| part.count() > 0).collect();
        if let [only] = filled[..] {
            return Ok(only.clone());
        }
        let placement = common_placement(parts.iter());
        let operands = self.aligned(&filled, shape.len(), placement)?;
        self.emit(Primitive::Concat(axis), operands, shape, (first.dtype, placement))
    }

    /// Joins parts of one shape along a new first axis.
    pub fn stack(&mut self, parts: &[Value]) -> Result<Value> {
        let rows = parts.iter().map(|part| part.with_rank(part.rank() + 1)).collect::<Vec<_>>();
        shape::check(&rows[0].shape)?;
        self.concat(&rows, 0)
    }

    /// Checked, non-negative int64 indices into an axis of this size.
    pub fn index(&mut self, indices: &Value, size: usize) -> Result<Value> {
        ensure!(indices.dtype.is_integer(), "indices must be integers, not {}", indices.dtype);
        let like = (DType::I64, Placement::Integer);
        self.emit(Primitive::Index(size), vec![indices.clone()], indices.shape.clone(), like)
    }

    /// Replaces `axis` by the dimensions of `indices`.
    pub fn take(&mut self, x: &Value, axis: usize, indices: &Value) -> Result<Value> {
        let shape = [&x.shape[..axis], &indices.shape, &x.shape[axis + 1..]].concat();
        ensure!(x.shape[axis] > 0 || indices.count() == 0, "cannot index the empty axis {axis} of {:?}", x.shape);
        let indices = self.index(&indices.flattened(), x.shape[axis])?;
        if let Some(index) = indices.number() {
            return self.narrow(x, axis, index as usize, 1)?.reshape(&shape);
        }
        let taken = shape::replaced(&x.shape, axis, indices.count());
        self.emit(Primitive::Take(axis), vec![x.clone(), indices], taken, (x.dtype, x.placement))?.reshape(&shape)
    }

    /// `x` with the rows named by checked `indices` replaced by those of `rows`.
    pub fn overwrite(&mut self, x: &Value, indices: &Value, rows: &Value) -> Result<Value> {
        if indices.count() == 0 {
            return Ok(x.clone());
        }
        let like = (DType::I64, Placement::Integer);
        let sources = self.emit(Primitive::Overwrites, vec![indices.flattened()], vec![x.shape[0]], like)?;
        let both = self.concat(&[x.clone(), rows.clone()], 0)?;
        self.take(&both, 0, &sources)
    }
}
