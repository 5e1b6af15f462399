//! Light curves as the page stores them: thinned to fit, and rounded to what a plot can show.
//!
//! An object is base64 text of little-endian numbers, which `page/data.js` reads:
//!
//! - The object: its first time (f64), the span of its times (f32), and its number of points before thinning (u32).
//! - Each band: its index (u16), whether it holds magnitudes (u8), the ends of the range to plot (f64 each), its
//!   points, and then the points of its fit. Each of the two lists starts with its length (u16).
//! - A point (u32), from the highest bits: its time (12 bits), phase (10) and value (10), each as a share of its range.
//!   In an object that is not folded, the time has the phase's bits too. The greatest value code marks a point outside
//!   the range, and its share follows as an f32.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lcembed_curves::{Brightness, Curve, CurveBuf};
use lcembed_features::Fold;

use super::thinning::{Values, extent};

const OBJECT_BYTES: usize = 16;
const BAND_BYTES: usize = 23;
const POINT_BYTES: usize = 4;
const TIME_BITS: u32 = 12;
const PHASE_BITS: u32 = 10;
const VALUE_BITS: u32 = 10;
const OUTSIDE: u32 = (1 << VALUE_BITS) - 1;
/// More would only blacken a plot.
const MAX_POINTS: usize = 4000;
const MIN_POINTS: usize = 10;
/// The points along the fit of one band.
const FIT_POINTS: RangeInclusive<usize> = 8..=80;

/// One band of an object, with its own copy of the points, of which there is at least one.
pub struct Band {
    /// Its place in the page's list of bands.
    pub index: u16,
    points: CurveBuf,
    brightness: Brightness,
}

impl Band {
    pub fn new(index: u16, curve: Curve<'_>) -> Self {
        let (time, value) = (curve.time().to_vec(), curve.value().to_vec());
        let points = CurveBuf { time, value, error: curve.error().unwrap_or_default().to_vec(), band: Vec::new() };
        Self { index, points, brightness: curve.brightness() }
    }

    pub fn curve(&self) -> Curve<'_> {
        self.points.as_curve().with_brightness(self.brightness)
    }
}

/// What an object's second plot shows.
pub enum SecondPlot {
    None,
    Fold(Fold),
    /// A curve for each band.
    Fit(Vec<CurveBuf>),
}

/// The points that fit in `max_letters` of text.
fn room_for_points(bands: usize, max_letters: usize) -> usize {
    (max_letters / 4 * 3).saturating_sub(OBJECT_BYTES + bands * BAND_BYTES) / POINT_BYTES
}

/// The points along each band's fit. Together the fits take about a quarter of the object's text at most.
pub fn fit_points(bands: usize, max_letters: usize) -> usize {
    (room_for_points(bands, max_letters) / (4 * bands)).clamp(*FIT_POINTS.start(), *FIT_POINTS.end())
}

/// The text of an object, in about `max_letters` at most.
pub fn encode(bands: &[Band], second_plot: &SecondPlot, max_letters: usize) -> String {
    let (fold, fits) = match second_plot {
        SecondPlot::None => (None, &[][..]),
        SecondPlot::Fold(fold) => (Some(*fold), &[][..]),
        SecondPlot::Fit(fits) => (None, &fits[..]),
    };
    let total: usize = bands.iter().map(|band| band.points.time.len()).sum();
    let room = room_for_points(bands.len(), max_letters).saturating_sub(fits.iter().map(|fit| fit.time.len()).sum());
    let drawn = room.clamp(MIN_POINTS, MAX_POINTS).min(total);
    let times = extent(bands.iter().flat_map(|band| band.points.time.iter().copied()));

    let mut bytes = Vec::from(times.start().to_le_bytes());
    bytes.extend(((times.end() - times.start()) as f32).to_le_bytes());
    bytes.extend(u32::try_from(total).unwrap_or(u32::MAX).to_le_bytes());
    let no_fit = CurveBuf::default();
    for (band, fit) in bands.iter().zip(fits.iter().chain(std::iter::repeat(&no_fit))) {
        let CurveBuf { time, value, .. } = &band.points;
        let values = Values::new(value);
        let phases = fold.map(|fold| Vec::from_iter(time.iter().map(|&time| fold.phase(time))));
        let range = values.range(phases.map_or_else(|| fit.value.clone(), |phases| values.repeated_in_phase(&phases)));
        bytes.extend(band.index.to_le_bytes());
        bytes.push(u8::from(band.brightness == Brightness::Magnitude));
        bytes.extend([range.start(), range.end()].iter().flat_map(|end| end.to_le_bytes()));

        let axes = Axes { times: &times, values: &range, fold };
        let points = values.thinned(time.len() * drawn / total);
        axes.write(&mut bytes, points.iter().map(|&point| (time[point], value[point])));
        axes.write(&mut bytes, fit.time.iter().copied().zip(fit.value.iter().copied()));
    }
    BASE64_STANDARD.encode(bytes)
}

/// What the points of a band are measured against.
struct Axes<'a> {
    times: &'a RangeInclusive<f64>,
    values: &'a RangeInclusive<f64>,
    fold: Option<Fold>,
}

impl Axes<'_> {
    /// Writes the number of points, then each one's time and value.
    fn write(&self, bytes: &mut Vec<u8>, points: impl ExactSizeIterator<Item = (f64, f64)>) {
        bytes.extend((points.len() as u16).to_le_bytes());
        for (time, value) in points {
            let time_code = |bits: u32| code(share(time, self.times), (1 << bits) - 1);
            let place = match self.fold {
                Some(fold) => {
                    time_code(TIME_BITS) << PHASE_BITS | (fold.phase(time) * f64::from(1 << PHASE_BITS)) as u32
                }
                None => time_code(TIME_BITS + PHASE_BITS),
            };
            if self.values.contains(&value) {
                bytes.extend((place << VALUE_BITS | code(share(value, self.values), OUTSIDE - 1)).to_le_bytes());
            } else {
                bytes.extend((place << VALUE_BITS | OUTSIDE).to_le_bytes());
                let farthest = f64::from(f32::MAX);
                bytes.extend((share(value, self.values).clamp(-farthest, farthest) as f32).to_le_bytes());
            }
        }
    }
}

/// Where `value` lies in `range`: 0 at its start and 1 at its end.
fn share(value: f64, range: &RangeInclusive<f64>) -> f64 {
    if range.end() > range.start() { (value - range.start()) / (range.end() - range.start()) } else { 0.0 }
}

fn code(share: f64, greatest: u32) -> u32 {
    (share.min(1.0) * f64::from(greatest)).round() as u32
}
