//! The record batches of a result. A search finds rows, whose ids and kept columns are looked up here.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Int64Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use crate::source::ID;
use crate::{Error, Source};

const BATCH_ROWS: u64 = 1 << 14;
/// Each batch may cost a pass over the table's ids, so batches grow with the table to keep the time linear.
const MOST_PASSES: u64 = 256;

/// Takes the batches of a result, in order.
pub type Sink<'a> = &'a mut (dyn FnMut(RecordBatch) -> Result<(), Error> + Send);

/// The result's own columns, then the table's kept ones. A kept column whose name is taken gets the prefix `kept_`.
fn with_kept(own: &[(&str, &DataType)], table: &Source) -> SchemaRef {
    let mut fields = Vec::from_iter(own.iter().map(|&(name, kind)| Field::new(name, kind.clone(), false)));
    for column in table.kept_columns() {
        let mut name = column.to_owned();
        while fields.iter().any(|field| *field.name() == name) || (name != column && table.has(&name)) {
            name.insert_str(0, "kept_");
        }
        fields.push(Field::new(name, table.plain_type(column).clone(), true));
    }
    Arc::new(Schema::new(fields))
}

/// The id, then the kept columns.
pub fn looked_up(table: &Source) -> Vec<&str> {
    [ID].into_iter().chain(table.kept_columns()).collect()
}

/// The id of a query in `asking` if there is one, then an id of `table`, `rank`, `distance` and the kept columns.
pub fn schema(asking: Option<&Source>, table: &Source) -> SchemaRef {
    let mut own = match asking {
        Some(asking) => vec![(ID, asking.id_type()), ("neighbour", table.id_type())],
        None => vec![(ID, table.id_type())],
    };
    own.extend([("rank", &DataType::Int64), ("distance", &DataType::Float32)]);
    with_kept(&own, table)
}

/// `id`, `x`, `y` and the kept columns.
pub fn places(table: &Source, rows: &[u64], places: &[[f32; 2]]) -> Result<RecordBatch, Error> {
    let axis =
        |axis: usize| Arc::new(Float32Array::from_iter_values(places.iter().map(|place| place[axis]))) as ArrayRef;
    let mut columns = table.take(&looked_up(table), rows)?;
    columns.splice(1..1, [axis(0), axis(1)]);
    let own = [(ID, table.id_type()), ("x", &DataType::Float32), ("y", &DataType::Float32)];
    Ok(RecordBatch::try_new(with_kept(&own, table), columns)?)
}

/// One row of a result.
pub struct Entry {
    /// The query's row in its table. Ignored where nothing asks.
    pub query: u64,
    pub row: u64,
    pub rank: i64,
    pub distance: f32,
}

/// Gathers the rows of a result with the columns of [`schema`].
pub struct Ranking<'a, 'sink> {
    asking: Option<&'a Source>,
    table: &'a Source,
    sink: Sink<'sink>,
    entries: Vec<Entry>,
    batch_rows: usize,
}

impl<'a, 'sink> Ranking<'a, 'sink> {
    pub fn new(asking: Option<&'a Source>, table: &'a Source, sink: Sink<'sink>) -> Self {
        let batch_rows = BATCH_ROWS.max(table.rows() / MOST_PASSES) as usize;
        Self { asking, table, sink, entries: Vec::new(), batch_rows }
    }

    /// Looks the rows up in other tables, which have the same ones.
    pub fn reading(self, asking: &'a Source, table: &'a Source) -> Self {
        Self { asking: Some(asking), table, ..self }
    }

    pub fn push(&mut self, entry: Entry) -> Result<(), Error> {
        self.entries.push(entry);
        if self.entries.len() == self.batch_rows { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        let entries = || self.entries.iter();
        let mut columns = self.table.take(&looked_up(self.table), &Vec::from_iter(entries().map(|entry| entry.row)))?;
        let ranks = Arc::new(Int64Array::from_iter_values(entries().map(|entry| entry.rank)));
        let distances = Arc::new(Float32Array::from_iter_values(entries().map(|entry| entry.distance)));
        columns.splice(1..1, [ranks as ArrayRef, distances]);
        if let Some(asking) = self.asking {
            columns.splice(0..0, asking.take(&[ID], &Vec::from_iter(entries().map(|entry| entry.query)))?);
        }
        self.entries.clear();
        (self.sink)(RecordBatch::try_new(schema(self.asking, self.table), columns)?)
    }
}
