//! Python's keywords as the job's options.

use std::path::PathBuf;

use lcembed_pipeline::Options;
use lcembed_pipeline::front_end::JobSpec;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString};

/// `keywords` are as `lcembed._options.encode` gives them.
pub fn parse(keywords: &Bound<'_, PyDict>) -> PyResult<Options> {
    keywords.iter().try_fold(Options::default(), |options, (name, value)| {
        let name: String = name.extract()?;
        Ok(if value.is_instance_of::<PyString>() {
            // As a path, since the name of a file need not be UTF-8.
            options.set_path(&name, value.extract::<PathBuf>()?)
        } else if value.is_instance_of::<PyBool>() {
            options.set(&name, value.is_truthy()?)
        } else {
            options.set_all(&name, value.extract::<Vec<String>>()?)
        })
    })
}

/// The name of every option of the job.
#[pyfunction]
pub fn keywords() -> Vec<String> {
    JobSpec::keywords()
}
