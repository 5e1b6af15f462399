//! A limit on threads holds, whichever way it is set, and changes nothing else.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use crate::job::{Job, first_core, lcembed, printed};

/// The size of the job's pool, as `-v` gives it.
fn pool_size(command: &mut Command) -> usize {
    let [_, said] = printed(command.arg("-v").output().unwrap());
    said.lines().find_map(|line| line.strip_prefix("threads: ")).unwrap().parse().unwrap()
}

/// Runs `command`, and gives its threads once its output is written, and its summary. Its standard error is full at
/// first, so it cannot end before they are counted.
fn threads_at_the_end(job: &Job, mut command: Command) -> (usize, String) {
    let (mut ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    while theirs.write(b" ").is_ok() {}
    theirs.set_nonblocking(false).unwrap();
    // Work that strays from the job's pool starts rayon's global one, which stays, and which this makes large.
    let mut child = command.env("RAYON_NUM_THREADS", "8").stderr(OwnedFd::from(theirs)).spawn().unwrap();
    drop(command);
    // The limit only turns a hang into a failure, as when the command says something before its summary.
    let is_written = (0..60_000).any(|_| {
        std::thread::sleep(Duration::from_millis(5));
        job.path("out.parquet").exists()
    });
    let threads = std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count();
    let mut said = String::new();
    ours.read_to_string(&mut said).unwrap();
    assert!(child.wait().unwrap().success() && is_written, "{said}");
    (threads, said.trim_start().to_owned())
}

/// The pool's one, the main thread, and the one that waits for signals. The last two sleep.
const THREADS_OF_ONE: usize = 3;

#[test]
fn each_limit_of_one_gives_one_busy_thread_and_the_same_quiet_result() {
    let (job, core) = (Job::new(20, 100), first_core());
    assert_eq!(pool_size(job.embed(&[]).args(["--threads", "3"]).env("SLURM_CPUS_PER_TASK", "1")), 3);
    let expected = job.take_output();
    let [_, summary] = printed(job.embed(&[]).output().unwrap());
    job.take_output();

    let limited = || {
        let mut limited = [job.embed(&["taskset", "-c", &core]), job.embed(&[]), job.embed(&[]), job.embed(&[])];
        limited[1].env("SLURM_CPUS_PER_TASK", "1");
        limited[2].env("OMP_NUM_THREADS", "1");
        limited[3].args(["--threads", "1", "--parallelism", "operations"]);
        limited
    };
    for (mut command, again) in limited().into_iter().zip(limited()) {
        assert_eq!(pool_size(&mut command), 1, "{command:?}");
        assert!(job.take_output() == expected, "{command:?} changed the output");
        let (threads, said) = threads_at_the_end(&job, again);
        assert!(threads <= THREADS_OF_ONE, "{command:?} had {threads} threads");
        assert_eq!(said.lines().count(), summary.lines().count(), "{said}");
        job.take_output();
    }
}

#[test]
fn burns_own_backends_keep_to_the_limit() {
    let job = Job::new(8, 200);
    for device in ["flex"].into_iter().chain(cfg!(feature = "ndarray").then_some("ndarray")) {
        let command = || {
            let mut command = job.embed(&[]);
            command.args(["--device", device, "--threads", "1"]);
            command
        };
        assert_eq!(printed(command().arg("-q").output().unwrap()), ["", ""], "{device}");
        job.take_output();
        let (threads, _) = threads_at_the_end(&job, command());
        assert!(threads <= THREADS_OF_ONE, "{device} had {threads} threads");
        job.take_output();
    }
}

#[test]
fn far_more_threads_than_cores_are_cut_down_with_a_warning() {
    let job = Job::new(2, 5);
    let mut command = job.embed(&["taskset", "-c", &first_core()]);
    let [_, said] = printed(command.args(["--threads", "100000"]).output().unwrap());
    assert!(said.starts_with("warning: --threads is 100000, far more than there are cores, so 16 are used"), "{said}");
    assert_eq!(pool_size(&mut command), 16);
}

#[test]
fn devices_says_where_the_count_comes_from() {
    let last_line = |command: &mut Command| {
        let [listing, _] = printed(command.arg("devices").output().unwrap());
        listing.lines().last().unwrap().to_owned()
    };
    assert_eq!(last_line(lcembed(&[]).env("SLURM_CPUS_PER_TASK", "1")), "threads  1, from SLURM_CPUS_PER_TASK");
    let pinned = last_line(lcembed(&["taskset", "-c", &first_core()]).env("OMP_NUM_THREADS", "8"));
    assert_eq!(pinned, "threads  1, from the affinity mask and the cgroup quota");
}

#[test]
#[ignore = "real-data suite; needs strace"]
fn affinity_is_never_set_and_a_run_does_without_reading_it() {
    let job = Job::new(20, 50);
    printed(job.embed(&[]).output().unwrap());
    let expected = job.take_output();

    let calls = "sched_setaffinity,sched_getaffinity";
    let (trace, refuse) = (format!("trace={calls}"), format!("inject={calls}:error=EPERM"));
    let mut refused = job.embed(&["strace", "-f", "-o", "calls.txt", "-e", &trace, "-e", &refuse]);
    assert_eq!(printed(refused.arg("-q").output().unwrap()), ["", ""]);
    assert!(job.take_output() == expected);
    let calls = std::fs::read_to_string(job.path("calls.txt")).unwrap();
    assert!(calls.contains("sched_getaffinity") && calls.contains("INJECTED"), "nothing was traced: {calls}");
    assert!(!calls.contains("sched_setaffinity"), "{calls}");
}
