//! MOMENT-1 (Goswami et al. 2024, arXiv:2402.03885), as in momentfm 0.1.4.
//!
//! The values are standardised and cut into patches of 8. A linear map of each, plus its position, goes into a T5 encoder
//! with a gated GELU. The graph is `weights/write_graphs/moment.py`.

use lcembed_curves::CurveBuf;

use super::{Facts, Family, Input, Inputs, Tokens, series};
use crate::Pooling;

const PATCH: usize = 8;
const WINDOW: usize = 512;

pub(super) struct Moment;

impl Family for Moment {
    fn facts(&self) -> &'static Facts {
        const INPUTS: &[Input] = &[Input { name: "context", shape: &[WINDOW] }];
        &Facts { windows: &[WINDOW], min_points: PATCH, inputs: INPUTS, ..series::FACTS }
    }

    fn prepare(&self, parts: &[CurveBuf]) -> Inputs {
        vec![series::context(&parts[0].value, WINDOW)]
    }

    /// One gap spoils a patch, so the oldest few observations may count only towards the mean and the spread.
    fn real_rows(&self, inputs: &Inputs) -> Vec<bool> {
        inputs[0].chunks(PATCH).map(|patch| patch.iter().all(|value| !value.is_nan())).collect()
    }

    fn tokens(&self, inputs: &Inputs, pooling: Pooling) -> Option<Tokens> {
        let (context, valid) = (&inputs[0], self.real_rows(inputs));
        let (mean, spread) = series::mean_and_spread(context);
        Some(series::patch_tokens(&valid, pooling, |patch| -> [f32; PATCH + 1] {
            std::array::from_fn(|slot| match (slot, valid[patch]) {
                (PATCH, valid) => f32::from(!valid),
                (_, true) => (context[patch * PATCH + slot] - mean) / (spread + 1e-5),
                (_, false) => 0.0,
            })
        }))
    }
}
