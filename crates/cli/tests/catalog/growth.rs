//! Folders whose inputs overlap or grow, and job arrays.

use std::fs;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;

use crate::support::*;

fn printed(folder: &Folder, line: &str) -> String {
    String::from_utf8(folder.run(line).stdout).unwrap()
}

#[test]
fn a_curve_in_two_inputs_fails_the_run_that_finishes_the_folder() {
    let folder = Folder::new();
    folder.write("in/year1.csv", table(0..3, 20));
    folder.write("in/year2.csv", table(2..5, 20));
    folder.succeed("embed in -o out --shard 0/2");
    let words = ["object `2` in band `g`", "year1.parquet and year2.parquet", "one file", "--separate-files"];
    folder.fail("embed in -o out --shard 1/2", &words);
    folder.fail("embed in -o out", &words);
    folder.fail("status out", &words);
    assert_says(&printed(&folder, "status out --json"), &["split_curve", "year2.parquet"]);

    assert_says(&folder.succeed("embed in -o out --separate-files"), &["0 parts (2 already finished)"]);
    folder.succeed("status out");
    folder.succeed("embed in -o out");
    assert_eq!(outline(&folder.embed("in").0)[4], "2 g ok 40 0");
    folder.fail("embed in -o out.parquet --separate-files", &["--separate-files", "folder"]);
}

#[test]
fn a_file_for_each_band_splits_no_curve_unless_rows_are_wide() {
    let folder = Folder::new();
    for band in ["g", "r"] {
        folder.write(&format!("in/{band}.csv"), HEADER.to_owned() + &lines("1", band, 1, 20));
    }
    folder.succeed("embed in -o plain");
    folder.succeed("embed in -o listed --bands g,r");
    folder.fail("embed in -o wide --bands g,r --wide", &["object `1`", "g.parquet and r.parquet"]);
}

/// Runs one task of an array of three.
fn task(folder: &Folder, array: &str, index: &str, line: &str) -> String {
    let variables = [("JOB_ID", array), ("TASK_ID", index), ("TASK_MIN", "0"), ("TASK_COUNT", "3")];
    let output =
        folder.command(line).envs(variables.map(|(name, value)| (format!("SLURM_ARRAY_{name}"), value))).output();
    String::from_utf8(output.unwrap().stderr).unwrap()
}

#[test]
fn an_array_task_does_the_rest_only_if_it_has_the_folder_to_itself() {
    let folder = Folder::new();
    (0..7).for_each(|file| folder.write(&format!("in/{file}.csv"), table(file..file + 1, 20)));
    assert_says(&task(&folder, "41", "1", "embed in -o own"), &["shard 1/3", "7 parts (0 already"]);
    folder.succeed("status own");
    assert!(!folder.path("own/_lcembed.tasks").exists());
    assert_says(&task(&folder, "41", "1", "embed in -o named --shard 1/3"), &["2 parts (0 already"]);

    // The first task leaves the folder unfinished, so the next one finds its record.
    folder.write("in/0.csv", "");
    assert_says(&task(&folder, "42", "0", "embed in -o shared"), &["6 parts (0 already", "0.csv: it is empty"]);
    folder.write("in/0.csv", table(0..1, 20));
    fs::remove_file(folder.path("shared/1.parquet")).unwrap();
    assert_says(&task(&folder, "42", "1", "embed in -o shared"), &["1 part (1 already"]);
    assert_says(&task(&folder, "43", "1", "embed in -o shared"), &["1 part (6 already"]);
    assert_eq!(folder.parts("shared"), folder.parts("own"));
}

#[test]
fn a_change_to_the_joined_table_redoes_only_the_parts_that_it_touches() {
    let folder = Folder::new();
    let job = "embed in -o out --join labels.csv --keep class --period p";
    let classes = |part: &str| {
        let rows = folder.read(&format!("out/{part}.parquet"));
        Vec::from_iter(rows["class"].as_string::<i32>().iter().map(|class| class.unwrap_or("-"))).concat()
    };
    folder.write("in/a.csv", table(0..2, 20));
    folder.write("in/b.csv", table(2..4, 20));
    folder.write("labels.csv", "id,class,p\n0,A,0.5\n1,B,0.6\n2,C,0.7\n");
    folder.succeed(job);

    folder.write("in/c.csv", table(4..5, 20));
    folder.write("labels.csv", "id,class,p\n4,E,0.9\n0,A,0.5\n1,B,0.6\n2,C,0.7\n");
    assert_says(&folder.succeed(job), &["1 part (2 already finished)"]);
    assert_eq!(["a", "b", "c"].map(classes), ["AABB", "CC--", "EE"]);

    folder.write("labels.csv", "id,class,p\n4,E,0.95\n0,A,0.5\n1,B,0.6\n2,C,0.7\n3,D,0.8\n");
    assert_says(&folder.succeed(job), &["2 parts (1 already finished)"]);
    assert_eq!(classes("b"), "CCDD");
    assert_eq!(folder.read("out/c.parquet")["period"].as_primitive::<Float64Type>().value(0), 0.95);
    assert_says(&folder.succeed(job), &["0 parts (3 already finished)"]);
    folder.succeed("status out --verify");
}

#[test]
fn a_new_band_adds_a_colour_and_embeds_only_the_new_input() {
    let star = |id: usize, bands: &str| {
        let curves = bands.chars().map(|band| lines(&id.to_string(), &band.to_string(), band as usize, 20));
        HEADER.to_owned() + &curves.collect::<String>()
    };
    let cases = [
        ("gr", "gri", "", "g_minus_r r_minus_i"),
        ("ri", "gri", "", "g_minus_r r_minus_i"),
        ("gi", "gri", "", "g_minus_i i_minus_r"),
        ("gr", "gri", "--bands g,r", "g_minus_r"),
        ("gr", "gri", "--bands g,r,i", "g_minus_r r_minus_i"),
    ];
    for (older, newer, option, expected) in cases {
        let folder = Folder::new();
        folder.write("in/a.csv", star(0, older));
        folder.succeed("embed in -o out --features");
        let before = folder.parts("out");
        folder.write("in/b.csv", star(1, newer));
        assert_says(&folder.succeed(&format!("embed in -o out --features {option}")), &["1 part (1 already finished)"]);
        assert_says(&folder.succeed("embed in -o out --features"), &["0 parts (2 already finished)"]);
        folder.succeed("status out --verify");

        let [a, b] = ["a", "b"].map(|part| folder.read(&format!("out/{part}.parquet")));
        assert_eq!((a.schema().fields(), rows_of(&a)), (b.schema().fields(), before));
        let names = b.schema_ref().fields().iter().map(|field| field.name().as_str());
        let colours = Vec::from_iter(
            names.filter(|name| name.contains("_minus_") && !name.ends_with("_peak") && !name.ends_with("_late")),
        );
        assert_eq!(colours.join(" ").replace("f_", ""), expected);
        assert!(colours.iter().all(|&colour| b[colour].null_count() == 0));
        assert_eq!(colours.iter().filter(|&&colour| a[colour].null_count() == 0).count(), 1);
    }
}
