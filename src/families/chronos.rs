//! Chronos-Bolt (Ansari et al. 2024, arXiv:2403.07815) and Chronos-2 (Ansari et al. 2025, arXiv:2510.15821), as in
//! chronos-forecasting 2.3.0.
//!
//! The values are standardised and cut into patches of 16, which a small residual network turns into tokens. A REG token
//! follows them, and in Chronos-2 a future token. Bolt's blocks are T5's, with its relative bias; Chronos-2's have RoPE and
//! group attention. The graphs are in `weights/write_graphs/chronos.py`.

use lcembed_curves::CurveBuf;

use super::{Facts, Family, Inputs, Tokens, series};
use crate::Pooling;

const PATCH: usize = 16;
const CHRONOS2_WINDOW: usize = 8192;

#[derive(PartialEq, Eq)]
pub(super) enum Chronos {
    Bolt,
    Two,
}

impl Family for Chronos {
    fn facts(&self) -> &'static Facts {
        match self {
            Self::Bolt => &Facts { windows: &[2048], own_tokens: [0, 1], ..series::FACTS },
            Self::Two => &Facts { windows: &[CHRONOS2_WINDOW], own_tokens: [0, 2], ..series::FACTS },
        }
    }

    fn prepare(&self, parts: &[CurveBuf]) -> Inputs {
        let values = &parts[0].value;
        vec![series::context(values, values.len().max(1).next_multiple_of(PATCH))]
    }

    fn real_rows(&self, inputs: &Inputs) -> Vec<bool> {
        inputs[0].chunks(PATCH).map(|patch| patch.iter().any(|value| !value.is_nan())).collect()
    }

    fn tokens(&self, inputs: &Inputs, pooling: Pooling) -> Option<Tokens> {
        let context = &inputs[0];
        let (mean, spread) = series::mean_and_spread(context);
        let spread = if spread == 0.0 { 1e-5 } else { spread };
        let scaled = |value: f32| match self {
            Self::Bolt => (value - mean) / spread,
            Self::Two => ((value - mean) / spread).asinh(),
        };
        Some(series::patch_tokens(&self.real_rows(inputs), pooling, |patch| {
            let slots = patch * PATCH..(patch + 1) * PATCH;
            let values = &context[slots.clone()];
            let mut features = Vec::with_capacity(3 * PATCH);
            if *self == Self::Two {
                features.extend(slots.map(|slot| (slot as f32 - context.len() as f32) / CHRONOS2_WINDOW as f32));
            }
            features.extend(values.iter().map(|&value| if value.is_nan() { 0.0 } else { scaled(value) }));
            features.extend(values.iter().map(|value| f32::from(!value.is_nan())));
            features
        }))
    }
}
