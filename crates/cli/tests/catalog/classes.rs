//! `train` and `classify`, on simulated stars with seeded weights. `lcembed-classifier` tests the learning.

use std::f64::consts::TAU;
use std::fs;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;

use crate::support::*;

const LABELLED: &str = "id,mjd,band,mag,magerr,kind\n";

/// From 0 to 1, and the same for the same numbers.
fn noise(id: usize, draw: usize) -> f64 {
    ((id * 7919 + draw * 104_729) as f64).sin().mul_add(43_758.545, 50_000.0).fract()
}

fn kind_of(id: usize) -> &'static str {
    ["fast", "slow"][id % 2]
}

fn curve(id: usize, kind: &str, brightness: impl Fn(f64) -> f64) -> String {
    let line = |point: usize| {
        let time = point as f64 + 0.8 * noise(id, point);
        let mag = 17.0 + noise(id, 1000) - brightness(time) + 0.03 * (noise(id, 500 + point) - 0.5);
        format!("{id},{},{},{mag},0.01,{kind}\n", 59_000.0 + time, ["g", "r"][point % 2])
    };
    (0..60).map(line).collect()
}

/// Pulsating stars of two kinds, which differ in period and amplitude.
fn stars(ids: Range<usize>) -> String {
    let star = |id: usize| {
        let (period, amplitude) = [(0.55, 0.4), (5.3, 0.2)][id % 2];
        let (period, amplitude) = (period * (1.0 + 0.1 * noise(id, 2000)), amplitude * (1.0 + 0.3 * noise(id, 3000)));
        curve(id, kind_of(id), |time| {
            amplitude * ((TAU * time / period).sin() + 0.3 * (2.0 * TAU * time / period).sin())
        })
    };
    LABELLED.to_owned() + &ids.map(star).collect::<String>()
}

fn nova(id: usize) -> String {
    curve(id, "nova", |time| 5.0 * (-(time - 20.0) / 9.0).exp() / (1.0 + (-(time - 20.0) / 0.7).exp()))
}

fn trained() -> Folder {
    let folder = Folder::with(stars(0..60));
    folder.succeed("embed in.csv --features --view phase --keep kind -o table.parquet");
    let output = folder.run("train table.parquet --label kind -o model.onnx");
    assert_says(
        &String::from_utf8(output.stdout).unwrap(),
        &["60 objects of 2 classes: 1.000", "without the network: 1.000", "1 fast 30  0"],
    );
    folder
}

fn classify(inputs: &str) -> String {
    format!("classify model.onnx {inputs} --weights {}", weights(BOLT).display().to_string().replace(' ', "~"))
}

fn cells(batch: &RecordBatch, columns: &[&str]) -> Vec<Vec<String>> {
    let row = |row| columns.iter().map(|&name| array_value_to_string(&batch[name], row).unwrap()).collect();
    (0..batch.num_rows()).map(row).collect()
}

const ANSWER: [&str; 6] = ["id", "status", "predicted_class", "probability", "probability_fast", "probability_slow"];

fn answers_in(folder: &Folder, parts: &str) -> Vec<Vec<String>> {
    let names = folder.names(parts).into_iter().filter(|name| name.ends_with(".parquet"));
    names.flat_map(|name| cells(&folder.read(&format!("{parts}/{name}")), &ANSWER)).collect()
}

#[test]
fn curves_tables_and_folders_get_the_same_classes() {
    let folder = trained();
    folder.write("new/a.csv", stars(100..110));
    folder.write("new/b.csv", stars(110..120) + &nova(200));
    let said = folder.succeed(&classify("new --keep kind -o classes.parquet"));
    assert_says(&said, &["objects with a class: ", "with no class: ", " unknown"]);
    let classes = folder.read("classes.parquet");
    let (rows, expected) = (cells(&classes, &["status", "predicted_class", "kind"]), cells(&classes, &ANSWER));
    assert_eq!(rows[20], ["unknown", "", "nova"]);
    let is_right = |row: &&Vec<String>| row[0] == "ok" && row[1] == row[2];
    assert!(rows.iter().filter(is_right).count() >= 18 && rows.iter().all(|row| is_right(&row) || row[1].is_empty()));

    folder.succeed("embed new --features --view phase -o embedded/");
    folder.succeed("classify model.onnx embedded -o of-table.parquet");
    assert_eq!(cells(&folder.read("of-table.parquet"), &ANSWER), expected);
    for (line, parts) in [(classify("new"), "of-curves"), ("classify model.onnx embedded".to_owned(), "of-parts")] {
        folder.succeed(&format!("{line} -o {parts}/ --shard 1/2"));
        assert_eq!(answers_in(&folder, parts), expected[10..]);
        assert_says(&folder.succeed(&format!("{line} -o {parts}/")), &["1 part (1 already finished)"]);
        assert_eq!(answers_in(&folder, parts), expected);
        folder.succeed(&format!("status {parts} --verify"));
    }

    folder.fail("outliers classes.parquet", &["classes.parquet holds classes"]);
    folder.fail("outliers of-parts", &["of-parts holds classes"]);
    folder.succeed("train table.parquet --label kind --seed 1 -o model.onnx");
    folder.fail(&classify("new -o of-curves/"), &["classifier"]);
    folder.fail("embed new -o of-curves/", &["classifier"]);
}

