//! Rotary positions (Su et al. 2021), from tables made at load.

use burn::tensor::Tensor;
use lcembed_backend::slices::Floats;
use lcembed_kernels::{Isa, rotate_pairs};

use super::slot::Loader;

/// Both tables are `[1, 1, tokens, head width / 2]`.
pub(super) struct Rotary {
    cosines: Tensor<4>,
    sines: Tensor<4>,
}

impl Rotary {
    pub fn load(loader: &Loader<'_>, head_width: usize) -> Option<Self> {
        let base = f64::from(loader.optional_number("rotary_base")?);
        let (tokens, half) = (loader.count("max_tokens"), head_width / 2);
        let rates: Vec<f32> = (0..half).map(|pair| base.powf(-(pair as f64) / half as f64) as f32).collect();
        let angles = (0..tokens).flat_map(|token| rates.iter().map(move |rate| token as f32 * rate));
        let (sines, cosines) = angles.map(f32::sin_cos).unzip();
        let shape = [1, 1, tokens, half];
        Some(Self { cosines: loader.upload(cosines, shape), sines: loader.upload(sines, shape) })
    }

    /// `heads` is `[batch, heads, tokens, head width]`.
    pub fn plain(&self, heads: Tensor<4>) -> Tensor<4> {
        let tokens = heads.dims()[2];
        self.turn(heads, |table| table.narrow(2, 0, tokens))
    }

    /// The same for a ragged batch, whose tokens have these `places` in their sequences.
    pub fn at_places(&self, heads: Tensor<4>, places: Tensor<1>) -> Tensor<4> {
        let places = places.int();
        self.turn(heads, |table| table.select(2, places.clone()))
    }

    fn turn(&self, heads: Tensor<4>, rows_of: impl Fn(Tensor<4>) -> Tensor<4>) -> Tensor<4> {
        let half = heads.dims()[3] / 2;
        let [cos, sin] = [&self.cosines, &self.sines].map(|table| rows_of(table.clone()));
        let [a, b] = [0, half].map(|start| heads.clone().narrow(3, start, half));
        Tensor::cat(vec![a.clone() * cos.clone() - b.clone() * sin.clone(), b * cos + a * sin], 3)
    }

    /// Turns the first `width` values of each row of `stride`. Each sequence has `tokens` rows.
    pub fn tuned(&self, isa: Isa, rows: &mut [f32], [tokens, stride, width]: [usize; 3]) {
        let half = self.sines.dims()[3];
        let [cosines, sines] = [&self.cosines, &self.sines].map(|table| Floats::new(table.clone()));
        for (index, row) in rows.chunks_mut(stride).enumerate() {
            let [cosines, sines] = [&cosines, &sines].map(|table| &table.as_slice()[index % tokens * half..][..half]);
            rotate_pairs(isa, &mut row[..width], cosines, sines);
        }
    }
}
