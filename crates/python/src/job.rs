//! The catalogue job.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lcembed_catalog::Catalog;
use lcembed_pipeline::{Error, Output, Progress, Summary};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::engine::Engine;
use crate::source::Source;
use crate::spelling::as_keywords;
use crate::table::Table;
use crate::{errors, logging, spec, waiting};

/// A job that is ready to run once.
#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Job {
    job: lcembed_pipeline::Job,
    cancel: Arc<AtomicBool>,
}

#[pymethods]
impl Job {
    #[new]
    fn new(keywords: &Bound<'_, PyDict>, engine: Option<&Engine>, join: Option<&Table>) -> PyResult<Self> {
        logging::start();
        let cancel = Arc::new(AtomicBool::new(false));
        let mut job = lcembed_pipeline::Job::new(spec::parse(keywords)?).cancelled_by(cancel.clone());
        if let Some(engine) = engine {
            job = job.with_embedder(engine.0.clone());
        }
        if let Some(table) = join {
            job = job.joining(table.input("the table to join"));
        }
        Ok(Self { job, cancel })
    }

    /// The positions of the columns that the job would read from such a table.
    fn needed_columns(&self, py: Python<'_>, table: &Table) -> PyResult<Vec<usize>> {
        py.detach(|| self.job.needed_columns(table.schema())).map_err(errors::job)
    }

    fn embed_source<'py>(
        &self,
        py: Python<'py>,
        source: &Source,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Table, Bound<'py, PyDict>)> {
        let input = source.0.clone();
        let mut summary = self.run(py, move || Ok(input.into()), Output::Memory, progress)?;
        Ok((Table(std::mem::take(&mut summary.batches)), describe(py, &summary)?))
    }

    fn embed_files<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<OsString>,
        output: PathBuf,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Option<Table>, Bound<'py, PyDict>)> {
        let output = Output::from_path(&output).map_err(errors::job)?;
        let cancel = self.cancel.clone();
        let summary = self.run(py, move || Ok(Catalog::find_cancellable(&inputs, cancel)?), output, progress)?;
        Ok((None, describe(py, &summary)?))
    }
}

impl Job {
    /// Finding the catalogue may take requests, so it is part of what can be interrupted.
    fn run(
        &self,
        py: Python<'_>,
        find: impl FnOnce() -> Result<Catalog, Error> + Send + 'static,
        output: Output,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Summary> {
        let job = self.job.clone();
        let outcome = waiting::wait(py, &self.cancel, progress, move |reporter| {
            job.run(&find()?, &output, &|done: Progress| reporter.report(done.fraction, done.curves))
        });
        outcome?.map_err(errors::job)
    }
}

fn describe<'py>(py: Python<'py>, summary: &Summary) -> PyResult<Bound<'py, PyDict>> {
    fn spelt(texts: &[impl ToString]) -> Vec<String> {
        texts.iter().map(|text| as_keywords(&text.to_string())).collect()
    }
    let statuses = BTreeMap::from_iter(summary.statuses.iter().map(|(status, count)| (status.name(), count)));
    let dropped = BTreeMap::from_iter(summary.report.dropped.iter().map(|(why, count)| (as_keywords(why), count)));
    let layout = summary.report.layouts.first().map(|(layout, _)| layout);
    let described = PyDict::new(py);
    described.set_item("statuses", statuses)?;
    described.set_item("dropped", dropped)?;
    described.set_item("other_bands", &summary.report.other_bands)?;
    described.set_item("cut", summary.cut)?;
    described.set_item("thin_windows", summary.thin_windows)?;
    described.set_item("no_period", summary.no_period.values().sum::<u64>())?;
    described.set_item("not_joined", summary.not_joined)?;
    described.set_item("id_column", layout.and_then(|layout| layout.id.as_ref()))?;
    described.set_item("time_column", layout.and_then(|layout| layout.time.first()))?;
    described.set_item("lines", spelt(&summary.lines()))?;
    described.set_item("warnings", spelt(&summary.warnings()))?;
    described.set_item("failures", spelt(&summary.failures))?;
    Ok(described)
}

/// Removes the temporary files of every job that is still running.
#[pyfunction]
pub fn remove_pending_files() {
    lcembed_table::remove_pending_files();
}
