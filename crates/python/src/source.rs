//! Light curves in memory, as an input of the catalogue reader.

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use lcembed_catalog::Input;
use pyo3::prelude::*;

use crate::table::Table;

/// What messages call the input.
const NAME: &str = "the input";

#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Source(pub Input);

#[pymethods]
impl Source {
    #[staticmethod]
    fn from_table(table: &Table) -> Self {
        Self(table.input(NAME))
    }

    /// A stream that is read once, a batch at a time.
    #[staticmethod]
    fn from_stream(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Input::from_batches(NAME, RecordBatchStreamReader::from_pyarrow_bound(data)?)))
    }
}
