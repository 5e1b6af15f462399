//! The best one or two boxes in a folded curve, and the odds that chance would gather so many dips in them.
//!
//! Chance means that the scores are dealt out at random. By Chernoff's bound, `m` of them then sum to `S` with a
//! probability below exp(-(θ S - m K(θ))) for any θ, where K is the logarithm of the mean of exp(θ score). This needs
//! no model of the noise, so outliers do no harm. For one θ the exponent is a sum over the box, and the best box of any
//! width is found in one pass.

use std::array::from_fn;

use super::dips::{HIGHEST_SCORE, Point};
use crate::statistics::{best_by, mean, phase_of, robust_scatter};

/// The values of θ: small ones suit shallow eclipses, and large ones deep eclipses.
const TILTS: [f32; 4] = [0.3, 0.6, 1.0, 1.6];
/// The share of a cycle beyond which a dip is no eclipse.
pub(super) const WIDEST: f64 = 0.25;

/// In cycles.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub centre: f64,
    pub width: f64,
}

impl Window {
    /// The signed distance of `cycles` from the nearest centre.
    pub fn offset(&self, cycles: f64) -> f64 {
        phase_of(cycles - self.centre + 0.5) - 0.5
    }

    pub fn contains(&self, cycles: f64) -> bool {
        self.offset(cycles).abs() <= self.width / 2.0
    }
}

/// The boxes at one frequency.
#[derive(Clone, Copy, Debug)]
pub(super) struct Boxes {
    pub frequency: f64,
    pub first: Window,
    pub second: Option<Window>,
    /// The logarithm of the odds against chance, after all trials.
    pub odds: f64,
}

/// K at each of [`TILTS`].
fn cumulants(scores: &[f64]) -> [f32; 4] {
    TILTS.map(|tilt| mean(scores.iter().map(|score| (f64::from(tilt) * score).exp())).ln() as f32)
}

/// The logarithm of the number of frequencies and phases that a box this narrow could have had.
fn first_trials(frequency: f64, span: f64, width: f64) -> f64 {
    (frequency * span).max(1.0).ln() - 1.5 * width.ln()
}

/// The same for the second box, which lies opposite the first unless the orbit is eccentric.
fn second_trials(first: Window, second: Window) -> f64 {
    let is_opposite = first.offset(second.centre + 0.5).abs() < 0.5 * first.width.max(second.width);
    1.5 + if is_opposite { 0.0 } else { -second.width.ln() }
}

pub(super) struct Folder {
    time: Vec<f64>,
    /// Each visit's part of the exponent, for each tilt.
    terms: Vec<[f32; 4]>,
    bins: Vec<[f32; 4]>,
}

impl Folder {
    pub fn new(visits: &[Point]) -> Self {
        let scores = Vec::from_iter(visits.iter().map(Point::score));
        let cumulants = cumulants(&scores);
        let terms = scores.iter().map(|&score| from_fn(|at| TILTS[at] * score as f32 - cumulants[at])).collect();
        Self { time: visits.iter().map(|visit| visit.time).collect(), terms, bins: Vec::new() }
    }

    pub fn span(&self) -> f64 {
        self.time[self.time.len() - 1] - self.time[0]
    }

    /// The best boxes of whole bins. `bins` is a power of 2.
    pub fn fold(&mut self, frequency: f64, bins: usize) -> Option<Boxes> {
        self.bins.clear();
        self.bins.resize(bins, [0.0; 4]);
        let rate = frequency * bins as f64;
        for (time, terms) in self.time.iter().zip(&self.terms) {
            let bin = &mut self.bins[(time * rate) as i64 as usize & (bins - 1)];
            *bin = from_fn(|at| bin[at] + terms[at]);
        }
        let (first, exponent) = self.take_best_box().filter(|(first, _)| first.width <= WIDEST)?;
        let mut odds = exponent - first_trials(frequency, self.span(), first.width);
        let second = self.take_best_box().map(|(second, exponent)| (second, exponent - second_trials(first, second)));
        let second = second.filter(|(second, gain)| {
            *gain > 0.0 && second.width <= WIDEST.min(5.0 * first.width) && apart(first, *second)
        });
        odds += second.map_or(0.0, |(_, gain)| gain);
        Some(Boxes { frequency, first, second: second.map(|(second, _)| second), odds })
    }

    /// Finds the run of bins with the largest sum, and bars it from the next search.
    fn take_best_box(&mut self) -> Option<(Window, f64)> {
        let count = self.bins.len();
        let (mut running, mut best, mut ends) = ([0.0f32; 4], [0.0f32; 4], [0u32; 4]);
        for index in 0..count + count / 4 {
            let bin = self.bins[index & (count - 1)];
            for at in 0..4 {
                running[at] = if running[at] > 0.0 { running[at] } else { 0.0 } + bin[at];
                ends[at] = if running[at] > best[at] { index as u32 } else { ends[at] };
                best[at] = if running[at] > best[at] { running[at] } else { best[at] };
            }
        }
        let tilt = best_by(0..4, |&at| f64::from(best[at])).filter(|&at| best[at] > 0.0)?;
        let (end, mut sum, mut length) = (ends[tilt] as usize + count, 0.0, 0);
        while sum < 0.999 * best[tilt] && length < count {
            sum += std::mem::replace(&mut self.bins[(end - length) & (count - 1)], [-1e9; 4])[tilt];
            length += 1;
        }
        let centre = phase_of(((end + 1) as f64 - length as f64 / 2.0) / count as f64);
        Some((Window { centre, width: length as f64 / count as f64 }, f64::from(best[tilt])))
    }
}

