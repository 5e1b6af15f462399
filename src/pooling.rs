use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::error::listed;

/// How a window's tokens become its embedding. [`Model::poolings`](crate::Model::poolings) lists those of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pooling {
    /// The mean over the tokens that stand for observations.
    Mean,
    /// The largest value of each channel over those tokens.
    Max,
    /// The model's class token.
    Token,
    /// The last observation's token.
    Last,
    /// No pooling: one row per token.
    Sequence,
}

impl Pooling {
    const ALL: [Self; 5] = [Self::Mean, Self::Max, Self::Token, Self::Last, Self::Sequence];

    /// The name used on the command line, which is also that of the published file's output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::Max => "max",
            Self::Token => "token",
            Self::Last => "last",
            Self::Sequence => "sequence",
        }
    }
}

impl FromStr for Pooling {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|pooling| pooling.name().eq_ignore_ascii_case(name.trim()));
        known.ok_or_else(|| Error::InvalidOption(format!("unknown pooling `{name}`; use one of {}", listed(Self::ALL))))
    }
}

impl fmt::Display for Pooling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
