//! Any supported file as a stream of Arrow record batches. The format is told from the bytes, not the name.

mod avro;
mod batch;
mod big_endian;
mod declared;
mod fits;
mod ipc;
mod layouts;
mod parquet;
mod text;
mod text_cells;
mod votable;

use std::io::{self, BufReader, Read};

use arrow_schema::SchemaRef;
use batch::BATCH_VALUES;
pub(crate) use batch::{Batch, Batches, RowRange, RowRanges, Selection};
pub(crate) use declared::{ColumnGuess, TimeFormat, UNIT, UNTYPED};
use flate2::bufread::MultiGzDecoder;

use crate::error::{Fault, InputFault, Parsed};
use crate::input::Blob;
use crate::{Input, ReadOptions};

/// About how many bytes of a file make a batch, where its rows are long.
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct InputTable {
    pub format: &'static str,
    pub schema: SchemaRef,
    /// FITS header cards.
    pub keywords: Vec<(String, String)>,
    /// Values that hold for every row, and count as columns.
    pub constants: Vec<(String, String)>,
    pub allows_decimal_comma: bool,
    /// What the user should know, by kind.
    pub warnings: Vec<(&'static str, String)>,
    /// How many rows there are, if the file says.
    pub rows: Option<usize>,
    source: Source,
}

type Source = Box<dyn FnOnce(&Selection) -> Parsed<RowRanges> + Send>;

const BARE_AVRO: &str =
    "an Avro message without its schema; save it in an Avro container file, as fastavro's `writer` does";

/// What else a file may turn out to be, by its first bytes, and what to do about it.
const OTHER_FILES: [(&[u8], &str); 10] = [
    (b"version https://git-lfs", "a Git LFS pointer, not the data; run `git lfs pull`"),
    (b"/annex/objects/", "a git-annex pointer, not the data; run `git annex get`"),
    (b"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (b"BZh9", "compressed with bzip2; unpack it, or use gzip"),
    (b"\xfd7zXZ", "compressed with xz; unpack it, or use gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"),
    (b"\x89HDF", "HDF5; convert it to Parquet"),
    (b"\x93NUMPY", "a NumPy array; save a table with named columns"),
    (b"\xc3\x01", BARE_AVRO),
    (b"PARE", "encrypted Parquet; decrypt it"),
];

impl InputTable {
    /// A table that is decoded from its start to its end.
    fn new(
        format: &'static str,
        schema: SchemaRef,
        source: impl FnOnce(&Selection) -> Parsed<Batches> + Send + 'static,
    ) -> Self {
        Self::in_ranges(format, schema, |selection| source(selection).map(RowRange::whole))
    }

    fn in_ranges(
        format: &'static str,
        schema: SchemaRef,
        source: impl FnOnce(&Selection) -> Parsed<RowRanges> + Send + 'static,
    ) -> Self {
        let source = Box::new(source);
        Self {
            format,
            schema,
            keywords: Vec::new(),
            constants: Vec::new(),
            allows_decimal_comma: false,
            warnings: Vec::new(),
            rows: None,
            source,
        }
    }

    pub fn open(input: &Input, options: &ReadOptions) -> Parsed<Self> {
        if let Some(stream) = input.take_stream() {
            return Ok(ipc::from_stream(stream));
        }
        let contents = Contents::open(input)?;
        let start = contents.start.as_slice();
        if start.is_empty() {
            Err(Fault::new("it is empty (0 bytes); copy or export it again"))
        } else if start.starts_with(b"PAR1") {
            parquet::open(contents.unpacked()?, options.limits)
        } else if start.starts_with(b"ARROW1") {
            ipc::open_file(contents.unpacked()?)
        } else if start.starts_with(&[0xff; 4]) {
            ipc::open_stream(contents.stream())
        } else if start.starts_with(b"SIMPLE  =") {
            fits::open(input, contents.unpacked()?, options)
        } else if start.starts_with(b"Obj\x01") {
            avro::open(contents.stream(), options.limits)
        } else if votable::is_xml(start) {
            votable::open(&contents, options)
        } else if input.file_name().ends_with(".avro") && start.contains(&0) {
            Err(Fault::new(format!("it is damaged, or {BARE_AVRO}")))
        } else if start.get(257..262) == Some(b"ustar") && start.contains(&0) {
            Err(Fault::new("it is a tar archive; unpack it, and name the folder"))
        } else if let Some((_, found)) = OTHER_FILES.iter().find(|(magic, _)| start.starts_with(magic)) {
            Err(Fault::new(format!("it is {found}")))
        } else if let Some(table) = layouts::open(&contents, options)? {
            Ok(table)
        } else {
            text::open(contents, options)
        }
    }

    pub fn read(self, selection: &Selection) -> Parsed<RowRanges> {
        (self.source)(selection)
    }
}

/// Whether a file in a folder is worth reading. Most that end in `xml` or `list` are no tables, so those are looked at.
pub(crate) fn may_be_table(input: &Input, ending: &str) -> bool {
    let marks: &[&[u8]] = match ending {
        "xml" => &[b"VOTABLE"],
        "list" => &[b"\n@", b"\n#end"],
        _ => return true,
    };
    // One that cannot be opened fails later, by its name.
    let Ok(contents) = Contents::open(input) else { return true };
    let start: Vec<u8> = b"\n".iter().chain(&contents.start).copied().filter(|&byte| byte != 0).collect();
    marks.iter().any(|mark| memchr::memmem::find(&start, mark).is_some())
}

/// A file's bytes, with gzip seen through.
struct Contents {
    blob: Blob,
    is_gzip: bool,
    start: Vec<u8>,
}

impl Contents {
    fn open(input: &Input) -> Parsed<Self> {
        let blob = input.open()?;
        let mut start = blob.bytes(0, blob.len().min(1024) as usize)?;
        let mut contents = Self { blob, is_gzip: start.starts_with(&[0x1f, 0x8b]), start: Vec::new() };
        if contents.is_gzip {
            start.clear();
            contents.stream().take(1024).read_to_end(&mut start)?;
        }
        contents.start = start;
        Ok(contents)
    }

    fn stream(&self) -> Box<dyn Read + Send> {
        self.blob.will_read(std::iter::once(0..self.blob.len()));
        let bytes = self.blob.cursor(0);
        if self.is_gzip { Box::new(Gunzip(MultiGzDecoder::new(BufReader::new(bytes)))) } else { Box::new(bytes) }
    }

    fn unpacked(self) -> io::Result<Blob> {
        if self.is_gzip { Blob::spooled(self.stream()) } else { Ok(self.blob) }
    }
}

/// Blames the gzip stream for a decoding error.
struct Gunzip<R>(R);

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                let problem = format!("its gzip stream is truncated or corrupt ({error}); copy or download it again");
                Fault::of_kind(InputFault::Corrupt, problem).into()
            }
            _ => error,
        })
    }
}
