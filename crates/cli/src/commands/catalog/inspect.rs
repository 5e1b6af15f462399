use std::ffi::OsString;

use lcembed_pipeline::{Catalog, Control};

use crate::flags::{Flags, Reading};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, HATS catalogues, or s3:// and https:// URLs; - is standard input. Or one table of embeddings
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// Print JSON, with the time range and the sums of values and errors
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags<Reading>,
}

pub fn run(Arguments { inputs, json, flags }: Arguments) -> crate::Outcome {
    let found = Catalog::new(inputs).inspect(&flags.0, &Control::default())?;
    found.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    Ok(terminal::print(if json { &found.json } else { &found.text })?)
}
