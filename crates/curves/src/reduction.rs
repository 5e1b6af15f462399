use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::SplitMix64;

/// How a curve longer than the model's window is cut down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The first observations.
    Beginning,
    /// The last observations.
    End,
    /// The observations around the middle one, by index.
    Middle,
    /// A uniform draw without replacement, in time order.
    RandomSubsample,
    /// Consecutive windows that cover the curve. Their embeddings are averaged with equal weights.
    NonOverlappingWindows,
    /// The same windows, each weighted by its number of observations, so that every observation counts equally.
    WeightedWindows,
}

/// A name that is no [`Reduction`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "unknown reduction `{0}`; use weighted-windows, non-overlapping-windows, beginning, end, middle or random-subsample"
)]
pub struct UnknownReduction(String);

/// The observations of one window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Window {
    /// Consecutive observations.
    Run(Range<usize>),
    /// Chosen observations, in ascending order.
    Picks(Vec<usize>),
}

impl Window {
    /// The windows of at most `limit` out of `count` observations. There is always at least one.
    pub fn cut(reduction: Reduction, count: usize, limit: usize, random: &mut SplitMix64) -> Vec<Self> {
        if count <= limit {
            return vec![Self::Run(0..count)];
        }
        let from = |start: usize| Self::Run(start..count.min(start + limit));
        match reduction {
            Reduction::Beginning => vec![from(0)],
            Reduction::End => vec![from(count - limit)],
            Reduction::Middle => vec![from((count / 2 - limit / 2).min(count - limit))],
            Reduction::RandomSubsample => vec![Self::Picks(draw(count, limit, random))],
            Reduction::NonOverlappingWindows | Reduction::WeightedWindows => {
                (0..count).step_by(limit).map(from).collect()
            }
        }
    }

    /// The number of observations.
    pub fn count(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Picks(picks) => picks.len(),
        }
    }

    /// The window's entries of `array`.
    pub fn select<T: Copy>(&self, array: &[T]) -> Vec<T> {
        match self {
            Self::Run(run) => array[run.clone()].to_vec(),
            Self::Picks(picks) => picks.iter().map(|&index| array[index]).collect(),
        }
    }
}

impl Reduction {
    const ALL: [Self; 6] = [
        Self::Beginning,
        Self::End,
        Self::Middle,
        Self::RandomSubsample,
        Self::NonOverlappingWindows,
        Self::WeightedWindows,
    ];

    /// Whether it covers the whole curve with windows and averages their embeddings.
    pub fn averages_windows(self) -> bool {
        matches!(self, Self::NonOverlappingWindows | Self::WeightedWindows)
    }

    /// The name used on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Beginning => "beginning",
            Self::End => "end",
            Self::Middle => "middle",
            Self::RandomSubsample => "random-subsample",
            Self::NonOverlappingWindows => "non-overlapping-windows",
            Self::WeightedWindows => "weighted-windows",
        }
    }
}

/// Selection sampling (Knuth's algorithm S), which gives the indices in order.
fn draw(count: usize, wanted: usize, random: &mut SplitMix64) -> Vec<usize> {
    let mut picks = Vec::with_capacity(wanted);
    for index in 0..count {
        if random.below(count - index) < wanted - picks.len() {
            picks.push(index);
        }
    }
    picks
}

impl FromStr for Reduction {
    type Err = UnknownReduction;

    /// Case is ignored, and `_` equals `-`.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let plain = name.trim().to_ascii_lowercase().replace('_', "-");
        Self::ALL.into_iter().find(|known| known.name() == plain).ok_or_else(|| UnknownReduction(name.to_owned()))
    }
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
