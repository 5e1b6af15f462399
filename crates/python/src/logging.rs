//! Hands the library's log to Python's logger `lcembed`.

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

struct Bridge;

impl Log for Bridge {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("lcembed")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let level = match record.level() {
            Level::Error => 40,
            Level::Warn => 30,
            Level::Info => 20,
            Level::Debug | Level::Trace => 10,
        };
        let text = record.args().to_string();
        Python::try_attach(|py| log(py, level, &text).unwrap_or_else(|error| error.write_unraisable(py, None)));
    }

    fn flush(&self) {}
}

fn log(py: Python<'_>, level: u8, text: &str) -> PyResult<()> {
    static LOGGER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let find = || py.import("logging")?.call_method1("getLogger", ("lcembed",)).map(Bound::unbind);
    LOGGER.get_or_try_init(py, find)?.call_method1(py, intern!(py, "log"), (level, "%s", text)).map(drop)
}

/// Not done on import, because the `lcembed` command installs a logger of its own.
pub fn start() {
    if log::set_logger(&Bridge).is_ok() {
        log::set_max_level(LevelFilter::Debug);
        // A decoder's panic on a damaged file becomes an exception. The hook is this module's, not the process's.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !lcembed_pipeline::front_end::is_decoding() {
                report(panic);
            }
        }));
    }
}
