//! The job as other programs call it, and the readers on damaged bytes.

use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, Float64Array, RecordBatch, RecordBatchIterator, StringArray};
use lcembed_catalog::{Input, ReadOptions, Reader};
use lcembed_pipeline::{Catalog, Control, ErrorKind, Job, Options, Output, Query, SimilarOptions, Table, describe};

use crate::support::*;

fn job() -> Job {
    Job::new(Options::default().set_path("weights", weights(BOLT))).unwrap()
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
    let catalog = Catalog::from_stream("table", RecordBatchIterator::new(batches.map(Ok), schema));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let heard = seen.clone();
    let control = Control::default().on_progress(move |now| heard.lock().unwrap().push((now.fraction, now.count)));
    let summary = job().controlled_by(control).run(&catalog, &Output::Memory).unwrap();
    let expected = Folder::with([HEADER, &lines("a", "g", 1, 9), &lines("b", "g", 2, 7)].concat()).embed("in.csv").0;
    assert_eq!(summary.batches.iter().flat_map(rows_of).collect::<Vec<_>>(), expected);
    assert_eq!(*seen.lock().unwrap(), [(1.0, 2)]);
}

#[test]
fn a_table_in_memory_takes_a_loaded_model_and_the_commands_options() {
    let job = Job::new(Options::default().set("wide", true)).unwrap().with_embedder(embedder(BOLT).build().unwrap());
    let batches = vec![batch("a", 1, 0..5), batch("a", 1, 5..9)];
    let catalog = Catalog::from_batches("table", batches[0].schema(), batches);
    let summary = job.run(&catalog, &Output::Memory).unwrap();
    let expected = Folder::with([HEADER, &lines("a", "g", 1, 9)].concat()).embed("in.csv").0;
    assert_eq!(rows_of(&summary.batches[0]), expected);
}

#[test]
fn the_cancel_flag_stops_a_job() {
    let (folder, control) = (Folder::with(table(0..3000, 3)), Control::default());
    let job = job().controlled_by(control.clone().on_progress(move |_| control.cancel()));
    let stopped = job.run(&Catalog::new([folder.path("in.csv")]), &Output::File(folder.path("out.parquet")));
    assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(folder.names(""), ["in.csv"]);
}

#[test]
fn a_search_gives_what_the_command_prints() {
    let folder = Folder::with(table(0..6, 12));
    let (curves, path) = (Catalog::new([folder.path("in.csv")]), folder.path("out.parquet"));
    job().run(&curves, &Output::from_path(&path).unwrap()).unwrap();
    let (stars, two) = (Table::open(&path).unwrap(), SimilarOptions { k: 2, ..SimilarOptions::default() });
    let printed = |line: &str| String::from_utf8(folder.run(line).stdout).unwrap();
    let near = stars.similar(Query::id(3), two.clone()).collect().unwrap().to_string();
    assert_eq!((near.lines().count(), near), (3, printed("similar out.parquet --id 3 -k 2")));
    assert_eq!(stars.outliers(Default::default()).collect().unwrap().to_string(), printed("outliers out.parquet"));
    let again = stars.similar(Query::Curves(curves, Box::new(job())), two).collect().unwrap();
    assert_says(&again.to_string(), &["\n3\t3\t1\t0.0\n"]);
    assert_eq!(stars.batches().unwrap().flat_map(|batch| rows_of(&batch.unwrap())).count(), 12);
}

#[test]
fn errors_have_a_kind_and_name_options_as_keywords() {
    let folder = Folder::with(table(0..2, 12));
    folder.write("bad.csv", "a,b\n1,2\n");
    let run = |job: Job, inputs: &[&str]| {
        let inputs = Catalog::new(inputs.iter().map(|name| folder.path(name)));
        job.run(&inputs, &Output::Folder(folder.path("out"))).unwrap_err()
    };
    let failed = run(job(), &["in.csv", "bad.csv"]);
    assert_eq!((failed.kind(), failed.summary().unwrap().parts_written), (ErrorKind::Incomplete, 1));
    assert_says(&failed.to_string(), &["bad.csv", "`mag` or `flux`", "1 part could not be written"]);
    let other = Job::new(Options::default().set_path("weights", weights(BOLT)).set("dtype", "float16")).unwrap();
    assert_eq!(run(other, &["in.csv", "bad.csv"]).kind(), ErrorKind::OtherRecipe);

    assert_eq!(Table::open(folder.path("out")).err().unwrap().kind(), ErrorKind::Table);
    let absent = Table::open(folder.path("absent.parquet")).err().unwrap();
    assert_eq!(absent.kind(), ErrorKind::Io(std::io::ErrorKind::NotFound));
    let summary = job().run(&Catalog::new([folder.path("in.csv")]), &Output::Memory).unwrap();
    let stars = Table::from_batches("stars", summary.batches[0].schema(), summary.batches);
    assert_eq!(stars.similar(Query::id(9), Default::default()).collect().unwrap_err().kind(), ErrorKind::NoObject);
}

#[test]
fn one_object_is_described_as_a_job_describes_it() {
    let folder = Folder::with(include_str!("../../../../examples/curves.csv"));
    folder.embed("in.csv --features --wide");
    let (table, options, mut described) = (folder.read("out.parquet"), Options::default(), Vec::new());
    let curves = Catalog::new([folder.path("in.csv")]);
    curves
        .for_each_object(&options, &Control::default(), |_, bands| {
            described.push(describe(bands, None, &options).unwrap())
        })
        .unwrap();
    assert!(described.len() == table.num_rows() && described[0].get("period").is_some());
    for (row, description) in described.iter().enumerate() {
        for (name, value) in description.iter() {
            let column = table[name].as_any().downcast_ref::<Float64Array>().unwrap();
            assert_eq!(column.iter().nth(row).unwrap(), value, "{name}");
        }
    }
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
