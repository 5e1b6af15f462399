//! Short decimals such as `-17.25`, eight bytes at a time.

use std::ops::Range;

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The `count` bytes before `end`, from 1 to 8, as an integer, and how many digits follow their point if they have one.
#[inline(always)]
fn digits(bytes: &[u8], end: usize, count: usize) -> Option<(u64, Option<usize>)> {
    let word = u64::from_le_bytes(*bytes.get(..end)?.last_chunk()?);
    // The first byte is the lowest. Those before the number become leading zeros.
    let mut digits = (word ^ (ONES * u64::from(b'0'))) & (u64::MAX << (64 - 8 * count));
    let others = (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80);
    let mut decimals = None;
    if others != 0 {
        let bit = others.trailing_zeros() - 7;
        if others & (others - 1) != 0 || (word >> bit) as u8 != b'.' {
            return None;
        }
        let before_point = (1 << bit) - 1;
        digits = (digits & (!before_point << 8)) | ((digits & before_point) << 8);
        decimals = Some(7 - bit as usize / 8);
    }
    // Neighbours are joined into pairs, fours and the whole.
    let pairs = (digits.wrapping_mul((10 << 8) + 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul((10_000 << 32) + 1) >> 32, decimals))
}

/// The number in `cell`, if it is a decimal of at most 16 bytes after any minus, and not at the very start of
/// `bytes`. With a point it has at most 15 digits, so both terms of the division are exact, and the result is rounded
/// correctly.
#[inline(always)]
pub(super) fn short_decimal(bytes: &[u8], cell: Range<usize>) -> Option<f64> {
    let is_negative = *bytes.get(cell.start)? == b'-';
    let (whole, decimals) = match cell.len().checked_sub(usize::from(is_negative))? {
        1 if bytes[cell.end - 1] == b'.' => return None,
        count @ 1..=8 => digits(bytes, cell.end, count)?,
        count @ 9..=16 => match (digits(bytes, cell.end - 8, count - 8)?, digits(bytes, cell.end, 8)?) {
            ((high, decimals), (low, None)) => (high * 100_000_000 + low, decimals.map(|decimals| decimals + 8)),
            ((high, None), (low, decimals)) => (high * 10_000_000 + low, decimals),
            _ => return None,
        },
        _ => return None,
    };
    let size = whole as i64 as f64 / POWERS_OF_TEN[decimals.unwrap_or(0)];
    Some(if is_negative { -size } else { size })
}
