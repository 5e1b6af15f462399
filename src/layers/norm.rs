//! Layer norm and RMS norm.

use burn::tensor::Tensor;
use lcembed_backend::Bodies;
use lcembed_backend::gpu::kernels::RowNorm;
use lcembed_backend::slices::Floats;
use lcembed_kernels::{Isa, NormKind};

use super::dense::add_bias;
use super::slot::{Layer, Loader};
use crate::weights::Fault;

/// A norm without its gain and bias.
#[derive(Clone, Copy)]
pub(super) struct Standardise {
    kind: NormKind,
    epsilon: f32,
}

impl Standardise {
    pub fn load(loader: &Loader<'_>) -> Option<Self> {
        let kind = if loader.text("norm")? == "layer" { NormKind::Layer } else { NormKind::Rms };
        Some(Self { kind, epsilon: loader.number("epsilon") })
    }

    /// For the coordinates of a [`Narrowing`](super::narrowing::Narrowing).
    pub fn narrowed(self, concentration: f32) -> Self {
        Self { kind: NormKind::Rms, epsilon: self.epsilon * concentration }
    }

    pub fn plain(self, x: Tensor<3>) -> Tensor<3> {
        let centred = if self.kind == NormKind::Layer { x.clone() - x.mean_dim(2) } else { x };
        centred.clone() / (centred.square().mean_dim(2) + self.epsilon).sqrt()
    }

    pub fn on_gpu(self) -> RowNorm {
        RowNorm { kind: self.kind, epsilon: self.epsilon }
    }

    pub fn kernel(self, width: usize) -> lcembed_kernels::Norm<'static> {
        lcembed_kernels::Norm { kind: self.kind, width, epsilon: self.epsilon, gain: None, bias: None }
    }
}

pub(crate) struct Norm {
    standardise: Standardise,
    gain: Tensor<3>,
    bias: Option<Tensor<3>>,
    bodies: Bodies,
}

impl Layer for Norm {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let (gain, width) = loader.rows("norm_weight")?;
        Ok(Self {
            standardise: Standardise::load(loader).expect("the graph names the kind of each norm"),
            gain: loader.upload(gain, [1, 1, width]),
            bias: loader.optional_values("norm_bias")?.map(|bias| loader.upload(bias, [1, 1, width])),
            bodies: loader.backend.bodies(),
        })
    }
}

impl Norm {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let _span = super::span("norm");
        match self.bodies {
            Bodies::Plain => add_bias(self.standardise.plain(x) * self.gain.clone(), self.bias.as_ref()),
            Bodies::Tuned(isa) => self.tuned(isa, x),
            Bodies::Gpu(kernels) => {
                kernels.normalise(x, self.standardise.on_gpu(), self.gain.clone(), self.bias.clone())
            }
        }
    }

    fn tuned(&self, isa: Isa, x: Tensor<3>) -> Tensor<3> {
        let kernel = self.standardise.kernel(x.dims()[2]);
        let (gain, bias) = (Floats::new(self.gain.clone()), self.bias.clone().map(Floats::new));
        let mut x = Floats::new(x);
        lcembed_kernels::Norm { gain: Some(gain.as_slice()), bias: bias.as_ref().map(Floats::as_slice), ..kernel }
            .apply_in_place(isa, x.as_mut_slice());
        x.into_tensor()
    }
}
