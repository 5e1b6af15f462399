use burn::tensor::Tensor;
use burn::tensor::activation::softmax;
use lcembed_backend::gpu::kernels::{self, Kernels, Product};
use lcembed_backend::slices::{Floats, Strided};
use lcembed_backend::{Arithmetic, Bodies, current_split, matmul};
use lcembed_kernels::{Epilogue, Int16Isa, Isa, Matrix, MatrixMut, ScoreBias, Scratch};

use super::dense::{Affine, Dense};
use super::layout::Layout;
use super::narrowing::Narrowing;
use super::origin::Origin;
use super::pair_bias::PairBias;
use super::residual::{PreNormed, Residual, load_with_pre_norm};
use super::rotary::Rotary;
use super::slot::{Layer, Loader};
use super::slow_waves::{SlowWaves, redo_far_tokens};
use crate::weights::Fault;

/// Multi-head self-attention.
pub(crate) struct Attention {
    /// A linear map that comes before all else, in a block with a layer norm and no skip.
    entry: Option<Dense>,
    /// Set if the projections read the coordinates of the tokens.
    origin: Option<Origin>,
    /// With the projections of its narrow encoding.
    slow_waves: Option<(SlowWaves, Projections)>,
    residual: Residual,
    projections: Projections,
    output: Dense,
    heads: usize,
    scale: f32,
    rotary: Option<Rotary>,
    int16: Option<Int16Isa>,
    bodies: Bodies,
}

enum Projections {
    /// The queries', and then the keys' and the values', as queries may be needed for fewer rows.
    Apart(Box<[Dense; 2]>),
    /// All three. To a GPU, a launch less is worth more than those few rows.
    Joined(Box<Dense>),
}

impl Projections {
    fn place(query: Affine, key_value: Affine, loader: &Loader<'_>) -> Self {
        match loader.backend.bodies() {
            Bodies::Gpu(_) => Self::Joined(Box::new(query.beside(key_value).place(loader))),
            _ => Self::Apart(Box::new([query.place(loader), key_value.place_in_halves(loader)])),
        }
    }
}

impl Layer for Attention {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let (output, heads) = (Affine::load(loader, "output")?, loader.count("heads"));
        let (mut residual, mut query) = (Residual::load(loader)?, load_with_pre_norm(loader, "query")?);
        let mut key_value = load_with_pre_norm(loader, "key")?.beside(load_with_pre_norm(loader, "value")?);
        let mut entry = loader.has("entry_weight").then(|| Affine::load(loader, "entry")).transpose()?;
        if let Some(entry) = &mut entry {
            let Narrowing { coordinates, basis, concentration } = Narrowing::new(entry);
            (*entry, query, key_value) = (coordinates, query.after(&basis), key_value.after(&basis));
            residual.narrow(concentration);
        }
        let folds_origin = loader.has("origin_weight") && loader.backend.isa().is_some();
        let (origin, basis) = folds_origin.then(|| Origin::load(loader)).transpose()?.unzip();
        if let Some(basis) = basis {
            (query, key_value) = (query.after(&basis), key_value.after(&basis));
        }
        // Rounding would spoil the interpolation, whose terms cancel.
        let is_exact = loader.backend.arithmetic() == Arithmetic::Float32;
        let narrows = loader.has("waves_rates") && is_exact && !matches!(loader.backend.bodies(), Bodies::Plain);
        let slow_waves = narrows.then(|| SlowWaves::load(loader)).transpose()?.flatten().map(|(waves, basis)| {
            (waves, Projections::place(query.clone().after(&basis), key_value.clone().after(&basis), loader))
        });
        Ok(Self {
            entry: entry.map(|entry| entry.place(loader)),
            origin,
            slow_waves,
            residual,
            projections: Projections::place(query, key_value, loader),
            heads,
            scale: loader.number("scale"),
            rotary: Rotary::load(loader, output.inputs / heads),
            output: output.place(loader),
            int16: loader.backend.arithmetic().int16(),
            bodies: loader.backend.bodies(),
        })
    }
}

