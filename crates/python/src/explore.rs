//! Neighbours, outliers and the map. `lcembed._explore` checks the arguments.

use std::collections::HashMap;
use std::path::PathBuf;

use lcembed_common::atomic::PendingFile;
use lcembed_pipeline::front_end::{self, Compared, OutputKind};
use lcembed_pipeline::{Error, MapOptions, Notes, OutlierOptions, Query, SimilarOptions, Weights};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::job::Job;
use crate::source::Source;
use crate::table::Table;
use crate::{errors, logging, spec, waiting};

/// The lines and the warnings of some [`Notes`].
type Texts = (Vec<String>, Vec<String>);

/// Whose neighbours are wanted.
#[derive(FromPyObject)]
pub enum Asked<'py> {
    Ids(Vec<String>),
    Embeddings(PyRef<'py, Table>),
    Curves(PyRef<'py, Source>, PyRef<'py, Job>),
    /// A file of either kind.
    File(PathBuf, PyRef<'py, Job>),
}

/// With nothing asked, the query is all objects.
fn query_of(asked: Option<Asked<'_>>) -> PyResult<Query> {
    Ok(match asked {
        None => Query::All,
        Some(Asked::Ids(ids)) => Query::Ids(ids),
        Some(Asked::Embeddings(others)) => Query::Table(others.as_embeddings("the query")),
        Some(Asked::Curves(source, job)) => Query::Curves(source.curves.clone(), Box::new(job.job.clone())),
        Some(Asked::File(path, job)) => Query::at(path, job.job.clone()).map_err(errors::job)?,
    })
}

#[derive(FromPyObject)]
pub enum Embeddings<'py> {
    Memory(PyRef<'py, Table>),
    Stored(PathBuf),
}

impl Embeddings<'_> {
    pub fn open(self, py: Python<'_>, threads: Option<usize>) -> PyResult<lcembed_pipeline::Table> {
        logging::start();
        let table = match self {
            Self::Memory(table) => table.as_embeddings("the table"),
            Self::Stored(path) => py.detach(|| lcembed_pipeline::Table::open_any(path)).map_err(errors::job)?,
        };
        Ok(table.with_threads(threads.unwrap_or(0)))
    }
}

/// A table that is held in memory for many searches.
#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Index(lcembed_pipeline::Index);

#[pymethods]
impl Index {
    #[getter]
    fn objects(&self) -> usize {
        self.0.objects()
    }

    fn similar(
        &self,
        py: Python<'_>,
        query: Option<Asked<'_>>,
        k: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Table, Texts)> {
        let (index, query) = (self.0.clone(), query_of(query)?);
        let found =
            waiting::wait(py, progress, move |control| index.controlled_by(control).similar(query, k).collect())?;
        found.map(|found| (Table(found.batches), (found.notes.lines, found.notes.warnings))).map_err(errors::job)
    }
}

/// A table that is open for questions.
#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Explorer {
    table: lcembed_pipeline::Table,
    weights: Weights,
}

#[pymethods]
impl Explorer {
    #[new]
    fn new(py: Python<'_>, table: Embeddings<'_>, weigh: &str, threads: Option<usize>) -> PyResult<Self> {
        let weights = weigh.parse().map_err(|problem| errors::invalid(format!("`weigh`: {problem}")))?;
        Ok(Self { table: table.open(py, threads)?, weights })
    }

    fn index(&self, py: Python<'_>, progress: Option<Py<PyAny>>) -> PyResult<(Index, Texts)> {
        let weights = self.weights.clone();
        self.run(py, progress, move |table| {
            table.index(&weights).map(|index| (Index(index.clone()), index.notes().clone()))
        })
    }

    fn similar(
        &self,
        py: Python<'_>,
        query: Option<Asked<'_>>,
        k: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Table, Texts)> {
        let (query, options) = (query_of(query)?, SimilarOptions { k, weights: self.weights.clone() });
        self.run(py, progress, |table| {
            table.similar(query, options).collect().map(|found| (Table(found.batches), found.notes))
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
        self.run(py, progress, |table| {
            table.outliers(options).collect().map(|found| (Table(found.batches), found.notes))
        })
    }

    /// The page, and the places on it.
    fn map(
        &self,
        py: Python<'_>,
        curves: Option<&Source>,
        keywords: &Bound<'_, PyDict>,
        colour: Vec<String>,
        sample: usize,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<((String, Table), Texts)> {
        let options = MapOptions { colour, sample, weights: self.weights.clone() };
        let (curves, changes) = (curves.map(|source| source.curves.clone()), spec::parse(keywords)?);
        self.run(py, progress, move |table| {
            let map = table.map(curves.as_ref().map(|curves| (curves, &changes)), &options, None)?;
            Ok(((map.html, Table(vec![map.places])), map.notes))
        })
    }

    /// Writes a page, whole or not at all.
    #[staticmethod]
    fn save(py: Python<'_>, html: &str, path: PathBuf, force: bool) -> PyResult<()> {
        if !force {
            front_end::check_replaceable(&path, OutputKind::Map).map_err(errors::job)?;
        }
        py.detach(|| PendingFile::holding(&path, html.as_bytes())?.commit()).map_err(errors::job)
    }
}

impl Explorer {
    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        progress: Option<Py<PyAny>>,
        work: impl FnOnce(lcembed_pipeline::Table) -> Result<(T, Notes), Error> + Send + 'static,
    ) -> PyResult<(T, Texts)> {
        let table = self.table.clone();
        let outcome = waiting::wait(py, progress, move |control| work(table.controlled_by(control)))?;
        outcome.map(|(result, notes)| (result, (notes.lines, notes.warnings))).map_err(errors::job)
    }
}

/// Fails unless a classifier that learnt from a table with the metadata `trained` can take one with `its`.
#[pyfunction]
pub fn check_training_recipe(
    its: HashMap<String, String>,
    trained: HashMap<String, String>,
    embeddings: bool,
    features: bool,
) -> PyResult<Option<String>> {
    let [its, trained] = [its, trained].map(|metadata| metadata.into_iter().collect());
    front_end::check_training_recipe(&its, &trained, Compared { embeddings, features }).map_err(errors::job)
}
