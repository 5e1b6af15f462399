//! A small table that holds no light curves, such as a list of periods or labels.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat;

use crate::error::{Fault, Parsed, quoted};
use crate::extract::typed;
use crate::formats::{InputTable, Selection, UNTYPED};
use crate::{Error, Input, ReadOptions, memory};

/// The wanted columns of a table, and the names of all its columns. A column of a text file gets the type that holds its
/// cells exactly, as a kept column does.
pub fn read_columns(
    input: &Input,
    options: &ReadOptions,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<(RecordBatch, Vec<String>), Error> {
    read(input, options, is_wanted).map_err(|fault| input.fail(fault))
}

fn count_leaves(data_type: &DataType) -> usize {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map, Struct};
    match data_type {
        Struct(fields) => fields.iter().map(|field| count_leaves(field.data_type())).sum(),
        List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) | Map(item, _) => {
            count_leaves(item.data_type())
        }
        _ => 1,
    }
}

fn read(input: &Input, options: &ReadOptions, is_wanted: &dyn Fn(&str) -> bool) -> Parsed<(RecordBatch, Vec<String>)> {
    let table = InputTable::open(input, options)?;
    let (all_fields, allows_decimal_comma) = (table.schema.fields().clone(), table.allows_decimal_comma);
    let (mut selection, mut fields, mut first_leaf) = (Selection::default(), Vec::new(), 0);
    for (root, field) in all_fields.iter().enumerate() {
        let leaves = first_leaf..first_leaf + count_leaves(field.data_type());
        first_leaf = leaves.end;
        if is_wanted(field.name()) {
            selection.roots.push(root);
            selection.leaves.extend(leaves);
            fields.push(field);
        }
    }
    let names = all_fields.iter().map(|field| field.name().clone()).collect();
    if fields.is_empty() {
        return Ok((RecordBatch::new_empty(Arc::new(Schema::empty())), names));
    }
    let (mut batches, mut bytes) = (Vec::new(), 0);
    for row_range in table.read(&selection)? {
        for batch in row_range?.batches {
            let batch = batch?.columns;
            bytes +=
                batch.columns().iter().filter_map(|cells| cells.to_data().get_slice_memory_size().ok()).sum::<usize>();
            memory::ensure_room(2 * bytes)?;
            batches.push(batch);
        }
    }
    let (mut typed_fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (index, field) in fields.iter().enumerate() {
        // Some formats give every column, whatever the selection.
        let position =
            |batch: &RecordBatch| if batch.num_columns() == fields.len() { index } else { selection.roots[index] };
        let pieces: Vec<_> = batches.iter().map(|batch| batch.column(position(batch)).as_ref()).collect();
        let mut cells = if pieces.is_empty() { new_empty_array(field.data_type()) } else { concat(&pieces)? };
        if field.metadata().contains_key(UNTYPED) && cells.data_type().is_string() {
            let place = format!("column {}", quoted(field.name()));
            cells = typed(&cells, allows_decimal_comma).map_err(|bad| Fault::at(place, bad.problem))?;
        }
        typed_fields.push(Field::new(field.name(), cells.data_type().clone(), true));
        columns.push(cells);
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batches.iter().map(RecordBatch::num_rows).sum()));
    Ok((RecordBatch::try_new_with_options(Arc::new(Schema::new(typed_fields)), columns, &rows)?, names))
}
