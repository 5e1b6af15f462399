/// What a curve's values measure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Brightness {
    /// Magnitudes.
    #[default]
    Magnitude,
    /// Fluxes. A flux of 1 has the magnitude `zero_point`: 31.4 for nJy, 27.5 for SNANA's FLUXCAL.
    Flux { zero_point: Option<f64> },
}

impl Brightness {
    /// Fluxes with a known zero point are brought to nJy, so that they can be compared. Other values stay as they are.
    #[must_use]
    pub fn on_common_scale(self) -> Self {
        match self {
            Self::Flux { zero_point: Some(_) } => Self::Flux { zero_point: Some(NANOJANSKY_ZERO_POINT) },
            other => other,
        }
    }
}

const NANOJANSKY_ZERO_POINT: f64 = 31.4;
/// The magnitude error per unit of relative flux error: 2.5 / ln 10.
const MAGNITUDES_PER_RELATIVE_FLUX: f64 = 2.5 / std::f64::consts::LN_10;
/// Zero points closer than this, in magnitudes, are one that was rounded in two ways.
const SAME_ZERO_POINT: f64 = 1e-4;

/// A change of unit for a value and its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conversion {
    Scale(f64),
    ToMagnitude { zero_point: f64 },
    ToFlux { zero_point: f64 },
}

impl Conversion {
    /// `None` when the change needs a zero point that is not known.
    pub fn between(from: Brightness, to: Brightness) -> Option<Self> {
        use Brightness::{Flux, Magnitude};
        Some(match (from, to) {
            (Magnitude, Magnitude) | (Flux { .. }, Flux { zero_point: None }) => Self::Scale(1.0),
            (Flux { zero_point }, Magnitude) => Self::ToMagnitude { zero_point: zero_point? },
            (Magnitude, Flux { zero_point }) => Self::ToFlux { zero_point: zero_point? },
            (Flux { zero_point: from }, Flux { zero_point: Some(to) }) => {
                let shift = from? - to;
                Self::Scale(if shift.abs() < SAME_ZERO_POINT { 1.0 } else { 10f64.powf(-0.4 * shift) })
            }
        })
    }

    /// The value and its uncertainty in the new unit.
    pub fn apply(self, value: f64, error: f64) -> (f64, f64) {
        match self {
            Self::Scale(factor) => (value * factor, error * factor),
            Self::ToMagnitude { zero_point } => {
                (zero_point - 2.5 * value.log10(), MAGNITUDES_PER_RELATIVE_FLUX * error / value)
            }
            Self::ToFlux { zero_point } => {
                let flux = 10f64.powf(-0.4 * (value - zero_point));
                (flux, flux * error / MAGNITUDES_PER_RELATIVE_FLUX)
            }
        }
    }
}
