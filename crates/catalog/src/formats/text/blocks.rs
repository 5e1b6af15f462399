//! Cuts the text under a header into blocks of whole rows, which can be parsed side by side.

use memchr::{memchr, memchr_iter, memchr2, memrchr, memrchr2};

use super::header::{Header, is_comment};
use super::lines::{Lines, WHITESPACE, closing_quote, too_long, with_doubled_quotes};
use crate::error::Parsed;
use crate::memory;

pub(super) const BLOCK_BYTES: usize = 256 << 10;

/// Whole rows. The last line has its end.
pub(super) struct Block {
    pub bytes: Vec<u8>,
    pub lines_before: u64,
    /// The file ends here without a line end, so its last line may be cut short.
    pub ends_abruptly: bool,
}

pub(super) struct Blocks {
    lines: Lines,
    delimiter: u8,
    columns: usize,
    line_limit: usize,
    block_bytes: usize,
    lines_before: u64,
    /// The start of a row that the last block left over. `None` at the end.
    rest: Option<Vec<u8>>,
}

impl Blocks {
    pub fn new(mut lines: Lines, header: &Header, line_limit: usize, block_bytes: usize) -> Parsed<Self> {
        let mut skipped = Vec::new();
        while lines.number < header.lines && lines.append(&mut skipped)? {
            skipped.clear();
        }
        let (delimiter, columns) = (header.delimiter, header.names.len());
        Ok(Self {
            lines_before: lines.number,
            lines,
            delimiter,
            columns,
            line_limit,
            block_bytes,
            rest: Some(Vec::new()),
        })
    }

    pub fn next(&mut self) -> Parsed<Option<Block>> {
        let Some(rest) = self.rest.take() else { return Ok(None) };
        // A new buffer, because growing `rest` would use the allocator arena of another thread.
        let (mut bytes, mut wanted) = (Vec::new(), self.block_bytes);
        memory::reserve(&mut bytes, rest.len() + wanted + 1)?;
        bytes.extend(rest);
        loop {
            let is_last = self.lines.append_bytes(&mut bytes, wanted)? < wanted;
            if is_last && bytes.is_empty() {
                return Ok(None);
            }
            let ends_abruptly = is_last && !bytes.ends_with(b"\n") && !bytes.ends_with(b"\r");
            if is_last && !bytes.ends_with(b"\n") {
                bytes.push(b'\n');
            }
            // A carriage return at the very end may be half of a line end.
            let end = end_of_rows(bytes.strip_suffix(b"\r").unwrap_or(&bytes), self.delimiter, self.columns);
            if is_last || end > 0 {
                self.rest = (!is_last).then(|| bytes.split_off(end));
                let lines_before = self.lines_before;
                self.lines_before += count_lines(&bytes);
                return Ok(Some(Block { bytes, lines_before, ends_abruptly }));
            }
            if bytes.len() - 1 > self.line_limit {
                return Err(too_long(bytes.len() - 1, self.line_limit, self.lines_before + 1));
            }
            wanted = bytes.len().min(self.line_limit.saturating_add(2) - bytes.len());
        }
    }
}

fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', bytes).filter(|&at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Where the last whole row ends. Usually the last quote shows that no quoted cell is open at the last line end.
fn end_of_rows(bytes: &[u8], delimiter: u8, columns: usize) -> usize {
    let end = memrchr2(b'\n', b'\r', bytes).map_or(0, |end| end + 1);
    let mut before = &bytes[..end];
    while let Some(last) = memrchr(b'"', before) {
        let count = before[..=last].iter().rev().take_while(|&&byte| byte == b'"').count();
        before = &before[..last + 1 - count];
        // Pairs change nothing. One more either closes a cell or is an ordinary character, unless it starts a field.
        if count % 2 == 1 {
            return if starts_field(before, delimiter) { follow_quotes(bytes, delimiter, columns) } else { end };
        }
    }
    end
}

/// Like `end_of_rows`, but follows every quote from the start of the block.
fn follow_quotes(bytes: &[u8], delimiter: u8, columns: usize) -> usize {
    let stands_alone = |line| is_comment(line) || with_doubled_quotes(line, delimiter, columns).is_some();
    // The row that is known to reach `broken_until`, through a cell that holds a line end.
    let (mut broken_start, mut broken_until) = (0, 0);
    let row_start = |at: usize, broken_start: usize, broken_until: usize| {
        memrchr2(b'\n', b'\r', &bytes[broken_until..at]).map_or(broken_start, |end| broken_until + end + 1)
    };
    let mut from = 0;
    while let Some(found) = memchr(b'"', &bytes[from..]) {
        let quote = from + found;
        from = quote + 1;
        if !starts_field(&bytes[..quote], delimiter) {
            continue;
        }
        let line_end = |until: usize| memchr2(b'\n', b'\r', &bytes[from..until]).map(|end| from + end);
        let close = closing_quote(bytes, from);
        match (close, line_end(close.unwrap_or(bytes.len()))) {
            (Some(close), None) => from = close + 1,
            (_, end) => {
                let start = row_start(quote, broken_start, broken_until);
                match (close, end) {
                    (_, Some(end)) if start >= broken_until && stands_alone(&bytes[start..end]) => from = end,
                    (Some(close), _) => (broken_start, broken_until, from) = (start, close, close + 1),
                    (None, _) => return start,
                }
            }
        }
    }
    row_start(bytes.len(), broken_start, broken_until)
}

/// Whether a quote after `before` opens a cell. Elsewhere it is an ordinary character.
fn starts_field(before: &[u8], delimiter: u8) -> bool {
    let is_padding = |byte: u8| delimiter != WHITESPACE && byte != delimiter && matches!(byte, b' ' | b'\t');
    match before.iter().rfind(|&&byte| !is_padding(byte)) {
        None | Some(b'\n' | b'\r') => true,
        Some(&byte) => byte == delimiter || delimiter == WHITESPACE && byte == b'\t',
    }
}
