//! Avro container files, such as the alert packets of ZTF and Rubin.
//!
//! arrow-avro decodes the records. The blocks are framed here, since its own reader takes a file that is cut inside a
//! block for a whole one, and never returns from a block with too low a count.

mod cost;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use arrow_avro::compression::CompressionCodec;
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder, read_header_info};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use arrow_schema::ArrowError;
use cost::Cost;
use integer_encoding::VarIntReader;

use super::{BATCH_BYTES, BATCH_VALUES, Batch, InputTable};
use crate::Limits;
use crate::error::{Fault, InputFault, Parsed, decode};
use crate::memory::ensure_room;

const FORMAT: &str = "Avro";
/// Writers close a block at some 64 kB, or after one record.
const BLOCK_BYTES: usize = 256 << 20;
/// The limit on the fixed part of a record in memory.
const RECORD_BYTES: usize = 16 << 20;

struct Records {
    file: BufReader<Box<dyn Read + Send>>,
    codec: Option<CompressionCodec>,
    sync: [u8; 16],
    /// The memory that one byte of a block can grow to.
    growth: usize,
    block: Vec<u8>,
    /// Where the block's next record starts, and how many are left.
    next: usize,
    left: u64,
}

struct Prepared {
    schema: String,
    cost: Cost,
    decoder: Decoder,
}

thread_local! {
    /// Each alert packet repeats its schema, and building a decoder takes longer than reading the alert. So the decoder
    /// of a file that was read to its end is kept for the next.
    static LAST_DECODER: RefCell<Option<Prepared>> = const { RefCell::new(None) };
}

pub(super) fn open(bytes: Box<dyn Read + Send>, limits: Limits) -> Parsed<InputTable> {
    let mut file = BufReader::new(bytes);
    let header = decode(FORMAT, || read_header_info(&mut file))?;
    let codec = decode(FORMAT, || header.compression())?;
    let schema = decode(FORMAT, || header.writer_schema())?;
    let prepared = match LAST_DECODER.take().filter(|last| last.schema == schema.json_string) {
        Some(last) if last.cost.fields <= limits.columns => last,
        _ => prepare(schema, limits)?,
    };
    let schema = prepared.decoder.schema();
    // An item that is null takes one byte, and buffers grow by doubling.
    let growth = 2 * prepared.cost.null_item_width.max(8);
    let mut records = Records { file, codec, sync: header.sync(), growth, block: Vec::new(), next: 0, left: 0 };
    let mut unfinished = Some(prepared);
    let batches = std::iter::from_fn(move || {
        let batch = records.batch(&mut unfinished.as_mut()?.decoder).transpose();
        if batch.is_none() {
            LAST_DECODER.set(unfinished.take());
        }
        batch
    });
    Ok(InputTable::new(FORMAT, schema, move |_| Ok(Box::new(batches))))
}

fn prepare(schema: AvroSchema, limits: Limits) -> Parsed<Prepared> {
    let text = schema.json_string.clone();
    let cost = Cost::of(&decode(FORMAT, || serde_json::from_str(&text))?, &mut HashMap::new());
    if cost.fields > limits.columns {
        return Err(Fault::over_limit(cost.fields, "columns", limits.columns, "‹max_columns›"));
    }
    if cost.width.max(cost.null_width) > RECORD_BYTES {
        let problem = format!(
            "its schema has a record of over {} MiB, which is the limit; remove its largest `fixed` field",
            RECORD_BYTES >> 20
        );
        return Err(Fault::of_kind(InputFault::OverLimit, problem));
    }
    if cost.has_free_items {
        return Err(Fault::new("its schema has an array of nulls or of empty records; remove that field"));
    }
    let batch_rows = (RECORD_BYTES / cost.width.max(1)).min(BATCH_VALUES);
    let decoder = decode(FORMAT, || -> Result<_, ArrowError> {
        let mut schemas = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        schemas.set(Fingerprint::Id(0), schema)?;
        let builder = ReaderBuilder::new().with_writer_schema_store(schemas).with_batch_size(batch_rows);
        builder.with_decoder_mode(DecoderMode::UnframedDatum).build_decoder()
    })?;
    Ok(Prepared { schema: text, cost, decoder })
}

