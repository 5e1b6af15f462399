//! The choice between P and 2P. A binary's two eclipses look alike, so the best fit is at half its orbit.

use std::ops::Range;

use lcembed_kernels::HARMONICS;

use crate::fit::Fit;
use crate::joined::Series;
use crate::statistics::von_neumann_ratio;

/// Half the orbits of most contact binaries, in days. Few pulsators have such periods, so a hint of an eclipse will do.
const CONTACT_HALF_ORBITS: Range<f64> = 0.1..0.24;
/// Slower stars with sharp minima are mostly pulsating giants.
const LONGEST_HALF_ORBIT: f64 = 50.0;

/// Whether the star's period is twice `1 / frequency`.
pub(crate) fn is_half_the_period(series: &Series, frequency: f64) -> bool {
    let single = Fit::new(series, frequency, HARMONICS);
    cycles_alternate(series, frequency, &single) || looks_like_one_eclipse(series, frequency, &single)
}

/// Whether odd and even cycles differ by clearly more than the scatter explains, in level or in shape.
fn cycles_alternate(series: &Series, frequency: f64, single: &Fit) -> bool {
    let (half, residuals) = (frequency / 2.0, single.shape(HARMONICS).residuals(series, frequency));
    let (of_level, of_shape) =
        (Fit::new(&residuals, half, 1).shape(1), Fit::new(series, half, 2 * HARMONICS).shape(2 * HARMONICS));
    // What each fit leaves, the terms that it adds, and the F ratio that chance passes once in some thousands.
    let tests =
        [(of_level.residuals(&residuals, half), 2, 12.0), (of_shape.residuals(series, half), 2 * HARMONICS, 6.0)];
    tests.into_iter().any(|(left, terms, least_ratio)| {
        // Neighbours in time share a star's irregularities, so they count as fewer points.
        let independence = (von_neumann_ratio(&left.value) / 2.0).min(1.0).powi(2);
        let points = (independence * series.effective_len).min(visits(series, frequency));
        let (gain, freedom) = (residuals.variance - left.variance, points - (1 + 2 * HARMONICS + terms) as f64);
        // With many precise points, a difference can be certain and yet too small to mean anything.
        let matters = gain > 0.25 * left.variance && gain > 1e-3 * series.variance;
        matters && gain / terms as f64 * freedom / left.variance > least_ratio
    })
}

/// Whether a cycle holds one symmetric minimum that is narrower than the maximum. Pulsators are lopsided, or have
/// the narrower maximum.
fn looks_like_one_eclipse(series: &Series, frequency: f64, single: &Fit) -> bool {
    let (period, shape) = (1.0 / frequency, single.shape(HARMONICS));
    let (ratio, phase) = (shape.amplitude(2) / shape.amplitude(1), shape.relative_phase(2));
    let (sharpness, lopsidedness) = (ratio * phase.cos(), (ratio * phase.sin()).abs());
    let scatter = (series.variance - single.explained(HARMONICS)).max(0.0);
    let error = (2.0 * scatter / series.effective_len).sqrt() / shape.amplitude(1);
    let least = if CONTACT_HALF_ORBITS.contains(&period) { (2.5 * error).max(0.09) } else { (3.0 * error).max(0.2) };
    // One eclipse gives a first harmonic above the second. If it is not, the cycle holds two already.
    period < LONGEST_HALF_ORBIT && (least..0.9).contains(&sharpness) && lopsidedness < 0.25 * sharpness + error
}

/// The points, counting as one those that follow each other within a small part of a cycle, as a survey's bands do.
fn visits(series: &Series, frequency: f64) -> f64 {
    const CYCLES: f64 = 0.02;
    let mut starts = series.time.clone();
    starts.dedup_by(|time, start| (*time - *start) * frequency < CYCLES);
    starts.len() as f64
}
