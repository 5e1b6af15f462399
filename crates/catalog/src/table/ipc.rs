//! Arrow: IPC files (Feather), IPC streams, and batches in memory.

use std::io::Read;

use arrow_array::RecordBatch;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::ArrowError;

use super::{BATCH_VALUES, Batch, Batches, Table};
use crate::error::{Fault, Parsed, decode};
use crate::input::{BatchStream, Blob};

const FORMAT: &str = "Arrow";

pub(super) fn open_file(blob: Blob) -> Parsed<Table> {
    let schema = decode(FORMAT, || FileReader::try_new(blob.cursor(0), None))?.schema();
    Ok(Table::new(FORMAT, schema, move |selection| {
        Ok(decoded(decode(FORMAT, || FileReader::try_new(blob.cursor(0), Some(selection.roots.clone())))?))
    }))
}

pub(super) fn open_stream(bytes: Box<dyn Read + Send>) -> Parsed<Table> {
    let reader = decode(FORMAT, || StreamReader::try_new_buffered(bytes, None))?;
    Ok(Table::new(FORMAT, reader.schema(), move |_| Ok(decoded(reader))))
}

pub(super) fn from_stream(stream: BatchStream) -> Table {
    Table::new(FORMAT, stream.schema(), move |_| Ok(sliced(stream.map(|batch| batch.map_err(Fault::from)))))
}

fn decoded(mut reader: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static) -> Batches {
    sliced(std::iter::from_fn(move || decode(FORMAT, || reader.next().transpose()).transpose()))
}

/// A batch may be a whole catalogue; what is made from it must stay small.
fn sliced(batches: impl Iterator<Item = Parsed<RecordBatch>> + Send + 'static) -> Batches {
    Box::new(batches.flat_map(|batch| -> Batches {
        let batch = match batch {
            Ok(batch) => batch,
            Err(fault) => return Box::new(std::iter::once(Err(fault))),
        };
        let rows = batch.num_rows();
        let widest = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).max();
        let step = BATCH_VALUES.div_ceil((widest.unwrap_or(0) / rows.max(1) / 32).max(1));
        Box::new((0..rows).step_by(step).map(move |start| Ok(Batch::from(batch.slice(start, step.min(rows - start))))))
    }))
}
