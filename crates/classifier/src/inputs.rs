//! What a classifier reads from a table: for each object, one row of numbers and one of embeddings.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_schema::DataType;
use lcembed_table::Vectors;
use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const ID: &str = "id";
pub(crate) const BAND: &str = "band";
pub(crate) const EMBEDDING: &str = "embedding";

/// One of the numbers that describe an object.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Number {
    pub column: String,
    /// For a column of text: the number is 1 where it has this value, and 0 where it has another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub equals: Option<String>,
}

/// The columns and bands that a classifier reads, in the order of its inputs.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Inputs {
    pub numbers: Vec<Number>,
    /// The `band` of each row that is read. It is empty for curves in no named band.
    pub bands: Vec<String>,
    /// The length of one row's embedding; 0 if embeddings are not read.
    pub width: usize,
}

/// Some objects, row after row. A missing value is NaN.
#[derive(Default)]
pub(crate) struct Objects {
    pub numbers: Vec<f32>,
    pub embeddings: Vec<f32>,
    /// Whether each has a row in one of the classifier's bands.
    pub has_band: Vec<bool>,
    /// Whether each has any number or embedding.
    pub has_values: Vec<bool>,
}

pub(crate) fn column(table: &str, batch: &RecordBatch, name: &str, kind: &DataType) -> Result<ArrayRef, Error> {
    let (table, column) = (|| table.to_owned(), || name.to_owned());
    let cells = batch.column_by_name(name).ok_or_else(|| Error::NoColumn { table: table(), column: column() })?;
    let options = arrow_cast::CastOptions { safe: false, ..Default::default() };
    arrow_cast::cast_with_options(cells, kind, &options).map_err(|cause| Error::BadColumn {
        table: table(),
        column: column(),
        cause: cause.to_string(),
    })
}

pub(crate) fn texts(table: &str, batch: &RecordBatch, name: &str) -> Result<StringArray, Error> {
    Ok(column(table, batch, name, &DataType::Utf8)?.as_string().clone())
}

/// The band of each row. A table of your own may have no such column.
pub(crate) fn bands(table: &str, batch: &RecordBatch) -> Result<StringArray, Error> {
    let none = || Ok(StringArray::new_null(batch.num_rows()));
    batch.column_by_name(BAND).map_or_else(none, |_| texts(table, batch, BAND))
}

/// The rows of each object, which follow one another.
pub(crate) fn object_rows(table: &str, batch: &RecordBatch) -> Result<Vec<Range<usize>>, Error> {
    let (ids, mut objects) = (texts(table, batch, ID)?, Vec::<Range<usize>>::new());
    for row in 0..ids.len() {
        match objects.last_mut() {
            Some(rows) if ids.value(rows.start) == ids.value(row) => rows.end += 1,
            _ => objects.push(row..row + 1),
        }
    }
    Ok(objects)
}

/// The same rows, in batches that never part the rows of one object.
pub fn whole_objects(
    table: &str,
    batches: impl Iterator<Item = Result<RecordBatch, Error>>,
) -> impl Iterator<Item = Result<RecordBatch, Error>> {
    let (mut batches, mut last_object) = (batches.fuse(), None::<RecordBatch>);
    std::iter::from_fn(move || {
        let Some(next) = batches.next() else { return last_object.take().map(Ok) };
        Some(next.and_then(|mut batch| {
            if let Some(earlier) = last_object.take() {
                batch = arrow_select::concat::concat_batches(batch.schema_ref(), [&earlier, &batch])?;
            }
            let last = object_rows(table, &batch)?.pop().unwrap_or_default();
            last_object = Some(batch.slice(last.start, last.len()));
            Ok(batch.slice(0, last.start))
        }))
    })
}

impl Inputs {
    pub fn embedding_length(&self) -> usize {
        self.bands.len() * self.width
    }

    /// Appends these objects of `batch`. An object's numbers are those of its first row.
    pub fn read(
        &self,
        table: &str,
        batch: &RecordBatch,
        objects: &[Range<usize>],
        into: &mut Objects,
    ) -> Result<(), Error> {
        let columns = self.numbers.iter().map(|number| number.read(table, batch, objects));
        let (columns, bands) = (columns.collect::<Result<Vec<_>, _>>()?, bands(table, batch)?);
        let vectors = (self.width > 0).then(|| Vectors::of(batch)).transpose()?;
        for (object, rows) in objects.iter().enumerate() {
            into.numbers.extend(columns.iter().map(|column| column[object]));
            let start = into.embeddings.len();
            into.embeddings.resize(start + self.embedding_length(), f32::NAN);
            let (mut has_band, mut has_values) = (false, columns.iter().any(|column| !column[object].is_nan()));
            for row in rows.clone() {
                let Some(band) = self.place_of(if bands.is_valid(row) { bands.value(row) } else { "" }) else {
                    continue;
                };
                has_band = true;
                let Some(vector) = vectors.as_ref().and_then(|vectors| vectors.row(row)) else { continue };
                if vector.len() != self.width {
                    let cause = format!("it has {} numbers, not {} as in training", vector.len(), self.width);
                    return Err(Error::BadColumn { table: table.to_owned(), column: EMBEDDING.to_owned(), cause });
                }
                let slots = into.embeddings[start + band * self.width..].iter_mut();
                slots.zip(vector).for_each(|(slot, &value)| *slot = usable(value));
                has_values |= vector.iter().any(|value| value.is_finite());
            }
            into.has_band.push(has_band);
            into.has_values.push(has_values);
        }
        Ok(())
    }

    /// With only one band in training, an unnamed band on either side means that one.
    fn place_of(&self, band: &str) -> Option<usize> {
        match &self.bands[..] {
            [only] if only.is_empty() || band.is_empty() => Some(0),
            known => known.iter().position(|known| known == band),
        }
    }
}

/// Infinities count as missing.
fn usable(value: f32) -> f32 {
    if value.is_finite() { value } else { f32::NAN }
}

impl Number {
    fn read(&self, table: &str, batch: &RecordBatch, objects: &[Range<usize>]) -> Result<Vec<f32>, Error> {
        let rows = objects.iter().map(|rows| rows.start);
        Ok(if let Some(wanted) = &self.equals {
            let cells = texts(table, batch, &self.column)?;
            rows.map(|row| if cells.is_valid(row) { f32::from(cells.value(row) == wanted) } else { f32::NAN }).collect()
        } else {
            let cells = column(table, batch, &self.column, &DataType::Float64)?;
            let cells = cells.as_primitive::<Float64Type>();
            rows.map(|row| if cells.is_valid(row) { usable(cells.value(row) as f32) } else { f32::NAN }).collect()
        })
    }
}
