//! The range of a period search, and the reasons why it can come back empty.

use std::fmt;

use lcembed_kernels::HARMONICS;

/// 25 cycles a day, which takes in most δ Scuti stars.
pub(crate) const DEFAULT_MIN_PERIOD: f64 = 0.04;
/// One more than the terms of the largest fit.
pub(crate) const MIN_POINTS: usize = 2 + 2 * HARMONICS;

/// The periods to search, in days.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PeriodRange {
    /// By default 0.04, or two steps of an evenly sampled curve, but no less than four minutes.
    pub min: Option<f64>,
    /// By default half the time that the object's points span.
    pub max: Option<f64>,
}

/// Why an object has no period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum NoPeriod {
    /// The column of periods holds no positive number for it.
    NotGiven,
    /// It has under ten points in bands that vary.
    TooFewPoints,
    /// Its points span too short a time for any period in the range.
    TooShort,
    /// The range and its span call for over 2²⁴ trial frequencies.
    TooManyFrequencies,
    /// No peak stands out from noise.
    NoPeak,
    /// Red noise or a trend explains it better than any cycle.
    Trend,
    /// One event explains it better than any cycle.
    Transient,
    /// Its only cycle is the day, the month or the year, and is no larger than a survey's systematic errors.
    Systematic,
}

impl NoPeriod {
    /// The words used in summaries.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotGiven => "none given",
            Self::TooFewPoints => "under 10 points that vary",
            Self::TooShort => "too short a span for the range",
            Self::TooManyFrequencies => "span over 4 million times the shortest period",
            Self::NoPeak => "no peak above the noise",
            Self::Trend => "red noise or a trend",
            Self::Transient => "one event",
            Self::Systematic => "only the daily, lunar or yearly cycle of the sampling",
        }
    }
}

impl fmt::Display for NoPeriod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
