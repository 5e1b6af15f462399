//! Short decimals such as `-17.25`, eight bytes at a time.
//!
//! In one column, numbers of one length nearly always have their point in one place. So the masks for that place are
//! kept, and a number only has to be checked against them.

use std::ops::Range;

/// With a point that is at most 15 digits, so both terms of the division are exact, and the result is rounded correctly.
const LONGEST: usize = 16;
const ONES: u64 = u64::from_ne_bytes([1; 8]);

/// What eight bytes of a number are expected to hold. The first byte is the lowest.
#[derive(Clone, Copy, Default)]
struct Word {
    /// `0` for each digit, and `.` for the point.
    zeros: u64,
    /// All ones in the bytes that belong to the number.
    own: u64,
    /// What takes each byte past 127 if it differs from `zeros` by more than a digit, or the point at all.
    excess: u64,
    before_point: u64,
}

impl Word {
    /// For the last bytes of a word.
    fn of(text: &[u8]) -> Self {
        let mut word = Self::default();
        for (at, &byte) in (8 - text.len()..).zip(text) {
            let (zero, excess) = if byte == b'.' { (b'.', 127) } else { (b'0', 127 - 9) };
            if byte == b'.' {
                word.before_point = word.own;
            }
            word.zeros |= u64::from(zero) << (8 * at);
            word.own |= 0xff << (8 * at);
            word.excess |= excess << (8 * at);
        }
        word
    }

    /// The digits as an integer, if the bytes are as expected.
    #[inline(always)]
    fn read(&self, bytes: [u8; 8]) -> Option<u64> {
        let digits = (u64::from_le_bytes(bytes) ^ self.zeros) & self.own;
        if (digits.wrapping_add(self.excess) | digits) & (ONES * 0x80) != 0 {
            return None;
        }
        let digits = (digits & !self.before_point) | (digits & self.before_point) << 8;
        // Neighbours are joined into pairs, fours and the whole.
        let pairs = (digits.wrapping_mul((10 << 8) + 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_ffff_0000_ffff;
        Some(fours.wrapping_mul((10_000 << 32) + 1) >> 32)
    }
}

/// Where the numbers of one length have their point.
#[derive(Clone, Copy)]
struct Pattern {
    high: Word,
    low: Word,
    /// Ten to the number of digits in `low`, and of those after the point.
    high_factor: u64,
    divisor: f64,
}

impl Pattern {
    /// `None` if `text` has several points, or nothing else.
    #[inline(never)]
    fn of(text: &[u8]) -> Option<Self> {
        let points = text.iter().filter(|&&byte| byte == b'.').count();
        let decimals = text.iter().rev().position(|&byte| byte == b'.').unwrap_or(0);
        let (high, low) = text.split_at(text.len().saturating_sub(8));
        (points <= 1 && points < text.len()).then(|| Self {
            high: Word::of(high),
            low: Word::of(low),
            high_factor: if low.contains(&b'.') { 10_000_000 } else { 100_000_000 },
            divisor: 10u64.pow(decimals as u32) as f64,
        })
    }

    /// The number of `length` bytes at the end of `bytes`.
    #[inline(always)]
    fn read(&self, bytes: &[u8; LONGEST], length: usize) -> Option<f64> {
        let mut whole = self.low.read(*bytes.last_chunk()?)?;
        if length > 8 {
            whole += self.high.read(*bytes.first_chunk()?)? * self.high_factor;
        }
        Some(whole as i64 as f64 / self.divisor)
    }
}

/// Reads the numbers of one column.
#[derive(Default)]
pub(super) struct Decimals {
    /// The last pattern of each length.
    patterns: [Option<Pattern>; LONGEST + 1],
}

impl Decimals {
    /// The number in `cell`, if it is a decimal of at most 16 bytes after any minus, and not at the very start of `bytes`.
    #[inline(always)]
    pub fn read(&mut self, bytes: &[u8], cell: Range<usize>) -> Option<f64> {
        let last: &[u8; LONGEST] = bytes.get(..cell.end)?.last_chunk()?;
        let is_negative = bytes.get(cell.start) == Some(&b'-');
        let length = (cell.end - cell.start).wrapping_sub(usize::from(is_negative));
        let pattern = self.patterns.get_mut(length)?;
        let size = match pattern.as_ref().and_then(|pattern| pattern.read(last, length)) {
            Some(size) => size,
            None => {
                let own = Pattern::of(&last[LONGEST - length..])?;
                let size = own.read(last, length)?;
                *pattern = Some(own);
                size
            }
        };
        Some(f64::from_bits(size.to_bits() | u64::from(is_negative) << 63))
    }
}

#[cfg(test)]
mod tests {
    use lcembed_curves::SplitMix64;

    use super::*;

    #[test]
    fn a_cell_is_read_as_the_standard_library_reads_it_whatever_came_before() {
        let (mut decimals, mut random, mut numbers) = (Decimals::default(), SplitMix64::keyed(b"decimals"), 0);
        for _ in 0..200_000 {
            let mut below = |bound: u64| (random.next_u64() % bound) as usize;
            let length = below(19);
            let mut cell: Vec<u8> = (0..length).map(|_| b'0' + below(10) as u8).collect();
            for _ in 0..below(3).min(length) {
                cell[below(length as u64)] = b"....-/:e \xae"[below(10)];
            }
            let bytes = [b"-1.0,-22.5,333.25,", &cell[..], b","].concat();
            let digits = cell.strip_prefix(b"-").unwrap_or(&cell);
            let is_short = digits.len() <= LONGEST && digits.iter().all(|byte| b"0123456789.".contains(byte));
            let expected = str::from_utf8(&cell).ok().and_then(|text| text.parse::<f64>().ok()).filter(|_| is_short);
            let found = decimals.read(&bytes, 18..18 + length);
            assert_eq!(found.map(f64::to_bits), expected.map(f64::to_bits), "{}", cell.escape_ascii());
            numbers += usize::from(found.is_some());
        }
        assert!(numbers > 80_000);
    }
}
