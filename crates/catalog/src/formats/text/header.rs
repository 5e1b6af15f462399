//! Finds the header and the delimiter of a text table in its first lines.

use std::borrow::Cow;
use std::cell::RefCell;

use super::cells::array_body;
use super::ecsv::Declarations;
use super::lines::{Fields, Lines, Split, WHITESPACE};
use super::unnamed::guesses;
use crate::cells::{is_missing, is_missing_number, looks_numeric};
use crate::error::{Fault, Parsed, quoted};
use crate::formats::{ColumnGuess, HTML};
use crate::names::KnownNames;
use crate::units::is_unit;

/// In order of preference: a comma may be a decimal mark, and a space may be padding.
const DELIMITERS: [u8; 5] = [b'\t', b';', b',', b'|', WHITESPACE];
const SAMPLE_LINES: usize = 64;
const SAMPLE_BYTES: usize = 4 << 20;

pub(super) struct Header {
    pub names: Vec<String>,
    pub units: Vec<String>,
    pub is_array: Vec<bool>,
    /// Whether each column has only words in the first rows.
    pub is_words: Vec<bool>,
    pub delimiter: u8,
    /// How many lines come before the data.
    pub lines: u64,
    pub declared: Declarations,
    pub is_ecsv: bool,
    /// In a QDP file, every line that starts with a word is a command.
    pub is_qdp: bool,
}

struct Line<'a> {
    number: u64,
    /// Without the comment marks.
    text: &'a str,
    is_comment: bool,
    /// Whether it has only digits, signs, points and separators, as most rows do. It then holds no name and no array.
    is_plain: bool,
}

/// `!` starts a comment in QDP, a backslash a keyword of an IPAC table, and backticks a Markdown fence.
pub(super) fn is_comment(line: &[u8]) -> bool {
    const SPREADSHEET_ERRORS: [&[u8]; 6] = [b"N/A", b"DIV/0!", b"VALUE!", b"REF!", b"NUM!", b"NAME?"];
    match line.trim_ascii_start() {
        [b'#', rest @ ..] => !SPREADSHEET_ERRORS.iter().any(|error| rest.starts_with(error)),
        [b'!' | b'\\', ..] | [b'`', b'`', b'`', ..] => true,
        _ => false,
    }
}

pub(super) fn is_qdp_command(line: &[u8]) -> bool {
    line.trim_ascii_start().first().is_some_and(|&byte| byte.is_ascii_alphabetic() || byte == b'@')
}

/// `READ SERR` or `READ TERR`, which tells QDP where the errors are.
fn is_qdp_read(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let mut next_is =
        |known: &[&str]| words.next().is_some_and(|word| known.iter().any(|own| own.eq_ignore_ascii_case(word)));
    is_qdp_command(line.as_bytes()) && next_is(&["READ"]) && next_is(&["SERR", "TERR"])
}

/// The first lines. Their texts are kept in `all`.
fn sample<'a>(lines: &mut Lines, all: &'a mut String) -> Parsed<Vec<Line<'a>>> {
    let (mut sample, mut rows, mut bytes, mut line) = (Vec::with_capacity(SAMPLE_LINES), 0, 0, Vec::new());
    while rows < SAMPLE_LINES && (bytes < SAMPLE_BYTES || rows < 2) && lines.append(&mut line)? {
        if line.contains(&0) && rows == 0 {
            return Err(Fault::new(
                "it holds binary data of no known format, or UTF-16 without a byte-order mark; give Parquet, Arrow, \
                 FITS, VOTable, Avro, JSON, or text in UTF-8",
            ));
        }
        let is_comment = is_comment(&line);
        let text = String::from_utf8_lossy(&line);
        let text = if is_comment { text.trim_start().trim_start_matches(['#', '!']) } else { &text };
        let is_blank = text.bytes().all(|byte| b" \t,;\"".contains(&byte));
        if !is_blank && (!is_comment || bytes < SAMPLE_BYTES) {
            sample.push((lines.number, all.len()..all.len() + text.len(), is_comment));
            all.push_str(text);
            rows += usize::from(!is_comment);
            bytes += line.len();
        }
        line.clear();
    }
    let line = |(number, place, is_comment)| {
        let text: &str = &all[place];
        let is_plain = text.bytes().all(|byte| matches!(byte, b'+'..=b';' | b' ' | b'\t'));
        Line { number, text, is_comment, is_plain }
    };
    Ok(sample.into_iter().map(line).collect())
}

