//! Merges runs of whole objects into the order of their first rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufReader, Read, Take, Write};

use tempfile::{SpooledData, SpooledTempFile};

use super::join::Run;
use crate::input::{Blob, Cursor};
use crate::read_ahead::ReadAhead;
use crate::{Error, ReadOptions};

/// The bytes of records that make one block.
pub(super) const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct Merge {
    runs: Vec<Take<BufReader<Cursor>>>,
    /// The order of each run's next object, its length, and the run.
    heads: BinaryHeap<Reverse<(u64, u64, usize)>>,
}

impl Merge {
    /// Also returns the number of objects.
    pub fn of_runs(
        runs: ReadAhead<Result<Run, Error>>,
        options: &ReadOptions,
        budget: usize,
    ) -> Result<(Self, u64), Error> {
        let (mut stored, mut lengths, mut objects) = (SpooledTempFile::new(budget / 2), Vec::new(), 0);
        for run in runs {
            options.check_cancel()?;
            let run = run?;
            stored.write_all(&run.bytes).map_err(Error::Spill)?;
            lengths.push(run.bytes.len() as u64);
            objects += run.objects;
        }
        let blob = match stored.into_inner() {
            SpooledData::InMemory(bytes) => Blob::memory(bytes.into_inner().into()),
            SpooledData::OnDisk(file) => Blob::file(file).map_err(Error::Spill)?,
        };
        let buffer = (budget / lengths.len().max(1)).clamp(1 << 10, 32 << 10);
        let (mut merge, mut start) = (Self { runs: Vec::new(), heads: BinaryHeap::new() }, 0);
        for (index, length) in lengths.into_iter().enumerate() {
            merge.runs.push(BufReader::with_capacity(buffer.min(length as usize), blob.cursor(start)).take(length));
            merge.read_head(index).map_err(Error::Spill)?;
            start += length;
        }
        Ok((merge, objects))
    }

    fn read_head(&mut self, index: usize) -> io::Result<()> {
        if self.runs[index].limit() > 0 {
            let mut head = [[0; 8]; 2];
            self.runs[index].read_exact(head.as_flattened_mut())?;
            let [order, length] = head.map(u64::from_le_bytes);
            self.heads.push(Reverse((order, length, index)));
        }
        Ok(())
    }

    /// The records of the next few objects.
    pub fn next_records(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut records = Vec::with_capacity(if self.heads.is_empty() { 0 } else { 2 * BLOCK_BYTES });
        while records.len() < BLOCK_BYTES
            && let Some(Reverse((_, length, index))) = self.heads.pop()
        {
            let start = records.len();
            records.resize(start + length as usize, 0);
            self.runs[index].read_exact(&mut records[start..])?;
            self.read_head(index)?;
        }
        Ok((!records.is_empty()).then_some(records))
    }
}
