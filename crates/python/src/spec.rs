//! Python's keywords as the job's options.

use std::path::PathBuf;

use lcembed_pipeline::Options;
use lcembed_pipeline::front_end::JobSpec;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// A keyword's value, as `lcembed._options.encode` gives it.
#[derive(FromPyObject)]
enum Encoded {
    Switch(bool),
    /// As a path, since the name of a file need not be UTF-8.
    Text(PathBuf),
    List(Vec<String>),
}

pub fn parse(keywords: &Bound<'_, PyDict>) -> PyResult<Options> {
    keywords.iter().try_fold(Options::default(), |options, (name, value)| {
        let name: String = name.extract()?;
        Ok(match value.extract()? {
            Encoded::Switch(is_on) => options.set(&name, is_on),
            Encoded::Text(text) => options.set_path(&name, text),
            Encoded::List(texts) => options.set_all(&name, texts),
        })
    })
}

/// The name of every option of the job.
#[pyfunction]
pub fn keywords() -> Vec<String> {
    JobSpec::keywords()
}
