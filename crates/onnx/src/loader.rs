//! A checked ONNX file, for callers that read its graph and weights themselves.

use std::path::Path;

use crate::error::Error;
pub use crate::format::{Model, Stored, proto};

/// Opens a model whose file, and whose weights, take at most `max_bytes`.
pub fn open(path: impl AsRef<Path>, max_bytes: u64) -> Result<Model, Error> {
    let path = path.as_ref();
    let bytes = lcembed_backend::map_file(path).map_err(|source| Error::Io { file: path.to_owned(), source })?;
    Model::parse(bytes, Some(path), max_bytes).map_err(|fault| fault.in_file(path))
}

/// Opens a model that is in memory, and so has no external data. `name` is what an error calls it.
pub fn from_bytes(name: &Path, bytes: Vec<u8>) -> Result<Model, Error> {
    Model::parse(bytes.into(), None, u64::MAX).map_err(|fault| fault.in_file(name))
}
