//! The subcommands `train` and `classify`.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use lcembed_pipeline::{Classifier, Job, Table, TrainOptions};

use super::catalog::embed::run_job;
use crate::flags::{Classifying, Flags};
use crate::progress;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Train a classifier on the labelled objects of a table, print its cross-validated score, and write it as ONNX
    Train(Train),
    /// Give each object of a catalogue, or of a table of embeddings, a class and the probability of each class
    Classify(Classify),
}

#[derive(clap::Args)]
pub struct Train {
    /// A file or folder that `lcembed embed` wrote, best with --view shape and --features
    #[arg(value_name = "TABLE")]
    path: PathBuf,
    /// The column of classes; objects without one are left out
    #[arg(long, value_name = "COL")]
    label: String,
    /// The classifier
    #[arg(short, long, value_name = "MODEL.onnx")]
    output: PathBuf,
    /// More columns of numbers to learn from, such as a kept parallax
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// Learn from the period and the features alone
    #[arg(long)]
    no_network: bool,
    /// For the folds and the training
    #[arg(long, default_value_t)]
    seed: u64,
    /// Maximum number of threads [default: the cores that this process may use]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Replace the output even if it is not a classifier
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct Classify {
    /// What `lcembed train` wrote
    #[arg(value_name = "MODEL.onnx")]
    classifier: PathBuf,
    /// Light curves, as for `lcembed embed`, which are embedded as the training table was; or tables of embeddings
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// OUT.parquet for one file; a folder for one part per input partition, which a rerun resumes
    #[arg(short = 'o', long = "output", value_name = "PATH", help_heading = "Output")]
    path: PathBuf,
    #[command(flatten)]
    flags: Flags<Classifying>,
}

pub fn run(command: Command) -> crate::Outcome {
    match command {
        Command::Train(Train { path, label, output, columns, no_network, seed, threads, force }) => {
            let table = Table::open_any(&path)?.with_threads(threads.unwrap_or(0)).forced(force);
            let options = TrainOptions { label, columns, network: !no_network, seed };
            let (_, evaluation) =
                progress::watch(|control| table.controlled_by(control).train(&options, Some(&output)))??;
            writeln!(std::io::stdout(), "{evaluation}")?;
            log::info!("wrote {}", output.display());
            Ok(())
        }
        Command::Classify(Classify { classifier, inputs, path, flags }) => {
            run_job(Job::new(flags.0)?.classifying(Classifier::open(classifier)?), inputs, &path)
        }
    }
}
