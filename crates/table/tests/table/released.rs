//! Every form that ea4e891 wrote opens whole.

use std::fs::File;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use lcembed_table::{Dtype, FolderStatus, Form, Table, Vectors};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::*;

fn recorded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released/ea4e891/outputs").join(name)
}

/// By the `parquet` crate alone.
fn plainly(path: &Path) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    reader.build().unwrap().next().unwrap().unwrap()
}

#[test]
fn files_and_folders_give_their_rows_and_options() {
    let files = ["plain", "float16", "sequence", "wide", "preset", "seeded"].map(|name| format!("{name}.parquet"));
    for name in files.iter().map(String::as_str).chain(["finished", "hats"]) {
        let table = Table::open(&recorded(name)).unwrap();
        assert!(table.rows() > 0 && table.groups() == table.files().len(), "{name}");
        for (batch, file) in table.batches(None).unwrap().zip(table.files()) {
            assert_eq!(batch.unwrap().columns(), plainly(file).columns(), "{name}");
        }
        let footer = ParquetRecordBatchReaderBuilder::try_new(File::open(&table.files()[0]).unwrap()).unwrap();
        let options: Value = serde_json::from_str(&footer.schema().metadata()["lcembed.options"]).unwrap();
        assert!(table.recipe().predates_presets() && table.recipe().options.unknown.is_empty());
        assert_eq!(json!(table.recipe().options), options, "{name}");
        assert_eq!(table.describe().unwrap().statuses.values().sum::<u64>(), table.rows());
    }
    let shape = |name| Table::open(&recorded(name)).unwrap().shape().clone();
    assert_eq!(shape("float16.parquet").dtype, Dtype::Float16);
    assert!(shape("sequence.parquet").is_sequence);
    assert_eq!(shape("wide.parquet").wide_bands.unwrap().len(), 2);
    assert!(Table::open(&recorded("hats")).unwrap().files()[0].ends_with("Npix=4.parquet"));
}

#[test]
fn a_npy_pair_is_one_table() {
    let table = Table::open(&recorded("pair.npy")).unwrap();
    assert_eq!(table.describe().unwrap().form, Form::Npy);
    let numbers = npyz::NpyFile::new(File::open(recorded("pair.npy")).unwrap()).unwrap().into_vec::<f32>().unwrap();
    let vectors = Vectors::of(&table.read_group(0, None).unwrap()).unwrap();
    assert!(vectors.values.iter().map(|value| value.to_bits()).eq(numbers.iter().map(|value| value.to_bits())));
    assert_eq!(&table.read_group(0, None).unwrap()["id"], &plainly(&recorded("pair.ids.parquet"))["id"]);
}

#[test]
fn parts_without_checksums_are_decoded() {
    let status = FolderStatus::read(&recorded("finished"), true).unwrap();
    assert_eq!((status.complete, status.finished, status.verified), (true, 4, Some(0)));
    assert_fails(Table::open(&recorded("unfinished")), "lacks 2 of its 4 parts");
}
