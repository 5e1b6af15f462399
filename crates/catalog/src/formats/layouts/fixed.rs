//! The rows of a table whose columns are at fixed places in the line.

use std::ops::Range;

use arrow_schema::Field;

use super::Text;
use crate::error::{Parsed, quoted};
use crate::formats::InputTable;
use crate::formats::text::lines::{Fields, Split, WHITESPACE};
use crate::formats::text_cells::{self, Cells};

pub(super) struct Column {
    pub field: Field,
    /// In characters from the start of the line.
    pub place: Range<usize>,
    /// What stands for no value, and that as a number.
    null: Option<(String, Option<f64>)>,
    /// Declared to be text, in which `-` and `007` mean themselves.
    pub is_text: bool,
}

impl Column {
    pub fn new(name: &str, unit: Option<&str>, place: Range<usize>) -> Self {
        Self { field: text_cells::field(name, unit, false), place, null: None, is_text: false }
    }

    pub fn set_null(&mut self, null: Option<&str>) {
        self.null = null.map(|null| (null.to_owned(), null.parse().ok()));
    }

    fn is_null(&self, cell: &str) -> bool {
        let is_declared = |(text, number): &(String, Option<f64>)| {
            cell == text || !self.is_text && number.is_some() && *number == cell.parse().ok()
        };
        self.null.as_ref().is_some_and(is_declared) || !self.is_text && cell.bytes().all(|byte| byte == b'-')
    }
}

/// The trimmed cells of `line` at `places`, which are in order; `None` if it has anything between or after them.
pub(super) fn cells_at(line: &str, places: impl Iterator<Item = Range<usize>>) -> Option<Vec<&str>> {
    if line.contains('\t') {
        return None;
    }
    let starts: Option<Vec<usize>> = (!line.is_ascii()).then(|| line.char_indices().map(|(at, _)| at).collect());
    let byte = |at: usize| starts.as_ref().map_or(at.min(line.len()), |starts| *starts.get(at).unwrap_or(&line.len()));
    let is_gap = |text: &str| text.bytes().all(|byte| b" |:".contains(&byte));
    let (mut cells, mut covered) = (Vec::new(), 0);
    for place in places {
        let (start, end) = (byte(place.start), byte(place.end));
        if start > covered && !is_gap(&line[covered..start]) {
            return None;
        }
        cells.push(line[start..end].trim());
        covered = covered.max(end);
    }
    is_gap(&line[covered..]).then_some(cells)
}

struct Rows {
    text: Text,
    columns: Vec<Column>,
    comments: &'static [char],
    header: Vec<String>,
    /// Whether a cell was blank or held a space. Until then a row that was typed out of line can be read by its words.
    needs_places: bool,
    /// The characters in the longest row so far.
    widest: usize,
}

/// Reads the rest of `text`, but for lines that start with one of `comments`, and those of the `header`, which come
/// again where files were joined.
pub(super) fn table(
    format: &'static str,
    text: Text,
    columns: Vec<Column>,
    comments: &'static [char],
    header: Vec<String>,
) -> InputTable {
    let fields = columns.iter().map(|column| column.field.clone()).collect();
    let mut rows = Rows { text, columns, comments, header, needs_places: false, widest: 0 };
    let mut table = text_cells::table(format, fields, move |cells| rows.read(cells));
    table.allows_decimal_comma = true;
    table
}

impl Rows {
    fn read(&mut self, out: &mut Cells) -> Parsed<bool> {
        while self.text.advance()? {
            let line = &self.text.line;
            if !line.trim_start().starts_with(self.comments) && !self.header.contains(line) {
                if line.len() > self.widest {
                    self.widest = self.widest.max(line.chars().count());
                }
                return if self.is_cut() { Err(self.text.cut_short()) } else { self.push(out).map(|()| true) };
            }
        }
        Ok(false)
    }

    /// Whether the file ends in this row without a line end, sooner than other rows do, and not in its last text.
    fn is_cut(&self) -> bool {
        let Some(last) = self.columns.last().filter(|_| !self.text.lines.was_ended) else { return false };
        let width = String::from_utf8_lossy(&self.text.bytes).chars().count();
        let is_in_text = width > last.place.start
            && (last.is_text
                || !self.text.line.ends_with(|letter: char| letter.is_ascii_digit() || "+-.".contains(letter)));
        width < self.widest.min(last.place.end) && !is_in_text
    }

    fn push(&mut self, out: &mut Cells) -> Parsed<()> {
        let line = &self.text.line;
        let mut push = |index: usize, cell: &str| {
            if !out.wants(index) {
                return Ok(());
            }
            let column = &self.columns[index];
            let pushed = out.push(index, if column.is_null(cell) { "" } else { cell });
            pushed
                .map_err(|fault| fault.placed(format!("line {}, column `{}`", self.text.number(), column.field.name())))
        };
        let (mut words, count) = (Fields::default(), self.columns.len());
        let mut has_a_word_for_each =
            || words.split(line.as_bytes(), WHITESPACE, count + 1) == Split::Complete && words.len() == count;
        let mut needs_places = self.needs_places;
        if let Some(cells) = cells_at(line, self.columns.iter().map(|column| column.place.clone())) {
            needs_places = needs_places || cells.iter().any(|cell| cell.is_empty() || cell.contains(' '));
            cells.iter().enumerate().try_for_each(|(index, cell)| push(index, cell))?;
        } else if !needs_places && has_a_word_for_each() {
            (0..count)
                .try_for_each(|index| push(index, &String::from_utf8_lossy(&words.get(line.as_bytes(), index))))?;
        } else {
            let problem = format!("{} does not fit the places of the table's {count} columns", quoted(line));
            return Err(self.text.fault(problem + "; line it up with the header, or remove it"));
        }
        out.lines.push(self.text.number());
        self.needs_places = needs_places;
        Ok(())
    }
}
