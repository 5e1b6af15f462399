//! Full disks, signals and threads.

use std::fs;

use crate::support::*;

#[test]
fn a_bad_output_is_refused_before_any_work() {
    let folder = Folder::with("not even a table");
    folder.fail("embed in.csv -o absent/out.parquet", &["cannot write absent/out.parquet", "create its folder"]);
    folder.fail("embed in.csv -o in.csv/out", &["cannot write in.csv/out"]);
    folder.fail("embed in.csv -o out.csv", &[".parquet or .npy"]);
    folder.write("data.parquet", table(0..1, 5));
    folder.fail("embed data.parquet -o ./data.parquet", &["is or holds an input"]);
    assert_eq!(folder.names(""), ["data.parquet", "in.csv"]);
}

#[test]
fn an_older_output_outlives_a_failure() {
    let folder = Folder::with(table(0..1500, 4) + "x,1,g,oops,1\n");
    folder.write("out.parquet", "older");
    folder.fail("embed in.csv -o out.parquet", &["oops"]);
    assert_eq!(fs::read(folder.path("out.parquet")).unwrap(), b"older");
    assert_eq!(folder.names(""), ["in.csv", "out.parquet"]);
}

#[test]
fn results_do_not_depend_on_threads() {
    let folder = Folder::with(table(0..2500, 5));
    let one = folder.embed("in.csv --threads 1").0;
    assert_eq!(one.len(), 5000);
    assert!(one == folder.embed("in.csv --threads 2").0 && one == folder.embed("in.csv --threads 9").0);
}

#[cfg(unix)]
mod unix {
    use std::process::{Child, Command, Stdio};
    use std::time::{Duration, Instant};

    use super::*;

    /// A limit on file size fails a write just as a full disk does.
    #[test]
    fn a_full_disk_leaves_earlier_parts_whole_and_no_temporary_file() {
        let folder = Folder::new();
        folder.write("in/a.csv", table(0..2, 5));
        folder.write("in/b.csv", table(2..400, 5));
        let embed = folder.command("embed in -o out");
        let mut limited = Command::new("sh");
        limited.args(["-c", "ulimit -f 200; exec \"$@\"", "sh"]).arg(embed.get_program()).args(embed.get_args());
        let output = limited.current_dir(folder.path("")).env_remove("SLURM_ARRAY_TASK_ID").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_says(&String::from_utf8(output.stderr).unwrap(), &["cannot write out/b.parquet", "free some space"]);
        assert_eq!(folder.names("out"), ["_lcembed.json", "a.parquet"]);
        assert_eq!(folder.parts("out").len(), 4);
        assert_says(&folder.succeed("embed in -o out"), &["1 part (1 already finished)"]);
    }

    /// A job whose first chunk takes many seconds, once it has begun its output.
    fn slow_job(threads: usize) -> (Folder, Child) {
        let folder = Folder::with(table(0..100, 2000));
        folder.write("out.parquet", "older");
        let mut command = folder.command(&format!("embed in.csv -o out.parquet --model astromer1 --threads {threads}"));
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        // The first temporary file only tests the path, and is gone at once.
        let mut seen = 0;
        while seen < 10 {
            assert!(child.try_wait().unwrap().is_none(), "the job ended early");
            seen = if folder.names("").len() > 2 { seen + 1 } else { 0 };
            std::thread::sleep(Duration::from_millis(10));
        }
        (folder, child)
    }

    #[test]
    fn a_signal_stops_the_job_within_two_seconds_and_cleans_up() {
        for signal in ["TERM", "INT"] {
            let (folder, child) = slow_job(1);
            assert!(
                Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap().success()
            );
            let sent = Instant::now();
            let output = child.wait_with_output().unwrap();
            assert!(sent.elapsed() < Duration::from_secs(2));
            assert_eq!(output.status.code(), Some(1));
            assert_says(&String::from_utf8(output.stderr).unwrap(), &["interrupted"]);
            assert_eq!(folder.names(""), ["in.csv", "out.parquet"]);
            assert_eq!(fs::read(folder.path("out.parquet")).unwrap(), b"older");
        }
    }

    #[test]
    fn after_sigkill_the_final_name_is_untouched_and_a_rerun_tidies_up() {
        let (folder, mut child) = slow_job(1);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(fs::read(folder.path("out.parquet")).unwrap(), b"older");
        folder.write("in.csv", table(0..1, 5));
        assert_eq!(folder.embed("in.csv").0.len(), 2);
        assert_eq!(folder.names(""), ["in.csv", "out.parquet"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn threads_bound_every_pool() {
        for threads in [1, 3] {
            let (_folder, mut child) = slow_job(threads);
            let count = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count();
            child.kill().unwrap();
            child.wait().unwrap();
            // The main thread and the one that waits for signals sleep.
            assert_eq!(count, threads + 2);
        }
    }
}