/// Whether two boxes are two eclipses, and not the wings of one.
fn apart(first: Window, second: Window) -> bool {
    first.offset(second.centre).abs() > (first.width + second.width).max(0.08)
}

impl Boxes {
    /// One box at twice the frequency, if there are two and they lie half a cycle apart.
    pub fn as_one_box(&self) -> Option<Self> {
        let (first, second) = (self.first, self.second?);
        let is_opposite = first.offset(second.centre + 0.5).abs() < 0.4 * first.width.max(second.width);
        let first =
            Window { centre: phase_of(2.0 * first.centre), width: (first.width + second.width).min(0.9 * WIDEST) };
        is_opposite.then_some(Self { frequency: 2.0 * self.frequency, first, second: None, odds: self.odds })
    }

    /// The boxes that hold up, and their odds when each eclipse counts once, however many visits it has. The curve is cut into cells as long as an
    /// eclipse, whose mean scores are dealt out in place of the visits'. So dips that last longer than the boxes, or
    /// that were seen in under three cycles, are no evidence.
    pub fn judged_by_cycle(&self, visits: &[Point]) -> (Self, f64) {
        let span = visits[visits.len() - 1].time - visits[0].time;
        let first = self.exponent_by_cycle(self.first, self.second, visits, 3);
        let second = self.second.map_or(0.0, |second| {
            self.exponent_by_cycle(second, Some(self.first), visits, 2) - second_trials(self.first, second)
        });
        let odds = first + second.max(0.0) - first_trials(self.frequency, span, self.first.width);
        (Self { second: self.second.filter(|_| second > 0.0), ..*self }, odds)
    }

    fn exponent_by_cycle(&self, window: Window, other: Option<Window>, visits: &[Point], least_cycles: usize) -> f64 {
        // The cycle and the cell within it. Cell 0 is the window.
        let cell = |visit: &Point| {
            let cycles = visit.time * self.frequency - window.centre + window.width / 2.0 + 1.0;
            (cycles as i64, (phase_of(cycles) / window.width) as i64)
        };
        // The wings of this eclipse, and all of the other, are left out.
        let is_free = |visit: &&Point| {
            let cycles = visit.time * self.frequency;
            let is_near = |window: Window| window.offset(cycles).abs() < window.width;
            window.contains(cycles) || !is_near(window) && !other.is_some_and(is_near)
        };
        let placed = Vec::from_iter(visits.iter().filter(is_free).map(|visit| (cell(visit), visit.score())));
        let cells = placed.chunk_by(|a, b| a.0 == b.0).map(|cell| (cell[0].0.1 == 0, mean(cell.iter().map(|at| at.1))));
        let (is_inside, means): (Vec<bool>, Vec<f64>) = cells.unzip();
        // A cell is measured from its neighbours, where those are faint too.
        let faintness =
            |cell: Option<usize>| cell.and_then(|cell| means.get(cell)).map_or(0.0, |mean| (mean - 0.5).max(0.0));
        let isolated = |cell: usize| means[cell] - 0.7 * (faintness(cell.checked_sub(1)) + faintness(Some(cell + 1)));
        let mut scores = Vec::from_iter((0..means.len()).map(isolated));
        // Means of many visits scatter less than one visit does.
        let scatter = robust_scatter(scores.iter().copied()).clamp(0.25, 1.0);
        scores.iter_mut().for_each(|score| *score = (*score / scatter).clamp(-2.0, HIGHEST_SCORE));
        let inside = Vec::from_iter(scores.iter().zip(is_inside).filter(|pair| pair.1).map(|pair| *pair.0));
        if inside.iter().filter(|score| **score > 1.5).count() < least_cycles {
            return 0.0;
        }
        let (sum, count) = (inside.iter().sum::<f64>(), inside.len() as f64);
        let exponents =
            TILTS.into_iter().zip(cumulants(&scores)).map(|(tilt, k)| f64::from(tilt) * sum - count * f64::from(k));
        // The scores are dealt without replacement. If the window holds all the dips, that is worth up to 1 for each.
        let weight = |scores: &[f64]| scores.iter().map(|score| score.exp()).sum::<f64>();
        let (share, dips) = (weight(&inside) / weight(&scores), inside.iter().filter(|score| **score > 2.5).count());
        exponents.fold(0.0, f64::max) + 0.5 * share * share * dips as f64
    }
}
