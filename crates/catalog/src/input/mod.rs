//! Inputs: files, URLs and tables in memory.

mod archive;
mod blob;
mod contents;
mod duplicate_names;
mod listing;
mod remote;
mod versions;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::UNIX_EPOCH;

use archive::Archive;
pub(crate) use archive::unpack_archives;
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::SchemaRef;
pub(crate) use blob::{Blob, Cursor};
pub(crate) use contents::Contents;
pub(crate) use duplicate_names::tell_apart;
pub(crate) use listing::{Sorted, files_of, first_file_of, is_special, list, pixel_inputs, sort_files};
use remote::Remote;
pub(crate) use remote::{Network, is_url, redacted};
pub(crate) use versions::Versions;

use crate::Error;
use crate::error::Fault;

pub(crate) type BatchStream = Box<dyn RecordBatchReader + Send>;

/// One table of light curves: a file, a URL, or data in memory.
#[derive(Clone)]
pub struct Input {
    name: Arc<str>,
    place: Place,
    /// Replaces the file's name if another URL differs from this one only in its query.
    tagged_name: Option<Arc<str>>,
    /// If other inputs have its name: how many folders, from the top, they all have in common.
    shared_folders: Option<usize>,
    /// The column of ids, if its catalogue declares one.
    pub(crate) id_column: Option<Arc<str>>,
    /// Its folder's listing says that it is no folder, link, pipe or device, which spares asking again.
    pub(crate) is_plain_file: bool,
}

#[derive(Clone)]
enum Place {
    Local(PathBuf),
    Remote(Remote),
    /// A HATS pixel that is a folder. It is listed only when it is read.
    RemoteFolder(Remote),
    Held(Blob),
    /// A file in an archive, by its number.
    Member(Arc<Archive>, usize),
    Table(SchemaRef, Arc<[RecordBatch]>),
    Stream(Arc<Mutex<Option<BatchStream>>>),
}

/// How many remote files are asked for before their turn.
pub(crate) const OPENED_AHEAD: usize = 8;

/// Endings of the files that are read from a folder, with or without `.gz`.
const EXTENSIONS: [&str; 31] = [
    "parquet", "parq", "pq", "arrow", "arrows", "feather", "ipc", "csv", "tsv", "ecsv", "txt", "dat", "tbl", "lc",
    "qdp", "fits", "fit", "fts", "ipac", "mrt", "list", "vot", "votable", "xml", "avro", "json", "jsonl", "ndjson",
    "tar", "tgz", "zip",
];

impl Input {
    fn new(name: &str, place: Place) -> Self {
        Self {
            name: name.into(),
            place,
            tagged_name: None,
            shared_folders: None,
            id_column: None,
            is_plain_file: false,
        }
    }

    /// A stream of Arrow record batches, which can be read once. Messages call it `name`.
    pub fn from_batches(name: &str, batches: impl RecordBatchReader + Send + 'static) -> Self {
        Self::new(name, Place::Stream(Arc::new(Mutex::new(Some(Box::new(batches))))))
    }

    /// A table in memory. Unlike a stream it can be read twice, so it is not copied if its objects are grouped.
    pub fn from_table(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self::new(name, Place::Table(schema, batches.into()))
    }

