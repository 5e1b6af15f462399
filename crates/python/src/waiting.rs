//! Long work runs on a thread of its own, so that Python's thread can hear Ctrl-C and show the progress.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted call waits for its work to clean up. Work that needs longer ends in the background.
const GRACE: Duration = Duration::from_millis(500);

/// The latest progress that Python has not seen yet.
#[derive(Clone, Default)]
pub struct Reporter(Arc<Mutex<Option<(f64, u64)>>>);

impl Reporter {
    /// Cheap, and takes no GIL, so any thread may call it often.
    pub fn report(&self, fraction: f64, count: u64) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((fraction, count));
    }

    fn take(&self) -> Option<(f64, u64)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// Runs `work`, and passes what it reports to the function `progress`. Ctrl-C, or an exception from `progress`, sets
/// `cancel` and is raised.
pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    cancel: &AtomicBool,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&Reporter) -> T + Send + 'static,
) -> PyResult<T> {
    let reporter = Reporter::default();
    let (sender, result) = mpsc::channel();
    let its_reporter = reporter.clone();
    let thread = std::thread::Builder::new().name("lcembed-job".to_owned());
    thread.spawn(move || sender.send(work(&its_reporter)).is_ok())?;

    let poll = |py: Python<'_>| {
        if let (Some(progress), Some(latest)) = (&progress, reporter.take()) {
            progress.call1(py, latest)?;
        }
        py.check_signals()
    };
    py.detach(move || {
        loop {
            match result.recv_timeout(POLL_INTERVAL) {
                Ok(outcome) => return Python::attach(poll).map(|()| outcome),
                Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("the job panicked")),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Err(interrupt) = Python::attach(poll) {
                cancel.store(true, Ordering::Relaxed);
                drop(result.recv_timeout(GRACE));
                return Err(interrupt);
            }
        }
    })
}
