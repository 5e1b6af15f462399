//! Long work runs on a thread of its own, so that Python's thread can hear Ctrl-C and show the progress.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use lcembed_backend::Threads;
use lcembed_pipeline::Control;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted call waits for its work to clean up. Work that needs longer ends in the background.
const GRACE: Duration = Duration::from_millis(500);

/// Runs `work`, and passes its progress to the function `progress`. Ctrl-C, or an exception from `progress`, cancels
/// the work and is raised.
pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(Control) -> T + Send + 'static,
) -> PyResult<T> {
    wait_on(py, None, progress, work)
}

/// The same on `threads`, if any are given, which spares short work the start of new ones.
pub fn wait_on<T: Send + 'static>(
    py: Python<'_>,
    threads: Option<&Threads>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(Control) -> T + Send + 'static,
) -> PyResult<T> {
    // The work's threads take no GIL: they leave their latest report here.
    let latest = Arc::new(Mutex::new(None));
    let reported = latest.clone();
    let control = Control::default().on_progress(move |now| {
        *reported.lock().unwrap_or_else(PoisonError::into_inner) = Some((now.fraction, now.count));
    });
    let ((sender, result), its_control) = (mpsc::channel(), control.clone());
    let work = move || drop(catch_unwind(AssertUnwindSafe(|| sender.send(work(its_control)).is_ok())));
    match threads {
        Some(threads) => threads.spawn(work).map_err(errors::invalid)?,
        None => drop(std::thread::Builder::new().name("lcembed-job".to_owned()).spawn(work)?),
    }

    let poll = |py: Python<'_>| {
        let latest = latest.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let (Some(progress), Some(latest)) = (&progress, latest) {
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
                control.cancel();
                drop(result.recv_timeout(GRACE));
                return Err(interrupt);
            }
        }
    })
}
