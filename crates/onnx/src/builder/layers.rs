//! Steps that stand for a whole layer on the `cpu` device, and steps that an operator computes itself on the host.
//!
//! A layer's method gives `None` where its kernel cannot be used, and the operator then spells it in primitives.

use std::sync::Arc;

use lcembed_kernels::{Cell, Filters, Isa, Matrix, Pooling, QuantisedMatrix, Recurrence, Split, WindowAxis};

use super::{Builder, Value};
use crate::compute::{Convolution, Numbers, Primitive, Routine, Tuned};
use crate::error::{Fault, Result};
use crate::format::DType;
use crate::shape;
use crate::tensor::{Constant, Data, Placement};

/// The values of a float32 constant.
fn fixed_floats(value: &Value) -> Option<&Arc<Constant>> {
    value.fixed().filter(|_| value.placement == Placement::Device && value.count() > 0)
}

fn read_floats(constant: &Constant) -> Result<Vec<f32>> {
    constant.on_host()?.into_vec()
}

/// The rows and columns of an image, or the one row of a series.
fn as_image(axes: &[WindowAxis]) -> Option<[WindowAxis; 2]> {
    match *axes {
        [columns] => Some([WindowAxis::SINGLE, columns]),
        [rows, columns] => Some([rows, columns]),
        _ => None,
    }
}

/// The weights of one recurrent layer, each with a first axis for its directions.
pub struct RecurrentWeights<'a> {
    pub cell: Cell,
    pub projection: &'a Value,
    pub feedback: &'a Value,
    pub biases: Option<&'a Value>,
}

