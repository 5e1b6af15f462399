//! Folders, with the steps of rival processes interleaved by hand.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray, UInt64Array};
use arrow_schema::DataType;
use lcembed_table::{Error, Folder, FolderStatus, Origin, PartInput, Reading, Table, Writer};

use crate::support::*;

/// `names` are typed in the folder `/cwd`.
fn open_as(path: &Path, model: &str, cwd: &str, names: &[&str]) -> Result<Folder, Error> {
    let input = |name: &&str| {
        let segments: Vec<_> = cwd.split('/').chain(name.split('/')).map(str::to_owned).collect();
        let stem = segments.last().unwrap().rsplit_once('.').unwrap().0.to_owned();
        PartInput { name: (*name).to_owned(), segments, stem, pixel: None }
    };
    // A part's ids follow from its input's index, which changes as inputs arrive, so only these jobs are checked.
    let separate_files = !names.iter().all(|name| ["a.csv", "b.csv"].contains(name));
    Folder::open(path, &recipe(model), &names.iter().map(input).collect::<Vec<_>>(), separate_files)
}

fn open(path: &Path, names: &[&str]) -> Result<Folder, Error> {
    open_as(path, "m", "cwd", names)
}

fn begin(folder: &Folder, index: usize, label: Option<ArrayRef>) -> Writer {
    writer(&folder.begin(index).unwrap(), &[batch(&shape(4), 2 * index..2 * index + 2, label)])
}

fn commit(folder: &Folder, index: usize, writer: Writer) -> Result<(), Error> {
    folder.commit(
        index,
        writer,
        Reading::default(),
        Origin { stamp: "stamp".to_owned(), fingerprint: None, join_fingerprint: None },
    )
}

/// Writes the missing parts of `count`, and returns the name of each part, with a `+` if it is new.
fn complete(folder: &Folder, count: usize) -> Vec<String> {
    let part = |index| {
        let is_new = folder.finished(index).unwrap().is_none();
        if is_new {
            commit(folder, index, begin(folder, index, None)).unwrap();
        }
        format!("{}{}", if is_new { "+" } else { "" }, folder.part(index).file_name().unwrap().display())
    };
    let parts = (0..count).map(part).collect();
    folder.finish(true, None).unwrap();
    parts
}

#[test]
fn of_two_jobs_that_start_together_only_one_writes() {
    let out = tempfile::tempdir().unwrap();
    let [first, second] = ["m", "n"].map(|model| open_as(out.path(), model, "cwd", &["a.csv", "b.csv"]).unwrap());
    assert_eq!(FolderStatus::read(out.path(), false).unwrap().missing.len(), 2);
    let writers = (begin(&first, 0, None), begin(&second, 1, None));
    commit(&first, 0, writers.0).unwrap();
    assert_fails(commit(&second, 1, writers.1), "its model is m, not n");
    assert_eq!(names(out.path()), ["_lcembed.json", "a.parquet"]);
    assert_fails(Table::open(out.path()), "lacks 1 of its 2 parts");
    assert_eq!(Table::open_partial(out.path()).unwrap().rows(), 2);

    // The moment between a claim and the first part looks like this.
    let about_to_appear = begin(&first, 1, None);
    fs::remove_file(out.path().join("a.parquet")).unwrap();
    assert_fails(open_as(out.path(), "n", "cwd", &["a.csv"]), "its model is m, not n");
    drop(about_to_appear);
    assert_eq!(complete(&open_as(out.path(), "n", "cwd", &["a.csv"]).unwrap(), 1), ["+a.parquet"]);
}

#[test]
fn shards_agree_if_an_input_arrives_between_their_starts() {
    let out = tempfile::tempdir().unwrap();
    let [early, late, other] =
        [&["a.csv"][..], &["a.csv", "b.csv"], &["c.csv"]].map(|names| open(out.path(), names).unwrap());
    commit(&early, 0, begin(&early, 0, None)).unwrap();
    commit(&late, 1, begin(&late, 1, None)).unwrap();
    assert_fails(commit(&other, 0, begin(&other, 0, None)), "also included a.csv");
    assert_eq!(cells(&Table::open(out.path()).unwrap(), "id"), ["0", "1", "2", "3"]);
}

