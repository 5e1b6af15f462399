//! What is written is read back, in every form.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, Int64Array, LargeListArray, RecordBatch, StringArray};
use arrow_schema::DataType;
use lcembed_common::atomic::{PendingFile, remove_abandoned_files};
use lcembed_curves::Status;
use lcembed_table::{Columns, Dtype, Error, Form, Rows, Shape, Table, Vectors, Writer, write_table};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::*;

fn whole(table: &Table) -> RecordBatch {
    assert_eq!(table.groups(), 1);
    table.read_group(0, None).unwrap()
}

/// With the defaults of the `parquet` crate, as another program would.
fn save(path: &Path, batch: &RecordBatch) {
    save_with(path, batch, None);
}

fn save_with(path: &Path, batch: &RecordBatch, properties: Option<WriterProperties>) {
    let mut writer = ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), properties).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

#[test]
fn every_shape_comes_back_as_it_was_written() {
    let folder = tempfile::tempdir().unwrap();
    let bands = Some(vec!["g".to_owned(), "r".to_owned()]);
    let mut shapes = vec![shape(1), shape(3), shape(8), shape(300)];
    shapes.extend([Shape { wide_bands: bands, ..shape(20) }, Shape { is_sequence: true, ..shape(20) }]);
    for (shape, dtype) in shapes.iter().flat_map(|shape| [(shape, Dtype::Float32), (shape, Dtype::Float16)]) {
        let (shape, mut recipe) = (Shape { dtype, ..shape.clone() }, recipe("m"));
        recipe.options.wide = shape.wide_bands.is_some();
        let all = batch(&shape, 0..40, Some(Arc::new(Float64Array::from_iter_values((0..40).map(f64::from)))));
        let pieces = [all.slice(0, 3), all.slice(3, 1), all.slice(4, 0), all.slice(4, 36)];
        for (written, opened) in [("t.parquet", "t.parquet"), ("t.npy", "t.npy"), ("t.npy", "t.ids.parquet")] {
            let path = folder.path().join(written);
            if shape.is_sequence && written == "t.npy" {
                assert!(matches!(Writer::create(Some(&path), all.schema()), Err(Error::SequenceInNpy)));
                continue;
            }
            writer(&path, &pieces).finish(&recipe).unwrap();
            assert!(Table::is_at(&folder.path().join(opened)));
            let table = Table::open(&folder.path().join(opened)).unwrap();
            assert_eq!((table.shape(), table.recipe(), table.rows()), (&shape, &recipe, 40));
            assert_eq!(whole(&table).columns(), all.columns(), "{shape:?} in {opened}");
            assert_eq!(Vectors::of(&whole(&table)).is_err(), shape.is_sequence);
        }
        let plain = ParquetRecordBatchReaderBuilder::try_new(File::open(folder.path().join("t.parquet")).unwrap());
        let plain = plain.unwrap().build().unwrap().next().unwrap().unwrap();
        assert!(matches!(plain["embedding"].data_type(), DataType::List(_)));
        for (found, written) in plain.columns().iter().zip(all.columns()) {
            assert_eq!(&arrow_cast::cast(found, written.data_type()).unwrap(), written);
        }
    }
}

#[test]
fn a_large_table_comes_in_bounded_groups() {
    let folder = tempfile::tempdir().unwrap();
    let (shape, rows) = (shape(4096), 2600);
    let pieces: Vec<_> = (0..rows / 200).map(|piece| batch(&shape, piece * 200..(piece + 1) * 200, None)).collect();
    for name in ["t.parquet", "t.npy"] {
        writer(&folder.path().join(name), &pieces).finish(&recipe("m")).unwrap();
        let table = Table::open(&folder.path().join(name)).unwrap();
        assert!(table.groups() > 1 && table.rows() == rows as u64);
        for group in (0..table.groups()).rev() {
            let batch = table.read_group(group, Some(&["embedding", "id"])).unwrap();
            let vectors = Vectors::of(&batch).unwrap();
            assert!(vectors.values.len() * 4 <= 32 << 20 && batch.schema().field(1).name() == "id");
            for (at, row) in table.group_rows(group).enumerate() {
                assert_eq!(vectors.row(at), numbers(row as usize, 4096).as_deref());
                assert_eq!(vectors.values[at * 4096].is_nan(), vectors.row(at).is_none());
            }
        }
        assert_eq!(cells(&table, "id"), Vec::from_iter((0..rows).map(|row| row.to_string())));
    }
}

