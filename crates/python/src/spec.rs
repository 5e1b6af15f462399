//! Python's keywords as the job's options.

use std::path::PathBuf;

use lcembed_curves::options::OptionName;
use lcembed_pipeline::{Error, JobSpec};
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
    let (mut map, mut weights) = (Map::new(), None);
    for (name, value) in keywords {
        // A path need not be UTF-8, so JSON cannot carry it.
        if name.eq("weights")?
            && let Ok(path) = value.extract::<PathBuf>()
        {
            weights = Some(path);
            continue;
        }
        let value = match value.extract()? {
            Encoded::Switch(is_on) => Value::from(is_on),
            Encoded::Text(text) => Value::from(text),
            Encoded::List(texts) => Value::from(texts),
        };
        map.insert(name.extract()?, value);
    }
    let mut spec = JobSpec::from_keywords(map.clone()).map_err(|error| match &error {
        // A traceback shows the call, but not the value of a variable in it.
        Error::InvalidOption { name, problem } if let Some(Value::String(text)) = map.get(name) => {
            errors::invalid(format!("invalid value {text} for {}: {problem}", OptionName(name)))
        }
        _ => errors::job(error),
    })?;
    spec.model.weights = weights;
    Ok(spec)
}

/// The name of every option of the job.
#[pyfunction]
pub fn keywords() -> Vec<String> {
    JobSpec::keywords()
}
