//! Objects as bytes, for the sorter. Only the process that wrote them reads them.

use crate::extract::{Object, Point};

const POINT_BYTES: usize = 5 * 8 + 4 * 2;

fn put_text(bytes: &mut Vec<u8>, text: Option<&str>) {
    bytes.extend(text.map_or(u64::MAX, |text| text.len() as u64).to_le_bytes());
    bytes.extend(text.unwrap_or_default().as_bytes());
}

/// `order` is the place of the object's first row among all.
pub(super) fn encode(object: &Object, order: u64, bytes: &mut Vec<u8>) {
    for number in [order, object.input as u64, object.fields.len() as u64] {
        bytes.extend(number.to_le_bytes());
    }
    put_text(bytes, Some(&object.id));
    object.fields.iter().for_each(|field| put_text(bytes, field.as_deref()));
    for point in &object.points {
        bytes.extend(
            [point.stored_time, point.mjd, point.value, point.error, point.gain].map(f64::to_le_bytes).as_flattened(),
        );
        bytes.extend(
            [point.band, point.unit, point.fate, point.is_negative.into()].map(u16::to_le_bytes).as_flattened(),
        );
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("the record was written by `encode`");
    *bytes = rest;
    *first
}

fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let length = Some(u64::from_le_bytes(take(bytes))).filter(|length| *length != u64::MAX)?;
    bytes.split_off(..length as usize).map(|text| String::from_utf8_lossy(text).into_owned())
}

pub(super) fn decode(mut bytes: &[u8]) -> (Object, u64) {
    let [order, input, fields] = [(); 3].map(|()| u64::from_le_bytes(take(&mut bytes)));
    let id = take_text(&mut bytes).unwrap_or_default();
    let fields = (0..fields).map(|_| take_text(&mut bytes)).collect();
    let point = |mut bytes: &[u8]| {
        let [stored_time, mjd, value, error, gain] = [(); 5].map(|()| f64::from_le_bytes(take(&mut bytes)));
        let [band, unit, fate, sign] = [(); 4].map(|()| u16::from_le_bytes(take(&mut bytes)));
        Point { stored_time, mjd, value, error, gain, band, unit, fate, is_negative: sign == 1 }
    };
    (Object { id, input: input as usize, fields, points: bytes.chunks_exact(POINT_BYTES).map(point).collect() }, order)
}
