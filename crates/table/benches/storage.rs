//! Writes and reads embeddings with this crate, and with the `parquet` crate's own encoder and decoder.
//!
//! `cargo bench --bench storage` prints microseconds for each row, on one thread, as the best of several runs.

use std::fs::File;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use lcembed_curves::Status;
use lcembed_table::{Columns, Embedded, Options, Recipe, Rows, Shape, Table, Writer};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

const WIDTH: usize = 256;
const BATCH_ROWS: usize = 2048;
const BATCHES: usize = 16;
const RUNS: usize = 7;

/// One curve in a hundred has no embedding.
fn batch(columns: &Columns, numbers: &[f32]) -> RecordBatch {
    let curve = |(row, values)| match row % 100 {
        99 => Embedded { status: Status::Empty, used: 0, dropped: 0, values: None },
        _ => Embedded { status: Status::Ok, used: 50, dropped: 0, values: Some(values) },
    };
    let curves = &mut Vec::from_iter(numbers.chunks(WIDTH).enumerate().map(curve));
    let id = Arc::new(Int64Array::from_iter_values(0..BATCH_ROWS as i64));
    let band = Arc::new(StringArray::new_repeated("g", BATCH_ROWS));
    columns.batch(Rows { id, band, extra: vec![], kept: vec![], curves }).unwrap()
}

fn report(name: &str, mut work: impl FnMut()) {
    let mut seconds = f64::INFINITY;
    for _ in 0..RUNS {
        let start = Instant::now();
        work();
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    println!("{name:<42}{:6.2} µs a row", seconds * 1e6 / (BATCHES * BATCH_ROWS) as f64);
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let (ours, theirs) = (folder.path().join("ours.parquet"), folder.path().join("theirs.parquet"));
    let columns = Columns::new(Shape { width: WIDTH, ..Shape::default() }, DataType::Int64, &[], &[]).unwrap();
    let numbers = Vec::from_iter((0..BATCH_ROWS * WIDTH).map(|at| (at as f32).sin()));
    let rows = batch(&columns, &numbers);

    report("build record batches", || (0..BATCHES).for_each(|_| _ = black_box(batch(&columns, &numbers))));
    report("write, with checksum and fsync", || {
        let mut writer = Writer::create(Some(&ours), rows.schema()).unwrap();
        (0..BATCHES).for_each(|_| writer.write(&rows).unwrap());
        writer.finish(&Recipe::new("model", "", Options::default())).unwrap();
    });
    report("write with parquet's encoder, and fsync", || {
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_write_batch_size(1 << 14)
            .set_max_row_group_row_count(Some(4 * BATCH_ROWS));
        let file = File::create(&theirs).unwrap();
        let mut writer = ArrowWriter::try_new(&file, rows.schema(), Some(properties.build())).unwrap();
        (0..BATCHES).for_each(|_| writer.write(&rows).unwrap());
        writer.close().unwrap();
        file.sync_data().unwrap();
    });
    // A table verifies its checksum on the first pass only.
    let verified = Table::open(&ours).unwrap();
    let stream = |table: &Table| table.batches(None).unwrap().for_each(|batch| _ = black_box(batch.unwrap()));
    let load = |table: &Table| drop(black_box(table.batches(None).unwrap().map(Result::unwrap).collect::<Vec<_>>()));
    report("read into memory", || load(&Table::open(&ours).unwrap()));
    report("read into memory, without the checksum", || load(&verified));
    report("stream", || stream(&Table::open(&ours).unwrap()));
    report("stream, without the checksum", || stream(&verified));
    report("stream with parquet's decoder", || {
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(&theirs).unwrap()).unwrap();
        reader.build().unwrap().for_each(|batch| _ = black_box(batch.unwrap()));
    });
}
