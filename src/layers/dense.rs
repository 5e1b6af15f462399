//! Linear maps: on the host while they are folded, then as tensors or packed, never both.

use std::sync::Arc;

use burn::tensor::Tensor;
use lcembed_backend::gpu::kernels::{Kernels, Product};
use lcembed_backend::slices::{Floats, from_vec};
use lcembed_backend::{Arithmetic, Bodies, current_split, matmul};
use lcembed_kernels::{
    Epilogue, Int16Matrix, Isa, Matrix, MatrixMut, Order, PackedMatrix, Scratch, SecondLayer, SparseInt16Matrix, Split,
};

use super::Calibrated;
use super::layout::Layout;
use super::slot::{Layer, Loader};
use crate::weights::{Fault, transposed};

/// `y = weight · x + bias`, on the host.
#[derive(Clone)]
pub(super) struct Affine {
    /// `[outputs, inputs]`.
    pub weight: Vec<f32>,
    pub inputs: usize,
    pub bias: Option<Vec<f32>>,
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>() as f32
}

impl Affine {
    pub fn load(loader: &Loader<'_>, role: &str) -> Result<Self, Fault> {
        let (weight, inputs) = loader.rows(&format!("{role}_weight"))?;
        Ok(Self { weight, inputs, bias: loader.optional_values(&format!("{role}_bias"))? })
    }

    pub fn outputs(&self) -> usize {
        self.weight.len() / self.inputs
    }

    /// The same map of `gain * x + shift`.
    pub fn after_scaling(mut self, gain: &[f32], shift: Option<&[f32]>) -> Self {
        if let Some(shift) = shift {
            let mut bias = self.bias.take().unwrap_or_else(|| vec![0.0; self.outputs()]);
            bias.iter_mut().zip(self.weight.chunks(self.inputs)).for_each(|(bias, row)| *bias += dot(row, shift));
            self.bias = Some(bias);
        }
        for row in self.weight.chunks_mut(self.inputs) {
            row.iter_mut().zip(gain).for_each(|(weight, gain)| *weight *= gain);
        }
        self
    }

    /// The same map of `first(x)`, which has no bias.
    pub fn after(self, first: &Self) -> Self {
        assert!(first.bias.is_none());
        let right = PackedMatrix::new(Isa::best(), Matrix::new(&first.weight, first.inputs), Order::InputMajor, None);
        let mut weight = vec![0.0; self.outputs() * first.inputs];
        let product = MatrixMut::new(&mut weight, first.inputs);
        right.multiply(Matrix::new(&self.weight, self.inputs), product, Epilogue::Store, Split::No);
        Self { weight, inputs: first.inputs, bias: self.bias }
    }

    /// One map whose outputs are those of `self`, then those of `other`. Both have a bias, or neither.
    pub fn beside(mut self, other: Self) -> Self {
        self.weight.extend(other.weight);
        self.bias = self.bias.zip(other.bias).map(|(first, second)| [first, second].concat());
        self
    }

    /// At the precision that was asked for.
    pub fn place(self, loader: &Loader<'_>) -> Dense {
        self.place_after(false, loader)
    }

    /// For keys beside values, of which only the keys may bear 8 bits. Under `int8` each half is then calibrated by
    /// itself, if the map is so wide that rounding its input twice costs little.
    pub fn place_in_halves(mut self, loader: &Loader<'_>) -> Dense {
        if self.inputs < 512 || !matches!(loader.backend.arithmetic(), Arithmetic::Int8(_)) {
            return self.place(loader);
        }
        let half = self.outputs() / 2;
        let bias = self.bias.as_mut().map(|bias| bias.split_off(half));
        let second = Self { weight: self.weight.split_off(half * self.inputs), inputs: self.inputs, bias };
        self.weight.shrink_to_fit();
        Dense::Halves(Box::new([self, second].map(|half| half.place(loader))))
    }

    /// For a map whose inputs come from a ReLU, so that a tuned body can skip their zeros.
    pub fn place_after_relu(self, loader: &Loader<'_>) -> Dense {
        self.place_after(true, loader)
    }

    fn place_after(self, is_relu: bool, loader: &Loader<'_>) -> Dense {
        // The layers that read a curve's own features are too small to gain, and too few values deep to average out.
        if self.inputs < 64 && !is_relu {
            return self.place_in_float32(loader);
        }
        let (weights, bias) = (Matrix::new(&self.weight, self.inputs), self.bias.as_deref());
        let in_int16 = |isa| match is_relu {
            true => Dense::SparseInt16(SparseInt16Matrix::new(isa, weights, bias)),
            false => Dense::Int16(Int16Matrix::new(isa, weights, bias)),
        };
        match loader.backend.arithmetic() {
            Arithmetic::Float32 | Arithmetic::Float16 => self.place_in_float32(loader),
            Arithmetic::Int16(isa) => in_int16(isa),
            arithmetic @ Arithmetic::Int8(isa) => {
                let wider = arithmetic.int16().map_or_else(|| self.place_in_float32(loader), in_int16);
                // Skipping the zeros saves more than 8 bits would.
                if is_relu {
                    return wider;
                }
                let map = Arc::new(Calibrated::new(isa, self, wider));
                loader.calibrated.borrow_mut().push(map.clone());
                Dense::Calibrated(map)
            }
        }
    }

