//! Pieces of objects as bytes. Only the process that wrote them reads them.

use integer_encoding::VarInt;

use crate::extract::{Id, Object, Point, Renumbering, Value};

/// The size of a point without its optional fields.
const POINT_BYTES: usize = 32;
/// The lowest bits of a point's first word. The first two say which optional fields follow.
const HAS_MJD: u64 = 1;
const HAS_GAIN: u64 = 2;
const IS_NEGATIVE: u64 = 4;

/// A record's first word holds its order, and in its lowest byte the flags below.
const ORDER_SHIFT: u32 = 8;
/// If neither is set, the id is signed.
const HAS_UNSIGNED_ID: u64 = 1;
const HAS_TEXT_ID: u64 = 2;
const HAS_CELLS: u64 = 4;
/// It has one point of [`POINT_BYTES`], as a row in time order does, so no count and no length is written.
const HAS_ONE_POINT: u64 = 8;

#[inline(always)]
fn put_word(bytes: &mut Vec<u8>, word: u64) {
    bytes.extend_from_slice(&word.to_le_bytes());
}

#[inline(always)]
fn take_word(bytes: &mut &[u8]) -> u64 {
    u64::from_le_bytes(take(bytes))
}

#[inline(always)]
fn put_count(bytes: &mut Vec<u8>, count: usize) {
    let mut buffer = [0; 10];
    let length = (count as u64).encode_var(&mut buffer);
    buffer[..length].iter().for_each(|&byte| bytes.push(byte));
}

#[inline(always)]
fn put_slice(bytes: &mut Vec<u8>, slice: &[u8]) {
    put_count(bytes, slice.len());
    bytes.extend_from_slice(slice);
}

fn put_tagged(bytes: &mut Vec<u8>, tag: u8, payload: &[u8]) {
    bytes.push(tag);
    bytes.extend_from_slice(payload);
}

#[inline(always)]
fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("the record was written by this module");
    *bytes = rest;
    *first
}

#[inline(always)]
fn take_count(bytes: &mut &[u8]) -> usize {
    let (count, length) = u64::decode_var(bytes).expect("the record was written by this module");
    *bytes = &bytes[length..];
    count as usize
}

#[inline(always)]
fn take_bytes<'a>(bytes: &mut &'a [u8], length: usize) -> &'a [u8] {
    bytes.split_off(..length).expect("the record was written by this module")
}

#[inline(always)]
fn take_slice<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = take_count(bytes);
    take_bytes(bytes, length)
}

fn put_value(bytes: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => bytes.push(0),
        Value::Boolean(value) => put_tagged(bytes, 1, &[u8::from(*value)]),
        Value::Integer(value) => put_tagged(bytes, 2, &value.to_le_bytes()),
        Value::Float32(value) => put_tagged(bytes, 3, &value.to_le_bytes()),
        Value::Float64(value) => put_tagged(bytes, 4, &value.to_le_bytes()),
        Value::Text(value) => {
            bytes.push(5);
            put_slice(bytes, value.as_bytes());
        }
    }
}

fn take_value(bytes: &mut &[u8]) -> Value {
    match take(bytes) {
        [0] => Value::Null,
        [1] => Value::Boolean(take(bytes) == [1]),
        [2] => Value::Integer(i128::from_le_bytes(take(bytes))),
        [3] => Value::Float32(f32::from_le_bytes(take(bytes))),
        [4] => Value::Float64(f64::from_le_bytes(take(bytes))),
        _ => Value::Text(String::from_utf8_lossy(take_slice(bytes)).into()),
    }
}

/// An [`Id`] that borrows its text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key<'a> {
    Signed(i64),
    Unsigned(u64),
    Text(&'a [u8]),
}

impl<'a> From<&'a Id> for Key<'a> {
    fn from(id: &'a Id) -> Self {
        match id {
            Id::Signed(id) => Self::Signed(*id),
            Id::Unsigned(id) => Self::Unsigned(*id),
            Id::Text(id) => Self::Text(id.as_bytes()),
        }
    }
}

/// The period, if there is one or a kept column, and then the kept columns.
#[inline(always)]
pub(super) fn put_cells(bytes: &mut Vec<u8>, object: &Object) {
    if object.period.is_some() || !object.kept.is_empty() {
        put_value(bytes, &object.period.map_or(Value::Null, Value::Float64));
        object.kept.iter().for_each(|value| put_value(bytes, value));
    }
}

/// Whether a point has an MJD of its own, and a gain.
fn rare_fields(point: &Point) -> (bool, bool) {
    (point.mjd.to_bits() != point.stored_time.to_bits(), point.gain != 1.0)
}

#[inline(always)]
fn put_point(bytes: &mut Vec<u8>, point: &Point) {
    let (has_mjd, has_gain) = rare_fields(point);
    let flags = (u64::from(has_mjd) * HAS_MJD)
        | (u64::from(has_gain) * HAS_GAIN)
        | (u64::from(point.is_negative) * IS_NEGATIVE);
    let first = flags | u64::from(point.band) << 16 | u64::from(point.unit) << 32 | u64::from(point.drop_reason) << 48;
    let words = [first, point.stored_time.to_bits(), point.value.to_bits(), point.error.to_bits()];
    bytes.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
    if has_mjd {
        put_word(bytes, point.mjd.to_bits());
    }
    if has_gain {
        put_word(bytes, point.gain.to_bits());
    }
}

