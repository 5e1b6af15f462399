//! Tar and zip archives, read as folders. Their files are unpacked into one temporary file without a name.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive};

use super::listing::{Sorted, is_hidden, sort_files};
use super::{Blob, Contents, Input, Place, tell_apart};
use crate::error::{Fault, InputFault, Parsed, decode};
use crate::{Error, ReadOptions, memory};

/// A night of ZTF alerts has up to about a million.
const MOST_MEMBERS: usize = 4_000_000;
/// The most that tar may put before a member, such as its long name, which the decoder holds in memory.
const TAR_HEADER_BYTES: u64 = 64 << 10;
/// The memory for a member, besides the copies of its name.
const MEMBER_BYTES: usize = 512;

pub(super) struct Archive {
    file: Input,
    bytes: Blob,
    /// The path of each member, and its place in `bytes`. Sorted by path.
    members: Vec<(String, Range<u64>)>,
}

impl Archive {
    pub fn open(&self, member: usize) -> Blob {
        self.bytes.slice(self.members[member].1.clone())
    }

    /// The folders above a member, from those above the archive, and then its name.
    pub fn segments(&self, member: usize) -> Vec<String> {
        self.file.segments().into_iter().chain(self.members[member].0.split('/').map(str::to_owned)).collect()
    }

    pub fn sibling(self: &Arc<Self>, member: usize, name: &str) -> Option<Input> {
        let own = &self.members[member].0;
        let path = format!("{}{name}", &own[..own.rfind('/').map_or(0, |at| at + 1)]);
        self.members.binary_search_by(|(other, _)| other.cmp(&path)).ok().map(|member| self.input(member))
    }

    fn input(self: &Arc<Self>, member: usize) -> Input {
        Input::new(&format!("{}/{}", self.file.name(), self.members[member].0), Place::Member(self.clone(), member))
    }
}

struct Unpacker<'a> {
    options: &'a ReadOptions,
    file: BufWriter<File>,
    written: u64,
    members: Vec<(String, Range<u64>)>,
    /// The declared size of all members so far, and the memory for their names.
    declared: u64,
    memory: usize,
}

impl Unpacker<'_> {
    fn count(&mut self, bytes: u64) -> Parsed<()> {
        self.declared = self.declared.saturating_add(bytes);
        let limit = self.options.limits.unpacked_bytes;
        if self.declared > limit as u64 {
            let found = format!("at least {}", self.declared);
            return Err(Fault::over_limit(found, "bytes once unpacked", limit, "‹max_unpacked_bytes›"));
        }
        Ok(())
    }

    /// Copies one file, which must have exactly `size` bytes.
    fn add(&mut self, format: &str, path: &str, size: u64, contents: impl Read) -> Parsed<()> {
        if self.members.len() == MOST_MEMBERS {
            let problem = format!("it holds over {MOST_MEMBERS} files, which is the limit; split it");
            return Err(Fault::of_kind(InputFault::OverLimit, problem));
        }
        self.memory += MEMBER_BYTES + 4 * path.len();
        if self.members.len().is_multiple_of(256) {
            memory::ensure_room(self.memory)?;
        }
        let (start, mut contents) = (self.written, contents.take(size + 1));
        let mut buffer = [0; 16 << 10];
        while let count @ 1.. = decode(format, || contents.read(&mut buffer))? {
            self.options.check_cancel().map_err(|_| Fault::cancelled())?;
            self.file.write_all(&buffer[..count]).map_err(Fault::temporary_file)?;
            self.written += count as u64;
        }
        if self.written - start != size {
            return Err(Fault::corrupt(format, "a file in it does not have its declared size"));
        }
        let segments: Vec<_> = path.split(['/', '\\']).filter(|segment| !["", ".", ".."].contains(segment)).collect();
        if !segments.iter().any(|segment| is_hidden(segment)) {
            self.members.push((segments.join("/"), start..self.written));
        }
        Ok(())
    }

    fn zip(&mut self, bytes: Blob) -> Parsed<()> {
        bytes.will_read(std::iter::once(0..bytes.len()));
        let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
        let zip = decode("zip", || ZipArchive::from_seekable(bytes.cursor(0), &mut buffer))?;
        // The whole directory is read first, so that an archive past the limit is refused at once.
        let (mut directory, mut files) = (zip.entries(&mut buffer), Vec::new());
        while let Some(entry) = directory.next_entry().map_err(|error| Fault::corrupt("zip", error))? {
            let (path, method) =
                (String::from_utf8_lossy(entry.file_path().as_ref()).into_owned(), entry.compression_method());
            if ["[Content_Types].xml", "META-INF/manifest.xml"].contains(&path.as_str()) {
                return Err(Fault::new("it is a spreadsheet; save it as CSV"));
            }
            if entry.flags().is_encrypted() || ![CompressionMethod::STORE, CompressionMethod::DEFLATE].contains(&method)
            {
                return Err(Fault::new("it is encrypted, or not packed with deflate; unpack it, and name the folder"));
            }
            self.count(entry.uncompressed_size_hint())?;
            if !entry.is_dir() && !entry.mode().is_symlink() {
                memory::reserve(&mut files, 1)?;
                files.push((path, method, entry.wayfinder()));
            }
        }
        for (path, method, place) in files {
            let entry = decode("zip", || zip.get_entry(place))?;
            let contents: Box<dyn Read> = match method {
                CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.reader())),
                _ => Box::new(entry.reader()),
            };
            self.add("zip", &path, place.uncompressed_size_hint(), entry.verifying_reader(contents))?;
        }
        Ok(())
    }

    fn tar(&mut self, bytes: impl Read) -> Parsed<()> {
        let allowed = Cell::new(TAR_HEADER_BYTES);
        let mut tar = tar::Archive::new(Rationed { bytes, allowed: &allowed });
        let mut members = tar.entries()?;
        while let Some(mut member) = decode("tar", || members.next().transpose())? {
            let (size, kind) = (member.size(), member.header().entry_type());
            self.count(size.saturating_add(512))?;
            allowed.set(size + TAR_HEADER_BYTES);
            if kind.is_file() || kind.is_contiguous() {
                let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
                self.add("tar", &path, size, member)?;
            } else {
                decode("tar", || io::copy(&mut member, &mut io::sink()))?;
            }
            allowed.set(TAR_HEADER_BYTES);
        }
        // The decoder stops at the first of the two closing blocks of zeros, but also where a cut file ends between
        // two members. Reading on also verifies gzip's checksum.
        match io::copy(&mut tar.into_inner().bytes.take(16 << 20), &mut io::sink())? {
            0 => Err(Fault::corrupt("tar", "it lacks its closing blocks")),
            _ => Ok(()),
        }
    }
}

