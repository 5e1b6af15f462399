//! Python's keywords as the job's options.

use lcembed_pipeline::JobSpec;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::{Map, Value};

use crate::errors;

/// A keyword's value, as `lcembed._options.encode` gives it.
#[derive(FromPyObject)]
enum Encoded {
    Switch(bool),
    Text(String),
    List(Vec<String>),
}

pub fn parse(keywords: &Bound<'_, PyDict>) -> PyResult<JobSpec> {
    let mut map = Map::new();
    for (name, value) in keywords {
        let value = match value.extract()? {
            Encoded::Switch(is_on) => Value::from(is_on),
            Encoded::Text(text) => Value::from(text),
            Encoded::List(texts) => Value::from(texts),
        };
        map.insert(name.extract()?, value);
    }
    JobSpec::from_keywords(map).map_err(errors::job)
}

/// The name of every option of the job.
#[pyfunction]
pub fn keywords() -> Vec<String> {
    JobSpec::keywords()
}
