//! A loaded model, and the two halves of a call on one curve.

use std::path::PathBuf;

use lcembed::{Device, Embedder, Model, Precision, raw};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::{buffers, errors, logging};

type Array<'py> = Bound<'py, PyAny>;

/// What the library declares about a model.
#[pyfunction]
pub fn facts<'py>(py: Python<'py>, model: &str) -> PyResult<Bound<'py, PyDict>> {
    let (model, facts): (Model, _) = (model.parse().map_err(errors::model)?, PyDict::new(py));
    facts.set_item("name", model.name())?;
    facts.set_item("dimension", model.dimension())?;
    facts.set_item("windows", model.window())?;
    facts.set_item("bands", model.bands())?;
    facts.set_item("min_points", model.min_points())?;
    facts.set_item("poolings", Vec::from_iter(model.poolings().iter().map(|pooling| pooling.name())))?;
    facts.set_item("inputs", Vec::from_iter(raw::inputs(model)))?;
    Ok(facts)
}

/// Fails unless the device can be used.
#[pyfunction]
pub fn check_device(py: Python<'_>, device: &str) -> PyResult<()> {
    logging::start();
    py.detach(|| lcembed_backend::Backend::open(device.parse()?).map(drop)).map_err(errors::invalid)
}

/// Fails unless both are known, whether or not this machine has them.
#[pyfunction]
pub fn check_names(device: &str, precision: &str) -> PyResult<()> {
    device.parse::<Device>().and(precision.parse::<Precision>()).map(drop).map_err(errors::invalid)
}

/// The float32 inputs of one window. Each part has a float64 `value`, and may have `time`, `error` and a uint8 `band`.
#[pyfunction]
pub fn prepare<'py>(
    py: Python<'py>,
    model: &str,
    parts: Vec<Bound<'py, PyDict>>,
    zero_point: Option<f64>,
) -> PyResult<Vec<Array<'py>>> {
    fn array<T: pyo3::buffer::Element>(part: &Bound<'_, PyDict>, name: &str) -> PyResult<Vec<T>> {
        part.get_item(name)?.map_or(Ok(Vec::new()), |array| buffers::read(&array))
    }
    let part = |part| -> PyResult<_> {
        let (time, value, error) = (array(part, "time")?, array(part, "value")?, array(part, "error")?);
        Ok(raw::CurveBuf { time, value, error, band: array(part, "band")? })
    };
    let parts = parts.iter().map(part).collect::<PyResult<_>>()?;
    let inputs = model.parse().and_then(|model| raw::prepare(model, parts, zero_point)).map_err(errors::model)?;
    Ok(inputs.iter().map(|values| buffers::write(py, values)).collect())
}

#[pyclass(frozen, weakref, module = "lcembed._lcembed")]
pub struct Engine(pub Embedder);

#[pymethods]
impl Engine {
    #[new]
    fn new(
        py: Python<'_>,
        model: &str,
        pooling: &str,
        weights: Option<PathBuf>,
        device: &str,
        threads: usize,
        precision: &str,
    ) -> PyResult<Self> {
        logging::start();
        let build = || {
            let builder = Embedder::builder(model.parse()?).pooling(pooling.parse()?).device(device.parse()?);
            let builder = builder.threads(threads).precision(precision.parse()?);
            match weights {
                Some(path) => builder.weights(path).build(),
                None => builder.build(),
            }
        };
        py.detach(build).map(Self).map_err(errors::model)
    }

    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    #[getter]
    fn weights_sha256(&self) -> &str {
        self.0.weights_sha256()
    }

    /// The float32 embedding of one curve's windows, and its shape.
    fn run<'py>(
        &self,
        py: Python<'py>,
        windows: Vec<Vec<Array<'py>>>,
        weights: Option<Vec<usize>>,
    ) -> PyResult<(Array<'py>, [usize; 3])> {
        let windows = windows.iter().map(|window| window.iter().map(buffers::read).collect());
        let windows: Vec<raw::Inputs> = windows.collect::<PyResult<_>>()?;
        let mut signalled = Ok(());
        let go_on = || {
            signalled = Python::attach(|py| py.check_signals());
            signalled.is_ok()
        };
        let embedding = py.detach(|| raw::run(&self.0, &windows, weights.as_deref(), go_on));
        let embedding = signalled.and_then(|()| embedding.map_err(errors::model))?;
        Ok((buffers::write(py, embedding.values()), embedding.shape()))
    }
}
