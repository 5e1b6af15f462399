use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lcembed::{Device, Model, Parallelism, Pooling, Precision, Reduction, profile};
use lcembed_catalog::{BandGroup, Catalog, Dtype, Error, PendingFile, Shard};
use lcembed_pipeline::{Job, Output, Progress, Summary};

use super::describe::{self, count, counted};
use super::reading::{self, Reading};
use super::signals;

const MODEL: &str = "Model";
const OUTPUT: &str = "Output";
const RUNNING: &str = "Running";
const BAR_STEPS: u64 = 10_000;

#[derive(Parser)]
pub struct Arguments {
    /// OUT.parquet or OUT.npy for one file; a folder for one part per input partition, which a rerun resumes
    #[arg(short, long, value_name = "PATH", help_heading = OUTPUT)]
    output: PathBuf,
    /// Copy these columns of each object, such as its position or label
    #[arg(long, value_name = "COL,...", value_delimiter = ',', value_parser = reading::label, help_heading = OUTPUT)]
    keep: Vec<String>,
    /// One row per object, with its bands' embeddings joined
    #[arg(long, help_heading = OUTPUT)]
    wide: bool,
    /// float32 or float16
    #[arg(long, default_value = "float32", help_heading = OUTPUT)]
    dtype: Dtype,

    /// See `lcembed models`
    #[arg(long, default_value_t, help_heading = MODEL)]
    model: Model,
    /// Weights to use instead of the published ones
    #[arg(long, value_name = "FILE|DIR", help_heading = MODEL)]
    weights: Option<PathBuf>,
    /// mean, max, token, last or sequence [default: the model's]
    #[arg(long, help_heading = MODEL)]
    pooling: Option<Pooling>,
    /// How long curves are cut: beginning, end, middle, random-subsample or non-overlapping-windows; a list gives one
    /// embedding each, joined [default: the model's]
    #[arg(long = "reduction", value_name = "NAME,...", value_delimiter = ',', help_heading = MODEL)]
    reductions: Vec<Reduction>,
    /// float32, or int8, which needs AVX-512 VNNI and does not give the published model's numbers
    #[arg(long, default_value_t, help_heading = MODEL)]
    precision: Precision,
    /// For random-subsample, which also draws from each curve's id and band
    #[arg(long, default_value_t, help_heading = MODEL)]
    seed: u64,
    /// For multi-band models: the labels to embed together, as the model's bands; repeat for one row per group
    #[arg(long = "band-group", value_name = "LABEL=BAND,...", conflicts_with = "bands", help_heading = MODEL)]
    band_groups: Vec<BandGroup>,

    /// See `lcembed devices` [default: auto]
    #[arg(long, help_heading = RUNNING)]
    device: Option<Device>,
    /// The most busy threads, reading and writing included [default: the cores that this process may use]
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    threads: Option<usize>,
    /// Share out whole curves or single operations among threads: auto, curves or operations [default: auto]
    #[arg(long, value_name = "HOW", help_heading = RUNNING)]
    parallelism: Option<Parallelism>,
    /// Do share I of N [default for a folder: from the SLURM array]
    #[arg(long, value_name = "I/N", help_heading = RUNNING)]
    shard: Option<Shard>,
    /// Time each stage and layer, and write a Chrome trace
    #[arg(long, value_name = "FILE.json", help_heading = RUNNING)]
    profile: Option<PathBuf>,

    #[command(flatten)]
    reading: Reading,
    /// The largest weights file [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = reading::size, help_heading = reading::LIMITS)]
    max_weights_bytes: Option<usize>,
}

/// A job, its inputs (not yet looked up) and its output.
type Parsed = Result<(Job, Vec<OsString>, Output), Box<dyn std::error::Error>>;

/// The job that `lcembed embed` would run with these arguments.
pub fn embed_job(arguments: impl IntoIterator<Item = OsString>) -> Parsed {
    job(Arguments::try_parse_from(std::iter::once("embed".into()).chain(arguments))?)
}