/// Fails once more than the `allowed` bytes are read.
struct Rationed<'a, R> {
    bytes: R,
    allowed: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        let left = self.allowed.get().checked_sub(count as u64);
        self.allowed.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(count)
    }
}

/// The contents of an archive, or `None` for any other input. A file with a table's ending is not opened.
fn as_archive(input: &Input) -> Option<Contents> {
    let is_table = input.extension().is_some() && !input.has_archive_ending();
    let may_be = !is_table && matches!(input.place, Place::Local(_) | Place::Remote(_) | Place::Held(_));
    // A file that cannot be opened fails later, with its name.
    may_be.then(|| Contents::open(input).ok()).flatten().filter(|contents| contents.is_tar() || contents.is_zip())
}

fn unpack(input: &Input, contents: Contents, options: &ReadOptions) -> Parsed<Vec<Input>> {
    let file = BufWriter::with_capacity(64 << 10, tempfile::tempfile().map_err(Fault::temporary_file)?);
    let mut unpacker = Unpacker { options, file, written: 0, members: Vec::new(), declared: 0, memory: 0 };
    if contents.is_zip() {
        unpacker.zip(contents.unpacked()?)?
    } else {
        unpacker.tar(BufReader::new(contents.stream()))?
    }
    let Unpacker { file, mut members, .. } = unpacker;
    // A file that was added again replaces the earlier one, as when tar unpacks it.
    members.reverse();
    members.sort_by(|a, b| a.0.cmp(&b.0));
    members.dedup_by(|a, b| a.0 == b.0);
    let bytes = Blob::file(file.into_inner().map_err(|error| Fault::temporary_file(error.into()))?)?;
    let archive = Arc::new(Archive { file: input.clone(), bytes, members });
    let all = (0..archive.members.len()).map(|member| archive.input(member)).collect();
    let Sorted { mut tables, unknown } = sort_files(all);
    tables.retain(|file| file.other_half("phot", "head").is_none());
    match unknown.first() {
        // ASAS names its files after the stars alone.
        Some(_) if tables.is_empty() => tables = unknown,
        Some(first) => log::warn!("skipped {} file(s) with an unknown ending, such as {}", unknown.len(), first.name()),
        None => {}
    }
    if tables.is_empty() {
        Err(Fault::new("this archive holds no light-curve file; check its contents"))
    } else {
        Ok(tables)
    }
}

/// `files`, with the light-curve files of each archive in its place.
pub(crate) fn unpack_archives(files: Vec<Input>, options: &ReadOptions) -> Result<Vec<Input>, Error> {
    let (mut all, mut has_archive) = (Vec::with_capacity(files.len()), false);
    for file in files {
        match as_archive(&file) {
            Some(contents) => {
                all.extend(unpack(&file, contents, options).map_err(|fault| file.fail(fault))?);
                has_archive = true;
            }
            None => all.push(file),
        }
    }
    if has_archive {
        tell_apart(&mut all);
    }
    Ok(all)
}
