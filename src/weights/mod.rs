//! Finding, checking and reading weights.

mod cache;
mod download;
mod file;
mod safetensors_file;
mod seeded;

use std::path::Path;

pub(crate) use cache::from_hub;
pub(crate) use file::{Format, WeightsFile, locate};
pub(crate) use safetensors_file::SafetensorsFile;
pub(crate) use seeded::Seeded;
pub use seeded::seeded_values;

use crate::{Error, Model};

/// A tensor that a graph declares. Matrices are `[outputs, inputs]`.
#[derive(Debug)]
pub(crate) struct Weight {
    pub name: &'static str,
    pub shape: &'static [usize],
}

pub(crate) trait Source: Sync {
    /// The values in row-major order, as many as the shape says.
    fn read(&self, weight: &Weight) -> Result<Vec<f32>, Fault>;
}

/// What is wrong with a weights file.
#[derive(Debug)]
pub(crate) enum Fault {
    Corrupt(String),
    Mismatch(String),
    Io(std::io::Error),
}

impl Fault {
    pub fn into_error(self, path: &Path, model: Model) -> Error {
        let path = path.to_owned();
        match self {
            Self::Corrupt(cause) => Error::CorruptWeights { path, cause },
            Self::Mismatch(cause) => Error::WrongWeights { path, model, cause },
            Self::Io(cause) => Error::Io { action: "read", path, cause },
        }
    }
}
