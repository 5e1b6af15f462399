//! CSV, ECSV and whitespace tables. Cells stay text here: only the plan knows which must be numbers.

mod cells;
mod ecsv;
mod header;
pub(super) mod lines;
mod unnamed;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use cells::Cells;
pub(super) use ecsv::Declarations;
use header::{Header, is_comment};
use lines::{Fields, Lines, Split, WHITESPACE};

use super::{BATCH_VALUES, Batch, Contents, Table, UNIT, UNTYPED};
use crate::ReadOptions;
use crate::error::{Fault, Parsed, quoted};
use crate::extract::looks_numeric;
use crate::names::KnownNames;

const BATCH_BYTES: usize = 1 << 20;

pub(super) fn open(contents: Contents, options: &ReadOptions) -> Parsed<Table> {
    let limits = options.limits;
    let header =
        header::find(&mut Lines::new(&contents, limits.line_bytes), &KnownNames::new(options), limits.columns)?;
    let field = |(index, name): (usize, &String)| {
        let mut metadata = HashMap::new();
        if header.declared.get(name, "datatype") != Some("string") {
            metadata.insert(UNTYPED.to_owned(), String::new());
        }
        metadata.extend(header.units.get(index).map(|unit| (UNIT.to_owned(), unit.clone())));
        let list = || DataType::LargeList(Arc::new(Field::new_list_field(DataType::LargeUtf8, true)));
        let data_type = if header.is_array[index] { list() } else { DataType::LargeUtf8 };
        header.declared.with_unit(Field::new(name, data_type, true).with_metadata(metadata))
    };
    let schema = Arc::new(Schema::new(header.names.iter().enumerate().map(field).collect::<Vec<_>>()));
    let format = match header.delimiter {
        _ if header.is_ecsv => "ECSV",
        WHITESPACE => "text",
        _ => "CSV",
    };
    let warning = header.declared.warning.clone();
    let allows_decimal_comma = header.delimiter != b',';
    let mut table = Table::new(format, schema.clone(), move |selection| {
        let mut rows = Rows {
            lines: Lines::new(&contents, limits.line_bytes),
            schema: Arc::new(schema.project(&selection.roots)?),
            selected: selection.roots.clone(),
            header,
            skips_repeats: selection.skips_repeats,
            repeated: Vec::new(),
            line: Vec::new(),
            fields: Fields::default(),
            warning: None,
        };
        Ok(Box::new(std::iter::from_fn(move || rows.next_batch().transpose())))
    });
    table.allows_decimal_comma = allows_decimal_comma;
    table.warnings.extend(warning);
    Ok(table)
}

struct Rows {
    lines: Lines,
    header: Header,
    selected: Vec<usize>,
    skips_repeats: bool,
    /// The start of the last row, to just past its last selected field, if a row that starts so may be skipped.
    repeated: Vec<u8>,
    schema: SchemaRef,
    line: Vec<u8>,
    fields: Fields,
    warning: Option<(&'static str, String)>,
}

impl Rows {
    fn next_batch(&mut self) -> Parsed<Option<Batch>> {
        let mut columns: Vec<_> = self.selected.iter().map(|_| Cells::default()).collect();
        let (mut numbers, mut bytes) = (Vec::new(), 0);
        while numbers.len() < BATCH_VALUES && bytes < BATCH_BYTES {
            let Some(number) = self.next_row()? else { break };
            for (&column, cells) in self.selected.iter().zip(&mut columns) {
                let cell = self.fields.get(&self.line, column);
                if self.header.is_array[column] {
                    cells.push_array(&cell).map_err(|problem| self.fault(number, column, problem))?;
                } else {
                    cells.push(&cell);
                }
            }
            if self.skips_repeats {
                let end = self.selected.last().and_then(|last| self.fields.start(last + 1));
                self.line[..end.unwrap_or(0)].clone_into(&mut self.repeated);
            }
            numbers.push(number);
            bytes += self.line.len();
        }
        if numbers.is_empty() && self.warning.is_none() {
            return Ok(None);
        }
        let finish = |((cells, field), &column): ((Cells, &FieldRef), &usize)| {
            cells.finish(field.data_type()).map_err(|(row, problem)| self.fault(numbers[row], column, problem))
        };
        let columns =
            columns.into_iter().zip(self.schema.fields()).zip(&self.selected).map(finish).collect::<Parsed<_>>()?;
        let batch = Batch::new(self.schema.clone(), columns, numbers.len())?;
        Ok(Some(Batch { lines: Some(numbers), warning: self.warning.take(), ..batch }))
    }

