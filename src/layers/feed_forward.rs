use burn::tensor::{Tensor, activation};
use lcembed_backend::current_split;
use lcembed_kernels::{Finish, Function, Isa, Matrix, MatrixMut, gate};

use super::dense::{Affine, Dense};
use super::frame::{Frame, reader_of_norm};
use super::slot::{Layer, Loader};
use crate::weights::Fault;

/// Two linear maps with an activation between them.
pub(crate) struct FeedForward {
    frame: Frame,
    /// The hidden units, then their gates if there are any.
    up: Dense,
    gated: bool,
    activation: Function,
    down: Dense,
    isa: Option<Isa>,
}

impl Layer for FeedForward {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let activation = match loader.text("activation") {
            Some("relu") => Function::Relu,
            Some("tanh") => Function::Tanh,
            Some("gelu") => Function::Gelu,
            Some("gelu_tanh") => Function::GeluTanh,
            other => panic!("the graph names no known activation: {other:?}"),
        };
        let (mut up, gated) = (reader_of_norm(loader, "up")?, loader.has("gate_weight"));
        if gated {
            up = up.beside(reader_of_norm(loader, "gate")?);
        }
        let (up, down) = (up.place(loader), Affine::load(loader, "down")?.place(loader));
        Ok(Self { frame: Frame::load(loader)?, up, gated, activation, down, isa: loader.backend.isa() })
    }
}

impl FeedForward {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let _span = super::span("feed-forward");
        match self.isa {
            Some(isa) => self.tuned(isa, x),
            None => self.plain(x),
        }
    }

    fn plain(&self, x: Tensor<3>) -> Tensor<3> {
        let activate = match self.activation {
            Function::Relu => activation::relu,
            Function::Tanh => activation::tanh,
            Function::Gelu => activation::gelu,
            _ => activation::gelu_approximate,
        };
        let normalised = self.frame.normalise(x.clone());
        let hidden = self.up.forward(normalised.clone());
        let hidden = if self.gated {
            let half = hidden.dims()[2] / 2;
            activate(hidden.clone().narrow(2, 0, half)) * hidden.narrow(2, half, half)
        } else {
            activate(hidden)
        };
        self.frame.add_skip(x, normalised, self.down.forward(hidden))
    }

    fn tuned(&self, isa: Isa, x: Tensor<3>) -> Tensor<3> {
        let down = self.down.packed();
        let entered = self.frame.enter(isa, x);
        let finish = if self.gated { Finish::Store } else { Finish::Activate(self.activation) };
        let mut hidden = self.up.to_scratch(entered.normalised(), finish);
        if self.gated {
            gate(isa, self.activation, &mut hidden, down.inputs());
        }
        let hidden = Matrix::new(&hidden, self.up.packed().outputs()).columns(0..down.inputs());

        let mut result = self.frame.skipped(entered, down.outputs());
        let output = MatrixMut::new(result.as_mut_slice(), down.outputs());
        if self.activation == Function::Relu {
            down.add_sparse_product(hidden, output, current_split());
        } else {
            down.multiply(hidden, output, Finish::Add, current_split());
        }
        result.into_tensor()
    }
}