fn corrupt(cause: &str) -> Fault {
    Fault::corrupt(FORMAT, cause)
}

fn unreadable(error: io::Error) -> Fault {
    if error.kind() == io::ErrorKind::UnexpectedEof { corrupt("it ends inside a block") } else { error.into() }
}

fn too_large() -> Fault {
    let problem = format!("it has a block of over {} MiB, which is the limit; write smaller blocks", BLOCK_BYTES >> 20);
    Fault::of_kind(InputFault::OverLimit, problem)
}

fn unpack(packed: impl Read) -> Parsed<Vec<u8>> {
    let mut block = Vec::new();
    decode(FORMAT, || packed.take(BLOCK_BYTES as u64 + 1).read_to_end(&mut block))?;
    if block.len() > BLOCK_BYTES { Err(too_large()) } else { Ok(block) }
}

/// Avro puts the CRC-32 of the unpacked bytes after them.
fn unpack_snappy(packed: &[u8]) -> Parsed<Vec<u8>> {
    let (packed, sum) = packed.split_last_chunk().ok_or_else(|| corrupt("a block has no checksum"))?;
    if decode(FORMAT, || snap::raw::decompress_len(packed))? > BLOCK_BYTES {
        return Err(too_large());
    }
    let block = decode(FORMAT, || snap::raw::Decoder::new().decompress_vec(packed))?;
    let mut found = flate2::Crc::new();
    found.update(&block);
    if found.sum() == u32::from_be_bytes(*sum) { Ok(block) } else { Err(corrupt("a block fails its checksum")) }
}

impl Records {
    fn count(&mut self) -> Parsed<u64> {
        let count: i64 = decode(FORMAT, || self.file.read_varint())?;
        count.try_into().map_err(|_| corrupt("a block has a negative size"))
    }

    /// False at the end of the file.
    fn read_block(&mut self) -> Parsed<bool> {
        if self.next != self.block.len() {
            return Err(corrupt("a block is longer than its records"));
        }
        if self.file.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let (records, size) = (self.count()?, self.count()?);
        if size > BLOCK_BYTES as u64 {
            return Err(too_large());
        }
        let (mut packed, mut sync) = (Vec::new(), [0; 16]);
        self.file.by_ref().take(size).read_to_end(&mut packed)?;
        self.file.read_exact(&mut sync).map_err(unreadable)?;
        if sync != self.sync {
            return Err(corrupt("a block does not end with the file's marker"));
        }
        self.block = match self.codec {
            None => packed,
            Some(CompressionCodec::Deflate) => unpack(flate2::bufread::DeflateDecoder::new(&packed[..]))?,
            Some(CompressionCodec::Snappy) => unpack_snappy(&packed)?,
            Some(CompressionCodec::ZStandard) => unpack(zstd::Decoder::with_buffer(&packed[..])?)?,
            Some(CompressionCodec::Bzip2 | CompressionCodec::Xz) => {
                return Err(Fault::new(
                    "it is Avro packed with bzip2 or xz; write it with deflate, snappy or zstandard",
                ));
            }
        };
        if records > self.block.len() as u64 {
            return Err(corrupt("a block counts more records than bytes"));
        }
        ensure_room(self.growth.saturating_mul(self.block.len()))?;
        (self.next, self.left) = (0, records);
        Ok(true)
    }

    fn batch(&mut self, decoder: &mut Decoder) -> Parsed<Option<Batch>> {
        let mut bytes = 0;
        while bytes < BATCH_BYTES && !decoder.batch_is_full() {
            if self.left > 0 {
                let size = decode(FORMAT, || decoder.decode(&self.block[self.next..]))?;
                (self.next, self.left, bytes) = (self.next + size, self.left - 1, bytes + size);
            } else if !self.read_block()? {
                break;
            }
        }
        Ok(decode(FORMAT, || decoder.flush())?.map(Batch::from))
    }
}
