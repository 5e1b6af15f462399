//! Hands the library's log to Python's logger `lcembed`.

use std::cell::RefCell;

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

thread_local! {
    static CAPTURED: RefCell<Option<Vec<(Level, String)>>> = const { RefCell::new(None) };
}

struct Bridge;

impl Log for Bridge {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("lcembed")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (level, text) = (record.level(), record.args().to_string());
        if CAPTURED.with_borrow_mut(|lines| lines.as_mut().map(|lines| lines.push((level, text.clone())))).is_some() {
            return;
        }
        let level = match level {
            Level::Error => 40,
            Level::Warn => 30,
            Level::Info => 20,
            Level::Debug | Level::Trace => 10,
        };
        Python::try_attach(|py| {
            let logged = py.import("lcembed._messages").and_then(|module| module.call_method1("log", (level, text)));
            logged.map(drop).unwrap_or_else(|error| error.write_unraisable(py, None));
        });
    }

    fn flush(&self) {}
}

/// Not done on import, because the `lcembed` command installs a logger of its own.
pub fn start() {
    if log::set_logger(&Bridge).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}

/// What `work` logs on this thread, which Python's logger then does not get.
pub fn capture(work: impl FnOnce()) -> Vec<(Level, String)> {
    CAPTURED.set(Some(Vec::new()));
    work();
    CAPTURED.take().unwrap_or_default()
}
