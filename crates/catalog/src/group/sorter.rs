//! A stable sort of byte records that spills to a nameless temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Take, Write};

use crate::input::{Blob, Cursor};

/// A key and its payload.
pub(super) type Record = (Vec<u8>, Vec<u8>);

struct Entry {
    /// The key's first bytes, which settle most comparisons without a look at the arena.
    prefix: u64,
    start: usize,
    key: u32,
    payload: usize,
}

pub(super) struct Sorter {
    budget: usize,
    arena: Vec<u8>,
    entries: Vec<Entry>,
    file: Option<BufWriter<File>>,
    run_ends: Vec<u64>,
}

impl Entry {
    fn parts<'a>(&self, arena: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        arena[self.start..][..self.key as usize + self.payload].split_at(self.key as usize)
    }
}

impl Sorter {
    pub fn new(budget: usize) -> Self {
        Self { budget, arena: Vec::new(), entries: Vec::new(), file: None, run_ends: Vec::new() }
    }

    pub fn push(&mut self, key: &[u8], write_payload: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let (start, mut prefix) = (self.arena.len(), [0; 8]);
        prefix.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
        self.arena.extend_from_slice(key);
        write_payload(&mut self.arena);
        let payload = self.arena.len() - start - key.len();
        let key = u32::try_from(key.len()).map_err(io::Error::other)?;
        self.entries.push(Entry { prefix: u64::from_be_bytes(prefix), start, key, payload });
        if self.arena.len() + self.entries.len() * size_of::<Entry>() > self.budget { self.spill() } else { Ok(()) }
    }

    fn sort(&mut self) {
        let arena = &self.arena;
        let by_key =
            |a: &Entry, b: &Entry| a.prefix.cmp(&b.prefix).then_with(|| a.parts(arena).0.cmp(b.parts(arena).0));
        self.entries.sort_unstable_by(|a, b| by_key(a, b).then(a.start.cmp(&b.start)));
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::with_capacity(1 << 16, tempfile::tempfile()?)),
        };
        let mut end = self.run_ends.last().copied().unwrap_or(0);
        for entry in self.entries.drain(..) {
            let (key, payload) = entry.parts(&self.arena);
            for part in [key, payload] {
                file.write_all(&(part.len() as u64).to_le_bytes())?;
                file.write_all(part)?;
                end += 8 + part.len() as u64;
            }
        }
        self.run_ends.push(end);
        self.arena.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Sorted> {
        if self.file.is_some() {
            self.spill()?;
        }
        let Some(file) = self.file.take() else {
            self.sort();
            return Ok(Sorted::Held(self.arena, HeldEntries(self.entries.into_iter())));
        };
        log::debug!("grouping spilled {} sorted runs to disk", self.run_ends.len());
        let blob = Blob::file(file.into_inner()?)?;
        let buffer = (self.budget / self.run_ends.len()).clamp(1 << 10, 1 << 18);
        let (mut runs, mut heads, mut start) = (Vec::new(), BinaryHeap::new(), 0);
        for (index, &end) in self.run_ends.iter().enumerate() {
            let mut run = BufReader::with_capacity(buffer, blob.cursor(start)).take(end - start);
            heads.extend(read_part(&mut run)?.map(|key| Reverse((key, index))));
            runs.push(run);
            start = end;
        }
        Ok(Sorted::Merged(runs, heads))
    }
}

type Run = Take<BufReader<Cursor>>;

fn read_part(run: &mut Run) -> io::Result<Option<Vec<u8>>> {
    if run.limit() == 0 {
        return Ok(None);
    }
    let mut length = [0; 8];
    run.read_exact(&mut length)?;
    let mut part = vec![0; u64::from_le_bytes(length) as usize];
    run.read_exact(&mut part)?;
    Ok(Some(part))
}

pub(super) struct HeldEntries(std::vec::IntoIter<Entry>);

pub(super) enum Sorted {
    Held(Vec<u8>, HeldEntries),
    /// The runs, and the next key of each. Equal keys come from the earlier run first.
    Merged(Vec<Run>, BinaryHeap<Reverse<(Vec<u8>, usize)>>),
}

impl Sorted {
    pub fn next(&mut self) -> io::Result<Option<Record>> {
        match self {
            Self::Held(arena, entries) => Ok(entries
                .0
                .next()
                .map(|entry| entry.parts(arena))
                .map(|(key, payload)| (key.to_vec(), payload.to_vec()))),
            Self::Merged(runs, heads) => {
                let Some(Reverse((key, index))) = heads.pop() else { return Ok(None) };
                let payload = read_part(&mut runs[index])?.unwrap_or_default();
                heads.extend(read_part(&mut runs[index])?.map(|key| Reverse((key, index))));
                Ok(Some((key, payload)))
            }
        }
    }
}
