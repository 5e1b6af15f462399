//! One `FIELD`, and its cells in each serialisation (VOTable 1.5, sections 5 and 6).

use arrow_schema::Field;

use super::FORMAT;
use super::xml::{Attributes, Xml};
use crate::error::{Fault, Parsed, quoted};
use crate::formats::big_endian::{float, integer, text, unsigned};
use crate::formats::text_cells::{self, Cells};
use crate::formats::{UCD, UNTYPED};
use crate::memory::ensure_room;

/// What an element may take as text, with its offset and room to grow.
const TEXT_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Boolean,
    Bit,
    Integer,
    Float,
    Text,
    Complex,
}

#[derive(Clone)]
pub(super) struct Column {
    pub field: Field,
    kind: Kind,
    /// The bytes of one element.
    width: usize,
    /// The elements of a cell, or if it `is_variable`, of one step along its last axis.
    count: usize,
    is_variable: bool,
    is_array: bool,
    pub null: Option<String>,
    /// The `ID` of its `TIMESYS`, or of anything else that it refers to.
    pub reference: Option<String>,
}

impl Column {
    pub fn new(attributes: &Attributes) -> Parsed<Self> {
        let name = attributes.get("name").or(attributes.get("ID")).unwrap_or_default();
        let bad = |key: &str| {
            let value = quoted(attributes.get(key).unwrap_or_default());
            Fault::corrupt(FORMAT, format!("the field {} has the {key} {value}", quoted(name)))
        };
        let (kind, width) = match attributes.get("datatype").unwrap_or("char") {
            "boolean" => (Kind::Boolean, 1),
            "bit" => (Kind::Bit, 1),
            "unsignedByte" => (Kind::Integer, 1),
            "short" => (Kind::Integer, 2),
            "int" => (Kind::Integer, 4),
            "long" => (Kind::Integer, 8),
            "float" => (Kind::Float, 4),
            "double" => (Kind::Float, 8),
            "char" => (Kind::Text, 1),
            "unicodeChar" => (Kind::Text, 2),
            "floatComplex" => (Kind::Complex, 8),
            "doubleComplex" => (Kind::Complex, 16),
            _ => return Err(bad("datatype")),
        };
        let size = attributes.get("arraysize").filter(|size| !size.is_empty()).unwrap_or("1");
        let mut fixed_axes = size.split('x').filter(|axis| !axis.ends_with('*'));
        let count = fixed_axes.try_fold(1usize, |product, axis| product.checked_mul(axis.parse().ok()?));
        let (count, is_variable) = (count.ok_or_else(|| bad("arraysize"))?, size.ends_with('*'));
        let is_array = (count != 1 || is_variable) && kind != Kind::Text;
        let mut field = text_cells::field(name, attributes.get("unit"), is_array);
        if kind == Kind::Text {
            field.metadata_mut().remove(UNTYPED);
        }
        if let Some(ucd) = attributes.get("ucd") {
            field.metadata_mut().insert(UCD.to_owned(), ucd.to_owned());
        }
        let reference = attributes.get("ref").map(str::to_owned);
        Ok(Self { field, kind, width, count, is_variable, is_array, null: None, reference })
    }

    /// Whether its cells take no bytes.
    pub fn is_empty(&self) -> bool {
        self.count == 0 && !self.is_variable
    }

    fn push(&self, index: usize, element: &str, out: &mut Cells) -> Parsed<()> {
        let is_same_float = |null: &str| null.parse::<f64>().is_ok_and(|null| element.parse() == Ok(null));
        let is_declared = |null: &str| null == element || self.kind == Kind::Float && is_same_float(null);
        let is_null = self.null.as_deref().is_some_and(is_declared) || self.kind == Kind::Boolean && element == "?";
        let hex = element.strip_prefix("0x").filter(|_| self.kind == Kind::Integer);
        match hex.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            _ if is_null => out.push(index, ""),
            Some(number) => out.push(index, &number.to_string()),
            None => out.push(index, element),
        }
    }

    /// Adds the text of a `TD`.
    pub fn push_text(&self, index: usize, text: &str, out: &mut Cells) -> Parsed<()> {
        if !self.is_array {
            return self.push(index, text, out);
        }
        ensure_room(text.len() * TEXT_BYTES)?;
        for word in text.split_whitespace() {
            if self.kind == Kind::Bit {
                word.chars().try_for_each(|bit| out.push(index, bit.encode_utf8(&mut [0; 4])))?;
            } else {
                self.push(index, word, out)?;
            }
        }
        Ok(())
    }

    /// Reads one cell of a binary stream, and adds it if it is wanted.
    pub fn read_binary(&self, index: usize, is_null: bool, xml: &mut Xml, out: &mut Cells) -> Parsed<()> {
        let count = self.count.saturating_mul(if self.is_variable { unsigned(xml.take(4)?) as usize } else { 1 });
        let bytes =
            xml.take(if self.kind == Kind::Bit { count.div_ceil(8) } else { count.saturating_mul(self.width) })?;
        if !out.wants(index) {
            return Ok(());
        }
        ensure_room(count * TEXT_BYTES)?;
        match self.kind {
            _ if is_null => self.push_text(index, "", out),
            Kind::Text if self.width == 1 => self.push(index, &text(bytes), out),
            Kind::Text => self.push(index, utf16(bytes).trim(), out),
            // Writers differ in which bit of the byte they set for one alone.
            Kind::Bit if !self.is_array => out.push(index, if bytes[0] == 0 { "0" } else { "1" }),
            Kind::Bit => (0..count)
                .try_for_each(|at| out.push(index, if bytes[at / 8] & 0x80 >> (at % 8) == 0 { "0" } else { "1" })),
            _ => bytes.chunks_exact(self.width).try_for_each(|element| self.push(index, &self.as_text(element), out)),
        }
    }

    /// An element as `TABLEDATA` would have it, so that every serialisation gives the same numbers.
    fn as_text(&self, bytes: &[u8]) -> String {
        match (self.kind, self.width) {
            (Kind::Boolean, _) if bytes[0].is_ascii_alphanumeric() => char::from(bytes[0]).to_string(),
            (Kind::Boolean, _) => String::new(),
            (Kind::Float, 4) => format!("{:?}", float(bytes) as f32),
            (Kind::Float, _) => format!("{:?}", float(bytes)),
            (Kind::Integer, _) => integer(bytes).to_string(),
            _ => "a complex number".to_owned(),
        }
    }
}

/// Text ends at a zero.
fn utf16(bytes: &[u8]) -> String {
    let units: Vec<_> = bytes.chunks_exact(2).map(|pair| unsigned(pair) as u16).take_while(|unit| *unit != 0).collect();
    String::from_utf16_lossy(&units)
}
