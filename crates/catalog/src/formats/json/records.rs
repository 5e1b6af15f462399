//! Reads JSON as records: the values of JSON Lines, or the items of one array.

use std::io::Read;

use super::FORMAT;
use super::tape::Tape;
use crate::error::{Fault, Parsed};
use crate::input::Contents;
use crate::memory;

/// The memory that one byte of JSON may take on a tape.
const GROWTH: usize = 34;

pub(super) struct Records {
    text: Box<dyn Read + Send>,
    least_read: usize,
    limit: usize,
    line: u64,
    /// Whether the records are the items of an array that is still open.
    is_in_array: bool,
    /// Text that was read, and where its next record is.
    buffer: Vec<u8>,
    next: usize,
}

pub(super) struct Record {
    pub line: u64,
    pub bytes: usize,
}

fn line_ends(text: &[u8]) -> u64 {
    // Most records have none, and a search is far quicker than a count on short text.
    memchr::memchr(b'\n', text).map_or(0, |first| memchr::memchr_iter(b'\n', &text[first..]).count() as u64)
}

impl Records {
    /// `limit` is on the bytes of one record.
    pub fn new(contents: &Contents, limit: usize) -> Self {
        let least_read = contents.buffer_bytes(64 << 10);
        Self { text: contents.text(), least_read, limit, line: 1, is_in_array: false, buffer: Vec::new(), next: 0 }
    }

    /// Adds the next record to `tape`.
    pub fn read(&mut self, tape: &mut Tape) -> Parsed<Option<Record>> {
        if !self.find_object()? {
            return if self.is_in_array { Err(ends_early()) } else { Ok(None) };
        }
        loop {
            let (rest, line) = (&self.buffer[self.next..], self.line);
            match tape.parse(rest) {
                Ok(bytes) => {
                    (self.line, self.next) = (line + line_ends(&rest[..bytes]), self.next + bytes);
                    return Ok(Some(Record { line, bytes }));
                }
                Err(error) if error.index < rest.len() => {
                    let line = line + line_ends(&rest[..error.index]);
                    return Err(Fault::corrupt(FORMAT, error.error_type.to_string()).placed(format!("line {line}")));
                }
                Err(_) if rest.len() > self.limit => {
                    let found = format!("at least {}", rest.len());
                    let fault = Fault::over_limit(found, "bytes in one JSON object", self.limit, "‹max_line_bytes›");
                    return Err(fault.placed(format!("line {line}")));
                }
                Err(_) if self.read_more()? => {}
                Err(_) => return Err(ends_early()),
            }
        }
    }

    /// Passes what stands between records. False at the end of the text.
    fn find_object(&mut self) -> Parsed<bool> {
        while self.next < self.buffer.len() || self.read_more()? {
            match (self.buffer[self.next], self.is_in_array) {
                (b'{', _) => return Ok(true),
                (b'[', false) | (b']', true) => self.is_in_array ^= true,
                (b',', true) => {}
                (space, _) if space.is_ascii_whitespace() => self.line += u64::from(space == b'\n'),
                _ => {
                    let problem = "a row is not a JSON object; write each as {\"name\": value, ...}";
                    return Err(Fault::at(format!("line {}", self.line), problem));
                }
            }
            self.next += 1;
        }
        Ok(false)
    }

    /// Doubles the unread text, so that all attempts to parse a long record take twice the time of the last.
    fn read_more(&mut self) -> Parsed<bool> {
        self.buffer.drain(..std::mem::take(&mut self.next));
        let more = self.buffer.len().max(self.least_read).min(self.limit.saturating_add(1) - self.buffer.len());
        memory::reserve(&mut self.buffer, more)?;
        let count = self.text.by_ref().take(more as u64).read_to_end(&mut self.buffer)?;
        memory::ensure_room(GROWTH * self.buffer.len())?;
        Ok(count > 0)
    }
}

fn ends_early() -> Fault {
    Fault::corrupt(FORMAT, "it ends early")
}
