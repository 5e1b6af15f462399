//! Runs the stages of many parts side by side on the current rayon pool.
//!
//! A part is opened, read chunk by chunk, and finished. Chunks are processed in any order and written in the order in
//! which they were read. Each step is one rayon task, which on ending starts whatever has become possible. So no thread
//! is set aside, none waits for another, and a pool of one thread is enough.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use lcembed_backend::profile;

/// The steps of a job. Those that take a reader or a writer are called for it one at a time.
pub trait Stages: Sync {
    type Reader: Send;
    type Writer: Send;
    type Chunk: Send;
    /// A processed chunk.
    type Rows: Send;
    /// What a finished part reports.
    type Finished: Send;
    type Error: Send;

    fn open(&self, part: usize) -> Result<(Self::Reader, Self::Writer), Self::Error>;
    /// `None` at the part's end.
    fn read(&self, reader: &mut Self::Reader) -> Result<Option<Self::Chunk>, Self::Error>;
    fn process(&self, chunk: Self::Chunk) -> Result<Self::Rows, Self::Error>;
    fn write(&self, writer: &mut Self::Writer, rows: Self::Rows) -> Result<(), Self::Error>;
    fn finish(&self, reader: Self::Reader, writer: Self::Writer) -> Result<Self::Finished, Self::Error>;
    /// Whether the parts after the one that failed are given up too.
    fn is_fatal(&self, error: &Self::Error) -> bool;
}

/// How much may be under way at once. Each must be at least 1.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Steps of any kind.
    pub steps: usize,
    /// Chunks being processed. Each holds working memory, and shares its work with idle threads.
    pub processing: usize,
    /// Chunks between the start of their reading and the end of their writing.
    pub chunks: usize,
    /// Open parts.
    pub parts: usize,
}

impl Capacity {
    /// Enough to keep `threads` busy, whichever stage is the slowest.
    pub fn for_threads(threads: usize) -> Self {
        Self { steps: threads, processing: threads.min(2 + threads / 4), chunks: 2 * threads, parts: threads }
    }
}

/// Runs `parts` parts, and gives `report` the result of each, in order.
///
/// A part's error is that of its earliest chunk to fail. After a fatal error the earlier parts still run to their end,
/// and it is the last result reported. So the results do not depend on timing.
pub fn run<S: Stages>(
    stages: &S,
    parts: usize,
    capacity: Capacity,
    mut report: impl FnMut(Result<S::Finished, S::Error>) + Send,
) {
    let state = State {
        capacity,
        end: parts,
        opened: 0,
        open: BTreeMap::new(),
        ended: BTreeMap::new(),
        reported: 0,
        steps: 0,
        processing: 0,
        report: &mut report,
    };
    let scheduler = Scheduler { stages, state: Mutex::new(state) };
    rayon::scope_fifo(|scope| scheduler.advance(scope, None));
}

enum Step<S: Stages> {
    Open,
    Read(S::Reader),
    Process { number: usize, chunk: S::Chunk },
    Write(S::Writer, S::Rows),
    Finish(S::Reader, S::Writer),
}

/// What a step hands back.
enum Done<S: Stages> {
    Opened(S::Reader, S::Writer),
    Read(S::Reader, Result<Option<S::Chunk>, S::Error>),
    Processed { number: usize, rows: Result<S::Rows, S::Error> },
    Written(S::Writer),
    Ended(Result<S::Finished, S::Error>),
}

impl<S: Stages> Step<S> {
    fn perform(self, stages: &S, part: usize) -> Done<S> {
        match self {
            Self::Open => match stages.open(part) {
                Ok((reader, writer)) => Done::Opened(reader, writer),
                Err(error) => Done::Ended(Err(error)),
            },
            Self::Read(mut reader) => {
                let chunk = stages.read(&mut reader);
                Done::Read(reader, chunk)
            }
            Self::Process { number, chunk } => Done::Processed { number, rows: stages.process(chunk) },
            Self::Write(mut writer, rows) => match stages.write(&mut writer, rows) {
                Ok(()) => Done::Written(writer),
                Err(error) => Done::Ended(Err(error)),
            },
            Self::Finish(reader, writer) => Done::Ended(stages.finish(reader, writer)),
        }
    }
}

/// An open part. Its reader and its writer are away while a step uses them.
struct Part<S: Stages> {
    reader: Option<S::Reader>,
    writer: Option<S::Writer>,
    /// False at the end of the input, and once any chunk has failed.
    wants_more: bool,
    /// Chunks are numbered from 0. These count those whose reading has begun, and those that are written.
    started: usize,
    written: usize,
    unprocessed: VecDeque<(usize, S::Chunk)>,
    processed: BTreeMap<usize, Result<S::Rows, S::Error>>,
}

impl<S: Stages> Part<S> {
    fn new() -> Self {
        Self {
            reader: None,
            writer: None,
            wants_more: true,
            started: 0,
            written: 0,
            unprocessed: VecDeque::new(),
            processed: BTreeMap::new(),
        }
    }

    fn store(&mut self, number: usize, rows: Result<S::Rows, S::Error>) {
        self.wants_more &= rows.is_ok();
        self.processed.insert(number, rows);
    }

