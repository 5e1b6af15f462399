//! Simulated curves, for the probes and the goldens. `tests/parity/simulation.py` makes the same ones to the bit, so
//! only exactly rounded arithmetic is used.

use lcembed_curves::SplitMix64;

use crate::{Brightness, Model};

/// A sawtooth with noise, observed over about five years.
#[derive(Clone, Debug, Default)]
pub struct Simulated {
    /// MJD, rising.
    pub time: Vec<f64>,
    /// Magnitudes, or FLUXCAL for a model that takes flux.
    pub value: Vec<f64>,
    /// The uncertainties.
    pub error: Vec<f64>,
    /// Empty for a single-band model.
    pub band: Vec<u8>,
    #[cfg_attr(not(feature = "testing"), expect(dead_code))]
    brightness: Brightness,
}

impl Simulated {
    /// A curve for `model`, with `counts[i]` observations in its window `i`.
    pub fn new(model: Model, counts: &[usize], seed: u64) -> Self {
        let mut random = SplitMix64::new(seed);
        let brightness = model.brightness().unwrap_or_default();
        let (level, amplitude) = if brightness == Brightness::Magnitude { (17.0, 1.0) } else { (-2.0, 10.0) };
        let period = 0.4 + 60.0 * f64::from(random.uniform());
        let mut left = counts.to_vec();
        let total: usize = counts.iter().sum();
        let (mut curve, mut time) = (Self { brightness, ..Self::default() }, 58_200.0);
        for done in 0..total {
            let mut draw = || f64::from(random.uniform());
            time += (0.01 + draw()) * 3500.0 / total as f64;
            curve.time.push(time);
            curve.value.push(level + amplitude * ((time / period).fract() + 0.2 * draw()));
            curve.error.push(amplitude * (0.01 + 0.05 * draw()));

            let (mut pick, mut window) = (random.below(total - done), 0);
            while pick >= left[window] {
                (pick, window) = (pick - left[window], window + 1);
            }
            left[window] -= 1;
            match (model.bands().len(), counts.len()) {
                (0, _) => {}
                (bands, 1) => curve.band.push(random.below(bands) as u8),
                _ => curve.band.push(window as u8),
            }
        }
        curve
    }

    /// The curve, borrowed.
    #[cfg(feature = "testing")]
    pub fn curve(&self) -> crate::Curve<'_> {
        let curve = crate::Curve::new(&self.time, &self.value).and_then(|curve| curve.with_errors(&self.error));
        let curve = curve.and_then(|curve| if self.band.is_empty() { Ok(curve) } else { curve.with_bands(&self.band) });
        curve.expect("the arrays are filled together").with_brightness(self.brightness)
    }
}
