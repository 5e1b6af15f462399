//! The tags of an XML file, and the text between them. No DTD is read, so no entity expands and nothing is fetched.

use std::io::{BufRead, BufReader, Read, Take};

use base64::Engine;
use quick_xml::Reader;
use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event};

use super::FORMAT;
use crate::error::{Fault, Parsed};
use crate::input::{Blob, Cursor};

const ELEMENTS: [&str; 17] = [
    "TD",
    "TR",
    "VOTABLE",
    "TABLE",
    "FIELD",
    "PARAM",
    "VALUES",
    "DESCRIPTION",
    "TIMESYS",
    "INFO",
    "TABLEDATA",
    "BINARY",
    "BINARY2",
    "FITS",
    "PARQUET",
    "STREAM",
    "html",
];

/// An element's name is one of [`ELEMENTS`], or empty for any other.
pub(super) enum Tag {
    Open(&'static str, Attributes),
    Close(&'static str),
    End,
}

#[derive(Default)]
pub(super) struct Attributes(Vec<(Vec<u8>, String)>);

impl Attributes {
    fn of(tag: &BytesStart<'_>) -> Parsed<Self> {
        let mut found = Vec::new();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|error| Fault::corrupt(FORMAT, error))?;
            let value = String::from_utf8_lossy(&attribute.value);
            let value = unescape(&value).map_or_else(|_| value.to_string(), |value| value.into_owned());
            found.push((attribute.key.local_name().as_ref().to_vec(), value));
        }
        Ok(Self(found))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| value.trim())
    }
}

fn element(name: &[u8]) -> &'static str {
    ELEMENTS.into_iter().find(|known| known.as_bytes() == name).unwrap_or_default()
}

pub(super) struct Xml {
    reader: Reader<Take<BufReader<Cursor>>>,
    buffer: Vec<u8>,
    /// What stood before the last tag.
    text: Vec<u8>,
    limit: usize,
    /// Of a base64 stream: the letters not yet decoded, the bytes decoded, and how many of those are used.
    letters: Vec<u8>,
    bytes: Vec<u8>,
    used: usize,
}

impl Xml {
    /// Reads UTF-8 from `offset`. `limit` is on the bytes from one tag to the next.
    pub fn new(text: &Blob, offset: u64, limit: usize) -> Self {
        let mut reader = Reader::from_reader(BufReader::new(text.cursor(offset)).take(0));
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        reader.config_mut().allow_unmatched_ends = offset > 0;
        Self { reader, buffer: Vec::new(), text: Vec::new(), limit, letters: Vec::new(), bytes: Vec::new(), used: 0 }
    }

    /// The bytes read so far.
    pub fn position(&self) -> u64 {
        self.reader.buffer_position()
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.text.trim_ascii())
    }

    pub fn next(&mut self) -> Parsed<Tag> {
        self.text.clear();
        self.reader.get_mut().set_limit(self.limit as u64);
        loop {
            self.buffer.clear();
            let event = self.reader.read_event_into(&mut self.buffer);
            if self.reader.get_ref().limit() == 0 {
                let found = format!("at least {}", self.limit);
                return Err(Fault::over_limit(found, "bytes in one element", self.limit, "‹max_line_bytes›"));
            }
            match event.map_err(|error| Fault::corrupt(FORMAT, error.to_string().escape_debug()))? {
                Event::Start(tag) => return Ok(Tag::Open(element(tag.local_name().as_ref()), Attributes::of(&tag)?)),
                Event::End(tag) => return Ok(Tag::Close(element(tag.local_name().as_ref()))),
                Event::Eof => return Ok(Tag::End),
                Event::Text(text) => self.text.extend_from_slice(&text),
                Event::CData(text) => self.text.extend_from_slice(&text),
                Event::GeneralRef(name) => {
                    let entity = String::from_utf8_lossy(&name);
                    let text = match name.resolve_char_ref() {
                        Ok(Some(letter)) => letter.to_string(),
                        _ => resolve_xml_entity(&entity).map_or_else(|| format!("&{entity};"), str::to_owned),
                    };
                    self.text.extend_from_slice(text.as_bytes());
                }
                _ => {}
            }
        }
    }

    /// Decodes the open `STREAM` until `count` bytes are at hand. False if it ends first.
    pub fn has_bytes(&mut self, count: usize) -> Parsed<bool> {
        while self.bytes.len() - self.used < count {
            self.bytes.drain(..std::mem::take(&mut self.used));
            self.reader.get_mut().set_limit(u64::MAX);
            let mut stream = self.reader.stream();
            let text = stream.fill_buf()?;
            let end = memchr::memchr(b'<', text).unwrap_or(text.len());
            if end == 0 && self.letters.is_empty() {
                return Ok(false);
            }
            self.letters.extend(text[..end].iter().filter(|letter| !letter.is_ascii_whitespace()));
            stream.consume(end);
            let whole = if end == 0 { self.letters.len() } else { self.letters.len() / 4 * 4 };
            let decoded = base64::prelude::BASE64_STANDARD.decode_vec(&self.letters[..whole], &mut self.bytes);
            decoded.map_err(|_| Fault::corrupt(FORMAT, "its stream is not base64"))?;
            self.letters.drain(..whole);
        }
        Ok(true)
    }

    /// Passes over the open `STREAM`, which may be longer than the limit on other text.
    pub fn skip_bytes(&mut self) -> Parsed<()> {
        self.reader.get_mut().set_limit(u64::MAX);
        let mut stream = self.reader.stream();
        loop {
            let text = stream.fill_buf()?;
            match memchr::memchr(b'<', text).unwrap_or(text.len()) {
                0 => return Ok(()),
                count => stream.consume(count),
            }
        }
    }

    /// The next bytes of the open `STREAM`.
    pub fn take(&mut self, count: usize) -> Parsed<&[u8]> {
        if count > self.limit {
            return Err(Fault::over_limit(count, "bytes in one cell", self.limit, "‹max_line_bytes›"));
        }
        if !self.has_bytes(count)? {
            return Err(Fault::corrupt(FORMAT, "its stream ends inside a row"));
        }
        self.used += count;
        Ok(&self.bytes[self.used - count..self.used])
    }
}
