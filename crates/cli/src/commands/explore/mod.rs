//! The subcommands that read a table of embeddings: `similar`, `outliers` and `map`.

mod results;

use std::ffi::OsString;
use std::path::PathBuf;

use lcembed_pipeline::{Catalog, Job, MapOptions, Notes, OutlierOptions, Query, SimilarOptions, Table, Weights};

use crate::flags::{Columns, Flags, Querying};
use crate::progress;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find the nearest neighbours of some objects of a table, of all of them, or of new light curves
    Similar(Similar),
    /// Rank the objects of a table by their distance to their neighbours, the strangest first
    Outliers(Outliers),
    /// Write a web page with a map of a table, on which a click shows an object's curve and its neighbours'
    Map(Map),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").required(true))]
pub struct Similar {
    /// Find the neighbours of this object of the table; repeat for several
    #[arg(long, group = "whose", allow_negative_numbers = true)]
    id: Vec<String>,
    /// Find the neighbours of every object; the time grows as the square of their number
    #[arg(long, group = "whose")]
    all: bool,
    /// Find the neighbours of new light curves, which are embedded as the table's were, or of another table's objects
    #[arg(long, group = "whose", value_name = "FILE")]
    query: Option<PathBuf>,
    /// Number of neighbours for each object
    #[arg(short, long, value_name = "N", default_value_t = SimilarOptions::default().k)]
    k: usize,
    /// Write id, neighbour, rank, distance and the neighbour's kept columns here [default: print them]
    #[arg(short, long, value_name = "OUT.parquet")]
    output: Option<PathBuf>,
    #[command(flatten)]
    table: TableArguments,
    #[command(flatten)]
    flags: Flags<Querying>,
}

#[derive(clap::Args)]
pub struct Outliers {
    /// Measure the distance to this neighbour
    #[arg(short, long, value_name = "N", default_value_t = OutlierOptions::default().k)]
    k: usize,
    /// Maximum number of objects to measure against; a larger table gives a fixed sample
    #[arg(long, value_name = "N", default_value_t = OutlierOptions::default().sample)]
    sample: usize,
    /// Write id, rank, distance and the kept columns here [default: print them]
    #[arg(short, long, value_name = "OUT.parquet")]
    output: Option<PathBuf>,
    #[command(flatten)]
    table: TableArguments,
}

#[derive(clap::Args)]
pub struct Map {
    /// The light curves that the table was made from: files, folders or URLs [default: show no curves]
    #[arg(long, value_name = "INPUT", num_args = 1..)]
    curves: Vec<OsString>,
    /// The page, which needs no server or network
    #[arg(short, long, value_name = "MAP.html")]
    output: PathBuf,
    /// Columns of the table to colour by, such as a kept label
    #[arg(long, alias = "color", value_name = "COL,...", value_delimiter = ',')]
    colour: Vec<String>,
    /// Maximum number of objects on the map; a larger table gives a fixed sample
    #[arg(long, value_name = "N", default_value_t = MapOptions::default().sample)]
    sample: usize,
    #[command(flatten)]
    table: TableArguments,
    #[command(flatten)]
    flags: Flags<Columns>,
}

#[derive(clap::Args)]
struct TableArguments {
    /// A file or folder that `lcembed embed` wrote
    #[arg(value_name = "TABLE")]
    path: PathBuf,
    /// How much a view, period, amplitude, variability or any column of numbers counts, such as "period=2";
    /// "embedding=1" compares the vectors as they are stored [default: what the table has]
    #[arg(long, value_name = "NAME=WEIGHT,...")]
    weigh: Option<Weights>,
    /// Maximum number of threads [default: the cores that this process may use]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Replace the output even if this command did not write it
    #[arg(long)]
    force: bool,
}

pub fn run(command: Command) -> crate::Outcome {
    match command {
        Command::Similar(Similar { id, all, query, k, output, table, flags }) => table.explore(|table, weights| {
            let query = match query {
                Some(path) => Query::at(path, Job::new(flags.0)?)?,
                None if all => Query::All,
                None => Query::Ids(id),
            };
            results::deliver(table.similar(query, SimilarOptions { k, weights }), output)
        }),
        Command::Outliers(Outliers { k, sample, output, table }) => table
            .explore(|table, weights| results::deliver(table.outliers(OutlierOptions { k, sample, weights }), output)),
        Command::Map(Map { curves, output, colour, sample, table, flags }) => table.explore(|table, weights| {
            let curves = (!curves.is_empty()).then(|| Catalog::new(curves));
            let curves = curves.as_ref().map(|curves| (curves, &flags.0));
            let mut map = table.map(curves, &MapOptions { colour, sample, weights }, Some(&output))?;
            map.notes.lines.push(format!("wrote {}, {:.1} MB", output.display(), map.html.len() as f64 / 1e6));
            Ok(map.notes)
        }),
    }
}

impl TableArguments {
    fn explore(self, work: impl FnOnce(Table, Weights) -> crate::Outcome<Notes>) -> crate::Outcome {
        let table = Table::open_any(&self.path)?.with_threads(self.threads.unwrap_or(0)).forced(self.force);
        let notes = progress::watch(|control| work(table.controlled_by(control), self.weigh.unwrap_or_default()))??;
        notes.lines.iter().for_each(|line| log::info!("{line}"));
        notes.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(())
    }
}
