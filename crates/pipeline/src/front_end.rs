//! What the command and the Python package need besides the public API. No promise of stability covers it.

use std::path::Path;

use arrow_schema::Metadata;
pub use lcembed_catalog::is_decoding;
use lcembed_table::Recipe;
pub use lcembed_table::{Compared, OutputKind};

pub use crate::api::explore::tab_separated;
pub use crate::spec::JobSpec;
pub use crate::words::counted;
use crate::{Error, Fault};

/// Fails if writing `path` would replace a file that is not an earlier output of this kind.
pub fn check_replaceable(path: &Path, kind: OutputKind<'_>) -> Result<(), Error> {
    Ok(kind.check_replaceable(path)?)
}

/// The check of recipes, for a classifier: fails unless the table with the metadata `its` can be compared with the one
/// that it was trained on. Returns any warning. Metadata that are not lcembed's pass.
pub fn check_training_recipe(its: &Metadata, trained: &Metadata, compared: Compared) -> Result<Option<String>, Error> {
    let [its, trained] = [its, trained].map(|metadata| Recipe::from_metadata(Path::new("the table"), metadata));
    let (Some(its), Some(trained)) = (its?, trained?) else { return Ok(None) };
    let warning = its.check_comparable(&trained, compared).map_err(Fault::NotAsTrained)?;
    Ok(warning.map(|warning| format!("this table is not quite like the training table: {warning}")))
}
