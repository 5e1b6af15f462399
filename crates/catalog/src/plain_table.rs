//! A small table that holds no light curves, such as a list of periods or labels.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use arrow_select::concat::concat;

use crate::cells::{BadCell, DecimalMarks, cast, numbers};
use crate::error::{Fault, Parsed, quoted};
use crate::extract::typed;
use crate::formats::{Batch, InputTable, Selection, UNIT, UNTYPED};
use crate::input::{files_of, unpack_archives};
use crate::mapping::Column;
use crate::{Error, Input, ReadOptions, memory};

/// Some columns of a table, which may be in pieces: several files, or several tables of one. Those of a text file get
/// the type that holds their cells exactly, as kept columns do.
pub struct PlainTable {
    pub columns: RecordBatch,
    /// Also those that were not read.
    pub all_names: Vec<String>,
    pieces: Vec<Piece>,
}

/// The wanted columns of one table.
struct Piece {
    input: Input,
    all_names: Vec<String>,
    /// As the file declares them, with their units.
    fields: Vec<FieldRef>,
    allows_decimal_comma: bool,
    /// Each has the cells of every field.
    batches: Vec<Vec<ArrayRef>>,
    /// The line of each row, for text.
    lines: Vec<u64>,
}

impl PlainTable {
    /// The columns with these names, in any case. Tables that have fewer than two of them are passed over.
    pub fn read(inputs: &[Input], options: &ReadOptions, names: &[&str]) -> Result<Self, Error> {
        let (options, mut pieces, mut bytes) =
            (ReadOptions { takes_every_table: true, ..options.clone() }, Vec::new(), 0);
        for input in unpack_archives(files_of(inputs)?, &options)? {
            for table in InputTable::open_all(&input, &options).map_err(|fault| input.fail(fault))? {
                pieces.push(Piece::read(&input, table, names, &mut bytes).map_err(|fault| input.fail(fault))?);
            }
        }
        let most = pieces.iter().map(|piece| piece.fields.len()).max().unwrap_or(0);
        pieces.retain(|piece| piece.fields.len() >= most.min(2));
        let first = pieces.first().ok_or_else(|| Error::Options("‹join› names no table".to_owned()))?;
        if let Some(other) = pieces.iter().find(|piece| !piece.declared().eq(first.declared())) {
            let [its, firsts] = [other, first].map(|piece| Vec::from_iter(piece.declared()).join(", "));
            let name = first.input.name();
            let problem = format!("a table has {its}, but the first of {name} has {firsts}; save them as one table");
            return Err(other.input.fail(Fault::new(problem)));
        }
        let columns = joined(&pieces).map_err(|fault| first.input.fail(fault))?;
        Ok(Self { columns, all_names: first.all_names.clone(), pieces })
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        let others = if self.pieces.len() > 1 { " and the tables after it" } else { "" };
        format!("{}{others}", self.pieces[0].input.name())
    }

    /// Column `index` of `columns` as periods in days.
    pub fn periods(&self, index: usize) -> Result<Vec<Option<f64>>, Error> {
        let mut periods = Vec::with_capacity(self.columns.num_rows());
        for piece in &self.pieces {
            let rows = piece.batches.iter().map(|batch| batch[index].len()).sum();
            let cells = self.columns.column(index).slice(periods.len(), rows);
            periods.extend(piece.periods(&piece.fields[index], &cells).map_err(|fault| piece.input.fail(fault))?);
        }
        Ok(periods)
    }
}

impl Piece {
    /// `bytes` counts the memory of all pieces.
    fn read(input: &Input, table: InputTable, names: &[&str], bytes: &mut usize) -> Parsed<Self> {
        let (mut selection, mut fields, mut first_leaf) = (Selection::default(), Vec::new(), 0);
        for (root, field) in table.schema.fields().iter().enumerate() {
            let leaves = first_leaf..first_leaf + count_leaves(field.data_type());
            first_leaf = leaves.end;
            if names.iter().any(|name| field.name().trim().eq_ignore_ascii_case(name)) {
                selection.roots.push(root);
                selection.leaves.extend(leaves);
                fields.push(field.clone());
            }
        }
        selection.starts_with_id = selection.roots.first() == Some(&0);
        let all_names = table.schema.fields().iter().map(|field| field.name().clone()).collect();
        let (allows_decimal_comma, mut batches, mut lines) = (table.allows_decimal_comma, Vec::new(), Vec::new());
        for row_range in (!fields.is_empty()).then(|| table.read(&selection)).transpose()?.into_iter().flatten() {
            for batch in row_range?.batches {
                let Batch { columns: batch, lines: own_lines, .. } = batch?;
                lines.extend(own_lines.unwrap_or_default());
                // Some formats give every column, whatever the selection.
                let batch =
                    if batch.num_columns() == fields.len() { batch } else { batch.project(&selection.roots)? };
                let sizes = batch.columns().iter().filter_map(|cells| cells.to_data().get_slice_memory_size().ok());
                *bytes += sizes.sum::<usize>();
                memory::ensure_room(2 * *bytes)?;
                batches.push(batch.columns().to_vec());
            }
        }
        Ok(Self { input: input.clone(), all_names, fields, allows_decimal_comma, batches, lines })
    }

    /// Each column's name and unit.
    fn declared(&self) -> impl Iterator<Item = String> {
        self.fields.iter().map(|field| match field.metadata().get(UNIT) {
            Some(unit) => format!("{} in {}", quoted(field.name()), quoted(unit)),
            None => quoted(field.name()),
        })
    }

    fn periods(&self, field: &FieldRef, cells: &ArrayRef) -> Parsed<Vec<Option<f64>>> {
        let per_day = Column::of_field(field).periods_per_day()?;
        let fail = |bad: BadCell| {
            let row = bad
                .index
                .map(|row| self.lines.get(row).map_or(format!("row {}, ", row + 1), |line| format!("line {line}, ")));
            Fault::at(format!("{}column {}", row.unwrap_or_default(), quoted(field.name())), bad.problem)
        };
        let ticks =
            matches!(cells.data_type(), DataType::Duration(_)).then(|| cast(cells, &DataType::Int64).ok()).flatten();
        let periods = numbers(ticks.as_ref().unwrap_or(cells), &mut DecimalMarks::default()).map_err(fail)?.values;
        Ok(periods.iter().map(|period| (!period.is_nan()).then_some(period / per_day)).collect())
    }
}

/// The rows of all pieces, which have the same columns.
fn joined(pieces: &[Piece]) -> Parsed<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (index, field) in pieces[0].fields.iter().enumerate() {
        let place = || format!("column {}", quoted(field.name()));
        let runs = Vec::from_iter(pieces.iter().flat_map(|piece| &piece.batches).map(|batch| batch[index].as_ref()));
        let mut cells = if runs.is_empty() { Ok(new_empty_array(field.data_type())) } else { concat(&runs) }
            .map_err(|cause| Fault::at(place(), format!("{cause}; save the tables as one")))?;
        if field.metadata().contains_key(UNTYPED) && cells.data_type().is_string() {
            cells = typed(&cells, pieces[0].allows_decimal_comma).map_err(|bad| Fault::at(place(), bad.problem))?;
        }
        fields.push(Field::new(field.name(), cells.data_type().clone(), true));
        columns.push(cells);
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(columns.first().map_or(0, |cells| cells.len())));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?)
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
