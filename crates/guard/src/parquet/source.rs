//! The bytes of a file, as the decoder asks for them.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use super::thrift::Thrift;
use crate::ensure_room;

/// Bytes that several threads can read at any offset.
pub trait ReadAt: Send + Sync {
    fn size(&self) -> u64;
    /// As [`Read::read`], from `offset` on.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
}

#[derive(Clone)]
pub(super) struct Source(pub Arc<dyn ReadAt>);

struct Cursor {
    source: Source,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.0.read_at(self.offset, buffer)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Source {
    type T = PageHeader;

    fn get_read(&self, offset: u64) -> Result<Self::T> {
        let bytes = BufReader::with_capacity(512, Cursor { source: self.clone(), offset });
        Ok(PageHeader { bytes, is_checked: false })
    }

    fn get_bytes(&self, offset: u64, count: usize) -> Result<Bytes> {
        if offset.saturating_add(count as u64) > self.len() {
            let problem = format!("it points to {count} bytes at offset {offset}, but has only {}", self.len());
            return Err(ParquetError::EOF(problem));
        }
        ensure_room(count)?;
        let mut bytes = vec![0; count];
        Cursor { source: self.clone(), offset }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// The bytes of a page's header, which fail if there is no memory for the unpacked page.
pub(super) struct PageHeader {
    bytes: BufReader<Cursor>,
    is_checked: bool,
}

/// A header starts with the integers `type` and `uncompressed_page_size`.
fn unpacked_size(header: &[u8]) -> Option<usize> {
    let (mut thrift, mut id) = (Thrift(header), 0);
    loop {
        thrift.field(&mut id)??;
        let value = thrift.integer()?;
        if id == 2 {
            return (value as i32).try_into().ok();
        }
    }
}

impl Read for PageHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_checked, true) {
            ensure_room(2 * unpacked_size(self.bytes.fill_buf()?).unwrap_or(0)).map_err(io::Error::other)?;
        }
        self.bytes.read(buffer)
    }
}
