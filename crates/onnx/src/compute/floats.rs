//! Steps on Burn tensors: the same code on every backend, and differentiable.

use burn::backend::ops::{ActivationOps, BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{
    BoolDType, Dispatch, DispatchDevice, DispatchTensor, FloatDType, Slice, TensorData, TensorMetadata,
};
use lcembed_backend::gpu::kernels::{Kernels, Wave};
use lcembed_backend::wave;

use super::{Binary, Primitive, Reduce, Span, Step, Unary};
use crate::error::{Fault, Result};
use crate::format::DType;
use crate::tensor::strided::{self, View};
use crate::tensor::{Data, burn_shape};

type Tensor = DispatchTensor;

/// A device, and the way in which it stores masks.
pub struct Target {
    pub device: DispatchDevice,
    mask: BoolDType,
    /// Set for a GPU.
    kernels: Option<&'static dyn Kernels>,
}

impl Target {
    pub fn new(device: &burn::tensor::Device, kernels: Option<&'static dyn Kernels>) -> Self {
        Self { device: device.as_dispatch().clone(), mask: device.settings().bool_dtype, kernels }
    }

    pub fn compute(&self, step: &Step, operands: Vec<Data>) -> Result<Tensor> {
        if let (Primitive::Tuned(kernel), Some(kernels)) = (&step.primitive, self.kernels) {
            return Ok(super::gpu::compute(kernels, kernel, step, operands));
        }
        let mut operands = operands.into_iter();
        let mut next = || operands.next().expect("the planner supplies every operand");
        let x = next().into_float();
        let float = FloatDType::from(x.dtype());
        Ok(match &step.primitive {
            Primitive::Unary(Unary::IsNan) => Dispatch::bool_into_float(Dispatch::float_is_nan(x, self.mask), float),
            Primitive::Unary(function) => unary(*function)(x),
            Primitive::Binary(function) => self.binary(*function, step, x, next().into_float())?,
            Primitive::Select => {
                let [condition, yes, no] =
                    [x, next().into_float(), next().into_float()].map(|x| expand(x, &step.shape));
                Dispatch::float_mask_where(yes, Dispatch::float_equal_elem(condition, 0.0.into(), self.mask), no)
            }
            Primitive::Narrow => {
                let half = if step.dtype == DType::F16 { FloatDType::F16 } else { FloatDType::BF16 };
                Dispatch::float_cast(Dispatch::float_cast(x, half), float)
            }
            Primitive::Permute(order) => Dispatch::float_permute(x, order),
            Primitive::Slice(span) => slice(x, *span),
            Primitive::Expand => expand(x, &step.shape),
            Primitive::Concat(axis) => {
                Dispatch::float_cat(std::iter::once(x).chain(operands.map(Data::into_float)).collect(), *axis)
            }
            Primitive::Take(axis) => {
                let indices = index_data(next().integers(), step.operands[0].shape[*axis]);
                Dispatch::float_select(x, *axis, Dispatch::int_from_data(indices, &self.device))
            }
            Primitive::Reduce(function) => reduce(*function, x, &step.operands[0].shape),
            Primitive::CumulativeSum => Dispatch::float_cumsum(x, 1),
            Primitive::Softmax(axis) => Dispatch::softmax(x, *axis),
            Primitive::MatMul => lcembed_backend::matmul_of_any_rank(x, next().into_float()),
            _ => return Err(Fault::unsupported(format!("this operator on {}", step.dtype))),
        })
    }

    fn binary(&self, function: Binary, step: &Step, x: Tensor, y: Tensor) -> Result<Tensor> {
        let float = FloatDType::from(x.dtype());
        let full = |x, y| (expand(x, &step.shape), expand(y, &step.shape));
        let compare = |test: fn(Tensor, Tensor, BoolDType) -> Tensor, (x, y)| {
            Dispatch::bool_into_float(test(x, y, self.mask), float)
        };
        Ok(match function {
            Binary::Add => Dispatch::float_add(x, y),
            Binary::Sub => Dispatch::float_sub(x, y),
            Binary::Mul => Dispatch::float_mul(x, y),
            Binary::Div => Dispatch::float_div(x, y),
            Binary::Pow => match step.operands[1].number() {
                Some(exponent) => Dispatch::float_powf_scalar(x, exponent.into()),
                None => Dispatch::float_powf(expand(x, &step.shape), expand(y, &step.shape)),
            },
            Binary::Min | Binary::Max => {
                let (x, y) = full(x, y);
                let beaten = if function == Binary::Max { Dispatch::float_lower } else { Dispatch::float_greater };
                let y_is_nan = Dispatch::float_is_nan(y.clone(), self.mask);
                let takes_y = Dispatch::bool_or(beaten(x.clone(), y.clone(), self.mask), y_is_nan);
                Dispatch::float_mask_where(x, takes_y, y)
            }
            Binary::Modulo | Binary::Remainder => remainder(function, step, [x, y])?,
            Binary::Equal => compare(Dispatch::float_equal, full(x, y)),
            Binary::Less => compare(Dispatch::float_lower, full(x, y)),
            Binary::LessOrEqual => compare(Dispatch::float_lower_equal, full(x, y)),
        })
    }
}

/// In 32 bits where they fit, since not every GPU has more.
pub fn index_data(indices: &[i64], size: usize) -> TensorData {
    match i32::try_from(size) {
        Ok(_) => TensorData::new(indices.iter().map(|&index| index as i32).collect(), [indices.len()]),
        Err(_) => TensorData::new(indices.to_vec(), [indices.len()]),
    }
}

fn unary(function: Unary) -> fn(Tensor) -> Tensor {
    match function {
        Unary::Abs => Dispatch::float_abs,
        Unary::Neg => Dispatch::float_neg,
        Unary::Sign => Dispatch::float_sign,
        Unary::Relu => Dispatch::relu,
        Unary::Sqrt => Dispatch::float_sqrt,
        Unary::Reciprocal => Dispatch::float_recip,
        Unary::Exp => Dispatch::float_exp,
        Unary::Log => Dispatch::float_log,
        Unary::Log1p => Dispatch::float_log1p,
        Unary::Sin => |x| wave(Wave::Sine, x),
        Unary::Cos => |x| wave(Wave::Cosine, x),
        Unary::Tan => |x| Dispatch::float_div(wave(Wave::Sine, x.clone()), wave(Wave::Cosine, x)),
        Unary::Asin => Dispatch::float_asin,
        Unary::Acos => Dispatch::float_acos,
        Unary::Atan => Dispatch::float_atan,
        Unary::Sinh => Dispatch::float_sinh,
        Unary::Cosh => Dispatch::float_cosh,
        Unary::Tanh => Dispatch::float_tanh,
        Unary::Asinh => Dispatch::float_asinh,
        Unary::Acosh => Dispatch::float_acosh,
        Unary::Atanh => Dispatch::float_atanh,
        Unary::Erf => Dispatch::float_erf,
        Unary::Sigmoid => Dispatch::sigmoid,
        Unary::Floor => Dispatch::float_floor,
        Unary::Ceil => Dispatch::float_ceil,
        Unary::Round => Dispatch::float_round,
        Unary::IsNan => unreachable!("it needs the device's type of mask"),
    }
}

fn expand(x: Tensor, shape: &[usize]) -> Tensor {
    let shape = burn_shape(shape);
    if x.shape() == shape { x } else { Dispatch::float_expand(x, shape) }
}

fn slice(x: Tensor, Span { axis, start, step, length }: Span) -> Tensor {
    let (first, last) = (start as isize, start as isize + step * (length as isize - 1));
    let mut slices = vec![Slice::full(); x.rank()];
    // Burn takes a range in rising order, and walks it from its end if the step is negative.
    slices[axis] = Slice::new(first.min(last), Some(first.max(last) + 1), step);
    Dispatch::float_slice(x, &slices)
}

fn reduce(function: Reduce, x: Tensor, shape: &[usize]) -> Tensor {
    // Backends are fastest along a last axis.
    let x = if shape[2] == 1 { Dispatch::float_reshape(x, burn_shape(&shape[..2])) } else { x };
    match function {
        Reduce::Sum => Dispatch::float_sum_dim(x, 1),
        Reduce::Mean => Dispatch::float_mean_dim(x, 1),
        Reduce::Max => Dispatch::float_max_dim(x, 1),
        Reduce::Min => Dispatch::float_min_dim(x, 1),
        Reduce::Product => Dispatch::float_prod_dim(x, 1),
    }
}

/// Exact, on the host's float64: backends round a remainder, and differ on its sign and on infinities.
fn remainder(function: Binary, step: &Step, operands: [Tensor; 2]) -> Result<Tensor> {
    let [x, y] = operands.map(|tensor| Data::Float(tensor).into_doubles());
    let (x, y, mut output) = (x?, y?, vec![0.0; step.count()]);
    let views = [&View::dense(&x, &step.operands[0].shape), &View::dense(&y, &step.operands[1].shape)];
    strided::combine(&step.shape, views, &mut output, |x, y| match x % y {
        rest if function == Binary::Remainder => rest,
        0.0 => 0f64.copysign(y),
        rest if (rest < 0.0) != (y < 0.0) => rest + y,
        rest => rest,
    });
    Ok(Data::on_host(output).into_float())
}
