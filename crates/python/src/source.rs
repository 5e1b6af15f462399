//! Light curves for a job or a map.

use std::ffi::OsString;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_pyarrow::FromPyArrow;
use lcembed_pipeline::Catalog;
use pyo3::prelude::*;

use crate::table::Table;

/// What messages call curves in memory.
const NAME: &str = "the input";
/// A table of a few dozen curves.
const SMALL_BYTES: usize = 128 << 10;

#[pyclass(frozen, module = "lcembed._lcembed")]
pub struct Source {
    pub curves: Catalog,
    pub is_small: bool,
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn from_files(names: Vec<OsString>) -> Self {
        Self { curves: Catalog::new(names), is_small: false }
    }

    #[staticmethod]
    #[pyo3(signature = (table, name = NAME))]
    fn from_table(table: &Table, name: &str) -> Self {
        let bytes: usize = table.0.iter().map(|batch| batch.get_array_memory_size()).sum();
        Self { curves: table.as_catalog(name), is_small: bytes <= SMALL_BYTES }
    }

    /// A stream that is read once, a batch at a time.
    #[staticmethod]
    fn from_stream(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let curves = Catalog::from_stream(NAME, RecordBatchStreamReader::from_pyarrow_bound(data)?);
        Ok(Self { curves, is_small: false })
    }
}
