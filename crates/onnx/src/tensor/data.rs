//! The contents of a tensor at run time.

use std::sync::Arc;

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchDevice, DispatchTensor, Element, Shape, TensorData, TensorMetadata, read_sync};

use super::{Buffer, Pool, strided};
use crate::error::{Fault, Result};
use crate::format::DType;

/// Where and how a tensor is held. Booleans are 0 and 1, in the placement of what they were computed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Float32 on the device.
    Device,
    /// Int64 on the host: exact on every backend, and checked before use as an index.
    Integer,
    /// Float64 on the host.
    Double,
}

impl Placement {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F64 => Self::Double,
            _ if dtype.is_float() => Self::Device,
            _ => Self::Integer,
        }
    }
}

/// The device of constants and of float64.
fn host() -> DispatchDevice {
    burn::tensor::Device::flex().as_dispatch().clone()
}

/// Burn has no tensors of rank 0.
pub fn burn_shape(shape: &[usize]) -> Shape {
    Shape::from(if shape.is_empty() { &[1][..] } else { shape })
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant)] // Large only with a GPU backend; a box would cost every step an allocation.
pub enum Data {
    /// On one of Burn's devices. This type is below Burn's `Tensor<D>`, so its rank is a run-time value.
    Float(DispatchTensor),
    /// Float32 on the host: constants, the caller's inputs, and all that the `cpu` device computes.
    Buffer(Buffer),
    /// Row-major. The step that reads them knows the shape.
    Integer(Arc<Vec<i64>>),
}

impl Data {
    pub fn on<E: Element>(device: &DispatchDevice, values: Vec<E>) -> Self {
        let shape = [values.len()];
        Self::Float(Dispatch::float_from_data(TensorData::new(values, shape), device))
    }

    pub fn on_host<E: Element>(values: Vec<E>) -> Self {
        Self::on(&host(), values)
    }

    pub fn from_floats(values: Vec<f32>) -> Self {
        let shape = [values.len()];
        Self::Buffer(Buffer::new(Arc::new(values), &shape))
    }

    pub fn from_integers(values: Vec<i64>) -> Self {
        Self::Integer(Arc::new(values))
    }

    pub fn empty(placement: Placement) -> Self {
        match placement {
            Placement::Device => Self::from_floats(Vec::new()),
            Placement::Double => Self::on_host(Vec::<f64>::new()),
            Placement::Integer => Self::from_integers(Vec::new()),
        }
    }

    #[inline]
    pub fn shaped(self, shape: &[usize]) -> Self {
        match self {
            Self::Float(tensor) if tensor.shape() != burn_shape(shape) => {
                Self::Float(Dispatch::float_reshape(tensor, burn_shape(shape)))
            }
            Self::Buffer(buffer) if buffer.shape() != shape => Self::Buffer(Pool::default().reshape(buffer, shape)),
            same => same,
        }
    }

    /// A buffer is copied to the host's Burn device.
    pub fn into_float(self) -> DispatchTensor {
        match self {
            Self::Float(tensor) => tensor,
            Self::Buffer(buffer) => {
                let shape = burn_shape(buffer.shape());
                Dispatch::float_from_data(TensorData::new(buffer.into_vec(), shape), &host())
            }
            Self::Integer(_) => unreachable!("the planner gives integers to integer steps only"),
        }
    }

    /// The values as float32 on the host. Only a buffer keeps its shape.
    #[inline]
    pub fn into_buffer(self) -> Result<Buffer> {
        match self {
            Self::Buffer(buffer) => Ok(buffer),
            Self::Integer(values) => {
                Self::from_floats(values.iter().map(|&value| value as f32).collect()).into_buffer()
            }
            tensor => Self::from_floats(tensor.into_vec()?).into_buffer(),
        }
    }

    pub fn integers(&self) -> &[i64] {
        let Self::Integer(values) = self else { unreachable!("the planner gives floats to float steps only") };
        values
    }

    /// Brings the values to the host, converted to `E`.
    pub fn into_vec<E: Element>(self) -> Result<Vec<E>> {
        let data = match self {
            Self::Float(tensor) if tensor.shape().num_elements() == 0 => return Ok(Vec::new()),
            Self::Float(tensor) => read_sync(Dispatch::float_into_data(tensor)).map_err(failure)?,
            Self::Buffer(buffer) => {
                let shape = [buffer.count()];
                TensorData::new(buffer.into_vec(), shape)
            }
            Self::Integer(values) => TensorData::new(values.to_vec(), [values.len()]),
        };
        data.try_into_vec_as().map_err(failure)
    }

    /// Brings float32 values into `output`, which has their number.
    pub fn copy_to(&self, output: &mut [f32]) -> Result<()> {
        match self {
            _ if output.is_empty() => {}
            Self::Buffer(buffer) => strided::copy(buffer.shape(), &buffer.view(), output),
            _ => output.copy_from_slice(&self.clone().into_vec()?),
        }
        Ok(())
    }

    pub fn into_doubles(self) -> Result<Vec<f64>> {
        let mut doubles = Vec::new();
        self.doubles_in(&mut doubles)?;
        Ok(doubles)
    }

    /// The values as float64, in the memory of `room`.
    pub fn doubles_in<'a>(&self, room: &'a mut Vec<f64>) -> Result<&'a [f64]> {
        room.clear();
        match self {
            Self::Buffer(buffer) => {
                room.extend(Pool::default().dense(buffer.clone()).values().iter().copied().map(f64::from))
            }
            Self::Integer(values) => room.extend(values.iter().map(|&value| value as f64)),
            tensor => *room = tensor.clone().into_vec()?,
        }
        Ok(room)
    }

    /// Floats are truncated.
    pub fn into_integers(self) -> Result<Vec<i64>> {
        match self {
            Self::Integer(values) => Ok(Arc::unwrap_or_clone(values)),
            floats => Ok(floats.into_doubles()?.into_iter().map(|value| value as i64).collect()),
        }
    }
}

pub fn failure(error: impl ToString) -> Fault {
    Fault::Device(error.to_string())
}
