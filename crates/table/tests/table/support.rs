use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use lcembed_curves::Status;
use lcembed_table::{Columns, Embedded, Options, Recipe, Rows, Shape, Table, Writer};

pub fn recipe(model: &str) -> Recipe {
    Recipe::new(model, "0123", Options::default())
}

pub fn shape(width: usize) -> Shape {
    Shape { width, ..Shape::default() }
}

/// Numbers that float16 holds exactly. Every fifth curve has none.
pub fn numbers(curve: usize, count: usize) -> Option<Vec<f32>> {
    (curve % 5 != 3).then(|| (0..count).map(|at| ((curve * 7 + at) % 1024) as f32 / 4.0).collect())
}

/// These rows, with a kept column `label` if there is one.
pub fn batch(shape: &Shape, rows: Range<usize>, label: Option<ArrayRef>) -> RecordBatch {
    let per_row = shape.wide_bands.as_ref().map_or(1, Vec::len);
    let count = |curve: usize| shape.width * if shape.is_sequence { 1 + curve % 3 } else { 1 };
    let values: Vec<_> = (rows.start * per_row..rows.end * per_row).map(|curve| numbers(curve, count(curve))).collect();
    let mut curves: Vec<_> = values.iter().map(|values| embedded(values.as_deref())).collect();
    let kept: Vec<_> = label.iter().map(|label| ("label".to_owned(), label.data_type().clone())).collect();
    let columns = Columns::new(shape.clone(), DataType::Int64, &[], &kept).unwrap();
    let id = Arc::new(Int64Array::from_iter_values(rows.clone().map(|row| row as i64)));
    let band = Arc::new(StringArray::new_repeated("g", rows.len()));
    columns.batch(Rows { id, band, extra: vec![], kept: label.into_iter().collect(), curves: &mut curves }).unwrap()
}

pub fn embedded(values: Option<&[f32]>) -> Embedded<'_> {
    Embedded { status: if values.is_some() { Status::Ok } else { Status::Empty }, used: 9, dropped: 1, values }
}

pub fn writer(path: &Path, batches: &[RecordBatch]) -> Writer {
    let mut writer = Writer::create(Some(path), batches[0].schema()).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer
}

/// One column of a whole table, as text.
pub fn cells(table: &Table, column: &str) -> Vec<String> {
    let mut cells = Vec::new();
    for batch in table.batches(Some(&[column])).unwrap().map(Result::unwrap) {
        cells.extend((0..batch.num_rows()).map(|row| array_value_to_string(batch.column(0), row).unwrap()));
    }
    cells
}

pub fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    names.into_iter().map(|name| name.into_string().unwrap()).collect()
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T, impl ToString>, words: &str) {
    let said = outcome.err().expect("it must fail").to_string();
    assert!(said.contains(words), "`{words}` is not in: {said}");
}
