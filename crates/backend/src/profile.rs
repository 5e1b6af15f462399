//! Timed spans, written as a Chrome trace and summed in a table. A span costs one atomic load while profiling is off.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::json;

/// Later spans are only summed, so that a long job's trace stays small enough to open.
const MAX_EVENTS: usize = 500_000;
const SUMMARY_ROWS: usize = 12;

type Key = (&'static str, Cow<'static, str>);

struct Event {
    key: Key,
    thread: usize,
    start: Duration,
    duration: Duration,
}

/// The spans of one profiled stretch of work.
pub struct Trace {
    origin: Instant,
    events: Vec<Event>,
    totals: HashMap<Key, (usize, Duration)>,
    flops: u64,
}

static ON: AtomicBool = AtomicBool::new(false);
static RECORDING: Mutex<Option<Trace>> = Mutex::new(None);

fn recording() -> MutexGuard<'static, Option<Trace>> {
    RECORDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts recording the spans of every thread.
pub fn start() {
    *recording() = Some(Trace { flops: lcembed_kernels::executed_flops(), ..Trace::new() });
    ON.store(true, Ordering::Relaxed);
}

/// Stops recording.
pub fn finish() -> Trace {
    ON.store(false, Ordering::Relaxed);
    let trace = recording().take();
    trace.map_or_else(Trace::new, |trace| Trace { flops: lcembed_kernels::executed_flops() - trace.flops, ..trace })
}

/// Times the work until the result is dropped.
#[must_use]
pub fn span(category: &'static str, name: impl Into<Cow<'static, str>>) -> Span {
    Span(ON.load(Ordering::Relaxed).then(|| ((category, name.into()), Instant::now())))
}

/// See [`span`].
pub struct Span(Option<(Key, Instant)>);

impl Drop for Span {
    fn drop(&mut self) {
        let Some(((category, name), start)) = self.0.take() else { return };
        let duration = start.elapsed();
        if let Some(trace) = &mut *recording() {
            trace.record(category, name, start, duration);
        }
    }
}

fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Ordering::Relaxed));
    NUMBER.with(|number| *number)
}

impl Default for Trace {
    fn default() -> Self {
        Self::new()
    }
}

impl Trace {
    /// An empty trace, for callers that time their own work.
    pub fn new() -> Self {
        Self { origin: Instant::now(), events: Vec::new(), totals: HashMap::new(), flops: 0 }
    }

    /// Adds a span of this thread.
    pub fn record(&mut self, category: &'static str, name: Cow<'static, str>, start: Instant, duration: Duration) {
        let key = (category, name);
        let total = self.totals.entry(key.clone()).or_default();
        *total = (total.0 + 1, total.1 + duration);
        if self.events.len() < MAX_EVENTS {
            let start = start.saturating_duration_since(self.origin);
            self.events.push(Event { key, thread: thread_number(), start, duration });
        }
    }

    /// Writes JSON for Perfetto or `chrome://tracing`.
    pub fn write_chrome(&self, file: impl Write) -> io::Result<()> {
        let mut file = BufWriter::new(file);
        let spans: usize = self.totals.values().map(|total| total.0).sum();
        let other = json!({ "flops": self.flops, "spans_left_out": spans - self.events.len() });
        write!(file, "{{\"otherData\":{other},\"traceEvents\":[")?;
        for (index, Event { key: (category, name), thread, start, duration }) in self.events.iter().enumerate() {
            let [start, duration] = [start, duration].map(|time| time.as_secs_f64() * 1e6);
            let event = json!({ "name": name, "cat": category, "ph": "X", "pid": 0, "tid": thread, "ts": start, "dur": duration });
            writeln!(file, "{}{event}", if index == 0 { "" } else { "," })?;
        }
        writeln!(file, "]}}")?;
        file.flush()
    }

    /// A table of the names that took longest in `category`, summed over threads.
    pub fn summary(&self, category: &str) -> String {
        let mut rows: Vec<_> = self.totals.iter().filter(|(key, _)| key.0 == category).collect();
        rows.sort_by_key(|(key, (_, time))| (std::cmp::Reverse(*time), &key.1));
        let whole = rows.iter().map(|(_, (_, time))| time.as_secs_f64()).sum::<f64>().max(f64::MIN_POSITIVE);
        let mut table = format!("{category:<32} {:>9} {:>11} {:>6}", "calls", "ms", "share");
        for ((_, name), (calls, time)) in rows.into_iter().take(SUMMARY_ROWS) {
            let seconds = time.as_secs_f64();
            let _ = write!(table, "\n{name:<32} {calls:>9} {:>11.3} {:>5.1}%", seconds * 1e3, 100.0 * seconds / whole);
        }
        table
    }
}
