//! Batches from a format that is read a row at a time. Cells stay text: only the mapping knows which must be numbers.

use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, LargeStringBuilder};
use arrow_array::{ArrayRef, LargeListArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::{BATCH_BYTES, BATCH_VALUES, Batch, InputTable, UNIT, UNTYPED};
use crate::error::{Fault, Parsed, quoted};

/// A field whose text may hold numbers.
pub(super) fn untyped_field(name: &str, data_type: DataType) -> Field {
    let mut field = Field::new(name, data_type, true);
    field.metadata_mut().insert(UNTYPED.to_owned(), String::new());
    field
}

/// A field of such text, or of lists of it.
pub(super) fn field(name: &str, unit: Option<&str>, is_array: bool) -> Field {
    let list = || DataType::LargeList(Arc::new(Field::new_list_field(DataType::LargeUtf8, true)));
    let mut field = untyped_field(name, if is_array { list() } else { DataType::LargeUtf8 });
    if let Some(unit) = unit {
        field.metadata_mut().insert(UNIT.to_owned(), unit.to_owned());
    }
    field
}

/// The rows of one batch, as they are gathered.
pub(super) struct Cells {
    /// By column, for those that are read: the cells, and where each row's end.
    columns: Vec<Option<(LargeStringBuilder, Vec<i64>)>>,
    rows: usize,
    bytes: usize,
    /// The line of each row, for formats that have lines.
    pub lines: Vec<u64>,
    pub warning: Option<(&'static str, String)>,
}

impl Cells {
    pub fn wants(&self, column: usize) -> bool {
        self.columns[column].is_some()
    }

    /// Adds a cell, or an entry of an array. Fails if bytes that are not UTF-8 were replaced in it.
    pub fn push(&mut self, column: usize, cell: &str) -> Parsed<()> {
        let Some((cells, _)) = &mut self.columns[column] else { return Ok(()) };
        if !cell.is_ascii() && cell.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Fault::new(format!("{} is not UTF-8; save the file as UTF-8", quoted(cell))));
        }
        cells.append_value(cell);
        self.bytes += cell.len() + 8;
        Ok(())
    }

    fn end_row(&mut self) {
        self.rows += 1;
        self.columns.iter_mut().flatten().for_each(|(cells, ends)| ends.push(cells.len() as i64));
    }

    fn finish(self, schema: &SchemaRef) -> Parsed<Batch> {
        let mut arrays: Vec<ArrayRef> = Vec::new();
        for ((mut cells, ends), field) in self.columns.into_iter().flatten().zip(schema.fields()) {
            let cells = Arc::new(cells.finish());
            arrays.push(match field.data_type() {
                DataType::LargeList(item) => {
                    Arc::new(LargeListArray::try_new(item.clone(), OffsetBuffer::new(ends.into()), cells, None)?)
                }
                _ => cells,
            });
        }
        let mut batch = Batch::new(schema.clone(), arrays, self.rows)?;
        batch.lines = Some(self.lines).filter(|lines| !lines.is_empty());
        batch.warning = self.warning;
        Ok(batch)
    }
}

/// `read_row` pushes one cell for each column, any number for an array, and returns false at the end.
pub(super) fn table(
    format: &'static str,
    fields: Vec<Field>,
    mut read_row: impl FnMut(&mut Cells) -> Parsed<bool> + Send + 'static,
) -> InputTable {
    let schema = Arc::new(Schema::new(fields));
    InputTable::new(format, schema.clone(), move |selection| {
        let (roots, count) = (selection.roots.clone(), schema.fields().len());
        let selected = Arc::new(schema.project(&roots)?);
        let mut has_more = true;
        let mut next_batch = move || {
            let column = |index| roots.binary_search(&index).ok().map(|_| (LargeStringBuilder::new(), vec![0]));
            let columns = (0..count).map(column).collect();
            let mut cells = Cells { columns, rows: 0, bytes: 0, lines: Vec::new(), warning: None };
            while has_more && cells.rows < BATCH_VALUES && cells.bytes < BATCH_BYTES {
                // After a fault there is no more.
                has_more = false;
                has_more = read_row(&mut cells)?;
                if has_more {
                    cells.end_row();
                }
            }
            (cells.rows > 0 || cells.warning.is_some()).then(|| cells.finish(&selected)).transpose()
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    })
}
