//! What `lcembed inspect` says of a table.

use std::collections::BTreeMap;
use std::fmt;

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use serde::Serialize;
use serde_json::json;

use super::{Form, Table};
use crate::columns::{BAND, EMBEDDING, STATUS, cast};
use crate::{Error, Options, Recipe, Shape, keys};

/// The maximum number of bands that the text lists.
const LISTED: usize = 20;

/// A table's form, contents and recipe.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Description {
    pub form: Form,
    pub rows: u64,
    /// For a folder.
    pub parts: Option<usize>,
    pub missing_parts: usize,
    /// The rows by status.
    pub statuses: BTreeMap<String, u64>,
    /// The rows by band; `none` stands for no band.
    pub bands: BTreeMap<String, u64>,
    pub embedding: Shape,
    /// The name and type of every other column.
    pub columns: Vec<(String, String)>,
    /// The version of lcembed that wrote it.
    pub written_by: Option<String>,
    #[serde(flatten)]
    pub recipe: Recipe,
}

impl Table {
    /// Reads the columns `status` and `band`.
    pub fn describe(&self) -> Result<Description, Error> {
        let mut counts = [BTreeMap::<String, u64>::new(), BTreeMap::new()];
        for batch in self.batches(Some(&[STATUS, BAND]))? {
            for (column, counts) in batch?.columns().iter().zip(&mut counts) {
                for label in cast(column, &DataType::Utf8)?.as_string::<i32>() {
                    let label = label.unwrap_or("none");
                    match counts.get_mut(label) {
                        Some(count) => *count += 1,
                        None => _ = counts.insert(label.to_owned(), 1),
                    }
                }
            }
        }
        let [statuses, bands] = counts;
        let others = self.schema().fields().iter().filter(|field| field.name() != EMBEDDING);
        Ok(Description {
            form: self.0.form,
            rows: self.rows(),
            parts: matches!(self.0.form, Form::Folder | Form::Hats).then_some(self.files().len()),
            missing_parts: self.0.missing_parts,
            statuses,
            bands,
            embedding: self.shape().clone(),
            columns: others.map(|field| (field.name().clone(), field.data_type().to_string().to_lowercase())).collect(),
            written_by: self.schema().metadata().get(keys::PROGRAM_VERSION).cloned(),
            recipe: self.recipe().clone(),
        })
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

impl Description {
    fn form_line(&self) -> String {
        let form = match self.form {
            Form::Parquet => "a Parquet file",
            Form::Npy => "a .npy file and its ids",
            Form::Folder => "a folder",
            Form::Hats => "a HATS catalogue",
        };
        let parts = self.parts.map(|parts| format!(", with {parts} of {} parts", parts + self.missing_parts));
        format!("embeddings in {form}{}", parts.unwrap_or_default())
    }

    fn embedding_line(&self) -> String {
        let Shape { width, dtype, is_sequence, wide_bands } = &self.embedding;
        match wide_bands {
            Some(bands) => format!("{width} {dtype} for each of {}, joined", bands.join(", ")),
            None if *is_sequence => format!("a sequence of rows of {width} {dtype}"),
            None => format!("{width} {dtype}"),
        }
    }

    /// The options that differ from their defaults.
    fn options_line(&self) -> String {
        let (options, defaults) = (json!(self.recipe.options), json!(Options::default()));
        let chosen = options.as_object().into_iter().flatten().filter(|(key, value)| defaults[key] != **value);
        list(chosen.map(|(key, value)| format!("{key} {}", value.get("name").unwrap_or(value))))
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |counts: &BTreeMap<String, u64>| {
            let shown = counts.iter().take(LISTED).map(|(label, count)| format!("{count} {label}"));
            list(shown.chain((counts.len() > LISTED).then(|| format!("and {} more", counts.len() - LISTED))))
        };
        let presets = self.recipe.reading.presets.iter();
        let lines = [
            ("table", self.form_line()),
            ("model", self.recipe.model.clone()),
            ("weights", format!("SHA-256 {}", self.recipe.weights_sha256)),
            ("embedding", self.embedding_line()),
            ("rows", self.rows.to_string()),
            ("status", counted(&self.statuses)),
            ("bands", counted(&self.bands)),
            ("columns", list(self.columns.iter().map(|(name, data_type)| format!("{name} ({data_type})")))),
            ("made from", self.recipe.brightness().unwrap_or_default()),
            ("presets", list(presets.map(|(name, preset)| format!("{name} (revision {})", preset.revision)))),
            ("options", self.options_line()),
        ];
        let lines = lines.iter().filter(|(_, text)| !text.is_empty());
        f.write_str(
            &Vec::from_iter(lines.map(|(label, text)| format!("{label:<11}{}", crate::printable(text)))).join("\n"),
        )
    }
}
