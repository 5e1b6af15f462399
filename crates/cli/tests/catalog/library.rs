//! The job as other programs call it, and the readers on damaged bytes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, Float64Array, RecordBatch, RecordBatchIterator, StringArray};
use lcembed_catalog::{Catalog, Error, Input, ReadOptions, Reader};
use lcembed_pipeline::{Job, JobSpec, Output};

use crate::support::*;

fn job() -> Job {
    let mut spec = JobSpec::default();
    spec.model.weights = Some(weights(BOLT));
    Job::new(spec)
}

fn batch(id: &str, seed: usize, points: std::ops::Range<usize>) -> RecordBatch {
    let (time, mag) = star(seed, points.end);
    let numbers = |values: Vec<f64>| Arc::new(Float64Array::from(values[points.clone()].to_vec())) as ArrayRef;
    let text = |text: &str| Arc::new(StringArray::from(vec![text; points.len()])) as ArrayRef;
    RecordBatch::try_from_iter([("id", text(id)), ("band", text("g")), ("mjd", numbers(time)), ("mag", numbers(mag))])
        .unwrap()
}

#[test]
fn record_batches_go_in_and_come_out() {
    let batches = [batch("a", 1, 0..5), batch("b", 2, 0..7), batch("a", 1, 5..9)];
    let schema = batches[0].schema();
    let catalog = Catalog::from(Input::from_batches("table", RecordBatchIterator::new(batches.map(Ok), schema)));
    let seen = Mutex::new(Vec::new());
    let summary =
        job().run(&catalog, &Output::Memory, &|now| seen.lock().unwrap().push((now.fraction, now.curves))).unwrap();
    let expected = Folder::with([HEADER, &lines("a", "g", 1, 9), &lines("b", "g", 2, 7)].concat()).embed("in.csv").0;
    assert_eq!(summary.batches.iter().flat_map(rows_of).collect::<Vec<_>>(), expected);
    assert_eq!(*seen.lock().unwrap(), [(1.0, 2)]);
}

#[test]
fn a_table_in_memory_takes_a_loaded_model_and_the_commands_options() {
    let mut spec = JobSpec::default();
    spec.output.wide = true;
    let job = Job::new(spec).with_embedder(embedder(BOLT).build().unwrap());
    let batches = vec![batch("a", 1, 0..5), batch("a", 1, 5..9)];
    let catalog = Catalog::from(Input::from_table("table", batches[0].schema(), batches));
    let summary = job.run(&catalog, &Output::Memory, &|_| {}).unwrap();
    let expected = Folder::with([HEADER, &lines("a", "g", 1, 9)].concat()).embed("in.csv").0;
    assert_eq!(rows_of(&summary.batches[0]), expected);
}

#[test]
fn the_cancel_flag_stops_a_job() {
    let (folder, cancel) = (Folder::new(), Arc::new(AtomicBool::new(false)));
    let job = job().cancelled_by(cancel.clone());
    let catalog = Catalog::from(Input::from_bytes("in.csv", table(0..3000, 3).into()));
    let stopped =
        job.run(&catalog, &Output::File(folder.path("out.parquet")), &|_| cancel.store(true, Ordering::Relaxed));
    assert!(matches!(stopped, Err(lcembed_pipeline::Error::Catalog(Error::Cancelled))));
    assert!(folder.names("").is_empty());
}

fn fits() -> Vec<u8> {
    let block = |cards: &[(&str, &str)]| {
        let cards: String = cards.iter().map(|(key, value)| format!("{key:8}= {value:70}")).collect();
        format!("{:2880}", cards + "END").into_bytes()
    };
    let table = [
        ("XTENSION", "'BINTABLE'"),
        ("BITPIX", "8"),
        ("NAXIS", "2"),
        ("NAXIS1", "12"),
        ("NAXIS2", "1"),
        ("PCOUNT", "2"),
        ("GCOUNT", "1"),
        ("TFIELDS", "2"),
        ("TTYPE1", "'mjd'"),
        ("TFORM1", "'2I'"),
        ("TTYPE2", "'mag'"),
        ("TFORM2", "'PB'"),
    ];
    let data = [0, 1, 0, 2, 0, 0, 0, 2, 0, 0, 0, 0, 17, 18];
    [block(&[("SIMPLE", "T"), ("BITPIX", "8"), ("NAXIS", "0")]), block(&table), data.to_vec()].concat()
}

/// A quick, seeded stand-in for the fuzzers in `crates/catalog/fuzz`.
#[test]
fn damaged_files_never_panic() {
    let mut parquet = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch("a", 1, 0..1).schema(), None).unwrap();
    parquet.write(&batch("a", 1, 0..9)).unwrap();
    let ecsv = "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: t, unit: h, subtype: 'float64[null]'}\nid t mag\n\"a b\" [1,2] \"[17, NaN]\"\n";
    let samples = [table(0..2, 3).into_bytes(), ecsv.into(), fits(), parquet.into_inner().unwrap()];
    let options = Arc::new(ReadOptions::default());
    let read = |bytes: Vec<u8>| Reader::inspect(&[Input::from_bytes("sample", bytes)], &options);
    let mut state = 1u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    for sample in samples {
        assert!(read(sample.clone()).unwrap().kept() > 0);
        let filled: Vec<_> = (0..sample.len()).filter(|&at| sample[at] != b' ').collect();
        let mut refused = 0;
        for _ in 0..1500 {
            let mut bytes = sample.clone();
            for _ in 0..=below(3) {
                let telling = b"\0\n\",;[]# -.9e\xff";
                bytes[filled[below(filled.len())]] =
                    if below(2) == 0 { telling[below(telling.len())] } else { below(256) as u8 };
            }
            bytes.truncate(if below(8) == 0 { below(bytes.len()) } else { bytes.len() });
            refused += usize::from(read(bytes).is_err());
        }
        assert!(refused > 100);
    }
}
