//! The subcommands that read a table of embeddings: `similar`, `outliers` and `map`.

mod curves;
mod map;
mod outliers;
mod results;
mod similar;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lcembed_backend::Threads;
use lcembed_explore::{Control, Report, Source, Weights};
use lcembed_pipeline::Output;

use crate::{progress, signals};

type Failure = Box<dyn Error + Send + Sync>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find the objects of a table that are most like one of them, like each, or like new curves
    Similar(Box<similar::Arguments>),
    /// Rank the objects of a table by their distance to their neighbours, the strangest first
    Outliers(outliers::Arguments),
    /// Write a page with a map of a table, on which a click shows an object's curve and its neighbours'
    Map(Box<map::Arguments>),
}

pub fn run(command: Command) -> crate::Outcome {
    match command {
        Command::Similar(arguments) => arguments.table.explore(&|session| similar::run(&arguments, session)),
        Command::Outliers(arguments) => arguments.table.explore(&|session| outliers::run(&arguments, session)),
        Command::Map(arguments) => arguments.table.explore(&|session| map::run(&arguments, session)),
    }
}

#[derive(clap::Args)]
struct TableArguments {
    /// A file or folder that `lcembed embed` wrote
    #[arg(value_name = "TABLE")]
    path: PathBuf,
    /// How much time, phase, period, amplitude or any column of numbers counts, such as "time=0,period=2" [default:
    /// whichever of the four the table has]
    #[arg(long, value_name = "NAME=WEIGHT,...")]
    weigh: Option<Weights>,
    /// The most busy threads [default: the cores that this process may use]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

/// What a subcommand works with.
struct Session<'a> {
    table: &'a Source,
    path: &'a Path,
    weights: Weights,
    control: Control<'a>,
    cancel: &'a Arc<AtomicBool>,
}

impl TableArguments {
    /// Opens the table, and runs `work` on the threads allowed with a progress bar.
    fn explore(&self, work: &(dyn Fn(Session<'_>) -> Result<Report, Failure> + Sync)) -> crate::Outcome {
        let table = Source::open(&self.path)?;
        let cancel = Arc::new(AtomicBool::new(false));
        let _signals = signals::watch(cancel.clone())?;
        let bar = progress::bar();
        let control = Control { cancel: &cancel, progress: &|done, stage| bar.set(done, stage.to_owned()) };
        let weights = self.weigh.clone().unwrap_or_default();
        let session = Session { table: &table, path: &self.path, weights, control, cancel: &cancel };
        let report = Threads::new(self.threads).install(|| work(session))?;
        drop(bar);
        let report = report.map_err(|failure| failure as Box<dyn Error>)?;
        report.lines.iter().for_each(|line| log::info!("{line}"));
        report.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(())
    }
}

/// Fails if writing `output` would replace the table at `table`, or add a stray part to it.
fn protect(table: &Path, output: &Path) -> Result<(), Failure> {
    if Output::from_path(table).is_ok_and(|table| table.may_write(output)) {
        return Err(
            format!("{} is part of the input {}; choose another output", output.display(), table.display()).into()
        );
    }
    Ok(())
}
