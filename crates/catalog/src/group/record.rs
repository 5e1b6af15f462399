//! Pieces of objects as bytes. Only the process that wrote them reads them.

use crate::extract::{Id, Object, Point, Renumbering, Value};

/// Without the rarer fields.
const POINT_BYTES: usize = 31;
/// The bits of a point's first byte. The first two say which of its rarer fields follow.
const HAS_MJD: u8 = 1;
const HAS_GAIN: u8 = 2;
const IS_NEGATIVE: u8 = 4;

/// Seven bits to a byte, the lowest first.
#[inline(always)]
fn put_count(bytes: &mut Vec<u8>, mut count: usize) {
    while count >= 0x80 {
        bytes.push(count as u8 | 0x80);
        count >>= 7;
    }
    bytes.push(count as u8);
}

#[inline(always)]
fn put_slice(bytes: &mut Vec<u8>, slice: &[u8]) {
    put_count(bytes, slice.len());
    if !slice.is_empty() {
        bytes.extend_from_slice(slice);
    }
}

#[inline(always)]
fn put_tagged(bytes: &mut Vec<u8>, tag: u8, payload: &[u8]) {
    bytes.push(tag);
    bytes.extend_from_slice(payload);
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("the record was written by this module");
    *bytes = rest;
    *first
}

#[inline(always)]
fn take_count(bytes: &mut &[u8]) -> usize {
    let (mut count, mut shift) = (0, 0);
    loop {
        let [byte] = take(bytes);
        count |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return count;
        }
        shift += 7;
    }
}

#[inline(always)]
fn take_slice<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = take_count(bytes);
    let slice;
    (slice, *bytes) = bytes.split_at(length);
    slice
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

/// Equal ids, and no others, give equal bytes.
#[inline(always)]
fn put_id(bytes: &mut Vec<u8>, id: &Id) {
    match id {
        Id::Signed(id) => put_tagged(bytes, 0, &id.to_le_bytes()),
        Id::Unsigned(id) => put_tagged(bytes, 1, &id.to_le_bytes()),
        Id::Text(id) => put_tagged(bytes, 2, id.as_bytes()),
    }
}

/// The period, if there is one or a kept column, and then the kept columns.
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
    let mut fixed = [0; POINT_BYTES];
    fixed[0] =
        (u8::from(has_mjd) * HAS_MJD) | (u8::from(has_gain) * HAS_GAIN) | (u8::from(point.is_negative) * IS_NEGATIVE);
    fixed[1..7].copy_from_slice([point.band, point.unit, point.drop_reason].map(u16::to_le_bytes).as_flattened());
    fixed[7..].copy_from_slice([point.stored_time, point.value, point.error].map(f64::to_le_bytes).as_flattened());
    bytes.extend_from_slice(&fixed);
    if has_mjd {
        bytes.extend(point.mjd.to_le_bytes());
    }
    if has_gain {
        bytes.extend(point.gain.to_le_bytes());
    }
}

fn take_point(bytes: &mut &[u8]) -> Point {
    let [flags] = take(bytes);
    let [band, unit, drop_reason] = [(); 3].map(|()| u16::from_le_bytes(take(bytes)));
    let mut number = || f64::from_le_bytes(take(bytes));
    let (stored_time, value, error) = (number(), number(), number());
    let mjd = if flags & HAS_MJD == 0 { stored_time } else { number() };
    let gain = if flags & HAS_GAIN == 0 { 1.0 } else { number() };
    Point { stored_time, mjd, value, error, gain, band, unit, drop_reason, is_negative: flags & IS_NEGATIVE != 0 }
}

/// Writes what [`Record::put`] would, without a copy of its fields. `cells` is from [`put_cells`].
#[inline(always)]
pub(super) fn put_piece(
    bytes: &mut Vec<u8>,
    order: usize,
    object: &Object,
    cells: &[u8],
    points: &[Point],
    renumbering: &Renumbering,
) {
    [order, object.input, points.len()].into_iter().for_each(|count| put_count(bytes, count));
    put_count(bytes, 1 + if let Id::Text(id) = &object.id { id.len() } else { 8 });
    put_id(bytes, &object.id);
    put_slice(bytes, cells);
    let rare = points.iter().map(rare_fields).map(|(has_mjd, has_gain)| usize::from(has_mjd) + usize::from(has_gain));
    put_count(bytes, POINT_BYTES * points.len() + 8 * rare.sum::<usize>());
    points.iter().for_each(|point| put_point(bytes, &renumbering.apply(point)));
}

/// One piece, with its fields still encoded.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// The place of its first row among all.
    pub order: usize,
    pub input: usize,
    pub point_count: usize,
    pub id: &'a [u8],
    pub cells: &'a [u8],
    pub points: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn put(&self, bytes: &mut Vec<u8>) {
        [self.order, self.input, self.point_count].into_iter().for_each(|count| put_count(bytes, count));
        [self.id, self.cells, self.points].into_iter().for_each(|slice| put_slice(bytes, slice));
    }

    /// The records in `bytes`, each with its own bytes.
    #[inline(always)]
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = (Self, &'a [u8])> {
        std::iter::from_fn(move || {
            let start = Some(bytes).filter(|bytes| !bytes.is_empty())?;
            let record = Self::take(&mut bytes);
            Some((record, &start[..start.len() - bytes.len()]))
        })
    }

    #[inline(always)]
    fn take(bytes: &mut &'a [u8]) -> Self {
        let (order, input, point_count) = (take_count(bytes), take_count(bytes), take_count(bytes));
        Self { order, input, point_count, id: take_slice(bytes), cells: take_slice(bytes), points: take_slice(bytes) }
    }

    pub fn object(&self) -> Object {
        let (mut id, mut cells) = (self.id, self.cells);
        let id = match take(&mut id) {
            [0] => Id::Signed(i64::from_le_bytes(take(&mut id))),
            [1] => Id::Unsigned(u64::from_le_bytes(take(&mut id))),
            _ => Id::Text(String::from_utf8_lossy(id).into()),
        };
        let mut values = std::iter::from_fn(|| (!cells.is_empty()).then(|| take_value(&mut cells)));
        let period = values.next().and_then(|period| period.real());
        Object { id, input: self.input, kept: values.collect(), period }
    }

    pub fn points(&self) -> impl Iterator<Item = Point> {
        let mut bytes = self.points;
        (0..self.point_count).map(move |_| take_point(&mut bytes))
    }
}
