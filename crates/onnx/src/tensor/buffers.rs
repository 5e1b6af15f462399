//! Flex tensors as slices, and the memory that the tuned kernels write to.

use burn::backend::flex::{FlexTensor, Layout};
use burn::backend::{BackendTensor, DType, DispatchTensor, DispatchTensorKind, TensorData};

use super::data::{Data, burn_shape};
use super::strided::{self, View};
use crate::shape::count;

/// The allocator serves smaller buffers without going to the system.
const LEAST_KEPT_BYTES: usize = 16 << 10;
const MAX_KEPT: usize = 12;
/// Floats in a cache line. A vector that straddles two lines takes twice as long to load.
const LINE: usize = 16;

/// A float32 tensor of the flex backend, which may be a strided view.
pub struct Buffer(FlexTensor);

impl Buffer {
    pub fn new(data: Data) -> Self {
        match data.into_float().kind {
            DispatchTensorKind::Flex(tensor) => Self(tensor.float()),
            #[allow(unreachable_patterns)] // Flex may be the only backend.
            _ => unreachable!("tuned kernels are chosen only on flex, without autodiff"),
        }
    }

    pub fn into_data(self) -> Data {
        let kind = DispatchTensorKind::Flex(BackendTensor::Float(self.0));
        Data::Float(DispatchTensor { kind, autodiff: Default::default() })
    }

    pub fn shape(&self) -> &[usize] {
        self.0.layout().shape()
    }

    pub fn permuted(self, order: &[usize]) -> Self {
        Self(self.0.permute(order))
    }

    /// The same view, with a dimension of 1 before `axis`.
    pub fn with_axis(self, axis: usize) -> Self {
        let layout = self.0.layout();
        let (mut shape, mut strides) = (self.shape().to_vec(), layout.strides().to_vec());
        shape.insert(axis, 1);
        strides.insert(axis, 1);
        let layout = Layout::new(shape.into(), strides, layout.start_offset());
        Self(self.0.with_layout(layout))
    }

    pub fn view(&self) -> View<'_, f32> {
        let layout = self.0.layout();
        let strides =
            self.shape().iter().zip(layout.strides()).map(|(&dim, &stride)| if dim == 1 { 0 } else { stride });
        View { values: self.0.storage(), start: layout.start_offset() as isize, strides: strides.collect() }
    }

    pub fn is_dense(&self) -> bool {
        self.0.is_contiguous()
    }

    pub fn is_writable(&self) -> bool {
        self.is_dense() && self.0.is_unique()
    }

    /// The values of a dense buffer.
    pub fn values(&self) -> &[f32] {
        &self.0.storage()[self.0.layout().start_offset()..][..self.0.layout().num_elements()]
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        let (start, length) = (self.0.layout().start_offset(), self.0.layout().num_elements());
        &mut self.0.storage_mut()[start..][..length]
    }
}

/// Freed buffers, the most recent last. Reusing them keeps the data in cache, and spares page faults.
#[derive(Default)]
pub struct Pool(Vec<FlexTensor>);

impl Pool {
    /// A dense buffer with arbitrary contents.
    pub fn take(&mut self, shape: &[usize]) -> Buffer {
        let length = count(shape) + LINE;
        let tensor = match self.0.iter().rposition(|kept| kept.storage::<f32>().len() == length) {
            Some(index) => self.0.remove(index),
            None => FlexTensor::from_data(TensorData::new(vec![0f32; length], [length])),
        };
        let start = tensor.storage::<f32>().as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
        let dense = Layout::contiguous(burn_shape(shape));
        Buffer(tensor.with_layout(Layout::new(dense.shape().clone(), dense.strides().to_vec(), start)))
    }

    /// Keeps the memory, if nothing else reads it.
    pub fn give(&mut self, Buffer(tensor): Buffer) {
        if tensor.is_unique() && tensor.dtype() == DType::F32 && tensor.bytes().len() >= LEAST_KEPT_BYTES {
            if self.0.len() == MAX_KEPT {
                self.0.remove(0);
            }
            self.0.push(tensor);
        }
    }

    /// The values in row-major order.
    pub fn dense(&mut self, buffer: Buffer) -> Buffer {
        if buffer.is_dense() { buffer } else { self.copy(buffer) }
    }

    /// The values in row-major order, in memory that may be changed.
    pub fn writable(&mut self, buffer: Buffer) -> Buffer {
        if buffer.is_writable() { buffer } else { self.copy(buffer) }
    }

    /// The same values in another shape.
    pub fn reshape(&mut self, buffer: Buffer, shape: &[usize]) -> Buffer {
        let shape = burn_shape(shape);
        if *buffer.shape() == shape[..] { buffer } else { Buffer(self.dense(buffer).0.reshape(shape)) }
    }

    fn copy(&mut self, buffer: Buffer) -> Buffer {
        let mut copy = self.take(buffer.shape());
        strided::copy(buffer.shape(), &buffer.view(), copy.values_mut());
        self.give(buffer);
        copy
    }
}
