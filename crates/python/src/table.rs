//! A table of embeddings, for Arrow's consumers and for NumPy.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchIterator};
use arrow_cast::cast;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, DataType, SchemaRef};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyCapsule};

use crate::{buffers, errors};

/// At least one batch.
#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Table(pub Vec<RecordBatch>);

impl Table {
    fn schema(&self) -> SchemaRef {
        self.0[0].schema()
    }

    fn chunks(&self, name: &str) -> PyResult<Vec<&dyn Array>> {
        let index = self.schema().index_of(name).map_err(|_| PyKeyError::new_err(name.to_owned()))?;
        Ok(self.0.iter().map(|batch| batch.column(index).as_ref()).collect())
    }
}

#[pymethods]
impl Table {
    #[getter]
    fn rows(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    #[getter]
    fn names(&self) -> Vec<String> {
        self.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    #[getter]
    fn metadata(&self) -> HashMap<String, String> {
        self.schema().metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let batches = RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
    }

    /// A NumPy type with the values' bytes, or `object` with a list.
    fn column<'py>(&self, py: Python<'py>, name: &str) -> PyResult<(&'static str, Bound<'py, PyAny>)> {
        let column = arrow_select::concat::concat(&self.chunks(name)?).map_err(errors::invalid)?;
        let converted = |to: DataType| cast(&column, &to).map_err(errors::invalid);
        let (kind, is_whole) = (column.data_type(), column.null_count() == 0);
        Ok(if *kind == DataType::UInt64 {
            let values = column.as_primitive::<UInt64Type>();
            if is_whole { ("uint64", buffers::write(py, values.values())) } else { objects(py, values.iter())? }
        } else if kind.is_integer() {
            let values = converted(DataType::Int64)?;
            let values = values.as_primitive::<Int64Type>();
            if is_whole { ("int64", buffers::write(py, values.values())) } else { objects(py, values.iter())? }
        } else if kind.is_numeric() {
            let values = converted(DataType::Float64)?;
            let values = values.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN));
            ("float64", buffers::write(py, &Vec::from_iter(values)))
        } else if *kind == DataType::Boolean {
            objects(py, column.as_boolean().iter())?
        } else {
            objects(py, converted(DataType::LargeUtf8)?.as_string::<i64>().iter())?
        })
    }

    /// All vectors as float32, their width, and for sequences how many each row has.
    fn vectors<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyByteArray>, usize, Option<Vec<usize>>)> {
        let (mut numbers, mut width, mut counts): (Vec<ArrayRef>, _, Option<Vec<usize>>) = (Vec::new(), 0, None);
        for chunk in self.chunks("embedding")? {
            let sequences = chunk.as_list_opt::<i32>();
            sequences.inspect(|sequences| counts.get_or_insert_default().extend(sequences.offsets().lengths()));
            let vectors = sequences.map_or(chunk, |sequences| sequences.values()).as_fixed_size_list();
            width = vectors.value_length() as usize;
            numbers.push(cast(vectors.values(), &DataType::Float32).map_err(errors::invalid)?);
        }
        let size = numbers.iter().map(|chunk| chunk.len() * size_of::<f32>()).sum();
        let joined = PyByteArray::new_with(py, size, |mut space| {
            let mut chunks = numbers.iter().map(|chunk| chunk.as_primitive::<Float32Type>().values().inner());
            Ok(chunks.try_for_each(|bytes| std::io::Write::write_all(&mut space, bytes))?)
        });
        Ok((joined?, width, counts))
    }

    /// As an Arrow IPC stream.
    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        let write = || {
            let mut writer = StreamWriter::try_new(Vec::new(), &self.schema())?;
            self.0.iter().try_for_each(|batch| writer.write(batch))?;
            writer.into_inner()
        };
        write().map_err(errors::invalid)
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        let read = || -> Result<_, ArrowError> {
            let reader = StreamReader::try_new(bytes, None)?;
            let empty = RecordBatch::new_empty(Arc::clone(&reader.schema()));
            let batches = reader.collect::<Result<Vec<_>, _>>()?;
            Ok(if batches.is_empty() { vec![empty] } else { batches })
        };
        read().map(Self).map_err(errors::invalid)
    }
}

fn objects<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    values: impl Iterator<Item = T>,
) -> PyResult<(&'static str, Bound<'py, PyAny>)> {
    Ok(("object", Vec::from_iter(values).into_bound_py_any(py)?))
}
