//! A curve as the eclipse search sees it: without its slow changes, and in visits that each count once.

use crate::band::runs;
use crate::joined::Joined;
use crate::regression::MOST_LEVELS;
use crate::statistics::{median, robust_scatter};

/// Points within this many days of each other make one visit.
const VISIT: f64 = 0.03;
/// The running median that gives the level out of eclipse spans at least this many days, and this many visits.
const BASELINE_DAYS: f64 = 1.5;
const BASELINE_VISITS: usize = 41;
/// In standard deviations.
const DIP: f64 = 2.5;
/// The highest score of a dip.
pub(super) const HIGHEST_SCORE: f64 = 6.0;

/// A point, or the middle one of a visit.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub time: f64,
    /// How far below the level out of eclipse it lies, in the units of the bands.
    pub dimming: f64,
    pub error: f64,
    /// How many points it stands for.
    pub exposures: usize,
}

impl Point {
    /// Its depth in standard deviations, compressed so that no one outlier counts for much.
    pub fn score(&self) -> f64 {
        let deviations = (self.dimming / self.error).max(-2.0);
        if deviations > 3.0 { (3.0 + 1.5 * (deviations / 3.0).ln()).min(HIGHEST_SCORE) } else { deviations }
    }
}

pub(super) struct Dips {
    pub points: Vec<Point>,
    pub visits: Vec<Point>,
}

impl Dips {
    /// `systematic` is the part of each value that is the survey's.
    pub fn new(joined: &Joined, systematic: &[f64]) -> Option<Self> {
        let usual_error = joined.usual_error() * joined.spread;
        let mut points = Vec::with_capacity(joined.member.len());
        for (index, member) in joined.members.iter().enumerate().take(MOST_LEVELS) {
            let own = (0..joined.member.len()).filter(|&point| joined.member[point] == index).map(|point| Point {
                time: joined.series.time[point],
                exposures: 1,
                dimming: (joined.unclipped[point] - systematic[point]) * member.spread,
                // Errors are often too small, so the median error is added to each.
                error: Some((joined.error[point] * member.spread).hypot(usual_error))
                    .filter(|error| error.is_normal())
                    .unwrap_or(1.0),
            });
            let mut own = Vec::from_iter(own);
            subtract_baseline(&mut own);
            if rescale_errors(&mut own) {
                points.extend(own);
            }
        }
        points.sort_by(|a, b| a.time.total_cmp(&b.time));
        let mut visits = visits(&points);
        rescale_errors(&mut visits).then_some(Self { points, visits })
    }

    /// Whether most dips were seen in three exposures or more, and so are not outliers.
    pub fn are_confirmed(&self) -> bool {
        let dips = self.visits.iter().filter(|visit| visit.dimming > DIP * visit.error);
        median(dips.map(|visit| visit.exposures as f64)) >= 3.0
    }

    /// Whether several visits lie far on the faint side, and clearly more than `ratio` times those on the bright side.
    pub fn are_present(&self, ratio: f64) -> bool {
        let excess = |sign: f64| self.visits.iter().map(move |visit| sign * visit.dimming / visit.error - DIP);
        let [faint, bright] = [1.0, -1.0].map(|sign| excess(sign).map(|by| by.clamp(0.0, 3.0)).sum::<f64>());
        excess(1.0).filter(|by| *by > 0.0).count() >= 3 && faint > ratio * bright + 3.0
    }
}

fn visits(points: &[Point]) -> Vec<Point> {
    let visit = |run: &[Point]| {
        let error = median(run.iter().map(|point| point.error));
        Point {
            time: run[0].time.midpoint(run[run.len() - 1].time),
            dimming: median(run.iter().map(|point| point.dimming)),
            exposures: run.len(),
            // Part of the noise is common to a visit.
            error: error * (0.3 + 0.7 / run.len() as f64).sqrt(),
        }
    };
    runs(points, |point| point.time, VISIT).map(|run| if let [point] = run { *point } else { visit(run) }).collect()
}

/// Makes the errors match the scatter. False if there is no scatter at all.
fn rescale_errors(points: &mut [Point]) -> bool {
    let deviations = || points.iter().map(|point| point.dimming / point.error);
    // A curve without noise is flat between its eclipses.
    let scale = robust_scatter(deviations()).max(1e-4 * deviations().fold(0.0, f64::max));
    points.iter_mut().for_each(|point| point.error *= scale);
    scale.is_normal()
}

/// Subtracts a running median of the visits. It is taken twice, the second time without the dips.
fn subtract_baseline(points: &mut [Point]) {
    let mut visits = visits(points);
    let mut knots = running_median(&visits);
    let mut rest = visits.clone();
    subtract(&mut rest, &knots);
    if rescale_errors(&mut rest) {
        let mut rest = rest.iter();
        visits.retain(|_| rest.next().is_some_and(|visit| visit.dimming < DIP * visit.error));
        knots = running_median(&visits);
    }
    subtract(points, &knots);
}

/// The median time and value of windows that overlap by three quarters.
fn running_median(visits: &[Point]) -> Vec<[f64; 2]> {
    let (mut knots, mut start) = (Vec::new(), 0);
    while start < visits.len() {
        let rest = &visits[start..];
        let length = rest.partition_point(|visit| visit.time < rest[0].time + BASELINE_DAYS).max(BASELINE_VISITS);
        let window = &rest[..length.min(rest.len())];
        knots.push([window[window.len() / 2].time, median(window.iter().map(|visit| visit.dimming))]);
        start += if length >= rest.len() { length } else { length / 4 };
    }
    knots
}

/// Subtracts the broken line through `knots`, which is level beyond its ends.
fn subtract(points: &mut [Point], knots: &[[f64; 2]]) {
    let Some(last) = knots.len().checked_sub(1) else { return };
    let mut next = 0;
    for point in points {
        next += knots[next..].iter().take_while(|knot| knot[0] <= point.time).count();
        let ([start, from], [end, to]) = (knots[next.saturating_sub(1)], knots[next.min(last)]);
        point.dimming -= if end > start { from + (to - from) * (point.time - start) / (end - start) } else { from };
    }
}
