//! A table with one row for each object, which supplies kept columns and periods.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hasher;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, UInt64Array};
use arrow_cast::CastOptions;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use lcembed_catalog::{Input, PlainTable, ReadOptions};

/// Above this, a float cannot hold every integer.
const LARGEST_EXACT_FLOAT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Why a table cannot be joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JoinFault {
    /// No column has the name of an id.
    #[error("it has no id column; call one `{}`. Its columns are {}", wanted.join("` or `"), shown(columns))]
    NoId { wanted: Vec<String>, columns: Vec<String> },
    /// An id is null, or a float that is no exact integer. Rows count from 1.
    #[error("row {row} has no exact id in `{}`; give every row one, as an integer or as text", column.escape_debug())]
    InexactId { column: String, row: usize },
    /// Two rows have one id.
    #[error("rows {} and {} both have the id `{}`; give each object one row", rows.0, rows.1, id.escape_debug())]
    RepeatedId { id: String, rows: (usize, usize) },
    /// Two columns answer to one name.
    #[error("it has two columns called `{}`; rename one", column.escape_debug())]
    RepeatedColumn { column: String },
    /// No option names a column of it.
    #[error("none of its columns is used; name some with ‹keep›, ‹period› or ‹fold›. They are {}", shown(columns))]
    Unused { columns: Vec<String> },
    /// A column cannot be read as ids, or copied.
    #[error("`{}` does not hold {expected} ({}); correct it", column.escape_debug(), cause.escape_debug())]
    WrongType { column: String, expected: &'static str, cause: String },
}

fn shown(columns: &[String]) -> String {
    crate::words::list(columns.iter().map(|name| name.escape_debug().to_string()))
}

/// A column of the joined table.
pub(crate) struct Column {
    pub name: String,
    pub values: ArrayRef,
    index: usize,
}

pub(crate) struct Join {
    /// The row of each id, by the id's text.
    rows: HashMap<String, u64>,
    /// For each name in `keep`, its column if this table has it.
    pub kept: Vec<Option<Column>>,
    /// By row, if this table has the column of periods.
    periods: Option<Vec<Option<f64>>>,
    /// For each row, a hash of its id and of the values in use.
    hashes: Vec<u64>,
}

/// The columns that a job asks for.
pub(crate) struct Wanted<'a> {
    /// The names that the ids may have, the best first.
    pub id: Vec<String>,
    pub keep: &'a [String],
    pub period: Option<&'a str>,
}

impl Join {
    pub fn load(inputs: &[Input], read: &ReadOptions, wanted: &Wanted<'_>) -> Result<Self, crate::Fault> {
        let names = wanted.id.iter().chain(wanted.keep).map(String::as_str).chain(wanted.period);
        let table = PlainTable::read(inputs, read, &Vec::from_iter(names))?;
        let (mut join, period) = Self::new(&table.columns, &table.all_names, wanted)
            .map_err(|fault| crate::Fault::Join { table: table.name(), fault })?;
        join.periods = period.map(|index| table.periods(index)).transpose()?;
        Ok(join)
    }

    /// `table` has only the wanted columns. `all_columns` are for messages. Also returns the index of the periods.
    fn new(
        table: &RecordBatch,
        all_columns: &[String],
        wanted: &Wanted<'_>,
    ) -> Result<(Self, Option<usize>), JoinFault> {
        let columns = || all_columns.to_vec();
        let id = wanted.id.iter().find_map(|name| find(table, name).transpose());
        let id = id.ok_or_else(|| JoinFault::NoId { wanted: wanted.id.clone(), columns: columns() })??;
        let kept: Vec<_> = wanted.keep.iter().map(|name| find(table, name)).collect::<Result<_, _>>()?;
        let period = wanted.period.map(|name| find(table, name)).transpose()?.flatten();
        let used: Vec<_> = kept.iter().flatten().chain(&period).collect();
        if used.is_empty() {
            return Err(JoinFault::Unused { columns: columns() });
        }
        let ids = id_texts(&id)?;
        let (rows, hashes) = (rows_by_id(&ids)?, hashes(&ids, &used)?);
        Ok((Self { rows, kept, periods: None, hashes }, period.map(|column| column.index)))
    }

    /// The row of the object with this id.
    pub fn row(&self, id: &str) -> Option<u64> {
        self.rows.get(id).copied()
    }

    /// Changes when an id or a used value does, but not with the order of the rows or the format of the file.
    pub fn fingerprint(&self) -> String {
        fingerprint_text(self.fingerprint_of((0..self.hashes.len() as u64).map(Some)))
    }

