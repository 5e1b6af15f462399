//! The loop itself. A few threads of the pool each read a chunk, embed it and write it, so that one's reading and
//! writing overlap another's arithmetic with no thread set aside. The others help embed. Chunks are written in order.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lcembed::{Embedder, Outcome, profile};
use lcembed_catalog::Error::{Input as BadInput, Options as BadOptions};
use lcembed_catalog::{Chunk, Embedded, Input, ObjectColumns, ReadOptions, Reader, Report, TableShape, Writer};

use crate::{Error, Progress, Summary, folder};

/// Enough for the library to fill its batches with curves of like length.
const CHUNK_CURVES: usize = 2048;
const CHUNK_FLOATS: usize = 2 << 20;
/// The most rows that a model's sequence has, roughly.
const SEQUENCE_ROWS: usize = 256;

/// One table to write.
pub(crate) struct Task {
    pub inputs: Vec<Input>,
    pub path: Option<PathBuf>,
    /// The state of the inputs before they were read.
    pub stamp: Option<String>,
}

enum Step {
    Begin { columns: ObjectColumns, objects: u64 },
    Rows(Chunk, Vec<Outcome>),
    End(Box<Report>),
}

/// A step of the task with this index, or what went wrong with it.
type Message = (usize, Result<Step, Error>);

pub(crate) struct Stream<'a> {
    pub tasks: &'a [Task],
    pub read: &'a Arc<ReadOptions>,
    pub embedder: &'a Embedder,
    pub shape: &'a TableShape,
    /// Then a bad input fails only its own task.
    pub is_folder: bool,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

#[derive(Default)]
struct Source {
    task: usize,
    reader: Option<Reader>,
    sent: usize,
}

#[derive(Default)]
struct Sink {
    waiting: BTreeMap<usize, Message>,
    part: Option<Part>,
    /// The task that failed last.
    failed: Option<usize>,
    curves: u64,
    summary: Summary,
    error: Option<Error>,
}

struct Part {
    writer: Writer,
    summary: Summary,
    objects: u64,
    objects_written: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stops the other threads if this one panics: they would wait for its chunk for ever.
struct StopOnPanic<'a>(&'a AtomicBool);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(std::thread::panicking(), Ordering::Relaxed);
    }
}

