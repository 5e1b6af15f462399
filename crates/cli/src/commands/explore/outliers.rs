use std::path::PathBuf;

use lcembed_explore::{OutlierOptions, Report, outlier_schema, outliers};

use super::{Failure, Session, TableArguments, results};

#[derive(clap::Args)]
pub struct Arguments {
    /// Measure the distance to this neighbour
    #[arg(short, long, value_name = "N", default_value_t = OutlierOptions::K)]
    k: usize,
    /// The most objects to measure against; a larger table gives a fixed sample
    #[arg(long, value_name = "N", default_value_t = OutlierOptions::SAMPLE)]
    sample: usize,
    /// Write id, rank and distance here [default: print them]
    #[arg(short, long, value_name = "OUT.parquet")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pub(super) table: TableArguments,
}

pub(super) fn run(arguments: &Arguments, session: Session<'_>) -> Result<Report, Failure> {
    let options = OutlierOptions { k: arguments.k, sample: arguments.sample, weights: session.weights };
    results::write(session.path, arguments.output.as_deref(), outlier_schema(session.table), &|sink| {
        outliers(session.table, &options, session.control, sink)
    })
}