#[test]
fn mistakes_are_named_and_replace_nothing() {
    let folder = trained();
    folder.write("flux.csv", stars(0..2).replace("mag,magerr", "flux,flux_err"));
    folder.succeed("embed in.csv --features -o plain.parquet");
    let model = fs::read(folder.path("model.onnx")).unwrap();
    folder.write("cut.onnx", &model[..model.len() / 2]);
    let (names, table) = (folder.names("."), fs::read(folder.path("table.parquet")).unwrap());
    folder.fail("train table.parquet --label class -o other.onnx", &["no column `class`", "--keep"]);
    folder.fail("train table.parquet --label kind -o in.csv", &["in.csv", "a classifier", "--force"]);
    folder.fail("train table.parquet --label kind -o table.parquet --force", &["choose another output"]);
    folder.fail("classify in.csv table.parquet -o out.parquet", &["in.csv is not a classifier"]);
    folder.fail("classify cut.onnx table.parquet -o out.parquet", &["cut.onnx is damaged"]);
    folder.fail("classify model.onnx plain.parquet -o out.parquet", &["training table", "`view`"]);
    folder.fail("classify model.onnx table.parquet --mag m -o out.parquet", &["--mag", "embedded already"]);
    folder.fail("classify model.onnx table.parquet --keep ra -o out.parquet", &["no column `ra`"]);
    folder.fail("classify model.onnx table.parquet -o out.npy", &[".parquet"]);
    folder.fail("classify model.onnx table.parquet -o plain.parquet", &["plain.parquet", "--force"]);
    folder.fail(&classify("in.csv -o table.parquet"), &["table.parquet", "--force"]);
    folder.fail(&classify("flux.csv -o out.parquet"), &["made from flux, not magnitudes"]);
    assert!(folder.names(".") == names && fs::read(folder.path("table.parquet")).unwrap() == table);
}

#[test]
fn a_table_of_features_alone_is_explored_and_learnt_from() {
    let folder = Folder::with(stars(0..40));
    folder.succeed("embed in.csv --model none --keep kind -o table.parquet");
    folder.succeed("similar table.parquet --id 3 -o near.parquet");
    assert_eq!(cells(&folder.read("near.parquet"), &["kind"]).concat(), ["slow"; 10]);
    folder.succeed("train table.parquet --label kind -o model.onnx");
    assert_says(&folder.succeed("classify model.onnx in.csv -o classes.parquet"), &["20 fast", "20 slow"]);
}

#[test]
fn a_nova_without_an_embedding_is_the_strangest() {
    let folder = Folder::with(stars(0..40) + &nova(200));
    folder.succeed("embed in.csv --features --view phase --keep kind -o table.parquet");
    folder.succeed("outliers table.parquet -o strange.parquet");
    assert_eq!(cells(&folder.read("strange.parquet"), &["id", "kind"])[0], ["200", "nova"]);
}

#[test]
fn an_object_whose_rows_lie_apart_is_refused_and_fails_only_its_part() {
    let folder = trained();
    let table = folder.read("table.parquet");
    let by_band = arrow_array::UInt32Array::from_iter_values((0..120).step_by(2).chain((1..120).step_by(2)));
    let by_band = arrow_select::take::take_record_batch(&table, &by_band).unwrap();
    let write = |name, rows| lcembed_table::write_table(&folder.path(name), &[rows]).unwrap();
    write("by-band.parquet", by_band.slice(0, 118));
    write("last.parquet", table.slice(118, 2));
    let words = ["object `0` are not together", "sort the table by id"];
    folder.fail("classify model.onnx by-band.parquet -o out.parquet", &words);
    folder.fail("classify model.onnx last.parquet table.parquet -o out.parquet", &["table.parquet", "object `59`"]);
    assert!(!folder.path("out.parquet").exists());
    folder.fail("classify model.onnx by-band.parquet last.parquet -o parts/", &[words[0], "1 part could not"]);
    assert_eq!(answers_in(&folder, "parts").len(), 1);
}
