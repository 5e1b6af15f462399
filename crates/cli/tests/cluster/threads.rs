//! A limit on threads holds, whichever way it is set, and changes nothing else.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::job::{Job, first_core, lcembed, printed};

/// Runs `command`, and gives the number of threads that had a tenth or more of its processor time, and what it printed.
fn busy_threads(command: &mut Command) -> (usize, [String; 2]) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut ticks: HashMap<_, u64> = HashMap::new();
    while child.try_wait().unwrap().is_none() {
        for thread in std::fs::read_dir(format!("/proc/{}/task", child.id())).into_iter().flatten().flatten() {
            // A thread may end between the listing and the read.
            let Ok(stat) = std::fs::read_to_string(thread.path().join("stat")) else { continue };
            let user_and_system = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
            ticks.insert(thread.file_name(), user_and_system.map(|count| count.parse::<u64>().unwrap()).sum());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let total: u64 = ticks.values().sum();
    let busy = ticks.values().filter(|&&own| own > 0 && own * 10 >= total).count();
    (busy, printed(child.wait_with_output().unwrap()))
}

#[test]
fn each_limit_of_one_gives_one_busy_thread_and_the_same_quiet_result() {
    let (job, core) = (Job::new(600, 100), first_core());
    let (busy, said) = busy_threads(job.embed(&[]).args(["--threads", "3"]).env("SLURM_CPUS_PER_TASK", "1"));
    assert!((2..=3).contains(&busy), "--threads comes first, but {busy} threads were busy");
    let expected = job.take_output();

    let mut limited = [job.embed(&["taskset", "-c", &core]), job.embed(&[]), job.embed(&[]), job.embed(&[])];
    limited[1].env("SLURM_CPUS_PER_TASK", "1");
    limited[2].env("OMP_NUM_THREADS", "1");
    limited[3].args(["--threads", "1", "--parallelism", "operations"]);
    for mut command in limited {
        let (busy, [out, errors]) = busy_threads(&mut command);
        assert_eq!(busy, 1, "{command:?}");
        assert_eq!((out.as_str(), errors.lines().count()), ("", said[1].lines().count()), "{errors}");
        assert!(job.take_output() == expected, "{command:?} changed the output");
    }
}

#[test]
fn burns_own_backends_keep_to_the_limit() {
    let job = Job::new(60, 200);
    for device in ["flex"].into_iter().chain(cfg!(feature = "ndarray").then_some("ndarray")) {
        let (busy, said) = busy_threads(job.embed(&[]).args(["-q", "--device", device, "--threads", "1"]));
        assert_eq!((busy, said), (1, Default::default()), "{device}");
        job.take_output();
    }
}

#[test]
fn devices_says_where_the_count_comes_from() {
    let last_line = |command: &mut Command| {
        let [listing, _] = printed(command.arg("devices").output().unwrap());
        listing.lines().last().unwrap().to_owned()
    };
    assert_eq!(last_line(lcembed(&[]).env("SLURM_CPUS_PER_TASK", "1")), "threads  1, from SLURM_CPUS_PER_TASK");
    let pinned = last_line(lcembed(&["taskset", "-c", &first_core()]).env("OMP_NUM_THREADS", "8"));
    assert_eq!(pinned, "threads  1, from the affinity mask");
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
