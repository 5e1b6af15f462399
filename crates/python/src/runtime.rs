//! The run-time executor.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use lcembed_onnx::{Array, DType, OnnxRuntime, Options, TensorInfo};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::{buffers, errors, logging};

type Declared = (String, Option<String>, Option<Vec<Option<usize>>>);
type Named<'py> = Vec<(Bound<'py, PyString>, Array)>;

/// The values of a contiguous array of float32, float64 or int64. `None` for anything else.
fn plain_array(values: &Bound<'_, PyAny>, shape: Option<Vec<usize>>) -> PyResult<Option<Array>> {
    let Some(buffer) = PyUntypedBuffer::get(values).ok().filter(PyUntypedBuffer::is_c_contiguous) else {
        return Ok(None);
    };
    let (py, shape) = (values.py(), shape.unwrap_or_else(|| buffer.shape().to_vec()));
    Ok(match (buffer.format().to_bytes(), buffer.item_size()) {
        (b"f", 4) => {
            buffer.as_typed().ok().map(|typed| typed.to_vec(py)).transpose()?.map(|own| Array::from_f32(shape, own))
        }
        (b"d", 8) => {
            buffer.as_typed().ok().map(|typed| typed.to_vec(py)).transpose()?.map(|own| Array::from_f64(shape, own))
        }
        (b"l" | b"q", 8) => {
            buffer.as_typed().ok().map(|typed| typed.to_vec(py)).transpose()?.map(|own| Array::from_i64(shape, own))
        }
        _ => None,
    })
}

/// Arrays that need no conversion are read directly. Python's `_as_plain` converts the rest, since it has NumPy.
fn arrays<'py>(given: &Bound<'py, PyDict>, declared: &[TensorInfo]) -> PyResult<Named<'py>> {
    static AS_PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array = |(name, values): (Bound<'py, PyAny>, Bound<'py, PyAny>)| {
        let name = name.cast_into::<PyString>()?;
        if let Some(array) = plain_array(&values, None)? {
            return Ok((name, array));
        }
        let dtype = declared.iter().find(|input| name == input.name()).and_then(TensorInfo::dtype);
        let convert = AS_PLAIN.import(given.py(), "lcembed._runtime", "_as_plain")?;
        let (shape, flat): (Vec<usize>, Bound<'py, PyAny>) =
            convert.call1((&name, values, dtype.map(|dtype| dtype.to_string())))?.extract()?;
        let array = match plain_array(&flat, Some(shape.clone()))? {
            Some(array) => array,
            None => Array::from_bool(shape, buffers::read::<u8>(&flat)?.into_iter().map(|flag| flag != 0).collect()),
        };
        Ok((name, array))
    };
    given.iter().map(array).collect()
}

fn borrowed<'a>(arrays: &'a Named<'_>) -> PyResult<Vec<(&'a str, &'a Array)>> {
    arrays.iter().map(|(name, array)| Ok((name.to_str()?, array))).collect()
}

/// A NumPy array of the output's type. NumPy has no bfloat16, so that becomes float32.
fn to_numpy<'py>(py: Python<'py>, array: &Array) -> PyResult<Bound<'py, PyAny>> {
    static NDARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let shape = PyTuple::new(py, array.shape())?;
    let (held, bytes) = if let Some(values) = array.as_f32() {
        (intern!(py, "f"), buffers::write(py, values))
    } else if let Some(values) = array.as_f64() {
        (intern!(py, "d"), buffers::write(py, values))
    } else if let Some(values) = array.as_i64() {
        (intern!(py, "i8"), buffers::write(py, values))
    } else if let Some(values) = array.as_bool() {
        (intern!(py, "?"), buffers::write(py, values))
    } else {
        let labels = py.import("numpy")?.call_method1("array", (array.as_strings(), "object"))?;
        return labels.call_method1("reshape", (shape,));
    };
    let values = NDARRAY.import(py, "numpy", "ndarray")?.call1((shape, held, bytes))?;
    match array.dtype() {
        DType::F32 | DType::BF16 | DType::F64 | DType::I64 | DType::Bool => Ok(values),
        narrower => values.call_method1("astype", (narrower.to_string(),)),
    }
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

    /// No names, or an empty list, means all outputs.
    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: &Bound<'py, PyDict>,
        outputs: Option<Vec<String>>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let arrays = arrays(inputs, self.runtime.inputs())?;
        let (inputs, outputs) = (borrowed(&arrays)?, Vec::from_iter(outputs.iter().flatten().map(String::as_str)));
        let results = self.detached(py, |runtime| match outputs[..] {
            [] => runtime.run(&inputs),
            _ => runtime.run_only(&inputs, &outputs),
        })?;
        results.iter().map(|array| to_numpy(py, array)).collect()
    }

    fn prepare(&self, py: Python<'_>, inputs: Option<&Bound<'_, PyDict>>, batch_size: Option<usize>) -> PyResult<()> {
        let arrays = inputs.map(|inputs| arrays(inputs, self.runtime.inputs())).transpose()?;
        let inputs = arrays.as_ref().map(borrowed).transpose()?;
        self.detached(py, |runtime| runtime.prepare(inputs.as_deref(), batch_size))
    }

    fn requires_grad<'py>(
        &self,
        py: Python<'py>,
        inputs: &Bound<'py, PyDict>,
    ) -> PyResult<(Vec<Bound<'py, PyAny>>, Tape)> {
        let arrays = arrays(inputs, self.runtime.inputs())?;
        let inputs = borrowed(&arrays)?;
        let record = |_: &OnnxRuntime| {
            Recording::try_new(self.runtime.clone(), |runtime| runtime.requires_grad(&inputs).map(Some))
        };
        let recording = self.detached(py, record)?;
        let outputs = recording.borrow_dependent().iter().flat_map(|tape| tape.outputs());
        Ok((outputs.map(|array| to_numpy(py, array)).collect::<PyResult<_>>()?, Tape(Mutex::new(Some(recording)))))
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
    fn backward<'py>(
        &self,
        py: Python<'py>,
        gradients: &Bound<'py, PyDict>,
    ) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
        let arrays = arrays(gradients, &[])?;
        let gradients = borrowed(&arrays)?;
        let recording = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let play = || recording?.with_dependent_mut(|_, tape| Some(tape.take()?.backward(&gradients)));
        let results =
            py.detach(play).ok_or_else(|| errors::invalid("the tape is used up; call requires_grad again"))?;
        results.map_err(errors::onnx)?.into_iter().map(|(name, array)| Ok((name, to_numpy(py, &array)?))).collect()
    }
}
