//! Joins the pieces in each bucket into whole objects.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::buckets::{Bucket, Buckets};
use super::record::{self, Key, Record};
use crate::error::Fault;
use crate::extract::check_size;
use crate::hashing;
use crate::read_ahead::Step;
use crate::{Error, Input, ReadOptions, memory};

/// The whole objects of one bucket, in order of first appearance. Each is its order, its length and its record.
#[derive(Default)]
pub(super) struct Run {
    pub bytes: Vec<u8>,
    pub objects: u64,
    /// Ranges of the temporary file that have been read, and may be overwritten.
    pub vacated: Vec<Range<u64>>,
}

pub(super) struct Grouper {
    pub inputs: Arc<[Input]>,
    pub options: Arc<ReadOptions>,
    /// A bucket with more bytes than this is split before it is joined.
    pub largest_bucket: usize,
}

type RunStep = Step<Result<Run, Error>>;

impl Grouper {
    /// `level` counts how often the records have been split into buckets.
    pub fn steps(self: Arc<Self>, buckets: Vec<Bucket>, level: u64) -> impl Iterator<Item = RunStep> + Send {
        buckets.into_iter().map(move |bucket| {
            let grouper = self.clone();
            Step::later(move || grouper.step(bucket, level).unwrap_or_else(|error| Step::small(Err(error))))
        })
    }

    fn step(self: Arc<Self>, bucket: Bucket, level: u64) -> Result<RunStep, Error> {
        // A bucket that was split off has another file.
        let vacate = |bucket: Bucket| if level == 1 { bucket.into_ranges() } else { Vec::new() };
        if bucket.len() > self.largest_bucket && !self.is_one_object(&bucket)? {
            let smaller = self.split(&bucket, level).map_err(Error::Spill)?;
            let room = Step::small(Ok(Run { vacated: vacate(bucket), ..Run::default() }));
            return Ok(Step::Source(Box::new(std::iter::once(room).chain(self.steps(smaller, level + 1)))));
        }
        let run = self.join(&bucket.read().map_err(Error::Spill)?)?;
        Ok(Step::Item { bytes: run.bytes.len(), item: Ok(Run { vacated: vacate(bucket), ..run }) })
    }

    /// Whether the bucket holds a single object. Fails if that object is too large.
    fn is_one_object(&self, bucket: &Bucket) -> Result<bool, Error> {
        let (mut first, mut points) = (None, 0);
        for segment in bucket.segments() {
            for (record, _) in Record::all(&segment.map_err(Error::Spill)?) {
                if Key::from(&first.get_or_insert_with(|| record.object()).id) != record.id {
                    return Ok(false);
                }
                points += record.point_count;
            }
        }
        let Some(object) = first else { return Ok(true) };
        let fits = check_size(points, self.options.limits).and_then(|()| memory::ensure_room(5 * bucket.len()));
        fits.map(|()| true).map_err(|fault| object.fail(&self.inputs, fault))
    }

    fn split(&self, bucket: &Bucket, level: u64) -> io::Result<Vec<Bucket>> {
        let count = (2 * bucket.len() / self.largest_bucket).clamp(16, 256);
        let (mut smaller, hasher) = (Buckets::at_most(count, self.largest_bucket), hashing::hasher(level));
        for segment in bucket.segments() {
            for (record, bytes) in Record::all(&segment?) {
                smaller.push(hasher.hash_one(record.id), |held| held.extend_from_slice(bytes))?;
            }
        }
        Ok(smaller.finish()?.0)
    }

    fn join(&self, records: &[u8]) -> Result<Run, Error> {
        let mut numbers = HashMap::with_hasher(hashing::random_hasher());
        // Each object's first record, with the count of all its points, and then the bytes of those.
        let mut objects = Vec::<(Record, usize)>::new();
        let mut object_of_record = Vec::new();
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
            object_of_record.push(number);
        }

        // Each object's record is laid out with room for its points, which one more pass copies there.
        let mut run =
            Run { bytes: Vec::with_capacity(records.len()), objects: objects.len() as u64, vacated: Vec::new() };
        let mut free = Vec::with_capacity(objects.len());
        for (number, &(first, point_bytes)) in objects.iter().enumerate() {
            let fail = |fault: Fault| first.object().fail(&self.inputs, fault);
            check_size(first.point_count, self.options.limits).map_err(fail)?;
            let start = run.bytes.len();
            run.bytes.extend([first.order, 0].map(u64::to_le_bytes).as_flattened());
            let mut cells = Vec::new();
            match filled.get(&number) {
                Some(object) => record::put_cells(&mut cells, object),
                None => cells.extend_from_slice(first.cells),
            }
            Record { cells: &cells, ..first }.put_head(&mut run.bytes, point_bytes);
            free.push(run.bytes.len());
            run.bytes.resize(run.bytes.len() + point_bytes, 0);
            let length = (run.bytes.len() - start - 16) as u64;
            run.bytes[start + 8..][..8].copy_from_slice(&length.to_le_bytes());
        }
        for ((Record { points, .. }, _), number) in Record::all(records).zip(object_of_record) {
            run.bytes[free[number]..][..points.len()].copy_from_slice(points);
            free[number] += points.len();
        }
        Ok(run)
    }
}
