use burn::tensor::{Tensor, activation};
use lcembed_backend::gpu::kernels::{Activation, Kernels, Product};
use lcembed_backend::slices::{Floats, from_vec};
use lcembed_backend::{Arithmetic, Bodies, current_split};
use lcembed_kernels::{Epilogue, Function, Isa, Matrix, MatrixMut, ScreenedMatrix, gate};

use super::dense::{Affine, Dense};
use super::residual::{Residual, load_with_pre_norm};
use super::slot::{Layer, Loader};
use crate::weights::Fault;

fn load_activation(loader: &Loader<'_>) -> Function {
    match loader.text("activation") {
        Some("relu") => Function::Relu,
        Some("tanh") => Function::Tanh,
        Some("gelu") => Function::Gelu,
        Some("gelu_tanh") => Function::GeluTanh,
        other => panic!("the graph names no known activation: {other:?}"),
    }
}

fn plain_activation(function: Function) -> fn(Tensor<3>) -> Tensor<3> {
    match function {
        Function::Relu => activation::relu,
        Function::Tanh => activation::tanh,
        Function::Gelu => activation::gelu,
        _ => activation::gelu_approximate,
    }
}

fn in_place(x: Tensor<3>, change: impl FnOnce(&mut [f32])) -> Tensor<3> {
    let mut x = Floats::new(x);
    change(x.as_mut_slice());
    x.into_tensor()
}

/// Two linear maps with an activation between them.
pub(crate) struct FeedForward {
    residual: Residual,
    up: Up,
    gated: bool,
    activation: Function,
    down: Dense,
    bodies: Bodies,
}

enum Up {
    /// The hidden units, then their gates if there are any.
    Dense(Dense),
    Screened(Box<ScreenedMatrix>),
}

impl Layer for FeedForward {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let activation = load_activation(loader);
        let (mut up, gated) = (load_with_pre_norm(loader, "up")?, loader.has("gate_weight"));
        if gated {
            up = up.beside(load_with_pre_norm(loader, "gate")?);
        }
        let arithmetic = loader.backend.arithmetic();
        let can_screen = !matches!(arithmetic, Arithmetic::Int8(_));
        let screens = can_screen && loader.optional_number("screen").is_some();
        assert!(!screens || (activation == Function::Relu && up.bias.is_none()), "only a bare ReLU can be screened");
        let screened = |isa| ScreenedMatrix::new(isa, arithmetic.int16(), Matrix::new(&up.weight, up.inputs));
        let up = match loader.backend.isa().filter(|_| screens).and_then(screened) {
            Some(screened) => Up::Screened(Box::new(screened)),
            None => Up::Dense(up.place(loader)),
        };
        let place = if activation == Function::Relu { Affine::place_after_relu } else { Affine::place };
        let down = place(Affine::load(loader, "down")?, loader);
        Ok(Self { residual: Residual::load(loader)?, up, gated, activation, down, bodies: loader.backend.bodies() })
    }
}