    fn place_in_float32(&self, loader: &Loader<'_>) -> Dense {
        let (inputs, outputs) = (self.inputs, self.outputs());
        let tensors = || {
            Box::new(Tensors {
                weight: loader.upload(transposed(&self.weight, inputs), [inputs, outputs]),
                bias: self.bias.clone().map(|bias| loader.upload(bias, [1, outputs])),
            })
        };
        match loader.backend.bodies() {
            Bodies::Plain => Dense::Plain(tensors()),
            Bodies::Tuned(isa) => {
                let weights = Matrix::new(&self.weight, inputs);
                Dense::Packed(PackedMatrix::new(isa, weights, Order::OutputMajor, self.bias.as_deref()))
            }
            Bodies::Gpu(kernels) => Dense::Gpu(tensors(), kernels),
        }
    }
}

pub(super) fn add_bias<const D: usize>(x: Tensor<D>, bias: Option<&Tensor<D>>) -> Tensor<D> {
    match bias {
        Some(bias) => x + bias.clone(),
        None => x,
    }
}

pub(super) struct Tensors {
    weight: Tensor<2>,
    bias: Option<Tensor<2>>,
}

/// A linear map on its device.
pub(super) enum Dense {
    Plain(Box<Tensors>),
    Gpu(Box<Tensors>, &'static dyn Kernels),
    Packed(PackedMatrix),
    Int16(Int16Matrix),
    SparseInt16(SparseInt16Matrix),
    Calibrated(Arc<Calibrated>),
    /// Each gives half of the outputs.
    Halves(Box<[Dense; 2]>),
}

impl Dense {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let [batch, tokens, inputs] = x.dims();
        match self {
            Self::Plain(tensors) => {
                let product = matmul(x.reshape([batch * tokens, inputs]), tensors.weight.clone());
                let outputs = product.dims()[1];
                add_bias(product, tensors.bias.as_ref()).reshape([batch, tokens, outputs])
            }
            Self::Gpu(_, kernels) => kernels.multiply(self.product(x)),
            _ => {
                let outputs = self.sizes()[1];
                let mut output = vec![0.0; batch * tokens * outputs];
                self.multiply(Floats::new(x).as_slice(), &mut output, Epilogue::Store);
                from_vec(output, [batch, tokens, outputs])
            }
        }
    }

    /// For a map on a GPU: its product with `x`, into which a layer can fuse more.
    pub fn product(&self, x: Tensor<3>) -> Product {
        let Self::Gpu(tensors, _) = self else { unreachable!("a GPU's body runs only where the weights are on one") };
        Product {
            bias: tensors.bias.clone().map(Tensor::unsqueeze),
            in_use: Some(Layout::current().lengths(x.dims()[1])),
            ..Product::new(x, tensors.weight.clone().unsqueeze())
        }
    }

    /// Inputs and outputs.
    pub fn sizes(&self) -> [usize; 2] {
        match self {
            Self::Plain(tensors) | Self::Gpu(tensors, _) => tensors.weight.dims(),
            Self::Packed(packed) => [packed.inputs(), packed.outputs()],
            Self::Int16(int16) => [int16.inputs(), int16.outputs()],
            Self::SparseInt16(int16) => [int16.inputs(), int16.outputs()],
            Self::Calibrated(map) => map.sizes,
            Self::Halves(halves) => [halves[0].sizes()[0], 2 * halves[0].sizes()[1]],
        }
    }

    /// For a map placed after a ReLU, if it skips the zeros.
    pub fn after_relu(&self) -> Option<SecondLayer<'_>> {
        match self {
            Self::Packed(packed) => Some(SecondLayer::Float32(packed)),
            Self::SparseInt16(int16) => Some(SecondLayer::Int16(int16)),
            _ => None,
        }
    }

    pub fn multiply(&self, input: &[f32], output: &mut [f32], epilogue: Epilogue) {
        let [inputs, outputs] = self.sizes();
        self.multiply_rows(Matrix::new(input, inputs), MatrixMut::new(output, outputs), epilogue);
    }

    pub fn multiply_rows(&self, input: Matrix<'_>, mut output: MatrixMut<'_>, epilogue: Epilogue) {
        match self {
            Self::Calibrated(map) => map.multiply_rows(input, output, epilogue),
            Self::Halves(halves) => {
                let width = halves[0].sizes()[1];
                for (half, left) in halves.iter().zip([0, width]) {
                    half.multiply_rows(input, output.part(0..input.rows(), left..left + width), epilogue);
                }
            }
            Self::Int16(int16) => int16.multiply(input, output, epilogue, current_split()),
            Self::Packed(packed) => packed.multiply(input, output, epilogue, current_split()),
            _ => unreachable!("a tuned body runs only where the weights were packed for it"),
        }
    }

    pub fn to_scratch(&self, input: &[f32], epilogue: Epilogue) -> Scratch {
        let [inputs, outputs] = self.sizes();
        let mut output = Scratch::new(input.len() / inputs * outputs);
        self.multiply(input, &mut output, epilogue);
        output
    }
}

pub(crate) struct Linear(Dense);

impl Layer for Linear {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        Ok(Self(Affine::load(loader, "linear")?.place(loader)))
    }
}

impl Linear {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let _span = super::span("linear");
        self.0.forward(x)
    }
}
