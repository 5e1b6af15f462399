//! A block's pre-norm and its residual connection.

use burn::tensor::Tensor;
use lcembed_backend::gpu::kernels::{Kernels, Product};
use lcembed_backend::slices::{Floats, from_vec};
use lcembed_kernels::{Epilogue, Isa, Scratch};

use super::dense::{Affine, Dense};
use super::norm::Standardise;
use super::slot::Loader;
use crate::weights::Fault;

enum Skip {
    None,
    /// The block's input.
    Identity,
    /// A linear map of the normalised input.
    Learned(Dense),
}

pub(super) struct Residual {
    norm: Option<Standardise>,
    skip: Skip,
}

/// Loads a linear map that reads the block's norm, with the norm's gain and bias folded in.
pub(super) fn load_with_pre_norm(loader: &Loader<'_>, role: &str) -> Result<Affine, Fault> {
    let affine = Affine::load(loader, role)?;
    Ok(match loader.optional_values("norm_weight")? {
        Some(gain) => affine.after_scaling(&gain, loader.optional_values("norm_bias")?.as_deref()),
        None => affine,
    })
}

impl Residual {
    pub fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let skip = if loader.has("skip_weight") {
            Skip::Learned(load_with_pre_norm(loader, "skip")?.place(loader))
        } else if loader.optional_number("residual") == Some(0.0) {
            Skip::None
        } else {
            Skip::Identity
        };
        Ok(Self { norm: Standardise::load(loader), skip })
    }

    pub fn narrow(&mut self, concentration: f32) {
        self.norm = self.norm.map(|norm| norm.narrowed(concentration));
    }

    pub fn normalise(&self, x: Tensor<3>) -> Tensor<3> {
        match self.norm {
            Some(norm) => norm.plain(x),
            None => x,
        }
    }

    pub fn add_skip(&self, x: Tensor<3>, normalised: Tensor<3>, result: Tensor<3>) -> Tensor<3> {
        match &self.skip {
            Skip::None => result,
            Skip::Identity => x + result,
            Skip::Learned(dense) => dense.forward(normalised) + result,
        }
    }

    /// On a GPU: `dense` of the normalised `x`.
    pub fn normalised_product(&self, dense: &Dense, x: Tensor<3>) -> Product {
        Product { norm: self.norm.map(Standardise::on_gpu), ..dense.product(x) }
    }

    /// On a GPU: the block's `last` product, plus the skip path from its input `x`.
    pub fn finish_on_gpu(&self, kernels: &dyn Kernels, x: Tensor<3>, last: Product) -> Tensor<3> {
        let residual = match &self.skip {
            Skip::None => None,
            Skip::Identity => Some(x),
            Skip::Learned(dense) => Some(kernels.multiply(self.normalised_product(dense, x))),
        };
        kernels.multiply(Product { residual, ..last })
    }

    /// The tuned twin of [`normalise`](Self::normalise).
    pub fn pre_norm(&self, isa: Isa, x: Tensor<3>) -> PreNormed {
        let shape = x.dims();
        let x = Floats::new(x);
        let normalised = self.norm.map(|norm| {
            let mut normalised = Scratch::new(x.as_slice().len());
            norm.kernel(shape[2]).apply(isa, x.as_slice(), &mut normalised);
            normalised
        });
        PreNormed { shape, x, normalised }
    }

    /// The block's norm, or none, if its result is added to its input.
    pub fn norm_with_identity(&self, width: usize) -> Option<Option<lcembed_kernels::Norm<'static>>> {
        matches!(self.skip, Skip::Identity).then(|| self.norm.map(|norm| norm.kernel(width)))
    }

    /// The skip path's share of the output, to which a tuned body adds its own.
    pub fn skipped(&self, input: PreNormed, width: usize) -> Floats {
        if matches!(self.skip, Skip::Identity) {
            return input.x;
        }
        let [batch, tokens, _] = input.shape;
        let mut output = vec![0.0; batch * tokens * width];
        if let Skip::Learned(dense) = &self.skip {
            dense.multiply(input.normalised(), &mut output, Epilogue::Store);
        }
        Floats::new(from_vec(output, [batch, tokens, width]))
    }
}

/// A block's input, before and after its norm.
pub(super) struct PreNormed {
    pub shape: [usize; 3],
    pub x: Floats,
    pub normalised: Option<Scratch>,
}

impl PreNormed {
    pub fn normalised(&self) -> &[f32] {
        self.normalised.as_deref().unwrap_or(self.x.as_slice())
    }

    /// For a block with a norm and a residual: lets `add` read the normalised input while it adds to the input.
    pub fn add_to_input(mut self, add: impl FnOnce(&[f32], &mut [f32])) -> Tensor<3> {
        add(self.normalised.as_deref().expect("the graph gives this block a norm"), self.x.as_mut_slice());
        self.x.into_tensor()
    }

    /// Keeps the first `rows` tokens of each sequence.
    pub fn leading(mut self, rows: usize) -> Self {
        let [batch, tokens, width] = self.shape;
        if rows == tokens {
            return self;
        }
        let x: Vec<&[f32]> =
            self.x.as_slice().chunks(tokens * width).map(|sequence| &sequence[..rows * width]).collect();
        if let Some(normalised) = &mut self.normalised {
            for sequence in 1..batch {
                let start = sequence * tokens * width;
                normalised.copy_within(start..start + rows * width, sequence * rows * width);
            }
            normalised.truncate(batch * rows * width);
        }
        let shape = [batch, rows, width];
        Self { shape, x: Floats::new(from_vec(x.concat(), shape)), normalised: self.normalised }
    }
}
