//! Where the bytes are.

mod blob;
mod discover;
mod hats;
mod remote;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::UNIX_EPOCH;

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::SchemaRef;
pub(crate) use blob::{Blob, Cursor};
pub use discover::{Catalog, Partition};
pub use hats::Hats;
use remote::Remote;

use crate::Error;
use crate::error::Fault;

pub(crate) type BatchStream = Box<dyn RecordBatchReader + Send>;

/// One table of light curves: a file, a URL, or data in memory.
#[derive(Clone)]
pub struct Input {
    name: Arc<str>,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Local(PathBuf),
    Remote(Remote),
    Held(Blob),
    Table(SchemaRef, Arc<[RecordBatch]>),
    Stream(Arc<Mutex<Option<BatchStream>>>),
}

/// Endings of the files that are read from a folder, with or without `.gz`.
const EXTENSIONS: [&str; 24] = [
    "parquet", "parq", "pq", "arrow", "arrows", "feather", "ipc", "csv", "tsv", "ecsv", "txt", "dat", "tbl", "lc",
    "fits", "fit", "fts", "ipac", "mrt", "list", "vot", "votable", "xml", "avro",
];

impl Input {
    /// A stream of Arrow record batches, which can be read once. Messages call it `name`.
    pub fn from_batches(name: &str, batches: impl RecordBatchReader + Send + 'static) -> Self {
        Self { name: name.into(), place: Place::Stream(Arc::new(Mutex::new(Some(Box::new(batches))))) }
    }

    /// A table in memory. Unlike a stream it can be read twice, so it is not copied if its objects are grouped.
    pub fn from_table(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { name: name.into(), place: Place::Table(schema, batches.into()) }
    }

    /// The contents of a file called `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Self {
        Self { name: name.into(), place: Place::Held(Blob::memory(bytes.into())) }
    }

    fn local(path: PathBuf) -> Self {
        Self { name: path.to_string_lossy().into(), place: Place::Local(path) }
    }

    fn remote(remote: Remote) -> Self {
        Self { name: remote.name().into(), place: Place::Remote(remote) }
    }

    /// The path or URL, as messages give it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path, if this is a local file.
    pub fn path(&self) -> Option<&Path> {
        if let Place::Local(path) = &self.place { Some(path) } else { None }
    }

    /// Whether it can be read only once.
    pub fn is_stream(&self) -> bool {
        matches!(self.place, Place::Stream(_))
    }

    /// The folders above the file, then its name.
    pub(crate) fn segments(&self) -> Vec<String> {
        match self.path().and_then(|path| std::path::absolute(path).ok()) {
            Some(path) => path.iter().skip(1).map(|segment| segment.to_string_lossy().into_owned()).collect(),
            None => self.name.split('/').filter(|segment| !segment.is_empty()).map(str::to_owned).collect(),
        }
    }

    pub(crate) fn file_name(&self) -> &str {
        self.name.rsplit(std::path::is_separator).next().unwrap_or_default()
    }

    /// The file's name without its format's ending.
    pub(crate) fn stem(&self) -> &str {
        split_extension(self.file_name()).0
    }

    pub(crate) fn fail(&self, fault: impl Into<Fault>) -> Error {
        fault.into().in_file(&self.name)
    }

    pub(crate) fn open(&self) -> io::Result<Blob> {
        match &self.place {
            Place::Local(path) => Blob::file(File::open(path)?),
            Place::Remote(remote) => remote.open(),
            Place::Held(blob) => Ok(blob.clone()),
            Place::Table(..) | Place::Stream(_) => {
                Err(io::Error::other("a stream of record batches can be read only once"))
            }
        }
    }

    /// The record batches, if this is no file.
    pub(crate) fn take_stream(&self) -> Option<BatchStream> {
        match &self.place {
            Place::Stream(stream) => stream.lock().unwrap_or_else(PoisonError::into_inner).take(),
            Place::Table(schema, batches) => {
                let batches: Vec<_> = batches.iter().cloned().map(Ok).collect();
                Some(Box::new(RecordBatchIterator::new(batches, schema.clone())))
            }
            _ => None,
        }
    }

    /// Whether the ids can be read ahead without a second download.
    pub(crate) fn is_cheap_to_reread(&self) -> bool {
        match self.place {
            Place::Local(_) | Place::Held(_) | Place::Table(..) => true,
            Place::Remote(_) => matches!(self.extension().as_deref(), Some("parquet" | "parq" | "pq")),
            Place::Stream(_) => false,
        }
    }

    fn extension(&self) -> Option<String> {
        split_extension(self.file_name()).1
    }

    /// Changes when the file does.
    fn stamp(&self) -> io::Result<String> {
        match &self.place {
            Place::Local(path) => {
                let meta = fs::metadata(path)?;
                let modified = meta.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
                Ok(format!("{} bytes, modified {}.{:09}", meta.len(), modified.as_secs(), modified.subsec_nanos()))
            }
            Place::Remote(remote) => remote.stamp(),
            _ => Err(io::Error::other("only files can be resumed, so it cannot go to a folder; write one file")),
        }
    }

    fn join(&self, relative: &str) -> Self {
        match &self.place {
            Place::Remote(remote) => Self::remote(remote.join(relative)),
            _ => Self::local(self.path().unwrap_or(Path::new("")).join(relative)),
        }
    }

    fn sibling(&self, name: &str) -> Option<Self> {
        let sibling = match &self.place {
            Place::Local(path) => Self::local(path.with_file_name(name)),
            Place::Remote(remote) => Self::remote(remote.sibling(name)),
            _ => return None,
        };
        sibling.stamp().is_ok().then_some(sibling)
    }

    /// The FITS file beside this one with `to` in place of the last `from` in its name: SNANA's HEAD and PHOT.
    pub(crate) fn other_half(&self, from: &str, to: &str) -> Option<Self> {
        let name = self.file_name();
        let start = name.to_ascii_lowercase().rfind(from)?;
        if !matches!(self.extension().as_deref(), Some("fits" | "fit" | "fts")) {
            return None;
        }
        let (before, after) = (&name[..start], &name[start + from.len()..]);
        let other_packing = after.strip_suffix(".gz").map_or_else(|| format!("{after}.gz"), str::to_owned);
        let mut spellings = [to.to_owned(), to.to_ascii_uppercase(), to[..1].to_ascii_uppercase() + &to[1..]];
        if name[start..].starts_with(|letter: char| letter.is_ascii_uppercase()) {
            spellings.swap(0, 1);
        }
        [after, &other_packing]
            .into_iter()
            .find_map(|after| spellings.iter().find_map(|to| self.sibling(&format!("{before}{to}{after}"))))
    }
}

/// The name without a known ending, and that ending in lower case.
fn split_extension(name: &str) -> (&str, Option<String>) {
    let unpacked =
        name.rsplit_once('.').filter(|(_, end)| end.eq_ignore_ascii_case("gz")).map_or(name, |(stem, _)| stem);
    match unpacked.rsplit_once('.').map(|(stem, end)| (stem, end.to_ascii_lowercase())) {
        Some((stem, end)) if EXTENSIONS.contains(&end.as_str()) && !stem.is_empty() => (stem, Some(end)),
        _ => (unpacked, None),
    }
}
