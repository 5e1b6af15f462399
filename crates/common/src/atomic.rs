//! Files that get their final name only when whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

use crate::text::shortened;

/// A file could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {source}; {}", path.display(), advice(source))]
pub struct WriteError {
    pub path: PathBuf,
    pub source: io::Error,
}

impl WriteError {
    pub fn new(path: &Path, source: io::Error) -> Self {
        Self { path: path.to_owned(), source }
    }
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
            "free some space or choose another output"
        }
        io::ErrorKind::NotFound => "create its folder or choose another output",
        _ => "choose another output",
    }
}

/// The longest file name on common file systems, in bytes.
pub const LONGEST_NAME: usize = 255;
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
pub fn remove_abandoned_files(outputs: impl IntoIterator<Item = impl AsRef<Path>>) {
    for path in temporary_files(outputs) {
        // Another process may be tidying the same folder.
        let _ = fs::remove_file(path);
    }
}

/// The files in which any process, running or killed, has begun these outputs.
pub fn temporary_files(outputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    let mut by_folder = BTreeMap::<_, BTreeSet<_>>::new();
    for output in outputs {
        by_folder.entry(folder_of(output.as_ref()).to_owned()).or_default().insert(prefix_of(output.as_ref()));
    }
    let mut found = Vec::new();
    for (folder, prefixes) in by_folder {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let stem = name.to_str().and_then(|name| name.strip_suffix(SUFFIX));
            let prefix = stem.and_then(|stem| stem.get(..stem.len().checked_sub(RANDOM_LETTERS)?));
            if prefix.is_some_and(|prefix| prefixes.contains(prefix)) {
                found.push(entry.path());
            }
        }
    }
    found
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn prefix_of(path: &Path) -> String {
    let room = LONGEST_NAME - "..".len() - RANDOM_LETTERS - SUFFIX.len();
    format!(".{}.", shortened(&path.file_name().unwrap_or_default().to_string_lossy(), room))
}

/// Whether a failed `fsync` only means that the file system has none, as some network shares say.
fn is_unsupported(error: &io::Error) -> bool {
    const ENOTTY: i32 = 25;
    const APPLE_ENOTSUP: i32 = 45;
    matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput)
        || cfg!(unix) && error.raw_os_error() == Some(ENOTTY)
        || cfg!(target_vendor = "apple") && error.raw_os_error() == Some(APPLE_ENOTSUP)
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
    pub fn create(target: &Path) -> Result<Self, WriteError> {
        let fail = |error| WriteError::new(target, error);
        // Renaming over a link would leave what it points to as it was.
        let resolved = target.canonicalize().unwrap_or_else(|_| target.to_owned());
        match fs::metadata(&resolved) {
            Ok(old) if !old.is_file() => return Err(fail(io::Error::other("it is not a regular file"))),
            Ok(old) if old.permissions().readonly() => return Err(fail(io::Error::other("it is read-only"))),
            Err(error) if error.kind() == io::ErrorKind::InvalidFilename => return Err(fail(error)),
            _ => {}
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
    pub fn holding(target: &Path, contents: &[u8]) -> Result<Self, WriteError> {
        let mut pending = Self::create(target)?;
        pending.write_all(contents).map_err(|error| pending.fail(error))?;
        Ok(pending)
    }

    /// The error for a failure to write this file.
    pub fn fail(&self, error: io::Error) -> WriteError {
        WriteError::new(&self.target, error)
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// A network file system may report a full disk only here.
    pub fn sync(&self) -> Result<(), WriteError> {
        match self.file().sync_data() {
            Err(error) if !is_unsupported(&error) => Err(self.fail(error)),
            _ => Ok(()),
        }
    }

    /// Gives the file its final name, in place of any older one.
    pub fn commit(mut self) -> Result<(), WriteError> {
        loop {
            self.sync()?;
            match self.file.persist(&self.target) {
                Ok(_) => return Ok(()),
                // A process that finished the same output took this file for abandoned. It is still open here.
                Err(failure) if failure.error.kind() == io::ErrorKind::NotFound => {
                    self = Self::copy_of(failure.file.as_file(), &self.target)?;
                }
                Err(failure) => return Err(WriteError::new(&self.target, failure.error)),
            }
        }
    }

    fn copy_of(mut file: &File, target: &Path) -> Result<Self, WriteError> {
        let mut copy = Self::create(target)?;
        file.rewind().and_then(|()| io::copy(&mut file, &mut copy)).map_err(|error| copy.fail(error))?;
        Ok(copy)
    }

    /// Gives the file its final name unless that is taken. Of several processes, exactly one does.
    pub fn commit_if_new(self) -> Result<(), WriteError> {
        self.sync()?;
        let Err(failure) = self.file.persist_noclobber(&self.target) else { return Ok(()) };
        // Where there are no hard links, an empty file reserves the name.
        match File::create_new(&self.target) {
            Ok(_) => Self { file: failure.file, ..self }.commit(),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(WriteError::new(&self.target, error)),
        }
    }
}

impl Write for PendingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn only_a_missing_fsync_is_forgiven() {
        let no_fsync = File::open("/dev/null").unwrap().sync_data().unwrap_err();
        assert!(is_unsupported(&no_fsync), "{no_fsync}");
        let (eopnotsupp, enotty, eio, enospc) = (95, 25, 5, 28);
        let is_forgiven = |code| is_unsupported(&io::Error::from_raw_os_error(code));
        assert_eq!([eopnotsupp, enotty, eio, enospc].map(is_forgiven), [true, true, false, false]);
    }
}
