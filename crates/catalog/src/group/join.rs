//! Joins the pieces in each bucket into whole objects.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use super::buckets::{self, Bucket, Buckets};
use super::record::{self, Record};
use crate::error::Fault;
use crate::extract::check_size;
use crate::read_ahead::Step;
use crate::{Error, Input, ReadOptions, memory};

/// The whole objects of one bucket, in order of first appearance. Each is its order, its length and its record.
pub(super) struct Run {
    pub bytes: Vec<u8>,
    pub objects: u64,
}

pub(super) struct Grouper {
    pub inputs: Arc<[Input]>,
    pub options: Arc<ReadOptions>,
    /// A larger one is split first.
    pub largest_bucket: usize,
}

type RunStep = Step<Result<Run, Error>>;

impl Grouper {
    /// `level` counts how often the records have been dealt.
    pub fn steps(self: Arc<Self>, buckets: Vec<Bucket>, level: u64) -> impl Iterator<Item = RunStep> + Send {
        buckets.into_iter().map(move |bucket| {
            let grouper = self.clone();
            Step::later(move || grouper.step(&bucket, level).unwrap_or_else(|error| Step::small(Err(error))))
        })
    }

    fn step(self: Arc<Self>, bucket: &Bucket, level: u64) -> Result<RunStep, Error> {
        if bucket.len() > self.largest_bucket && !self.is_one_object(bucket)? {
            let smaller = self.split(bucket, level).map_err(Error::Spill)?;
            return Ok(Step::Source(Box::new(self.steps(smaller, level + 1))));
        }
        let run = self.join(&bucket.read().map_err(Error::Spill)?)?;
        Ok(Step::Item { bytes: run.bytes.len(), item: Ok(run) })
    }

    /// Fails if it is, and that object is too large.
    fn is_one_object(&self, bucket: &Bucket) -> Result<bool, Error> {
        let (mut first, mut points) = (None, 0);
        for segment in bucket.segments() {
            for (record, _) in Record::all(&segment.map_err(Error::Spill)?) {
                if first.get_or_insert_with(|| (record.id.to_vec(), record.object())).0 != record.id {
                    return Ok(false);
                }
                points += record.point_count;
            }
        }
        let Some((_, object)) = first else { return Ok(true) };
        let fits = check_size(points, self.options.limits).and_then(|()| memory::ensure_room(5 * bucket.len()));
        fits.map(|()| true).map_err(|fault| object.fail(&self.inputs, fault))
    }

    fn split(&self, bucket: &Bucket, level: u64) -> io::Result<Vec<Bucket>> {
        let count = (2 * bucket.len() / self.largest_bucket).clamp(16, 256);
        let (mut smaller, hasher) = (Buckets::at_most(count, self.largest_bucket), buckets::hasher(level));
        for segment in bucket.segments() {
            for (record, bytes) in Record::all(&segment?) {
                smaller.push(hasher.hash_one(record.id), |held| held.extend_from_slice(bytes))?;
            }
        }
        smaller.finish()
    }

    fn join(&self, records: &[u8]) -> Result<Run, Error> {
        let mut numbers = HashMap::<&[u8], usize>::new();
        // Each object's first record, with the count of all its points, and then the bytes of those.
        let (mut objects, mut pieces) = (Vec::<(Record, usize)>::new(), Vec::new());
        // The objects whose pieces differ in their cells, with the gaps of the first filled from the others.
        let mut filled = HashMap::new();
        for (record, _) in Record::all(records) {
            let number = *numbers.entry(record.id).or_insert(objects.len());
            match objects.get_mut(number) {
                None => objects.push((record, record.points.len())),
                Some((first, bytes)) => {
                    first.point_count += record.point_count;
                    *bytes += record.points.len();
                    if !record.cells.is_empty() && record.cells != first.cells {
                        filled.entry(number).or_insert_with(|| first.object()).fill_from(record.object());
                    }
                }
            }
            pieces.push((number, record.points));
        }

        // Each object's record is laid out with room for its points, which one more pass copies there.
        let mut run = Run { bytes: Vec::with_capacity(records.len()), objects: objects.len() as u64 };
        let mut free = Vec::with_capacity(objects.len());
        for (number, &(first, point_bytes)) in objects.iter().enumerate() {
            let fail = |fault: Fault| first.object().fail(&self.inputs, fault);
            check_size(first.point_count, self.options.limits).map_err(fail)?;
            let start = run.bytes.len();
            run.bytes.extend([first.order as u64, 0].map(u64::to_le_bytes).as_flattened());
            let mut cells = Vec::new();
            match filled.get(&number) {
                Some(object) => record::put_cells(&mut cells, object),
                None => cells.extend_from_slice(first.cells),
            }
            // Any bytes of the right length will do for now.
            Record { cells: &cells, points: &records[..point_bytes], ..first }.put(&mut run.bytes);
            let length = (run.bytes.len() - start - 16) as u64;
            run.bytes[start + 8..][..8].copy_from_slice(&length.to_le_bytes());
            free.push(run.bytes.len() - point_bytes);
        }
        for (number, points) in pieces {
            run.bytes[free[number]..][..points.len()].copy_from_slice(points);
            free[number] += points.len();
        }
        Ok(run)
    }
}
