//! AstraCLR (Majumder et al. 2026, arXiv:2606.31627), as in the `astra-clr` branch of TorshaMajumder/astra.

use lcembed_curves::{Brightness, CurveBuf, Reduction};

use super::{Facts, Family, HIDDEN, Input, Inputs, Time, Tokens, padded};
use crate::Pooling;

const WINDOWS: [usize; 3] = [300, 350, 50];
const SLOTS: usize = 700;
/// Of ZTF's g, r and i, in ångströms.
const WAVELENGTHS: [f64; 3] = [4746.48, 6366.38, 7829.03];
const EPOCH_MJD: f64 = 58_000.0;

pub(super) struct AstraClr;

impl Family for AstraClr {
    fn facts(&self) -> &'static Facts {
        &Facts {
            windows: &WINDOWS,
            bands: &["g", "r", "i"],
            poolings: &[Pooling::Mean],
            reduction: Reduction::Beginning,
            brightness: Some(Brightness::Magnitude),
            time: Time::Mjd,
            needs_errors: true,
            min_points: 2,
            inputs: &[
                Input { name: "input", shape: &[SLOTS, 1] },
                Input { name: "times", shape: &[SLOTS, 1] },
                Input { name: "band_info", shape: &[SLOTS, 1] },
                Input { name: "mask", shape: &[SLOTS] },
            ],
            own_tokens: [0, 0],
        }
    }

    fn prepare(&self, parts: &[CurveBuf]) -> Inputs {
        let mut inputs = vec![Vec::new(); 4];
        for ((part, window), wavelength) in parts.iter().zip(WINDOWS).zip(WAVELENGTHS) {
            // Magnitudes and their mean pass through float32, as in the published preprocessing.
            let single = |value: f64| f64::from(value as f32);
            let weights = || part.error.iter().map(|error| error.powi(-2));
            let total: f64 = weights().zip(&part.value).map(|(weight, &mag)| weight * single(mag)).sum();
            let mean = single(total / weights().sum::<f64>());
            inputs[0].extend(padded(part.value.iter().map(|&mag| single(mag) - mean), window));
            inputs[1].extend(padded(part.time.iter().map(|mjd| mjd - EPOCH_MJD), window));
            inputs[2].extend(padded(part.time.iter().map(|_| wavelength.log10()), window));
            inputs[3].extend((0..window).map(|slot| f32::from(slot >= part.time.len())));
        }
        inputs
    }

    /// Unlike the other models' masks, this one marks the padding.
    fn real_rows(&self, inputs: &Inputs) -> Vec<bool> {
        inputs[3].iter().map(|&padding| padding == 0.0).collect()
    }

    fn tokens(&self, inputs: &Inputs, _: Pooling) -> Option<Tokens> {
        let mut tokens = Tokens::default();
        for (slot, _) in self.real_rows(inputs).into_iter().enumerate().filter(|&(_, real)| real) {
            tokens.push_real(&[inputs[0][slot], inputs[1][slot], inputs[2][slot]]);
        }
        if tokens.len() == 0 {
            tokens.push_padding(&[0.0; 3], HIDDEN);
        }
        Some(tokens)
    }
}
