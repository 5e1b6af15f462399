//! An event's fit as curves that can be drawn over its points.

use lcembed_curves::{Curve, CurveBuf};

use super::{Event, Peak};
use crate::band::Band;
use crate::wavelength::wavelength_of;

/// The curves run from this many times the rise before the peak to as many times the fall after it.
const REACH: f64 = 2.0;
/// The rise and the fall are measured from this share of the peak's flux.
const LEVEL: f64 = 0.25;

/// The Gaussian process round an object's highest peak: for each of `curves`, up to `steps` points in that curve's own
/// units and within the observed times. `None` if the object has too few points to fit.
pub fn fit_event(curves: &[(Option<&str>, Curve<'_>)], steps: usize) -> Option<Vec<CurveBuf>> {
    let band =
        |(name, curve): &(Option<&str>, Curve<'_>)| Band::new(curve, name.and_then(|name| wavelength_of(name, &[])));
    let (bands, places) = Band::in_fixed_order(curves.iter().map(band).collect());
    let photometry = Event::new(&bands)?.photometry;
    let peak = Peak::new(&photometry)?;

    // A rise or fall that never reaches the level is NaN, and gives way to the first or last observed time.
    let [rise, fall] = peak.days_to(LEVEL);
    let start = (peak.time - REACH * rise).max(photometry.points.first()?.time);
    let end = (peak.time + REACH * fall).min(photometry.points.last()?.time);
    let times = (0..steps).map(|step| start + (end - start) * step as f64 / (steps - 1).max(1) as f64);
    let times = Vec::from_iter(times);

    let fitted = |&at: &usize| {
        let observed = photometry.bands.iter().position(|band| band.index == at)?;
        let fluxes = peak.process.mean(&peak.process.band(Some(observed), bands[at].wavelength), &times);
        let values = fluxes.iter().map(|flux| {
            let flux = flux + photometry.bands[observed].baseline;
            photometry.unit_in(&bands[at]).map_or_else(|| photometry.magnitude(flux), |unit| flux * unit)
        });
        // A flux that is not positive has no magnitude.
        let (time, value) = times.iter().copied().zip(values).filter(|(_, value)| value.is_finite()).unzip();
        Some(CurveBuf { time, value, ..CurveBuf::default() })
    };
    Some(places.iter().map(|at| fitted(at).unwrap_or_default()).collect())
}
