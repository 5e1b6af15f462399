//! Notices a file that changes while it is read. A remote file is checked with each answer instead.

use std::fs;
use std::time::SystemTime;

use super::Input;
use crate::Error;
use crate::error::Fault;

/// The size and time of each local input, as they were before the first byte was read.
pub(crate) struct Versions(Vec<Option<(u64, SystemTime)>>);

fn version(input: &Input) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(input.path()?).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl Versions {
    pub fn of(inputs: &[Input]) -> Self {
        Self(inputs.iter().map(version).collect())
    }

    pub fn check(&self, inputs: &[Input]) -> Result<(), Error> {
        match inputs.iter().zip(&self.0).find(|(input, before)| version(input) != **before) {
            Some((input, _)) => Err(input.fail(Fault::changed())),
            None => Ok(()),
        }
    }

    /// A file that is being rewritten looks damaged. If an input has changed, that is reported instead of `error`.
    pub fn explain(&self, inputs: &[Input], error: Error) -> Error {
        if let Error::Input { .. } = error { self.check(inputs).err().unwrap_or(error) } else { error }
    }
}
