//! What each step of the [schedule](crate::schedule) does.

use std::sync::{Arc, Mutex, PoisonError};

use lcembed::{Embedder, Outcome};
use lcembed_backend::profile;
use lcembed_catalog::Error::{Input as BadInput, Options as BadOptions};
use lcembed_catalog::{Chunk, Embedded, ReadOptions, Reader, TableShape, Writer};

use crate::folder::{self, Task};
use crate::reading::LEAST_MEMORY;
use crate::schedule::{self, Capacity, Stages};
use crate::{Error, Progress, Summary};

/// Enough for the library to fill its batches with curves of like length.
const CHUNK_CURVES: usize = 2048;
/// Wide embeddings make a chunk shorter, but not shorter than would keep a large machine busy.
const CHUNK_FLOATS: usize = 2 << 20;
const LEAST_CHUNK_CURVES: usize = 16;
/// The most rows that a model's sequence has, roughly.
const SEQUENCE_ROWS: usize = 256;

pub(crate) struct Embedding<'a> {
    pub tasks: &'a [Task],
    pub read: &'a ReadOptions,
    pub embedder: &'a Embedder,
    pub shape: &'a TableShape,
    /// Then a bad input fails only its own part.
    pub is_folder: bool,
}

impl Embedding<'_> {
    pub fn run(&self, summary: &mut Summary, progress: &(dyn Fn(Progress) + Sync)) -> Result<(), Error> {
        let capacity = Capacity::for_threads(rayon::current_num_threads());
        let mut read = self.read.clone();
        read.limits.memory = (read.limits.memory / self.tasks.len().clamp(1, capacity.parts)).max(LEAST_MEMORY);
        let running = Running { job: self, read: Arc::new(read), done: Mutex::default(), progress };
        let mut outcome = Ok(());
        schedule::run(&running, self.tasks.len(), capacity, |part| match part {
            Ok(part) => summary.add(part),
            Err(error) if running.is_fatal(&error) => outcome = Err(error),
            Err(failure) => summary.failures.push(failure),
        });
        outcome
    }
}

struct Running<'a> {
    job: &'a Embedding<'a>,
    read: Arc<ReadOptions>,
    /// The parts and the curves written so far.
    done: Mutex<(f64, u64)>,
    progress: &'a (dyn Fn(Progress) + Sync),
}

struct PartWriter {
    writer: Writer,
    summary: Summary,
    objects: u64,
}

/// A curve's random draws depend on its id and band, not on its place in the job.
fn seeded<'a>(chunk: &Chunk, row: lcembed_catalog::Row<'a>, seed: u64) -> lcembed::Curve<'a> {
    let id = chunk.id_text(row.object);
    let key = [&seed.to_le_bytes(), id.as_bytes(), &[0], row.band.unwrap_or("").as_bytes()].concat();
    row.curve.with_seed(lcembed_curves::SplitMix64::keyed(&key).next_u64())
}

impl Stages for Running<'_> {
    type Reader = (usize, Reader);
    type Writer = PartWriter;
    type Chunk = (usize, Chunk);
    type Rows = (Chunk, Vec<Outcome>);
    type Finished = Summary;
    type Error = Error;

    fn open(&self, part: usize) -> Result<(Self::Reader, PartWriter), Error> {
        let _span = profile::span("stage", "group");
        let task = &self.job.tasks[part];
        let reader = Reader::open(&task.inputs, &self.read)?;
        let mut shape = self.job.shape.clone();
        shape.metadata.extend(task.stamp.clone().map(|stamp| (folder::STAMP.to_owned(), stamp)));
        let writer = Writer::create(task.path.as_deref(), shape, reader.columns())?;
        let objects = reader.objects();
        log::trace!("part {part} is open, with {objects} objects");
        Ok(((part, reader), PartWriter { writer, summary: Summary::default(), objects }))
    }

    fn read(&self, (part, reader): &mut Self::Reader) -> Result<Option<Self::Chunk>, Error> {
        let _span = profile::span("stage", "read");
        let floats = self.job.shape.width * if self.job.shape.is_sequence { SEQUENCE_ROWS } else { 1 };
        let curves = (CHUNK_FLOATS / floats).clamp(LEAST_CHUNK_CURVES, CHUNK_CURVES);
        Ok(reader.next_chunk(curves)?.map(|chunk| (*part, chunk)))
    }

    fn process(&self, (_, chunk): Self::Chunk) -> Result<Self::Rows, Error> {
        let _span = profile::span("stage", "embed");
        let asked = || chunk.rows().enumerate().filter(|(_, row)| !row.is_withheld);
        let seeded = |(_, row): (usize, _)| seeded(&chunk, row, self.read.seed);
        let outcomes = self.job.embedder.embed_batch(asked().map(seeded));
        match outcomes {
            Ok(outcomes) => Ok((chunk, outcomes)),
            Err(lcembed::Error::UnsuitableCurve { index, problem, .. }) => {
                Err(chunk.fault(asked().nth(index).map_or(0, |(row, _)| row), problem).into())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn write(&self, part: &mut PartWriter, (chunk, outcomes): Self::Rows) -> Result<(), Error> {
        let _span = profile::span("stage", "write");
        self.read.check_cancel()?;
        let embedded = outcomes.iter().map(|outcome| Embedded {
            status: outcome.status(),
            used: outcome.used(),
            dropped: outcome.dropped().total(),
            values: outcome.embedding().map(|embedding| embedding.values()),
        });
        let (statuses, summary) = (part.writer.write(&chunk, embedded)?, &mut part.summary);
        statuses.iter().for_each(|&status| *summary.statuses.entry(status).or_default() += 1);
        for outcome in &outcomes {
            summary.cut += u64::from(outcome.was_cut());
            summary.thin_windows += u64::from(outcome.has_thin_window());
            for (reason, count) in outcome.dropped().iter() {
                *summary.report.dropped.entry(reason.name().to_owned()).or_default() += count as u64;
            }
        }
        let mut done = self.done.lock().unwrap_or_else(PoisonError::into_inner);
        done.0 += chunk.objects() as f64 / part.objects.max(1) as f64;
        done.1 += statuses.len() as u64;
        (self.progress)(Progress { fraction: (done.0 / self.job.tasks.len() as f64).min(1.0), curves: done.1 });
        Ok(())
    }

    fn finish(&self, (_, reader): Self::Reader, part: PartWriter) -> Result<Summary, Error> {
        let _span = profile::span("stage", "write");
        self.read.check_cancel()?;
        let (report, mut summary) = (reader.finish(), part.summary);
        if !self.job.is_folder {
            Reader::check_bands(&report, &self.read)?;
        }
        summary.batches = part.writer.finish()?;
        summary.report.add(report);
        summary.parts_written = 1;
        Ok(summary)
    }

    fn is_fatal(&self, error: &Error) -> bool {
        !(self.job.is_folder && matches!(error, Error::Catalog(BadInput { .. } | BadOptions(_))))
    }
}
