//! The scheduler, on stages that only count. Where timing matters, a step waits for another to happen.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use lcembed_pipeline::schedule::{self, Capacity, Stages};

/// A step, with its part and its chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum At {
    Open(usize),
    Read(usize, usize),
    Process(usize, usize),
    Write(usize, usize),
    Finish(usize),
}

/// How many things of one kind are alive, and the most that ever were.
#[derive(Default)]
struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

struct Held(Arc<Gauge>);

fn hold(gauge: &Arc<Gauge>) -> Held {
    gauge.peak.fetch_max(gauge.now.fetch_add(1, SeqCst) + 1, SeqCst);
    Held(gauge.clone())
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.now.fetch_sub(1, SeqCst);
    }
}

#[derive(Default)]
struct Script {
    /// The chunks of each part.
    lengths: Vec<usize>,
    fails: Vec<At>,
    fatal: bool,
    panics: Option<At>,
    /// The first step does not end before the second has begun.
    waits: Vec<(At, At)>,
    begun: Mutex<BTreeSet<At>>,
    news: Condvar,
    steps: Arc<Gauge>,
    processing: Arc<Gauge>,
    chunks: Arc<Gauge>,
    parts: Arc<Gauge>,
}

type Results = Vec<Result<Vec<usize>, At>>;

impl Script {
    fn of(lengths: &[usize]) -> Self {
        Self { lengths: lengths.to_vec(), ..Self::default() }
    }

    fn step(&self, at: At) -> Result<(), At> {
        let _step = hold(&self.steps);
        assert!(self.begun.lock().unwrap().insert(at), "{at:?} ran twice");
        self.news.notify_all();
        assert_ne!(Some(at), self.panics, "as the script says");
        for (_, other) in self.waits.iter().filter(|(waiter, _)| *waiter == at) {
            // The limit only turns a hang into a failure.
            let begun = self.begun.lock().unwrap();
            let waited = self.news.wait_timeout_while(begun, Duration::from_secs(120), |begun| !begun.contains(other));
            assert!(!waited.unwrap().1.timed_out(), "{other:?} did not run beside {at:?}");
        }
        std::thread::yield_now();
        if self.fails.contains(&at) { Err(at) } else { Ok(()) }
    }

    fn run_with(&self, threads: usize, capacity: Capacity) -> Results {
        let mut results = Vec::new();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| schedule::run(self, self.lengths.len(), capacity, |result| results.push(result)));
        assert_eq!((self.chunks.now.load(SeqCst), self.parts.now.load(SeqCst)), (0, 0), "something was kept");
        results
    }

    fn run(&self, threads: usize) -> Results {
        self.run_with(threads, Capacity::for_threads(threads))
    }
}

impl Stages for Script {
    type Reader = (usize, usize);
    type Writer = (Vec<usize>, Held);
    type Chunk = (usize, usize, Held);
    type Rows = Self::Chunk;
    type Finished = Vec<usize>;
    type Error = At;

    fn open(&self, part: usize) -> Result<(Self::Reader, Self::Writer), At> {
        self.step(At::Open(part))?;
        Ok(((part, 0), (Vec::new(), hold(&self.parts))))
    }

    fn read(&self, (part, next): &mut Self::Reader) -> Result<Option<Self::Chunk>, At> {
        let number = *next;
        *next += 1;
        self.step(At::Read(*part, number))?;
        Ok((number < self.lengths[*part]).then(|| (*part, number, hold(&self.chunks))))
    }

    fn process(&self, chunk: Self::Chunk) -> Result<Self::Rows, At> {
        let _processing = hold(&self.processing);
        self.step(At::Process(chunk.0, chunk.1)).map(|()| chunk)
    }

    fn write(&self, (written, _): &mut Self::Writer, (part, number, _held): Self::Rows) -> Result<(), At> {
        written.push(number);
        self.step(At::Write(part, number))
    }

    fn finish(&self, (part, _): Self::Reader, (written, _held): Self::Writer) -> Result<Vec<usize>, At> {
        self.step(At::Finish(part)).map(|()| written)
    }

    fn is_fatal(&self, _: &At) -> bool {
        self.fatal
    }
}

fn whole(lengths: &[usize]) -> Results {
    lengths.iter().map(|&length| Ok((0..length).collect())).collect()
}

