//! Trained classifiers. `lcembed._classifier` checks the arguments.

use std::path::PathBuf;

use lcembed_pipeline::{Output, TrainOptions};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::explore::Embeddings;
use crate::table::Table;
use crate::{errors, job, waiting};

#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Classifier(pub lcembed_pipeline::Classifier);

#[pymethods]
impl Classifier {
    /// `options` are the label, the further columns, whether to read the embeddings, and the seed.
    #[staticmethod]
    fn train<'py>(
        py: Python<'py>,
        table: Embeddings<'_>,
        options: (String, Vec<String>, bool, u64),
        threads: Option<usize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Self, Bound<'py, PyDict>)> {
        let (table, (label, columns, network, seed)) = (table.open(py, threads)?, options);
        let options = TrainOptions { label, columns, network, seed };
        let trained = waiting::wait(py, progress, move |control| table.controlled_by(control).train(&options, None))?;
        let ((classifier, evaluation), described) = (trained.map_err(errors::job)?, PyDict::new(py));
        described.set_item("text", evaluation.to_string())?;
        described.set_item("score", evaluation.score)?;
        described.set_item("without_network", evaluation.without_network)?;
        described.set_item("network_alone", evaluation.network_alone)?;
        described.set_item("confusion", evaluation.confusion)?;
        described.set_item("left_out", evaluation.left_out)?;
        Ok((Self(classifier), described))
    }

    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| lcembed_pipeline::Classifier::open(path)).map(Self).map_err(errors::job)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        py.detach(|| lcembed_pipeline::Classifier::from_bytes(bytes.to_vec())).map(Self).map_err(errors::job)
    }

    fn to_bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    #[getter]
    fn classes(&self) -> Vec<String> {
        self.0.classes().to_vec()
    }

    fn save(&self, py: Python<'_>, path: PathBuf, force: bool) -> PyResult<()> {
        py.detach(|| self.0.save(path, force)).map_err(errors::job)
    }

    /// Returns the rows, unless they go to `output`, and the summary.
    fn classify<'py>(
        &self,
        py: Python<'py>,
        table: Embeddings<'_>,
        output: Option<PathBuf>,
        threads: Option<usize>,
        force: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(Option<Table>, Bound<'py, PyDict>)> {
        let output = output.map_or(Ok(Output::Memory), Output::from_path).map_err(errors::job)?;
        let (table, classifier) = (table.open(py, threads)?.forced(force), self.0.clone());
        let work = move |control| table.controlled_by(control).classify(&classifier, &output);
        job::delivered(py, waiting::wait(py, progress, work)?)
    }
}
