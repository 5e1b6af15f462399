use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use lcembed_catalog::Catalog;
use lcembed_explore::{Draft, MapOptions, Report};
use lcembed_pipeline::for_each_curve;
use lcembed_table::PendingFile;
use serde_json::json;

use super::curves::{self, Columns};
use super::{Failure, Session, TableArguments, protect};

#[derive(clap::Args)]
pub struct Arguments {
    /// The light curves that the table was made from: files, folders or URLs [default: show no curves]
    #[arg(long, value_name = "INPUT", num_args = 1..)]
    curves: Vec<OsString>,
    /// The page, which needs no server or network
    #[arg(short, long, value_name = "MAP.html")]
    output: PathBuf,
    /// Columns of the table to colour by, such as a kept label
    #[arg(long, alias = "color", value_name = "COL,...", value_delimiter = ',')]
    colour: Vec<String>,
    /// The most objects on the map; a larger table gives a fixed sample
    #[arg(long, value_name = "N", default_value_t = MapOptions::SAMPLE)]
    sample: usize,
    #[command(flatten)]
    pub(super) table: TableArguments,
    #[command(flatten)]
    columns: Columns,
}

pub(super) fn run(arguments: &Arguments, session: Session<'_>) -> Result<Report, Failure> {
    let path = &arguments.output;
    protect(session.path, path)?;
    let find = || Catalog::find_cancellable(&arguments.curves, session.cancel.clone());
    let catalog = (!arguments.curves.is_empty()).then(find).transpose()?;
    catalog.iter().try_for_each(|catalog| catalog.protect(path))?;
    let mut file = PendingFile::create(path)?;

    let options =
        MapOptions { colour: arguments.colour.clone(), sample: arguments.sample, weights: session.weights.clone() };
    let mut draft = Draft::new(session.table, &options, session.control)?;
    if let Some(catalog) = &catalog {
        let spec = curves::job_spec(&session, json!(arguments.columns))?;
        for_each_curve(&spec, catalog, |id, band, curve| draft.add_curve(id, band, curve)).map_err(curves::reworded)?;
    }
    let mut map = draft.finish()?;
    file.write_all(map.html.as_bytes()).map_err(|cause| lcembed_table::Error::write(path, cause))?;
    file.commit()?;
    map.report.lines.push(format!("wrote {}, {:.1} MB", path.display(), map.html.len() as f64 / 1e6));
    Ok(map.report)
}
