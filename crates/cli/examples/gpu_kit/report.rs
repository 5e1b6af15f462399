//! Running a step, and the report, which is written anew after each.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Outcome, carried};

const VERSION: u32 = 1;
/// Of what a failed step printed, the report keeps this many last lines.
const KEPT_LINES: usize = 12;

pub struct Task {
    pub name: String,
    arguments: Vec<String>,
}

impl Task {
    /// The `subject` and the `settings` are the command's arguments. The first is also part of the name.
    pub fn new(command: &str, subject: &[&dyn Display], settings: &[&dyn Display]) -> Self {
        let words = subject.iter().chain(settings).map(ToString::to_string);
        let arguments: Vec<String> = [command.to_owned()].into_iter().chain(words).collect();
        Self { name: arguments[..=subject.len()].join(" "), arguments }
    }

    /// What the step found.
    fn run(&self, deadline: Instant) -> Outcome<Value> {
        let folder = tempfile::tempdir()?;
        let [output, errors] = ["output", "errors"].map(|name| folder.path().join(name));
        // It also ends what the step has started, which leaves the card to the next. To it, 0 would mean no limit.
        let mut command = Command::new("timeout");
        let seconds = deadline.saturating_duration_since(Instant::now()).as_secs_f64().max(0.001);
        command.args(["--signal=KILL", &seconds.to_string()]).arg(std::env::current_exe()?).args(&self.arguments);
        command.stdout(std::fs::File::create(&output)?).stderr(std::fs::File::create(&errors)?);
        // A backtrace would push the cause out of the lines that are kept.
        let status = command.env("RUST_BACKTRACE", "0").env("TMPDIR", folder.path()).status()?;
        if status.success() {
            return Ok(serde_json::from_slice(&std::fs::read(output)?)?);
        }
        if Instant::now() >= deadline {
            return Err("it ran out of time; raise --seconds".into());
        }
        let printed = String::from_utf8_lossy(&std::fs::read(errors)?).into_owned();
        let lines: Vec<&str> = printed.lines().collect();
        Err(format!("{status}: {}", lines[lines.len().saturating_sub(KEPT_LINES)..].join("\n")).into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Serialize)]
pub struct Step {
    name: String,
    pub status: Status,
    seconds: f64,
    pub findings: Value,
}

pub struct Report {
    path: PathBuf,
    steps: Mutex<Vec<Step>>,
}

impl Report {
    pub fn new(path: &Path) -> Outcome<Self> {
        let report = Self { path: path.to_owned(), steps: Mutex::default() };
        report.write(&[], None)?;
        Ok(report)
    }

    fn steps(&self) -> MutexGuard<'_, Vec<Step>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `passed` is null until the last step has ended.
    fn write(&self, steps: &[Step], passed: Option<bool>) -> Outcome<()> {
        let build = std::fs::read_to_string(carried("build.txt")).ok();
        let report = json!({
            "version": VERSION,
            "build": build.as_deref().map(str::trim),
            "threads": lcembed::default_threads(),
            "passed": passed,
            "steps": steps,
        });
        let written = std::fs::write(&self.path, format!("{report:#}\n"));
        Ok(written.map_err(|cause| format!("cannot write {}: {cause}; change --output", self.path.display()))?)
    }

    pub fn perform(&self, task: &Task, deadline: Instant) -> Step {
        let start = Instant::now();
        let findings =
            task.run(deadline).unwrap_or_else(|error| json!({ "passed": false, "error": error.to_string() }));
        let status = match (findings["passed"].as_bool(), findings.get("skipped")) {
            (Some(false), _) => Status::Failed,
            (_, Some(_)) => Status::Skipped,
            _ => Status::Passed,
        };
        let step = Step { name: task.name.clone(), status, seconds: start.elapsed().as_secs_f64(), findings };
        eprintln!("{:<7} {:<46} {:>4.0} s  {}", format!("{status:?}"), step.name, step.seconds, step.findings);
        let mut steps = self.steps();
        steps.push(step.clone());
        if let Err(error) = self.write(&steps, None) {
            eprintln!("warning: {error}");
        }
        step
    }

    /// Whether no step failed.
    pub fn finish(self) -> Outcome<bool> {
        let steps = self.steps();
        let failed = steps.iter().filter(|step| step.status == Status::Failed).count();
        self.write(&steps, Some(failed == 0))?;
        eprintln!("{failed} of {} steps failed. The report is {}", steps.len(), self.path.display());
        Ok(failed == 0)
    }
}
