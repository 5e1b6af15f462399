//! Which points of a band are drawn, and the range of values that its plots show.

use std::ops::RangeInclusive;

/// The bulk of a band leaves out one point in this many at each end.
const TAIL: usize = 20;
/// A stray lies further from the bulk than this share of the bulk's width: 4 sigma for Gaussian noise.
const STRAY_DISTANCE: f64 = 0.75;
/// Strays take up to a quarter of the points that are drawn, or this many if that is more.
const MIN_STRAYS: usize = 4;

/// The least and the greatest of some numbers.
pub fn extent(values: impl IntoIterator<Item = f64>) -> RangeInclusive<f64> {
    let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let (low, high) = values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen);
    low..=high
}

/// The values of a band, in time order. There is at least one.
pub struct Values<'a> {
    values: &'a [f64],
    bulk: RangeInclusive<f64>,
}

impl<'a> Values<'a> {
    pub fn new(values: &'a [f64]) -> Self {
        let (mut sorted, tail) = (values.to_vec(), values.len() / TAIL);
        sorted.sort_unstable_by(f64::total_cmp);
        let (low, high) = (sorted[tail], sorted[sorted.len() - 1 - tail]);
        Self { values, bulk: if low < high { low..=high } else { extent(sorted) } }
    }

    /// The range of all values but the strays. `signal` holds values that are known to be real, such as the bottom
    /// of an eclipse. They count as part of the bulk.
    pub fn range(&self, signal: impl IntoIterator<Item = f64>) -> RangeInclusive<f64> {
        let limits = stray_limits(&extent(signal.into_iter().chain([*self.bulk.start(), *self.bulk.end()])));
        extent(self.values.iter().copied().filter(|value| limits.contains(value)))
    }

    /// The values that a fold shows to be real, such as the bottom of an eclipse: those reached by two points that
    /// are neighbours in phase. Neighbours in time do not count, since one bad night can spoil both.
    pub fn repeated_in_phase(&self, phases: &[f64]) -> Vec<f64> {
        let mut order = Vec::from_iter(0..self.values.len());
        order.sort_unstable_by(|&a, &b| phases[a].total_cmp(&phases[b]));
        let pairs = order.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) > 1);
        let nearer_to_middle = |[a, b]: [f64; 2]| self.middle().clamp(a.min(b), a.max(b));
        pairs.map(|pair| nearer_to_middle([self.values[pair[0]], self.values[pair[1]]])).collect()
    }

    fn middle(&self) -> f64 {
        self.bulk.start().midpoint(*self.bulk.end())
    }

    /// The indices of about `count` points, in order: the two extremes, the furthest strays, and an even sample.
    pub fn thinned(&self, count: usize) -> Vec<usize> {
        let all = 0..self.values.len();
        if count >= all.len() {
            return all.collect();
        }
        let limits = stray_limits(&self.bulk);
        let distance = |point: usize| (self.values[point] - self.middle()).abs();
        let mut kept = Vec::from_iter(all.clone().filter(|&point| !limits.contains(&self.values[point])));
        kept.sort_by(|&a, &b| distance(b).total_cmp(&distance(a)));
        kept.truncate((count / 4).max(MIN_STRAYS));
        // A stray takes twice the bytes of another point.
        let even = count.saturating_sub(2 * kept.len() + 2);
        let by_value = |a: &usize, b: &usize| self.values[*a].total_cmp(&self.values[*b]);
        kept.extend(all.clone().min_by(by_value).into_iter().chain(all.clone().max_by(by_value)));
        kept.extend((0..even).map(|step| step * all.len() / even));
        kept.sort_unstable();
        kept.dedup();
        kept
    }
}

fn stray_limits(bulk: &RangeInclusive<f64>) -> RangeInclusive<f64> {
    let margin = STRAY_DISTANCE * (bulk.end() - bulk.start());
    bulk.start() - margin..=bulk.end() + margin
}
