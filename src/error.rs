use std::path::PathBuf;

use lcembed_backend::gpu::GpuError;
use lcembed_common::options::spelled;

use crate::{DeviceError, Model, ShapeError};

/// Why a model could not be loaded or run. A curve that merely cannot be embedded gets a [`Status`](crate::Status).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages explain the fields.
pub enum Error {
    /// The name is no model.
    #[error("unknown model `{0}`; use one of {names}", names = crate::error::listed(Model::all()))]
    UnknownModel(String),
    /// An option is unknown, or does not suit the model.
    #[error("{0}")]
    InvalidOption(String),
    /// Arrays do not fit together.
    #[error(transparent)]
    Shape(#[from] ShapeError),
    /// A curve lacks something that the model needs. `index` counts within the batch.
    #[error("curve {index}: {problem}")]
    #[non_exhaustive]
    UnsuitableCurve { index: usize, problem: String },
    /// The device cannot be used.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The weights are not in the cache, and `HF_HUB_OFFLINE` forbids a download.
    #[error(
        "{file} is not in the cache {} and HF_HUB_OFFLINE is set; run `lcembed fetch {model}` where there is a network, \
         with this cache, or name a file with {}",
        cache.display(),
        spelled("‹weights›")
    )]
    #[non_exhaustive]
    NotCached { model: Model, file: String, cache: PathBuf },
    /// The download failed.
    #[error(
        "cannot download {file} into the cache {}: {cause}; check the connection, HF_ENDPOINT and any proxy, or run \
         `lcembed fetch {model}` where there is a network, or name a file with {}",
        cache.display(),
        spelled("‹weights›")
    )]
    #[non_exhaustive]
    Download { model: Model, file: String, cache: PathBuf, cause: String },
    /// The weights are not the published ones.
    #[error(
        "{file} has the SHA-256 {found} instead of {expected}; run `lcembed fetch {model}` with a writable cache and a \
         sound mirror (HF_ENDPOINT), or name a file with {}",
        spelled("‹weights›")
    )]
    #[non_exhaustive]
    Checksum { model: Model, file: String, expected: String, found: String },
    /// The file is damaged, or is no weights file.
    #[error("{}: {cause}; download or copy it again", path.display())]
    #[non_exhaustive]
    CorruptWeights { path: PathBuf, cause: String },
    /// The file holds another model.
    #[error("{} does not hold {model}: {cause}; name the right model, or its own file", path.display())]
    #[non_exhaustive]
    WrongWeights { path: PathBuf, model: Model, cause: String },
    /// The file is larger than allowed.
    #[error("{} has {bytes} bytes, over the limit of {limit}; raise the limit if that is intended", path.display())]
    #[non_exhaustive]
    WeightsTooLarge { path: PathBuf, bytes: u64, limit: u64 },
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, cause: std::io::Error },
    /// The flag given to [`Embedder::cancelled_by`](crate::Embedder::cancelled_by) was set.
    #[error("cancelled")]
    Cancelled,
    /// Not even one curve fits in the GPU's free memory.
    #[error("{}", GpuError::OutOfMemory)]
    GpuOutOfMemory,
    /// Threads could not be started, or the model failed while it ran.
    #[error("{0}")]
    Runtime(String),
}

impl Error {
    /// For `map_err`.
    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }

    pub(crate) fn gpu(error: GpuError) -> Self {
        if error == GpuError::OutOfMemory { Self::GpuOutOfMemory } else { Self::runtime(error) }
    }

    pub(crate) fn runtime(cause: impl ToString) -> Self {
        Self::Runtime(cause.to_string())
    }
}

pub(crate) fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
