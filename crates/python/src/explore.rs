//! Neighbours, outliers and the map. `lcembed._explore` checks the arguments.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow_array::RecordBatch;
use lcembed_backend::Threads;
use lcembed_catalog::Catalog;
use lcembed_explore::{
    Control, Draft, Error, MapOptions, OutlierOptions, Queries, Report, SimilarOptions, Source, Weights,
};
use lcembed_pipeline::{Job, JobSpec, Output, for_each_curve};
use lcembed_table::PendingFile;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::spelling::as_keywords;
use crate::table::Table;
use crate::{errors, logging, waiting};

/// The lines and the warnings of a report.
type Texts = (Vec<String>, Vec<String>);

/// A table or light curves: in memory, or in files.
#[derive(FromPyObject)]
pub enum Data<'py> {
    Memory(PyRef<'py, Table>),
    Files(Vec<OsString>),
}

impl Data<'_> {
    fn source(&self, py: Python<'_>, name: &str) -> PyResult<Source> {
        let source = match self {
            Self::Memory(table) => Source::in_memory(name, table.schema(), table.0.clone()),
            Self::Files(paths) => py.detach(|| Source::open(paths[0].as_ref())),
        };
        source.map_err(failure)
    }

    /// Finding a catalogue may take requests, so it is left to the work that can be interrupted.
    fn catalog(&self, name: &str, cancel: &Arc<AtomicBool>) -> Box<dyn FnOnce() -> PyResult<Catalog> + Send> {
        match self {
            Self::Memory(table) => {
                let input = table.input(name);
                Box::new(move || Ok(input.into()))
            }
            Self::Files(paths) => {
                let (paths, cancel) = (paths.clone(), cancel.clone());
                Box::new(move || Catalog::find_cancellable(&paths, cancel).map_err(errors::catalog))
            }
        }
    }
}

fn failure(error: Error) -> PyErr {
    match error {
        Error::Table(error) => errors::table(error),
        Error::Spill(ref cause) => std::io::Error::new(cause.kind(), error.to_string()).into(),
        _ => errors::invalid(error),
    }
}

fn texts(report: &Report) -> Texts {
    let spelt = |texts: &[String]| texts.iter().map(|text| as_keywords(text)).collect();
    (spelt(&report.lines), spelt(&report.warnings))
}

/// A table that is open for one question.
#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Explorer {
    table: Arc<Source>,
    weights: Weights,
    threads: Option<usize>,
    cancel: Arc<AtomicBool>,
}

#[pymethods]
impl Explorer {
    #[new]
    fn new(py: Python<'_>, table: Data<'_>, weigh: &str, threads: Option<usize>) -> PyResult<Self> {
        logging::start();
        let weights = weigh.parse().map_err(|problem| errors::invalid(format!("‹weigh›: {problem}")))?;
        Ok(Self { table: Arc::new(table.source(py, "the table")?), weights, threads, cancel: Arc::default() })
    }

    /// Whether a file holds embeddings rather than light curves.
    fn holds_embeddings(&self, path: PathBuf) -> bool {
        lcembed_table::Table::is_at(&path) || Source::open(&path).is_ok()
    }

    /// Embeds light curves by the table's recipe.
    fn embed(
        &self,
        py: Python<'_>,
        curves: Data<'_>,
        keywords: &str,
        engine: Option<&Engine>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Table, Texts)> {
        if self.table.recipe().is_none() {
            return Err(failure(self.table.no_recipe()));
        }
        let mut job = Job::new(self.job_spec(keywords)?).cancelled_by(self.cancel.clone());
        if let Some(engine) = engine {
            job = job.with_embedder(engine.0.clone());
        }
        let find = curves.catalog("the query", &self.cancel);
        self.run(py, progress, move |_, control| {
            let summary = job.run(&find()?, &Output::Memory, &|done| (control.progress)(done.fraction, "embedding"));
            let summary = summary.map_err(errors::job)?;
            let report = Report { lines: summary.lines(), warnings: summary.warnings() };
            Ok((Table(summary.batches), texts(&report)))
        })
    }

