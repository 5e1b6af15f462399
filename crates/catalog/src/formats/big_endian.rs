//! Numbers and text as FITS and binary VOTable store them.

#[inline]
pub(super) fn unsigned(bytes: &[u8]) -> u64 {
    match (bytes.try_into(), bytes.try_into()) {
        (Ok(eight), _) => u64::from_be_bytes(eight),
        (_, Ok(four)) => u32::from_be_bytes(four).into(),
        _ => bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

/// Only one-byte integers have no sign.
pub(super) fn integer(bytes: &[u8]) -> i64 {
    let unused = if bytes.len() == 1 { 0 } else { 64 - 8 * bytes.len() };
    (unsigned(bytes) << unused) as i64 >> unused
}

pub(super) fn float(bytes: &[u8]) -> f64 {
    if bytes.len() == 4 { f64::from(f32::from_bits(unsigned(bytes) as u32)) } else { f64::from_bits(unsigned(bytes)) }
}

/// Text ends at a zero.
pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).trim().to_owned()
}