    /// The error of the chunk whose turn it is to be written.
    fn take_failure(&mut self) -> Option<S::Error> {
        self.processed.get(&self.written)?.as_ref().err()?;
        self.processed.remove(&self.written)?.err()
    }

    fn start_writing(&mut self) -> Option<Step<S>> {
        self.writer.as_ref()?;
        if !self.wants_more && self.written == self.started {
            return Some(Step::Finish(self.reader.take()?, self.writer.take()?));
        }
        let rows = self.processed.remove(&self.written)?.ok()?;
        Some(Step::Write(self.writer.take()?, rows))
    }

    fn start_processing(&mut self) -> Option<Step<S>> {
        self.unprocessed.pop_front().map(|(number, chunk)| Step::Process { number, chunk })
    }

    fn start_reading(&mut self) -> Option<Step<S>> {
        let reader = self.reader.take_if(|_| self.wants_more)?;
        self.started += 1;
        Some(Step::Read(reader))
    }
}

struct State<'a, S: Stages> {
    capacity: Capacity,
    /// Parts from this one on are not run.
    end: usize,
    opened: usize,
    open: BTreeMap<usize, Part<S>>,
    /// Results that wait for those of earlier parts.
    ended: BTreeMap<usize, Result<S::Finished, S::Error>>,
    reported: usize,
    steps: usize,
    processing: usize,
    report: &'a mut (dyn FnMut(Result<S::Finished, S::Error>) + Send),
}

impl<S: Stages> State<'_, S> {
    /// Later stages and earlier parts come first, which frees memory soonest.
    fn next_step(&mut self) -> Option<(usize, Step<S>)> {
        if self.steps == self.capacity.steps {
            return None;
        }
        let step = self.first_part_to(Part::start_writing).or_else(|| self.process()).or_else(|| self.take_in())?;
        self.steps += 1;
        Some(step)
    }

    fn first_part_to(&mut self, start: fn(&mut Part<S>) -> Option<Step<S>>) -> Option<(usize, Step<S>)> {
        self.open.iter_mut().find_map(|(&index, part)| Some((index, start(part)?)))
    }

    fn process(&mut self) -> Option<(usize, Step<S>)> {
        if self.processing == self.capacity.processing {
            return None;
        }
        let step = self.first_part_to(Part::start_processing)?;
        self.processing += 1;
        Some(step)
    }

    /// Reads a chunk, or if every reader is busy, opens another part.
    fn take_in(&mut self) -> Option<(usize, Step<S>)> {
        let chunks: usize = self.open.values().map(|part| part.started - part.written).sum();
        if chunks >= self.capacity.chunks {
            return None;
        }
        if let Some(step) = self.first_part_to(Part::start_reading) {
            return Some(step);
        }
        if self.opened >= self.end || self.open.len() == self.capacity.parts {
            return None;
        }
        let index = self.opened;
        self.opened += 1;
        self.open.insert(index, Part::new());
        Some((index, Step::Open))
    }

    fn record(&mut self, stages: &S, index: usize, done: Done<S>) {
        self.steps -= 1;
        self.processing -= usize::from(matches!(done, Done::Processed { .. }));
        // A part may be given up while its steps run.
        let Some(part) = self.open.get_mut(&index) else { return };
        match done {
            Done::Opened(reader, writer) => (part.reader, part.writer) = (Some(reader), Some(writer)),
            Done::Read(reader, chunk) => {
                part.reader = Some(reader);
                let number = part.started - 1;
                match chunk {
                    Ok(Some(chunk)) => part.unprocessed.push_back((number, chunk)),
                    Ok(None) => (part.wants_more, part.started) = (false, number),
                    Err(error) => part.store(number, Err(error)),
                }
            }
            Done::Processed { number, rows } => part.store(number, rows),
            Done::Written(writer) => {
                part.writer = Some(writer);
                part.written += 1;
            }
            Done::Ended(result) => return self.end_part(stages, index, result),
        }
        if let Some(error) = part.take_failure() {
            self.end_part(stages, index, Err(error));
        }
    }

    fn end_part(&mut self, stages: &S, index: usize, result: Result<S::Finished, S::Error>) {
        if result.as_ref().is_err_and(|error| stages.is_fatal(error)) {
            self.end = index + 1;
            self.open.retain(|&other, _| other < index);
            self.ended.retain(|&other, _| other < index);
        }
        self.open.remove(&index);
        self.ended.insert(index, result);
        while let Some(result) = self.ended.remove(&self.reported) {
            (self.report)(result);
            self.reported += 1;
        }
    }
}

struct Scheduler<'a, S: Stages> {
    stages: &'a S,
    state: Mutex<State<'a, S>>,
}

impl<S: Stages> Scheduler<'_, S> {
    /// Records a step that has ended, and starts all that can start.
    fn advance<'scope>(&'scope self, scope: &rayon::ScopeFifo<'scope>, ended: Option<(usize, Done<S>)>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let _span = profile::span("stage", "schedule");
        if let Some((index, done)) = ended {
            state.record(self.stages, index, done);
        }
        while let Some((index, step)) = state.next_step() {
            scope.spawn_fifo(move |scope| self.advance(scope, Some((index, step.perform(self.stages, index)))));
        }
    }
}
