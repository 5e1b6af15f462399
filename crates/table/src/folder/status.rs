//! How far the job in a folder is.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::{ColumnTypes, Manifest, Origin, hats, parquet_files};
use crate::read::StoredFile;
use crate::{Error, Recipe};

/// How far the job in an output folder is.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FolderStatus {
    pub model: String,
    pub parts: usize,
    pub finished: usize,
    pub rows: u64,
    /// The input of each missing part, by the part's path.
    pub missing: BTreeMap<String, String>,
    /// What is wrong with each part that is damaged or from another job.
    pub damaged: BTreeMap<String, String>,
    /// Parts that the manifest does not list. Other programs would read their rows with the rest.
    pub strays: Vec<String>,
    /// Parquet files that lcembed did not write as parts.
    pub other_files: Vec<String>,
    /// The columns whose types still differ between parts.
    pub mixed_columns: Vec<String>,
    /// If checksums were read, the parts that match theirs. Older parts have none, and are only decoded.
    pub verified: Option<usize>,
    pub complete: bool,
}

impl FolderStatus {
    /// Reads the manifest and the footer of every part; to `verify`, all of every part.
    pub fn read(folder: &Path, verify: bool) -> Result<Self, Error> {
        let manifest = Manifest::read_or_planned(folder)?;
        let mut recipe = manifest.recipe;
        let mut status = Self { model: recipe.model.clone(), parts: manifest.parts.len(), ..Self::default() };
        status.verified = verify.then_some(0);
        let (files, mut types) = (parquet_files(folder)?, ColumnTypes::default());
        for (name, input) in &manifest.parts {
            if !files.contains(name) {
                status.missing.insert(name.clone(), input.clone());
            } else if let Err(problem) = status.add_part(&folder.join(name), &mut recipe, &mut types) {
                status.damaged.insert(name.clone(), problem);
            }
        }
        for name in files.into_iter().filter(|name| !manifest.parts.contains_key(name)) {
            let is_part = StoredFile::open(&folder.join(&name)).is_ok_and(|file| Origin::of(&file).is_some());
            if is_part { status.strays.push(name) } else { status.other_files.push(name) }
        }
        status.mixed_columns = types.mixed();
        if manifest.is_hats && status.finished == status.parts && !hats::is_indexed(folder, status.rows) {
            status.missing.insert(hats::PROPERTIES.to_owned(), "the finished parts".to_owned());
        }
        let is_sound = status.damaged.is_empty() && status.strays.is_empty() && status.mixed_columns.is_empty();
        status.complete = is_sound && status.missing.is_empty();
        Ok(status)
    }

    fn add_part(&mut self, path: &Path, recipe: &mut Recipe, types: &mut ColumnTypes) -> Result<(), String> {
        let (part, its_recipe) = StoredFile::open_part(path).map_err(|error| error.to_string())?;
        recipe.absorb(&its_recipe).map_err(|difference| format!("{}: {difference}; delete it", path.display()))?;
        if let Some(verified) = &mut self.verified {
            *verified += usize::from(part.verify().map_err(|error| error.to_string())?);
        }
        types.add(&part);
        self.finished += 1;
        self.rows += part.rows();
        Ok(())
    }
}
