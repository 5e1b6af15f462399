//! The checksum of a stored file, and its verification while the file is read.

use std::hash::Hasher;
use std::io;
use std::ops::Range;

use twox_hash::XxHash64;
use xxhash_rust::xxh3::Xxh3Default;

/// The size of one read of bytes that the caller skipped. It fits the L2 cache.
const SKIPPED_BYTES: u64 = 256 << 10;

enum Hash {
    /// What every version stores, and other programs may check.
    Xxh64(XxHash64),
    /// Nearly twice as fast, which matters beside reading from the page cache. Format version 1 lacks it.
    Xxh3(Box<Xxh3Default>),
}

/// The hash of the bytes seen so far, and their number.
pub(crate) struct Checksum {
    hash: Hash,
    bytes: u64,
}

impl Checksum {
    pub fn xxh64() -> Self {
        Self { hash: Hash::Xxh64(XxHash64::default()), bytes: 0 }
    }

    pub fn xxh3() -> Self {
        Self { hash: Hash::Xxh3(Box::new(Xxh3Default::new())), bytes: 0 }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        match &mut self.hash {
            Hash::Xxh64(hash) => hash.write(bytes),
            Hash::Xxh3(hash) => hash.update(bytes),
        }
        self.bytes += bytes.len() as u64;
    }

    /// The form in which it is stored: `ALGORITHM:HASH:BYTES`.
    pub fn text(&self) -> String {
        match &self.hash {
            Hash::Xxh64(hash) => format!("xxh64:{:016x}:{}", hash.finish(), self.bytes),
            Hash::Xxh3(hash) => format!("xxh3:{:016x}:{}", hash.digest(), self.bytes),
        }
    }

    /// The number of bytes that a stored checksum covers.
    pub fn length_in(text: &str) -> Option<u64> {
        text.rsplit(':').next()?.parse().ok()
    }
}

/// Hashes a file's bytes as the decoder reads them, which is much cheaper than reading the file a second time.
pub(crate) struct Verifier {
    expected: String,
    /// The bytes of the file that are still to be hashed.
    remaining: Range<u64>,
    found: Checksum,
}

/// Reads from the file at an offset, and returns the number of bytes read.
type Read<'a> = &'a dyn Fn(u64, &mut [u8]) -> io::Result<usize>;

impl Verifier {
    pub fn new(expected: &str, covered: Range<u64>) -> Self {
        let found = if expected.starts_with("xxh3:") { Checksum::xxh3() } else { Checksum::xxh64() };
        Self { expected: expected.to_owned(), remaining: covered, found }
    }

    /// Takes the `bytes` that were just read at `offset`. Any bytes that were skipped before them are read here.
    pub fn observe(&mut self, offset: u64, bytes: &[u8], read: Read<'_>) -> io::Result<()> {
        self.advance_to(offset, read)?;
        let end = self.remaining.end.min(offset + bytes.len() as u64);
        if (offset..end).contains(&self.remaining.start) {
            self.found.add(&bytes[(self.remaining.start - offset) as usize..(end - offset) as usize]);
            self.remaining.start = end;
        }
        Ok(())
    }

    /// Reads whatever is left, and returns whether the checksum matches.
    pub fn finish(&mut self, read: Read<'_>) -> io::Result<bool> {
        self.advance_to(self.remaining.end, read)?;
        Ok(self.found.text() == self.expected)
    }

    fn advance_to(&mut self, offset: u64, read: Read<'_>) -> io::Result<()> {
        let (end, mut buffer) = (offset.min(self.remaining.end), Vec::new());
        while self.remaining.start < end {
            buffer.resize((end - self.remaining.start).min(SKIPPED_BYTES) as usize, 0);
            let count = read(self.remaining.start, &mut buffer)?;
            if count == 0 {
                break;
            }
            self.found.add(&buffer[..count]);
            self.remaining.start += count as u64;
        }
        Ok(())
    }
}
