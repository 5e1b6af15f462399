use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use lcembed_pipeline::front_end::counted;
use lcembed_pipeline::{Catalog, Job, Output};

use crate::flags::{Embedding, Flags};
use crate::progress;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, HATS catalogues, or s3:// and https:// URLs; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// OUT.parquet or OUT.npy for one file; a folder for one part per input partition, which a rerun resumes
    #[arg(short = 'o', long = "output", value_name = "PATH", help_heading = "Output")]
    path: PathBuf,
    #[command(flatten)]
    flags: Flags<Embedding>,
    /// Time each stage and layer, and write a Chrome trace
    #[arg(long, value_name = "FILE.json", help_heading = "Running")]
    profile: Option<PathBuf>,
}

pub fn run(Arguments { inputs, path, flags, profile }: Arguments) -> crate::Outcome {
    let mut job = Job::new(flags.0)?;
    if let Some(trace) = profile {
        job = job.profiled(trace);
    }
    run_job(job, inputs, &path)
}

/// Runs the job with a progress bar, and prints its summary.
pub fn run_job(job: Job, inputs: Vec<OsString>, path: &Path) -> crate::Outcome {
    let (start, output) = (Instant::now(), Output::from_path(path)?);
    let outcome = progress::watch(|control| job.controlled_by(control).run(&Catalog::new(inputs), &output))?;
    if let Some(summary) = outcome.as_ref().map_or_else(|error| error.summary(), Some) {
        summary.lines().iter().for_each(|line| log::info!("{line}"));
        summary.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        let (written, skipped) = (counted(summary.parts_written as u64, "part"), summary.parts_skipped);
        let parts = matches!(output, Output::Folder(_)).then(|| format!("{written} ({skipped} already finished) to "));
        let (parts, seconds) = (parts.unwrap_or_default(), start.elapsed().as_secs_f64());
        let model = summary.model.map(|model| format!(" with {model} on {}", summary.device)).unwrap_or_default();
        log::info!("wrote {parts}{}{model} in {seconds:.1} s", path.display());
    }
    Ok(outcome.map(drop)?)
}
