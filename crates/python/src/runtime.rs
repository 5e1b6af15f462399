//! The run-time executor.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use lcembed_onnx::{Array, OnnxRuntime, Options, TensorInfo};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::{buffers, errors, logging};

/// A name, a shape, the type that holds the values (float32, float64, int64 or bool), and the flat values.
type Given<'py> = (String, Vec<usize>, String, Bound<'py, PyAny>);
/// A shape, the tensor's type, the type that holds the values, and their bytes or a list of strings.
type Taken<'py> = (Vec<usize>, String, &'static str, Bound<'py, PyAny>);
type Declared = (String, Option<String>, Option<Vec<Option<usize>>>);

fn arrays(given: Vec<Given<'_>>) -> PyResult<Vec<(String, Array)>> {
    let array = |(name, shape, held, values): Given<'_>| {
        let array = match held.as_str() {
            "float32" => Array::from_f32(shape, buffers::read(&values)?),
            "float64" => Array::from_f64(shape, buffers::read(&values)?),
            "int64" => Array::from_i64(shape, buffers::read(&values)?),
            _ => Array::from_bool(shape, buffers::read::<u8>(&values)?.into_iter().map(|flag| flag != 0).collect()),
        };
        Ok((name, array))
    };
    given.into_iter().map(array).collect()
}

fn borrowed(arrays: &[(String, Array)]) -> Vec<(&str, &Array)> {
    arrays.iter().map(|(name, array)| (name.as_str(), array)).collect()
}

fn taken<'py>(py: Python<'py>, array: &Array) -> PyResult<Taken<'py>> {
    let (held, values) = if let Some(values) = array.as_f32() {
        ("float32", buffers::write(py, values))
    } else if let Some(values) = array.as_f64() {
        ("float64", buffers::write(py, values))
    } else if let Some(values) = array.as_i64() {
        ("int64", buffers::write(py, values))
    } else if let Some(values) = array.as_bool() {
        ("bool", buffers::write(py, values))
    } else {
        ("object", array.as_strings().into_bound_py_any(py)?)
    };
    Ok((array.shape().to_vec(), array.dtype().to_string(), held, values))
}

fn declared(tensors: &[TensorInfo]) -> Vec<Declared> {
    let describe = |info: &TensorInfo| {
        (info.name().to_owned(), info.dtype().map(|dtype| dtype.to_string()), info.shape().map(<[_]>::to_vec))
    };
    tensors.iter().map(describe).collect()
}

#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Runtime {
    runtime: Arc<OnnxRuntime>,
}

impl Runtime {
    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&OnnxRuntime) -> Result<T, lcembed_onnx::Error> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(&self.runtime)).map_err(errors::onnx)
    }
}

#[pymethods]
impl Runtime {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        device: &str,
        threads: usize,
        limits: (Option<u64>, Option<u64>, Option<u64>),
    ) -> PyResult<Self> {
        logging::start();
        let mut options = Options::default().device(device.parse().map_err(errors::invalid)?).threads(threads);
        let (weights_bytes, working_bytes, iterations) = limits;
        if let Some(bytes) = weights_bytes {
            options = options.max_weights_bytes(bytes);
        }
        if let Some(bytes) = working_bytes {
            options = options.max_working_bytes(bytes);
        }
        if let Some(iterations) = iterations {
            options = options.max_iterations(iterations);
        }
        let runtime = py.detach(|| OnnxRuntime::load(path, &options)).map_err(errors::onnx)?;
        Ok(Self { runtime: Arc::new(runtime) })
    }

    #[getter]
    fn inputs(&self) -> Vec<Declared> {
        declared(self.runtime.inputs())
    }

    #[getter]
    fn outputs(&self) -> Vec<Declared> {
        declared(self.runtime.outputs())
    }

    #[getter]
    fn device(&self) -> String {
        self.runtime.device().to_string()
    }

    fn run<'py>(&self, py: Python<'py>, inputs: Vec<Given<'py>>, outputs: Vec<String>) -> PyResult<Vec<Taken<'py>>> {
        let (inputs, outputs) = (arrays(inputs)?, Vec::from_iter(outputs.iter().map(String::as_str)));
        let results = self.detached(py, |runtime| runtime.run_only(&borrowed(&inputs), &outputs))?;
        results.iter().map(|array| taken(py, array)).collect()
    }

    fn prepare(&self, py: Python<'_>, inputs: Option<Vec<Given<'_>>>, batch_size: Option<usize>) -> PyResult<()> {
        let inputs = inputs.map(arrays).transpose()?;
        self.detached(py, |runtime| runtime.prepare(inputs.as_deref().map(borrowed).as_deref(), batch_size))
    }

    fn requires_grad<'py>(&self, py: Python<'py>, inputs: Vec<Given<'py>>) -> PyResult<(Vec<Taken<'py>>, Tape)> {
        let inputs = arrays(inputs)?;
        let record = |_: &OnnxRuntime| {
            Recording::try_new(self.runtime.clone(), |runtime| runtime.requires_grad(&borrowed(&inputs)).map(Some))
        };
        let recording = self.detached(py, record)?;
        let outputs = recording.borrow_dependent().iter().flat_map(|tape| tape.outputs());
        Ok((outputs.map(|array| taken(py, array)).collect::<PyResult<_>>()?, Tape(Mutex::new(Some(recording)))))
    }
}

type Unplayed<'a> = Option<lcembed_onnx::Tape<'a>>;

self_cell::self_cell!(
    struct Recording {
        owner: Arc<OnnxRuntime>,
        #[covariant]
        dependent: Unplayed,
    }
);

#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Tape(Mutex<Option<Recording>>);

#[pymethods]
impl Tape {
    fn backward<'py>(&self, py: Python<'py>, gradients: Vec<Given<'py>>) -> PyResult<Vec<(String, Taken<'py>)>> {
        let gradients = arrays(gradients)?;
        let recording = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let play = || recording?.with_dependent_mut(|_, tape| Some(tape.take()?.backward(&borrowed(&gradients))));
        let results =
            py.detach(play).ok_or_else(|| errors::invalid("the tape is used up; call requires_grad again"))?;
        results.map_err(errors::onnx)?.into_iter().map(|(name, array)| Ok((name, taken(py, &array)?))).collect()
    }
}
