//! The catalogue job, on a thread of its own so that Python's main thread can hear Ctrl-C.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use lcembed_catalog::Catalog;
use lcembed_pipeline::{Job, Output, Summary};
use log::Level;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::engine::Engine;
use crate::source::Source;
use crate::table::Table;
use crate::{errors, logging};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted call waits for its job to clean up. A job that needs longer ends in the background.
const GRACE: Duration = Duration::from_millis(500);

/// Runs `lcembed embed` with these arguments. With a `source`, that is the input, and the output is a table.
#[pyfunction]
pub fn embed<'py>(
    py: Python<'py>,
    arguments: Vec<OsString>,
    engine: Option<&Engine>,
    source: Option<&Source>,
) -> PyResult<(Option<Table>, Bound<'py, PyDict>)> {
    logging::start();
    let (spec, inputs, output) = lcembed_cli::embed_job(arguments).map_err(|error| {
        // The parser ends with how to use the command.
        let text = error.to_string().replace('\'', "");
        let is_cause = |part: &&str| !part.starts_with("Usage") && !part.starts_with("For more");
        let causes = text.trim_start_matches("error: ").split("\n\n").take_while(is_cause).map(str::trim);
        errors::invalid(Vec::from_iter(causes).join("; "))
    })?;
    let (input, cancel) = (source.map(|source| source.0.clone()), spec.read.cancel.clone());
    let mut job = Job::new(spec);
    if let Some(engine) = engine {
        job = job.with_embedder(engine.0.clone());
    }
    let work = move || match input {
        Some(input) => job.run(&input.into(), &Output::Memory, &|_| ()),
        None => job.run(&Catalog::find(&inputs)?, &output, &|_| ()),
    };
    let mut summary = py.detach(|| interruptible(&cancel, work))?.map_err(errors::job)?;
    let table = source.map(|_| Table(std::mem::take(&mut summary.batches)));
    Ok((table, describe(py, &summary)?))
}

fn interruptible<T: Send + 'static>(cancel: &AtomicBool, work: impl FnOnce() -> T + Send + 'static) -> PyResult<T> {
    let (sender, result) = mpsc::channel();
    std::thread::Builder::new().name("lcembed-job".to_owned()).spawn(move || sender.send(work()).is_ok())?;
    loop {
        match result.recv_timeout(SIGNAL_INTERVAL) {
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("the job panicked")),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(interrupt) = Python::attach(|py| py.check_signals()) {
            cancel.store(true, Ordering::Relaxed);
            drop(result.recv_timeout(GRACE));
            return Err(interrupt);
        }
    }
}

fn describe<'py>(py: Python<'py>, summary: &Summary) -> PyResult<Bound<'py, PyDict>> {
    let logged = logging::capture(|| lcembed_cli::embed_report(summary));
    let (warnings, lines): (Vec<_>, Vec<_>) = logged.into_iter().partition(|(level, _)| *level <= Level::Warn);
    let texts = |lines: Vec<(Level, String)>| Vec::from_iter(lines.into_iter().map(|(_, text)| text));
    let statuses = BTreeMap::from_iter(summary.statuses.iter().map(|(status, count)| (status.name(), count)));
    let described = PyDict::new(py);
    described.set_item("statuses", statuses)?;
    described.set_item("dropped", &summary.report.dropped)?;
    described.set_item("other_bands", &summary.report.other_bands)?;
    described.set_item("cut", summary.cut)?;
    described.set_item("thin_windows", summary.thin_windows)?;
    let layout = summary.report.layouts.first().map(|(layout, _)| layout);
    described.set_item("id_column", layout.and_then(|layout| layout.id.as_ref()))?;
    described.set_item("time_column", layout.and_then(|layout| layout.time.first()))?;
    described.set_item("lines", texts(lines))?;
    described.set_item("warnings", texts(warnings))?;
    described.set_item("failures", Vec::from_iter(summary.failures.iter().map(ToString::to_string)))?;
    Ok(described)
}

/// Removes the temporary files of every job that is still running.
#[pyfunction]
pub fn remove_pending_files() {
    lcembed_catalog::remove_pending_files();
}
