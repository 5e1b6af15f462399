//! Just enough of Thrift's compact protocol to walk it.

use integer_encoding::VarInt;

/// Parquet's own structures nest a few levels deep.
const MOST_DEPTH: usize = 64;

/// `None` from a method means that the bytes are not valid.
pub(super) struct Thrift<'a>(pub &'a [u8]);

impl Thrift<'_> {
    pub const STRUCT: u8 = 12;

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn number<T: VarInt>(&mut self) -> Option<T> {
        let (number, bytes) = T::decode_var(self.0)?;
        self.0 = &self.0[bytes..];
        Some(number)
    }

    pub fn varint(&mut self) -> Option<u64> {
        self.number()
    }

    pub fn integer(&mut self) -> Option<i64> {
        self.number()
    }

    /// The type of the next field of a struct, if there is one. `id` goes from the last field's to this one's.
    pub fn field(&mut self, id: &mut i64) -> Option<Option<u8>> {
        let byte = self.byte()?;
        if byte & 15 == 0 {
            return Some(None);
        }
        *id = if byte >> 4 == 0 { self.integer()? } else { id.checked_add((byte >> 4).into())? };
        Some(Some(byte & 15))
    }

    /// The length of a list, and the type of its items.
    pub fn list(&mut self) -> Option<(u64, u8)> {
        let byte = self.byte()?;
        Some((if byte >> 4 == 15 { self.varint()? } else { (byte >> 4).into() }, byte & 15))
    }

    fn advance(&mut self, count: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(count).ok()?).map(drop)
    }

    /// A boolean field is its own type, but in a list or a map it takes a byte.
    fn skip_item(&mut self, kind: u8, depth: usize) -> Option<()> {
        if matches!(kind, 1 | 2) { self.advance(1) } else { self.skip(kind, depth + 1) }
    }

    pub fn skip(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > MOST_DEPTH => None,
            1 | 2 => Some(()),
            3 => self.advance(1),
            4..=6 => self.varint().map(drop),
            7 => self.advance(8),
            8 => self.varint().and_then(|length| self.advance(length)),
            9 | 10 => self.list().and_then(|(count, kind)| (0..count).try_for_each(|_| self.skip_item(kind, depth))),
            11 => {
                let count = self.varint()?;
                let kinds = if count > 0 { self.byte()? } else { 0 };
                (0..count).try_for_each(|_| {
                    self.skip_item(kinds >> 4, depth).and_then(|()| self.skip_item(kinds & 15, depth))
                })
            }
            Self::STRUCT => {
                let mut id = 0;
                while let Some(kind) = self.field(&mut id)? {
                    self.skip(kind, depth + 1)?;
                }
                Some(())
            }
            13 => self.advance(16),
            _ => None,
        }
    }
}
