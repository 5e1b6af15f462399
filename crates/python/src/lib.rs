//! The extension module under the Python package, which checks arguments and makes NumPy arrays of what comes back.
//!
//! Numbers come in through the buffer protocol and go out as `bytearray`s. Nothing computes while holding the GIL.

mod buffers;
mod classifier;
mod columns;
mod engine;
mod errors;
mod explore;
mod job;
mod logging;
mod runtime;
mod source;
mod spec;
mod table;
mod waiting;

use pyo3::prelude::*;

#[pymodule]
mod _lcembed {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::classifier::Classifier;
    #[pymodule_export]
    use crate::engine::{Engine, check_device, check_names, facts, prepare};
    #[pymodule_export]
    use crate::explore::{Explorer, Index, check_training_recipe};
    #[pymodule_export]
    use crate::job::{Job, remove_pending_files};
    #[pymodule_export]
    use crate::runtime::{Runtime, Tape};
    #[pymodule_export]
    use crate::source::Source;
    #[pymodule_export]
    use crate::spec::keywords;
    #[pymodule_export]
    use crate::table::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_SPAN_DAYS: f64 = lcembed_curves::MAX_SPAN_DAYS;
    #[pymodule_export]
    const PLAUSIBLE_MJD: (f64, f64) = (lcembed_curves::PLAUSIBLE_MJD.start, lcembed_curves::PLAUSIBLE_MJD.end);
    #[pymodule_export]
    const SENTINEL: f64 = lcembed_curves::Cleaning::DEFAULT_SENTINEL;

    /// Runs the command line, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| lcembed_cli::run(arguments))
    }
}
