//! Light curves for a job or a map.

use std::ffi::OsString;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use lcembed_pipeline::Catalog;
use pyo3::prelude::*;

use crate::table::Table;

/// What messages call curves in memory.
const NAME: &str = "the input";

#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Source(pub Catalog);

#[pymethods]
impl Source {
    #[staticmethod]
    fn from_files(names: Vec<OsString>) -> Self {
        Self(Catalog::new(names))
    }

    #[staticmethod]
    #[pyo3(signature = (table, name = NAME))]
    fn from_table(table: &Table, name: &str) -> Self {
        Self(table.as_catalog(name))
    }

    /// A stream that is read once, a batch at a time.
    #[staticmethod]
    fn from_stream(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(Catalog::from_stream(NAME, RecordBatchStreamReader::from_pyarrow_bound(data)?)))
    }
}
