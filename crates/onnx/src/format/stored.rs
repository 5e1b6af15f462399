//! A tensor of the file, checked against the bytes present and not yet read.

use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use half::{bf16, f16};

use super::DType;
use super::proto::TensorProto;
use super::storage::DataFile;
use crate::error::{Error, Result, ensure, invalid};

const _: () = assert!(cfg!(target_endian = "little"), "ONNX tensors are read in place, as little-endian");

#[derive(Clone, Debug)]
pub(super) enum Payload {
    Memory(Bytes),
    File { file: Arc<DataFile>, offset: u64 },
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub(super) model: Arc<Path>,
    pub(super) dims: Vec<usize>,
    pub(super) dtype: DType,
    pub(super) payload: Payload,
}

impl Stored {
    /// `bytes` must be little-endian, and fill `dims`.
    pub(crate) fn in_memory(file: &Path, dims: &[usize], dtype: DType, bytes: Bytes) -> Self {
        Self { model: file.into(), dims: dims.to_vec(), dtype, payload: Payload::Memory(bytes) }
    }

    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Reads the values of any type, in row-major order.
    pub fn to_f32(&self) -> Result<Vec<f32>, Error> {
        self.floats().map_err(|fault| fault.in_file(&self.model))
    }

    pub(crate) fn floats(&self) -> Result<Vec<f32>> {
        match self.dtype {
            DType::F32 => self.read(),
            DType::F16 => self.convert(f16::to_f32),
            DType::BF16 => self.convert(bf16::to_f32),
            DType::F64 => self.convert(|value: f64| value as f32),
            _ => Ok(self.integers()?.into_iter().map(|value| value as f32).collect()),
        }
    }

    pub(crate) fn integers(&self) -> Result<Vec<i64>> {
        let values = match self.dtype {
            DType::I64 | DType::U64 => self.read(),
            DType::I32 => self.convert::<i32, _>(i64::from),
            DType::U32 => self.convert::<u32, _>(i64::from),
            DType::I16 => self.convert::<i16, _>(i64::from),
            DType::U16 => self.convert::<u16, _>(i64::from),
            DType::I8 => self.convert::<i8, _>(i64::from),
            DType::U8 => self.convert::<u8, _>(i64::from),
            DType::Bool => self.convert(|value: u8| i64::from(value != 0)),
            dtype => Err(invalid!("a {dtype} tensor holds no integers")),
        }?;
        self.dtype.check_range(&values)?;
        Ok(values)
    }

    fn convert<T: Pod, U>(&self, convert: impl Fn(T) -> U) -> Result<Vec<U>> {
        Ok(self.read()?.into_iter().map(convert).collect())
    }

    /// The stored bytes, as elements of their own type or as `u8`.
    pub(crate) fn read<T: Pod>(&self) -> Result<Vec<T>> {
        let size = self.dims.iter().product::<usize>() * self.dtype.size();
        let mut values = bytemuck::zeroed_vec::<T>(size / size_of::<T>());
        let buffer = bytemuck::cast_slice_mut(&mut values);
        match &self.payload {
            Payload::Memory(bytes) => buffer.copy_from_slice(bytes),
            Payload::File { file, offset } => file.read_at(*offset, buffer)?,
        }
        Ok(values)
    }
}

/// The dimensions, and the bytes that they call for.
pub(super) fn measure(tensor: &TensorProto, dtype: DType) -> Result<(Vec<usize>, u64)> {
    let dims: Option<Vec<usize>> = tensor.dims.iter().map(|&dim| usize::try_from(dim).ok()).collect();
    let dims = dims.ok_or_else(|| invalid!("its shape {:?} has a negative dimension", tensor.dims))?;
    // A zero must not hide an overflow among the other dimensions.
    let bound = dims.iter().try_fold(dtype.size(), |size, &dim| size.checked_mul(dim.max(1)));
    ensure!(bound.is_some(), "its shape {dims:?} has more elements than can be counted");
    let size = dims.iter().product::<usize>() * dtype.size();
    Ok((dims, size as u64))
}

/// Moves values from the typed fields into `raw_data`, so that there is one form to read.
pub(super) fn make_raw(tensor: &mut TensorProto, dtype: DType) {
    fn narrowed<T: Pod>(values: &mut Vec<T>, width: usize) -> Bytes {
        let values = std::mem::take(values);
        values.iter().flat_map(|value| &bytemuck::bytes_of(value)[..width]).copied().collect()
    }
    if tensor.raw_data.is_empty() {
        let width = dtype.size();
        tensor.raw_data = match dtype {
            DType::F32 => narrowed(&mut tensor.float_data, width),
            DType::F64 => narrowed(&mut tensor.double_data, width),
            DType::I64 => narrowed(&mut tensor.int64_data, width),
            DType::U32 | DType::U64 => narrowed(&mut tensor.uint64_data, width),
            _ => narrowed(&mut tensor.int32_data, width),
        };
    }
}