impl Builder<'_> {
    /// The instruction set whose kernels may compute from `x`.
    pub(super) fn isa_for(&self, x: &Value) -> Option<Isa> {
        self.engine.isa.filter(|_| !self.differentiable && x.placement == Placement::Device && x.count() > 0)
    }

    /// Weights that were folded for this plan are not shared with others, and nor are their packed copies.
    fn count_packed(&mut self, weights: &Value, copies: u64) {
        if weights.known().is_some_and(|constant| constant.is_computed()) {
            self.packed_bytes += copies * weights.bytes();
        }
    }

    fn emit_windows(
        &mut self,
        kernel: Tuned,
        x: &Value,
        channels: usize,
        axes: &[WindowAxis],
    ) -> Result<Option<Value>> {
        let shape = [x.shape[0], channels].into_iter().chain(axes.iter().map(|axis| axis.windows)).collect();
        self.emit(Primitive::Tuned(kernel), vec![x.clone()], shape, (x.dtype, x.placement)).map(Some)
    }

    /// The shapes must fit each other, as ONNX's Conv has them.
    pub fn try_convolution(
        &mut self,
        x: &Value,
        (weights, bias): (&Value, Option<&Value>),
        axes: &[WindowAxis],
        groups: usize,
    ) -> Result<Option<Value>> {
        let (Some(isa), Some(constant), Some(image)) = (self.isa_for(x), fixed_floats(weights), as_image(axes)) else {
            return Ok(None);
        };
        let (count, channels) = (weights.shape[0], weights.shape[1]);
        let shift = match bias.map(fixed_floats) {
            Some(Some(bias)) => read_floats(bias)?,
            Some(None) => return Ok(None),
            None => vec![0.0; count],
        };
        // Winograd's form is up to four times the size of the plain one.
        self.count_packed(weights, 5);
        let key = [&weights.shape[..], &[groups]].concat();
        let filters = constant.derived(key, |values| {
            Ok(Filters::new(isa, &values.into_vec()?, [count, channels, shape::count(&weights.shape[2..])], groups))
        })?;
        let (scale, bounds, depth) = (vec![1.0; count], Convolution::UNBOUNDED, weights.count() / count);
        self.emit_windows(
            Tuned::Convolution(Convolution { filters, axes: image, depth, scale, shift, bounds }),
            x,
            count,
            axes,
        )
    }

    pub fn try_pooling(&mut self, pooling: Pooling, x: &Value, axes: &[WindowAxis]) -> Result<Option<Value>> {
        match as_image(axes).filter(|_| self.isa_for(x).is_some() && x.dtype.is_float()) {
            Some(image) => self.emit_windows(Tuned::Pooling(pooling, image), x, x.shape[1], axes),
            None => Ok(None),
        }
    }

    /// One direction of a layer whose shapes are checked. The result is `[time + states, sequence, width]`: the
    /// outputs, and then the last states.
    pub fn try_recurrence(
        &mut self,
        x: &Value,
        weights: RecurrentWeights<'_>,
        (direction, backwards): (usize, bool),
        states: &[Value],
        lengths: Option<&Value>,
    ) -> Result<Option<Value>> {
        let (isa, biases) = (self.isa_for(x), weights.biases.map(fixed_floats));
        let (Some(isa), Some(projection), Some(feedback), None | Some(Some(_))) =
            (isa, fixed_floats(weights.projection), fixed_floats(weights.feedback), biases)
        else {
            return Ok(None);
        };
        let (cell, features, width) = (weights.cell, x.shape[2], weights.feedback.shape[2]);
        let (all, biases) = (cell.gates() * width, biases.flatten().map(|biases| read_floats(biases)).transpose()?);
        let biases = biases.as_ref().map(|biases| &biases[direction * 2 * all..][..2 * all]);
        [weights.projection, weights.feedback].into_iter().for_each(|own| self.count_packed(own, 1));
        let bias_bits = biases.map(|biases| bytemuck::cast_slice::<_, u32>(biases).to_vec());
        let key = (cell, [direction, features, width], projection.id(), bias_bits);
        let layer = feedback.derived(key, |values| {
            let (feedback, projection) = (values.into_vec::<f32>()?, read_floats(projection)?);
            let own =
                |values, columns| Matrix::new(values, columns).part(direction * all..(direction + 1) * all, 0..columns);
            Ok(Recurrence::new(isa, cell, own(&projection, features), own(&feedback, width), biases))
        })?;
        (0..x.shape[0]).try_for_each(|_| self.iterate())?;
        let operands = [x].into_iter().chain(states).chain(lengths).cloned().collect();
        let shape = vec![x.shape[0] + states.len(), x.shape[1], width];
        self.emit(Primitive::Tuned(Tuned::Recurrence { layer, backwards }), operands, shape, (x.dtype, x.placement))
            .map(Some)
    }

    /// `(x − zero) · (weights − zero_points)` in float32, where all four are bytes, and `zero` is one value.
    pub fn try_quantised_product(
        &mut self,
        [x, zero]: [&Value; 2],
        [weights, zero_points]: [&Value; 2],
    ) -> Result<Option<Value>> {
        let lowest = |bytes: &Value| if bytes.dtype == DType::I8 { -128 } else { 0 };
        let (floats, zero) = (self.cast(x, DType::F32)?, self.cast(zero, DType::F32)?);
        let isa = self.isa_for(&floats).filter(|_| weights.count() > 0);
        let (Some(isa), Some(constant), &[_, width], Some(zero_points)) =
            (isa, weights.fixed(), &weights.shape[..], zero_points.fixed())
        else {
            return Ok(None);
        };
        self.count_packed(weights, 1);
        // The kernel takes signed weights.
        let (zero_points, middle) = (zero_points.on_host()?.into_integers()?, lowest(weights) + 128);
        let packed = constant.derived((width, zero_points.clone()), |values| {
            let bytes = Vec::from_iter(values.integers().iter().map(|value| (value - middle) as i8));
            let zero_points = Vec::from_iter(zero_points.iter().cycle().take(width).map(|zero| (zero - middle) as f32));
            Ok(QuantisedMatrix::new(isa, &bytes, &zero_points).map(Arc::new))
        })?;
        let Some(weights) = (*packed).clone() else { return Ok(None) };
        let kernel = Tuned::QuantisedProduct { weights, lowest: lowest(x) as f32, bias: None, activation: None };
        let operands = vec![floats.clone(), floats.scalar(1.0), floats.scalar(0.0), zero, floats.scalar(1.0)];
        let shape = shape::replaced(&x.shape, x.rank() - 1, width);
        self.emit(Primitive::Tuned(kernel), operands, shape, (floats.dtype, floats.placement)).map(Some)
    }

    /// A step that `compute` does on the host, for about `work` multiply-adds. It is given the operands' contents, and
    /// writes floats or integers as `dtype` demands. No gradient flows through it.
    pub fn on_host(
        &mut self,
        operands: &[&Value],
        (shape, dtype): (&[usize], DType),
        work: usize,
        compute: impl Fn(&[Data], Split, &mut Numbers) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Value> {
        let varies = operands.iter().any(|operand| operand.dtype.is_float() && operand.fixed().is_none());
        if self.differentiable && dtype.is_float() && varies {
            return Err(Fault::unsupported("gradients through an operator that runs on the host"));
        }
        let placement = match Placement::of(dtype) {
            Placement::Device if self.engine.isa.is_none() => Placement::Double,
            placement => placement,
        };
        let primitive = Primitive::Host(Routine { work, compute: Arc::new(compute) });
        let result =
            self.emit(primitive, operands.iter().copied().cloned().collect(), shape.to_vec(), (dtype, placement))?;
        self.move_to(&result, Placement::of(dtype))
    }
}
