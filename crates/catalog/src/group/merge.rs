//! Merges runs of whole objects into the order of their first rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use super::join::Run;
use super::runs::{RunReader, Runs};
use crate::read_ahead::ReadAhead;
use crate::{Error, ReadOptions};

/// The bytes of records that make one block.
pub(super) const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct Merge {
    runs: Vec<BufReader<RunReader>>,
    /// The order of each run's next object, its length, and the run.
    heads: BinaryHeap<Reverse<(u64, u64, usize)>>,
}

impl Merge {
    /// `file` is that of the buckets, if they have one. Also returns the number of objects.
    pub fn of_runs(
        runs: ReadAhead<Result<Run, Error>>,
        file: Option<File>,
        options: &ReadOptions,
        budget: usize,
    ) -> Result<(Self, u64), Error> {
        let (mut stored, mut objects) = (Runs::new(file).map_err(Error::Spill)?, 0);
        for run in runs {
            options.check_cancel()?;
            let run = run?;
            objects += run.objects;
            stored.add(run).map_err(Error::Spill)?;
        }
        let runs = stored.finish().map_err(Error::Spill)?;
        let buffer = (budget / runs.len().max(1)).clamp(1 << 10, 16 << 10);
        let runs = runs.into_iter().map(|run| BufReader::with_capacity(buffer, run)).collect();
        let mut merge = Self { runs, heads: BinaryHeap::new() };
        (0..merge.runs.len()).try_for_each(|index| merge.read_head(index)).map_err(Error::Spill)?;
        Ok((merge, objects))
    }

    fn read_head(&mut self, index: usize) -> io::Result<()> {
        if !self.runs[index].fill_buf()?.is_empty() {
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
