//! Columns from NumPy to Arrow, and back.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, DictionaryArray, LargeListArray, PrimitiveArray, StringArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use pyo3::IntoPyObjectExt;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::{buffers, errors};

/// A `lcembed._columns.Column`.
#[derive(FromPyObject)]
pub struct Column<'py> {
    values: Bound<'py, PyAny>,
    labels: Option<Vec<String>>,
    missing: Option<Bound<'py, PyAny>>,
    offsets: Option<Bound<'py, PyAny>>,
    unit: Option<String>,
}

impl Column<'_> {
    pub fn into_arrow(self, name: String) -> PyResult<(Field, ArrayRef)> {
        let nulls = self.missing.map(|missing| flags(&missing)).transpose()?;
        let nulls = nulls.map(|missing| missing.into_iter().map(|is_missing| !is_missing).collect());
        let mut array = match self.labels {
            Some(labels) => {
                let codes = primitive::<Int32Type>(&self.values, nulls)?;
                let labels = Arc::new(StringArray::from(labels));
                Arc::new(DictionaryArray::try_new(codes, labels).map_err(errors::invalid)?)
            }
            None => plain(&self.values, nulls)?,
        };
        if let Some(offsets) = self.offsets {
            let offsets = OffsetBuffer::new(buffers::read::<i64>(&offsets)?.into());
            let item = Arc::new(Field::new_list_field(array.data_type().clone(), true));
            array = Arc::new(LargeListArray::try_new(item, offsets, array, None).map_err(errors::invalid)?);
        }
        let metadata = HashMap::from_iter(self.unit.map(|unit| ("unit".to_owned(), unit)));
        Ok((Field::new(name, array.data_type().clone(), true).with_metadata(metadata), array))
    }
}

fn plain(values: &Bound<'_, PyAny>, nulls: Option<NullBuffer>) -> PyResult<ArrayRef> {
    // The code of the type, after its byte order. NumPy takes far longer to give its name.
    Ok(match &values.getattr("dtype")?.getattr("str")?.extract::<String>()?[1..] {
        "f4" => Arc::new(primitive::<Float32Type>(values, nulls)?),
        "i8" => Arc::new(primitive::<Int64Type>(values, nulls)?),
        "u8" => Arc::new(primitive::<UInt64Type>(values, nulls)?),
        "b1" => Arc::new(BooleanArray::new(flags(values)?.into(), nulls)),
        "M8[us]" => Arc::new(primitive::<TimestampMicrosecondType>(&values.call_method1("view", ("int64",))?, nulls)?),
        _ => Arc::new(primitive::<Float64Type>(values, nulls)?),
    })
}

fn primitive<T>(values: &Bound<'_, PyAny>, nulls: Option<NullBuffer>) -> PyResult<PrimitiveArray<T>>
where
    T: ArrowPrimitiveType<Native: Element>,
{
    PrimitiveArray::try_new(buffers::read::<T::Native>(values)?.into(), nulls).map_err(errors::invalid)
}

fn flags(array: &Bound<'_, PyAny>) -> PyResult<Vec<bool>> {
    let bytes = buffers::read::<u8>(&array.call_method1("view", ("uint8",))?)?;
    Ok(bytes.into_iter().map(|byte| byte != 0).collect())
}

/// A NumPy type with the values' bytes, or `object` with a list.
pub type Converted<'py> = (&'static str, Bound<'py, PyAny>);

pub fn to_numpy<'py>(py: Python<'py>, chunks: &[&dyn Array]) -> PyResult<Converted<'py>> {
    if !chunks[0].data_type().is_numeric() && *chunks[0].data_type() != DataType::Boolean {
        return objects(py, map_texts(chunks, |cell| cell.map(|text| PyString::new(py, text)))?.into_iter());
    }
    let column = arrow_select::concat::concat(chunks).map_err(errors::invalid)?;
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
    } else {
        objects(py, column.as_boolean().iter())?
    })
}

/// Converts each cell of a column, given as text.
pub fn map_texts<T>(chunks: &[&dyn Array], convert: impl Fn(Option<&str>) -> T) -> PyResult<Vec<T>> {
    let mut converted = Vec::new();
    for chunk in chunks {
        if let Some(texts) = chunk.as_string_opt::<i32>() {
            converted.extend(texts.iter().map(&convert));
        } else {
            let texts = cast(*chunk, &DataType::LargeUtf8).map_err(errors::invalid)?;
            converted.extend(texts.as_string::<i64>().iter().map(&convert));
        }
    }
    Ok(converted)
}

fn objects<'py, T: IntoPyObject<'py>>(py: Python<'py>, values: impl Iterator<Item = T>) -> PyResult<Converted<'py>> {
    Ok(("object", Vec::from_iter(values).into_bound_py_any(py)?))
}

/// All vectors as a float32 array, and for sequences how many each row has.
pub type Vectors<'py> = (Bound<'py, PyAny>, Option<Vec<usize>>);

/// A null vector becomes NaN, and a null sequence is empty.
pub fn vectors<'py>(py: Python<'py>, chunks: &[&dyn Array]) -> PyResult<Vectors<'py>> {
    let (mut parts, mut counts) = (Vec::new(), None::<Vec<usize>>);
    for chunk in chunks {
        let vectors = match chunk.as_list_opt::<i32>() {
            Some(sequences) => {
                let offsets = sequences.offsets();
                counts.get_or_insert_default().extend(offsets.lengths());
                let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
                sequences.values().slice(first, last - first)
            }
            None => chunk.slice(0, chunk.len()),
        };
        let vectors = vectors.as_fixed_size_list_opt();
        parts.push(vectors.ok_or_else(|| errors::invalid("the column `embedding` holds no vectors"))?.clone());
    }
    let width = parts[0].value_length() as usize;
    let rows: usize = parts.iter().map(Array::len).sum();
    let missing = vec![f32::NAN; width];
    // NumPy asks for huge pages, which fill several times as fast as a bytearray's.
    let joined = py.import("numpy")?.call_method1("empty", ((rows, width), "float32"))?;
    let buffer = PyBuffer::<f32>::get(&joined)?;
    let mut targets = buffer.as_mut_slice(py).expect("a new array is contiguous").chunks_exact(width);
    for part in &parts {
        let numbers = cast(part.values(), &DataType::Float32).map_err(errors::invalid)?;
        let numbers = numbers.as_primitive::<Float32Type>().values().chunks_exact(width);
        for ((row, vector), target) in numbers.enumerate().zip(&mut targets) {
            let vector = if part.is_null(row) { &missing } else { vector };
            target.iter().zip(vector).for_each(|(cell, value)| cell.set(*value));
        }
    }
    Ok((joined, counts))
}
