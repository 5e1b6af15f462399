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
    folder.fail("embed in.csv -o out.parquet --force", &["oops"]);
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

#[test]
fn a_folders_parts_and_summary_do_not_depend_on_threads() {
    let folder = Folder::new();
    for (part, objects) in [0..40, 40..41, 41..41, 41..60, 60..62].into_iter().enumerate() {
        folder.write(&format!("in/{part}.csv"), table(objects, 5));
    }
    folder.write("in/1-bad.csv", table(70..71, 5) + "x,1,g,oops,1\n");
    folder.write("in/3-bad.csv", "no table");
    let run = |threads: usize| {
        let output = folder.run(&format!("embed in -o out --threads {threads}"));
        let parts = folder.names("out").into_iter().map(|name| fs::read(folder.path("out").join(name)).unwrap());
        let parts: Vec<_> = parts.collect();
        fs::remove_dir_all(folder.path("out")).unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_says(&said, &["124 curves: 124 ok", "2 parts could not be written"]);
        (parts, Vec::from_iter(said.lines().filter(|line| !line.starts_with("wrote")).map(str::to_owned)))
    };
    assert!(run(1) == run(7));
}

#[test]
fn a_trace_never_replaces_what_the_job_reads_or_writes() {
    let folder = Folder::with(table(0..1, 5));
    let clashes = [
        "-o o.parquet --profile o.parquet",
        "-o o.parquet --profile ./o.parquet",
        "-o o.npy --profile o.ids.parquet",
        "-o out --profile out",
        "-o out --profile out/_lcembed.json",
        "-o out --profile out/in.parquet",
    ];
    for clash in clashes {
        folder.fail(&format!("embed in.csv {clash}"), &["the trace", "would replace the output"]);
    }
    folder.fail("embed in.csv -o o.parquet --profile in.csv", &["is or holds an input"]);
    assert_eq!(folder.names(""), ["in.csv"]);
}

#[test]
fn a_band_label_cannot_steer_the_terminal() {
    let output = Folder::with("mjd,mag,band\n59000,17,\x1b[2J\n").run("inspect in.csv");
    assert_says(&String::from_utf8(output.stdout).unwrap(), &["band \\u{1b}[2J: 1 observation"]);
}

#[test]
fn standard_input_cannot_go_to_a_folder() {
    let folder = Folder::new();
    folder.fail("embed - -o out", &["standard input", "write one file"]);
    assert!(folder.names("").is_empty());
}

#[test]
fn too_little_memory_is_raised_with_a_warning() {
    let folder = Folder::with(table(0..2, 5));
    for line in ["embed in.csv -o out.parquet --memory 1024", "inspect in.csv --memory 1024 --threads 1"] {
        assert_says(&folder.succeed(line), &["warning: --memory is 1024 bytes", "1M"]);
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let folder = Folder::new();
    folder.write("in/a.csv", table(0..1, 5));
    folder.write("in/b.csv", table(1..2, 5));
    let status = |line: &str| {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        folder.command(line).stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap().code()
    };
    let lines = ["embed in -o out --shard 0/2", "inspect in", "models", "status out", "inspect absent.csv"];
    assert_eq!(lines.map(status), [0, 0, 0, 1, 1].map(Some));
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader};
    use std::process::{Child, Command, Stdio};

    use super::*;

    /// The command, started by a shell that has run `prelude`.
    fn after_shell_line(prelude: &str, folder: &Folder, line: &str) -> Command {
        let (command, mut shell) = (folder.command(line), Command::new("sh"));
        shell.args(["-c", &format!("{prelude}; exec \"$@\""), "sh"]).arg(command.get_program());
        shell.args(command.get_args()).current_dir(folder.path("")).env_remove("SLURM_ARRAY_TASK_ID");
        shell
    }

    /// A limit on file size fails a write just as a full disk does.
    #[test]
    fn a_full_disk_leaves_earlier_parts_whole_and_no_temporary_file() {
        let folder = Folder::new();
        folder.write("in/a.csv", table(0..2, 5));
        folder.write("in/b.csv", table(2..400, 5));
        let output = after_shell_line("ulimit -f 200", &folder, "embed in -o out").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_says(&String::from_utf8(output.stderr).unwrap(), &["cannot write out/b.parquet", "free some space"]);
        assert_eq!(folder.names("out"), ["_lcembed.json", "a.parquet"]);
        assert_eq!(folder.parts("out").len(), 4);
        assert_says(&folder.succeed("embed in -o out"), &["1 part (1 already finished)"]);
    }

    /// A job of a million windows, which no machine finishes while a test looks on, once it has begun its output.
    fn endless_job(prelude: &str, threads: usize) -> (Folder, Child) {
        let folder = Folder::with(table(0..250, 200));
        folder.write("out.parquet", "older");
        let reductions = ["end"; 2000].join(",");
        let line = format!(
            "embed in.csv -o out.parquet --force --model astromer1 --reduction {reductions} --threads {threads}"
        );
        let mut child = after_shell_line(prelude, &folder, &line).arg("-vv").stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().starts_with("part 0 is open")), "the job ended early");
        assert_eq!(folder.names("").len(), 3, "there is no temporary file");
        (folder, child)
    }

    fn send(signal: &str, child: &Child) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap().success());
    }

    #[test]
    fn a_signal_stops_the_job_and_cleans_up() {
        for signal in ["TERM", "INT"] {
            assert_stops_cleanly(signal);
        }
    }

    fn assert_stops_cleanly(signal: &str) {
        let (folder, child) = endless_job(":", 1);
        send(signal, &child);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_says(&String::from_utf8(output.stderr).unwrap(), &["interrupted"]);
        assert_eq!(folder.names(""), ["in.csv", "out.parquet"]);
        assert_eq!(fs::read(folder.path("out.parquet")).unwrap(), b"older");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_hangup_stops_the_job_too_unless_it_runs_under_nohup() {
        let ignores_hangups = |process: &str| {
            let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
            let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
            u64::from_str_radix(mask.trim(), 16).unwrap() & 1 == 1
        };
        let (_folder, mut child) = endless_job("trap '' HUP", 1);
        let is_ignored = ignores_hangups(&child.id().to_string());
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(is_ignored);

        // Tests that themselves run under nohup would pass the signal on as ignored. A handler is not passed on.
        signal_hook::flag::register(signal_hook::consts::SIGHUP, std::sync::Arc::default()).unwrap();
        assert_stops_cleanly("HUP");
    }

    #[test]
    fn after_sigkill_the_final_name_is_untouched_and_a_rerun_tidies_up() {
        let (folder, mut child) = endless_job(":", 1);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(fs::read(folder.path("out.parquet")).unwrap(), b"older");
        folder.write("in.csv", table(0..1, 5));
        assert_eq!(folder.embed("in.csv --force").0.len(), 2);
        assert_eq!(folder.names(""), ["in.csv", "out.parquet"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn threads_bound_every_pool() {
        for threads in [1, 3] {
            let (_folder, mut child) = endless_job(":", threads);
            let count = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count();
            child.kill().unwrap();
            child.wait().unwrap();
            // The main thread and the one that waits for signals sleep.
            assert_eq!(count, threads + 2);
        }
    }
}
