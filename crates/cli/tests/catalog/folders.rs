//! Output folders: parts, reruns and shards.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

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
    assert_says(&task("5", "7"), &["shard 0/3", "3 parts (0 already"]);
    assert_says(&(task("6", "7") + &task("7", "7")), &["shard 1/3", "shard 2/3"]);
    assert_eq!(folder.parts("slurm"), folder.parts("whole"));
}

#[test]
fn killed_ten_times_a_job_gives_the_rows_of_one_run() {
    let folder = survey(30, 60);
    let start = Instant::now();
    folder.succeed("embed in -o whole --threads 2");
    let (clean, mut interrupted) = (start.elapsed(), 0);
    for attempt in 0..10 {
        let before = fs::read_dir(folder.path("out")).map_or(0, Iterator::count);
        let mut child = folder.command("embed in -o out --threads 2").stderr(Stdio::null()).spawn().unwrap();
        // Some die while starting; the others at scattered moments after they begin to write.
        while attempt % 3 != 0
            && fs::read_dir(folder.path("out")).map_or(0, Iterator::count) <= before
            && child.try_wait().unwrap().is_none()
        {
            std::thread::sleep(clean / 500);
        }
        std::thread::sleep(clean * (attempt * 37 % 50) / 1000);
        child.kill().unwrap();
        interrupted += usize::from(!child.wait().unwrap().success());
    }
    assert!(interrupted >= 3, "only {interrupted} runs were interrupted");
    folder.succeed("embed in -o out");
    assert_eq!(folder.names("out"), folder.names("whole"));
    assert_eq!(folder.parts("out"), folder.parts("whole"));
}
