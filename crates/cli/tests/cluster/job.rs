//! A small catalogue with offline weights, and the command that embeds it.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

/// `lcembed`, started through the words of `wrapper`, with none of the caller's limits or log settings.
pub fn lcembed(wrapper: &[&str]) -> Command {
    let words = [wrapper, &[env!("CARGO_BIN_EXE_lcembed")]].concat();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    for name in ["SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS", "RUST_LOG", "XDG_RUNTIME_DIR", "LCEMBED_ISA"] {
        command.env_remove(name);
    }
    command
}

/// Standard output and standard error of a run that succeeded.
pub fn printed(output: Output) -> [String; 2] {
    let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{}: {printed:?}", output.status);
    printed
}

/// A processor that this process may use.
pub fn first_core() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    list.trim().chars().take_while(char::is_ascii_digit).collect()
}

pub struct Job(TempDir);

impl Job {
    pub fn new(curves: usize, points: usize) -> Self {
        let job = Self(TempDir::new().unwrap());
        lcembed::testing::write_seeded_weights("astromer1".parse().unwrap(), job.path("weights.safetensors")).unwrap();
        let mut table = "id,mjd,mag\n".to_owned();
        for (id, point) in (0..curves).flat_map(|id| (0..points).map(move |point| (id, point))) {
            writeln!(table, "{id},{},{:.3}", 58000 + 3 * point, 17.0 + ((id + 1) as f64 * point as f64).sin()).unwrap();
        }
        std::fs::write(job.path("curves.csv"), table).unwrap();
        job
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn embed(&self, wrapper: &[&str]) -> Command {
        let mut command = lcembed(wrapper);
        command.current_dir(&self.0).args(["embed", "curves.csv", "-o", "out.parquet"]);
        command.args(["--model", "astromer1", "--weights", "weights.safetensors"]);
        command
    }

    /// The last run's output, which is removed.
    pub fn take_output(&self) -> Vec<u8> {
        let bytes = std::fs::read(self.path("out.parquet")).unwrap();
        std::fs::remove_file(self.path("out.parquet")).unwrap();
        bytes
    }
}
