//! The files of a folder usually have one layout, which is then worked out only once.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_schema::SchemaRef;

use super::recognise::file_prefixes;
use super::{Mapping, Warning, split_band};
use crate::error::Parsed;
use crate::formats::InputTable;
use crate::{Input, ReadOptions};

/// All that a mapping depends on, apart from the options and the band in a file's name.
#[derive(PartialEq)]
struct Key {
    format: &'static str,
    schema: SchemaRef,
    keywords: Vec<(String, String)>,
    constants: Vec<(String, String)>,
    is_one_document: bool,
    warnings: Vec<Warning>,
    folder: String,
    prefixes: Vec<&'static str>,
    id_column: Option<Arc<str>>,
}

struct Plan {
    key: Key,
    file_band: Option<String>,
    mapping: Arc<Mapping>,
}

/// For tables that are read with the same options.
#[derive(Default)]
pub(crate) struct LastPlan(Mutex<Option<Arc<Plan>>>);

impl LastPlan {
    /// A mapping that is named after a file may be named after another. [`Mapping::id_in`] gives this one's id.
    pub fn mapping(&self, table: &InputTable, input: &Input, options: &ReadOptions) -> Parsed<Arc<Mapping>> {
        let key = Key {
            format: table.format,
            schema: table.schema.clone(),
            keywords: table.keywords.clone(),
            constants: table.constants.clone(),
            is_one_document: table.is_one_document,
            warnings: table.warnings.clone(),
            folder: input.name().strip_suffix(input.file_name()).unwrap_or(input.name()).to_owned(),
            prefixes: file_prefixes(input),
            id_column: input.id_column.clone(),
        };
        let band =
            |mapping: &Mapping| split_band(input, &mapping.survey, mapping.layout.is_by_position).1.map(str::to_owned);
        let slot = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let last = slot().clone();
        if let Some(last) = last.filter(|last| last.key == key && last.file_band == band(&last.mapping)) {
            return Ok(last.mapping.clone());
        }
        let mapping = Arc::new(Mapping::new(table, input, options)?);
        *slot() = Some(Arc::new(Plan { key, file_band: band(&mapping), mapping: mapping.clone() }));
        Ok(mapping)
    }
}
