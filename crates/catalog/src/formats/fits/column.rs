//! One FITS column as an Arrow array (FITS standard 4.0, sections 7.2 and 7.3).

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float32Array, Float64Array, Int64Array, LargeListArray, StringArray,
    UInt64Array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};

use super::{FORMAT, FitsTable, keyword};
use crate::error::{Fault, Parsed, quoted};
use crate::formats::big_endian::{float, integer, text, unsigned};
use crate::formats::{TimeFormat, UCD, UNIT};

/// The values of `TCTYPn` that make a column one of times (section 9.2.1).
const TIME_AXES: [&str; 10] = ["TIME", "UTC", "TAI", "TT", "TDB", "TCB", "TCG", "GPS", "UT1", "LOCAL"];

pub(super) struct Column {
    pub field: Field,
    /// Where the cell lies in a row.
    bytes: Range<usize>,
    cell: Cell,
    element: Element,
}

#[derive(PartialEq)]
enum Cell {
    Scalar,
    Array,
    /// A count and an offset into the heap.
    Descriptor,
}

struct Element {
    kind: Kind,
    width: usize,
    scale: f64,
    zero: f64,
    null: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Logical,
    Integer,
    Float,
    Text,
    /// astropy's `Time`: two doubles that add up to a Julian date.
    SplitDate,
    /// A number in an ASCII table, with the digits after an implied decimal point.
    Ascii(Option<i32>),
    /// Up to 64 bits as one number, with the first bit the most significant.
    Bits(usize),
    /// Longer rows of bits, and complex numbers.
    Opaque,
}

fn binary_kind(code: char) -> Option<(Kind, usize)> {
    Some(match code {
        'L' => (Kind::Logical, 1),
        'B' => (Kind::Integer, 1),
        'I' => (Kind::Integer, 2),
        'J' => (Kind::Integer, 4),
        'K' => (Kind::Integer, 8),
        'E' => (Kind::Float, 4),
        'D' => (Kind::Float, 8),
        'A' => (Kind::Text, 1),
        'X' => (Kind::Opaque, 1),
        'C' => (Kind::Opaque, 8),
        'M' => (Kind::Opaque, 16),
        _ => return None,
    })
}

/// The cell, its bytes, and the kind and bytes of one element.
fn binary_form(form: &str, dimensions: Option<&str>, holds_dates: bool) -> Option<(Cell, usize, Kind, usize)> {
    let (digits, codes) = form.split_at(form.find(|letter: char| !letter.is_ascii_digit())?);
    let repeat = if digits.is_empty() { 1 } else { digits.parse::<u32>().ok()? as usize };
    let mut codes = codes.chars();
    let code = codes.next()?;
    if code == 'P' || code == 'Q' {
        let (kind, width) = binary_kind(codes.next()?)?;
        return (repeat <= 1).then_some((Cell::Descriptor, repeat * if code == 'P' { 8 } else { 16 }, kind, width));
    }
    let (kind, width) = binary_kind(code)?;
    let bytes = if code == 'X' { repeat.div_ceil(8) } else { repeat.checked_mul(width)? };
    let text_width = dimensions.and_then(|text| text.trim_start_matches('(').split_once(',')?.0.trim().parse().ok());
    Some(match (kind, text_width) {
        (Kind::Text, Some(width)) if width > 0 && bytes.is_multiple_of(width) => (Cell::Array, bytes, kind, width),
        (Kind::Opaque, _) if code == 'X' && repeat <= 64 => (Cell::Scalar, bytes, Kind::Bits(repeat), bytes),
        (Kind::Text | Kind::Opaque, _) => (Cell::Scalar, bytes, kind, bytes),
        (Kind::Float, _) if holds_dates && (code, repeat) == ('D', 2) => (Cell::Scalar, bytes, Kind::SplitDate, bytes),
        _ => (if repeat == 1 { Cell::Scalar } else { Cell::Array }, bytes, kind, width),
    })
}

fn ascii_form(form: &str) -> Option<(Cell, usize, Kind, usize)> {
    let (code, size) = form.split_at_checked(1)?;
    let (width, decimals) = size.split_once('.').unwrap_or((size, "0"));
    let kind = match code {
        "A" => Kind::Text,
        "I" => Kind::Ascii(None),
        "F" | "E" | "D" => Kind::Ascii(Some(i32::from(decimals.parse::<u8>().ok()?))),
        _ => return None,
    };
    width.parse().ok().map(|width| (Cell::Scalar, width, kind, width))
}

