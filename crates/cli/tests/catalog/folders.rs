//! Output folders: parts, reruns and shards.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use serde_json::Value;

use crate::support::*;

fn survey(files: usize, objects: usize) -> Folder {
    let folder = Folder::new();
    (0..files)
        .for_each(|file| folder.write(&format!("in/{file:02}.csv"), table(file * objects..(file + 1) * objects, 20)));
    folder
}

#[test]
fn a_rerun_does_only_what_is_missing() {
    let folder = survey(3, 2);
    assert_says(&folder.succeed("embed in -o out"), &["3 parts (0 already finished)"]);
    assert_eq!(folder.names("out"), ["00.parquet", "01.parquet", "02.parquet", "_lcembed.json"]);
    let rows = folder.parts("out");
    assert_eq!(rows, folder.embed("in").0);
    assert_says(&String::from_utf8(folder.run("status out").stdout).unwrap(), &["3 of 3 parts finished, with 12 rows"]);
    folder.succeed("status out");

    fs::remove_file(folder.path("out/01.parquet")).unwrap();
    folder.fail("status out", &["not finished"]);
    assert_says(&String::from_utf8(folder.run("status out").stdout).unwrap(), &["missing: 01.parquet", "01.csv"]);
    assert_says(&folder.succeed("embed ./in/ -o out --threads 1"), &["1 part (2 already finished)"]);
    assert_eq!(folder.parts("out"), rows);
}

#[test]
fn another_job_is_refused() {
    let folder = survey(2, 1);
    folder.succeed("embed in -o out");
    folder.fail("embed in -o out --model astromer1", &["another job", "chronos-bolt-tiny, not astromer1"]);
    folder.fail("embed in -o out --bands g", &["option `bands`"]);
    folder.fail("embed in -o out --dtype float16", &["option `dtype`"]);
    folder.fail("embed in/00.csv -o out", &["also included", "01.csv"]);
    let manifest = fs::read_to_string(folder.path("out/_lcembed.json")).unwrap();
    folder.write("out/_lcembed.json", manifest.replace("\"format_version\": 1", "\"format_version\": 2"));
    folder.fail("status out", &["format version 2", "upgrade"]);
    fs::remove_file(folder.path("out/_lcembed.json")).unwrap();
    folder.fail("embed in -o out --bands g", &["00.parquet", "option `bands`"]);

    let folder = survey(2, 1);
    folder.succeed("embed in -o out");
    folder.write("in/01.csv", table(5..6, 21));
    folder.fail("embed in -o out", &["01.csv has changed"]);
    folder.write("out/00.parquet", "PAR1");
    folder.fail("embed in -o out", &["00.parquet", "damaged"]);
    assert_says(&String::from_utf8(folder.run("status out").stdout).unwrap(), &["bad:", "00.parquet"]);
    folder.fail("embed in -o in", &["holds an input"]);
}

#[test]
fn a_bad_file_fails_the_job_but_not_the_other_parts() {
    let folder = survey(4, 2);
    folder.write("in/00.csv", "");
    folder.write("in/02.csv", table(0..1200, 4) + "x,1,g,oops,1\n");
    folder.fail(
        "embed in -o out --threads 2",
        &["00.csv: it is empty", "02.csv, line 9602", "2 parts could not be written"],
    );
    assert_eq!(folder.names("out"), ["01.parquet", "03.parquet", "_lcembed.json"]);
    folder.write("in/00.csv", table(0..2, 20));
    folder.write("in/02.csv", table(4..6, 20));
    assert_says(&folder.succeed("embed in -o out"), &["2 parts (2 already finished)"]);
}

#[test]
fn a_job_that_wrote_nothing_can_be_corrected() {
    let folder = survey(2, 1);
    folder.fail("embed in -o in/out --time when", &["`when`"]);
    folder.succeed("embed in -o in/out");
    assert_says(&folder.succeed("embed in -o in/out"), &["0 parts (2 already finished)"]);
}

