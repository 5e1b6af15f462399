//! Light curves in memory, as an input of the catalogue reader.

use std::sync::Arc;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::types::Int32Type;
use arrow_array::{
    Array, ArrayRef, DictionaryArray, Float32Array, Float64Array, Int32Array, Int64Array, LargeListArray, RecordBatch,
    RecordBatchReader, StringArray, UInt64Array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_pyarrow::FromPyArrow;
use arrow_schema::{ArrowError, DataType, Field, Schema};
use lcembed_catalog::Input;
use pyo3::prelude::*;

use crate::{buffers, errors};

/// What messages call the input.
const NAME: &str = "the input";

#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Source(pub Input);

#[pymethods]
impl Source {
    /// Data that is in memory already. Its buffers are shared, not copied. `row_ids` names a new column of row numbers.
    #[staticmethod]
    fn from_table(py: Python<'_>, data: &Bound<'_, PyAny>, row_ids: Option<&str>) -> PyResult<Self> {
        let reader = RecordBatchStreamReader::from_pyarrow_bound(data)?;
        let mut schema = reader.schema();
        let mut batches = py.detach(|| reader.collect::<Result<Vec<_>, _>>()).map_err(errors::invalid)?;
        if let Some(name) = row_ids {
            let ids = Arc::new(Field::new(name, DataType::Int64, false));
            schema = Arc::new(Schema::new([&schema.fields()[..], &[ids]].concat()));
            let mut start = 0;
            for batch in &mut batches {
                let rows = start..start + batch.num_rows() as i64;
                start = rows.end;
                let columns = [batch.columns(), &[Arc::new(Int64Array::from_iter_values(rows))]].concat();
                *batch = RecordBatch::try_new(schema.clone(), columns).map_err(errors::invalid)?;
            }
        }
        Ok(Self(Input::from_table(NAME, schema, batches)))
    }

    /// A stream that is read once, a batch at a time.
    #[staticmethod]
    fn from_stream(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Input::from_batches(NAME, RecordBatchStreamReader::from_pyarrow_bound(data)?)))
    }

    /// One row per curve. `points` are cut into curves at the int64 `offsets`; `curves` have one entry for each.
    #[staticmethod]
    fn from_arrays(
        offsets: &Bound<'_, PyAny>,
        curves: Vec<(String, Bound<'_, PyAny>)>,
        points: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<Self> {
        let offsets = OffsetBuffer::new(buffers::read::<i64>(offsets)?.into());
        let mut columns = Vec::new();
        for (name, values) in curves {
            columns.push((name, column(&values)?));
        }
        for (name, values) in points {
            let values = column(&values)?;
            let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
            let lists = LargeListArray::try_new(item, offsets.clone(), values, None).map_err(errors::invalid)?;
            columns.push((name, Arc::new(lists)));
        }
        let batch = RecordBatch::try_from_iter(columns).map_err(errors::invalid)?;
        Ok(Self(Input::from_table(NAME, batch.schema(), vec![batch])))
    }
}

/// From an array of numbers, or from int32 codes with their labels, where a negative code is null.
fn column(values: &Bound<'_, PyAny>) -> PyResult<ArrayRef> {
    if let Ok(pair) = values.cast::<pyo3::types::PyTuple>() {
        let (codes, labels): (Bound<'_, PyAny>, Vec<String>) = pair.extract()?;
        return labelled(buffers::read(&codes)?, labels).map_err(errors::invalid);
    }
    Ok(match values.getattr("dtype")?.getattr("name")?.extract::<String>()?.as_str() {
        "float32" => Arc::new(Float32Array::from(buffers::read::<f32>(values)?)),
        "int64" => Arc::new(Int64Array::from(buffers::read::<i64>(values)?)),
        "uint64" => Arc::new(UInt64Array::from(buffers::read::<u64>(values)?)),
        _ => Arc::new(Float64Array::from(buffers::read::<f64>(values)?)),
    })
}

fn labelled(codes: Vec<i32>, labels: Vec<String>) -> Result<ArrayRef, ArrowError> {
    let nulls: NullBuffer = codes.iter().map(|&code| code >= 0).collect();
    let codes = Int32Array::new(codes.into_iter().map(|code| code.max(0)).collect(), Some(nulls));
    Ok(Arc::new(DictionaryArray::<Int32Type>::try_new(codes, Arc::new(StringArray::from(labels)))?))
}