    /// The sum of these rows' hashes. An object with no row adds nothing.
    pub fn fingerprint_of(&self, rows: impl Iterator<Item = Option<u64>>) -> u64 {
        rows.flatten().map(|row| self.hashes[row as usize]).fold(0, u64::wrapping_add)
    }

    pub fn has_periods(&self) -> bool {
        self.periods.is_some()
    }

    pub fn period(&self, row: u64) -> Option<f64> {
        self.periods.as_ref()?[row as usize]
    }
}

impl Column {
    /// Null where the row is.
    pub fn take(&self, rows: &UInt64Array) -> Result<ArrayRef, ArrowError> {
        arrow_select::take::take(&self.values, rows, None)
    }

    fn wrong_type(&self, expected: &'static str, cause: impl ToString) -> JoinFault {
        JoinFault::WrongType { column: self.name.clone(), expected, cause: cause.to_string() }
    }

    fn cast(&self, to: &DataType, expected: &'static str) -> Result<ArrayRef, JoinFault> {
        arrow_cast::cast_with_options(&self.values, to, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(|error| self.wrong_type(expected, error))
    }
}

/// The column with this name, or failing that, with this name in another case.
fn find(table: &RecordBatch, name: &str) -> Result<Option<Column>, JoinFault> {
    let schema = table.schema();
    let named = |is_match: fn(&str, &str) -> bool| {
        Vec::from_iter((0..table.num_columns()).filter(|&index| is_match(schema.field(index).name().trim(), name)))
    };
    let mut found = named(|a, b| a == b);
    if found.is_empty() {
        found = named(str::eq_ignore_ascii_case);
    }
    match found[..] {
        [] => Ok(None),
        [index] => {
            let mut column = Column {
                name: schema.field(index).name().trim().to_owned(),
                values: table.column(index).clone(),
                index,
            };
            if let DataType::Dictionary(_, values) = column.values.data_type() {
                column.values = column.cast(values, "plain values")?;
            }
            Ok(Some(column))
        }
        _ => Err(JoinFault::RepeatedColumn { column: name.to_owned() }),
    }
}

fn id_texts(id: &Column) -> Result<StringArray, JoinFault> {
    let inexact = |index: usize| JoinFault::InexactId { column: id.name.clone(), row: index + 1 };
    if let Some(index) = (0..id.values.len()).find(|&index| id.values.is_null(index)) {
        return Err(inexact(index));
    }
    if !id.values.data_type().is_floating() {
        return Ok(id.cast(&DataType::Utf8, "ids")?.as_string().clone());
    }
    // pandas turns a column of integers into floats as soon as it has had a gap.
    let floats = id.cast(&DataType::Float64, "ids")?;
    let floats = floats.as_primitive::<Float64Type>().values();
    match floats.iter().position(|id| id.fract() != 0.0 || id.abs() > LARGEST_EXACT_FLOAT) {
        Some(index) => Err(inexact(index)),
        None => Ok(StringArray::from_iter_values(floats.iter().map(|&id| (id as i64).to_string()))),
    }
}

fn rows_by_id(ids: &StringArray) -> Result<HashMap<String, u64>, JoinFault> {
    let mut rows = HashMap::with_capacity(ids.len());
    for (row, id) in ids.iter().flatten().enumerate() {
        match rows.entry(id.trim().to_owned()) {
            Entry::Vacant(vacant) => _ = vacant.insert(row as u64),
            Entry::Occupied(first) => {
                return Err(JoinFault::RepeatedId { id: id.to_owned(), rows: (*first.get() as usize + 1, row + 1) });
            }
        }
    }
    Ok(rows)
}

/// A fingerprint as it is stored.
pub(crate) fn fingerprint_text(sum: u64) -> String {
    format!("xxh64:{sum:016x}")
}

fn hashes(ids: &StringArray, columns: &[&Column]) -> Result<Vec<u64>, JoinFault> {
    let options = FormatOptions::default();
    let mut formatters = Vec::new();
    for column in columns {
        let formatter = ArrayFormatter::try_new(&column.values, &options);
        formatters.push(formatter.map_err(|error| column.wrong_type("plain values", error))?);
    }
    let mut hashes = Vec::with_capacity(ids.len());
    for (row, id) in ids.iter().flatten().enumerate() {
        let mut hasher = twox_hash::XxHash64::with_seed(0);
        hasher.write(id.as_bytes());
        for (formatter, column) in formatters.iter().zip(columns) {
            let cell = formatter.value(row).try_to_string();
            hasher.write(&[0]);
            hasher.write(cell.map_err(|error| column.wrong_type("plain values", error))?.as_bytes());
        }
        hashes.push(hasher.finish());
    }
    Ok(hashes)
}
