//! A table in memory: light curves on their way in, or results on their way out.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{
    Array, ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader,
    new_null_array,
};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_pyarrow::FromPyArrow;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use arrow_select::interleave::interleave_record_batch;
use lcembed_pipeline::{Catalog, Control, Error};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::columns::{self, Column};
use crate::{buffers, errors, waiting};

/// Picked rows come in batches of this many, so that the 32-bit offsets of sequences cannot overflow.
const PICKED_ROWS: usize = 4096;

/// At least one batch.
#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Table(pub Vec<RecordBatch>);

impl Table {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self(if batches.is_empty() { vec![RecordBatch::new_empty(schema)] } else { batches })
    }

    pub fn schema(&self) -> SchemaRef {
        self.0[0].schema()
    }

    /// Messages call it `name`. The buffers are shared.
    pub fn as_catalog(&self, name: &str) -> Catalog {
        Catalog::from_batches(name, self.schema(), self.0.clone())
    }

    pub fn as_embeddings(&self, name: &str) -> lcembed_pipeline::Table {
        lcembed_pipeline::Table::from_batches(name, self.schema(), self.0.clone())
    }

    fn collect(reader: impl RecordBatchReader) -> Result<Self, ArrowError> {
        Ok(Self::new(reader.schema(), reader.collect::<Result<_, _>>()?))
    }

    fn chunks(&self, name: &str) -> PyResult<Vec<&dyn Array>> {
        let index = self.schema().index_of(name).map_err(|_| PyKeyError::new_err(name.to_owned()))?;
        Ok(self.0.iter().map(|batch| batch.column(index).as_ref()).collect())
    }

    /// The same rows with other columns.
    fn rebuilt(&self, fields: Vec<Field>, mut columns: impl FnMut(&RecordBatch) -> Vec<ArrayRef>) -> PyResult<Self> {
        let schema = Arc::new(Schema::new(fields));
        let rebuild = |batch: &RecordBatch| {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            RecordBatch::try_new_with_options(schema.clone(), columns(batch), &options)
        };
        self.0.iter().map(rebuild).collect::<Result<_, _>>().map(Self).map_err(errors::invalid)
    }

    fn fields(&self) -> Vec<Field> {
        self.schema().fields().iter().map(|field| field.as_ref().clone()).collect()
    }
}

#[pymethods]
impl Table {
    /// From anything with `__arrow_c_stream__`. Its buffers are shared, not copied.
    #[staticmethod]
    fn from_stream(py: Python<'_>, data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let reader = RecordBatchStreamReader::from_pyarrow_bound(data)?;
        py.detach(|| Self::collect(reader)).map_err(errors::invalid)
    }

    #[staticmethod]
    fn from_columns(named: Vec<(String, Column<'_>)>) -> PyResult<Self> {
        let converted = named.into_iter().map(|(name, column)| column.into_arrow(name));
        let (fields, arrays): (Vec<Field>, Vec<ArrayRef>) = converted.collect::<PyResult<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(arrays.first().map_or(0, Array::len)));
        let batch = RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options);
        Ok(Self(vec![batch.map_err(errors::invalid)?]))
    }

    /// From an Arrow IPC stream.
    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        StreamReader::try_new(bytes, None).and_then(Self::collect).map_err(errors::invalid)
    }

    /// A stored table of embeddings.
    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let read = move |control: Control| {
            let (table, cancelled) = (lcembed_pipeline::Table::open(path)?, control.flag());
            let batches = table.batches()?.take_while(|_| !cancelled.load(Ordering::Relaxed));
            Ok::<_, Error>(Self::new(table.schema(), batches.collect::<Result<_, _>>()?))
        };
        waiting::wait(py, None, read)?.map_err(errors::job)
    }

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

    fn column<'py>(&self, py: Python<'py>, name: &str) -> PyResult<columns::Converted<'py>> {
        columns::to_numpy(py, &self.chunks(name)?)
    }

    /// Whether each row of a column has this text, as NumPy's booleans.
    fn equals<'py>(&self, py: Python<'py>, name: &str, text: &str) -> PyResult<Bound<'py, PyAny>> {
        Ok(buffers::write(py, &columns::map_texts(&self.chunks(name)?, |cell| cell == Some(text))?))
    }

    fn vectors<'py>(&self, py: Python<'py>) -> PyResult<columns::Vectors<'py>> {
        columns::vectors(py, &self.chunks("embedding")?)
    }

    /// The rows at these uint64 positions, which are all inside the table.
    fn take(&self, py: Python<'_>, positions: &Bound<'_, PyAny>) -> PyResult<Self> {
        let positions = buffers::read::<u64>(positions)?;
        let mut starts = vec![0];
        for batch in &self.0 {
            starts.push(starts[starts.len() - 1] + batch.num_rows());
        }
        let locate = |&position: &u64| {
            let batch = starts.partition_point(|&start| start <= position as usize) - 1;
            (batch, position as usize - starts[batch])
        };
        let batches = Vec::from_iter(&self.0);
        let pick = |rows: &[u64]| interleave_record_batch(&batches, &Vec::from_iter(rows.iter().map(locate)));
        let picked = py.detach(|| positions.chunks(PICKED_ROWS).map(pick).collect::<Result<_, _>>());
        Ok(Self::new(self.schema(), picked.map_err(errors::invalid)?))
    }

    /// With a last column of row numbers.
    fn numbered(&self, name: &str) -> PyResult<Self> {
        let mut fields = self.fields();
        fields.push(Field::new(name, DataType::Int64, false));
        let mut start = 0;
        self.rebuilt(fields, |batch| {
            let rows = start..start + batch.num_rows() as i64;
            start = rows.end;
            [batch.columns(), &[Arc::new(Int64Array::from_iter_values(rows))]].concat()
        })
    }

    /// With all the columns of `like`: ours at `positions`, and nulls elsewhere.
    fn padded(&self, like: &Self, positions: Vec<usize>) -> PyResult<Self> {
        let mut fields = Vec::from_iter(like.fields().into_iter().map(|field| field.with_nullable(true)));
        let mut sources = vec![None; fields.len()];
        for (source, (field, position)) in self.fields().into_iter().zip(positions).enumerate() {
            (fields[position], sources[position]) = (field, Some(source));
        }
        // One array of nulls serves all the columns and batches of its type.
        let longest = self.0.iter().map(RecordBatch::num_rows).max().unwrap_or(0);
        let mut nulls: HashMap<DataType, ArrayRef> = HashMap::new();
        let types = Vec::from_iter(fields.iter().map(|field| field.data_type().clone()));
        self.rebuilt(fields, |batch| {
            let column = |(source, kind): (&Option<usize>, &DataType)| match source {
                Some(source) => batch.column(*source).clone(),
                None => {
                    let nulls = nulls.entry(kind.clone()).or_insert_with(|| new_null_array(kind, longest));
                    nulls.slice(0, batch.num_rows())
                }
            };
            sources.iter().zip(&types).map(column).collect()
        })
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let batches = RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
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

    fn write_parquet(&self, py: Python<'_>, path: PathBuf, force: bool) -> PyResult<()> {
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy")) {
            return Err(errors::invalid("a Parquet file must not end with .npy; end it with .parquet"));
        }
        py.detach(|| self.as_embeddings("the table").forced(force).write(path)).map_err(errors::job)
    }
}