#[test]
fn picked_rows_are_read_alone() {
    let folder = tempfile::tempdir().unwrap();
    let is_picked = |row: u64| row % 7 == 1;
    for (name, dtype) in [("t.parquet", Dtype::Float32), ("half.parquet", Dtype::Float16), ("t.npy", Dtype::Float32)] {
        let path = folder.path().join(name);
        writer(&path, &[batch(&Shape { dtype, ..shape(4096) }, 0..2600, None)]).finish(&recipe("m")).unwrap();
        let table = Table::open(&path).unwrap();
        let batches = table.picked_batches((0..table.groups()).collect(), &["embedding"], is_picked).unwrap();
        for (group, batch) in batches.enumerate() {
            let vectors = Vectors::of(&batch.unwrap()).unwrap();
            for (at, row) in table.group_rows(group).enumerate() {
                let expected =
                    numbers(row as usize, 4096).map(|all| if is_picked(row) { all } else { vec![0.0; 4096] });
                assert_eq!(vectors.row(at), expected.as_deref(), "row {row} of {name}");
            }
        }
    }
}

#[test]
fn a_table_in_memory_can_be_saved_and_described() {
    let folder = tempfile::tempdir().unwrap();
    let rows = batch(&shape(4), 0..10, None);
    let mut writer = Writer::create(None, rows.schema()).unwrap();
    writer.write(&rows).unwrap();
    write_table(&folder.path().join("t.npy"), &writer.finish(&recipe("m\u{1b}")).unwrap()).unwrap();
    let description = Table::open(&folder.path().join("t.npy")).unwrap().describe().unwrap();
    assert_eq!((description.form, description.statuses["ok"], description.bands["g"]), (Form::Npy, 8, 10));
    let text = description.to_string();
    assert!(text.contains("2 empty, 8 ok") && text.contains("4 float32") && !text.contains('\u{1b}'), "{text}");

    let empty = Writer::create(None, rows.schema()).unwrap().finish(&recipe("m")).unwrap();
    write_table(&folder.path().join("none.parquet"), &empty).unwrap();
    assert_eq!(Table::open(&folder.path().join("none.parquet")).unwrap().describe().unwrap().rows, 0);
}

#[test]
fn a_copy_that_lost_its_metadata_is_read_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy.parquet");
    let copy = |lists: [Option<Vec<f64>>; 3]| {
        let lists = lists.map(|list| list.map(|list| list.into_iter().map(Some)));
        let embedding: ArrayRef = Arc::new(LargeListArray::from_iter_primitive::<Float64Type, _, _>(lists));
        let id: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));
        save(&path, &RecordBatch::try_from_iter([("id", id), ("embedding", embedding)]).unwrap());
    };
    copy([None, Some(vec![1.0, 2.0]), Some(vec![3.0, 4.0])]);
    assert!(!Table::is_at(&path));
    assert_fails(Table::open(&path), "metadata were dropped");
    let vectors = Vectors::of(&whole(&Table::open_any(&path).unwrap())).unwrap();
    assert_eq!([vectors.row(0), vectors.row(2)], [None, Some(&[3.0, 4.0][..])]);
    copy([None, Some(vec![1.0, 2.0]), Some(vec![3.0])]);
    assert_fails(Table::open_any(&path).unwrap().read_group(0, None), "copy.parquet");
}

#[test]
fn a_copy_in_other_encodings_gives_the_same_rows() {
    let folder = tempfile::tempdir().unwrap();
    let (ours, copy) = (folder.path().join("t.parquet"), folder.path().join("copy.parquet"));
    writer(&ours, &[batch(&shape(16), 0..30, None)]).finish(&recipe("m")).unwrap();
    let rows = whole(&Table::open(&ours).unwrap());
    save(&copy, &rows);
    assert_eq!(whole(&Table::open(&copy).unwrap()).columns(), rows.columns());
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let plain = WriterProperties::builder().set_dictionary_enabled(false).set_encoding(Encoding::PLAIN);
        let properties = plain.set_writer_version(version).set_compression(Compression::SNAPPY).build();
        save_with(&copy, &rows, Some(properties));
        let table = Table::open(&copy).unwrap();
        assert_eq!(whole(&table).columns(), rows.columns());
        let picked = table.picked_batches(vec![0], &["embedding"], |_| true).unwrap().next().unwrap().unwrap();
        assert_eq!(picked.column(0), &rows["embedding"]);
    }
}