#[test]
fn shards_at_once_give_the_rows_of_one_run() {
    let folder = survey(7, 3);
    folder.succeed("embed in -o whole");
    for (output, shards) in [("from0", [0, 1, 2]), ("from1", [1, 2, 3])] {
        let start = |shard| folder.command(&format!("embed in -q -o {output} --shard {shard}/3")).spawn().unwrap();
        assert!(shards.map(start).iter_mut().all(|child| child.wait().unwrap().success()));
        assert_eq!(folder.parts(output), folder.parts("whole"));
    }
    let task = |id: &str, last: &str| {
        let variables = [("ID", id), ("MIN", "5"), ("MAX", last), ("STEP", "1"), ("COUNT", "3")];
        let variables = variables.map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value));
        String::from_utf8(folder.command("embed in -o slurm").envs(variables).output().unwrap().stderr).unwrap()
    };
    assert_says(&task("5", "9"), &["error", "--shard"]);
    assert_says(&task("5", "7"), &["shard 0/3", "7 parts (0 already"]);
    assert_says(&(task("6", "7") + &task("7", "7")), &["shard 1/3", "shard 2/3"]);
    assert_eq!(folder.parts("slurm"), folder.parts("whole"));
}

fn printed(folder: &Folder, line: &str) -> String {
    String::from_utf8(folder.run(line).stdout).unwrap()
}