fn job(arguments: Arguments) -> Parsed {
    let output = Output::from_path(&arguments.output)?;
    let (inputs, read) = arguments.reading.resolve()?;
    let mut job = Job::default();
    job.read = read;
    job.read.keep = arguments.keep;
    job.read.seed = arguments.seed;
    job.read.band_groups = arguments.band_groups;
    job.model = arguments.model;
    job.weights = arguments.weights;
    job.max_weights_bytes = arguments.max_weights_bytes.map(|bytes| bytes as u64);
    job.pooling = arguments.pooling;
    job.reductions = arguments.reductions;
    job.precision = arguments.precision;
    job.device = arguments.device;
    job.threads = arguments.threads;
    job.parallelism = arguments.parallelism;
    job.dtype = arguments.dtype;
    job.wide = arguments.wide;
    job.shard = arguments.shard;
    if job.shard.is_none() && matches!(output, Output::Folder(_)) {
        job.shard = Shard::from_slurm()?.filter(|shard| !shard.is_whole());
        job.shard.inspect(|shard| log::info!("shard {shard}, from the SLURM array; --shard 0/1 does every part"));
    }
    Ok((job, inputs, output))
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let start = Instant::now();
    let (path, profile) = (arguments.output.clone(), arguments.profile.clone());
    let (job, inputs, output) = job(arguments)?;
    let catalog = Catalog::find(&inputs)?;
    let _signals = signals::watch(job.read.cancel.clone())?;
    if let Some(path) = &profile {
        catalog.protect(path)?;
        PendingFile::create(path)?;
        profile::start();
    }

    let bar = progress_bar();
    let summary = job.run(&catalog, &output, &|progress: Progress| {
        bar.set_position((progress.fraction * BAR_STEPS as f64) as u64);
        bar.set_message(counted(progress.curves, "curve"));
    });
    drop(bar);
    let summary = summary?;

    embed_report(&summary);
    let parts = match output {
        Output::Folder(_) => format!(
            "{} ({} already finished) to ",
            counted(summary.parts_written as u64, "part"),
            summary.parts_skipped
        ),
        _ => String::new(),
    };
    let device = summary.device.map(|device| format!(" on {device}")).unwrap_or_default();
    log::info!("wrote {parts}{} with {}{device} in {:.1} s", path.display(), job.model, start.elapsed().as_secs_f64());
    if let Some(path) = &profile {
        let trace = profile::finish();
        trace.write_chrome(path).map_err(|error| Error::output(path, error))?;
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

/// Draws on a terminal only, and not before the first curves are done, so that a download can show its own.
fn progress_bar() -> ProgressBar {
    if !log::log_enabled!(log::Level::Info) {
        return ProgressBar::hidden();
    }
    let style =
        ProgressStyle::with_template("{wide_bar} {percent}%  {msg}  {eta} left").expect("the template is valid");
    ProgressBar::new(BAR_STEPS).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Logs what was read, and what became of it.
pub fn embed_report(summary: &Summary) {
    let read = &summary.report;
    describe::layouts(read).iter().for_each(|line| log::info!("{line}"));
    read.warnings.values().for_each(|warning| log::warn!("{warning}"));
    if summary.parts_written > 0 {
        describe::observations(read).iter().for_each(|line| log::info!("{line}"));
        let statuses =
            describe::list(summary.statuses.iter().map(|(status, curves)| format!("{} {status}", count(*curves))));
        log::info!("{}: {statuses}", counted(summary.statuses.values().sum(), "curve"));
    }
    if summary.cut > 0 {
        log::info!("{} cut to the model's window; see --reduction", counted(summary.cut, "curve"));
    }
    if summary.thin_windows > 0 {
        log::info!(
            "{} with a last window under 10% full, which weighs as much as a full one",
            counted(summary.thin_windows, "curve")
        );
    }
}
