//! Any supported file as a stream of Arrow record batches. The format is told from the bytes, not the name.

mod avro;
mod batch;
mod big_endian;
mod declared;
mod fits;
mod ipc;
mod json;
mod layouts;
mod parquet;
mod text;
mod text_cells;
mod votable;

use arrow_schema::SchemaRef;
use batch::BATCH_VALUES;
pub(crate) use batch::{Batch, Batches, RowRange, RowRanges, Selection};
pub(crate) use declared::{ColumnGuess, TimeFormat, UCD, UNIT, UNTYPED};

use crate::error::{Fault, InputFault, Parsed};
use crate::input::Contents;
use crate::{Input, ReadOptions};

/// About how many bytes of a file make a batch, where its rows are long.
const BATCH_BYTES: usize = 1 << 20;

pub(crate) struct InputTable {
    pub format: &'static str,
    pub schema: SchemaRef,
    /// What a file of several tables calls this one.
    pub name: Option<String>,
    /// The file is a single JSON object, so its one row holds everything.
    pub is_one_document: bool,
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

const HTML: &str = "it is an HTML page, perhaps an error, a login or a folder's index; download the data again";
const BARE_AVRO: &str =
    "an Avro message without its schema; save it in an Avro container file, as fastavro's `writer` does";

/// What else a file may turn out to be, by its first bytes, and what to do about it.
const OTHER_FILES: [(&[u8], &str); 9] = [
    (b"version https://git-lfs", "a Git LFS pointer, not the data; run `git lfs pull`"),
    (b"/annex/objects/", "a git-annex pointer, not the data; run `git annex get`"),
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
            name: None,
            is_one_document: false,
            keywords: Vec::new(),
            constants: Vec::new(),
            allows_decimal_comma: false,
            warnings: Vec::new(),
            rows: None,
            source,
        }
    }

    /// The first table of an input.
    pub fn open(input: &Input, options: &ReadOptions) -> Parsed<Self> {
        Ok(Self::open_all(input, options)?.swap_remove(0))
    }

    /// The light-curve tables of an input. There is at least one, and only FITS and VOTable can have more.
    pub fn open_all(input: &Input, options: &ReadOptions) -> Parsed<Vec<Self>> {
        if let Some(stream) = input.take_stream() {
            return Ok(vec![ipc::from_stream(stream)]);
        }
        let contents = Contents::open(input)?;
        let start = contents.start.as_slice();
        let table = if start.is_empty() {
            Err(Fault::new("it is empty (0 bytes); copy or export it again"))
        } else if start.starts_with(b"PAR1") {
            parquet::open(contents.unpacked()?, options.limits)
        } else if start.starts_with(b"ARROW1") {
            ipc::open_file(contents.unpacked()?)
        } else if start.starts_with(&[0xff; 4]) {
            ipc::open_stream(contents.stream(), options.allow_incomplete)
        } else if start.starts_with(b"SIMPLE  =") {
            return fits::open(input, contents.unpacked()?, options);
        } else if start.starts_with(b"Obj\x01") {
            avro::open(contents.stream(), options.limits)
        } else if votable::is_xml(start) {
            return votable::open(contents, options);
        } else if input.file_name().ends_with(".avro") && start.contains(&0) {
            Err(Fault::new(format!("it is damaged, or {BARE_AVRO}")))
        } else if contents.is_tar() || contents.is_zip() {
            Err(Fault::new("it is an archive inside an archive, or with a table's ending; unpack or rename it"))
        } else if let Some((_, found)) = OTHER_FILES.iter().find(|(magic, _)| start.starts_with(magic)) {
            Err(Fault::new(format!("it is {found}")))
        } else if json::is_json(start) {
            json::open(contents, options.limits)
        } else if let Some(table) = layouts::open(&contents, options)? {
            Ok(table)
        } else {
            text::open(contents, options)
        };
        Ok(vec![table?])
    }

    pub fn read(self, selection: &Selection) -> Parsed<RowRanges> {
        (self.source)(selection)
    }
}

/// A file that lacks some of its rows is an error, or only a warning if the user allows it.
fn incomplete(problem: &str, is_allowed: bool) -> Parsed<(&'static str, String)> {
    if is_allowed {
        return Ok(("incomplete", problem.to_owned()));
    }
    Err(Fault::of_kind(InputFault::Corrupt, format!("{problem}, or read the rows that it has with ‹allow_incomplete›")))
}

/// Whether a file in a folder is worth reading. Many that end in `xml`, `json` or `list` are not
/// tables, so the start of those is checked.
pub(crate) fn may_be_table(input: &Input, ending: &str) -> bool {
    let marks: &[&[u8]] = match ending {
        "xml" => &[b"VOTABLE"],
        "json" | "jsonl" | "ndjson" => return json::may_hold_curves(input),
        "list" => &[b"\n@", b"\n#end"],
        _ => return true,
    };
    // One that cannot be opened fails later, by its name.
    let Ok(contents) = Contents::open(input) else { return true };
    let start: Vec<u8> = b"\n".iter().chain(&contents.start).copied().filter(|&byte| byte != 0).collect();
    marks.iter().any(|mark| memchr::memmem::find(&start, mark).is_some())
}