/// Gives a file another time, as a copy has.
fn touch(folder: &Folder, name: &str) {
    let file = fs::File::options().write(true).open(folder.path(name)).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

#[test]
fn a_rerun_embeds_only_the_inputs_that_are_new() {
    let folder = Folder::new();
    folder.write("in/mon/1.csv", table(0..2, 20));
    folder.succeed("embed in -o out");
    folder.write("in/mon/2.csv", table(2..4, 20));
    folder.write("in/tue/1.csv", table(4..6, 20));
    assert_says(&folder.succeed("embed in -o out"), &["2 parts (1 already finished)"]);
    let names = ["1.parquet", "_lcembed.json", "mon-2.parquet", "tue-1.parquet"];
    assert_eq!(folder.names("out"), names);
    assert_eq!(folder.parts("out"), folder.embed("in").0);

    fs::remove_file(folder.path("out/_lcembed.json")).unwrap();
    assert_says(&folder.succeed("embed in -o out"), &["0 parts (3 already finished)"]);
    assert_eq!(folder.names("out"), names);
    folder.succeed("status out");
    fs::copy(folder.path("out/1.parquet"), folder.path("out/mon-1.parquet")).unwrap();
    folder.fail("status out", &["stray"]);
    assert_says(&printed(&folder, "status out"), &["stray: mon-1.parquet"]);
}

#[test]
fn inputs_go_by_their_contents_and_all_changed_ones_are_named() {
    let folder = survey(4, 1);
    folder.succeed("embed in -o out");
    fs::rename(folder.path("in"), folder.path("copy")).unwrap();
    folder.names("copy").iter().for_each(|name| touch(&folder, &format!("copy/{name}")));
    assert_says(&folder.succeed("embed copy -o out"), &["0 parts (4 already finished)"]);

    folder.write("copy/00.csv", table(0..1, 20).replace("0.25", "0.75"));
    folder.write("copy/02.csv", table(2..3, 21));
    fs::remove_file(folder.path("out/03.parquet")).unwrap();
    folder.fail("embed copy -o out", &["00.csv has changed", "02.csv has changed", "1 part (1 already finished)"]);
    assert!(folder.path("out/03.parquet").exists());
}

#[test]
fn a_wrong_band_fails_every_shard_and_leaves_the_folder_free() {
    let folder = survey(2, 1);
    folder.write("in/02.csv", HEADER);
    folder.write("in/03.csv", HEADER.to_owned() + &lines("9", "r", 9, 20));
    for shard in ["", "--shard 0/4", "--shard 2/4", "--shard 3/4"] {
        folder.fail(&format!("embed in -o out --bands G {shard}"), &["no observation is in the bands G"]);
    }
    folder.fail("status out", &["not finished"]);
    // The last input has no g, and its shard runs first.
    folder.succeed("embed in -o out --bands g --shard 3/4");
    folder.succeed("embed in -o out --bands g");
    assert_eq!(outline(&folder.parts("out")), ["0 g ok 20 0", "1 g ok 20 0", "9 g empty 0 0"]);
}

#[test]
fn of_two_jobs_at_once_one_fails_and_twin_shards_both_succeed() {
    let folder = survey(4, 2);
    let successes = |lines: [&str; 2]| {
        let mut children = lines.map(|line| folder.command(line).stderr(Stdio::null()).spawn().unwrap());
        children.iter_mut().map(|child| usize::from(child.wait().unwrap().success())).sum::<usize>()
    };
    assert_eq!(successes(["embed in -o rivals --shard 0/2", "embed in -o rivals --shard 1/2 --dtype float16"]), 1);
    assert_eq!(folder.names("rivals").iter().filter(|name| name.ends_with(".parquet")).count(), 2);
    assert_eq!(successes(["embed in -o twins"; 2]), 2);
    assert_eq!(folder.parts("twins"), folder.embed("in").0);
    folder.succeed("status twins --verify");
}

#[test]
fn status_verifies_checksums_and_keeps_its_exit_status_in_a_closed_pipe() {
    let folder = survey(2, 8);
    folder.succeed("embed in -o out");
    assert_says(&printed(&folder, "status out --verify"), &["checksums match in 2 parts"]);
    let mut bytes = fs::read(folder.path("out/01.parquet")).unwrap();
    bytes[4096..8192].fill(0);
    folder.write("out/01.parquet", bytes);
    folder.fail("status out --verify", &["not finished"]);
    assert_says(&printed(&folder, "status out --verify"), &["bad:", "01.parquet", "checksum"]);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = folder.command("status out --verify").stdout(writer).output().unwrap();
    assert_eq!(closed.status.code(), Some(1));
}

#[test]
fn ids_and_kept_columns_get_one_type_and_stay_exact() {
    let folder = Folder::new();
    for (file, id, source, period) in
        [("a", "1", "1234567890123456789", "2"), ("b", "x", "-1.0", "0.5"), ("c", "3", "", "")]
    {
        let rows = lines(id, "g", 1, 5).replace('\n', &format!(",{source},{period}\n"));
        folder.write(&format!("in/{file}.csv"), HEADER.replace('\n', ",source,p\n") + &rows);
    }
    for shard in 0..3 {
        folder.succeed(&format!("embed in -o out --keep source,p --shard {shard}/3"));
    }
    folder.succeed("status out --verify");
    let parts = ["a", "b", "c"].map(|part| folder.read(&format!("out/{part}.parquet")));
    assert!(parts.iter().all(|part| part.schema().fields() == parts[0].schema().fields()));
    assert_eq!(parts[0]["source"].as_string::<i32>().value(0), "1234567890123456789");
    assert_eq!(parts[0]["p"].as_primitive::<Float64Type>().value(0), 2.0);
    assert_says(&folder.succeed("embed in -o out --keep source,p"), &["0 parts (3 already finished)"]);
}

#[test]
fn the_longest_names_get_parts() {
    let folder = survey(1, 1);
    folder.write(&format!("in/{}.csv", "x".repeat(236)), table(1..2, 20));
    folder.write(&format!("in/{0}/{0}.csv", "y".repeat(251)), table(2..3, 20));
    folder.succeed("embed in -o out");
    assert_eq!(folder.parts("out"), folder.embed("in").0);
    assert_says(&folder.succeed("embed in -o out"), &["0 parts (3 already finished)"]);
}

#[test]
fn a_preset_with_other_rules_does_not_add_to_a_folder() {
    let folder = survey(2, 1);
    let preset = |note: &str, offset: u32| {
        let curve = "[[curve]]\ntime = ['mjd']\nmag = 'mag'\nband = ['band']\n";
        folder
            .write("own.toml", format!("name = 'own'\nnote = '{note}'\nid = ['id']\ntime_offset = {offset}\n{curve}"));
    };
    preset("first", 0);
    folder.succeed("embed in -o out --survey own.toml --shard 0/2");
    preset("first", 1);
    folder.fail("embed in -o out --survey own.toml --shard 1/2", &["another job", "rules of the preset `own`"]);
    preset("second", 0);
    folder.succeed("embed in -o out --survey own.toml --shard 1/2");
    folder.succeed("status out");
}

#[test]
fn killed_ten_times_a_job_gives_the_rows_of_one_run() {
    let folder = survey(30, 20);
    folder.succeed("embed in -o whole --threads 2");
    fs::create_dir(folder.path("out")).unwrap();
    let parts = || Vec::from_iter(folder.names("out").into_iter().filter(|name| name.ends_with(".parquet")));
    let mut interrupted = 0;
    while interrupted < 10 {
        // Some die while starting, the others once they have made a few files.
        let enough = folder.names("out").len() + interrupted % 4;
        let mut child = folder.command("embed in -o out --threads 2").stderr(Stdio::null()).spawn().unwrap();
        while folder.names("out").len() < enough && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        child.kill().unwrap();
        assert!(child.wait().unwrap().code().is_none_or(|code| code == 0 || cfg!(windows)));
        match parts() {
            // The kill came too late, so it does not count, and the next run gets work again.
            all if all.len() == 30 => {
                all[1..].iter().for_each(|name| fs::remove_file(folder.path("out").join(name)).unwrap())
            }
            _ => interrupted += 1,
        }
    }
    folder.succeed("embed in -o out");
    assert_eq!(folder.names("out"), folder.names("whole"));
    assert_eq!(folder.parts("out"), folder.parts("whole"));
}

/// Gives a finished folder the metadata that `change` leaves, in its manifest and in its parts.
fn rewrite(folder: &Folder, change: impl Fn(&str, &str) -> Option<String>) {
    let mut manifest: Value = serde_json::from_slice(&fs::read(folder.path("out/_lcembed.json")).unwrap()).unwrap();
    for key in ["recipe_version", "reading", "revisions"] {
        let old = manifest.as_object_mut().unwrap().remove(key).unwrap();
        if let Some(new) = change(&format!("lcembed.{key}"), &old.to_string()) {
            manifest[key] = serde_json::from_str(&new).unwrap();
        }
    }
    folder.write("out/_lcembed.json", manifest.to_string());
    for name in folder.names("out").iter().filter(|name| name.ends_with(".parquet")) {
        let mut part = folder.read(&format!("out/{name}"));
        let metadata = part.schema().metadata.clone().into_iter();
        *part.schema_metadata_mut() =
            metadata.filter_map(|(key, value)| Some((key.clone(), change(&key, &value)?))).collect();
        lcembed_table::write_table(&folder.path(&format!("out/{name}")), &[part]).unwrap();
    }
}

#[test]
fn a_corrected_preset_is_named_to_a_folder_that_was_written_before() {
    let stars = |id: usize| table(id..id + 1, 20).replace(HEADER, "asas_sn_id,hjd,filter,mag,mag_err\n");
    for option in ["", "--survey asassn"] {
        let (folder, job) = (Folder::new(), format!("embed in -o out {option}"));
        folder.write("in/0.csv", stars(0));
        folder.succeed(&job);
        assert!(!folder.succeed(&job).contains("corrected"));

        let earlier = r#"{"presets": {"asassn": {"revision": 1, "rules": "other"}}}"#;
        rewrite(&folder, |key, value| Some(if key == "lcembed.reading" { earlier } else { value }.to_owned()));
        folder.write("in/1.csv", stars(1));
        folder.fail(&job, &["another job", "`asassn`", "`quality` is not G"]);

        let added = [
            "lcembed.recipe_version",
            "lcembed.revisions",
            "lcembed.reading",
            "lcembed.input_name",
            "lcembed.input_fingerprint",
        ];
        rewrite(&folder, |key, value| (!added.contains(&key)).then(|| value.to_owned()));
        folder.fail(&job, &["another job", "`asassn`", "`quality` is not G", "another folder"]);
        fs::remove_file(folder.path("in/1.csv")).unwrap();
        assert_says(&folder.succeed(&job), &["warning", "`quality` is not G", "0 parts (1 already finished)"]);
        folder.succeed("status out");
        touch(&folder, "in/0.csv");
        folder.fail(&job, &["0.csv has changed"]);
    }
}
