//! Arrow: IPC files (Feather), IPC streams, and batches in memory.

use std::io::{self, BufReader, Read};

use arrow_array::RecordBatch;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::{BATCH_VALUES, Batch, Batches, InputTable, incomplete};
use crate::error::{Fault, Parsed, decode};
use crate::input::{BatchStream, Blob};

const FORMAT: &str = "Arrow";

/// The decoder allocates what the footer declares before it looks at the file.
fn check_lengths(blob: &Blob) -> Parsed<()> {
    let no_footer = || Fault::corrupt(FORMAT, "it has no footer");
    // The footer's length and the magic bytes.
    let end = blob.len().checked_sub(10).ok_or_else(no_footer)?;
    let length = blob.bytes(end, 4)?.first_chunk().map_or(0, |length| u32::from_le_bytes(*length));
    let footer = blob.bytes(end.checked_sub(length.into()).ok_or_else(no_footer)?, length as usize)?;
    let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| no_footer())?;
    let fits = |length: i64| u64::try_from(length).is_ok_and(|length| length <= blob.len());
    let mut blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
    if blocks.all(|block| fits(block.metaDataLength().into()) && fits(block.bodyLength())) {
        return Ok(());
    }
    Err(Fault::corrupt(FORMAT, "a batch is longer than the file"))
}

pub(super) fn open_file(blob: Blob) -> Parsed<InputTable> {
    check_lengths(&blob)?;
    let schema = decode(FORMAT, || FileReader::try_new(blob.cursor(0), None))?.schema();
    Ok(InputTable::new(FORMAT, schema, move |selection| {
        Ok(decoded(decode(FORMAT, || FileReader::try_new(blob.cursor(0), Some(selection.roots.clone())))?))
    }))
}

pub(super) fn open_stream(bytes: Box<dyn Read + Send>, allows_incomplete: bool) -> Parsed<InputTable> {
    let bytes = Counted { bytes: BufReader::new(bytes), count: 0, has_ended: false };
    let mut reader = decode(FORMAT, || StreamReader::try_new(bytes, None))?;
    let schema = reader.schema();
    Ok(InputTable::new(FORMAT, schema.clone(), move |_| {
        let batches = std::iter::from_fn(move || {
            if reader.is_finished() {
                return None;
            }
            let batch = decode(FORMAT, || reader.next().transpose()).transpose().map(|batch| batch.map(Batch::from));
            batch.or_else(|| reader.get_ref().abrupt_end(&schema, allows_incomplete))
        });
        Ok(sliced(batches))
    }))
}

/// Tells how a stream ended, which the decoder does not.
struct Counted<R> {
    bytes: R,
    count: u64,
    has_ended: bool,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.count += count as u64;
        self.has_ended |= count == 0 && !buffer.is_empty();
        Ok(count)
    }
}

impl<R> Counted<R> {
    /// The format lets a stream stop between two messages without its end marker. Messages are padded to 8 bytes.
    fn abrupt_end(&self, schema: &SchemaRef, is_allowed: bool) -> Option<Parsed<Batch>> {
        let problem = "this Arrow stream has no end marker, so it may be cut short; copy it again";
        self.has_ended.then(|| match self.count % 8 {
            0 => Ok(Batch {
                warning: Some(incomplete(problem, is_allowed)?),
                ..RecordBatch::new_empty(schema.clone()).into()
            }),
            _ => Err(Fault::corrupt(FORMAT, "it ends inside a message")),
        })
    }
}

pub(super) fn from_stream(stream: BatchStream) -> InputTable {
    InputTable::new(FORMAT, stream.schema(), move |_| Ok(sliced(stream.map(|batch| Ok(batch?.into())))))
}

fn decoded(mut reader: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static) -> Batches {
    sliced(
        std::iter::from_fn(move || decode(FORMAT, || reader.next().transpose()).transpose())
            .map(|batch| Ok(batch?.into())),
    )
}

/// Cuts batches into small ones. One Arrow batch may hold a whole catalogue.
fn sliced(batches: impl Iterator<Item = Parsed<Batch>> + Send + 'static) -> Batches {
    Box::new(batches.flat_map(|batch| -> Batches {
        let batch = match batch {
            Ok(batch) if batch.columns.num_rows() > 0 => batch.columns,
            other => return Box::new(std::iter::once(other)),
        };
        let rows = batch.num_rows();
        let widest = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).max();
        let step = BATCH_VALUES.div_ceil((widest.unwrap_or(0) / rows.max(1) / 32).max(1));
        Box::new((0..rows).step_by(step).map(move |start| Ok(Batch::from(batch.slice(start, step.min(rows - start))))))
    }))
}
