use std::io::BufReader;
use std::sync::Arc;

use arrow_schema::Schema;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::Result as ParquetResult;
use parquet::file::reader::{ChunkReader, Length};

use super::text::Declarations;
use super::{BATCH_VALUES, Batch, Batches, Selection, Table};
use crate::Limits;
use crate::error::{Fault, Parsed, decode};
use crate::input::{Blob, Cursor};

const FORMAT: &str = "Parquet";

impl Length for Blob {
    fn len(&self) -> u64 {
        Blob::len(self)
    }
}

impl ChunkReader for Blob {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        // Only page headers are read this way.
        Ok(BufReader::with_capacity(512, self.cursor(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(self.bytes(start, length)?.into())
    }
}

pub(super) fn open(blob: Blob, limits: Limits) -> Parsed<Table> {
    let builder = decode(FORMAT, || ParquetRecordBatchReaderBuilder::try_new(blob.clone()))?;
    let mut schema = builder.schema().clone();
    // astropy keeps units in a header like ECSV's.
    if let Some(yaml) = schema.metadata().get("table_meta_yaml") {
        let declared = Declarations::parse(yaml.lines());
        let fields = schema.fields().iter().map(|field| declared.with_unit(field.as_ref().clone()));
        schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    }
    Ok(Table::new(FORMAT, schema, move |selection| read(&blob, builder, selection, limits)))
}

fn read(
    blob: &Blob,
    builder: ParquetRecordBatchReaderBuilder<Blob>,
    selection: &Selection,
    limits: Limits,
) -> Parsed<Batches> {
    let mut values_per_row = 1;
    let mut ranges = Vec::new();
    for group in builder.metadata().row_groups() {
        for chunk in selection.leaves.iter().filter_map(|&leaf| group.columns().get(leaf)) {
            values_per_row = values_per_row.max((chunk.num_values() / group.num_rows().max(1)).max(0) as usize);
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
            ranges.push(start..start.saturating_add(chunk.compressed_size() as u64));
        }
    }
    if values_per_row > limits.points {
        return Err(Fault::over_limit(values_per_row, "points in one row", limits.points, "--max-points"));
    }
    blob.will_read(ranges);
    let declared: i128 = builder.metadata().row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
    let mut reader = decode(FORMAT, || {
        let mask = ProjectionMask::leaves(builder.parquet_schema(), selection.leaves.iter().copied());
        builder.with_projection(mask).with_batch_size(BATCH_VALUES.div_ceil(values_per_row)).build()
    })?;
    let mut rows = 0;
    Ok(Box::new(std::iter::from_fn(move || match decode(FORMAT, || reader.next().transpose()) {
        Ok(None) if rows != declared => Some(Err(Fault::corrupt(FORMAT, format!("{rows} of {declared} rows found")))),
        Ok(batch) => batch.inspect(|batch| rows += batch.num_rows() as i128).map(Batch::from).map(Ok),
        Err(fault) => Some(Err(fault)),
    })))
}
