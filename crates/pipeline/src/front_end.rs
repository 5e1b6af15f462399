//! What the command and the Python package need besides the public API. No promise of stability covers it.

use std::path::Path;

use arrow_schema::Metadata;
pub use lcembed_catalog::is_decoding;
pub use lcembed_table::Compared;
use lcembed_table::Recipe;

pub use crate::api::explore::tab_separated;
pub use crate::spec::JobSpec;
pub use crate::words::counted;
use crate::{Error, Fault};

/// The check of recipes, for a classifier: fails unless the table with the metadata `its` can be compared with the one
/// that it was trained on. Returns any warning. Metadata that are not lcembed's pass.
pub fn check_training_recipe(its: &Metadata, trained: &Metadata, compared: Compared) -> Result<Option<String>, Error> {
    let [its, trained] = [its, trained].map(|metadata| Recipe::from_metadata(Path::new("the table"), metadata));
    let (Some(its), Some(trained)) = (its?, trained?) else { return Ok(None) };
    let warning = its.check_comparable(&trained, compared).map_err(Fault::NotAsTrained)?;
    Ok(warning.map(|warning| format!("this table is not quite like the training table: {warning}")))
}
