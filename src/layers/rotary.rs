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
        let [_, _, tokens, width] = heads.dims();
        let [cos, sin] = [&self.cosines, &self.sines].map(|table| table.clone().narrow(2, 0, tokens));
        let [a, b] = [0, width / 2].map(|start| heads.clone().narrow(3, start, width / 2));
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