impl Column {
    pub fn all(keywords: &[(String, String)], count: usize, row_bytes: usize, is_ascii: bool) -> Parsed<Vec<Self>> {
        let mut columns = Vec::new();
        let mut end = 0usize;
        for number in 1..=count {
            let card = |name: &str| keyword(keywords, &format!("{name}{number}"));
            let bad =
                |name: &str| Fault::corrupt(FORMAT, format!("{name}{number} is {}", quoted(card(name).unwrap_or(""))));
            let real =
                |name: &str, default: f64| card(name).map_or(Ok(default), |text| text.parse().map_err(|_| bad(name)));
            let form = card("TFORM").unwrap_or_default();
            let holds_dates = keyword(keywords, "JDREF").is_some() && card("TUNIT") == Some("d");
            let parsed = if is_ascii { ascii_form(form) } else { binary_form(form, card("TDIM"), holds_dates) };
            let (cell, size, kind, width) = parsed.ok_or_else(|| bad("TFORM"))?;
            let start = if is_ascii {
                card("TBCOL").and_then(|at| at.parse::<usize>().ok()?.checked_sub(1))
            } else {
                Some(end)
            };
            let start = start.ok_or_else(|| bad("TBCOL"))?;
            end = start.checked_add(size).filter(|end| *end <= row_bytes).ok_or_else(|| bad("TFORM"))?;
            if size == 0 {
                continue;
            }
            let (mut scale, mut zero) = (real("TSCAL", 1.0)?, real("TZERO", 0.0)?);
            let is_time_axis = card("TCTYP").is_some_and(|kind| TIME_AXES.contains(&kind));
            let mut unit = card("TUNIT").or(card("TCUNI"));
            if is_time_axis || card("TTYPE").is_some_and(|name| name.eq_ignore_ascii_case("TIME")) {
                // The time is TCRVL + TCDLT * (cell - TCRPX), in the unit TCUNI.
                let step = real("TCDLT", 1.0)?;
                (scale, zero) = (step * scale, real("TCRVL", 0.0)? + step * (zero - real("TCRPX", 0.0)?));
                unit = card("TCUNI").or(unit);
            }
            let null = card("TNULL").map(str::to_owned);
            let element = Element { kind, width, scale, zero, null };
            let mut data_type = element.decode(std::iter::empty())?.data_type().clone();
            if cell == Cell::Array || cell == Cell::Descriptor && kind != Kind::Text {
                data_type = DataType::LargeList(Arc::new(Field::new_list_field(data_type, true)));
            }
            let name = card("TTYPE").map_or_else(|| format!("col{number}"), str::to_owned);
            let mut field = Field::new(name, data_type, true);
            for (key, value) in [(UNIT, unit), (UCD, card("TUCD"))] {
                if let Some(value) = value {
                    field.metadata_mut().insert(key.to_owned(), value.to_owned());
                }
            }
            if kind == Kind::SplitDate {
                TimeFormat::Astropy("jd".to_owned()).mark(&mut field);
            } else if is_time_axis {
                TimeFormat::FromHeader.mark(&mut field);
            }
            columns.push(Self { field, bytes: start..end, cell, element });
        }
        if !is_ascii && end != row_bytes {
            return Err(Fault::corrupt(FORMAT, format!("its columns fill {end} of a row's {row_bytes} bytes")));
        }
        Ok(columns)
    }

    pub fn decode<'a>(&self, rows: impl Iterator<Item = &'a [u8]>, table: &FitsTable) -> Parsed<ArrayRef> {
        if self.cell == Cell::Scalar {
            return self.element.decode(rows.map(|row| &row[self.bytes.clone()]));
        }
        let (mut bytes, mut lengths) = (Vec::new(), Vec::new());
        for row in rows {
            let (cell, before) = (&row[self.bytes.clone()], bytes.len());
            if self.cell == Cell::Descriptor {
                let (count, offset) = cell.split_at(cell.len() / 2);
                let count = unsigned(count) as usize;
                if count > table.limits.points {
                    return Err(Fault::over_limit(count, "points in one row", table.limits.points, "‹max_points›"));
                }
                let start = table.heap_start.saturating_add(unsigned(offset));
                bytes.extend(table.blob.bytes(start, count.saturating_mul(self.element.width))?);
            } else {
                bytes.extend_from_slice(cell);
            }
            lengths.push((bytes.len() - before) / self.element.width);
        }
        if let DataType::LargeList(item) = self.field.data_type() {
            let values = self.element.decode(bytes.chunks_exact(self.element.width))?;
            return Ok(Arc::new(LargeListArray::try_new(
                item.clone(),
                OffsetBuffer::from_lengths(lengths),
                values,
                None,
            )?));
        }
        let mut rest = bytes.as_slice();
        let texts = lengths.iter().map(|&length| rest.split_off(..length).map(text));
        Ok(Arc::new(texts.collect::<StringArray>()))
    }
}

