//! ATAT's light-curve branch (Cabrera-Vives et al. 2024, A&A 689, A289), as in alercebroker/ATAT 9544991.
//!
//! A linear map of each flux is scaled and shifted by its band's Fourier series of time. A class token goes first, and
//! three pre-norm blocks of width 192 follow, with 4 heads and a GELU. The graph is `weights/write_graphs/atat.py`.

use lcembed_curves::{CurveBuf, Reduction};

use super::{FLUXCAL, Facts, Family, HIDDEN, Input, Inputs, LSST_BANDS, Time, Tokens};
use crate::Pooling;

const WINDOW: usize = 65;
const BANDS: usize = 6;

// The places of the published inputs.
const FLUX: usize = 0;
const TIME: usize = 1;
const MASK: usize = 2;

pub(super) struct Atat;

impl Family for Atat {
    fn facts(&self) -> &'static Facts {
        &Facts {
            windows: &[WINDOW; BANDS],
            bands: LSST_BANDS,
            poolings: &[Pooling::Token, Pooling::Mean, Pooling::Sequence],
            reduction: Reduction::NonOverlappingWindows,
            brightness: Some(FLUXCAL),
            time: Time::Days,
            needs_errors: false,
            min_points: 2,
            inputs: &[
                Input { name: "data", shape: &[WINDOW, BANDS] },
                Input { name: "time", shape: &[WINDOW, BANDS] },
                Input { name: "mask", shape: &[WINDOW, BANDS] },
            ],
            own_tokens: [1, 0],
        }
    }

    fn prepare(&self, parts: &[CurveBuf]) -> Inputs {
        let start = parts.iter().flat_map(|part| &part.time).copied().fold(f64::INFINITY, f64::min);
        let mut inputs = vec![vec![0.0; WINDOW * BANDS]; 3];
        for (band, part) in parts.iter().enumerate() {
            for (slot, (time, flux)) in part.time.iter().zip(&part.value).enumerate() {
                for (input, value) in inputs.iter_mut().zip([*flux, time - start, 1.0]) {
                    input[slot * BANDS + band] = value as f32;
                }
            }
        }
        inputs
    }

    /// The network sorts its rows by time, with the padding last.
    fn real_rows(&self, inputs: &Inputs) -> Vec<bool> {
        let count = inputs[MASK].iter().filter(|&&flag| flag != 0.0).count();
        (0..WINDOW * BANDS).map(|row| row < count).collect()
    }

    fn tokens(&self, inputs: &Inputs, pooling: Pooling) -> Option<Tokens> {
        let features = |at: usize| -> [f32; 2 + BANDS] {
            std::array::from_fn(|index| match index {
                FLUX | TIME => inputs[index][at],
                _ => f32::from(index - 2 == at % BANDS),
            })
        };
        let band_after_band = (0..BANDS).flat_map(|band| (0..WINDOW).map(move |slot| slot * BANDS + band));
        let (mut real, padding): (Vec<usize>, Vec<usize>) = band_after_band.partition(|&at| inputs[MASK][at] != 0.0);
        real.sort_by(|&a, &b| inputs[TIME][a].total_cmp(&inputs[TIME][b]));

        let mut tokens = Tokens::default();
        tokens.rows = real.iter().map(|&at| tokens.push_real(&features(at))).collect();
        if pooling == Pooling::Sequence || real.is_empty() {
            // A band's padded slots are all alike, so one query stands for them.
            for of_one_band in padding.chunk_by(|a, b| a % BANDS == b % BANDS) {
                let token = tokens.push_padding(&features(of_one_band[0]), HIDDEN);
                tokens.rows.extend(of_one_band.iter().map(|_| token));
            }
        }
        Some(tokens)
    }
}
