//! Everything that decides a table's numbers, apart from the light curves themselves.

mod difference;
mod growth;
mod options;
mod revisions;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use arrow_schema::Metadata;
pub use difference::{Compared, Difference};
pub use options::{Options, Share};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::write::FORMAT_VERSION;
use crate::{Error, digest, keys, restore_metadata};

const VERSION: u64 = 2;

/// How a table was made.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Recipe {
    /// Version 0 has no `reading`, and version 1 no `revisions`.
    #[serde(rename = "recipe_version", default)]
    pub version: u64,
    pub model: String,
    pub weights_sha256: String,
    pub options: Options,
    #[serde(default)]
    pub reading: Reading,
    /// The revision of each algorithm whose numbers can improve. A missing one is 1.
    #[serde(default)]
    pub revisions: BTreeMap<String, u32>,
}

/// What was found out from the inputs, rather than set by an option.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Reading {
    /// The presets in use, by name.
    pub presets: BTreeMap<String, Preset>,
    /// What the curves measure: `magnitude`, `flux`, or for different inputs both.
    pub brightness: BTreeSet<String>,
    /// For fluxes that no file calibrates: each unit, and the multiple of it that they are in.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub flux_factors: BTreeMap<String, String>,
}

/// The state of a survey preset.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Preset {
    /// Counts the corrections, from 1.
    pub revision: u32,
    /// A digest of all in the preset that changes numbers.
    pub rules: String,
}

impl Preset {
    /// `rules` is a text that changes exactly when the preset's effect does.
    pub fn new(revision: u32, rules: &str) -> Self {
        Self { revision, rules: digest(rules) }
    }
}

impl Recipe {
    /// A recipe of the current version, before any input is read.
    pub fn new(model: impl Into<String>, weights_sha256: impl Into<String>, options: Options) -> Self {
        let (model, weights_sha256) = (model.into(), weights_sha256.into());
        Self {
            version: VERSION,
            model,
            weights_sha256,
            options,
            reading: Reading::default(),
            revisions: revisions::current(),
        }
    }

    /// Whether `reading` is empty because it was not yet recorded.
    pub fn predates_presets(&self) -> bool {
        self.version == 0
    }

    /// Takes in the presets and the kinds of brightness of another part of the same table, if it can be one.
    pub(crate) fn absorb(&mut self, part: &Self) -> Result<(), Difference> {
        part.check_resumable(self)?;
        self.reading.presets.extend(part.reading.presets.clone());
        self.reading.flux_factors.extend(part.reading.flux_factors.clone());
        self.reading.brightness.extend(part.reading.brightness.iter().cloned());
        Ok(())
    }

    pub(crate) fn check_version(path: &Path, version: u64) -> Result<(), Error> {
        Error::check_version(path, version, VERSION)
    }

    pub(crate) fn to_metadata(&self) -> Metadata {
        Metadata::from([
            (keys::RECIPE_VERSION, self.version.to_string()),
            (keys::MODEL, self.model.clone()),
            (keys::WEIGHTS, self.weights_sha256.clone()),
            (keys::OPTIONS, json!(self.options).to_string()),
            (keys::READING, json!(self.reading).to_string()),
            (keys::REVISIONS, json!(self.revisions).to_string()),
        ])
    }

    /// The recipe in a table's metadata; `None` if they are not lcembed's. Errors call the table `path`.
    pub fn from_metadata(path: &Path, metadata: &Metadata) -> Result<Option<Self>, Error> {
        let metadata = restore_metadata(metadata);
        let get = |key| metadata.get(key).map(String::as_str);
        let unreadable = |key| Error::damaged(path, format!("its {key} cannot be read"));
        let number = |key| get(key).unwrap_or("0").parse().map_err(|_| unreadable(key));
        let needed = |key| get(key).ok_or_else(|| unreadable(key));
        if get(keys::FORMAT_VERSION).is_none() {
            return Ok(None);
        }
        Error::check_version(path, number(keys::FORMAT_VERSION)?, FORMAT_VERSION)?;
        let version = number(keys::RECIPE_VERSION)?;
        Self::check_version(path, version)?;
        Ok(Some(Self {
            version,
            model: needed(keys::MODEL)?.to_owned(),
            weights_sha256: needed(keys::WEIGHTS)?.to_owned(),
            options: serde_json::from_str(needed(keys::OPTIONS)?).map_err(|_| unreadable(keys::OPTIONS))?,
            reading: serde_json::from_str(get(keys::READING).unwrap_or("{}")).map_err(|_| unreadable(keys::READING))?,
            revisions: serde_json::from_str(get(keys::REVISIONS).unwrap_or("{}"))
                .map_err(|_| unreadable(keys::REVISIONS))?,
        }))
    }
}