impl Stream<'_> {
    pub fn run(&self, summary: Summary) -> Result<Summary, Error> {
        let threads = rayon::current_num_threads();
        let lanes = threads.min(2 + threads / 8);
        let (source, sink) = (Mutex::new(Source::default()), Mutex::new(Sink { summary, ..Sink::default() }));
        let (written, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
        rayon::broadcast(|thread| {
            let _guard = StopOnPanic(&stop);
            while thread.index() < lanes && !stop.load(Ordering::Relaxed) {
                let mut source = lock(&source);
                let number = source.sent;
                if source.task < self.tasks.len() && number >= written.load(Ordering::Relaxed) + 4 * lanes {
                    // Far ahead of a slow chunk: help with that, rather than pile up results.
                    drop(source);
                    if rayon::yield_now() != Some(rayon::Yield::Executed) {
                        std::thread::sleep(Duration::from_micros(200));
                    }
                    continue;
                }
                let Some((task, step)) = self.read_step(&mut source) else { break };
                drop(source);
                let step = step.and_then(|step| self.embed(task, step));
                let mut sink = lock(&sink);
                sink.waiting.insert(number, (task, step));
                while let Some(message) = sink.waiting.remove(&written.load(Ordering::Relaxed)) {
                    if sink.error.is_none() {
                        sink.error = self.deliver(&mut sink, message).err();
                    }
                    written.fetch_add(1, Ordering::Relaxed);
                }
                stop.fetch_or(sink.error.is_some(), Ordering::Relaxed);
            }
        });
        let sink = sink.into_inner().unwrap_or_else(PoisonError::into_inner);
        sink.error.map_or(Ok(sink.summary), Err)
    }

    fn read_step(&self, source: &mut Source) -> Option<Message> {
        let (index, task) = (source.task, self.tasks.get(source.task)?);
        let _span = profile::span("stage", if source.reader.is_some() { "read" } else { "group" });
        let floats = self.shape.width * if self.shape.is_sequence { SEQUENCE_ROWS } else { 1 };
        let curves = (CHUNK_FLOATS / floats).clamp(rayon::current_num_threads().min(CHUNK_CURVES), CHUNK_CURVES);
        let step = match source.reader.take() {
            None => Reader::open(&task.inputs, self.read).map(|reader| {
                let reader = source.reader.insert(reader);
                Step::Begin { columns: reader.columns().clone(), objects: reader.objects() }
            }),
            Some(mut reader) => reader.next_chunk(curves).map(|chunk| match chunk {
                Some(chunk) => {
                    source.reader = Some(reader);
                    Step::Rows(chunk, Vec::new())
                }
                None => Step::End(Box::new(reader.finish())),
            }),
        };
        source.task += usize::from(source.reader.is_none());
        source.sent += 1;
        Some((index, step.map_err(Error::from)))
    }

    fn embed(&self, task: usize, step: Step) -> Result<Step, Error> {
        let Step::Rows(chunk, _) = step else { return Ok(step) };
        let _span = profile::span("stage", "embed");
        match self.embedder.embed_batch(chunk.curves()) {
            Ok(outcomes) => Ok(Step::Rows(chunk, outcomes)),
            Err(lcembed::Error::UnsuitableCurve { index, problem, .. }) => {
                Err(chunk.fault(index, &self.tasks[task].inputs, problem).into())
            }
            Err(lcembed::Error::Cancelled) => Err(lcembed_catalog::Error::Cancelled.into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Fails only if the whole job must stop.
    fn deliver(&self, sink: &mut Sink, (task, step): Message) -> Result<(), Error> {
        match step.and_then(|step| self.write(sink, task, step)) {
            Err(Error::Catalog(failure @ (BadInput { .. } | BadOptions(_)))) if self.is_folder => {
                sink.part = None;
                // Chunks of a failed task that were already under way may fail too.
                if sink.failed.replace(task) != Some(task) {
                    sink.summary.failures.push(failure);
                }
                Ok(())
            }
            other => other,
        }
    }

    fn write(&self, sink: &mut Sink, index: usize, step: Step) -> Result<(), Error> {
        let _span = profile::span("stage", "write");
        let task = &self.tasks[index];
        self.read.check_cancel()?;
        match (step, sink.part.take()) {
            (Step::Begin { columns, objects }, _) => {
                let mut shape = self.shape.clone();
                shape.metadata.extend(task.stamp.clone().map(|stamp| (folder::STAMP.to_owned(), stamp)));
                let writer = Writer::create(task.path.as_deref(), shape, &columns)?;
                sink.part = Some(Part { writer, summary: Summary::default(), objects, objects_written: 0 });
            }
            (Step::Rows(chunk, outcomes), Some(mut part)) => {
                sink.curves += part.add(&chunk, &outcomes)?;
                let share = part.objects_written as f64 / part.objects.max(part.objects_written) as f64;
                (self.progress)(Progress {
                    fraction: (index as f64 + share) / self.tasks.len() as f64,
                    curves: sink.curves,
                });
                sink.part = Some(part);
            }
            (Step::End(report), Some(mut part)) => {
                if !self.is_folder {
                    Reader::check_bands(&report, self.read)?;
                }
                part.summary.batches = part.writer.finish()?;
                part.summary.report.add(*report);
                sink.summary.add(part.summary);
            }
            // The task has failed.
            (_, None) => {}
        }
        Ok(())
    }
}

impl Part {
    /// Returns the number of curves.
    fn add(&mut self, chunk: &Chunk, outcomes: &[Outcome]) -> Result<u64, Error> {
        let embedded = outcomes.iter().map(|outcome| Embedded {
            status: outcome.status(),
            used: outcome.used(),
            dropped: outcome.dropped().total(),
            values: outcome.embedding().map(|embedding| embedding.values()),
        });
        let (statuses, summary) = (self.writer.write(chunk, embedded)?, &mut self.summary);
        statuses.iter().for_each(|&status| *summary.statuses.entry(status).or_default() += 1);
        for outcome in outcomes {
            summary.cut += u64::from(outcome.was_cut());
            summary.thin_windows += u64::from(outcome.has_thin_window());
            for (reason, count) in outcome.dropped().iter() {
                *summary.report.dropped.entry(reason.name().to_owned()).or_default() += count as u64;
            }
        }
        self.objects_written += chunk.objects() as u64;
        Ok(statuses.len() as u64)
    }
}
