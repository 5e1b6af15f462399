//! AstraCLR (Majumder et al. 2026, arXiv:2606.31627), as in the `astra-clr` branch of TorshaMajumder/astra.
//!
//! Magnitude, a sinusoidal encoding of time and a small network of the wavelength are added up for each observation.
//! Four post-norm blocks of width 512 follow, with 8 heads and a ReLU. The graph is `weights/write_graphs/astra_clr.py`.

use lcembed_curves::{Brightness, CurveBuf, Reduction};

use super::{Facts, Family, HIDDEN, Input, Inputs, Time, Tokens, padded};
use crate::Pooling;

const WINDOWS: [usize; 3] = [300, 350, 50];
const SLOTS: usize = 700;
/// Of ZTF's g, r and i, in ångströms.
const WAVELENGTHS: [f64; 3] = [4746.48, 6366.38, 7829.03];
const EPOCH_MJD: f64 = 58_000.0;

// The places of the published inputs.
const MAG: usize = 0;
const TIME: usize = 1;
const WAVELENGTH: usize = 2;
const MASK: usize = 3;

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
            inputs[MAG].extend(padded(part.value.iter().map(|&mag| single(mag) - mean), window));
            inputs[TIME].extend(padded(part.time.iter().map(|mjd| mjd - EPOCH_MJD), window));
            inputs[WAVELENGTH].extend(padded(part.time.iter().map(|_| wavelength.log10()), window));
            inputs[MASK].extend((0..window).map(|slot| f32::from(slot >= part.time.len())));
        }
        inputs
    }

    /// Unlike the other models' masks, this one marks the padding.
    fn real_rows(&self, inputs: &Inputs) -> Vec<bool> {
        inputs[MASK].iter().map(|&padding| padding == 0.0).collect()
    }

    fn tokens(&self, inputs: &Inputs, _: Pooling) -> Option<Tokens> {
        let mut tokens = Tokens::default();
        for (slot, _) in self.real_rows(inputs).into_iter().enumerate().filter(|&(_, real)| real) {
            tokens.push_real(&[inputs[MAG][slot], inputs[TIME][slot], inputs[WAVELENGTH][slot]]);
        }
        if tokens.len() == 0 {
            tokens.push_padding(&[0.0; 3], HIDDEN);
        }
        Some(tokens)
    }
}
