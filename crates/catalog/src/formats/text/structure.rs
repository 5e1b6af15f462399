//! Finds the delimiters, line ends and quotes of a block, 64 bytes at a time, as one bit for each byte.

/// Bit `i` says whether byte `i` is `wanted`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn bits(chunk: &[u8; 64], wanted: u8) -> u64 {
    use safe_arch::{cmp_eq_mask_i8_m128i, m128i, move_mask_i8_m128i};

    let mut found = 0;
    for (index, bytes) in chunk.as_chunks::<16>().0.iter().enumerate() {
        let equal = cmp_eq_mask_i8_m128i(m128i::from(*bytes), m128i::from([wanted; 16]));
        found |= (move_mask_i8_m128i(equal) as u64) << (16 * index);
    }
    found
}

#[cfg(not(target_arch = "x86_64"))]
use portable_bits as bits;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn portable_bits(chunk: &[u8; 64], wanted: u8) -> u64 {
    // The comparisons compile to vector instructions, and a product gathers the low bits of eight bytes.
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(chunk) {
        *flag = u8::from(byte == wanted);
    }
    let mut found = 0;
    for (word, flags) in flags.as_chunks::<8>().0.iter().enumerate() {
        found |= (u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * word);
    }
    found
}

/// Appends the position after each set bit.
#[inline(always)]
fn push_positions(positions: &mut Vec<usize>, start: usize, mut bits: u64) {
    positions.extend((0..bits.count_ones()).map(|_| {
        let position = start + bits.trailing_zeros() as usize + 1;
        bits &= bits - 1;
        position
    }));
}

#[derive(Default)]
pub(super) struct Structure {
    /// Zero, and the position after each delimiter, carriage return or line feed.
    pub field_starts: Vec<usize>,
    /// The position after each carriage return or line feed.
    pub line_starts: Vec<usize>,
    /// Whether some line has an odd number of quotes.
    pub has_open_quotes: bool,
    /// Whether some quotes do more than enclose a whole field that holds no delimiter.
    pub has_complex_quotes: bool,
}

impl Structure {
    /// Without a `delimiter`, only lines and open quotes are looked for.
    #[inline(always)]
    pub fn of(bytes: &[u8], delimiter: Option<u8>) -> Self {
        let mut found = Self::default();
        found.field_starts.reserve(delimiter.map_or(1, |_| bytes.len() / 5));
        found.field_starts.push(0);
        found.line_starts.reserve(bytes.len() / 24);
        let [has_quotes, has_returns] = [b'"', b'\r'].map(|byte| memchr::memchr(byte, bytes).is_some());
        let (whole, rest) = bytes.as_chunks::<64>();
        let mut last = [b'0'; 64];
        last[..rest.len()].copy_from_slice(rest);
        // What the last byte before the chunk was. `in_quotes` is all ones or all zeros.
        let (mut in_quotes, mut after_separator, mut after_closing) = (0, 1, 0);
        let (mut open, mut complex) = (0, 0);
        for (index, chunk) in whole.iter().chain([&last]).enumerate() {
            let line_ends = bits(chunk, b'\n') | if has_returns { bits(chunk, b'\r') } else { 0 };
            // Lines are so few that counting them first costs more than it saves.
            let mut left = line_ends;
            while left != 0 {
                found.line_starts.push(64 * index + left.trailing_zeros() as usize + 1);
                left &= left - 1;
            }
            let mut separators = line_ends;
            if let Some(delimiter) = delimiter {
                separators |= bits(chunk, delimiter);
                push_positions(&mut found.field_starts, 64 * index, separators);
            }
            if has_quotes {
                let quotes = bits(chunk, b'"');
                // The parity of the quotes up to each byte.
                let inside = in_quotes ^ [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ (bits << shift));
                let (opening, closing) = (quotes & inside, quotes & !inside);
                open |= inside & line_ends;
                complex |= inside & separators;
                complex |= opening & !(separators << 1 | after_separator);
                complex |= (closing << 1 | after_closing) & !separators;
                (in_quotes, after_separator, after_closing) =
                    ((inside >> 63).wrapping_neg(), separators >> 63, closing >> 63);
            }
        }
        Self { has_open_quotes: open != 0, has_complex_quotes: delimiter.is_some() && complex != 0, ..found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bit_stands_for_its_byte_on_any_processor() {
        let chunk = std::array::from_fn(|at| if [0, 7, 8, 15, 16, 40, 63].contains(&at) { b',' } else { 0xac });
        for find in [bits, portable_bits] {
            assert_eq!(find(&chunk, b','), 0x8000_0100_0001_8181);
            assert_eq!(find(&chunk, 0xac), !0x8000_0100_0001_8181);
        }
    }
}
