//! Stores sorted runs until they are merged. They overwrite their buckets, so the temporary file seldom grows.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use lcembed_guard::parquet::ReadAt;

use super::join::Run;
use crate::input::Blob;

pub(super) struct Runs {
    store: Store,
    /// Where each run lies.
    places: Vec<VecDeque<Range<u64>>>,
}

enum Store {
    Memory(Vec<u8>),
    File { file: File, end: u64, free: VecDeque<Range<u64>> },
}

fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::write_all_at(file, bytes, offset);
    #[cfg(windows)]
    match std::os::windows::fs::FileExt::seek_write(file, bytes, offset)? {
        count if count == bytes.len() => Ok(()),
        _ => Err(io::ErrorKind::WriteZero.into()),
    }
}

impl Runs {
    /// `file` holds the buckets, unless they fit in memory.
    pub fn new(file: Option<File>) -> io::Result<Self> {
        let store = match file {
            Some(file) => Store::File { end: file.metadata()?.len(), file, free: VecDeque::new() },
            None => Store::Memory(Vec::new()),
        };
        Ok(Self { store, places: Vec::new() })
    }

    pub fn add(&mut self, run: Run) -> io::Result<()> {
        let mut place = VecDeque::new();
        match &mut self.store {
            Store::Memory(bytes) => {
                place.push_back(bytes.len() as u64..(bytes.len() + run.bytes.len()) as u64);
                bytes.extend(run.bytes);
            }
            Store::File { file, end, free } => {
                free.extend(run.vacated);
                let mut rest = &run.bytes[..];
                while !rest.is_empty() {
                    let room = free.pop_front().unwrap_or(*end..*end + rest.len() as u64);
                    let used = room.start..room.end.min(room.start + rest.len() as u64);
                    let bytes;
                    (bytes, rest) = rest.split_at((used.end - used.start) as usize);
                    write_all_at(file, bytes, used.start)?;
                    if used.end < room.end {
                        free.push_front(used.end..room.end);
                    }
                    *end = used.end.max(*end);
                    place.push_back(used);
                }
            }
        }
        self.places.push(place);
        Ok(())
    }

    /// A reader for each run.
    pub fn finish(self) -> io::Result<Vec<RunReader>> {
        let blob = match self.store {
            Store::Memory(bytes) => Blob::memory(bytes.into()),
            Store::File { file, .. } => Blob::file(file)?,
        };
        Ok(self.places.into_iter().map(|left| RunReader { blob: blob.clone(), left }).collect())
    }
}

pub(super) struct RunReader {
    blob: Blob,
    left: VecDeque<Range<u64>>,
}

impl Read for RunReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(range) = self.left.front_mut() else { return Ok(0) };
        let wanted = buffer.len().min((range.end - range.start) as usize);
        let count = self.blob.read_at(range.start, &mut buffer[..wanted])?;
        range.start += count as u64;
        self.left.pop_front_if(|range| range.is_empty());
        Ok(count)
    }
}
