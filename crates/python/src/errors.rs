//! Which Python exception each failure becomes.

use std::io;

use lcembed_pipeline::ErrorKind;
use pyo3::exceptions::{PyNotImplementedError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pub fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn of_kind(kind: ErrorKind, message: String) -> PyErr {
    match kind {
        ErrorKind::Io(kind) => io::Error::new(kind, message).into(),
        ErrorKind::Download => PyOSError::new_err(message),
        ErrorKind::Runtime => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

pub fn job(error: impl Into<lcembed_pipeline::Error>) -> PyErr {
    let error = error.into();
    of_kind(error.kind(), error.to_string())
}

/// From a model's class, which has no keyword for its weights.
pub fn model(error: lcembed::Error) -> PyErr {
    let error = lcembed_pipeline::Error::from(error);
    of_kind(error.kind(), error.to_string().replace("with `weights`", "with from_file()"))
}

pub fn onnx(error: lcembed_onnx::Error) -> PyErr {
    use lcembed_onnx::Error;
    match &error {
        Error::Unsupported { .. } => PyNotImplementedError::new_err(error.to_string()),
        Error::Io { source, .. } => of_kind(ErrorKind::Io(source.kind()), error.to_string()),
        Error::Device { .. } => of_kind(ErrorKind::Runtime, error.to_string()),
        _ => invalid(error),
    }
}
