//! The file that says which job a folder's parts belong to.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::hats;
use crate::{Error, PendingFile, Recipe};

/// The file that marks a folder as the output of a job.
pub const MANIFEST: &str = "_lcembed.json";
/// The manifest of a job that has no part yet. It does not claim the folder; it only tells `status` what is planned.
pub(super) const PLANNED: &str = "_lcembed.planned.json";
const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Manifest {
    format_version: u64,
    #[serde(flatten)]
    pub recipe: Recipe,
    pub is_hats: bool,
    /// Whether an id and band may be in several parts. If so, nothing checks for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub separate_files: bool,
    /// The input of each part, by the part's path.
    pub parts: BTreeMap<String, String>,
}

impl Manifest {
    pub fn new(recipe: Recipe, is_hats: bool, separate_files: bool) -> Self {
        Self { format_version: FORMAT_VERSION, recipe, is_hats, separate_files, parts: BTreeMap::new() }
    }

    pub fn with_recipe(&self, recipe: Recipe) -> Self {
        Self { recipe, ..self.clone() }
    }

    pub fn is_in(folder: &Path) -> bool {
        [MANIFEST, PLANNED].iter().any(|name| folder.join(name).exists())
    }

    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        Self::read_file(&folder.join(MANIFEST))
    }

    pub fn read_or_planned(folder: &Path) -> Result<Self, Error> {
        // A running job writes the manifest and then deletes the plan, so look for the manifest once more at the end.
        for name in [MANIFEST, PLANNED, MANIFEST] {
            if let Some(manifest) = Self::read_file(&folder.join(name))? {
                return Ok(manifest);
            }
        }
        Err(Error::NoManifest { folder: folder.to_owned() })
    }

    fn read_file(path: &Path) -> Result<Option<Self>, Error> {
        let text = match fs::read(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            other => other.map_err(|error| Error::read(path, error))?,
        };
        let json: Value = serde_json::from_slice(&text).map_err(|error| Error::damaged(path, error))?;
        Error::check_version(path, json["format_version"].as_u64().unwrap_or(0), FORMAT_VERSION)?;
        Recipe::check_version(path, json["recipe_version"].as_u64().unwrap_or(0))?;
        let manifest: Self = serde_json::from_value(json).map_err(|error| Error::damaged(path, error))?;
        let is_inside = |part: &String| Path::new(part).components().all(|step| matches!(step, Component::Normal(_)));
        if !manifest.parts.keys().all(is_inside) {
            return Err(Error::damaged(path, "it lists a part outside the folder"));
        }
        Ok(Some(manifest))
    }

    pub fn pending(&self, path: &Path) -> Result<PendingFile, Error> {
        Ok(PendingFile::holding(path, format!("{:#}\n", json!(self)).as_bytes())?)
    }

    /// The parts in order of name or, in a HATS catalogue, of HEALPix position.
    pub fn ordered_parts(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.parts.keys().map(String::as_str).collect();
        if self.is_hats {
            names.sort_by_cached_key(|name| hats::pixel_of(name).map(hats::position));
        }
        names
    }
}
