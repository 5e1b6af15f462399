//! An open file that several threads can read at once.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow_buffer::{MutableBuffer, NullBuffer};
use lcembed_guard::parquet::ReadAt;

use crate::Error;
use crate::checksum::Verifier;

/// Each clone has its own position. Replacing the file at its path does not affect it.
#[derive(Clone)]
pub(crate) struct SharedFile {
    file: Arc<File>,
    verifier: Arc<OnceLock<Mutex<Verifier>>>,
    length: u64,
    position: u64,
}

impl SharedFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            // Opening a pipe would wait for its writer.
            if !path.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let file = File::open(path)?;
            Ok(Self { length: file.metadata()?.len(), file: Arc::new(file), verifier: Arc::default(), position: 0 })
        };
        open().map_err(|error| Error::read(path, error))
    }

    pub fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// From now on, reads also hash the `covered` bytes. A second call has no effect.
    pub fn start_verifying(&self, expected: &str, covered: Range<u64>) {
        self.verifier.get_or_init(|| Mutex::new(Verifier::new(expected, covered)));
    }

    /// Hashes the bytes that no read has reached, and fails if the checksum is not the expected one.
    pub fn finish_verifying(&self, path: &Path) -> Result<(), Error> {
        let Some(mut verifier) = self.verifier() else { return Ok(()) };
        match verifier.finish(&|offset, buffer| self.read_unverified(offset, buffer)) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::damaged(path, "its checksum does not match")),
            Err(error) => Err(Error::read(path, error)),
        }
    }

    /// Reads the rows that are `picked`, and leaves zeros for the others. Nothing is hashed.
    ///
    /// The `valid` rows lie one after another in the `stored` ranges. `None` if they do not fill those exactly.
    pub fn read_picked(
        &self,
        stored: &[Range<u64>],
        valid: &NullBuffer,
        row_bytes: usize,
        picked: &dyn Fn(usize) -> bool,
    ) -> io::Result<Option<MutableBuffer>> {
        let (sizes, present) = (stored.iter().map(|range| range.end - range.start), valid.len() - valid.null_count());
        if sizes.clone().any(|size| size % row_bytes as u64 > 0) || sizes.sum::<u64>() != (present * row_bytes) as u64 {
            return Ok(None);
        }
        let unverified = Self { verifier: Arc::default(), ..self.clone() };
        let mut bytes = MutableBuffer::from_len_zeroed(valid.len() * row_bytes);
        let offsets = stored.iter().flat_map(|range| range.clone().step_by(row_bytes));
        for (row, offset) in valid.valid_indices().zip(offsets).filter(|&(row, _)| picked(row)) {
            unverified.at(offset).read_exact(&mut bytes[row * row_bytes..][..row_bytes])?;
        }
        Ok(Some(bytes))
    }

    fn verifier(&self) -> Option<MutexGuard<'_, Verifier>> {
        Some(self.verifier.get()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn read_unverified(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(&*self.file, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, offset);
    }
}

impl ReadAt for SharedFile {
    fn size(&self) -> u64 {
        self.length
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.read_unverified(offset, buffer)?;
        if let Some(mut verifier) = self.verifier() {
            verifier.observe(offset, &buffer[..count], &|offset, buffer| self.read_unverified(offset, buffer))?;
        }
        Ok(count)
    }
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.read_at(self.position, buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}
