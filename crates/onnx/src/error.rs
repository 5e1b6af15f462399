//! What can go wrong, as callers see it and as the crate passes it around.

use std::fmt;
use std::path::{Path, PathBuf};

/// Why a model did not load or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file may be good ONNX, but it needs something that this executor lacks.
    #[error("{}: unsupported by this executor:{}", file.display(), missing.iter().map(|line| format!("\n  {line}")).collect::<String>())]
    #[non_exhaustive]
    Unsupported { file: PathBuf, missing: Vec<Missing> },
    /// The file or the inputs are wrong, or pass a limit.
    #[error("{}: invalid: {reason}", file.display())]
    #[non_exhaustive]
    Invalid { file: PathBuf, reason: String },
    /// A file could not be read or written.
    #[error("{}: {source}", file.display())]
    #[non_exhaustive]
    Io { file: PathBuf, source: std::io::Error },
    /// The device could not be opened, or failed.
    #[error("{}: the device failed: {reason}", file.display())]
    #[non_exhaustive]
    Device { file: PathBuf, reason: String },
}

/// One operator, attribute or data type that the executor lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    pub(crate) feature: String,
    pub(crate) places: Vec<String>,
}

impl Missing {
    /// What is lacking, such as `operator RoiAlign`.
    pub fn feature(&self) -> &str {
        &self.feature
    }

    /// Every node, input or initializer that needs it.
    pub fn places(&self) -> &[String] {
        &self.places
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        write!(out, "{}", self.feature)?;
        if !self.places.is_empty() {
            write!(out, ", at {}", self.places[..self.places.len().min(SHOWN)].join(", "))?;
        }
        if self.places.len() > SHOWN {
            write!(out, " and {} more", self.places.len() - SHOWN)?;
        }
        Ok(())
    }
}

/// An [`Error`] that does not know its file yet.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Invalid(String),
    Unsupported(Missing),
    Device(String),
    /// No failure: the planner cannot go on without the value described, so the node waits for run time.
    NeedsData(String),
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub fn unsupported(feature: impl Into<String>) -> Self {
        Self::Unsupported(Missing { feature: feature.into(), places: Vec::new() })
    }

    /// Says where it happened.
    pub fn at(self, place: &str) -> Self {
        match self {
            Self::Invalid(reason) => Self::Invalid(format!("{place}: {reason}")),
            Self::Device(reason) => Self::Device(format!("{place}: {reason}")),
            Self::Unsupported(Missing { feature, places }) if places.is_empty() => {
                Self::Unsupported(Missing { feature, places: vec![place.to_owned()] })
            }
            other => other,
        }
    }

    pub fn in_file(self, file: &Path) -> Error {
        let file = file.to_owned();
        match self {
            Self::Invalid(reason) => Error::Invalid { file, reason: lcembed_common::options::spelled(&reason) },
            Self::Device(reason) => Error::Device { file, reason },
            Self::Unsupported(missing) => Error::Unsupported { file, missing: vec![missing] },
            Self::NeedsData(what) => Error::Invalid { file, reason: format!("{what} must be a constant") },
        }
    }
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::Fault::Invalid(format!($($message)*)) };
}

/// Returns an invalid-model fault unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        match $condition {
            true => {}
            false => return Err($crate::error::invalid!($($message)*)),
        }
    };
}

pub(crate) use {ensure, invalid};
