//! Light curves as the page stores them: rounded to what a plot can show, and thinned to fit.
//!
//! An object is base64 text of little-endian numbers. First come its first time (f64), the span of its times (f32) and
//! its number of points before thinning (u32). Each band follows with its index (u16), whether it holds magnitudes
//! (u8), its least and greatest value (f32 each), its number of points (u16), and the points. A point is its time
//! (u16), phase (u8) and value (u8), each as a share of its range.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lcembed_curves::{Brightness, Curve};
use lcembed_features::Fold;

const OBJECT_BYTES: usize = 16;
const BAND_BYTES: usize = 13;
const POINT_BYTES: usize = 4;
/// More would only blacken a plot.
const MOST_POINTS: usize = 4000;
const LEAST_POINTS: usize = 10;

/// One band of an object, with its own copy of the points, of which there is at least one.
pub struct Band {
    pub index: u16,
    time: Vec<f64>,
    value: Vec<f64>,
    brightness: Brightness,
}

impl Band {
    pub fn new(index: u16, curve: Curve<'_>) -> Self {
        Self { index, time: curve.time().to_vec(), value: curve.value().to_vec(), brightness: curve.brightness() }
    }

    pub fn curve(&self) -> Curve<'_> {
        Curve::new(&self.time, &self.value).expect("they came from a curve").with_brightness(self.brightness)
    }
}

fn extent<'a>(values: impl Iterator<Item = &'a f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(least, most), &value| (least.min(value), most.max(value)))
}

/// Where `value` lies in a range, from 0 to `steps`.
fn step(value: f64, (least, most): (f64, f64), steps: f64) -> f64 {
    if most > least { ((value - least) / (most - least) * steps).round() } else { 0.0 }
}

/// The text of an object, in about `letters` at most.
pub fn encode(bands: &[Band], fold: Option<Fold>, letters: usize) -> String {
    let total: usize = bands.iter().map(|band| band.time.len()).sum();
    let room = (letters / 4 * 3).saturating_sub(OBJECT_BYTES + bands.len() * BAND_BYTES) / POINT_BYTES;
    let kept = room.clamp(LEAST_POINTS, MOST_POINTS).min(total);
    let times = extent(bands.iter().flat_map(|band| &band.time));

    let mut bytes = Vec::from(times.0.to_le_bytes());
    bytes.extend(((times.1 - times.0) as f32).to_le_bytes());
    bytes.extend(u32::try_from(total).unwrap_or(u32::MAX).to_le_bytes());
    for band in bands {
        let count = (band.time.len() * kept / total).max(1);
        let points = || (0..count).map(|point| point * band.time.len() / count);
        let values = extent(points().map(|point| &band.value[point]));
        bytes.extend(band.index.to_le_bytes());
        bytes.push(u8::from(band.brightness == Brightness::Magnitude));
        bytes.extend([values.0, values.1].iter().flat_map(|&end| (end as f32).to_le_bytes()));
        bytes.extend((count as u16).to_le_bytes());
        for point in points() {
            let (time, value) = (band.time[point], band.value[point]);
            bytes.extend((step(time, times, u16::MAX.into()) as u16).to_le_bytes());
            bytes.push(fold.map_or(0, |fold| (fold.phase(time) * 256.0) as u8));
            bytes.push(step(value, values, u8::MAX.into()) as u8);
        }
    }
    BASE64_STANDARD.encode(bytes)
}