#[test]
fn one_large_row_group_is_read_in_slices() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rows) = (folder.path().join("copy.parquet"), batch(&shape(4096), 0..4500, None));
    save(&path, &rows);
    let table = Table::open_any(&path).unwrap();
    assert_eq!(table.groups(), 3);
    for (group, in_turn) in table.batches(None).unwrap().enumerate() {
        let range = table.group_rows(group);
        let expected = rows.slice(range.start as usize, (range.end - range.start) as usize);
        assert_eq!(in_turn.unwrap().columns(), expected.columns());
        assert_eq!(table.read_group(group, None).unwrap().columns(), expected.columns());
    }
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    for name in ["t.parquet", "t.npy"] {
        writer(&path(name), &[batch(&shape(8), 0..10, None)]).finish(&recipe("m")).unwrap();
        let bytes = fs::read(path(name)).unwrap();
        fs::write(path(name), &bytes[..bytes.len() - 4]).unwrap();
        assert_fails(Table::open(&path(name)), &format!("{name}: it is damaged"));
    }
    writer(&path("other.npy"), &[batch(&shape(8), 0..11, None)]).finish(&recipe("m")).unwrap();
    fs::copy(path("other.npy"), path("t.npy")).unwrap();
    assert_fails(Table::open(&path("t.npy")), "11 rows, and its table of ids has 10");
    assert_fails(
        Table::open(&path("other.npy")).unwrap().read_group(0, Some(&["ra"])),
        "no column `ra`; it has id, band",
    );

    writer(&path("t.parquet"), &[batch(&shape(8), 0..10, None)]).finish(&recipe("m")).unwrap();
    let bytes = fs::read(path("t.parquet")).unwrap();
    for at in (0..bytes.len()).step_by(3) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0xff;
        fs::write(path("t.parquet"), damaged).unwrap();
        // Parquet cannot tell of every change, but none may panic or give other than ten rows.
        if let Ok(batch) = Table::open(&path("t.parquet")).and_then(|table| table.batches(None)?.next().transpose()) {
            assert!(batch.is_none_or(|batch| batch.num_rows() == 10), "byte {at}");
        }
    }
}

/// A footer of groups within groups, in Thrift's compact protocol: each has this name and one child.
fn deeply_nested(name: &str) -> tempfile::NamedTempFile {
    let named = [&[0x48, name.len() as u8], name.as_bytes()].concat();
    let groups = [&named[..], &[0x15, 2, 0]].concat().repeat(99_999);
    let footer = [&[0x15, 2, 0x19, 0xfc, 0xa0, 0x8d, 0x06], &groups[..], &named, &[0, 0]].concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()).unwrap();
    file
}

#[test]
fn a_foreign_file_is_no_table() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mags: ArrayRef = Arc::new(Float64Array::from(vec![17.0]));
    save(file.path(), &RecordBatch::try_from_iter([("mag_of_embedding", mags)]).unwrap());
    assert!(!Table::is_at(file.path()) && !Table::is_at(deeply_nested("a").path()));
    assert!(matches!(Table::open_any(file.path()), Err(Error::NotATable { .. })));
}

#[test]
fn embeddings_nested_too_deeply_are_refused() {
    assert_fails(Table::open_any(deeply_nested("embedding").path()), "99999 levels deep, and the limit is 64");
}

#[test]
fn float16_overflow_is_a_status() {
    let columns = Columns::new(Shape { dtype: Dtype::Float16, ..shape(1) }, DataType::Int64, &[], &[]).unwrap();
    let mut curves = [embedded(Some(&[65504.0])), embedded(Some(&[70000.0]))];
    let text = || Arc::new(StringArray::from(vec!["1", "2"]));
    let batch = columns.batch(Rows { id: text(), band: text(), extra: vec![], kept: vec![], curves: &mut curves });
    assert_eq!(curves.map(|curve| curve.status), [Status::Ok, Status::NonFiniteOutput]);
    assert_eq!(batch.unwrap()["embedding"].null_count(), 1);
}

#[test]
fn a_kept_column_cannot_have_one_of_our_names() {
    let column = |name: &str| [(name.to_owned(), DataType::Float64)];
    let columns = |kept| Columns::new(shape(1), DataType::Int64, &column("period"), &column(kept));
    assert_fails(columns("period"), "`period`, which ‹period› or ‹features› adds, so the input's `period`");
    assert_fails(columns("status"), "the input's `status`");
    let schema = columns("Period").unwrap().schema();
    assert_eq!([schema.field(6).name(), schema.field(7).name()], ["period", "Period"]);
}

#[test]
fn a_pending_file_survives_being_taken_for_abandoned() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["short".to_owned(), "é".repeat(127)] {
        let path = folder.path().join(&name);
        let mut slow = PendingFile::holding(&path, b"one ").unwrap();
        PendingFile::holding(&path, b"other").unwrap().commit().unwrap();
        remove_abandoned_files([&path]);
        assert_eq!(names(folder.path()), [name]);
        slow.write_all(b"two").unwrap();
        slow.commit().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"one two");
        fs::remove_file(path).unwrap();
    }
    assert_fails(PendingFile::create(&folder.path().join("x".repeat(256))), "too long");
}
