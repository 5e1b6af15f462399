//! Lines of a text file, whatever its encoding and line ends, and the fields of a line.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use crate::error::{Fault, Parsed};
use crate::formats::Contents;
use crate::memory;

pub(in crate::formats) struct Lines {
    reader: BufReader<Box<dyn Read + Send>>,
    /// The number of the line last read, from 1.
    pub number: u64,
    /// Whether that line had a line end. Only a file's last line can lack one.
    pub was_ended: bool,
    limit: usize,
    after_return: bool,
}

impl Lines {
    pub fn new(contents: &Contents, limit: usize) -> Self {
        Self {
            reader: BufReader::with_capacity(contents.buffer_bytes(32 << 10), contents.text()),
            number: 0,
            was_ended: true,
            limit,
            after_return: false,
        }
    }

    /// Appends the next line, without its end. False at the end of the file.
    pub fn append(&mut self, line: &mut Vec<u8>) -> Parsed<bool> {
        let before = line.len();
        loop {
            let buffer = self.reader.fill_buf()?;
            if std::mem::take(&mut self.after_return) && buffer.first() == Some(&b'\n') {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let count = end.unwrap_or(buffer.len());
            if line.len() + count > self.limit {
                return Err(too_long(line.len() + count, self.limit, self.number + 1));
            }
            line.extend_from_slice(&buffer[..count]);
            let is_over = end.is_some() || buffer.is_empty();
            self.after_return = end.is_some_and(|end| buffer[end] == b'\r');
            self.reader.consume(count + usize::from(end.is_some()));
            if is_over {
                let is_line = end.is_some() || line.len() > before;
                self.number += u64::from(is_line);
                self.was_ended = end.is_some();
                return Ok(is_line);
            }
        }
    }

    /// Appends up to `count` of the bytes after the last line, and returns how many. It does not count their lines.
    pub fn append_bytes(&mut self, bytes: &mut Vec<u8>, count: usize) -> Parsed<usize> {
        if std::mem::take(&mut self.after_return) && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        memory::reserve(bytes, count + 1)?;
        Ok(self.reader.by_ref().take(count as u64).read_to_end(bytes)?)
    }
}

pub(super) fn too_long(bytes: usize, limit: usize, line: u64) -> Fault {
    Fault::over_limit(format!("at least {bytes}"), "bytes in one line", limit, "‹max_line_bytes›")
        .placed(format!("line {line}"))
}

/// A space stands for any run of spaces and tabs.
pub(in crate::formats) const WHITESPACE: u8 = b' ';

#[derive(PartialEq)]
pub(in crate::formats) enum Split {
    Complete,
    /// The line ends inside quotes.
    OpenQuote,
    TooManyFields,
}

/// Where the fields of a line are. Quotes follow RFC 4180, but may have spaces around them.
#[derive(Default)]
pub(in crate::formats) struct Fields {
    /// Each with whether it may hold doubled quotes.
    ranges: Vec<(Range<usize>, bool)>,
}

impl Fields {
    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    /// Field `index` of `line`, trimmed and unquoted.
    #[inline(always)]
    pub fn get<'a>(&self, line: &'a [u8], index: usize) -> Cow<'a, [u8]> {
        let (range, is_quoted) = &self.ranges[index];
        let cell = line[range.clone()].trim_ascii();
        if *is_quoted && cell.contains(&b'"') { unescape(cell).into() } else { cell.into() }
    }

    /// Where field `index` starts.
    pub fn start(&self, index: usize) -> Option<usize> {
        self.ranges.get(index).map(|(range, _)| range.start)
    }

    pub fn split(&mut self, line: &[u8], delimiter: u8, limit: usize) -> Split {
        self.ranges.clear();
        let is_padding = |byte: u8| byte == b' ' || byte == b'\t' && delimiter != b'\t';
        let is_delimiter = |byte: u8| byte == delimiter || delimiter == WHITESPACE && byte == b'\t';
        let skip =
            |from: usize, test: &dyn Fn(u8) -> bool| from + line[from..].iter().take_while(|&&byte| test(byte)).count();
        let mut start = 0;
        loop {
            while line.get(start).is_some_and(|&byte| is_padding(byte)) {
                start += 1;
            }
            if delimiter == WHITESPACE && start == line.len() {
                return Split::Complete;
            }
            if self.ranges.len() >= limit {
                return Split::TooManyFields;
            }
            let mut end = start;
            let mut field = None;
            if line.get(start) == Some(&b'"') {
                let Some(close) = closing_quote(line, start + 1) else { return Split::OpenQuote };
                end = if delimiter == WHITESPACE { close + 1 } else { skip(close + 1, &is_padding) };
                field = line.get(end).is_none_or(|&byte| is_delimiter(byte)).then_some((start + 1..close, true));
            }
            while line.get(end).is_some_and(|&byte| !is_delimiter(byte)) {
                end += 1;
            }
            self.ranges.push(field.unwrap_or((start..end, false)));
            if end == line.len() {
                return Split::Complete;
            }
            start = end + 1;
        }
    }
}

/// `line` with `""` for each `\"`, if it then has exactly `count` fields.
pub(super) fn with_doubled_quotes(line: &[u8], delimiter: u8, count: usize) -> Option<Vec<u8>> {
    let (mut doubled, mut fields) = (line.to_vec(), Fields::default());
    memchr::memmem::find_iter(line, b"\\\"").for_each(|at| doubled[at] = b'"');
    (fields.split(&doubled, delimiter, count + 1) == Split::Complete && fields.len() == count).then_some(doubled)
}

/// Each pair of quotes as one.
fn unescape(cell: &[u8]) -> Vec<u8> {
    let mut is_second = true;
    let is_kept = |byte: &u8| {
        is_second ^= *byte == b'"';
        *byte != b'"' || is_second
    };
    cell.iter().copied().filter(is_kept).collect()
}

pub(super) fn closing_quote(line: &[u8], mut from: usize) -> Option<usize> {
    loop {
        let quote = from + memchr::memchr(b'"', &line[from..])?;
        if line.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}
