//! A tensor as the planner sees it: its shape always, its contents if they are known.

use std::sync::Arc;

use super::{Constant, Data, Placement};
use crate::error::{Result, ensure};
use crate::format::{DType, Stored};
use crate::shape;

#[derive(Clone)]
pub enum Origin {
    Known(Arc<Constant>),
    /// The result of the step with this index.
    Step(usize),
}

/// Each reader sees the source in a shape of its own, so reshaping takes no step.
#[derive(Clone)]
pub struct Value {
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub placement: Placement,
    pub source: Origin,
}

impl Value {
    /// About what a known value takes beside its elements.
    pub const OVERHEAD_BYTES: u64 = (size_of::<Self>() + size_of::<Constant>()) as u64;

    pub fn new(shape: &[usize], dtype: DType, placement: Placement, constant: Constant) -> Self {
        Self { shape: shape.to_vec(), dtype, placement, source: Origin::Known(Arc::new(constant)) }
    }

    pub fn stored(stored: Stored) -> Result<Self> {
        let (shape, dtype) = (stored.dims().to_vec(), stored.dtype());
        shape::check(&shape)?;
        Ok(Self::new(&shape, dtype, Placement::of(dtype), Constant::stored(stored)))
    }

    pub fn integers(shape: &[usize], dtype: DType, values: Vec<i64>) -> Self {
        Self::new(shape, dtype, Placement::Integer, Constant::ready(Data::from_integers(values), false))
    }

    /// A vector of int64.
    pub fn list(values: Vec<i64>) -> Self {
        Self::integers(&[values.len()], DType::I64, values)
    }

    /// A vector of float32.
    pub fn floats(values: Vec<f32>) -> Self {
        Self::new(&[values.len()], DType::F32, Placement::Device, Constant::ready(Data::from_floats(values), false))
    }

    /// One number, of this value's type and placement.
    pub fn scalar(&self, number: f64) -> Self {
        let data = match self.placement {
            Placement::Device => Data::from_floats(vec![number as f32]),
            Placement::Double => Data::on_host(vec![number]),
            Placement::Integer => Data::from_integers(vec![number as i64]),
        };
        Self::new(&[], self.dtype, self.placement, Constant::ready(data, false))
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> usize {
        shape::count(&self.shape)
    }

    pub fn bytes(&self) -> u64 {
        (self.count() as u64).saturating_mul(if self.placement == Placement::Device { 4 } else { 8 })
    }

    pub fn axis(&self, axis: i64) -> Result<usize> {
        shape::axis(axis, self.rank())
    }

    /// The dimensions, if there are `N`.
    pub fn dims<const N: usize>(&self, name: &str) -> Result<[usize; N]> {
        ensure!(self.rank() == N, "{name} must have {N} dimensions, but has shape {:?}", self.shape);
        Ok(std::array::from_fn(|axis| self.shape[axis]))
    }

    pub fn expect_shape(&self, shape: &[usize], name: &str) -> Result<&Self> {
        ensure!(self.shape == shape, "{name} must have shape {shape:?}, but has {:?}", self.shape);
        Ok(self)
    }

    pub fn expect_float(&self) -> Result<&Self> {
        ensure!(self.dtype.is_float(), "it needs floating-point values, but got {}", self.dtype);
        Ok(self)
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        shape::check(shape)?;
        ensure!(shape::count(shape) == self.count(), "cannot reshape {:?} to {shape:?}", self.shape);
        Ok(Self { shape: shape.to_vec(), source: self.source.clone(), ..*self })
    }

    pub fn flattened(&self) -> Self {
        Self { shape: vec![self.count()], source: self.source.clone(), ..*self }
    }

    /// The same values, with dimensions of 1 in front.
    pub fn with_rank(&self, rank: usize) -> Self {
        Self { shape: shape::padded(&self.shape, rank), source: self.source.clone(), ..*self }
    }

    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self { dtype, ..self.clone() }
    }

    pub fn step(&self) -> Option<usize> {
        match self.source {
            Origin::Step(index) => Some(index),
            Origin::Known(_) => None,
        }
    }

    pub fn known(&self) -> Option<&Arc<Constant>> {
        match &self.source {
            Origin::Known(constant) => Some(constant),
            Origin::Step(_) => None,
        }
    }

    /// The contents, if they are the same in every run with these shapes.
    pub fn fixed(&self) -> Option<&Arc<Constant>> {
        self.known().filter(|constant| !constant.is_live())
    }

    /// The value of a fixed tensor of one element.
    pub fn number(&self) -> Option<f64> {
        let constant = self.fixed().filter(|_| self.count() == 1)?;
        constant.on_host().and_then(Data::into_doubles).ok()?.first().copied()
    }
}
