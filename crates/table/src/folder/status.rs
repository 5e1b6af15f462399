//! How far the job in a folder is.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::{ColumnTypes, Manifest, Origin, SplitCurve, hats, parquet_files, split};
use crate::read::StoredFile;
use crate::{Error, Recipe, Table};

/// How far the job in an output folder is. A single file counts as a folder of one part.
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
    /// One of the curves that are split over two parts, if any is.
    pub split_curve: Option<SplitCurve>,
    /// If checksums were read, the parts that match theirs. Older parts have none, and are only decoded.
    pub verified: Option<usize>,
    pub complete: bool,
}

impl FolderStatus {
    /// Reads the manifest, and each part's footer and ids. With `verify`, it reads every part whole.
    pub fn read(folder: &Path, verify: bool) -> Result<Self, Error> {
        if folder.is_file() {
            return Self::of_file(folder, verify);
        }
        let manifest = Manifest::read_or_planned(folder)?;
        let mut recipe = manifest.recipe;
        let mut status = Self { model: recipe.model.clone(), parts: manifest.parts.len(), ..Self::default() };
        status.verified = verify.then_some(0);
        let (files, mut types) = (parquet_files(folder)?, ColumnTypes::default());
        let mut sound = Vec::new();
        for (name, input) in &manifest.parts {
            if !files.contains(name) {
                status.missing.insert(name.clone(), input.clone());
            } else if let Err(problem) = status.add_part(&folder.join(name), &mut recipe, &mut types) {
                status.damaged.insert(name.clone(), problem);
            } else {
                sound.push(name.as_str());
            }
        }
        if !manifest.separate_files {
            match split::find(folder, &sound, &types.fields()) {
                Err(ref error @ Error::Damaged { ref path, .. }) => {
                    let name = path.strip_prefix(folder).unwrap_or(path).display().to_string();
                    status.damaged.insert(name, error.to_string());
                }
                found => status.split_curve = found?,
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
        status.complete = is_sound && status.missing.is_empty() && status.split_curve.is_none();
        Ok(status)
    }

    fn of_file(path: &Path, verify: bool) -> Result<Self, Error> {
        let table = Table::open(path)?;
        let mut status = Self { model: table.recipe().model.clone(), parts: 1, ..Self::default() };
        match verify.then(|| table.verify_file()).transpose() {
            Ok(verified) => {
                status.verified = verified.map(usize::from);
                (status.finished, status.rows, status.complete) = (1, table.rows(), true);
            }
            Err(error) => {
                status.verified = Some(0);
                status.damaged.insert(path.display().to_string(), error.to_string());
            }
        }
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
