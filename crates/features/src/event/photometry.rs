//! An object's points as fluxes above a baseline, which is what the models of an event take.

use lcembed_curves::Brightness;

use crate::band::{Band, MAGNITUDES_PER_RELATIVE_FLUX};
use crate::regression::MOST_LEVELS;
use crate::statistics::{median, robust_scatter};

/// No model fits a real event better than this share of its flux, so it is added to each error.
const MODEL_ERROR: f64 = 0.03;

#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub time: f64,
    pub flux: f64,
    pub error: f64,
    /// Its index into [`Photometry::bands`].
    pub band: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Passband {
    /// Its index among the object's bands.
    pub index: usize,
    pub wavelength: Option<f64>,
    /// The flux that was subtracted.
    pub baseline: f64,
}

/// Fluxes are in a unit that makes the largest about 1.
#[derive(Clone)]
pub(crate) struct Photometry {
    /// In time order.
    pub points: Vec<Point>,
    pub bands: Vec<Passband>,
    /// The magnitude of a flux of 1. Flux without a zero point is taken to have one of 0.
    pub zero_point: f64,
}

impl Photometry {
    /// The twelve best observed bands, with no baseline. `None` unless five points or more have a flux.
    pub fn new(bands: &[Band]) -> Option<Self> {
        let mut chosen = Vec::from_iter((0..bands.len()).filter(|&index| bands[index].len() > 0));
        chosen.sort_by_key(|&index| std::cmp::Reverse(bands[index].len()));
        chosen.truncate(MOST_LEVELS);
        let magnitude =
            |band: &Band, value: f64| zero_point_of(band).map_or(value, |zero| zero - 2.5 * value.abs().log10());
        let brightest = |band: &Band| {
            let extreme = |a: f64, b: f64| if band.is_flux() { a.abs().max(b.abs()) } else { a.min(b) };
            magnitude(band, band.points.iter().map(|point| point[1]).fold(band.median, extreme))
        };
        let zero_point = chosen.iter().map(|&index| brightest(&bands[index])).fold(f64::INFINITY, f64::min);

        let mut points = Vec::new();
        for (at, band) in chosen.iter().map(|&index| &bands[index]).enumerate() {
            let factor = zero_point_of(band).map(|zero| 10f64.powf(0.4 * (zero_point - zero)));
            // Without errors, the steps between neighbours give the noise.
            let noise = robust_scatter(band.points.windows(2).map(|pair| pair[1][1] - pair[0][1])) / 2f64.sqrt();
            points.extend(band.points.iter().map(|&[time, value, error]| {
                let error = if error.is_nan() { noise } else { error };
                let (flux, error) = factor.map(|factor| (value * factor, error * factor)).unwrap_or_else(|| {
                    let flux = ((zero_point - value) / MAGNITUDES_PER_RELATIVE_FLUX).exp();
                    (flux, flux * error / MAGNITUDES_PER_RELATIVE_FLUX)
                });
                // A lone point without an error is as uncertain as the largest flux.
                Point { time, flux, error: if error.is_nan() { 1.0 } else { error.clamp(1e-7, 1e7) }, band: at }
            }));
        }
        points.sort_by(|a, b| a.time.total_cmp(&b.time));
        let span = points.last()?.time - points[0].time;
        let is_usable = points.len() >= 5 && span.is_normal() && points.iter().all(|point| point.flux.is_finite());
        let passband = |index: usize| Passband { index, wavelength: bands[index].wavelength, baseline: 0.0 };
        is_usable.then(|| Self { points, bands: chosen.into_iter().map(passband).collect(), zero_point })
    }

    /// The same, measured from each band's median.
    pub fn above_medians(&self) -> Self {
        let mut above = self.clone();
        for (at, band) in above.bands.iter_mut().enumerate() {
            band.baseline = median(self.points.iter().filter(|point| point.band == at).map(|point| point.flux));
        }
        above.points.iter_mut().for_each(|point| point.flux -= above.bands[point.band].baseline);
        above
    }

    pub fn span(&self) -> f64 {
        self.points[self.points.len() - 1].time - self.points[0].time
    }

    /// A flux of 1 in the units of `band`. `None` if it holds magnitudes.
    pub fn unit_in(&self, band: &Band) -> Option<f64> {
        zero_point_of(band).map(|zero| 10f64.powf(0.4 * (zero - self.zero_point)))
    }

    /// The magnitude of a flux.
    pub fn magnitude(&self, flux: f64) -> f64 {
        self.zero_point - 2.5 * flux.log10()
    }
}

impl Point {
    /// With the error that any model has.
    pub fn variance(&self) -> f64 {
        self.error.powi(2) + (MODEL_ERROR * self.flux).powi(2)
    }
}

/// `None` for magnitudes.
fn zero_point_of(band: &Band) -> Option<f64> {
    match band.brightness {
        Brightness::Flux { zero_point } => Some(zero_point.unwrap_or_default()),
        _ => None,
    }
}
