use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use lcembed_guard::parquet::ReadAt;

use super::remote::RemoteFile;
use crate::error::Fault;
use crate::memory;

/// The bytes of one file, wherever they are, readable at any offset.
#[derive(Clone)]
pub(crate) struct Blob {
    store: Store,
    /// Where it starts in `store`.
    start: u64,
    len: u64,
}

#[derive(Clone)]
enum Store {
    File(Arc<File>),
    Memory(Bytes),
    Remote(Arc<RemoteFile>),
}

impl Blob {
    /// A small file is read whole at once, as finding its format would take several readings of it.
    pub fn file(file: File) -> io::Result<Self> {
        const SMALL_BYTES: u64 = 32 << 10;
        let blob = Self { start: 0, len: file.metadata()?.len(), store: Store::File(Arc::new(file)) };
        Ok(if blob.len <= SMALL_BYTES { Self::memory(blob.bytes(0, blob.len as usize)?.into()) } else { blob })
    }

    pub fn memory(bytes: Bytes) -> Self {
        Self { start: 0, len: bytes.len() as u64, store: Store::Memory(bytes) }
    }

    pub(super) fn remote(file: RemoteFile) -> Self {
        Self { start: 0, len: file.len(), store: Store::Remote(Arc::new(file)) }
    }

    /// Copies a stream, which cannot seek, into a nameless temporary file.
    pub fn spooled(stream: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile().map_err(Fault::temporary_file)?;
        let mut stream = BufReader::with_capacity(64 << 10, stream);
        loop {
            let count = match stream.fill_buf() {
                Ok([]) => return Self::file(file),
                Ok(bytes) => file.write(bytes).map_err(Fault::temporary_file)?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            stream.consume(count);
        }
    }

    pub(super) fn slice(&self, range: Range<u64>) -> Self {
        Self { store: self.store.clone(), start: self.start + range.start, len: range.end - range.start }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Says which ranges will be read through, so that a remote file is fetched in few, large requests.
    pub fn will_read(&self, ranges: impl IntoIterator<Item = Range<u64>>) {
        if let Store::Remote(file) = &self.store {
            file.will_read(ranges.into_iter().collect());
        }
    }

    /// Likewise for the last bytes.
    pub fn will_read_end(&self) {
        if let Store::Remote(file) = &self.store {
            file.will_read_end();
        }
    }

    /// Exactly `count` bytes. The range is checked before anything is allocated.
    pub fn bytes(&self, offset: u64, count: usize) -> io::Result<Vec<u8>> {
        if offset.checked_add(count as u64).is_none_or(|end| end > self.len) {
            let problem = format!("it points to {count} bytes at offset {offset}, but has only {}", self.len);
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, problem));
        }
        memory::ensure_room(count)?;
        let mut bytes = vec![0; count];
        self.cursor(offset).read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn cursor(&self, offset: u64) -> Cursor {
        Cursor { blob: self.clone(), offset }
    }
}

impl ReadAt for Blob {
    fn size(&self) -> u64 {
        self.len
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        if offset >= self.len || buffer.is_empty() {
            return Ok(0);
        }
        let count = (self.len - offset).min(buffer.len() as u64) as usize;
        let (offset, buffer) = (self.start + offset, &mut buffer[..count]);
        match &self.store {
            #[cfg(unix)]
            Store::File(file) => std::os::unix::fs::FileExt::read_at(&**file, buffer, offset),
            #[cfg(windows)]
            Store::File(file) => std::os::windows::fs::FileExt::seek_read(&**file, buffer, offset),
            Store::Memory(bytes) => (&bytes[offset as usize..]).read(buffer),
            Store::Remote(file) => file.read_at(offset, buffer),
        }
    }
}

pub(crate) struct Cursor {
    blob: Blob,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.blob.read_at(self.offset, buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => self.blob.len.checked_add_signed(step),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
        };
        self.offset = offset.ok_or_else(|| io::Error::other("it points before its own start"))?;
        Ok(self.offset)
    }
}