    /// With neither `ids` nor `others`, for all objects.
    fn similar(
        &self,
        py: Python<'_>,
        ids: Option<Vec<String>>,
        others: Option<Data<'_>>,
        k: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Table, Texts)> {
        let others = others.map(|others| others.source(py, "the query")).transpose()?;
        let options = SimilarOptions { k, weights: self.weights.clone() };
        self.run(py, progress, move |table, control| {
            let queries = match (&ids, &others) {
                (Some(ids), _) => Queries::Ids(ids),
                (None, Some(others)) => Queries::Others(others),
                (None, None) => Queries::All,
            };
            gathered(&|sink| lcembed_explore::similar(table, queries, &options, control, sink))
        })
    }

    fn outliers(
        &self,
        py: Python<'_>,
        k: usize,
        sample: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Table, Texts)> {
        let options = OutlierOptions { k, sample, weights: self.weights.clone() };
        self.run(py, progress, move |table, control| {
            gathered(&|sink| lcembed_explore::outliers(table, &options, control, sink))
        })
    }

    /// The page, and the places on it.
    fn map(
        &self,
        py: Python<'_>,
        curves: Option<Data<'_>>,
        keywords: &str,
        colour: Vec<String>,
        sample: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<((String, Table), Texts)> {
        let options = MapOptions { colour, sample, weights: self.weights.clone() };
        let (spec, find) = (self.job_spec(keywords)?, curves.map(|curves| curves.catalog("the curves", &self.cancel)));
        self.run(py, progress, move |table, control| {
            let catalog = find.map(|find| find()).transpose()?;
            let mut draft = Draft::new(table, &options, control).map_err(failure)?;
            if let Some(catalog) = catalog {
                for_each_curve(&spec, &catalog, |id, band, curve| draft.add_curve(id, band, curve))
                    .map_err(errors::job)?;
            }
            let map = draft.finish().map_err(failure)?;
            Ok(((map.html, Table(vec![map.places])), texts(&map.report)))
        })
    }

    /// Writes a page, whole or not at all.
    #[staticmethod]
    fn save(py: Python<'_>, html: &str, path: PathBuf) -> PyResult<()> {
        py.detach(|| PendingFile::holding(&path, html.as_bytes())?.commit()).map_err(errors::table)
    }
}

impl Explorer {
    /// `keywords` are JSON.
    fn job_spec(&self, keywords: &str) -> PyResult<JobSpec> {
        let keywords = serde_json::from_str(keywords).map_err(errors::invalid)?;
        let spec = match self.table.recipe() {
            Some(recipe) => JobSpec::from_recipe(recipe, keywords),
            None => JobSpec::from_keywords(keywords),
        };
        let mut spec = spec.map_err(errors::job)?;
        spec.read.cancel = self.cancel.clone();
        Ok(spec)
    }

    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(&Source, Control<'_>) -> PyResult<T> + Send + 'static,
    ) -> PyResult<T> {
        let (table, cancel, threads) = (self.table.clone(), self.cancel.clone(), Threads::new(self.threads));
        waiting::wait(py, &self.cancel, progress, move |reporter| {
            let rows = table.rows();
            let control = Control { cancel: &cancel, progress: &|done, _| reporter.report(done, rows) };
            threads.install(|| work(&table, control)).map_err(|error| PyRuntimeError::new_err(error.to_string()))?
        })?
    }
}

/// The batches that `work` gives its sink, of which there is at least one.
fn gathered(work: &dyn Fn(lcembed_explore::Sink<'_>) -> Result<Report, Error>) -> PyResult<(Table, Texts)> {
    let mut batches: Vec<RecordBatch> = Vec::new();
    let report = work(&mut |batch| {
        batches.push(batch);
        Ok(())
    });
    Ok((Table(batches), texts(&report.map_err(failure)?)))
}