#[test]
fn every_chunk_is_written_once_and_in_order_within_the_capacity() {
    let lengths = [40, 0, 1, 7, 0, 0, 25, 3];
    let tight = Capacity { steps: 6, processing: 1, chunks: 1, parts: 3 };
    let usual = [1, 2, 3, 16].map(|threads| (threads, Capacity::for_threads(threads)));
    for (threads, capacity) in usual.into_iter().chain([(6, tight), (1, Capacity::for_threads(8))]) {
        let script = Script::of(&lengths);
        assert_eq!(script.run_with(threads, capacity), whole(&lengths));
        let gauges = [
            (&script.steps, capacity.steps),
            (&script.processing, capacity.processing),
            (&script.chunks, capacity.chunks),
            (&script.parts, capacity.parts),
        ];
        assert!(gauges.iter().all(|(gauge, most)| gauge.peak.load(SeqCst) <= *most), "{capacity:?}");
    }
    assert_eq!(Script::of(&[]).run(2), []);
}

#[test]
fn a_slow_chunk_is_overtaken_but_only_so_far() {
    let script = Script { waits: vec![(At::Process(0, 0), At::Process(0, 3))], ..Script::of(&[30]) };
    assert_eq!(script.run(2), whole(&[30]));
    assert_eq!(script.chunks.peak.load(SeqCst), 4);
}

#[test]
fn parts_are_opened_read_written_and_finished_side_by_side() {
    let pairs = [
        (At::Open(0), At::Open(1)),
        (At::Read(0, 1), At::Read(1, 1)),
        (At::Write(0, 0), At::Write(1, 0)),
        (At::Finish(0), At::Finish(1)),
    ];
    for (first, second) in pairs {
        let script = Script { waits: vec![(first, second), (second, first)], ..Script::of(&[1, 1]) };
        assert_eq!(script.run(2), whole(&[1, 1]));
    }
}

#[test]
fn one_part_is_read_while_it_is_written() {
    let script = Script { waits: vec![(At::Write(0, 0), At::Read(0, 2))], ..Script::of(&[5]) };
    assert_eq!(script.run(2), whole(&[5]));
}

#[test]
fn results_keep_their_order_when_a_later_part_ends_first() {
    let script = Script { waits: vec![(At::Open(0), At::Open(3))], ..Script::of(&[4, 3, 2, 1]) };
    assert_eq!(script.run(2), whole(&[4, 3, 2, 1]));
}

#[test]
fn a_failure_at_any_step_ends_its_part_and_if_fatal_the_later_ones() {
    let lengths = [9, 6, 2, 2];
    for at in [At::Open(1), At::Read(1, 3), At::Process(1, 0), At::Process(1, 5), At::Write(1, 2), At::Finish(1)] {
        for (threads, fatal) in [(1, false), (4, false), (1, true), (4, true)] {
            let mut expected = whole(&lengths);
            expected[1] = Err(at);
            expected.truncate(if fatal { 2 } else { 4 });
            assert_eq!(Script { fails: vec![at], fatal, ..Script::of(&lengths) }.run(threads), expected);
        }
    }
}

#[test]
fn the_earliest_failure_is_reported_though_it_happens_last() {
    let (early, late) = (At::Process(0, 0), At::Read(0, 2));
    let script = Script { fails: vec![early, late], waits: vec![(early, late)], ..Script::of(&[9]) };
    assert_eq!(script.run(2), [Err(early)]);

    let (early, late) = (At::Open(0), At::Open(1));
    let script = Script { fails: vec![early, late], fatal: true, waits: vec![(early, late)], ..Script::of(&[1, 1]) };
    assert_eq!(script.run(2), [Err(early)]);
}

#[test]
fn nothing_more_is_opened_after_a_fatal_failure() {
    let script = Script { fails: vec![At::Process(0, 1)], fatal: true, ..Script::of(&[1000, 1, 1]) };
    script.run(1);
    assert_eq!(script.begun.into_inner().unwrap().len(), 6);
}

#[test]
#[should_panic(expected = "as the script says")]
fn a_panic_reaches_the_caller_and_hangs_nothing() {
    Script { panics: Some(At::Process(0, 2)), ..Script::of(&[50, 50]) }.run(3);
}
