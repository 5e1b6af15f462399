//! Operations that keep float32's accuracy on every device. On a GPU, Burn's own do not.

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use burn::tensor::{Shape, Tensor};

use crate::gpu::kernels::{Kernels, Product, Wave, allows_tf32};
use crate::gpu::kernels_for;

/// Use this instead of `Tensor::matmul`, which rounds to TF32 on recent NVIDIA GPUs.
pub fn matmul<const D: usize>(left: Tensor<D>, right: Tensor<D>) -> Tensor<D> {
    Tensor::from_dispatch(matmul_of_any_rank(left.into_dispatch(), right.into_dispatch()))
}

/// The same, for operands of one rank that is known only at run time.
pub fn matmul_of_any_rank(left: DispatchTensor, right: DispatchTensor) -> DispatchTensor {
    match kernels_for(&left).and(kernels_for(&right)).filter(|_| !allows_tf32()) {
        Some(kernels) => multiply_stacked(kernels, left, right),
        None => Dispatch::float_matmul(left, right),
    }
}

/// The operands broadcast, but for their last two axes.
fn multiply_stacked(kernels: &dyn Kernels, left: DispatchTensor, right: DispatchTensor) -> DispatchTensor {
    let (left_shape, right_shape, axes) = (left.shape(), right.shape(), left.rank() - 2);
    let [rows, depth, columns] = [left_shape[axes], left_shape[axes + 1], right_shape[axes + 1]];
    let batch: Vec<usize> = (0..axes).map(|axis| left_shape[axis].max(right_shape[axis])).collect();
    let batched = |matrix: [usize; 2]| Shape::from([&batch[..], &matrix].concat());
    let count: usize = batch.iter().product();
    let reshaped = |tensor, shape: [usize; 3]| Tensor::from_dispatch(Dispatch::float_reshape(tensor, shape.into()));
    let stacked = |tensor, [rows, columns]: [usize; 2]| {
        reshaped(Dispatch::float_expand(tensor, batched([rows, columns])), [count, rows, columns])
    };
    let product = if right_shape.num_elements() == depth * columns {
        // One tall matrix fills its tiles better than many short ones.
        Product::new(reshaped(left, [1, count * rows, depth]), reshaped(right, [1, depth, columns]))
    } else {
        Product::new(stacked(left, [rows, depth]), stacked(right, [depth, columns]))
    };
    Dispatch::float_reshape(kernels.multiply(product).into_dispatch(), batched([rows, columns]))
}

/// Use this instead of `Tensor::sin` and `Tensor::cos`, which a GPU may compute to 11 bits.
pub fn wave(wave: Wave, angles: DispatchTensor) -> DispatchTensor {
    let shape = angles.shape();
    match (kernels_for(&angles).filter(|_| shape.num_elements() > 0), wave) {
        (Some(kernels), _) => {
            let flat = Tensor::from_dispatch(Dispatch::float_reshape(angles, [shape.num_elements()].into()));
            Dispatch::float_reshape(kernels.wave(wave, flat).into_dispatch(), shape)
        }
        (None, Wave::Sine) => Dispatch::float_sin(angles),
        (None, Wave::Cosine) => Dispatch::float_cos(angles),
    }
}
