//! Matrix products that keep float32 on every device.

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor};
use burn::tensor::Tensor;

/// Use this instead of `Tensor::matmul`, which rounds to TF32 on recent NVIDIA GPUs.
pub fn matmul<const D: usize>(left: Tensor<D>, right: Tensor<D>) -> Tensor<D> {
    Tensor::from_dispatch(matmul_of_any_rank(left.into_dispatch(), right.into_dispatch()))
}

/// The same, for operands of one rank that is known only at run time.
pub fn matmul_of_any_rank(left: DispatchTensor, right: DispatchTensor) -> DispatchTensor {
    #[cfg(feature = "gpu")]
    if let Some(product) = crate::gpu::shaders::matmul(&left, &right) {
        return product;
    }
    Dispatch::float_matmul(left, right)
}
