//! One band of an object.

use std::cmp::Ordering;

use lcembed_curves::{Brightness, Curve};

use crate::statistics::median;

/// 2.5 / ln 10.
pub(crate) const MAGNITUDES_PER_RELATIVE_FLUX: f64 = 2.5 / std::f64::consts::LN_10;

/// One band's measurements in time order.
#[derive(Clone)]
pub(crate) struct Band {
    /// Time, value and error. The errors are all positive, or all NaN.
    pub points: Vec<[f64; 3]>,
    pub median: f64,
    pub brightness: Brightness,
    /// In ångströms.
    pub wavelength: Option<f64>,
}

impl Band {
    /// Exact repeats count once. An error that is missing or not positive becomes the band's median error.
    pub fn new(curve: &Curve<'_>, wavelength: Option<f64>) -> Self {
        let error =
            |row: usize| curve.error().map(|error| error[row]).filter(|error| error.is_finite() && *error > 0.0);
        let mut points = Vec::with_capacity(curve.len());
        points.extend(
            (0..curve.len())
                .map(|row| [curve.time()[row], curve.value()[row], error(row).unwrap_or(f64::NAN)])
                .filter(|[time, value, _]| time.is_finite() && value.is_finite()),
        );
        if !points.is_sorted_by(|a, b| a[0] < b[0]) {
            points.sort_unstable_by(in_time_order);
            points.dedup_by(|a, b| a[..2] == b[..2]);
        }
        if points.iter().any(|point| point[2].is_nan()) {
            let usual = median(points.iter().map(|point| point[2]).filter(|error| !error.is_nan()));
            points.iter_mut().filter(|point| point[2].is_nan()).for_each(|point| point[2] = usual);
        }
        let median = median(points.iter().map(|point| point[1]));
        Self { median, points, brightness: curve.brightness(), wavelength }
    }

    /// Sorts the bands by wavelength and points, so that rounding does not depend on the order in which they were
    /// given. Also gives the new index of each.
    pub fn in_fixed_order(bands: Vec<Self>) -> (Vec<Self>, Vec<usize>) {
        let mut numbered = Vec::from_iter(bands.into_iter().enumerate());
        numbered.sort_by(|(_, a), (_, b)| {
            let [first, second] = [a, b].map(|band| [band.wavelength.unwrap_or_default(), band.len() as f64]);
            let mut points = a.points.iter().zip(&b.points).map(|(a, b)| in_time_order(a, b));
            in_time_order(&first, &second).then_with(|| points.find(|order| order.is_ne()).unwrap_or(Ordering::Equal))
        });
        let mut places = vec![0; numbered.len()];
        numbered.iter().enumerate().for_each(|(place, (given, _))| places[*given] = place);
        (numbered.into_iter().map(|(_, band)| band).collect(), places)
    }

    pub fn len(&self) -> usize {
        self.points.len()
    }

    pub fn is_flux(&self) -> bool {
        self.brightness != Brightness::Magnitude
    }

    /// 1 if larger values are fainter, and -1 if they are brighter.
    pub fn sign(&self) -> f64 {
        if self.is_flux() { -1.0 } else { 1.0 }
    }

    /// Each point's distance from the median, positive when fainter.
    pub fn dimming(&self) -> impl ExactSizeIterator<Item = f64> {
        let sign = self.sign();
        self.points.iter().map(move |point| sign * (point[1] - self.median))
    }

    /// The size in magnitudes of a small change from the median.
    pub fn magnitudes_per_unit(&self) -> f64 {
        if self.is_flux() { MAGNITUDES_PER_RELATIVE_FLUX / self.median.abs() } else { 1.0 }
    }

    /// Whether the bands hold flux from which a reference was subtracted: a twentieth of it or more is not positive.
    pub fn is_difference_flux(bands: &[Self]) -> bool {
        let fluxes = || bands.iter().filter(|band| band.is_flux()).flat_map(|band| &band.points);
        let not_positive = fluxes().filter(|point| point[1] <= 0.0).count();
        not_positive > 0 && 20 * not_positive >= fluxes().count()
    }

    /// The means of the points that follow each other within `width` days.
    pub fn binned(&self, width: f64) -> Self {
        let points: Vec<_> = (runs(&self.points, |point| point[0], width))
            .map(|run| {
                let [mut time, mut value, mut total] = [0.0; 3];
                let [start, level, unit] = run[0];
                for point in run {
                    let weight = if unit.is_nan() { 1.0 } else { (unit / point[2]).powi(2).clamp(1e-6, 1e6) };
                    time += weight * (point[0] - start);
                    value += weight * (point[1] - level);
                    total += weight;
                }
                [start + time / total, level + value / total, unit / total.sqrt()]
            })
            .collect();
        Self { points, ..*self }
    }
}

/// Splits items in time order into runs that each last under `width`.
pub(crate) fn runs<T>(mut items: &[T], time: impl Fn(&T) -> f64, width: f64) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let start = time(items.first()?);
        let length = 1 + items[1..].iter().take_while(|item| time(item) - start < width).count();
        items.split_off(..length)
    })
}

pub(crate) fn in_time_order<const N: usize>(a: &[f64; N], b: &[f64; N]) -> Ordering {
    a.iter().zip(b).map(|(a, b)| a.total_cmp(b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}
