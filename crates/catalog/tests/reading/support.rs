use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use lcembed_catalog::{Catalog, Error, Input, InputFault, ReadOptions, Reader, Report};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

/// Id, band, time and magnitude.
pub type Observation = (i64, &'static str, f64, f64);

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub id: String,
    pub band: Option<String>,
    pub time: Vec<f64>,
    pub value: Vec<f64>,
}

pub struct Read {
    pub curves: Vec<Found>,
    pub chunk_lengths: Vec<usize>,
    pub report: Report,
}

pub fn read_on(threads: usize, inputs: &[Input], options: &ReadOptions) -> Result<Read, Error> {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
        let mut reader = Reader::open(inputs, &Arc::new(options.clone()))?;
        let (mut curves, mut chunk_lengths) = (Vec::new(), Vec::new());
        while let Some(chunk) = reader.next_chunk(100)? {
            chunk_lengths.push(chunk.rows().len());
            curves.extend(chunk.rows().map(|row| Found {
                id: chunk.id_text(row.object).into_owned(),
                band: row.band.map(str::to_owned),
                time: row.curve.time().to_vec(),
                value: row.curve.value().to_vec(),
            }));
        }
        let objects = reader.objects();
        let report = reader.finish();
        assert_eq!(report.objects, objects);
        Ok(Read { curves, chunk_lengths, report })
    })
}

pub fn read(inputs: &[Input]) -> Result<Read, Error> {
    read_on(3, inputs, &ReadOptions::default())
}

pub fn file(name: &str, bytes: impl Into<Vec<u8>>) -> [Input; 1] {
    [Input::from_bytes(name, bytes.into())]
}

pub fn parquet_of(batch: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn batch(rows: &[Observation]) -> RecordBatch {
    let columns: [(&str, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.0)))),
        ("band", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)))),
        ("mjd", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.2)))),
        ("mag", Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row.3)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn csv(rows: &[Observation]) -> String {
    let lines = rows.iter().map(|(id, band, time, mag)| format!("{id},{band},{time},{mag}\n"));
    "id,band,mjd,mag\n".to_owned() + &lines.collect::<String>()
}

/// Writes files into `folder`, and finds them again.
pub fn find(folder: &Path, files: &[(&str, &[u8])]) -> Result<Catalog, Error> {
    for (name, bytes) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
    }
    Catalog::find(&[folder])
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, Error>, expected: InputFault, words: &[&str]) {
    let Err(error) = result else { panic!("it succeeded") };
    assert!(matches!(error, Error::Input { kind, .. } if kind == expected), "{error:?}");
    for word in words {
        assert!(error.to_string().contains(word), "`{word}` is not in: {error}");
    }
}