#[inline(always)]
fn take_point(bytes: &mut &[u8]) -> Point {
    let first = take_word(bytes);
    let [band, unit, drop_reason] = [16, 32, 48].map(|shift| (first >> shift) as u16);
    let mut number = || f64::from_bits(take_word(bytes));
    let (stored_time, value, error) = (number(), number(), number());
    let mjd = if first & HAS_MJD == 0 { stored_time } else { number() };
    let gain = if first & HAS_GAIN == 0 { 1.0 } else { number() };
    Point { stored_time, mjd, value, error, gain, band, unit, drop_reason, is_negative: first & IS_NEGATIVE != 0 }
}

/// Writes one record. `cells` is from [`put_cells`].
#[inline(always)]
pub(super) fn put_piece(
    bytes: &mut Vec<u8>,
    order: u64,
    object: &Object,
    cells: &[u8],
    points: &[Point],
    renumbering: &Renumbering,
) {
    let head =
        Record { order, input: object.input, point_count: points.len(), id: Key::from(&object.id), cells, points: &[] };
    let mut point_bytes = 0;
    for (has_mjd, has_gain) in points.iter().map(rare_fields) {
        point_bytes += POINT_BYTES + 8 * (usize::from(has_mjd) + usize::from(has_gain));
    }
    head.put_head(bytes, point_bytes);
    for point in points {
        put_point(bytes, &renumbering.apply(point));
    }
}

/// One piece, with its fields still encoded.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// The place of its first row among all.
    pub order: u64,
    pub input: usize,
    pub point_count: usize,
    pub id: Key<'a>,
    pub cells: &'a [u8],
    pub points: &'a [u8],
}

impl<'a> Record<'a> {
    /// Writes all but the points, which must follow in `point_bytes` bytes.
    #[inline(always)]
    pub fn put_head(&self, bytes: &mut Vec<u8>, point_bytes: usize) {
        let (has_cells, has_one_point) = (!self.cells.is_empty(), point_bytes == POINT_BYTES);
        let first =
            self.order << ORDER_SHIFT | (u64::from(has_cells) * HAS_CELLS) | (u64::from(has_one_point) * HAS_ONE_POINT);
        let (kind, id) = match self.id {
            Key::Signed(id) => (0, id as u64),
            Key::Unsigned(id) => (HAS_UNSIGNED_ID, id),
            Key::Text(id) => (HAS_TEXT_ID, id.len() as u64),
        };
        bytes.extend_from_slice([first | kind, id].map(u64::to_le_bytes).as_flattened());
        if let Key::Text(id) = self.id {
            bytes.extend_from_slice(id);
        }
        put_count(bytes, self.input);
        if has_cells {
            put_slice(bytes, self.cells);
        }
        if !has_one_point {
            put_count(bytes, self.point_count);
            put_count(bytes, point_bytes);
        }
    }

    /// The records in `bytes`, each with its own bytes.
    pub fn all(bytes: &'a [u8]) -> Records<'a> {
        Records(bytes)
    }

    #[inline(always)]
    fn take(bytes: &mut &'a [u8]) -> Self {
        let (first, id) = (take_word(bytes), take_word(bytes));
        let id = match first & (HAS_UNSIGNED_ID | HAS_TEXT_ID) {
            0 => Key::Signed(id as i64),
            HAS_UNSIGNED_ID => Key::Unsigned(id),
            _ => Key::Text(take_bytes(bytes, id as usize)),
        };
        let input = take_count(bytes);
        let cells = if first & HAS_CELLS == 0 { &[] } else { take_slice(bytes) };
        let (point_count, points) = match first & HAS_ONE_POINT {
            0 => (take_count(bytes), take_slice(bytes)),
            _ => (1, take_bytes(bytes, POINT_BYTES)),
        };
        Self { order: first >> ORDER_SHIFT, input, point_count, id, cells, points }
    }

    pub fn object(&self) -> Object {
        let id = match self.id {
            Key::Signed(id) => Id::Signed(id),
            Key::Unsigned(id) => Id::Unsigned(id),
            Key::Text(id) => Id::Text(String::from_utf8_lossy(id).into()),
        };
        let mut cells = self.cells;
        let mut values = std::iter::from_fn(|| (!cells.is_empty()).then(|| take_value(&mut cells)));
        let period = values.next().and_then(|period| period.real());
        Object { id, input: self.input, kept: values.collect(), period }
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        let mut bytes = self.points;
        (0..self.point_count).map(move |_| take_point(&mut bytes))
    }
}

pub(super) struct Records<'a>(&'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = (Record<'a>, &'a [u8]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let start = self.0;
        if start.is_empty() {
            return None;
        }
        let record = Record::take(&mut self.0);
        Some((record, &start[..start.len() - self.0.len()]))
    }
}
