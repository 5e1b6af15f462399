//! Folding by a period, and the fixed grid of phases that a model embeds.

use lcembed_curves::{Curve, CurveBuf};

use crate::band::Band;
use crate::joined::Joined;
use crate::statistics::{median, phase_of, vertex};

/// The phases of the grid in one cycle.
pub const GRID_PHASES: usize = 64;
/// The grid is given twice over, so that a model sees the shape around phase 0 in one piece.
const GRID_CYCLES: usize = 2;
/// The points of the curve that a model gets for a grid.
pub const GRID_POINTS: usize = GRID_CYCLES * GRID_PHASES;
/// In cycles.
const GRID_SMOOTHING: f64 = 0.012;
/// Wider, so that noise moves the origin little.
const ORIGIN_SMOOTHING: f64 = 0.04;
/// The points, in the order of phase, against which the one in their middle is judged.
const NEIGHBOURHOOD: usize = 5;
/// How far an outlier is from its neighbours' median, in usual steps from one point to the next.
const OUTLIER_STEPS: f64 = 4.0;

/// A period and the time of phase 0, which all bands of an object share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fold {
    period: f64,
    origin: f64,
}

impl Fold {
    /// Puts phase 0 where the object is faintest, after dropping outliers and smoothing. `None` if the period is not
    /// a positive number, or no band has three points that differ.
    pub fn new(curves: &[Curve<'_>], period: f64) -> Option<Self> {
        let bands: Vec<_> = curves.iter().map(|curve| Band::new(curve, None)).collect();
        Joined::new(&bands).filter(|_| is_period(period)).map(|joined| Self::of(&joined, period))
    }

    /// Puts phase 0 at `origin`.
    pub(crate) fn at(period: f64, origin: f64) -> Self {
        Self { period, origin }
    }

    /// For the times of a [`Joined`] series, when the origin does not matter.
    pub(crate) fn from_start(period: f64) -> Self {
        Self { period, origin: 0.0 }
    }

    /// An eclipse marks one phase, but the flat top between eclipses does not: hence the faintest, not the brightest.
    pub(crate) fn of(joined: &Joined, period: f64) -> Self {
        let points = Self::from_start(period)
            .points(joined.series.time.iter().copied().zip(joined.series.value.iter().copied()));
        let grid = smooth(&points, ORIGIN_SMOOTHING);
        let faintest = (0..GRID_PHASES).max_by(|&a, &b| grid[a].total_cmp(&grid[b])).unwrap_or_default();
        let around = [GRID_PHASES - 1, 0, 1].map(|offset| grid[(faintest + offset) % GRID_PHASES]);
        Self { period, origin: joined.epoch + period * (faintest as f64 + vertex(around)) / GRID_PHASES as f64 }
    }

    /// The phase of a time, from 0 up to 1.
    pub fn phase(&self, time: f64) -> f64 {
        // Rounding can give 1.
        let phase = phase_of((time - self.origin) / self.period);
        if phase < 1.0 { phase } else { 0.0 }
    }

    /// A band on the grid, in its own units. The times are days since phase 0. A band with too few points to have a
    /// shape gives an empty curve.
    pub(crate) fn grid(&self, band: &Band) -> CurveBuf {
        if band.points.len() < NEIGHBOURHOOD {
            return CurveBuf::default();
        }
        // Without its median, a constant band stays constant to the bit.
        let points = self.points(band.points.iter().map(|&[time, value, _]| (time, value - band.median)));
        let (grid, steps) = (smooth(&points, GRID_SMOOTHING), 0..GRID_POINTS);
        CurveBuf {
            time: steps.clone().map(|step| self.period * step as f64 / GRID_PHASES as f64).collect(),
            value: steps.map(|step| band.median + grid[step % GRID_PHASES]).collect(),
            ..CurveBuf::default()
        }
    }

    /// Phases and values in the order of phase.
    pub(crate) fn in_phase_order(&self, points: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
        let mut points: Vec<_> = points.map(|(time, value)| (self.phase(time), value)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        points
    }

    /// The same, with each outlier replaced by the median of its neighbours in phase.
    fn points(&self, points: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
        let mut points = self.in_phase_order(points);
        let count = points.len();
        let local_medians: Vec<_> = (0..count)
            .map(|index| {
                let mut near: [f64; NEIGHBOURHOOD] =
                    std::array::from_fn(|offset| points[(index + count + offset - NEIGHBOURHOOD / 2) % count].1);
                near.sort_unstable_by(f64::total_cmp);
                near[NEIGHBOURHOOD / 2]
            })
            .collect();
        let usual_step = median(points.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs()));
        for ((_, value), local) in points.iter_mut().zip(local_medians) {
            if (*value - local).abs() > OUTLIER_STEPS * usual_step {
                *value = local;
            }
        }
        points
    }
}

pub(crate) fn is_period(period: f64) -> bool {
    period.is_finite() && period > 0.0
}

/// `points` are in the order of phase. Gives the mean around each phase of the grid, weighted by a Gaussian of at least `width` cycles, and wider if points
/// are few.
fn smooth(points: &[(f64, f64)], width: f64) -> [f64; GRID_PHASES] {
    let width = width.max(1.5 / points.len() as f64);
    let (mut sums, mut totals) = ([0.0; GRID_PHASES], [0.0; GRID_PHASES]);
    let exponent = |phase: f64, step: usize| {
        let distance = (phase - step as f64 / GRID_PHASES as f64).abs();
        0.5 * (distance.min(1.0 - distance) / width).powi(2)
    };
    for step in 0..GRID_PHASES {
        // Measuring from the nearest point keeps the weights from vanishing in a gap.
        let next = points.partition_point(|point| point.0 < step as f64 / GRID_PHASES as f64);
        let (before, after) = points.split_at(next);
        let onwards = || after.iter().chain(before).map(|&(phase, value)| (exponent(phase, step), value));
        let nearest = onwards().take(1).chain(onwards().next_back()).fold(f64::INFINITY, |least, at| at.0.min(least));
        let is_near = |point: &(f64, f64)| point.0 - nearest < 12.0;
        let ahead = onwards().take_while(is_near).count();
        let behind = onwards().rev().take(points.len() - ahead).take_while(is_near);
        for (exponent, value) in onwards().take(ahead).chain(behind) {
            let weight = (nearest - exponent).exp();
            sums[step] += weight * value;
            totals[step] += weight;
        }
    }
    std::array::from_fn(|step| sums[step] / totals[step])
}