fn refuse_html(first: &str) -> Parsed<()> {
    let start = first.trim_start().chars().take(16).collect::<String>().to_ascii_lowercase();
    let is_html = ["<!doctype", "<html", "<head", "<body"].iter().any(|tag| start.starts_with(tag));
    if is_html { Err(Fault::new(HTML)) } else { Ok(()) }
}

struct Sniffer<'a> {
    sample: &'a [Line<'a>],
    delimiters: Vec<u8>,
    known: &'a KnownNames,
    limit: usize,
    /// Kept from line to line for its memory.
    fields: RefCell<Fields>,
}

fn numeric_cells(cells: &[Cow<str>]) -> usize {
    cells.iter().filter(|cell| looks_numeric(array_body(cell).unwrap_or(cell))).count()
}

fn is_data(cells: &[Cow<str>]) -> bool {
    numeric_cells(cells) >= 2
}

fn is_rule(line: &str) -> bool {
    line.bytes().all(|byte| b"-=+:|,; \t".contains(&byte))
}

impl<'a> Sniffer<'a> {
    fn cells(&self, index: usize, delimiter: u8) -> Parsed<Vec<Cow<'a, str>>> {
        let mut cells = Vec::new();
        self.add_cells(index, delimiter, &mut cells).map(|()| cells)
    }

    fn add_cells(&self, index: usize, delimiter: u8, cells: &mut Vec<Cow<'a, str>>) -> Parsed<()> {
        let (mut fields, line) = (self.fields.borrow_mut(), &self.sample[index]);
        if fields.split(line.text.as_bytes(), delimiter, self.limit) == Split::TooManyFields && !line.is_comment {
            let found = line.text.bytes().filter(|&byte| byte == delimiter).count() + 1;
            let fault = Fault::over_limit(found, "columns", self.limit, "‹max_columns›");
            return Err(fault.placed(format!("line {}", line.number)));
        }
        let cell = |at| match fields.get(line.text.as_bytes(), at) {
            Cow::Borrowed(cell) => str::from_utf8(cell).unwrap_or_default().trim().into(),
            Cow::Owned(cell) => String::from_utf8_lossy(&cell).trim().to_owned().into(),
        };
        cells.extend((0..fields.len()).map(cell));
        Ok(())
    }

    fn rows_from(&self, index: usize) -> impl Iterator<Item = usize> + Clone {
        (index..self.sample.len()).filter(|&index| !self.sample[index].is_comment)
    }

    fn delimiters_of(&self, index: usize) -> impl Iterator<Item = u8> {
        let text = self.sample[index].text.as_bytes();
        self.delimiters.iter().copied().filter(|delimiter| *delimiter == WHITESPACE || text.contains(delimiter))
    }

    /// The line among `candidates` with the most names of light-curve columns, and its delimiter.
    fn by_names(&self, candidates: impl Iterator<Item = usize>) -> Parsed<Option<(usize, u8)>> {
        let mut best = None;
        let has_letters = |line: &Line| !line.is_plain && line.text.contains(char::is_alphabetic);
        for index in candidates.filter(|&index| has_letters(&self.sample[index])) {
            // Within a line, fitting the rows counts most: spaces would split `UT Date` into more names.
            let mut of_line = None;
            let mut has_delimiter = false;
            for delimiter in self.delimiters_of(index) {
                // Where another delimiter fits the rows, spaces are part of the names.
                if delimiter == WHITESPACE && has_delimiter {
                    break;
                }
                let cells = self.cells(index, delimiter)?;
                has_delimiter |= delimiter != WHITESPACE
                    && cells.len() >= 2
                    && self.rows_from(index + 1).next().is_some()
                    && self.data_delimiter(index + 1, cells.len(), delimiter)? == Some(delimiter);
                let names = cells.iter().filter(|cell| self.known.contains(cell)).count();
                if names >= 2 && self.is_units_row(index, &cells, delimiter)? {
                    break;
                }
                let fits = names >= 2 && self.data_delimiter(index + 1, cells.len(), delimiter)?.is_some();
                let is_possible = fits || names >= 2 && !self.sample[index].is_comment;
                if is_possible && of_line.is_none_or(|(_, did_fit, _): (_, bool, _)| fits && !did_fit) {
                    of_line = Some((names, fits, delimiter));
                }
            }
            if let Some((names, fits, delimiter)) = of_line
                && best.is_none_or(|(score, _)| (names, fits) > score)
            {
                best = Some(((names, fits), (index, delimiter)));
            }
            if best.is_some_and(|((names, fits), _)| names >= 3 && fits) {
                break;
            }
        }
        Ok(best.map(|(_, found)| found))
    }

    /// The delimiter that gives the next row `count` fields. Some services put commas in the header alone.
    fn data_delimiter(&self, from: usize, count: usize, of_header: u8) -> Parsed<Option<u8>> {
        let Some(row) = self.rows_from(from).next() else { return Ok(Some(of_header)) };
        for delimiter in [of_header, WHITESPACE] {
            if self.cells(row, delimiter)?.len() == count {
                return Ok(Some(delimiter));
            }
        }
        // The first rows may end early.
        for row in self.rows_from(from) {
            let cells = self.cells(row, of_header)?;
            if cells.len() >= count || numeric_cells(&cells) == 0 {
                return Ok((cells.len() == count && is_data(&cells)).then_some(of_header));
            }
        }
        Ok(None)
    }

    /// `,d,mag,mag` under a row of names is not the header, although `mag` is a usual name.
    fn is_units_row(&self, index: usize, cells: &[Cow<str>], delimiter: u8) -> Parsed<bool> {
        let has_above = index > 0 && !self.sample[index - 1].is_comment;
        if !(has_above && cells.iter().any(|cell| is_rule(cell)) && self.is_under_names(index, delimiter)?) {
            return Ok(false);
        }
        let above = self.cells(index - 1, delimiter)?;
        Ok(above.len() == cells.len() && !above.iter().any(|name| name.is_empty()))
    }

    fn is_under_names(&self, index: usize, delimiter: u8) -> Parsed<bool> {
        let is_unit_or_blank = |cell: &Cow<str>| is_unit(cell) || is_rule(cell);
        Ok(self.cells(index, delimiter)?.iter().all(is_unit_or_blank))
    }

    /// The last comment above a table without a header, if it has a name for each column, and one is known.
    fn names_in_comment(&self, first: usize, count: usize, delimiter: u8) -> Parsed<Option<Vec<Cow<'a, str>>>> {
        let Some(above) = first.checked_sub(1) else { return Ok(None) };
        let names = self.cells(above, delimiter)?;
        let is_known = names.iter().any(|name| self.known.contains(name));
        Ok((is_known && names.len() == count && numeric_cells(&names) == 0).then_some(names))
    }

    /// For unknown names: the header, if any, is the line above the first row of numbers, with as many fields.
    fn by_shape(&self, first: usize) -> Parsed<(Option<usize>, u8)> {
        for row in self.rows_from(first) {
            for delimiter in self.delimiters_of(row) {
                let cells = self.cells(row, delimiter)?;
                // `1,5 2,5` is two numbers.
                let may_be_decimal = delimiter == b',' && !self.sample[row].text.contains('.');
                if !is_data(&cells) || may_be_decimal && cells.iter().any(|cell| is_two_numbers(cell)) {
                    continue;
                }
                // A rule, or a row of units with blanks, may stand between the names and the data.
                let mut row = row;
                while row > first + 1 && self.is_under_names(row - 1, delimiter)? {
                    row -= 1;
                }
                let above = row.checked_sub(1).map(|above| self.cells(above, delimiter)).transpose()?;
                let is_header = above.is_some_and(|above| above.len() == cells.len() && numeric_cells(&above) == 0);
                let header = if is_header && row > first { Some(row - 1) } else { (row > first).then_some(first) };
                return Ok((header, delimiter));
            }
        }
        Ok((Some(first), self.delimiters_of(first).next().unwrap_or(WHITESPACE)))
    }
}

