//! One event, such as a supernova, a nova or a flare.

mod fitted;
mod peak;
mod photometry;
mod process;
mod rainbow;

pub use self::fitted::fit_event;
pub(crate) use self::peak::Peak;
pub(crate) use self::photometry::Photometry;
pub(crate) use self::rainbow::Rainbow;
use crate::band::{Band, MAGNITUDES_PER_RELATIVE_FLUX, runs};
use crate::joined::Joined;
use crate::noise::{Filter, Parts};
use crate::regression::{Regression, Term};
use crate::statistics::median;

/// An object's fluxes, with the baseline above which they are most like one event.
pub(crate) struct Event {
    pub photometry: Photometry,
    pub rainbow: Option<Rainbow>,
}

impl Event {
    /// The baseline of difference flux is 0. Otherwise it is each band's median, as for a star that flares, unless 0
    /// fits better, as for a supernova that was detected only while it lasted.
    pub fn new(bands: &[Band]) -> Option<Self> {
        let fitted = |photometry: Photometry| Self { rainbow: Rainbow::fit(&photometry), photometry };
        let above_zero = fitted(Photometry::new(bands)?);
        if Band::is_difference_flux(bands) {
            return Some(above_zero);
        }
        let above_medians = fitted(above_zero.photometry.above_medians());
        // An event that makes up all the flux changes it by a good share.
        let (low, high) = above_zero.rainbow.map_or((1.0, 0.0), |rainbow| {
            let fluxes = above_zero.photometry.points.iter().map(|point| point.time).map(rainbow.curve(None));
            fluxes.fold((f64::INFINITY, 0.0), |(low, high), flux| (flux.min(low), flux.max(high)))
        });
        let is_all_event = high > 1.3 * low && above_zero.misfit() < above_medians.misfit() + 10.0;
        Some(if is_all_event { above_zero } else { above_medians })
    }

    /// Whether it lasts for so many months, and so much of the span, that it is rather a trend.
    pub fn is_trend(&self) -> bool {
        let duration = self.rainbow.map_or(0.0, |rainbow| rainbow.rise_time() + rainbow.fall_time());
        duration > (self.photometry.span() / 3.0).max(400.0)
    }

    fn misfit(&self) -> f64 {
        self.rainbow.map_or(f64::INFINITY, |rainbow| rainbow.chi_square)
    }

    /// The logarithm of the odds for this event against red noise. Both are fitted to the points as they are, since
    /// clipping would cut off the peak.
    pub fn odds(&self, bands: &[Band], joined: &Joined, filter: &Filter) -> Option<f64> {
        let rainbow = self.rainbow?;
        let curves = Vec::from_iter(joined.members.iter().map(|member| {
            let passband = self.photometry.bands.iter().find(|passband| passband.index == member.band);
            let (band, baseline) = (&bands[member.band], passband.map_or(0.0, |passband| passband.baseline));
            let (flux, unit) = (rainbow.curve(band.wavelength), self.photometry.unit_in(band));
            move |time: f64| match unit {
                Some(unit) => -unit * flux(time) / member.spread,
                None => -MAGNITUDES_PER_RELATIVE_FLUX * (baseline + flux(time)).max(1e-9).ln() / member.spread,
            }
        }));
        let points = joined.series.time.iter().zip(&joined.member);
        let mut curve = Vec::from_iter(points.map(|(time, &member)| curves[member](joined.epoch + time)));
        // Each band is measured from its median, so the curve must be too.
        let own_points = |member: usize| (0..joined.member.len()).filter(move |&point| joined.member[point] == member);
        let levels = Term::levels(joined);
        for member in 0..levels.len() {
            let median = median(own_points(member).map(|point| curve[point]));
            own_points(member).for_each(|point| curve[point] -= median);
        }
        if !self.is_seen_repeatedly(rainbow) || !curve.iter().all(|value| value.is_finite()) {
            return None;
        }

        // Real colours are not a black body's, so each band's amplitude may differ a little.
        let in_band =
            |level: &Term| Term { values: level.values.iter().zip(&curve).map(|(a, b)| a * b).collect(), prior: 0.03 };
        let mut terms = Vec::from_iter(levels.iter().map(in_band));
        terms.push(Term { values: curve, prior: 1.0 });
        let regression = Regression { filter, values: &joined.unclipped };
        let without = regression.fit(&Vec::from_iter(&levels), Parts::All);
        let with = regression.fit(&Vec::from_iter(levels.iter().chain(&terms)), Parts::All);
        // The event's time and its two time scales were chosen to fit.
        let places = (self.photometry.span() / (rainbow.rise_time() + rainbow.fall_time())).max(1.0);
        Some(with.evidence - without.evidence - 2.0 * places.ln() - 2.0)
    }

    /// Whether three points or more stand out, and not all in one night if the curve is long. Otherwise the event may
    /// be an outlier or one night's offset.
    fn is_seen_repeatedly(&self, rainbow: Rainbow) -> bool {
        let curve = rainbow.curve(None);
        let (least, points) = (0.1 * curve(rainbow.peak_time()), &self.photometry.points);
        let raised =
            Vec::from_iter(points.iter().filter(|point| point.flux > 2.0 * point.error && curve(point.time) > least));
        let night = (self.photometry.span() / 1000.0).min(0.5);
        raised.len() >= 3 && runs(&raised, |point| point.time, night).count() >= 2
    }
}