impl FeedForward {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let _span = super::span("feed-forward");
        match (&self.up, self.bodies) {
            (Up::Screened(up), Bodies::Tuned(isa)) => self.screened(isa, up, x),
            (Up::Dense(up), Bodies::Tuned(isa)) => self.tuned(isa, up, x),
            (Up::Dense(up), Bodies::Plain) => self.plain(up, x),
            (Up::Dense(up), Bodies::Gpu(kernels)) => self.on_gpu(kernels, up, x),
            (Up::Screened(_), _) => unreachable!("only a tuned device screens"),
        }
    }

    fn plain(&self, up: &Dense, x: Tensor<3>) -> Tensor<3> {
        let activate = plain_activation(self.activation);
        let normalised = self.residual.normalise(x.clone());
        let hidden = up.forward(normalised.clone());
        let hidden = if self.gated {
            let half = hidden.dims()[2] / 2;
            activate(hidden.clone().narrow(2, 0, half)) * hidden.narrow(2, half, half)
        } else {
            activate(hidden)
        };
        self.residual.add_skip(x, normalised, self.down.forward(hidden))
    }

    fn on_gpu(&self, kernels: &dyn Kernels, up: &Dense, x: Tensor<3>) -> Tensor<3> {
        let up = self.residual.normalised_product(up, x.clone());
        let hidden = kernels.multiply(Product { activation: Activation::of(self.activation), gated: self.gated, ..up });
        self.residual.finish_on_gpu(kernels, x, self.down.product(hidden))
    }

    fn tuned(&self, isa: Isa, up: &Dense, x: Tensor<3>) -> Tensor<3> {
        let [units, width] = self.down.sizes();
        let after_relu = self.down.after_relu().filter(|_| self.activation == Function::Relu);
        if let (Dense::Calibrated(up), false) = (up, self.gated)
            && let (Some(up), Some(norm)) = (up.forms().int8(), self.residual.norm_with_identity(width))
        {
            if let Some(down) = after_relu.filter(|_| up.has_whole_blocks()) {
                return in_place(x, |rows| up.add_relu_block(norm, down, rows, current_split()));
            }
            if let Dense::Calibrated(down) = &self.down
                && let Some(down) = down.forms().int8()
            {
                return in_place(x, |rows| up.add_block(norm, self.activation, down, rows, current_split()));
            }
        }
        let input = self.residual.pre_norm(isa, x);
        let epilogue = if self.gated { Epilogue::Store } else { Epilogue::Activate(self.activation) };
        let mut hidden = up.to_scratch(input.normalised(), epilogue);
        if self.gated {
            gate(isa, self.activation, &mut hidden, units);
        }
        let hidden = Matrix::new(&hidden, up.sizes()[1]).columns(0..units);

        let mut result = self.residual.skipped(input, width);
        let output = MatrixMut::new(result.as_mut_slice(), width);
        match after_relu {
            Some(down) => down.add_product(hidden, output, current_split()),
            None => self.down.multiply_rows(hidden, output, Epilogue::Add),
        }
        result.into_tensor()
    }

    fn screened(&self, isa: Isa, up: &ScreenedMatrix, x: Tensor<3>) -> Tensor<3> {
        let width = x.dims()[2];
        self.residual.pre_norm(isa, x).add_to_input(|normalised, output| {
            up.add_block(
                self.down.after_relu().expect("a screened block's second layer skips zeros"),
                Matrix::new(normalised, width),
                MatrixMut::new(output, width),
                current_split(),
            );
        })
    }
}

/// The first half of a feed-forward block, whose second is the next block's entry.
pub(crate) struct HiddenUnits {
    residual: Residual,
    up: Dense,
    activation: Function,
    bodies: Bodies,
}

impl Layer for HiddenUnits {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let up = load_with_pre_norm(loader, "up")?.place(loader);
        Ok(Self {
            residual: Residual::load(loader)?,
            up,
            activation: load_activation(loader),
            bodies: loader.backend.bodies(),
        })
    }
}

impl HiddenUnits {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let _span = super::span("feed-forward");
        match self.bodies {
            Bodies::Plain => plain_activation(self.activation)(self.up.forward(self.residual.normalise(x))),
            Bodies::Tuned(isa) => self.tuned(isa, x),
            Bodies::Gpu(kernels) => {
                let up = self.residual.normalised_product(&self.up, x);
                kernels.multiply(Product { activation: Activation::of(self.activation), ..up })
            }
        }
    }

    fn tuned(&self, isa: Isa, x: Tensor<3>) -> Tensor<3> {
        let ([batch, tokens, _], [_, units]) = (x.dims(), self.up.sizes());
        let mut hidden = vec![0.0; batch * tokens * units];
        self.up.multiply(self.residual.pre_norm(isa, x).normalised(), &mut hidden, Epilogue::Activate(self.activation));
        from_vec(hidden, [batch, tokens, units])
    }
}