#[test]
fn the_same_shard_can_run_twice_at_once() {
    let out = tempfile::tempdir().unwrap();
    let [slow, quick] = [(); 2].map(|()| open(out.path(), &["a.csv"]).unwrap());
    let unfinished = begin(&slow, 0, None);
    complete(&quick, 1);
    commit(&slow, 0, unfinished).unwrap();
    slow.finish(true, None).unwrap();
    assert_eq!(names(out.path()), ["_lcembed.json", "a.parquet"]);
    assert_eq!(FolderStatus::read(out.path(), true).unwrap().verified, Some(1));
}

#[test]
fn parts_keep_their_names_as_inputs_arrive_and_move() {
    let out = tempfile::tempdir().unwrap();
    let run = |cwd: &str, names: &[&str]| complete(&open_as(out.path(), "m", cwd, names).unwrap(), names.len());
    assert_eq!(run("cwd", &["in/a/1.csv"]), ["+1.parquet"]);
    assert_eq!(run("cwd", &["in/a/1.csv", "in/b/1.csv"]), ["1.parquet", "+b-1.parquet"]);
    let moved = ["copy/1.csv", "copy/a/1.csv", "copy/b/1.csv"];
    assert_eq!(run("elsewhere", &moved), ["+1.csv.parquet", "1.parquet", "b-1.parquet"]);
    let expected = ["1.csv.parquet", "1.parquet", "b-1.parquet"];
    assert_eq!(run("elsewhere", &moved), expected);
    assert_fails(open(out.path(), &moved[..2]), "also included copy/b/1.csv");

    fs::remove_file(out.path().join("_lcembed.json")).unwrap();
    assert_fails(open(out.path(), &moved[..2]), "in b-1.parquet, its input is none of these");
    assert_eq!(run("elsewhere", &moved), expected);
    assert!(FolderStatus::read(out.path(), false).unwrap().complete);
}

#[test]
fn any_names_give_distinct_parts_that_can_be_written() {
    let out = tempfile::tempdir().unwrap();
    let long = |end: &str| format!("{}{end}.csv", "é".repeat(125));
    let inputs = ["a/b-c.csv", "a-b/c.csv", "A/b-c.csv", "_x.csv", &long("1"), &long("2")];
    let parts = complete(&open(out.path(), &inputs).unwrap(), 6);
    assert_eq!([&parts[0], &parts[3]], ["+a-b-c.csv.parquet", "+part_x.csv.parquet"]);
    assert_eq!(names(out.path()).len(), 7);
    assert!(complete(&open(out.path(), &inputs).unwrap(), 6).iter().all(|part| !part.starts_with('+')));
}

#[test]
fn an_input_that_never_had_a_part_can_be_removed() {
    let out = tempfile::tempdir().unwrap();
    let folder = open(out.path(), &["a.csv", "bad.csv"]).unwrap();
    commit(&folder, 0, begin(&folder, 0, None)).unwrap();
    assert!(open(out.path(), &["a.csv"]).unwrap().warnings()[0].starts_with("bad.csv is no longer an input"));
    assert!(FolderStatus::read(out.path(), false).unwrap().complete);
}

