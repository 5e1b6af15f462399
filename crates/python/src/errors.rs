//! Which Python exception each failure becomes.

use std::io;

use pyo3::exceptions::{PyNotImplementedError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// Messages name the command's flags, which Python callers know as keywords.
fn message(error: &dyn ToString) -> String {
    let text = error.to_string();
    let reworded = |py: Python<'_>| py.import("lcembed._messages")?.call_method1("reword", (&text,))?.extract();
    Python::attach(reworded).unwrap_or(text)
}

pub fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(message(&error))
}

/// The subclass of `OSError` for this kind.
fn of_kind(kind: io::ErrorKind, error: &dyn ToString) -> PyErr {
    io::Error::new(kind, message(error)).into()
}

pub fn model(error: lcembed::Error) -> PyErr {
    use lcembed::Error;
    match &error {
        Error::Io { cause, .. } => of_kind(cause.kind(), &error),
        Error::NotCached { .. } | Error::Download { .. } | Error::Checksum { .. } => {
            PyOSError::new_err(message(&error))
        }
        Error::Runtime(_) => PyRuntimeError::new_err(message(&error)),
        _ => invalid(error),
    }
}

pub fn catalog(error: lcembed_catalog::Error) -> PyErr {
    use lcembed_catalog::Error;
    match &error {
        Error::Output { source, .. } | Error::Spill(source) => of_kind(source.kind(), &error),
        _ => invalid(error),
    }
}

pub fn job(error: lcembed_pipeline::Error) -> PyErr {
    use lcembed_pipeline::Error;
    match error {
        Error::Catalog(error) => catalog(error),
        Error::Model(error) => model(error),
        Error::Threads(_) => PyRuntimeError::new_err(message(&error)),
        _ => invalid(error),
    }
}

pub fn onnx(error: lcembed_onnx::Error) -> PyErr {
    use lcembed_onnx::Error;
    match &error {
        Error::Unsupported { .. } => PyNotImplementedError::new_err(message(&error)),
        Error::Io { source, .. } => of_kind(source.kind(), &error),
        Error::Device { .. } => PyRuntimeError::new_err(message(&error)),
        _ => invalid(error),
    }
}
