//! Files that get their final name only when whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

use crate::Error;

const SUFFIX: &str = ".lcembed-tmp";
const RANDOM_LETTERS: usize = 8;

static PENDING: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn pending() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a process about to exit on a signal: deletes its unfinished files, and holds up any thread that starts another.
pub fn remove_pending_files() {
    let paths = pending();
    paths.iter().for_each(|path| _ = fs::remove_file(path));
    std::mem::forget(paths);
}

/// Deletes what killed processes left of these outputs, which are now whole.
pub fn remove_abandoned_files<'a>(outputs: impl IntoIterator<Item = &'a Path>) {
    let mut by_folder = BTreeMap::<_, BTreeSet<_>>::new();
    outputs.into_iter().for_each(|path| _ = by_folder.entry(folder_of(path)).or_default().insert(prefix_of(path)));
    for (folder, prefixes) in by_folder {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let prefix = name.to_str().and_then(|name| {
                name.strip_suffix(SUFFIX)?.get(..name.len().checked_sub(SUFFIX.len() + RANDOM_LETTERS)?)
            });
            if prefix.is_some_and(|prefix| prefixes.contains(prefix)) {
                // Another process may be tidying the same folder.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn prefix_of(path: &Path) -> String {
    format!(".{}.", path.file_name().unwrap_or_default().to_string_lossy())
}

struct Registration(PathBuf);

impl Drop for Registration {
    fn drop(&mut self) {
        pending().remove(&self.0);
    }
}

/// A hidden file beside its final name. Dropping it deletes it.
pub struct PendingFile {
    file: NamedTempFile,
    target: PathBuf,
    _registration: Registration,
}

impl PendingFile {
    /// Fails if `target` could not be written.
    pub fn create(target: &Path) -> Result<Self, Error> {
        let fail = |error| Error::output(target, error);
        // Renaming over a link would leave what it points to as it was.
        let resolved = target.canonicalize().unwrap_or_else(|_| target.to_owned());
        if let Ok(old) = fs::metadata(&resolved) {
            if !old.is_file() {
                return Err(fail(io::Error::other("it is not a regular file")));
            }
            if old.permissions().readonly() {
                return Err(fail(io::Error::other("it is read-only")));
            }
        }
        let (prefix, mut builder) = (prefix_of(&resolved), tempfile::Builder::new());
        builder.prefix(&prefix).suffix(SUFFIX).rand_bytes(RANDOM_LETTERS);
        let mut paths = pending();
        // Made here so that it gets the user's umask, not a temporary file's private mode.
        let file = builder.make_in(folder_of(&resolved), |path| File::create_new(path)).map_err(fail)?;
        paths.insert(file.path().to_owned());
        Ok(Self { _registration: Registration(file.path().to_owned()), file, target: resolved })
    }

    /// A pending file with all its contents.
    pub fn holding(target: &Path, contents: &[u8]) -> Result<Self, Error> {
        let pending = Self::create(target)?;
        pending.file.as_file().write_all(contents).map_err(|error| pending.fail(error))?;
        Ok(pending)
    }

    pub(super) fn handle(&self) -> Result<File, Error> {
        self.file.as_file().try_clone().map_err(|error| self.fail(error))
    }

    pub(super) fn fail(&self, error: io::Error) -> Error {
        Error::output(&self.target, error)
    }

    /// A network file system may report a full disk only here.
    pub(super) fn sync(&self) -> Result<(), Error> {
        self.file.as_file().sync_data().map_err(|error| self.fail(error))
    }

    /// Gives the file its final name, in place of any older one.
    pub fn commit(self) -> Result<(), Error> {
        self.sync()?;
        self.file.persist(&self.target).map(drop).map_err(|failure| Error::output(&self.target, failure.error))
    }

    /// Gives the file its final name unless that is taken.
    pub fn commit_if_new(self) -> Result<(), Error> {
        self.sync()?;
        match self.file.persist_noclobber(&self.target) {
            Ok(_) => Ok(()),
            Err(_) if self.target.exists() => Ok(()),
            // Some file systems have no hard links.
            Err(failure) => failure
                .file
                .persist(&self.target)
                .map(drop)
                .map_err(|failure| Error::output(&self.target, failure.error)),
        }
    }
}
