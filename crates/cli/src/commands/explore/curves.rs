//! Light curves that go with a table are read as its own were, but for what these options change.

use lcembed_pipeline::JobSpec;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{Failure, Session};

#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Reading curves (by default, as the table's own were read)")]
pub struct Columns {
    /// A preset, a preset file, or none
    #[arg(long, value_name = "NAME|FILE")]
    survey: Option<String>,
    /// The object
    #[arg(long, value_name = "COL")]
    #[serde(rename = "id")]
    id_column: Option<String>,
    /// The time
    #[arg(long, value_name = "COL")]
    time: Option<String>,
    /// The magnitude
    #[arg(long, value_name = "COL", conflicts_with = "flux")]
    mag: Option<String>,
    /// The flux
    #[arg(long, value_name = "COL")]
    flux: Option<String>,
    /// The uncertainty, or none
    #[arg(long, value_name = "COL")]
    error: Option<String>,
    /// The band, or none
    #[arg(long, value_name = "COL")]
    band: Option<String>,
    /// The unit of the times
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<String>,
    /// The magnitude of a flux of 1
    #[arg(long, value_name = "MAG", allow_negative_numbers = true)]
    zero_point: Option<String>,
}

/// The table's own job, with the options that are set in `changes`, a struct whose fields are named as keywords.
pub fn job_spec(session: &Session<'_>, changes: Value) -> Result<JobSpec, Failure> {
    let mut keywords: Map<String, Value> = serde_json::from_value(changes)?;
    keywords.retain(|_, value| !value.is_null());
    let mut spec = match session.table.recipe() {
        Some(recipe) => JobSpec::from_recipe(recipe, keywords)?,
        None => JobSpec::from_keywords(keywords)?,
    };
    spec.read.cancel = session.cancel.clone();
    Ok(spec)
}

/// Here, `--id` names an object rather than a column.
pub fn reworded(error: impl ToString) -> Failure {
    error.to_string().replace("‹id›", "‹id_column›").replace("‹id=", "‹id_column=").into()
}
