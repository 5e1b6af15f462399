//! The grids of the shape view that are not a band's own fold.

use lcembed_curves::CurveBuf;

use crate::band::{Band, MAGNITUDES_PER_RELATIVE_FLUX};
use crate::event::{Event, Peak};
use crate::fold::Fold;
use crate::joined::Joined;
use crate::summary::level;

/// For a band with too few points to be folded: the joined curve, at the band's level or else the object's.
pub(crate) fn of_joined_fold(fold: Fold, joined: &Joined, bands: &[Band], at: usize) -> CurveBuf {
    let band = &bands[at];
    let median = if band.len() > 0 { band.median } else { level(bands) };
    let points = joined.series.time.iter().zip(&joined.unclipped);
    let points =
        points.map(|(time, value)| [joined.epoch + time, median + band.sign() * joined.spread * value, f64::NAN]);
    fold.grid(&Band { points: points.collect(), median, ..*band })
}

/// Band `at` as the Gaussian process takes it. The process predicts a band that has no points from its wavelength.
pub(crate) fn band_of(event: &Event, peak: &Peak, bands: &[Band], at: usize) -> Vec<f64> {
    peak.process.band(event.photometry.bands.iter().position(|band| band.index == at), bands[at].wavelength)
}

/// The Gaussian process round its peak, in the band's own units.
pub(crate) fn of_event(event: &Event, peak: &Peak, bands: &[Band], at: usize) -> CurveBuf {
    let (photometry, fluxes) = (&event.photometry, peak.grid(&band_of(event, peak, bands, at)));
    let value = match photometry.unit_in(&bands[at]) {
        Some(unit) => Vec::from_iter(fluxes.iter().map(|flux| flux * unit)),
        // Flux above a baseline can be negative, so magnitudes are taken as linear in it, as they are near the peak.
        None => {
            let top = fluxes.iter().fold(f64::MIN_POSITIVE, |top, flux| flux.abs().max(top));
            let at_top = photometry.magnitude(top + photometry.bands[0].baseline);
            Vec::from_iter(fluxes.iter().map(|flux| at_top + MAGNITUDES_PER_RELATIVE_FLUX * (1.0 - flux / top)))
        }
    };
    CurveBuf {
        time: (0..value.len()).map(|step| step as f64 * peak.grid_step()).collect(),
        value,
        ..CurveBuf::default()
    }
}
