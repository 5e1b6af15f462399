//! Which Python exception each failure becomes.

use std::io;

use pyo3::exceptions::{PyNotImplementedError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::spelling::{as_keywords, as_model_keywords};

fn message(error: &dyn ToString) -> String {
    as_keywords(&error.to_string())
}

pub fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(message(&error))
}

/// The subclass of `OSError` for this kind.
fn of_kind(kind: io::ErrorKind, message: String) -> PyErr {
    io::Error::new(kind, message).into()
}

/// From a model's class.
pub fn model(error: lcembed::Error) -> PyErr {
    of_model(&error, as_model_keywords(&error.to_string()))
}

fn of_model(error: &lcembed::Error, message: String) -> PyErr {
    use lcembed::Error;
    match error {
        Error::Io { cause, .. } => of_kind(cause.kind(), message),
        Error::NotCached { .. } | Error::Download { .. } | Error::Checksum { .. } => PyOSError::new_err(message),
        Error::Runtime(_) => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

pub fn catalog(error: lcembed_catalog::Error) -> PyErr {
    match &error {
        lcembed_catalog::Error::Spill(source) => of_kind(source.kind(), message(&error)),
        _ => invalid(error),
    }
}

pub fn table(error: lcembed_table::Error) -> PyErr {
    use lcembed_table::Error;
    match &error {
        Error::Read { source, .. } | Error::Write { source, .. } => of_kind(source.kind(), message(&error)),
        _ => invalid(error),
    }
}

pub fn job(error: lcembed_pipeline::Error) -> PyErr {
    use lcembed_pipeline::Error;
    match error {
        Error::Catalog(error) => catalog(error),
        Error::Table(error) => table(error),
        Error::Model(error) => of_model(&error, message(&error)),
        Error::Threads(_) => PyRuntimeError::new_err(message(&error)),
        _ => invalid(error),
    }
}

pub fn onnx(error: lcembed_onnx::Error) -> PyErr {
    use lcembed_onnx::Error;
    match &error {
        Error::Unsupported { .. } => PyNotImplementedError::new_err(message(&error)),
        Error::Io { source, .. } => of_kind(source.kind(), message(&error)),
        Error::Device { .. } => PyRuntimeError::new_err(message(&error)),
        _ => invalid(error),
    }
}
