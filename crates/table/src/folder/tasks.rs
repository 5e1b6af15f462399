//! Records which tasks of a job array write to a folder, with one empty file for each.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::Error;

/// Readers of Parquet folders skip names that start with an underscore.
const TASKS: &str = "_lcembed.tasks";

/// One task of a job array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayTask {
    /// The scheduler's id of the whole array.
    pub array: u64,
    pub index: u64,
}

impl ArrayTask {
    fn file_name(self) -> String {
        format!("{}_{}", self.array, self.index)
    }

    /// Tells the other tasks that this one writes to `folder`.
    pub fn announce(self, folder: &Path) -> Result<(), Error> {
        let path = folder.join(TASKS).join(self.file_name());
        match fs::create_dir_all(folder.join(TASKS)).and_then(|()| File::create(&path)) {
            // `NotFound` means that another task has just finished the folder, and removed the records.
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::write(&path, error)),
            _ => Ok(()),
        }
    }

    /// Whether no other task of this array has announced itself in `folder`, or finished it.
    pub fn is_alone_in(self, folder: &Path) -> bool {
        let Ok(entries) = fs::read_dir(folder.join(TASKS)) else { return false };
        let names = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| name.starts_with(&format!("{}_", self.array))).eq([self.file_name()])
    }
}

/// Deletes the records of a finished folder.
pub(super) fn forget(folder: &Path) {
    // Several tasks may do this at once, and records that are left behind do no harm.
    let _ = fs::remove_dir_all(folder.join(TASKS));
}
