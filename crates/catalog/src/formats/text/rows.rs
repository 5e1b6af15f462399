//! Splits one block of text into rows and fields.
//!
//! A plain row is read from the positions of the block's delimiters. Any other line goes through [`Fields::split`].

use std::borrow::Cow;

use memchr::memchr2;

use super::blocks::{BLOCK_BYTES, Block};
use super::columns::{SplitRows, Wanted};
use super::header::{Header, is_comment, is_qdp_command};
use super::lines::{Fields, Split, WHITESPACE, too_long, with_doubled_quotes};
use super::structure::Structure;
use crate::cells::looks_numeric;
use crate::error::{Fault, Parsed, quoted};
use crate::formats::Batch;
use crate::memory;

/// What one byte of a block can grow to: an array's entry of two bytes gets an offset and a copy.
const GROWTH: usize = 12;

/// What is the same for all blocks of a file.
pub(super) struct RowFormat {
    pub header: Header,
    pub wanted: Vec<Wanted>,
    /// The wanted columns are the first, and a row that repeats them may be left out.
    pub skips_repeats: bool,
    /// These two are those of the [`Selection`](crate::formats::Selection).
    pub starts_with_id: bool,
    pub first_value: usize,
    pub line_limit: usize,
}

pub(super) fn parse(format: &RowFormat, block: Block) -> Parsed<Batch> {
    let Block { mut bytes, lines_before, ends_abruptly } = block;
    memory::ensure_room(GROWTH * bytes.len())?;
    let delimiter = format.header.delimiter;
    let mut rows = Rows {
        format,
        bytes: &bytes,
        ends_abruptly,
        at: 0,
        line: lines_before,
        lines: Vec::new(),
        first_fields: Vec::new(),
        found_starts: 0,
        copied: Vec::new(),
        copied_starts: Vec::new(),
        fields: Fields::default(),
        warning: None,
    };
    let (mut repeats, mut field_starts) = (None, Vec::new());
    // A block with a huge line is not worth a position for each of its delimiters.
    if bytes.len() <= 4 * BLOCK_BYTES {
        if format.skips_repeats
            && let structure = Structure::of(&bytes, None)
            && !structure.has_open_quotes
        {
            repeats = Some(rows.read_without_repeats(&structure.line_starts)?);
        } else if delimiter != WHITESPACE {
            let structure = Structure::of(&bytes, Some(delimiter));
            rows.read_by_structure(&structure)?;
            field_starts = structure.field_starts;
        }
    }
    if rows.at < bytes.len() {
        rows.reserve_for_the_rest();
    }
    while rows.at < bytes.len() {
        rows.read_general_row()?;
    }
    let Rows { lines, first_fields, copied, copied_starts, warning, .. } = rows;
    bytes.extend(copied);
    field_starts.extend(copied_starts);
    let split = SplitRows { bytes, field_starts, rows: first_fields, lines };
    Ok(Batch { repeats, warning, ..split.into_batch(&format.wanted, delimiter != b',')? })
}

/// Whether `at` lies between a carriage return and its line feed.
fn splits_line_end(bytes: &[u8], at: usize) -> bool {
    bytes[at - 1] == b'\r' && bytes.get(at) == Some(&b'\n')
}

/// Whether `bytes` starts with the first `length` bytes of `row`. Ids are short, so this seldom needs a call.
fn starts_alike(bytes: &[u8], row: &[u8], length: usize) -> bool {
    match (bytes.first_chunk(), row.first_chunk()) {
        (Some(own), Some(other)) if length < 16 => {
            (u128::from_le_bytes(*own) ^ u128::from_le_bytes(*other)) & ((1 << (8 * length)) - 1) == 0
        }
        _ => bytes.starts_with(&row[..length]),
    }
}

