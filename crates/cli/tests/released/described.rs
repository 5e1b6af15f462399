//! What is new in 4b3c109: periods, views and features, `--fold`, the lower precisions and the exploring commands.

use std::fs;

use lcembed_pipeline::Table;

use super::support::{Folder, assert_says, rows_of, weights};
use super::{assert_alike, job, parts, recorded_json, restored};

const RELEASE: &str = "4b3c109";

fn assert_written_alike(folder: &Folder, name: &str, tolerance: f64) {
    folder.succeed(&format!("{} -o new.parquet", job(folder, name)));
    assert_alike(&rows_of(&folder.read("new.parquet")), &rows_of(&folder.read(&format!("outputs/{name}"))), tolerance);
}

#[test]
fn folded_curves_keep_their_numbers() {
    assert_written_alike(&restored(RELEASE), "fold.parquet", 1e-4);
}

#[test]
fn the_phase_view_of_a_given_period_keeps_its_numbers() {
    assert_written_alike(&restored(RELEASE), "given-period.parquet", 1e-4);
}

/// Instruction sets round differently, and int16 magnifies that.
#[test]
#[cfg(target_arch = "x86_64")]
fn int16_keeps_its_numbers() {
    assert_written_alike(&restored(RELEASE), "int16.parquet", 1e-3);
}

#[test]
fn the_lower_precisions_are_explored_on_any_processor_and_never_mixed() {
    let folder = restored(RELEASE);
    for precision in ["int16", "int8"] {
        assert_eq!(folder.inspect(&format!("outputs/{precision}.parquet"))["options"]["precision"], precision);
        assert_says(&folder.succeed(&format!("outliers outputs/{precision}.parquet")), &["ranked 6 objects"]);
    }
    folder.fail("similar outputs/int8.parquet --query outputs/int16.parquet", &["precision"]);
}

#[test]
fn an_unfinished_folder_with_older_periods_is_never_mixed_with_newer_ones() {
    let (folder, path) = (restored(RELEASE), "outputs/unfinished-described");
    let before = parts(&folder, path);
    let resume = format!("{} -o {path}/", job(&folder, "unfinished-described/").replace("0/2", "1/2"));
    folder.fail(&resume, &["revision 1 of `periods`", "red noise"]);
    assert!(before.len() == 1 && parts(&folder, path) == before);
}

#[test]
fn a_table_with_older_periods_is_queried_with_one_warning() {
    let folder = restored(RELEASE);
    let weights = weights("chronos-bolt-tiny").display().to_string().replace(' ', "~");
    let query = format!("similar outputs/described.parquet --query inputs/stars/field1.csv -k 1 --weights {weights}");
    let output = folder.run(&query);
    let [found, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && said.matches("revision 2 of `periods`, not 1").count() == 1, "{said}");
    // The query's six stars are in the table, and each finds itself there.
    let finds_itself =
        |line: &str| matches!(Vec::from_iter(line.split('\t'))[..], [query, found, ..] if query == found);
    assert!(found.lines().filter(|line| finds_itself(line)).count() == 6, "{found}");
}

/// 4b3c109 left out the rows without an embedding, weighed the amplitude by 1, and printed no kept columns.
#[test]
fn the_exploring_commands_give_the_same_answers_with_the_same_rows_and_weights() {
    let folder = restored(RELEASE);
    assert_says(&folder.succeed("outliers outputs/described.parquet"), &["ranked 12 objects"]);
    let table = Table::open(folder.path("outputs/described.parquet")).unwrap();
    let rows = table.batches().unwrap().map(Result::unwrap);
    let rows = rows.flat_map(|batch| (0..batch.num_rows()).map(move |row| batch.slice(row, 1)));
    let embedded = Vec::from_iter(rows.filter(|row| row["embedding"].null_count() == 0));
    Table::from_batches("the rows", table.schema(), embedded).write(folder.path("outputs/described.parquet")).unwrap();

    let weights = format!(" --weights {}", weights("chronos-bolt-tiny").display().to_string().replace(' ', "~"));
    for (name, question) in recorded_json(&folder, "questions.json").as_object().unwrap() {
        let question = question.as_str().unwrap().replace("described.parquet", "described.parquet --weigh amplitude=1");
        let output = folder.run(&(question.clone() + if question.contains("--query") { &weights } else { "" }));
        let found = String::from_utf8(output.stdout).unwrap();
        let expected = fs::read_to_string(folder.path(&format!("answers/{name}"))).unwrap();
        assert_eq!(found.lines().count(), expected.lines().count(), "{question}: {found}");
        assert!(found.starts_with(expected.lines().next().unwrap()), "{found}");
        for (found, expected) in found.lines().zip(expected.lines()).skip(1) {
            let found = Vec::from_iter(found.split('\t').take(expected.split('\t').count())).join("\t");
            let [found, expected] = [&found, expected].map(|line| line.rsplit_once('\t').unwrap());
            let [distance, recorded] = [found.1, expected.1].map(|text| text.parse::<f64>().unwrap());
            assert!(found.0 == expected.0 && (distance / recorded - 1.0).abs() < 1e-3, "{question}: {found:?}");
        }
    }
    folder.succeed("map outputs/described.parquet --curves inputs/stars --colour class -o map.html");
    assert_says(&fs::read_to_string(folder.path("map.html")).unwrap(), &["pulsator", r#""hasCurves":true"#]);
}
