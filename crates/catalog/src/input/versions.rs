//! Notices a file that changes while it is read. A remote file is checked with each answer instead.

use std::fs;
use std::time::SystemTime;

use super::Input;
use crate::Error;
use crate::error::Fault;

/// The size and time of each local input, as they were before the first byte was read.
pub(crate) struct Versions(Vec<(Input, Option<(u64, SystemTime)>)>);

fn version(input: &Input) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(input.path()?).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl Versions {
    pub fn of(inputs: &[Input]) -> Self {
        Self(
            inputs.iter().filter(|input| input.path().is_some()).map(|input| (input.clone(), version(input))).collect(),
        )
    }

    pub fn check(&self) -> Result<(), Error> {
        match self.0.iter().find(|(input, before)| version(input) != *before) {
            Some((input, _)) => Err(input.fail(Fault::changed())),
            None => Ok(()),
        }
    }

    /// A file that is being rewritten looks damaged. If an input has changed, that is reported instead of `error`.
    pub fn explain(&self, error: Error) -> Error {
        if let Error::Input { .. } = error { self.check().err().unwrap_or(error) } else { error }
    }
}
