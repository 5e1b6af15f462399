use std::fmt;
use std::ops::Range;

use crate::{Brightness, Conversion, Curve, CurveBuf, placeholder};

/// No survey lasts this many days, so times that span more are in another unit.
pub const MAX_SPAN_DAYS: f64 = 100_000.0;
/// From 1886 to 2132.
pub const PLAUSIBLE_MJD: Range<f64> = 10_000.0..100_000.0;

/// Why an observation is dropped.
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
    /// The value and the error are 0, at a time such as 0 or -99.
    Padding,
    /// The flux is a placeholder such as -999.
    SentinelFlux,
    /// The uncertainty is a placeholder such as -99 or 9.999.
    SentinelError,
    /// The time is a placeholder such as 0, and the other times are dates.
    SentinelTime,
    /// The time is centuries from nearly all the others.
    StrayTime,
}

impl DropReason {
    const ALL: [Self; 9] = [
        Self::Missing,
        Self::Sentinel,
        Self::NonPositiveFlux,
        Self::BadError,
        Self::Padding,
        Self::SentinelFlux,
        Self::SentinelError,
        Self::SentinelTime,
        Self::StrayTime,
    ];

    /// The words used in summaries.
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing time or value",
            Self::Sentinel => "sentinel magnitude",
            Self::NonPositiveFlux => "non-positive flux",
            Self::BadError => "missing or non-positive error",
            Self::Padding => "padding",
            Self::SentinelFlux => "sentinel flux",
            Self::SentinelError => "sentinel error",
            Self::SentinelTime => "sentinel time",
            Self::StrayTime => "stray time",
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

/// The rules that turn a raw curve into a model's input: drop bad observations, convert, sort by time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cleaning {
    is_flux: bool,
    sentinel: f64,
    conversion: Conversion,
    needs_errors: bool,
    error_scale: f64,
}

impl Cleaning {
    /// Magnitudes at least this far from zero are placeholders. Real files hold 99.733 to 100.011, so no single
    /// value can be tested for.
    pub const DEFAULT_SENTINEL: f64 = 90.0;

    /// Rules for values of the kind `from`, wanted as `to`; `None` if that takes a zero point that is not known.
    /// The `sentinel` threshold is never applied to flux.
    pub fn new(from: Brightness, to: Brightness, sentinel: f64) -> Option<Self> {
        let (is_flux, conversion) = (from != Brightness::Magnitude, Conversion::between(from, to)?);
        Some(Self { is_flux, sentinel, conversion, needs_errors: false, error_scale: 1.0 })
    }

    /// Also drops observations without a positive uncertainty.
    pub fn needing_errors(self, needs_errors: bool) -> Self {
        Self { needs_errors, ..self }
    }

    /// For errors that were multiplied by `error_scale` after reading. Placeholders are known by their digits.
    pub fn with_error_scale(self, error_scale: f64) -> Self {
        Self { error_scale, ..self }
    }

    /// Why this observation is dropped, if it is. A null is NaN, and `error` is `None` if the curve has no errors.
    #[inline]
    pub fn reject(&self, time: f64, value: f64, error: Option<f64>) -> Option<DropReason> {
        self.reject_unusable(time, value, error.unwrap_or(f64::NAN)).or_else(|| match error {
            Some(error) if placeholder::is_usual_error(error) => None,
            _ if self.is_flux => placeholder::of_flux(time, value, error.map(|error| error / self.error_scale)),
            // An error of 99 mmag is real.
            Some(error) if self.error_scale != 1.0 && error > 0.0 => None,
            _ => placeholder::of_magnitude(time, value, error? / self.error_scale, self.sentinel),
        })
    }

    /// Whether [`reject`](Self::reject) keeps every observation whose numbers lie between these extremes.
    pub fn keeps_all_between(&self, times: [f64; 2], values: [f64; 2], errors: Option<[f64; 2]>) -> bool {
        let has_no_placeholder =
            errors.map_or(!self.is_flux, |errors| errors.into_iter().all(placeholder::is_usual_error));
        let errors = errors.unwrap_or([f64::NAN; 2]);
        has_no_placeholder && (0..2).all(|end| self.reject_unusable(times[end], values[end], errors[end]).is_none())
    }

    /// The rules that still apply after a conversion. For each number, they accept one interval.
    pub fn reject_unusable(&self, time: f64, value: f64, error: f64) -> Option<DropReason> {
        if !time.is_finite() || !value.is_finite() {
            Some(DropReason::Missing)
        } else if !self.is_flux && value.abs() >= self.sentinel {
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
            match self.reject(curve.time[row], curve.value[row], curve.error.map(|error| error[row])) {
                Some(reason) => dropped.0[reason as usize] += 1,
                None => kept.push(row),
            }
        }
        let bad_times = placeholder::bad_times(kept.iter().map(|&row| (row, curve.time[row], curve.time[row])));
        bad_times.iter().for_each(|&(_, reason)| dropped.0[reason as usize] += 1);
        kept.retain(|row| bad_times.binary_search_by_key(row, |&(bad, _)| bad).is_err());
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
