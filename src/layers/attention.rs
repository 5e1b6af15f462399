use burn::tensor::Tensor;
use burn::tensor::activation::softmax;
use lcembed_backend::slices::Strided;
use lcembed_backend::{Arithmetic, current_split, matmul};
use lcembed_kernels::{Epilogue, Isa, Matrix, MatrixMut, ScoreBias, Scratch};

use super::dense::{Affine, Dense};
use super::narrowing::Narrowing;
use super::residual::{Residual, load_with_pre_norm};
use super::rotary::Rotary;
use super::slot::{Layer, Loader};
use crate::weights::Fault;

/// Multi-head self-attention.
pub(crate) struct Attention {
    /// A linear map that comes before all else, in a block with a layer norm and no skip.
    entry: Option<Dense>,
    residual: Residual,
    /// Apart from keys and values, as it may be needed for fewer rows.
    query: Dense,
    key_value: Dense,
    output: Dense,
    heads: usize,
    scale: f32,
    rotary: Option<Rotary>,
    isa: Option<Isa>,
}

impl Layer for Attention {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let (output, heads) = (Affine::load(loader, "output")?, loader.count("heads"));
        let (mut residual, mut query) = (Residual::load(loader)?, load_with_pre_norm(loader, "query")?);
        let mut key_value = load_with_pre_norm(loader, "key")?.beside(load_with_pre_norm(loader, "value")?);
        let mut entry = loader.has("entry_weight").then(|| Affine::load(loader, "entry")).transpose()?;
        let narrows = match loader.backend.arithmetic() {
            Arithmetic::Float32 => true,
            // Coordinates differ in size, so they would share an 8-bit scale badly.
            Arithmetic::Int8(_) => false,
        };
        if narrows && let Some(entry) = &mut entry {
            let Narrowing { coordinates, basis, concentration } = Narrowing::new(entry);
            (*entry, query, key_value) = (coordinates, query.after(&basis), key_value.after(&basis));
            residual.narrow(concentration);
        }
        Ok(Self {
            entry: entry.map(|entry| entry.place(loader)),
            residual,
            query: query.place(loader),
            key_value: key_value.place(loader),
            heads,
            scale: loader.number("scale"),
            rotary: Rotary::load(loader, output.inputs / heads),
            output: output.place(loader),
            isa: loader.backend.isa(),
        })
    }
}

impl Attention {
    /// `mask` and `pair_bias` broadcast to `[batch, heads, queries, keys]` and are added to the scores. With `rows`,
    /// only that many leading tokens are queries, and so have an output.
    pub fn forward(&self, x: Tensor<3>, mask: Tensor<4>, pair_bias: Option<Tensor<4>>, rows: Option<i64>) -> Tensor<3> {
        let _span = super::span("attention");
        let x = match &self.entry {
            Some(entry) => entry.forward(x),
            None => x,
        };
        let rows = rows.map_or(x.dims()[1], |rows| rows as usize);
        let biases = pair_bias.map(|bias| bias.narrow(2, 0, rows)).into_iter().chain([mask]);
        match self.isa {
            Some(isa) => self.tuned(isa, x, biases.map(Strided::new).collect(), rows),
            None => self.plain(x, biases, rows),
        }
    }

    fn plain(&self, x: Tensor<3>, biases: impl Iterator<Item = Tensor<4>>, rows: usize) -> Tensor<3> {
        let ([batch, ..], [inner, _]) = (x.dims(), self.output.sizes());
        let by_head = |joined: Tensor<3>| {
            let tokens = joined.dims()[1];
            joined.reshape([batch, tokens, self.heads, inner / self.heads]).swap_dims(1, 2)
        };
        let with_rope = |heads| match &self.rotary {
            Some(rotary) => rotary.plain(heads),
            None => heads,
        };

        let normalised = self.residual.normalise(x.clone());
        let query_rows = normalised.clone().narrow(1, 0, rows);
        let queries = with_rope(by_head(self.query.forward(query_rows.clone())));
        let key_value = self.key_value.forward(normalised);
        let [keys, values] = [0, inner].map(|start| by_head(key_value.clone().narrow(2, start, inner)));
        let scores = biases.fold(matmul(queries, with_rope(keys).transpose()) * self.scale, Tensor::add);
        let context = matmul(softmax(scores, 3), values).swap_dims(1, 2).reshape([batch, rows, inner]);
        self.residual.add_skip(x.narrow(1, 0, rows), query_rows, self.output.forward(context))
    }

    fn tuned(&self, isa: Isa, x: Tensor<3>, biases: Vec<Strided<4>>, rows: usize) -> Tensor<3> {
        let ([batch, tokens, _], [inner, width]) = (x.dims(), self.output.sizes());
        let input = self.residual.pre_norm(isa, x);
        let mut key_value = self.key_value.to_scratch(input.normalised(), Epilogue::Store);
        let input = input.leading(rows);
        let mut queries = self.query.to_scratch(input.normalised(), Epilogue::Store);
        if let Some(rotary) = &self.rotary {
            rotary.tuned(isa, &mut key_value, [tokens, 2 * inner, inner]);
            rotary.tuned(isa, &mut queries, [rows, inner, inner]);
        }

        let biases = biases.iter().map(|bias| {
            let [sequence, head, query, _] = bias.strides();
            ScoreBias { values: bias.values(), strides: [sequence, head, query] }
        });
        let key_value = Matrix::new(&key_value, 2 * inner);
        let attention = lcembed_kernels::Attention {
            sequences: batch,
            heads: self.heads,
            scale: self.scale,
            queries: Matrix::new(&queries, inner),
            keys: key_value.columns(0..inner),
            values: key_value.columns(inner..2 * inner),
            biases: &biases.collect::<Vec<_>>(),
        };
        let mut context = Scratch::new(queries.len());
        attention.apply(isa, MatrixMut::new(&mut context, inner), current_split());

        let mut result = self.residual.skipped(input, width);
        self.output.multiply(&context, result.as_mut_slice(), Epilogue::Add);
        result.into_tensor()
    }
}

/// Chronos-2's group attention, for a group of one series. Each token is then its own only key, so the block is one
/// linear map: the output's times the value's.
pub(crate) struct GroupAttention {
    residual: Residual,
    through: Dense,
    isa: Option<Isa>,
}

impl Layer for GroupAttention {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let through = Affine::load(loader, "output")?.after(&load_with_pre_norm(loader, "value")?).place(loader);
        Ok(Self { residual: Residual::load(loader)?, through, isa: loader.backend.isa() })
    }
}

impl GroupAttention {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let _span = super::span("group attention");
        let Some(isa) = self.isa else {
            return x.clone() + self.through.forward(self.residual.normalise(x));
        };
        self.residual
            .pre_norm(isa, x)
            .add_to_input(|normalised, output| self.through.multiply(normalised, output, Epilogue::Add))
    }
}
