//! The command against what each release stored and offered, as `tests/released/record.py` recorded it.

mod described;
#[allow(dead_code)]
#[path = "../catalog/support.rs"]
mod support;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use lcembed::testing::relative_error;
use serde_json::Value;
use support::{Folder, Row, assert_says, outline, rows_of};

/// When the inputs were last changed, as the parts state it.
const INPUT_TIME: Duration = Duration::from_secs(1_700_000_000);

const RELEASES: [&str; 2] = ["ea4e891", "4b3c109"];

fn recorded_json(folder: &Folder, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.path(name)).unwrap()).unwrap()
}

/// The contents of each file under `folder`, by its path from there.
fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            found.extend(files(&entry.path()).into_iter().map(|(path, bytes)| (format!("{name}/{path}"), bytes)));
        } else {
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

/// A copy of the recording, with the times that git does not keep.
fn restored(release: &str) -> Folder {
    let folder = Folder::new();
    for (name, bytes) in files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released").join(release)) {
        folder.write(&name, bytes);
        let file = File::options().write(true).open(folder.path(&name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + INPUT_TIME).unwrap();
    }
    folder
}

/// The command that wrote `output`, without its `-o`.
fn job(folder: &Folder, output: &str) -> String {
    format!("embed {}", recorded_json(folder, "jobs.json")[output].as_str().unwrap())
}

fn parts(folder: &Folder, output: &str) -> BTreeMap<String, Vec<u8>> {
    files(&folder.path(output)).into_iter().filter(|(name, _)| name.ends_with(".parquet")).collect()
}

fn rows_of_parts(folder: &Folder, output: &str) -> Vec<Row> {
    parts(folder, output).keys().flat_map(|name| rows_of(&folder.read(&format!("{output}/{name}")))).collect()
}

/// As lcembed reads them: the embeddings have a fixed size, however the file declares them.
fn columns(folder: &Folder, name: &str) -> arrow_schema::Fields {
    lcembed_table::Table::open(&folder.path(name)).unwrap().schema().fields().clone()
}

/// Instruction sets differ in the last bits.
#[track_caller]
fn assert_alike(found: &[Row], expected: &[Row], tolerance: f64) {
    assert_eq!(outline(found), outline(expected));
    let pairs = found.iter().zip(expected).filter_map(|(a, b)| a.embedding.as_ref().zip(b.embedding.as_ref()));
    let errors: Vec<f64> = pairs.map(|(a, b)| relative_error(a, b)).collect();
    assert!(!errors.is_empty() && errors.iter().all(|error| *error <= tolerance), "{errors:?}");
}

#[track_caller]
fn assert_has_keys_of(found: &Value, expected: &Value) {
    for (key, value) in expected.as_object().into_iter().flatten() {
        assert_has_keys_of(found.get(key).unwrap_or_else(|| panic!("`{key}` is gone from {found}")), value);
    }
}

#[test]
fn the_same_commands_write_the_same_tables() {
    for folder in RELEASES.map(restored) {
        for (name, tolerance) in
            [("plain", 1e-4), ("float16", 1e-3), ("sequence", 1e-4), ("preset", 1e-4), ("seeded", 1e-4)]
        {
            folder.succeed(&format!("{} -o new.parquet", job(&folder, &format!("{name}.parquet"))));
            let (new, old) = (folder.read("new.parquet"), folder.read(&format!("outputs/{name}.parquet")));
            assert_eq!(columns(&folder, "new.parquet"), columns(&folder, &format!("outputs/{name}.parquet")), "{name}");
            assert_alike(&rows_of(&new), &rows_of(&old), tolerance);
        }
        folder.succeed(&format!("{} -o new.parquet", job(&folder, "wide.parquet")));
        assert_eq!(columns(&folder, "new.parquet"), columns(&folder, "outputs/wide.parquet"));
        folder.succeed(&format!("{} -o pair.npy", job(&folder, "pair.npy")));
        for name in folder.names("outputs").iter().filter(|name| name.starts_with("pair")) {
            assert!(folder.path(name).exists(), "{name}");
        }
    }
}

#[test]
fn an_unfinished_folder_resumes() {
    for folder in RELEASES.map(restored) {
        for (output, count) in [("unfinished", 4), ("unfinished-preset", 2)] {
            let (path, job) = (format!("outputs/{output}"), job(&folder, &format!("{output}/")));
            let before = parts(&folder, &path);
            assert!(!folder.run(&format!("status {path}")).status.success());
            folder.succeed(&format!("{} -o {path}/", job.replace("0/2", "1/2")));
            folder.succeed(&format!("status {path}"));
            let after = parts(&folder, &path);
            assert_eq!((before.len(), after.len()), (count / 2, count));
            assert!(before.iter().all(|(name, bytes)| after[name] == *bytes), "an old part was written again");
        }
        assert_alike(&rows_of_parts(&folder, "outputs/unfinished"), &rows_of_parts(&folder, "outputs/finished"), 1e-4);
    }
}

#[test]
fn a_finished_folder_is_left_alone_and_refuses_another_job() {
    for folder in RELEASES.map(restored) {
        let (before, job) = (parts(&folder, "outputs/finished"), job(&folder, "finished/"));
        folder.succeed(&format!("{job} -o outputs/finished/"));
        folder.fail(&format!("{job} --pooling sequence -o outputs/finished/"), &["pooling"]);
        assert!(parts(&folder, "outputs/finished") == before);
        let status = serde_json::from_slice(&folder.run("status --json outputs/finished").stdout).unwrap();
        assert_has_keys_of(&status, &recorded_json(&folder, "status.json"));
        assert_eq!((&status["rows"], &status["complete"]), (&8.into(), &true.into()));
    }
}

#[test]
fn a_new_part_with_a_null_embedding_turns_the_older_parts_into_plain_lists() {
    for folder in RELEASES.map(restored) {
        let (before, job) = (rows_of_parts(&folder, "outputs/finished"), job(&folder, "finished/"));
        let night = fs::read_to_string(folder.path("inputs/nights/night0.csv")).unwrap();
        let one_point = night.lines().take(2).map(|line| line.replacen("100,", "104,", 1) + "\n");
        folder.write("inputs/nights/night4.csv", one_point.collect::<String>());
        let said = folder.succeed(&format!("{job} -o outputs/finished/"));
        assert_says(&said, &["1 part (4 already finished)", r#"reductions ["end"]"#]);
        folder.succeed("status outputs/finished --verify");
        for part in parts(&folder, "outputs/finished").keys() {
            let rows = folder.read(&format!("outputs/finished/{part}"));
            assert!(matches!(rows["embedding"].data_type(), arrow_schema::DataType::List(_)), "{part}");
        }
        assert_eq!(rows_of_parts(&folder, "outputs/finished")[..before.len()], before);
        assert_says(&folder.succeed(&format!("{job} -o outputs/finished/")), &["0 parts (5 already finished)"]);
    }
}

#[test]
fn a_hats_output_resumes() {
    for folder in RELEASES.map(restored) {
        folder.succeed("status outputs/hats");
        let (before, rows) = (parts(&folder, "outputs/hats"), rows_of_parts(&folder, "outputs/hats"));
        let names: Vec<_> = before.keys().collect();
        fs::remove_file(folder.path(&format!("outputs/hats/{}", names[0]))).unwrap();
        folder.succeed(&format!("{} -o outputs/hats/", job(&folder, "hats/")));
        folder.succeed("status outputs/hats");
        assert!(parts(&folder, "outputs/hats")[names[1]] == before[names[1]]);
        assert_alike(&rows_of_parts(&folder, "outputs/hats"), &rows, 1e-4);
    }
}

#[test]
fn inspect_keeps_its_keys() {
    for folder in RELEASES.map(restored) {
        assert_has_keys_of(&folder.inspect("inputs/nights"), &recorded_json(&folder, "inspect.json"));
    }
}

#[test]
fn every_flag_is_still_there() {
    for folder in RELEASES.map(restored) {
        let flags = fs::read_to_string(folder.path("flags.txt")).unwrap();
        let mut help = BTreeMap::new();
        for line in flags.lines() {
            let (command, flag) = line.split_at(line.find('-').unwrap());
            let text = help.entry(command).or_insert_with(|| folder.run(&format!("help {command}")).stdout);
            assert_says(&String::from_utf8_lossy(text).replace(['\n', '.'], " "), &[&format!(" {flag} ")]);
        }
        assert!(help.len() > 8);
    }
}