impl Element {
    fn decode<'a>(&self, cells: impl Iterator<Item = &'a [u8]>) -> Parsed<ArrayRef> {
        let scaled = |value: f64| value * self.scale + self.zero;
        let is_plain = self.scale == 1.0 && self.zero == 0.0;
        Ok(match self.kind {
            Kind::Logical => {
                Arc::new(cells.map(|cell| (cell[0] != 0).then_some(cell[0] == b'T')).collect::<BooleanArray>())
            }
            Kind::Text => Arc::new(StringArray::from_iter_values(cells.map(text))),
            Kind::Bits(count) => {
                Arc::new(UInt64Array::from_iter_values(cells.map(|cell| unsigned(cell) >> (8 * cell.len() - count))))
            }
            Kind::Opaque => Arc::new(BinaryArray::from_iter_values(cells)),
            Kind::SplitDate => {
                Arc::new(Float64Array::from_iter_values(cells.map(|cell| float(&cell[..8]) + float(&cell[8..]))))
            }
            Kind::Float if self.width == 4 && is_plain => {
                Arc::new(Float32Array::from_iter_values(cells.map(|cell| float(cell) as f32)))
            }
            Kind::Float => Arc::new(Float64Array::from_iter_values(cells.map(float).map(scaled))),
            Kind::Integer if self.width == 8 && is_plain && self.null.is_none() => {
                Arc::new(Int64Array::from_iter_values(cells.map(integer)))
            }
            Kind::Integer => {
                let null = self.null.as_ref().and_then(|null| null.parse().ok());
                self.integers(cells.map(integer).map(|value| Some(value).filter(|_| Some(value) != null)))?
            }
            Kind::Ascii(decimals) => {
                let bad = |cell: &str| Fault::new(format!("{} is not a number; correct the table", quoted(cell)));
                let cells = cells
                    .map(text)
                    .map(|cell| Some(cell).filter(|cell| !cell.is_empty() && Some(cell) != self.null.as_ref()));
                let Some(decimals) = decimals else {
                    let values = cells.map(|cell| cell.map(|cell| cell.parse().map_err(|_| bad(&cell))).transpose());
                    return self.integers(values.collect::<Parsed<Vec<_>>>()?.into_iter());
                };
                let parse = |cell: String| {
                    let value: f64 = cell.replace(['D', 'd'], "E").parse().map_err(|_| bad(&cell))?;
                    Ok(scaled(if cell.contains('.') { value } else { value / 10f64.powi(decimals) }))
                };
                Arc::new(cells.map(|cell| cell.map(parse).transpose()).collect::<Parsed<Float64Array>>()?)
            }
        })
    }

    /// Integers stay integers under a whole offset, which is how FITS stores unsigned ones.
    fn integers(&self, values: impl Iterator<Item = Option<i64>>) -> Parsed<ArrayRef> {
        if self.scale == 1.0 && self.zero == 2f64.powi(63) {
            return Ok(Arc::new(values.map(|value| Some(value? as u64 ^ 1 << 63)).collect::<UInt64Array>()));
        }
        if self.scale != 1.0 || self.zero.fract() != 0.0 {
            return Ok(Arc::new(
                values.map(|value| Some(value? as f64 * self.scale + self.zero)).collect::<Float64Array>(),
            ));
        }
        let values: Int64Array = values.map(|value| value?.checked_add(self.zero as i64)).collect();
        Ok(match (self.kind, self.width, self.zero == 0.0) {
            (Kind::Integer, 2, true) => arrow_cast::cast(&values, &DataType::Int16)?,
            (Kind::Integer, 4, true) => arrow_cast::cast(&values, &DataType::Int32)?,
            _ => Arc::new(values),
        })
    }
}
