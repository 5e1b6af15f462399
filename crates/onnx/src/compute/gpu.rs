//! Fused steps on a GPU, by our own kernels.

use super::{Step, Tuned};
use crate::tensor::Data;
use burn::backend::{DispatchTensor, TensorMetadata};
use burn::tensor::{Tensor, activation};
use lcembed_backend::gpu::kernels::{Attention, Kernels, Product};
use lcembed_kernels::Function;

pub fn compute(kernels: &dyn Kernels, kernel: &Tuned, step: &Step, operands: Vec<Data>) -> DispatchTensor {
    let mut operands = operands.into_iter();
    let mut next = || operands.next().expect("the planner supplies every operand");
    match *kernel {
        Tuned::Function(Function::Gelu) => activation::gelu(tensor(next(), [step.count()])).into_dispatch(),
        Tuned::Function(Function::GeluTanh) => {
            activation::gelu_approximate(tensor(next(), [step.count()])).into_dispatch()
        }
        Tuned::Product { activation, has_bias } => {
            let [depth, width] = [0, 1].map(|axis| step.operands[1].shape[axis]);
            let rows = step.count() / width;
            let bare = Product::new(tensor(next(), [1, rows, depth]), tensor(next(), [1, depth, width]));
            let bias = has_bias.then(|| tensor(next(), [1, 1, width]));
            let residual = operands.next().map(|residual| tensor(residual, [1, rows, width]));
            kernels.multiply(Product { bias, activation, residual, ..bare }).into_dispatch()
        }
        Tuned::Attention { scale } => {
            let [queries, keys, values] = std::array::from_fn(|_| by_heads(next()));
            let mut biases = operands.map(by_heads);
            let (mask, by_place) = (biases.next(), biases.reduce(Tensor::add));
            let keys = keys.transpose();
            let attention = Attention { queries, keys, values, scale, mask, by_place, factors: None, ragged: None };
            kernels.attend(attention).swap_dims(1, 2).into_dispatch()
        }
        _ => unreachable!("the planner fuses nothing else for a GPU"),
    }
}

fn tensor<const D: usize>(data: Data, shape: [usize; D]) -> Tensor<D> {
    Tensor::from_dispatch(data.shaped(&shape).into_float())
}

/// With leading axes of 1, up to `[sequences, heads, rows, columns]`.
fn by_heads(data: Data) -> Tensor<4> {
    let (found, mut shape) = (data.clone().into_float().shape(), [1; 4]);
    shape[4 - found.len()..].copy_from_slice(&found);
    tensor(data, shape)
}