#[test]
fn status_finds_strays_and_changed_numbers() {
    let out = tempfile::tempdir().unwrap();
    let path = |name: &str| out.path().join(name);
    complete(&open(out.path(), &["a.csv", "b.csv"]).unwrap(), 2);
    fs::write(path("notes.parquet"), "").unwrap();
    let status = FolderStatus::read(out.path(), true).unwrap();
    assert_eq!(
        (status.complete, status.verified, status.other_files),
        (true, Some(2), vec!["notes.parquet".to_owned()])
    );

    fs::copy(path("a.parquet"), path("copy.parquet")).unwrap();
    let status = FolderStatus::read(out.path(), false).unwrap();
    assert_eq!((status.complete, status.strays), (false, vec!["copy.parquet".to_owned()]));
    assert_fails(open(out.path(), &["a.csv", "b.csv"]), "copy.parquet does not belong to this job");
    fs::remove_file(path("copy.parquet")).unwrap();

    let mut bytes = fs::read(path("a.parquet")).unwrap();
    let at = bytes.windows(4).position(|number| number == 1.75f32.to_le_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(path("a.parquet"), bytes).unwrap();
    assert!(FolderStatus::read(out.path(), false).unwrap().complete);
    assert!(FolderStatus::read(out.path(), true).unwrap().damaged["a.parquet"].contains("checksum"));
}

#[test]
fn a_column_gets_the_one_type_that_holds_every_part_exactly() {
    let integers = |last: i64| -> ArrayRef { Arc::new(Int64Array::from(vec![1, last])) };
    let unsigned: ArrayRef = Arc::new(UInt64Array::from(vec![3, u64::MAX]));
    let floats: ArrayRef = Arc::new(Float64Array::from(vec![Some(-1.5), None]));
    let cases: [(ArrayRef, ArrayRef, DataType, &str); 6] = [
        (integers(2), floats.clone(), DataType::Float64, "1.0,2.0,-1.5,"),
        (integers(1234567890123456789), floats.clone(), DataType::Utf8, "1,1234567890123456789,-1.5,"),
        (integers(2), unsigned.clone(), DataType::UInt64, "1,2,3,18446744073709551615"),
        (integers(-2), unsigned, DataType::Utf8, "1,-2,3,18446744073709551615"),
        (Arc::new(Int32Array::from(vec![5, 6])), integers(1 << 40), DataType::Int64, "5,6,1,1099511627776"),
        (Arc::new(StringArray::new_null(2)), floats, DataType::Float64, ",,-1.5,"),
    ];
    for (first, second, common, values) in cases {
        let out = tempfile::tempdir().unwrap();
        let folder = open(out.path(), &["a.csv", "b.csv"]).unwrap();
        commit(&folder, 0, begin(&folder, 0, Some(first))).unwrap();
        commit(&folder, 1, begin(&folder, 1, Some(second))).unwrap();
        assert_eq!(FolderStatus::read(out.path(), false).unwrap().mixed_columns, ["label"]);
        let before = Table::open(out.path()).unwrap();
        assert_eq!(cells(&before, "label").join(","), values);
        let embeddings = cells(&before, "embedding");

        folder.finish(false, None).unwrap();
        assert!(FolderStatus::read(out.path(), true).unwrap().complete);
        for part in ["a.parquet", "b.parquet"] {
            assert_eq!(Table::open(&out.path().join(part)).unwrap().schema().field(6).data_type(), &common);
        }
        let after = Table::open(out.path()).unwrap();
        assert_eq!((cells(&after, "label").join(","), cells(&after, "embedding")), (values.to_owned(), embeddings));
        assert_eq!(complete(&open(out.path(), &["a.csv", "b.csv"]).unwrap(), 2), ["a.parquet", "b.parquet"]);
    }
}

#[test]
fn a_curve_in_two_parts_is_found_whatever_the_types_of_their_ids() {
    let out = tempfile::tempdir().unwrap();
    let folder = open(out.path(), &["a.csv", "b.csv"]).unwrap();
    commit(&folder, 0, begin(&folder, 0, None)).unwrap();
    let rows = batch(&shape(4), 2..4, None);
    let ids: ArrayRef = Arc::new(StringArray::from(vec!["01", "1"]));
    let names = rows.schema_ref().fields().iter().map(|field| field.name());
    let columns = [ids].into_iter().chain(rows.columns()[1..].iter().cloned());
    let rows = RecordBatch::try_from_iter_with_nullable(names.zip(columns).map(|(name, cells)| (name, cells, true)));
    commit(&folder, 1, writer(&folder.begin(1).unwrap(), &[rows.unwrap()])).unwrap();
    let split = "object `1` in band `g` is in both a.parquet and b.parquet";
    assert_eq!(FolderStatus::read(out.path(), false).unwrap().split_curve.unwrap().to_string(), split);
    assert_fails(folder.finish(true, None), split);
}
