use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use lcembed_backend::profile;
use lcembed_catalog::Catalog;
use lcembed_pipeline::describe::counted;
use lcembed_pipeline::{Job, JobSpec, Output};

use crate::{files, progress, signals};

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, HATS catalogues, or s3:// and https:// URLs; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// OUT.parquet or OUT.npy for one file; a folder for one part per input partition, which a rerun resumes
    #[arg(short = 'o', long = "output", value_name = "PATH", help_heading = "Output")]
    path: PathBuf,
    #[command(flatten)]
    spec: JobSpec,
    /// Time each stage and layer, and write a Chrome trace
    #[arg(long, value_name = "FILE.json", help_heading = "Running")]
    profile: Option<PathBuf>,
}

pub fn run(Arguments { inputs, path, spec, profile }: Arguments) -> crate::Outcome {
    let (start, model) = (Instant::now(), spec.model.model);
    let output = Output::from_path(&path)?;
    if matches!(output, Output::Folder(_)) && inputs.iter().any(|input| input == "-") {
        return Err("standard input cannot be resumed, so it cannot go to a folder; write one file".into());
    }
    if profile.is_some() {
        profile::start();
    }
    let cancel = Arc::new(AtomicBool::new(false));
    let finding = profile::span("stage", "find");
    let catalog = Catalog::find_cancellable(&inputs, cancel.clone())?;
    drop(finding);
    let _signals = signals::watch(cancel.clone())?;
    if let Some(trace) = &profile {
        check_trace_path(trace, &spec, &catalog, &output)?;
    }

    let bar = progress::bar();
    let summary = Job::new(spec).cancelled_by(cancel).run(&catalog, &output, &|now| bar.show_job(now));
    drop(bar);
    let summary = summary?;

    summary.lines().iter().for_each(|line| log::info!("{line}"));
    summary.warnings().iter().for_each(|warning| log::warn!("{warning}"));
    let parts = match output {
        Output::Folder(_) => format!(
            "{} ({} already finished) to ",
            counted(summary.parts_written as u64, "part"),
            summary.parts_skipped
        ),
        _ => String::new(),
    };
    let device = summary.device.map(|device| format!(" on {device}")).unwrap_or_default();
    log::info!("wrote {parts}{} with {model}{device} in {:.1} s", path.display(), start.elapsed().as_secs_f64());
    if let Some(path) = &profile {
        let trace = profile::finish();
        files::write(path, |file| trace.write_chrome(file))?;
        log::info!("\n{}\n{}", trace.summary("stage"), trace.summary("layer").trim_end());
    }
    summary.failures.iter().for_each(|failure| log::error!("{failure}"));
    match summary.failures.len() {
        0 => Ok(()),
        failed => {
            Err(format!("{} could not be written; a rerun does only those", counted(failed as u64, "part")).into())
        }
    }
}

/// Fails unless the trace can be written, and replaces nothing that the job reads or writes.
fn check_trace_path(path: &Path, spec: &JobSpec, catalog: &Catalog, output: &Output) -> crate::Outcome {
    if output.may_write(path) {
        let problem =
            format!("--profile {} would replace the output; give the trace a name of its own", path.display());
        return Err(problem.into());
    }
    catalog.protect(path)?;
    files::check(path, &Vec::from_iter(spec.model.weights.iter().chain(&spec.output.join).map(PathBuf::as_path)))
}
