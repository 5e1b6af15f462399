use std::fmt;
use std::ops::Range;

use crate::{Brightness, Conversion, Curve, CurveBuf};

/// No survey lasts this many days, so times that span more are in another unit.
pub const MAX_SPAN_DAYS: f64 = 100_000.0;
/// From 1886 to 2132.
pub const PLAUSIBLE_MJD: Range<f64> = 10_000.0..100_000.0;

/// Why an observation is no measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DropReason {
    /// The time or the value is NaN or infinite.
    Missing,
    /// The magnitude is a placeholder such as 99.99.
    Sentinel,
    /// The flux has no magnitude.
    NonPositiveFlux,
    /// The model needs an uncertainty, and this one is not a positive number.
    BadError,
}

impl DropReason {
    const ALL: [Self; 4] = [Self::Missing, Self::Sentinel, Self::NonPositiveFlux, Self::BadError];

    /// The words used in summaries.
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing time or value",
            Self::Sentinel => "sentinel magnitude",
            Self::NonPositiveFlux => "non-positive flux",
            Self::BadError => "missing or non-positive error",
        }
    }
}

impl fmt::Display for DropReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Counts of dropped observations, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped([usize; DropReason::ALL.len()]);

impl Dropped {
    /// The count over all reasons.
    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }

    /// Each reason that dropped something, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (DropReason, usize)> + use<> {
        DropReason::ALL.into_iter().zip(self.0).filter(|&(_, count)| count > 0)
    }
}

/// The rules that turn a raw curve into a model's input: drop what is no measurement, convert, sort by time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cleaning {
    sentinel: f64,
    conversion: Conversion,
    needs_errors: bool,
}

impl Cleaning {
    /// Magnitudes at least this far from zero are placeholders. Real files hold 99.733 to 100.011, so no single
    /// value can be tested for.
    pub const DEFAULT_SENTINEL: f64 = 90.0;

    /// Rules for values of the kind `from`, wanted as `to`; `None` if that takes a zero point that is not known.
    /// The `sentinel` threshold is never applied to flux.
    pub fn new(from: Brightness, to: Brightness, sentinel: f64) -> Option<Self> {
        let sentinel = if from == Brightness::Magnitude { sentinel } else { f64::INFINITY };
        Some(Self { sentinel, conversion: Conversion::between(from, to)?, needs_errors: false })
    }

    /// Also drops observations without a positive uncertainty.
    pub fn needing_errors(self, needs_errors: bool) -> Self {
        Self { needs_errors, ..self }
    }

    /// Why this observation is dropped, if it is. Pass NaN for a null or absent entry.
    pub fn reject(&self, time: f64, value: f64, error: f64) -> Option<DropReason> {
        if !time.is_finite() || !value.is_finite() {
            Some(DropReason::Missing)
        } else if value.abs() >= self.sentinel {
            Some(DropReason::Sentinel)
        } else if value <= 0.0 && matches!(self.conversion, Conversion::ToMagnitude { .. }) {
            Some(DropReason::NonPositiveFlux)
        } else if self.needs_errors && !(error.is_finite() && error > 0.0) {
            Some(DropReason::BadError)
        } else {
            None
        }
    }

    /// The kept observations, converted and in time order. Equal times keep their order.
    pub fn clean(&self, curve: Curve<'_>) -> (CurveBuf, Dropped) {
        let mut dropped = Dropped::default();
        let mut kept = Vec::with_capacity(curve.len());
        for row in 0..curve.len() {
            match self.reject(curve.time[row], curve.value[row], error_at(curve, row)) {
                Some(reason) => dropped.0[reason as usize] += 1,
                None => kept.push(row),
            }
        }
        (in_time_order(curve, kept, self.conversion), dropped)
    }

    /// As [`clean`](Self::clean), for a curve whose observations have all passed [`reject`](Self::reject) already.
    pub fn convert_and_sort(&self, curve: Curve<'_>) -> CurveBuf {
        in_time_order(curve, (0..curve.len()).collect(), self.conversion)
    }
}

impl CurveBuf {
    /// A copy of `curve` in time order. Equal times keep their order.
    pub fn sorted(curve: Curve<'_>) -> Self {
        in_time_order(curve, (0..curve.len()).collect(), Conversion::Scale(1.0))
    }
}

fn error_at(curve: Curve<'_>, row: usize) -> f64 {
    curve.error.map_or(f64::NAN, |error| error[row])
}

fn in_time_order(curve: Curve<'_>, mut rows: Vec<usize>, conversion: Conversion) -> CurveBuf {
    // Adding zero turns -0.0 into 0.0, which `total_cmp` would tell apart.
    rows.sort_by(|&a, &b| (curve.time[a] + 0.0).total_cmp(&(curve.time[b] + 0.0)));
    let converted = rows.iter().map(|&row| conversion.apply(curve.value[row], error_at(curve, row)));
    CurveBuf {
        time: rows.iter().map(|&row| curve.time[row]).collect(),
        value: converted.clone().map(|(value, _)| value).collect(),
        error: curve.error.map(|_| converted.map(|(_, error)| error).collect()).unwrap_or_default(),
        band: curve.band.map(|band| rows.iter().map(|&row| band[row]).collect()).unwrap_or_default(),
    }
}
