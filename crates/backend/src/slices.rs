//! Float32 tensors of the flex backend as slices, and back, without copying.

use burn::backend::Flex;
use burn::backend::tensor::FloatTensor;
use burn::tensor::{Tensor, TensorData};

/// The values of a tensor in row-major order. Only a tensor that is a strided view is copied.
pub struct Floats(FloatTensor<Flex>);

fn primitive<const D: usize>(tensor: Tensor<D>) -> FloatTensor<Flex> {
    tensor.try_into_primitive::<Flex>().expect("tuned kernels are chosen only for tensors on flex, without autodiff")
}

impl Floats {
    /// Takes over a float32 tensor of a backend whose [`isa`](crate::Backend::isa) is set.
    pub fn new<const D: usize>(tensor: Tensor<D>) -> Self {
        let tensor = primitive(tensor);
        Self(if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() })
    }

    /// The values, to read.
    pub fn as_slice(&self) -> &[f32] {
        let layout = self.0.layout();
        &self.0.storage()[layout.start_offset()..][..layout.num_elements()]
    }

    /// The values, to change. They are copied first if another tensor shares them.
    pub fn as_mut_slice(&mut self) -> &mut [f32] {
        let (start, len) = (self.0.layout().start_offset(), self.0.layout().num_elements());
        &mut self.0.storage_mut()[start..][..len]
    }

    /// The tensor again, with the rank that it had.
    pub fn into_tensor<const D: usize>(self) -> Tensor<D> {
        Tensor::from_primitive::<Flex>(self.0)
    }
}

/// A tensor that may be a view, read where it lies. Its last axis is contiguous.
pub struct Strided<const D: usize>(FloatTensor<Flex>);

impl<const D: usize> Strided<D> {
    /// Takes over a float32 tensor of a backend whose [`isa`](crate::Backend::isa) is set.
    pub fn new(tensor: Tensor<D>) -> Self {
        let tensor = primitive(tensor);
        let usable = tensor.layout().has_positive_strides() && tensor.layout().has_contiguous_inner();
        Self(if usable { tensor } else { tensor.to_contiguous() })
    }

    /// The storage, from the first value on.
    pub fn values(&self) -> &[f32] {
        &self.0.storage()[self.0.layout().start_offset()..]
    }

    /// The step along each axis; 0 for an axis of size 1, so that it broadcasts.
    pub fn strides(&self) -> [usize; D] {
        let layout = self.0.layout();
        std::array::from_fn(|axis| if layout.shape()[axis] == 1 { 0 } else { layout.strides()[axis].unsigned_abs() })
    }
}

/// A flex tensor that owns `values`.
pub fn from_vec<const D: usize>(values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
    Tensor::from_primitive::<Flex>(FloatTensor::<Flex>::from_data(TensorData::new(values, shape)))
}