impl Attention {
    /// `mask` and `pair_bias` broadcast to `[batch, heads, queries, keys]` and are added to the scores. With `rows`,
    /// only that many leading tokens are queries, and so have an output. `features` are those of an [`Origin`], or
    /// of [`SlowWaves`].
    pub fn forward(
        &self,
        x: Tensor<3>,
        mask: Tensor<4>,
        pair_bias: Option<PairBias>,
        rows: Option<i64>,
        features: Option<Tensor<3>>,
    ) -> Tensor<3> {
        let _span = super::span("attention");
        let x = match &self.entry {
            Some(entry) => entry.forward(x),
            None => x,
        };
        let rows = rows.map_or(x.dims()[1], |rows| rows as usize);
        let biases = |pair_bias: Option<PairBias>, mask| {
            pair_bias.map(|bias| bias.into_table().narrow(2, 0, rows)).into_iter().chain([mask])
        };
        let features = || features.clone().expect("the graph gives this block the features");
        match (&self.projections, self.bodies) {
            (Projections::Apart(maps), Bodies::Plain) => self.plain(maps, x, biases(pair_bias, mask), rows),
            (Projections::Apart(maps), Bodies::Tuned(isa)) => {
                let input = match &self.origin {
                    Some(origin) => origin.pre_norm(x, features()),
                    None => self.residual.pre_norm(isa, x),
                };
                let (projected, input) = match &self.slow_waves {
                    Some((waves, Projections::Apart(narrow))) => {
                        let [encoded, features] = [waves.encode(features()), features()].map(Floats::new);
                        let project = |map: usize| {
                            let mut projected = narrow[map].to_scratch(encoded.as_slice(), Epilogue::Store);
                            redo_far_tokens(&mut projected, &maps[map], input.normalised(), features.as_slice());
                            projected
                        };
                        ([0, 1].map(project), input)
                    }
                    _ => {
                        let key_value = maps[1].to_scratch(input.normalised(), Epilogue::Store);
                        let input = input.leading(rows);
                        ([maps[0].to_scratch(input.normalised(), Epilogue::Store), key_value], input)
                    }
                };
                self.tuned(isa, projected, input, biases(pair_bias, mask).map(Strided::new).collect())
            }
            (Projections::Joined(map), Bodies::Gpu(kernels)) => {
                let projection = match &self.slow_waves {
                    Some((waves, Projections::Joined(narrow))) if !Layout::current().has_far_times => {
                        narrow.product(waves.encode(features()))
                    }
                    _ => self.residual.normalised_product(map, x.clone()),
                };
                self.on_gpu(kernels, projection, x, mask, pair_bias, rows)
            }
            _ => unreachable!("the projections are joined on a GPU, and nowhere else"),
        }
    }

    fn plain(
        &self,
        [query, key_value]: &[Dense; 2],
        x: Tensor<3>,
        biases: impl Iterator<Item = Tensor<4>>,
        rows: usize,
    ) -> Tensor<3> {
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
        let queries = with_rope(by_head(query.forward(query_rows.clone())));
        let key_value = key_value.forward(normalised);
        let [keys, values] = [0, inner].map(|start| by_head(key_value.clone().narrow(2, start, inner)));
        let scores = biases.fold(matmul(queries, with_rope(keys).transpose()) * self.scale, Tensor::add);
        let context = matmul(softmax(scores, 3), values).swap_dims(1, 2).reshape([batch, rows, inner]);
        self.residual.add_skip(x.narrow(1, 0, rows), query_rows, self.output.forward(context))
    }

    fn on_gpu(
        &self,
        kernels: &dyn Kernels,
        projection: Product,
        x: Tensor<3>,
        mask: Tensor<4>,
        pair_bias: Option<PairBias>,
        rows: usize,
    ) -> Tensor<3> {
        let ([_, tokens, _], [inner, _], layout) = (x.dims(), self.output.sizes(), Layout::current());
        let projected = kernels.multiply(projection);
        let by_head = projected.reshape([1, tokens, 3 * self.heads, inner / self.heads]).swap_dims(1, 2);
        let [queries, keys, values] = [0, 1, 2].map(|part| by_head.clone().narrow(1, part * self.heads, self.heads));
        let [queries, keys] = [queries, keys].map(|heads| match &self.rotary {
            Some(rotary) => rotary.at_places(heads, layout.places(tokens)),
            None => heads,
        });
        let (by_place, factors) = match pair_bias {
            Some(PairBias::Table(table)) => (Some(table), None),
            Some(PairBias::Factors(of_queries, of_keys)) => (None, Some([of_queries.narrow(2, 0, rows), of_keys])),
            None => (None, None),
        };
        let context = kernels.attend(kernels::Attention {
            queries: queries.narrow(2, 0, rows),
            keys,
            values,
            scale: self.scale,
            mask: Some(mask),
            by_place,
            factors,
            ragged: Some(layout.ragged),
        });
        let output = self.output.product(context.reshape([1, rows, inner]));
        self.residual.finish_on_gpu(kernels, x.narrow(1, 0, rows), output)
    }

    /// `input` has only the rows that are queries.
    fn tuned(
        &self,
        isa: Isa,
        [mut queries, mut key_value]: [Scratch; 2],
        input: PreNormed,
        biases: Vec<Strided<4>>,
    ) -> Tensor<3> {
        let ([batch, rows, _], [inner, width]) = (input.shape, self.output.sizes());
        let tokens = key_value.len() / (batch * 2 * inner);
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
        attention.apply_with(isa, self.int16, MatrixMut::new(&mut context, inner), current_split());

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
    bodies: Bodies,
}

impl Layer for GroupAttention {
    fn load(loader: &Loader<'_>) -> Result<Self, Fault> {
        let through = Affine::load(loader, "output")?.after(&load_with_pre_norm(loader, "value")?).place(loader);
        Ok(Self { residual: Residual::load(loader)?, through, bodies: loader.backend.bodies() })
    }
}

impl GroupAttention {
    pub fn forward(&self, x: Tensor<3>) -> Tensor<3> {
        let _span = super::span("group attention");
        match self.bodies {
            Bodies::Plain => x.clone() + self.through.forward(self.residual.normalise(x)),
            Bodies::Tuned(isa) => self
                .residual
                .pre_norm(isa, x)
                .add_to_input(|normalised, output| self.through.multiply(normalised, output, Epilogue::Add)),
            Bodies::Gpu(kernels) => {
                self.residual.finish_on_gpu(kernels, x.clone(), self.residual.normalised_product(&self.through, x))
            }
        }
    }
}
