//! A small table that holds no light curves, such as a list of periods or labels.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use arrow_select::concat::concat;

use crate::cells::{BadCell, DecimalMarks, cast, numbers};
use crate::error::{Fault, Parsed, quoted};
use crate::extract::typed;
use crate::formats::{Batch, InputTable, Selection, UNTYPED};
use crate::mapping::Column;
use crate::{Error, Input, ReadOptions, memory};

/// Some columns of a table. Those of a text file get the type that holds their cells exactly, as kept columns do.
pub struct PlainTable {
    pub columns: RecordBatch,
    /// Also those that were not read.
    pub all_names: Vec<String>,
    input: Input,
    /// As the file declares them, with their units.
    fields: Vec<FieldRef>,
    /// The line of each row, for text.
    lines: Vec<u64>,
}

impl PlainTable {
    pub fn read(input: &Input, options: &ReadOptions, is_wanted: &dyn Fn(&str) -> bool) -> Result<Self, Error> {
        read(input, options, is_wanted).map_err(|fault| input.fail(fault))
    }

    /// Column `index` of `columns` as periods in days.
    pub fn periods(&self, index: usize) -> Result<Vec<Option<f64>>, Error> {
        let (field, cells) = (&self.fields[index], self.columns.column(index));
        let per_day = Column::of_field(field).periods_per_day().map_err(|fault| self.input.fail(fault))?;
        let fail = |bad: BadCell| {
            let row = bad
                .index
                .map(|row| self.lines.get(row).map_or(format!("row {}, ", row + 1), |line| format!("line {line}, ")));
            self.input
                .fail(Fault::at(format!("{}column {}", row.unwrap_or_default(), quoted(field.name())), bad.problem))
        };
        let ticks =
            matches!(cells.data_type(), DataType::Duration(_)).then(|| cast(cells, &DataType::Int64).ok()).flatten();
        let periods = numbers(ticks.as_ref().unwrap_or(cells), &mut DecimalMarks::default()).map_err(fail)?.values;
        Ok(periods.iter().map(|period| (!period.is_nan()).then_some(period / per_day)).collect())
    }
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

fn read(input: &Input, options: &ReadOptions, is_wanted: &dyn Fn(&str) -> bool) -> Parsed<PlainTable> {
    let table = InputTable::open(input, options)?;
    let (all_fields, allows_decimal_comma) = (table.schema.fields().clone(), table.allows_decimal_comma);
    let (mut selection, mut fields, mut first_leaf) = (Selection::default(), Vec::new(), 0);
    for (root, field) in all_fields.iter().enumerate() {
        let leaves = first_leaf..first_leaf + count_leaves(field.data_type());
        first_leaf = leaves.end;
        if is_wanted(field.name()) {
            selection.roots.push(root);
            selection.leaves.extend(leaves);
            fields.push(field.clone());
        }
    }
    selection.starts_with_id = selection.roots.first() == Some(&0);
    let all_names = all_fields.iter().map(|field| field.name().clone()).collect();
    if fields.is_empty() {
        let columns = RecordBatch::new_empty(Arc::new(Schema::empty()));
        return Ok(PlainTable { columns, all_names, input: input.clone(), fields, lines: Vec::new() });
    }
    let (mut batches, mut lines, mut bytes) = (Vec::new(), Vec::new(), 0);
    for row_range in table.read(&selection)? {
        for batch in row_range?.batches {
            let Batch { columns: batch, lines: own_lines, .. } = batch?;
            lines.extend(own_lines.unwrap_or_default());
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
    let columns = RecordBatch::try_new_with_options(Arc::new(Schema::new(typed_fields)), columns, &rows)?;
    Ok(PlainTable { columns, all_names, input: input.clone(), fields, lines })
}