fn is_two_numbers(cell: &str) -> bool {
    cell.split_once(' ').is_some_and(|(a, b)| a.parse::<u64>().is_ok() && b.trim().parse::<u64>().is_ok())
}

pub(super) fn find(lines: &mut Lines, known: &KnownNames, limit: usize) -> Parsed<Header> {
    let mut texts = String::with_capacity(64 * SAMPLE_LINES);
    let mut sample = sample(lines, &mut texts)?;
    let top = sample.first().ok_or_else(|| Fault::new("it holds only blank lines; export it again"))?;
    refuse_html(top.text)?;
    let is_ecsv = top.is_comment && top.text.trim_start().starts_with("%ECSV");
    let yaml = sample.iter().take_while(|line| is_ecsv && line.is_comment);
    let mut declared = Declarations::parse(yaml.skip(1).map(|line| line.text.strip_prefix(' ').unwrap_or(line.text)));
    if top.text.trim_matches('"').strip_prefix("sep=").is_some_and(|rest| rest.len() == 1) {
        sample.remove(0);
    }
    let is_qdp = sample.iter().any(|line| !line.is_comment && is_qdp_read(line.text));
    sample.retain(|line| line.is_comment || !(is_qdp && is_qdp_command(line.text.as_bytes())));
    // Files that were saved again may no longer have the delimiter that they declare.
    let delimiters = declared.delimiter.into_iter().chain(DELIMITERS).collect();
    let sniffer = Sniffer { sample: &sample, delimiters, known, limit, fields: RefCell::default() };

    let first = sniffer.rows_from(0).next();
    let comments = (0..first.unwrap_or(sample.len())).rev().take(if is_ecsv { 0 } else { SAMPLE_LINES });
    let named = match sniffer.by_names(sniffer.rows_from(0))? {
        None => sniffer.by_names(comments)?,
        found => found,
    };
    let (header, mut delimiter) = match (named, first) {
        (Some((index, delimiter)), _) => (Some(index), delimiter),
        (None, Some(first)) => sniffer.by_shape(first)?,
        (None, None) => return Err(Fault::new("it holds only comments, with no column names; export it again")),
    };
    let mut names = sniffer.cells(header.or(first).unwrap_or(0), delimiter)?;
    let mut next = header.map_or(0, |index| index + 1);
    let mut units = Vec::new();
    if let Some(index) = header {
        for above in sniffer.rows_from(0).take_while(|&row| row < index) {
            let cells = sniffer.cells(above, delimiter)?;
            if cells.len() == names.len() && is_data(&cells) {
                let (text, header) = (quoted(sample[above].text), sample[index].number);
                let problem = format!("{text} looks like data, but the header is line {header}; move that to the top");
                return Err(Fault::at(format!("line {}", sample[above].number), problem));
            }
        }
        // Under the names may come units, a rule of dashes, or a row of types.
        while let Some(row) = sniffer.rows_from(next).next() {
            let cells = sniffer.cells(row, delimiter)?;
            let is_words = numeric_cells(&cells) == 0 && cells.len() == names.len();
            // RDB marks each column as `N` or `S`, perhaps after a width.
            let is_rdb = cells.iter().all(|cell| ["N", "S"].contains(&cell.trim_start_matches(char::is_numeric)));
            if is_words && !is_rdb && cells.iter().any(|cell| is_unit(cell)) && units.is_empty() {
                units = cells;
            } else if !(is_rule(sample[row].text) || is_rdb || is_words && delimiter == b'|') {
                break;
            }
            next = row + 1;
        }
        if sniffer.data_delimiter(next, names.len(), delimiter)?.is_none() {
            // Separators at the ends of the header that the rows lack.
            let start = usize::from(delimiter == b'|' && names.first().is_some_and(|name| name.is_empty()));
            let end = names.iter().rposition(|name| !name.is_empty()).map_or(start, |last| last + 1);
            if sniffer.data_delimiter(next, end - start, delimiter)?.is_some() {
                (names, units) = (names[start..end].to_vec(), units.get(start..end).unwrap_or_default().to_vec());
            }
        }
        delimiter = sniffer.data_delimiter(next, names.len(), delimiter)?.unwrap_or(delimiter);
    }
    for (index, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty() || header.is_none()) {
        *name = format!("col{}", index + 1).into();
    }

    if header.is_none() {
        let (mut cells, mut rows) = (Vec::with_capacity(4 * SAMPLE_LINES), Vec::with_capacity(SAMPLE_LINES));
        for row in sniffer.rows_from(0) {
            let start = cells.len();
            sniffer.add_cells(row, delimiter, &mut cells)?;
            rows.push(start..cells.len());
        }
        let guesses = guesses(&Vec::from_iter(rows.into_iter().map(|row| &cells[row])));
        // A comment may be any remark, so it never displaces reading by position.
        let is_by_position = names.len() == 3 || guesses.contains(&(1, ColumnGuess::Magnitude));
        match sniffer.names_in_comment(first.unwrap_or(0), names.len(), delimiter)? {
            Some(found) if !is_by_position => names = found,
            _ => declared.guesses = guesses.into_iter().map(|(at, guess)| (names[at].to_string(), guess)).collect(),
        }
    }

    let mut is_array: Vec<_> =
        names.iter().map(|name| declared.get(name, "subtype").is_some_and(|kind| kind.contains('['))).collect();
    let mut is_plain = vec![false; names.len()];
    for row in
        sniffer.rows_from(next).filter(|&row| !sample[row].is_plain && sample[row].text.contains(['[', '(', '{']))
    {
        for (column, cell) in sniffer.cells(row, delimiter)?.iter().take(names.len()).enumerate() {
            let is_bracketed = array_body(cell).is_some();
            is_plain[column] |= !is_bracketed && !is_missing(cell);
            // One `(17.5)` among plain numbers is no array.
            is_array[column] |= is_bracketed && (cell.starts_with('[') || cell.contains(','));
        }
    }
    is_array.iter_mut().zip(is_plain).for_each(|(is_array, is_plain)| *is_array &= !is_plain);
    let lines = next.checked_sub(1).map_or_else(|| sample[0].number - 1, |last| sample[last].number);
    let mut is_words = vec![false; names.len()];
    let mut has_number = is_words.clone();
    for row in sniffer.rows_from(next).take(4) {
        let cells = sniffer.cells(row, delimiter)?;
        for (column, cell) in cells.iter().enumerate().filter(|_| cells.len() == names.len()) {
            has_number[column] |= looks_numeric(cell);
            is_words[column] = !has_number[column] && (is_words[column] || !is_missing_number(cell));
        }
    }
    let [names, units] = [names, units].map(|cells| cells.into_iter().map(Cow::into_owned).collect());
    Ok(Header { names, units, is_array, is_words, delimiter, lines, declared, is_ecsv, is_qdp })
}
