//! The record batches of a result.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Int64Array, RecordBatch, StringArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use crate::Error;

const BATCH_ROWS: usize = 1 << 14;

/// Takes the batches of a result, in order.
pub type Sink<'a> = &'a mut (dyn FnMut(RecordBatch) -> Result<(), Error> + Send);

/// Columns of ids, then `rank` and `distance`.
pub fn schema(ids: &[(&str, &DataType)]) -> SchemaRef {
    let columns = ids.iter().copied().chain([("rank", &DataType::Int64), ("distance", &DataType::Float32)]);
    Arc::new(Schema::new(Vec::from_iter(columns.map(|(name, kind)| Field::new(name, kind.clone(), false)))))
}

/// Ids travel as text; this gives them their type back.
fn typed_ids(ids: &mut dyn Iterator<Item = &Arc<str>>, kind: &DataType) -> Result<ArrayRef, Error> {
    let options = CastOptions { safe: false, ..Default::default() };
    Ok(cast_with_options(&StringArray::from_iter_values(ids), kind, &options)?)
}

/// `id`, `x` and `y`.
pub fn places(id_type: &DataType, ids: &[Arc<str>], places: &[[f32; 2]]) -> Result<RecordBatch, Error> {
    let axis =
        |axis: usize| Arc::new(Float32Array::from_iter_values(places.iter().map(|place| place[axis]))) as ArrayRef;
    Ok(RecordBatch::try_from_iter([("id", typed_ids(&mut ids.iter(), id_type)?), ("x", axis(0)), ("y", axis(1))])?)
}

/// Gathers rows with `IDS` ids each.
pub struct Ranking<'a, const IDS: usize> {
    schema: SchemaRef,
    sink: Sink<'a>,
    rows: Vec<([Arc<str>; IDS], i64, f32)>,
}

impl<'a, const IDS: usize> Ranking<'a, IDS> {
    pub fn new(schema: SchemaRef, sink: Sink<'a>) -> Self {
        Self { schema, sink, rows: Vec::new() }
    }

    pub fn push(&mut self, ids: [Arc<str>; IDS], rank: i64, distance: f32) -> Result<(), Error> {
        self.rows.push((ids, rank, distance));
        if self.rows.len() == BATCH_ROWS { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        let mut columns: Vec<ArrayRef> = Vec::new();
        for (index, field) in self.schema.fields().iter().take(IDS).enumerate() {
            columns.push(typed_ids(&mut self.rows.iter().map(|(ids, ..)| &ids[index]), field.data_type())?);
        }
        columns.push(Arc::new(Int64Array::from_iter_values(self.rows.iter().map(|&(_, rank, _)| rank))));
        columns.push(Arc::new(Float32Array::from_iter_values(self.rows.iter().map(|&(.., distance)| distance))));
        self.rows.clear();
        (self.sink)(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
