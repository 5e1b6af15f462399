//! Under default settings, a job neither gives a wrong result nor replaces a file that is not its own.

use std::fs;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use lcembed::testing::relative_error;
use parquet::arrow::ArrowWriter;

use crate::support::*;

fn light_curve_in_parquet() -> Vec<u8> {
    let (time, mag) = star(1, 20);
    let column = |values| -> ArrayRef { Arc::new(Float64Array::from(values)) };
    parquet_of(RecordBatch::try_from_iter([("mjd", column(time)), ("mag", column(mag))]).unwrap())
}

fn parquet_of(rows: RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_command_replaces_only_its_own_kind_of_output_unless_forced() {
    let (folder, raw) = (Folder::with(table(0..8, 20)), light_curve_in_parquet());
    folder.succeed("embed in.csv -o table.parquet");
    let cases = [
        ("embed in.csv -o a.parquet", "a.parquet"),
        ("embed in.csv -o b.npy", "b.npy"),
        ("embed in.csv -o c.npy", "c.ids.parquet"),
        ("embed in.csv -o d.parquet --profile d.json", "d.json"),
        ("similar table.parquet --all -o e.parquet", "e.parquet"),
        ("outliers table.parquet -o f.parquet", "f.parquet"),
        ("map table.parquet -o g.html", "g.html"),
    ];
    for (line, name) in cases {
        folder.write(name, &raw);
        folder.fail(line, &[name, "--force"]);
        assert!(fs::read(folder.path(name)).unwrap() == raw, "{line}");
        folder.succeed(&format!("{line} --force"));
        folder.succeed(line);
    }
    for line in
        ["embed in.csv -o e.parquet", "embed in.csv -o b.ids.parquet", "similar table.parquet --all -o a.parquet"]
    {
        folder.fail(line, &["--force"]);
    }
    folder.succeed("outliers table.parquet -o e.parquet");
    folder.write("empty.parquet", "");
    folder.succeed("embed in.csv -o empty.parquet");
    folder.write("raw.parquet", &raw);
    folder.fail("embed raw.parquet -o raw.parquet --force", &["input"]);
}

#[test]
fn damaged_numbers_fail_the_commands_that_read_them() {
    let folder = Folder::with(table(0..20, 20));
    folder.succeed("embed in.csv -o out.parquet");
    assert_says(&String::from_utf8(folder.run("status out.parquet --verify").stdout).unwrap(), &["checksums match"]);
    let mut bytes = fs::read(folder.path("out.parquet")).unwrap();
    bytes[8192..12288].fill(0);
    folder.write("out.parquet", bytes);
    for line in ["similar out.parquet --id 1", "outliers out.parquet", "map out.parquet -o map.html"] {
        folder.fail(line, &["out.parquet", "checksum"]);
        assert!(folder.run(line).stdout.is_empty());
    }
    folder.fail("status out.parquet --verify", &["damaged"]);
}

#[test]
fn every_point_counts_and_none_counts_for_hundreds() {
    let embedding = |rows: Vec<Row>| rows[0].embedding.clone().unwrap();
    let folder = Folder::with(HEADER.to_owned() + &lines("1", "g", 1, 201));
    let [default, equal, first] = ["", "--reduction non-overlapping-windows", "--reduction beginning"]
        .map(|option| embedding(folder.embed(&format!("in.csv --model astromer1 {option}")).0));
    let ratio = relative_error(&default, &first) / relative_error(&equal, &first);
    assert!((ratio - 2.0 / 201.0).abs() < 1e-4, "{ratio}");

    let quiet = HEADER.to_owned() + &lines("1", "g", 1, 5000);
    folder.write("quiet.csv", &quiet);
    folder.write("outburst.csv", quiet.replacen(",g,17", ",g,14", 1000));
    let change = |option: &str| {
        let [quiet, outburst] =
            ["quiet", "outburst"].map(|name| embedding(folder.embed(&format!("{name}.csv {option}")).0));
        relative_error(&outburst, &quiet)
    };
    assert!(change("") > 0.01 && change("--reduction end") == 0.0);
}

#[test]
fn a_folder_and_a_table_keep_the_reduction_that_they_were_made_with() {
    let folder = Folder::new();
    folder.write("in/0.csv", table(0..1, 2100));
    folder.succeed("embed in -o out --reduction end");
    folder.write("in/1.csv", table(1..2, 2100));
    folder.succeed("embed in -o out");
    assert_eq!(folder.parts("out"), folder.embed("in --reduction end").0);
    let query = format!("similar out --query in/1.csv -k 1 --weights {}", weights(BOLT).display());
    assert_says(&String::from_utf8(folder.run(&query).stdout).unwrap(), &["1\t1\t1\t0.0\n"]);
    folder.succeed("embed in/1.csv -o new.parquet");
    folder.fail("similar out --query new.parquet", &["--reduction end"]);
}

#[test]
fn a_stray_band_fails_wide_rows_and_the_summary_counts_rows() {
    for stray in [lines("39", "i", 1, 1), lines("39", "i", 1, 20)] {
        let folder = Folder::with(table(0..40, 20) + &stray);
        folder.fail("embed in.csv -o out.parquet --wide", &["--bands g,r", "of the 40 objects"]);
        assert_says(&folder.embed("in.csv --wide --bands g,r").1, &["40 rows: 40 ok"]);
        assert_says(&folder.embed("in.csv --wide --bands g,r,i").1, &["40 rows: ", "39 empty"]);
    }
}

#[test]
fn thousands_of_bands_are_refused_for_colours_and_wide_rows() {
    let curves: String = (0..2000).map(|band| lines("1", &format!("b{band}"), band, 2)).collect();
    let folder = Folder::with(HEADER.to_owned() + &curves);
    for option in ["--features", "--wide"] {
        folder.fail(&format!("embed in.csv -o out.parquet {option}"), &["256", "--bands"]);
    }
}

fn with_periods(periods: [&str; 2]) -> Folder {
    let curve = |id: usize| lines(&id.to_string(), "g", id, 30).replace('\n', &format!(",{}\n", periods[id]));
    Folder::with(HEADER.replace('\n', ",period\n") + &curve(0) + &curve(1))
}

#[test]
fn a_placeholder_period_gives_a_status() {
    let folder = with_periods(["0.5", "99999"]);
    for model in ["astromer1", BOLT] {
        let (rows, _) = folder.embed(&format!("in.csv --model {model} --period period --view phase"));
        assert_eq!(outline(&rows), ["0 g ok 30 0", "1 g no_period 30 0"]);
    }
}

#[test]
fn a_kept_column_can_be_renamed() {
    let folder = with_periods(["0.5", "0.25"]);
    folder.fail("embed in.csv -o out.parquet --period auto --keep period", &["--keep period=listed_period"]);
    folder.write("labels.csv", "id,status\n0,7.5\n1,8.5\n");
    folder.embed("in.csv --period auto --join labels.csv --keep period=listed_period,status=grade");
    let rows = folder.read("out.parquet");
    let values = |name: &str| rows[name].as_primitive::<Float64Type>().values().to_vec();
    assert_eq!([values("listed_period"), values("grade")], [[0.5, 0.25], [7.5, 8.5]]);
    folder.fail("embed in.csv -o out.parquet --keep period=", &["--keep", "COLUMN=NAME"]);
}

#[test]
fn a_join_decodes_only_the_columns_in_use() {
    let column = |values: Vec<f64>| -> ArrayRef { Arc::new(Float64Array::from(values)) };
    let columns = [("unused", vec![1.5, 2.5]), ("id", vec![0.0, 1.0]), ("z", vec![0.25, 0.5])];
    let mut bytes =
        parquet_of(RecordBatch::try_from_iter(columns.map(|(name, values)| (name, column(values)))).unwrap());
    // The first column's pages follow the four bytes that start the file.
    bytes[4..24].fill(0xff);
    let folder = Folder::with(table(0..2, 20));
    folder.write("labels.parquet", bytes);
    folder.fail("embed in.csv -o out.parquet --join labels.parquet --keep unused", &["labels.parquet"]);
    folder.embed("in.csv --join labels.parquet --keep z");
    assert_eq!(folder.read("out.parquet")["z"].as_primitive::<Float64Type>().values()[..], [0.25, 0.25, 0.5, 0.5]);
}
