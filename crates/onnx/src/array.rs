//! Tensors on the host, as callers give and get them.

use std::sync::Arc;

use half::{bf16, f16};
use smallvec::SmallVec;

use crate::error::{Result, ensure};
use crate::format::DType;
use crate::shape;
use crate::tensor::{Buffer, Data, Placement, Value, unshared};

#[derive(Clone, Debug, PartialEq)]
enum Values {
    F32(Arc<Vec<f32>>),
    F64(Arc<Vec<f64>>),
    Integer(Arc<Vec<i64>>),
    Bool(Arc<Vec<bool>>),
    String(Arc<Vec<String>>),
}

/// A tensor on the host, in row-major order. Cloning shares the values.
///
/// Float16 and bfloat16 values are held as `f32`, and integers of every width as `i64`. So an array of `f32` also serves
/// a half-precision input, and an array of `i64` any integer input whose range holds its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    shape: SmallVec<[usize; 4]>,
    dtype: DType,
    values: Values,
}

impl Array {
    /// Values that do not fill the shape are an error of the call that they are given to.
    pub fn from_f32(shape: impl Into<Vec<usize>>, values: Vec<f32>) -> Self {
        Self { shape: shape.into().into(), dtype: DType::F32, values: Values::F32(values.into()) }
    }

    pub fn from_f64(shape: impl Into<Vec<usize>>, values: Vec<f64>) -> Self {
        Self { shape: shape.into().into(), dtype: DType::F64, values: Values::F64(values.into()) }
    }

    pub fn from_i64(shape: impl Into<Vec<usize>>, values: Vec<i64>) -> Self {
        Self { shape: shape.into().into(), dtype: DType::I64, values: Values::Integer(values.into()) }
    }

    pub fn from_bool(shape: impl Into<Vec<usize>>, values: Vec<bool>) -> Self {
        Self { shape: shape.into().into(), dtype: DType::Bool, values: Values::Bool(values.into()) }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The values of a float32, float16 or bfloat16 array.
    pub fn as_f32(&self) -> Option<&[f32]> {
        if let Values::F32(values) = &self.values { Some(values) } else { None }
    }

    pub fn as_f64(&self) -> Option<&[f64]> {
        if let Values::F64(values) = &self.values { Some(values) } else { None }
    }

    /// The values of an array of any integer type.
    pub fn as_i64(&self) -> Option<&[i64]> {
        if let Values::Integer(values) = &self.values { Some(values) } else { None }
    }

    pub fn as_bool(&self) -> Option<&[bool]> {
        if let Values::Bool(values) = &self.values { Some(values) } else { None }
    }

    pub fn as_strings(&self) -> Option<&[String]> {
        if let Values::String(values) = &self.values { Some(values) } else { None }
    }

    pub(crate) fn zeros(shape: Vec<usize>, dtype: DType) -> Self {
        let count = shape::count(&shape);
        match dtype {
            DType::F64 => Self::from_f64(shape, vec![0.0; count]),
            DType::Bool => Self::from_bool(shape, vec![false; count]),
            _ if dtype.is_float() => Self::from_f32(shape, vec![0.0; count]),
            _ => Self::from_i64(shape, vec![0; count]),
        }
    }

    /// The values on the host, as an input of type `dtype`.
    pub(crate) fn to_data(&self, dtype: DType) -> Result<Data> {
        let (length, data) = match (&self.values, dtype) {
            (Values::F32(values), DType::F32) => {
                (values.len(), Data::Buffer(Buffer::new(values.clone(), &[values.len()])))
            }
            (Values::F32(values), DType::F16 | DType::BF16) => {
                let mut values = values.to_vec();
                round(&mut values, dtype);
                (values.len(), Data::from_floats(values))
            }
            (Values::F64(values), DType::F64) => (values.len(), Data::on_host(values.to_vec())),
            (Values::Bool(values), DType::Bool) => {
                (values.len(), Data::from_integers(values.iter().map(|&flag| flag.into()).collect()))
            }
            (Values::Integer(values), _) if dtype.is_integer() => {
                let stray =
                    values.iter().find(|&&value| dtype.wrap(value) != value || dtype == DType::U64 && value < 0);
                ensure!(stray.is_none(), "it must be {dtype}, which cannot hold {}", stray.unwrap_or(&0));
                (values.len(), Data::Integer(values.clone()))
            }
            _ => return Err(crate::error::invalid!("it must be {dtype}, but is {}; convert it first", self.dtype)),
        };
        ensure!(
            length == shape::count(&self.shape),
            "it has {length} values, which do not fill shape {:?}",
            self.shape
        );
        Ok(data)
    }

    /// A result. It reuses the memory of `spare` if that fits and nothing else holds it, and leaves its own there.
    pub(crate) fn from_data(value: &Value, data: &Data, labels: &[String], spare: &mut Option<Self>) -> Result<Self> {
        let old = spare.take().map(|spare| spare.values);
        let values = match (value.dtype, value.placement) {
            (DType::Bool, _) => Values::Bool(Arc::new(data.clone().into_integers()?.iter().map(|&x| x != 0).collect())),
            (DType::String, _) => {
                let label = |&index: &i64| labels.get(index as usize).cloned().unwrap_or_default();
                Values::String(Arc::new(data.integers().iter().map(label).collect()))
            }
            (_, Placement::Integer) => {
                let mut values = if let Some(Values::Integer(values)) = old { values } else { Arc::default() };
                data.integers().clone_into(unshared(&mut values));
                Values::Integer(values)
            }
            (_, Placement::Double) => Values::F64(Arc::new(data.clone().into_doubles()?)),
            (dtype, Placement::Device) => {
                let mut values = match old {
                    Some(Values::F32(values)) if values.len() == value.count() && Arc::strong_count(&values) == 1 => {
                        values
                    }
                    _ => Arc::new(vec![0.0; value.count()]),
                };
                let own = Arc::make_mut(&mut values);
                data.copy_to(own)?;
                round(own, dtype);
                Values::F32(values)
            }
        };
        Ok(spare.insert(Self { shape: value.shape[..].into(), dtype: value.dtype, values }).clone())
    }
}

fn round(values: &mut [f32], dtype: DType) {
    match dtype {
        DType::F16 => values.iter_mut().for_each(|value| *value = f16::from_f32(*value).to_f32()),
        DType::BF16 => values.iter_mut().for_each(|value| *value = bf16::from_f32(*value).to_f32()),
        _ => {}
    }
}
