//! Astromer 1 (Donoso-Oliva et al. 2023, A&A 670, A54), as in astromer 0.1.8, and Astromer 2 (Donoso-Oliva et al.
//! 2026, A&A 707, A170), as in astromer-science/main-code 009634c.
//!
//! Each observation is a linear map of its magnitude plus a sinusoidal encoding of its time. Blocks of width 256 follow,
//! with 4 heads and a tanh: two with no skip in Astromer 1, and six with learned skips in Astromer 2. The graphs are in
//! `weights/write_graphs/astromer.py`.

use lcembed_curves::{Brightness, CurveBuf, Reduction};

use super::{Facts, Family, HIDDEN, Input, Inputs, Time, Tokens, is_set, padded};
use crate::Pooling;
use crate::layers::REACH;

const WINDOW: usize = 200;

// The places of the published inputs.
const MAG: usize = 0;
const TIME: usize = 1;
const MASK: usize = 2;

pub(super) enum Astromer {
    One,
    Two,
}

impl Family for Astromer {
    fn facts(&self) -> &'static Facts {
        &Facts {
            windows: &[WINDOW],
            bands: &[],
            poolings: &[Pooling::Mean, Pooling::Max, Pooling::Sequence],
            reduction: Reduction::NonOverlappingWindows,
            brightness: Some(Brightness::Magnitude),
            time: Time::Days,
            needs_errors: false,
            min_points: 2,
            inputs: &[
                Input { name: "input", shape: &[WINDOW, 1] },
                Input { name: "times", shape: &[WINDOW, 1] },
                Input { name: "mask_in", shape: &[WINDOW, 1] },
            ],
            own_tokens: [0, 0],
        }
    }

    fn prepare(&self, parts: &[CurveBuf]) -> Inputs {
        let centred = |values: &[f64]| {
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            padded(values.iter().map(|value| value - mean), WINDOW)
        };
        let window = &parts[0];
        vec![centred(&window.value), centred(&window.time), padded(window.time.iter().map(|_| 1.0), WINDOW)]
    }

    fn real_rows(&self, inputs: &Inputs) -> Vec<bool> {
        is_set(&inputs[MASK])
    }

    /// The padded slots are all alike, so one token stands for them.
    fn tokens(&self, inputs: &Inputs, pooling: Pooling) -> Option<Tokens> {
        let real = self.real_rows(inputs);
        let has_far_times = inputs[TIME].iter().any(|time| time.abs() > REACH);
        let mut tokens = Tokens { has_far_times, ..Tokens::default() };
        let count = real.iter().filter(|&&real| real).count();
        for (slot, &real) in real.iter().enumerate() {
            let token = if real { tokens.push_real(&[inputs[MAG][slot], inputs[TIME][slot], 0.0]) } else { count };
            tokens.rows.push(token);
        }
        let key_bias = match self {
            _ if count == WINDOW => None,
            // Astromer 1 attends to its padding, and p equal keys weigh as much as one whose score is ln p higher.
            Self::One => Some(((WINDOW - count) as f32).ln()),
            Self::Two => (pooling == Pooling::Sequence || count == 0).then_some(HIDDEN),
        };
        if let Some(key_bias) = key_bias {
            tokens.push_padding(&[0.0, 0.0, 1.0], key_bias);
        }
        Some(tokens)
    }
}