fn is_totals(cell: &[u8]) -> bool {
    ["total", "totals", "grand total"].iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

struct Rows<'a> {
    format: &'a RowFormat,
    bytes: &'a [u8],
    ends_abruptly: bool,
    /// Where the next line starts, and the number of the one before it.
    at: usize,
    line: u64,
    /// The first line of each row so far.
    lines: Vec<u64>,
    /// The first field of each row so far, among the `found_starts` of the structure and then `copied_starts`.
    first_fields: Vec<usize>,
    found_starts: usize,
    /// The cells of the rows that were not plain. They are appended to `bytes`.
    copied: Vec<u8>,
    copied_starts: Vec<usize>,
    fields: Fields,
    warning: Option<(&'static str, String)>,
}

impl<'a> Rows<'a> {
    fn next_line(&mut self) -> Parsed<&'a [u8]> {
        let rest = &self.bytes[self.at..];
        let line = &rest[..memchr2(b'\n', b'\r', rest).expect("a block ends with a line end")];
        self.at += line.len() + 1;
        self.at += usize::from(splits_line_end(self.bytes, self.at));
        self.line += 1;
        self.check_length(line.len()).map(|()| line)
    }

    /// Room for the first rows, which are all that a small file has.
    fn reserve_for_the_rest(&mut self) {
        const ROWS: usize = 128;
        self.lines.reserve(ROWS);
        self.first_fields.reserve(ROWS);
        self.copied.reserve((self.bytes.len() - self.at).min(64 * ROWS));
        self.copied_starts.reserve(4 * ROWS);
    }

    fn check_length(&self, bytes: usize) -> Parsed<()> {
        if bytes > self.format.line_limit { Err(too_long(bytes, self.format.line_limit, self.line)) } else { Ok(()) }
    }

    /// Reads the whole block, and returns how many rows each row that was kept stands for.
    fn read_without_repeats(&mut self, line_starts: &[usize]) -> Parsed<Vec<usize>> {
        let (bytes, mut repeats) = (self.bytes, Vec::new());
        let mut line_starts = line_starts.iter().copied().filter(|&start| !splits_line_end(bytes, start));
        while self.at < bytes.len() {
            let row = &bytes[self.at..];
            if !self.read_general_row()? {
                continue;
            }
            // The wanted fields, and the delimiter after them.
            let length = self.fields.start(self.format.wanted.len()).unwrap_or(0);
            let (mut at, mut skipped) = (self.at, 0);
            while length > 0 && starts_alike(&bytes[at..], row, length) {
                at = line_starts.find(|&start| start > at).unwrap_or(bytes.len());
                skipped += 1;
            }
            (self.at, self.line) = (at, self.line + skipped as u64);
            repeats.push(1 + skipped);
        }
        Ok(repeats)
    }

    fn read_by_structure(&mut self, structure: &Structure) -> Parsed<()> {
        let (bytes, starts) = (self.bytes, &structure.field_starts[..]);
        let (count, line_limit) = (self.format.header.names.len(), self.format.line_limit);
        self.found_starts = starts.len();
        self.lines.reserve(structure.line_starts.len());
        self.first_fields.reserve(structure.line_starts.len());
        let mut first = 0;
        for &next_line in &structure.line_starts {
            let start = self.at;
            if next_line <= start {
                continue;
            }
            while starts[first] < start {
                first += 1;
            }
            let field = |index: usize| &bytes[starts[first + index]..starts[first + index + 1] - 1];
            let is_plain = starts.get(first + count) == Some(&next_line)
                && next_line - 1 - start <= line_limit
                && (!structure.has_complex_quotes || (0..count).all(|index| has_simple_quotes(field(index))))
                && (bytes[start].is_ascii_digit() || self.starts_data(field(0)));
            if is_plain {
                self.at = next_line + usize::from(splits_line_end(bytes, next_line));
                self.line += 1;
                self.lines.push(self.line);
                self.first_fields.push(first);
                first += count;
            } else {
                self.read_general_row()?;
            }
        }
        Ok(())
    }

    /// Whether a row with this first field is surely no comment, blank row, repeated header or row of totals.
    fn starts_data(&self, field: &[u8]) -> bool {
        let trimmed = if let [b'"', inside @ .., _] = field { inside } else { field }.trim_ascii();
        trimmed.first().is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && !self.format.header.is_qdp
            && trimmed != self.format.header.names[0].as_bytes()
            && !is_totals(trimmed)
    }

    /// Reads the next line, or more if a quote stays open. True if they are a row of data.
    fn read_general_row(&mut self) -> Parsed<bool> {
        let Header { names, delimiter, .. } = &self.format.header;
        let (delimiter, expected) = (*delimiter, names.len());
        let mut line = self.next_line()?;
        let number = self.line;
        let fault = |problem: String| Err(Fault::at(format!("line {number}"), problem));
        if line.iter().all(|&byte| byte == delimiter || b" \t\x1a".contains(&byte)) {
            return Ok(false);
        }
        // Room for the message about a wrong count to give the real one.
        let limit = expected + 1000;
        let mut split = self.fields.split(line, delimiter, limit);
        if self.format.header.is_qdp && is_qdp_command(line) || is_comment(line) && !self.is_row_with_mark(line) {
            return Ok(false);
        }
        // The AAVSO escapes the quotes in a comment with backslashes.
        let is_malformed = split != Split::Complete || self.fields.len() != expected;
        let mended = is_malformed.then(|| with_doubled_quotes(line, delimiter, expected)).flatten();
        if let Some(mended) = &mended {
            (line, split) = (mended, self.fields.split(mended, delimiter, limit));
        }
        let mut joined = Vec::new();
        if split == Split::OpenQuote {
            joined.extend_from_slice(line);
            loop {
                if self.at == self.bytes.len() {
                    return fault("a quote opens here and never closes; close or remove it".to_owned());
                }
                let more = self.next_line()?;
                joined.push(b'\n');
                joined.extend_from_slice(more);
                self.check_length(joined.len())?;
                let closes = memchr::memchr_iter(b'"', more).count() % 2 == 1;
                if closes && self.fields.split(&joined, delimiter, limit) != Split::OpenQuote {
                    break;
                }
            }
            line = &joined;
        }
        let found = self.fields.len();
        let cell = |index| if index < found { self.fields.get(line, index) } else { Cow::Borrowed(&[][..]) };
        // Blank rows, totals and repeated headers never start with a digit.
        if found != expected || !line[0].is_ascii_digit() {
            if (0..found).all(|index| cell(index).is_empty()) {
                return Ok(false);
            }
            let is_cut = self.ends_abruptly && self.at == self.bytes.len();
            if found > expected || found < expected && (is_cut || !self.only_lacks_last_cells(line)) {
                let shown = quoted(&String::from_utf8_lossy(line));
                let advice = if found > expected && delimiter == b',' {
                    "quote cells that hold commas, and write decimal points or separate with semicolons"
                } else if found < expected && is_cut {
                    "the file seems to be cut short, so copy it again; if it is whole, end it with a line break"
                } else {
                    "correct the line, or start it with #"
                };
                return fault(format!("{shown} has {found} fields where the table has {expected}; {advice}"));
            }
            if is_totals(&cell(0)) {
                return fault("this is a row of totals, not an observation; remove it, or start it with #".to_owned());
            }
            // Files that were joined with `cat` repeat the header.
            if names.iter().enumerate().all(|(index, name)| *cell(index) == *name.as_bytes()) {
                return Ok(false);
            }
        }
        self.first_fields.push(self.found_starts + self.copied_starts.len());
        self.copied_starts.push(self.bytes.len() + self.copied.len());
        let mut wanted = self.format.wanted.iter().map(|wanted| wanted.index).peekable();
        for index in 0..=self.format.wanted.last().map_or(0, |last| last.index) {
            if wanted.next_if_eq(&index).is_some() {
                let cell = cell(index);
                let quote: &[u8] = if cell.starts_with(b"\"") { b"\"" } else { b"" };
                [quote, &cell, quote].into_iter().for_each(|bytes| self.copied.extend_from_slice(bytes));
            }
            self.copied.push(b'\n');
            self.copied_starts.push(self.bytes.len() + self.copied.len());
        }
        self.lines.push(number);
        Ok(true)
    }

    fn is_numeric(&self, line: &[u8], index: usize) -> bool {
        str::from_utf8(&self.fields.get(line, index)).is_ok_and(looks_numeric)
    }

    /// Whether the cells of a short row are surely in their own columns, as when a spreadsheet omits empty last cells.
    fn only_lacks_last_cells(&self, line: &[u8]) -> bool {
        let (header, found) = (&self.format.header, self.fields.len());
        let mut numeric = (0..found).filter(|&index| self.is_numeric(line, index)).peekable();
        // Between spaces, a blank cell shifts those after it. That is harmless only if the row then has no value.
        let may_be_shifted = header.delimiter == WHITESPACE && self.format.first_value < found;
        !may_be_shifted && numeric.peek().is_some() && numeric.all(|index| !header.is_words[index])
    }

    /// Whether a line that starts as a comment does is a row with an id such as `#13`.
    fn is_row_with_mark(&mut self, line: &[u8]) -> bool {
        let count = self.fields.len();
        let (Some(b'#'), Some(second)) = (line.first(), line.get(1)) else { return false };
        let numeric = (1..count).filter(|&index| self.is_numeric(line, index)).count();
        let looks_like_row = count == self.format.header.names.len()
            && !second.is_ascii_whitespace()
            && (numeric >= 2 || second.is_ascii_digit() && self.format.starts_with_id);
        let is_first_used = self.format.wanted.first().is_some_and(|wanted| wanted.index == 0);
        if looks_like_row && !is_first_used && self.warning.is_none() {
            let text = format!(
                "line {} looks like data but is skipped as a comment; quote a cell that starts with #",
                self.line
            );
            self.warning = Some(("commented row", text));
        }
        looks_like_row && self.format.starts_with_id
    }
}

/// Whether a field is unquoted, or quoted with no quote inside. A padded field counts as neither.
fn has_simple_quotes(field: &[u8]) -> bool {
    match field {
        [b'"', inside @ .., b'"'] => inside.iter().all(|&byte| byte != b'"'),
        [b'"' | b' ' | b'\t', ..] => false,
        _ => true,
    }
}
