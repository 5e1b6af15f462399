//! Records split into buckets by a hash, in memory up to a budget and then in a nameless temporary file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;

use crate::input::Blob;

/// A small budget gets fewer buckets. Otherwise the index of its many small writes would outgrow the budget.
const BYTES_PER_BUCKET: usize = 4 << 10;
const CACHED_BYTES: usize = 4 << 20;
#[cfg(target_arch = "x86_64")]
const CACHE_LINE: usize = 64;

/// Whole records, in the order in which they were added: first those in the file, then the held ones.
#[derive(Default)]
pub(super) struct Bucket {
    file: Option<Blob>,
    spilled: Vec<Range<u64>>,
    held: Vec<u8>,
}

impl Bucket {
    pub fn len(&self) -> usize {
        self.spilled.iter().map(|range| (range.end - range.start) as usize).sum::<usize>() + self.held.len()
    }

    /// Where it lies in the file.
    pub fn into_ranges(self) -> Vec<Range<u64>> {
        self.spilled
    }

    /// Its records, some at a time.
    pub fn segments(&self) -> impl Iterator<Item = io::Result<Cow<'_, [u8]>>> {
        let read = |(file, range): (&Blob, &Range<u64>)| file.bytes(range.start, (range.end - range.start) as usize);
        let spilled = self.file.iter().cycle().zip(&self.spilled).map(move |segment| read(segment).map(Cow::Owned));
        spilled.chain([Ok(Cow::Borrowed(&self.held[..]))])
    }

    pub fn read(&self) -> io::Result<Cow<'_, [u8]>> {
        let Some(file) = &self.file else { return Ok(Cow::Borrowed(&self.held)) };
        let (mut bytes, mut filled) = (vec![0; self.len()], 0);
        for range in &self.spilled {
            let count = (range.end - range.start) as usize;
            file.cursor(range.start).read_exact(&mut bytes[filled..][..count])?;
            filled += count;
        }
        Ok(Cow::Owned(bytes))
    }
}

pub(super) struct Buckets {
    buckets: Vec<Bucket>,
    budget: usize,
    spill_at: usize,
    held_bytes: usize,
    file: Option<BufWriter<File>>,
    file_bytes: u64,
}

impl Buckets {
    pub fn new(budget: usize) -> Self {
        Self::at_most(256, budget)
    }

    pub fn at_most(count: usize, budget: usize) -> Self {
        let buckets = (0..count.min(budget / BYTES_PER_BUCKET).max(8)).map(|_| Bucket::default()).collect();
        Self { buckets, budget, spill_at: budget, held_bytes: 0, file: None, file_bytes: 0 }
    }

    /// `put` appends one record.
    #[inline(always)]
    pub fn push(&mut self, hash: u64, put: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let index = (((hash >> 32) * self.buckets.len() as u64) >> 32) as usize;
        let held = &mut self.buckets[index].held;
        let before = held.len();
        put(held);
        self.held_bytes += held.len() - before;
        // The hardware prefetcher cannot follow this many buckets, so nearly every record would miss the cache.
        #[cfg(target_arch = "x86_64")]
        if let Some(upcoming) = held.spare_capacity_mut().get(CACHE_LINE) {
            safe_arch::prefetch_t0(upcoming);
        }
        if self.held_bytes > self.spill_at { self.spill() } else { Ok(()) }
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::with_capacity(1 << 16, tempfile::tempfile()?)),
        };
        // Once spilling has begun, small buffers are faster, as they stay in the cache. They grow with the file
        // to keep its index small.
        self.spill_at = (self.file_bytes as usize / 1024).max(CACHED_BYTES).min(self.budget);
        let fair_share = self.spill_at / self.buckets.len();
        for bucket in self.buckets.iter_mut().filter(|bucket| !bucket.held.is_empty()) {
            file.write_all(&bucket.held)?;
            let start = self.file_bytes;
            self.file_bytes += bucket.held.len() as u64;
            bucket.spilled.push(start..self.file_bytes);
            bucket.held.clear();
            // A long object must not leave its bucket holding that much memory.
            bucket.held.shrink_to(2 * fair_share);
        }
        self.held_bytes = 0;
        Ok(())
    }

    /// The buckets that are not empty. They are all in memory, or all in the file that comes with them.
    pub fn finish(mut self) -> io::Result<(Vec<Bucket>, Option<File>)> {
        if self.file.is_some() {
            self.spill()?;
        }
        let file = self.file.map(BufWriter::into_inner).transpose()?;
        if let Some(file) = &file {
            log::debug!("grouping spilled {} bytes to disk", self.file_bytes);
            let blob = Blob::file(file.try_clone()?)?;
            for bucket in &mut self.buckets {
                (bucket.file, bucket.held) = (Some(blob.clone()), Vec::new());
            }
        }
        self.buckets.retain(|bucket| bucket.len() > 0);
        Ok((self.buckets, file))
    }
}
