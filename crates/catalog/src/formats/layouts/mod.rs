//! Text formats that declare their own columns: IPAC, CDS, fixed-width, SNANA and SALT2.

mod cds;
mod fixed;
mod ipac;
mod ruled;
mod salt2;
mod snana;

use super::text::lines::Lines;
use super::{Contents, InputTable};
use crate::ReadOptions;
use crate::cells::looks_numeric;
use crate::error::{Fault, InputFault, Parsed};

/// The search for a declaration stops after this many lines with numbers, or this many bytes.
const NUMERIC_LINES: usize = 16;
const HEAD_BYTES: usize = 1 << 20;

/// The lines of a file as text. Invalid UTF-8 is replaced, and is an error only in a cell that is used.
struct Text {
    lines: Lines,
    bytes: Vec<u8>,
    /// The line last read.
    line: String,
    is_put_back: bool,
}

impl Text {
    fn new(contents: &Contents, options: &ReadOptions) -> Self {
        let lines = Lines::new(contents, options.limits.line_bytes);
        Self { lines, bytes: Vec::new(), line: String::new(), is_put_back: false }
    }

    /// Reads the next line that is not blank. False at the end.
    fn advance(&mut self) -> Parsed<bool> {
        if std::mem::take(&mut self.is_put_back) {
            return Ok(true);
        }
        loop {
            self.bytes.clear();
            if !self.lines.append(&mut self.bytes)? {
                return Ok(false);
            }
            if !self.bytes.iter().all(|byte| b" \t\x1a".contains(byte)) {
                self.line.clear();
                self.line.push_str(String::from_utf8_lossy(&self.bytes).trim_end());
                return Ok(true);
            }
        }
    }

    /// Makes `advance` give the same line again.
    fn put_back(&mut self) {
        self.is_put_back = true;
    }

    fn number(&self) -> u64 {
        self.lines.number
    }

    fn cut_short(&self) -> Fault {
        let problem =
            "the file seems to end inside this row; copy it again, or if it is whole, end it with a line break";
        Fault::of_kind(InputFault::Corrupt, problem).placed(format!("line {}", self.number()))
    }

    fn fault(&self, problem: impl Into<String>) -> Fault {
        Fault::at(format!("line {}", self.number()), problem)
    }
}

fn has_numbers(line: &str) -> bool {
    line.split([' ', '\t', ',', ';', '|']).take(200).filter(|cell| looks_numeric(cell)).nth(1).is_some()
}

/// `None` for text that declares nothing.
pub(super) fn open(contents: &Contents, options: &ReadOptions) -> Parsed<Option<InputTable>> {
    type Opener = fn(Text, &ReadOptions) -> Parsed<Option<InputTable>>;
    let from_start = || Text::new(contents, options);
    let (mut text, mut numeric_lines, mut bytes) = (from_start(), 0, 0);
    // These signs can also occur above a CDS or SNANA header, so the search goes on after one.
    let mut likely: Option<Opener> = None;
    while numeric_lines < NUMERIC_LINES && bytes < HEAD_BYTES && text.advance()? {
        let line = text.line.trim_start();
        bytes += line.len();
        if cds::starts_columns(line) {
            return cds::open(text, from_start()).map(Some);
        } else if line.starts_with(snana::NAMES) {
            return snana::open(from_start(), options).map(Some);
        } else if likely.is_none() && numeric_lines == 0 {
            if ipac::is_header(line) {
                likely = Some(ipac::open);
            } else if ruled::is_rule(line) {
                likely = Some(ruled::open);
            } else if line.starts_with('@') || salt2::is_end(line) {
                likely = Some(salt2::open);
            }
        }
        let is_keyword = line.split_whitespace().next().is_some_and(|word| word.ends_with(':'));
        numeric_lines += usize::from(!line.starts_with(['#', '\\', '@']) && !is_keyword && has_numbers(line));
    }
    likely.map_or(Ok(None), |open| open(from_start(), options))
}
