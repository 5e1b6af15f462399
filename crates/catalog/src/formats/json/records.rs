//! Cuts JSON into records: the values of JSON Lines, or the items of one array. serde_json parses each.

use std::io::{BufRead, BufReader, Read};

use serde_json::Value;

use super::FORMAT;
use crate::error::{Fault, Parsed};
use crate::input::Contents;
use crate::memory;

/// The memory that one byte of JSON may take once it is parsed.
const GROWTH: usize = 100;

pub(super) struct Records {
    text: BufReader<Box<dyn Read + Send>>,
    limit: usize,
    line: u64,
    /// Whether the records are the items of an array that is still open.
    is_in_array: bool,
    bytes: Vec<u8>,
}

pub(super) struct Record {
    pub value: Value,
    pub line: u64,
    pub bytes: usize,
}

impl Records {
    /// `limit` is on the bytes of one record.
    pub fn new(contents: &Contents, limit: usize) -> Self {
        Self { text: BufReader::new(contents.text()), limit, line: 1, is_in_array: false, bytes: Vec::new() }
    }

    pub fn next(&mut self) -> Parsed<Option<Record>> {
        let Some(line) = self.cut()? else { return Ok(None) };
        memory::ensure_room(GROWTH * self.bytes.len())?;
        let value = serde_json::from_slice(&self.bytes).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            Fault::corrupt(FORMAT, cause).placed(format!("line {}", line + (error.line() as u64).saturating_sub(1)))
        })?;
        Ok(Some(Record { value, line, bytes: self.bytes.len() }))
    }

    /// Reads the next object into `bytes`, and returns its first line.
    fn cut(&mut self) -> Parsed<Option<u64>> {
        self.bytes.clear();
        let (mut depth, mut first_line, mut is_in_string, mut is_escaped) = (0usize, 0, false, false);
        loop {
            let buffer = self.text.fill_buf()?;
            if buffer.is_empty() {
                return if depth > 0 || self.is_in_array {
                    Err(Fault::corrupt(FORMAT, "it ends early"))
                } else {
                    Ok(None)
                };
            }
            for (at, &byte) in buffer.iter().enumerate() {
                self.line += u64::from(byte == b'\n');
                if depth == 0 {
                    match (byte, self.is_in_array) {
                        (b'{', _) => (depth, first_line) = (1, self.line),
                        (b'[', false) | (b']', true) => self.is_in_array ^= true,
                        (b',', true) => {}
                        _ if byte.is_ascii_whitespace() => {}
                        _ => {
                            let problem = "a row is not a JSON object; write each as {\"name\": value, ...}";
                            return Err(Fault::at(format!("line {}", self.line), problem));
                        }
                    }
                    self.bytes.extend((depth == 1).then_some(byte));
                    continue;
                }
                self.bytes.push(byte);
                match byte {
                    _ if is_escaped => is_escaped = false,
                    b'\\' => is_escaped = is_in_string,
                    b'"' => is_in_string ^= true,
                    _ if is_in_string => {}
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    b'N' | b'y' => replace_python_float(&mut self.bytes),
                    _ => {}
                }
                if depth == 0 {
                    self.text.consume(at + 1);
                    return Ok(Some(first_line));
                }
            }
            let count = buffer.len();
            self.text.consume(count);
            if self.bytes.len() > self.limit {
                let found = format!("at least {}", self.bytes.len());
                let fault = Fault::over_limit(found, "bytes in one JSON object", self.limit, "‹max_line_bytes›");
                return Err(fault.placed(format!("line {first_line}")));
            }
        }
    }
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. One at the end of `bytes` becomes null.
fn replace_python_float(bytes: &mut Vec<u8>) {
    if let Some(word) = ["NaN", "-Infinity", "Infinity"].iter().find(|word| bytes.ends_with(word.as_bytes())) {
        bytes.truncate(bytes.len() - word.len());
        bytes.extend(b"null");
    }
}
