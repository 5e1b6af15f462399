//! The catalogue job.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use lcembed::raw;
use lcembed_backend::Threads;
use lcembed_pipeline::{Output, Summary};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::classifier::Classifier;
use crate::engine::Engine;
use crate::source::Source;
use crate::table::Table;
use crate::{errors, logging, spec, waiting};

#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Job {
    pub job: lcembed_pipeline::Job,
    /// Those of its loaded model, if the job asks for as many. A small job runs on them.
    threads: Option<Arc<Threads>>,
}

#[pymethods]
impl Job {
    #[new]
    fn new(keywords: &Bound<'_, PyDict>, engine: Option<&Engine>, join: Option<&Table>) -> PyResult<Self> {
        logging::start();
        let mut job = lcembed_pipeline::Job::new(spec::parse(keywords)?).map_err(errors::job)?;
        if let Some(engine) = engine {
            job = job.with_embedder(engine.0.clone());
        }
        if let Some(table) = join {
            job = job.joining(table.as_catalog("the table to join"));
        }
        let asked = keywords.get_item("threads")?.and_then(|count| count.to_string().parse().ok());
        let threads = engine.map(|engine| raw::threads(&engine.0)).filter(|threads| threads.asked() == asked);
        Ok(Self { job, threads })
    }

    fn classifying(&self, classifier: &Classifier) -> Self {
        Self { job: self.job.clone().classifying(classifier.0.clone()), threads: self.threads.clone() }
    }

    /// The positions of the columns that the job would read from such a table.
    fn needed_columns(&self, py: Python<'_>, table: &Table) -> PyResult<Vec<usize>> {
        py.detach(|| self.job.needed_columns(table.schema())).map_err(errors::job)
    }

    /// Returns the rows, unless they go to `output`, and the summary.
    fn run<'py>(
        &self,
        py: Python<'py>,
        source: &Source,
        output: Option<PathBuf>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Option<Table>, Bound<'py, PyDict>)> {
        let output = output.map_or(Ok(Output::Memory), Output::from_path).map_err(errors::job)?;
        let (job, curves) = (self.job.clone(), source.curves.clone());
        let work = move |control| job.controlled_by(control).run(&curves, &output);
        delivered(py, waiting::wait_on(py, self.threads.as_deref().filter(|_| source.is_small), progress, work)?)
    }
}

/// The rows of a job that kept them in memory, and its summary.
pub fn delivered(
    py: Python<'_>,
    outcome: Result<Summary, lcembed_pipeline::Error>,
) -> PyResult<(Option<Table>, Bound<'_, PyDict>)> {
    match outcome {
        Ok(summary) => {
            let described = describe(py, &summary, None)?;
            Ok(((!summary.batches.is_empty()).then_some(Table(summary.batches)), described))
        }
        Err(error) => match error.summary() {
            Some(summary) => Ok((None, describe(py, summary, Some(error.to_string()))?)),
            None => Err(errors::job(error)),
        },
    }
}

/// `failure` says which parts of a folder could not be written.
fn describe<'py>(py: Python<'py>, summary: &Summary, failure: Option<String>) -> PyResult<Bound<'py, PyDict>> {
    let statuses = BTreeMap::from_iter(summary.statuses.iter().map(|(status, count)| (status.name(), count)));
    let described = PyDict::new(py);
    described.set_item("statuses", statuses)?;
    described.set_item("dropped", summary.dropped())?;
    described.set_item("other_bands", summary.other_bands())?;
    described.set_item("cut", summary.cut)?;
    described.set_item("thin_windows", summary.thin_windows)?;
    described.set_item("no_period", summary.no_period.values().sum::<u64>())?;
    described.set_item("not_joined", summary.not_joined)?;
    described.set_item("classes", &summary.classes)?;
    described.set_item("unclassified", &summary.unclassified)?;
    described.set_item("id_column", summary.id_column())?;
    described.set_item("time_column", summary.time_column())?;
    described.set_item("lines", summary.lines())?;
    described.set_item("warnings", summary.warnings())?;
    described.set_item("failure", failure)?;
    Ok(described)
}

/// Removes the temporary files of every job that is still running.
#[pyfunction]
pub fn remove_pending_files() {
    lcembed_common::atomic::remove_pending_files();
}
