use std::path::{Path, PathBuf};

use lcembed_catalog::Catalog;
use lcembed_explore::{Queries, Report, SimilarOptions, Source, neighbour_schema, similar};
use lcembed_pipeline::{Job, Output};
use lcembed_table::Table;
use serde::Serialize;
use serde_json::json;

use super::curves::{self, Columns};
use super::{Failure, Session, TableArguments, protect, results};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").required(true))]
pub struct Arguments {
    /// The neighbours of this object of the table; repeat for several
    #[arg(long, group = "whose", allow_negative_numbers = true)]
    id: Vec<String>,
    /// The neighbours of every object; the time grows as the square of their number
    #[arg(long, group = "whose")]
    all: bool,
    /// The neighbours of new light curves, which are embedded as the table's were, or of another table's objects
    #[arg(long, group = "whose", value_name = "FILE")]
    query: Option<PathBuf>,
    /// The neighbours of each object
    #[arg(short, long, value_name = "N", default_value_t = 10)]
    k: usize,
    /// Write id, neighbour, rank and distance here [default: print them]
    #[arg(short, long, value_name = "OUT.parquet")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub(super) table: TableArguments,
    #[command(flatten)]
    embedding: Embedding,
}

/// What may differ between the table's job and that of the query.
#[derive(clap::Args, Serialize)]
struct Embedding {
    #[command(flatten)]
    #[serde(flatten)]
    columns: Columns,
    /// auto, or the column of periods
    #[arg(long, value_name = "auto|COL")]
    period: Option<String>,
    /// A table with one row for each object, which holds the column of periods
    #[arg(long, value_name = "TABLE")]
    join: Option<String>,
    /// The weights that the table was made with, if not the published ones
    #[arg(long, value_name = "FILE|DIR")]
    weights: Option<String>,
    /// See `lcembed devices` [default: auto]
    #[arg(long)]
    device: Option<String>,
}

pub(super) fn run(arguments: &Arguments, session: Session<'_>) -> Result<Report, Failure> {
    let output = arguments.output.as_deref();
    if let (Some(query), Some(output)) = (&arguments.query, output) {
        protect(query, results::check_output(session.path, output)?)?;
    }
    let others = arguments.query.as_ref().map(|path| read_query(path, &arguments.embedding, &session)).transpose()?;
    let queries = match &others {
        Some(others) => Queries::Others(others),
        None if arguments.all => Queries::All,
        None => Queries::Ids(&arguments.id),
    };
    let (table, options) = (session.table, SimilarOptions { k: arguments.k, weights: session.weights });
    results::write(session.path, output, neighbour_schema(table, queries), &|sink| {
        similar(table, queries, &options, session.control, sink)
    })
}

fn read_query(path: &Path, changes: &Embedding, session: &Session<'_>) -> Result<Source, Failure> {
    if Table::is_at(path) {
        return Ok(Source::open(path)?);
    }
    if session.table.recipe().is_none() {
        return Source::open(path).map_err(|_| session.table.no_recipe().into());
    }
    let job = Job::new(curves::job_spec(session, json!(changes))?).cancelled_by(session.cancel.clone());
    let catalog = Catalog::find_cancellable(&[path], session.cancel.clone())?;
    let summary = job.run(&catalog, &Output::Memory, &|done| (session.control.progress)(done.fraction, "embedding"));
    let summary = summary.map_err(curves::reworded)?;
    summary.lines().iter().for_each(|line| log::info!("{line}"));
    summary.warnings().iter().for_each(|warning| log::warn!("{warning}"));
    Ok(Source::in_memory(&path.to_string_lossy(), summary.batches[0].schema(), summary.batches)?)
}
