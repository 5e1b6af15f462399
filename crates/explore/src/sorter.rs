//! Sorts any number of scored rows in fixed memory, by way of a temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

/// The entries that are sorted in memory.
const RUN_ENTRIES: usize = 1 << 16;

/// A row and its distance. The order is that of a ranking: furthest first, then as in the table.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// The bits of floats that are not negative sort as the floats do.
    distance_bits: Reverse<u32>,
    pub row: u64,
}

impl Entry {
    pub fn distance(&self) -> f32 {
        f32::from_bits(self.distance_bits.0)
    }

    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        to.write_all(&self.distance_bits.0.to_le_bytes())?;
        to.write_all(&self.row.to_le_bytes())
    }

    fn read(from: &mut impl BufRead) -> io::Result<Option<Self>> {
        fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
            let mut bytes = [0; N];
            from.read_exact(&mut bytes).map(|()| bytes)
        }
        if from.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let distance_bits = Reverse(u32::from_le_bytes(bytes(from)?));
        Ok(Some(Self { distance_bits, row: u64::from_le_bytes(bytes(from)?) }))
    }
}

#[derive(Default)]
pub struct Sorter {
    entries: Vec<Entry>,
    /// Sorted runs, one after the other, and their bytes.
    file: Option<File>,
    runs: Vec<Range<u64>>,
}

impl Sorter {
    pub fn push(&mut self, row: u64, distance: f32) -> io::Result<()> {
        if self.entries.len() == RUN_ENTRIES {
            self.spill()?;
        }
        self.entries.push(Entry { distance_bits: Reverse(distance.to_bits()), row });
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        self.entries.sort_unstable();
        let mut writer = BufWriter::new(file);
        let start = writer.stream_position()?;
        self.entries.drain(..).try_for_each(|entry| entry.write(&mut writer))?;
        // Seeking flushes.
        self.runs.push(start..writer.stream_position()?);
        Ok(())
    }

    /// Every entry, in order.
    pub fn sorted(&mut self) -> io::Result<Box<dyn Iterator<Item = io::Result<Entry>> + '_>> {
        if self.file.is_some() {
            self.spill()?;
        }
        let Some(file) = &self.file else {
            self.entries.sort_unstable();
            return Ok(Box::new(self.entries.drain(..).map(Ok)));
        };
        let runs = self.runs.iter().map(|bytes| BufReader::new(Run { file, bytes: bytes.clone() })).collect();
        let mut merge = Merge { runs, heads: BinaryHeap::new() };
        (0..merge.runs.len()).try_for_each(|run| merge.advance(run))?;
        Ok(Box::new(merge))
    }
}

/// What is left of one run.
struct Run<'a> {
    file: &'a File,
    bytes: Range<u64>,
}

impl Read for Run<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.bytes.start))?;
        let count = self.file.take(self.bytes.end - self.bytes.start).read(buffer)?;
        self.bytes.start += count as u64;
        Ok(count)
    }
}

struct Merge<'a> {
    runs: Vec<BufReader<Run<'a>>>,
    /// The first entry that is left of each run.
    heads: BinaryHeap<Reverse<(Entry, usize)>>,
}

impl Merge<'_> {
    fn advance(&mut self, run: usize) -> io::Result<()> {
        self.heads.extend(Entry::read(&mut self.runs[run])?.map(|entry| Reverse((entry, run))));
        Ok(())
    }
}

impl Iterator for Merge<'_> {
    type Item = io::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((entry, run)) = self.heads.pop()?;
        Some(self.advance(run).map(|()| entry))
    }
}
