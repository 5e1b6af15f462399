//! ATCAT (Tung 2025, arXiv:2511.00614). Its architecture is known only through its ONNX file, which the executor runs.

use lcembed_curves::{CurveBuf, Reduction};

use super::{FLUXCAL, Facts, Family, Input, Inputs, LSST_BANDS, Time, Tokens, is_set, padded};
use crate::Pooling;

const WINDOW: usize = 243;
/// Its place among the published inputs.
const MASK: usize = 3;

pub(super) struct Atcat;

impl Family for Atcat {
    fn facts(&self) -> &'static Facts {
        &Facts {
            windows: &[WINDOW],
            bands: LSST_BANDS,
            poolings: &[Pooling::Last, Pooling::Mean, Pooling::Sequence],
            reduction: Reduction::NonOverlappingWindows,
            brightness: Some(FLUXCAL),
            time: Time::Days,
            needs_errors: true,
            min_points: 2,
            inputs: &[
                Input { name: "flux", shape: &[WINDOW] },
                Input { name: "flux_err", shape: &[WINDOW] },
                Input { name: "time", shape: &[WINDOW] },
                Input { name: "mask", shape: &[WINDOW] },
                Input { name: "channel_index", shape: &[WINDOW] },
            ],
            own_tokens: [0, 0],
        }
    }

    fn prepare(&self, parts: &[CurveBuf]) -> Inputs {
        let CurveBuf { time, value, error, band, .. } = &parts[0];
        vec![
            padded(value.iter().copied(), WINDOW),
            padded(error.iter().copied(), WINDOW),
            padded(time.iter().map(|each| each - time[0]), WINDOW),
            padded(time.iter().map(|_| 1.0), WINDOW),
            padded(band.iter().map(|&band| band.into()), WINDOW),
        ]
    }

    fn real_rows(&self, inputs: &Inputs) -> Vec<bool> {
        is_set(&inputs[MASK])
    }

    fn tokens(&self, _: &Inputs, _: Pooling) -> Option<Tokens> {
        None
    }
}
