//! Finding, checking and reading weights.

mod binding;
mod file;
mod hub;
mod safetensors_file;
#[cfg(feature = "testing")]
pub(crate) mod seeded;

use std::path::Path;

pub(crate) use binding::Binding;
pub(crate) use file::{Format, WeightsFile, format_of, hexadecimal, locate, sha256};
pub(crate) use hub::{from_hub, store};
pub(crate) use safetensors_file::SafetensorsFile;

use crate::{Error, Model};

/// A tensor that a graph declares. Matrices are `[outputs, inputs]`.
#[derive(Debug)]
pub(crate) struct Weight {
    pub name: &'static str,
    pub shape: &'static [usize],
}

pub(crate) trait WeightSource: Sync {
    /// The values in row-major order, as many as the shape says.
    fn read(&self, weight: &Weight) -> Result<Vec<f32>, Fault>;

    /// Reading in rising order of this is fastest.
    fn position(&self, _weight: &Weight) -> u64 {
        0
    }
}

/// The transpose of a matrix with `columns` columns.
pub(crate) fn transposed(values: &[f32], columns: usize) -> Vec<f32> {
    let mut turned = Vec::with_capacity(values.len());
    (0..columns).for_each(|column| turned.extend(values[column..].iter().step_by(columns)));
    turned
}

/// What is wrong with a weights file.
#[derive(Debug)]
pub(crate) enum Fault {
    Corrupt(String),
    Mismatch(String),
    Io(std::io::Error),
    Onnx(lcembed_onnx::Error),
}

impl Fault {
    pub fn into_error(self, path: &Path, model: Model) -> Error {
        let path = path.to_owned();
        match self {
            Self::Corrupt(cause) => Error::CorruptWeights { path, cause },
            Self::Mismatch(cause) => Error::WrongWeights { path, model, cause },
            Self::Io(cause) => Error::Io { action: "read", path, cause },
            Self::Onnx(lcembed_onnx::Error::Invalid { reason, .. }) => Error::CorruptWeights { path, cause: reason },
            Self::Onnx(lcembed_onnx::Error::Io { file, source, .. }) => Error::io("read", file)(source),
            Self::Onnx(other) => Error::runtime(other),
        }
    }
}