    /// The contents of a file called `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Self {
        Self::new(name, Place::Held(Blob::memory(bytes.into())))
    }

    /// Copies a pipe, which can be read only once.
    pub(crate) fn spooled(name: &str, pipe: impl io::Read) -> io::Result<Self> {
        Ok(Self::new(name, Place::Held(Blob::spooled(pipe)?)))
    }

    pub(crate) fn from_url(address: &str, network: Arc<Network>) -> io::Result<Self> {
        Remote::connect(address, network).map(Self::remote)
    }

    pub(crate) fn local(path: PathBuf) -> Self {
        Self::new(&path.to_string_lossy(), Place::Local(path.clone()))
    }

    fn remote(remote: Remote) -> Self {
        Self::new(&remote.name(), Place::Remote(remote))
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

    /// Whether a later run can find it again, and tell if it has changed.
    pub fn is_resumable(&self) -> bool {
        matches!(self.place, Place::Local(_) | Place::Remote(_) | Place::RemoteFolder(_))
    }

    pub(crate) fn is_remote_folder(&self) -> bool {
        matches!(self.place, Place::RemoteFolder(_))
    }

    /// The query of its URL, which may hold a secret.
    pub(crate) fn query(&self) -> Option<String> {
        if let Place::Remote(remote) = &self.place { remote.query().map(str::to_owned) } else { None }
    }

    /// The folders above the file, then its name.
    pub(crate) fn segments(&self) -> Vec<String> {
        if let Place::Member(archive, member) = &self.place {
            return archive.segments(*member);
        }
        match self.path().and_then(|path| std::path::absolute(path).ok()) {
            Some(path) => path.iter().skip(1).map(|segment| segment.to_string_lossy().into_owned()).collect(),
            None => {
                let folders = self.name.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
                folders.chain([self.file_name()]).filter(|segment| !segment.is_empty()).map(str::to_owned).collect()
            }
        }
    }

    /// The name of the folder that it is in.
    pub(crate) fn folder_name(&self) -> Option<String> {
        let written = self.path().and_then(|path| path.parent()?.file_name());
        written.map(|name| name.to_string_lossy().into_owned()).or_else(|| self.segments().into_iter().nth_back(1))
    }

    pub(crate) fn file_name(&self) -> &str {
        self.tagged_name.as_deref().or_else(|| self.name.rsplit(std::path::is_separator).next()).unwrap_or_default()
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
            Place::Remote(remote) => Ok(remote.open()?),
            Place::RemoteFolder(_) => Err(io::ErrorKind::IsADirectory.into()),
            Place::Held(blob) => Ok(blob.clone()),
            Place::Member(archive, member) => Ok(archive.open(*member)),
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

    /// Sends the first request for each of the next few remote inputs, and does not wait.
    pub(crate) fn will_open_some(upcoming: &[Self]) {
        for input in upcoming.iter().take(OPENED_AHEAD) {
            match &input.place {
                Place::Remote(remote) => remote.will_open(),
                Place::RemoteFolder(remote) => remote.will_list(),
                _ => {}
            }
        }
    }

    /// Whether there are many files, so small that opening them twice would take longer than grouping their rows.
    pub(crate) fn are_small_files(inputs: &[Self]) -> bool {
        const SAMPLED: usize = 16;
        const SMALL_BYTES: u64 = 128 << 10;
        let is_small = |input: &Self| {
            matches!(input.place, Place::Local(_) | Place::Member(..))
                && input.open().is_ok_and(|blob| blob.len() < SMALL_BYTES)
        };
        inputs.len() >= SAMPLED && inputs.iter().step_by(inputs.len() / SAMPLED).all(is_small)
    }

    /// Whether the ids can be read ahead without a second download.
    pub(crate) fn are_cheap_to_reread(inputs: &[Self]) -> bool {
        inputs.iter().enumerate().all(|(index, input)| match &input.place {
            Place::Local(_) | Place::Held(_) | Place::Member(..) | Place::Table(..) => true,
            Place::Remote(remote) => {
                Self::will_open_some(&inputs[index..]);
                matches!(input.extension().as_deref(), Some("parquet" | "parq" | "pq")) && remote.has_ranges()
            }
            Place::RemoteFolder(_) | Place::Stream(_) => false,
        })
    }

    pub(crate) fn extension(&self) -> Option<String> {
        split_extension(self.file_name()).1
    }

    pub(crate) fn has_archive_ending(&self) -> bool {
        matches!(self.extension().as_deref(), Some("tar" | "tgz" | "zip"))
    }

    /// Changes when the file does.
    pub(crate) fn stamp(&self) -> io::Result<String> {
        match &self.place {
            Place::Local(path) => {
                let meta = fs::metadata(path)?;
                let modified = meta.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
                Ok(format!("{} bytes, modified {}.{:09}", meta.len(), modified.as_secs(), modified.subsec_nanos()))
            }
            Place::Remote(remote) => Ok(remote.stamp()?),
            _ => Err(io::Error::other("only files can be resumed, so it cannot go to a folder; write one file")),
        }
    }

    /// Some servers answer 403 for a missing file, so any refusal means no. Only silence is an error.
    pub(crate) fn exists(&self) -> Result<bool, Error> {
        match self.stamp().map_err(Fault::from) {
            Err(fault) if fault.is_unanswered() => Err(self.fail(fault)),
            stamp => Ok(stamp.is_ok()),
        }
    }

    pub(crate) fn join(&self, relative: &str) -> Self {
        match &self.place {
            Place::Remote(remote) => Self::remote(remote.join(relative)),
            _ => Self::local(self.path().unwrap_or(Path::new("")).join(relative)),
        }
    }

    pub(crate) fn parent(&self) -> Self {
        match &self.place {
            Place::Remote(remote) => Self::remote(remote.sibling("")),
            _ => Self::local(self.path().and_then(Path::parent).unwrap_or(Path::new("")).to_owned()),
        }
    }

    fn sibling(&self, name: &str) -> Option<Self> {
        let sibling = match &self.place {
            Place::Local(path) => Self::local(path.with_file_name(name)),
            Place::Remote(remote) => Self::remote(remote.sibling(name)),
            Place::Member(archive, member) => return archive.sibling(*member, name),
            _ => return None,
        };
        sibling.exists().unwrap_or(false).then_some(sibling)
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