    fn fault(&self, line: u64, column: usize, problem: String) -> Fault {
        Fault::at(format!("line {line}, column `{}`", self.header.names[column]), problem)
    }

    /// Reads and splits the next row of data, and returns the number of its first line.
    fn next_row(&mut self) -> Parsed<Option<u64>> {
        let (delimiter, expected) = (self.header.delimiter, self.header.names.len());
        loop {
            self.line.clear();
            if !self.lines.append(&mut self.line)? {
                return Ok(None);
            }
            let number = self.lines.number;
            let fault = |problem: String| Err(Fault::at(format!("line {number}"), problem));
            if number <= self.header.lines
                || self.line.iter().all(|&byte| byte == delimiter || b" \t\x1a".contains(&byte))
            {
                continue;
            }
            let has_whole_quotes = || self.line.iter().filter(|&&byte| byte == b'"').count() % 2 == 0;
            if !self.repeated.is_empty() && self.line.starts_with(&self.repeated) && has_whole_quotes() {
                continue;
            }
            // Room for the message about a wrong count to give the real one.
            let limit = expected + 1000;
            let mut split = self.fields.split(&self.line, delimiter, limit);
            if is_comment(&self.line) {
                self.note_comment(number);
                continue;
            }
            // The AAVSO escapes the quotes in a comment with backslashes.
            let is_amiss = split != Split::Complete || self.fields.len() != expected;
            if is_amiss && let Some(line) = lines::with_doubled_quotes(&self.line, delimiter, expected) {
                self.line = line;
                split = self.fields.split(&self.line, delimiter, limit);
            }
            while split == Split::OpenQuote {
                self.line.push(b'\n');
                let from = self.line.len();
                if !self.lines.append(&mut self.line)? {
                    return fault("a quote opens here and never closes; close or remove it".to_owned());
                }
                if memchr::memchr_iter(b'"', &self.line[from..]).count() % 2 == 1 {
                    split = self.fields.split(&self.line, delimiter, limit);
                }
            }
            let cell = |index| self.fields.get(&self.line, index);
            let found = self.fields.len();
            // What follows looks for rows that are no data, and none of those starts with a digit.
            if found == expected && self.line[0].is_ascii_digit() {
                return Ok(Some(number));
            }
            if (0..found).all(|index| cell(index).is_empty()) {
                continue;
            }
            if found != expected {
                let shown = quoted(&String::from_utf8_lossy(&self.line));
                let advice = if found > expected && delimiter == b',' {
                    "quote cells that hold commas, and write decimal points or separate with semicolons"
                } else {
                    "correct the line, or start it with #"
                };
                return fault(format!("{shown} has {found} fields where the table has {expected}; {advice}"));
            }
            if ["total", "totals", "grand total"].iter().any(|word| cell(0).eq_ignore_ascii_case(word.as_bytes())) {
                return fault("this row of totals is no observation; remove it, or start it with #".to_owned());
            }
            // Files that were joined with `cat` repeat the header.
            if !self.header.names.iter().enumerate().all(|(index, name)| *cell(index) == *name.as_bytes()) {
                return Ok(Some(number));
            }
        }
    }

    /// An id may start with `#`, so a comment that could be a row is not passed over in silence.
    fn note_comment(&mut self, number: u64) {
        let cells = (0..self.fields.len()).map(|index| self.fields.get(&self.line, index));
        let numeric = cells.filter(|cell| str::from_utf8(cell).is_ok_and(looks_numeric)).count();
        if self.fields.len() == self.header.names.len() && numeric >= 2 && self.warning.is_none() {
            let text =
                format!("line {number} looks like data but is skipped as a comment; quote an id that starts with #");
            self.warning = Some(("commented row", text));
        }
    }
}
