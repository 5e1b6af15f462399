//! Linear maps: on the host while they are folded, then as tensors or packed, never both.

use burn::tensor::Tensor;
use lcembed_backend::slices::{Floats, from_vec};
use lcembed_backend::{Arithmetic, current_split, matmul};
use lcembed_kernels::{Epilogue, Int8Matrix, Isa, Matrix, MatrixMut, Order, PackedMatrix, Scratch, Split};

use super::slot::{Layer, Loader};
use crate::weights::{Fault, transposed};

/// `y = weight · x + bias`, on the host.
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
        // The layers that read a curve's own features are too small to gain, and too few values deep to average out.
        const WORTH_QUANTISING: usize = 128;
        match loader.backend.arithmetic() {
            Arithmetic::Int8(vnni) if self.inputs >= WORTH_QUANTISING => {
                Dense::Int8(Int8Matrix::new(vnni, Matrix::new(&self.weight, self.inputs), self.bias.as_deref()))
            }
            Arithmetic::Int8(_) | Arithmetic::Float32 => self.place_in_float32(loader),
        }
    }

    pub fn place_in_float32(self, loader: &Loader<'_>) -> Dense {
        let (inputs, outputs) = (self.inputs, self.outputs());
        match loader.backend.isa() {
            Some(isa) => {
                let weights = Matrix::new(&self.weight, inputs);
                Dense::Packed(PackedMatrix::new(isa, weights, Order::OutputMajor, self.bias.as_deref()))
            }
            None => Dense::Plain(Box::new(Tensors {
                weight: loader.upload(transposed(&self.weight, inputs), [inputs, outputs]),
                bias: self.bias.map(|bias| loader.upload(bias, [1, outputs])),
            })),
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
    Packed(PackedMatrix),
    Int8(Int8Matrix),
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
            _ => {
                let outputs = self.sizes()[1];
                let mut output = vec![0.0; batch * tokens * outputs];
                self.multiply(Floats::new(x).as_slice(), &mut output, Epilogue::Store);
                from_vec(output, [batch, tokens, outputs])
            }
        }
    }

    /// Inputs and outputs.
    pub fn sizes(&self) -> [usize; 2] {
        match self {
            Self::Plain(tensors) => tensors.weight.dims(),
            Self::Packed(packed) => [packed.inputs(), packed.outputs()],
            Self::Int8(int8) => [int8.inputs(), int8.outputs()],
        }
    }

    /// For a map placed in float32 on the tuned device.
    pub fn packed(&self) -> &PackedMatrix {
        match self {
            Self::Packed(packed) => packed,
            _ => unreachable!("a tuned body runs only where the weights were packed"),
        }
    }

    pub fn multiply(&self, input: &[f32], output: &mut [f32], epilogue: Epilogue) {
        self.multiply_rows(Matrix::new(input, self.sizes()[0]), output, epilogue);
    }

    pub fn multiply_rows(&self, input: Matrix<'_>, output: &mut [f32], epilogue: Epilogue) {
        let output = MatrixMut::new(output, self.sizes()[1]);
        match self {
            Self::Int8(int8) => int8.multiply(input, output, epilogue, current_split()),
            _ => self.packed().multiply(input, output, epilogue, current_split()),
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
