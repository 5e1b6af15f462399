//! Files that the commands write besides embedding tables. Each gets its name only once it is whole.

use std::io;
use std::path::Path;

use lcembed_common::atomic::{PendingFile, WriteError};

/// Fails if `path` could not be written, or is one of `inputs`.
pub fn check(path: &Path, inputs: &[&Path]) -> crate::Outcome {
    let real = path.canonicalize().ok();
    if real.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == real) {
        return Err(format!("{} is an input, and would be overwritten; write somewhere else", path.display()).into());
    }
    Ok(PendingFile::create(path).map(drop)?)
}

pub fn write(path: &Path, contents: impl FnOnce(&mut PendingFile) -> io::Result<()>) -> Result<(), WriteError> {
    let mut file = PendingFile::create(path)?;
    contents(&mut file).map_err(|error| file.fail(error))?;
    file.commit()
}

pub fn create_folder(path: &Path) -> Result<(), WriteError> {
    std::fs::create_dir_all(path).map_err(|error| WriteError::new(path, error))
}
