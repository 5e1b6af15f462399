//! The shape of the eclipses, fitted to the points near them. It refines the period, and tells it from its half.

use super::boxes::{Boxes, WIDEST, Window};
use super::dips::Point;
use crate::statistics::{best_by, sorted};

/// A trapezium.
#[derive(Clone, Copy, Debug)]
pub(super) struct Profile {
    /// Its width is that at half depth.
    pub window: Window,
    /// The share of the width that each side takes to fall: near 0 for a box, and 1 for a V.
    slope: f64,
}

impl Profile {
    pub fn new(window: Window) -> Self {
        Self { window, slope: 0.5 }
    }

    /// From 0 out of eclipse to 1 at the bottom.
    pub fn at(&self, cycles: f64) -> f64 {
        (0.5 + (0.5 - self.window.offset(cycles).abs() / self.window.width) / self.slope).clamp(0.0, 1.0)
    }

    /// From first to last contact, in cycles.
    pub fn duration(&self) -> f64 {
        self.window.width * (1.0 + self.slope)
    }
}

/// The depth of a profile.
#[derive(Clone, Copy, Debug)]
pub(super) struct Depth {
    pub value: f64,
    pub error: f64,
    /// The fall in χ².
    gain: f64,
}

impl Depth {
    pub fn fit<'a>(profile: Profile, frequency: f64, points: impl Iterator<Item = &'a Point>) -> Self {
        let [mut product, mut norm, mut squares, mut count] = [0.0; 4];
        for point in points {
            let shape = profile.at(point.time * frequency);
            if shape > 0.0 {
                let weight = point.error.powi(-2);
                product += weight * shape * point.dimming;
                norm += weight * shape * shape;
                squares += weight * point.dimming * point.dimming;
                count += 1.0;
            }
        }
        let value = if norm > 0.0 { product / norm } else { 0.0 };
        // A trapezium is not the true shape, so the error follows the scatter round it.
        let misfit = ((squares - value * product) / (count - 1.0f64).max(1.0)).max(1.0);
        Self { value, error: (misfit / norm).sqrt(), gain: value.max(0.0) * product }
    }
}

/// One or two profiles at one frequency.
#[derive(Clone, Debug)]
pub(super) struct Ephemeris {
    pub frequency: f64,
    pub profiles: Vec<Profile>,
}

impl Ephemeris {
    /// Starts from `boxes`, and fits the frequency and each profile by a pattern search.
    pub fn fit(boxes: &Boxes, points: &[Point]) -> Self {
        let profiles = Vec::from_iter([boxes.first].into_iter().chain(boxes.second).map(Profile::new));
        let near = Vec::from_iter(profiles.iter().map(|profile| near(profile.window, boxes.frequency, points)));
        let (first, last) = (points[0].time, points[points.len() - 1].time);
        let gain = |trial: &Self| -> f64 {
            let gains = trial.profiles.iter().zip(&near);
            gains.map(|(&profile, near)| Depth::fit(profile, trial.frequency, near.iter()).gain).sum()
        };
        let start = Self { frequency: boxes.frequency, profiles };
        let (mut best, mut size) = ((gain(&start), start), 0.25);
        for _ in 0..30 {
            let moves = [size, -size].into_iter().flat_map(|size| best.1.moves(size, first, last));
            let moves = moves.filter(|trial| {
                let mut pairs = trial.profiles.iter().zip([boxes.first].into_iter().chain(boxes.second));
                pairs.all(|(now, then)| (0.4 * then.width..WIDEST.min(3.0 * then.width)).contains(&now.window.width))
            });
            match best_by(moves.map(|trial| (gain(&trial), trial)), |pair| pair.0) {
                Some(found) if found.0 > best.0 * 1.001 => best = found,
                _ if size < 0.04 => break,
                _ => size /= 2.0,
            }
        }
        best.1
    }

    /// A step along each parameter, of `size` widths.
    fn moves(&self, size: f64, first_time: f64, last_time: f64) -> Vec<Self> {
        let changed = |change: &dyn Fn(&mut Self)| {
            let mut moved = self.clone();
            change(&mut moved);
            moved
        };
        // The frequency turns about the middle of the span, so that it moves the centres least.
        let step = size * self.profiles[0].window.width / (last_time - first_time);
        let mut moves = vec![changed(&|moved| {
            moved.frequency += step;
            moved
                .profiles
                .iter_mut()
                .for_each(|profile| profile.window.centre += step * first_time.midpoint(last_time));
        })];
        for (at, Profile { window, slope }) in self.profiles.iter().enumerate() {
            moves.push(changed(&|moved| moved.profiles[at].window.centre += size * window.width / 2.0));
            moves.push(changed(&|moved| moved.profiles[at].window.width *= size.exp()));
            moves.push(changed(&|moved| moved.profiles[at].slope = (slope + size).clamp(0.1, 1.0)));
        }
        moves
    }

    /// The same eclipses at half the frequency, where odd and even ones are told apart.
    pub fn doubled(&self) -> Self {
        let Profile { window, slope } = self.profiles[0];
        let profile = |cycle: f64| Profile {
            window: Window { centre: (window.centre + cycle) / 2.0, width: window.width / 2.0 },
            slope,
        };
        Self { frequency: self.frequency / 2.0, profiles: vec![profile(0.0), profile(1.0)] }
    }

    /// With a second eclipse opposite the first, if the points there are significantly faint. It can be too shallow for
    /// a search, which must pay for every place that it tries.
    pub fn with_faint_secondary(&self, points: &[Point]) -> Option<Self> {
        let primary @ Profile { window, .. } = self.profiles[0];
        let secondary = Profile { window: Window { centre: window.centre + 0.5, ..window }, ..primary };
        let depth = Depth::fit(secondary, self.frequency, points.iter());
        (depth.value > 2.5 * depth.error)
            .then(|| Self { frequency: self.frequency, profiles: vec![primary, secondary] })
    }

    pub fn depths(&self, points: &[Point]) -> Vec<Depth> {
        let depth = |&profile: &Profile| {
            Depth::fit(profile, self.frequency, near(profile.window, self.frequency, points).iter())
        };
        self.profiles.iter().map(depth).collect()
    }
}

/// The points that a profile which starts in `window` could come to hold. The deepest is cut down to the third
/// deepest, in case it is an outlier.
fn near(window: Window, frequency: f64, points: &[Point]) -> Vec<Point> {
    let wide = Window { width: 5.0 * window.width, ..window };
    let mut near = Vec::from_iter(points.iter().copied().filter(|point| wide.contains(point.time * frequency)));
    let depths = sorted(near.iter().map(|point| point.dimming));
    let limit = 1.3 * depths.iter().rev().take(3).next_back().map_or(0.0, |depth| depth.abs());
    near.iter_mut().for_each(|point| point.dimming = point.dimming.clamp(-0.3 * limit, limit));
    near
}
