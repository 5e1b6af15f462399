//! An output folder: one part for each input partition, and a manifest that says which job they belong to.
//!
//! A part exists only when whole, and its footer names its model, options and input. So the folder is its own state,
//! and shards need no locks: each writes its own parts, and the files that several may write have the same contents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use lcembed_catalog::Error as CatalogError;
use lcembed_catalog::{Catalog, Input, MANIFEST, PendingFile, StoredTable, TableShape, remove_abandoned_files};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Shard, Summary};

pub(crate) const MODEL: &str = "lcembed.model";
pub(crate) const WEIGHTS: &str = "lcembed.weights_sha256";
pub(crate) const OPTIONS: &str = "lcembed.options";
pub(crate) const STAMP: &str = "lcembed.input";
const FORMAT_VERSION: u64 = 1;
const START_ANEW: &str = "use another folder, or delete this one";

/// One table to write.
pub(crate) struct Task {
    pub inputs: Vec<Input>,
    pub path: Option<PathBuf>,
    /// The state of the inputs before they were read.
    pub stamp: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Manifest {
    format_version: u64,
    #[serde(flatten)]
    recipe: Recipe,
    is_hats: bool,
    /// The input of each part, by the part's path.
    parts: BTreeMap<String, String>,
}

/// All that decides the embeddings, but for the input.
#[derive(Deserialize, Serialize)]
struct Recipe {
    model: String,
    weights_sha256: String,
    options: Value,
}

impl Recipe {
    fn from_metadata<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Self {
        let text = |key| get(key).unwrap_or_default();
        let options = serde_json::from_str(text(OPTIONS)).unwrap_or_default();
        Self { model: text(MODEL).to_owned(), weights_sha256: text(WEIGHTS).to_owned(), options }
    }

    /// How `self`, the earlier one, differs from `now`.
    fn difference(&self, now: &Self) -> Option<String> {
        if self.model != now.model {
            return Some(format!("its model is {}, not {}", self.model, now.model));
        }
        if self.weights_sha256 != now.weights_sha256 {
            return Some(format!("its weights have the SHA-256 {}, not {}", self.weights_sha256, now.weights_sha256));
        }
        let mut keys =
            [&self.options, &now.options].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
        let key = keys.find(|&key| self.options[key] != now.options[key])?;
        let shown = |options: &Value| options[key].get("name").unwrap_or(&options[key]).to_string();
        Some(format!("its option `{key}` is {}, not {}", shown(&self.options), shown(&now.options)))
    }
}

impl Manifest {
    fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(MANIFEST);
        let fail = |problem: String| CatalogError::Input {
            file: path.display().to_string(),
            place: None,
            kind: lcembed_catalog::InputFault::Invalid,
            problem,
        };
        let damaged =
            |error: serde_json::Error| fail(format!("it is damaged ({error}); delete it and run the job again"));
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| fail(format!("cannot read it: {error}")))?,
        };
        let json: Value = serde_json::from_slice(&text).map_err(damaged)?;
        if let Some(version) = json["format_version"].as_u64().filter(|version| *version > FORMAT_VERSION) {
            return Err(fail(format!(
                "it has format version {version}, and this lcembed knows {FORMAT_VERSION}; upgrade"
            ))
            .into());
        }
        Ok(Some(serde_json::from_value(json).map_err(damaged)?))
    }

    fn difference(&self, now: &Self) -> Option<String> {
        let only_in = |a: &'_ Self, b: &Self| {
            a.parts.iter().find(|(part, _)| !b.parts.contains_key(*part)).map(|(_, input)| input.clone())
        };
        self.recipe
            .difference(&now.recipe)
            .or_else(|| only_in(now, self).map(|input| format!("its inputs did not include {input}")))
            .or_else(|| only_in(self, now).map(|input| format!("its inputs also included {input}")))
    }
}

/// Makes sure that the folder can be written, before any work is done.
pub(crate) fn prepare(catalog: &Catalog, folder: &Path) -> Result<(), Error> {
    catalog.protect(folder)?;
    fs::create_dir_all(folder).map_err(|error| CatalogError::output(folder, error))?;
    Ok(PendingFile::create(&folder.join(MANIFEST)).map(drop)?)
}

pub(crate) struct Folder<'a> {
    path: &'a Path,
    catalog: &'a Catalog,
    recipe: Recipe,
    /// In the order of the partitions.
    parts: Vec<PathBuf>,
}

impl<'a> Folder<'a> {
    /// Claims the folder for this job, or checks that it is this job's.
    pub fn open(path: &'a Path, catalog: &'a Catalog, shape: &TableShape) -> Result<Self, Error> {
        let names = catalog.part_names()?;
        let inputs = catalog.partitions().iter().map(|partition| partition.name().to_owned());
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            recipe: Recipe::from_metadata(|key| shape.metadata.get(key).map(String::as_str)),
            is_hats: catalog.hats().is_some(),
            parts: names.iter().cloned().zip(inputs).collect(),
        };
        let pending =
            || PendingFile::holding(&path.join(MANIFEST), format!("{:#}\n", serde_json::json!(manifest)).as_bytes());
        match Manifest::read(path)? {
            None => pending()?.commit_if_new()?,
            Some(earlier) => match earlier.difference(&manifest) {
                None => {}
                // A job that wrote nothing, as with a wrong column name, leaves nothing to mix with.
                Some(_) if !earlier.parts.keys().any(|part| path.join(part).exists()) => pending()?.commit()?,
                Some(difference) => {
                    return Err(Error::OtherJob {
                        folder: path.to_owned(),
                        difference: format!("{difference}; {START_ANEW}"),
                    });
                }
            },
        }
        Ok(Self { path, catalog, recipe: manifest.recipe, parts: names.iter().map(|name| path.join(name)).collect() })
    }

    /// The parts of this shard that are still to write.
    pub fn tasks(&self, shard: Option<Shard>, summary: &mut Summary) -> Result<Vec<Task>, Error> {
        let mut tasks = Vec::new();
        for (index, (partition, path)) in self.catalog.partitions().iter().zip(&self.parts).enumerate() {
            if shard.is_some_and(|shard| !shard.owns(index as u64)) {
                continue;
            }
            match partition.stamp() {
                Err(failure) => summary.failures.push(failure.into()),
                Ok(stamp) if path.exists() => {
                    let part = self.finished(path)?;
                    if part.metadata(STAMP) != Some(&stamp) {
                        let (input, part) = (partition.name(), path.display());
                        return Err(self.other_job(format!(
                            "the input {input} has changed since {part} was written; delete that part to redo it"
                        )));
                    }
                    summary.parts_skipped += 1;
                }
                Ok(stamp) => {
                    let folder = path.parent().unwrap_or(self.path);
                    fs::create_dir_all(folder).map_err(|error| CatalogError::output(folder, error))?;
                    tasks.push(Task {
                        inputs: partition.inputs().to_vec(),
                        path: Some(path.clone()),
                        stamp: Some(stamp),
                    });
                }
            }
        }
        Ok(tasks)
    }

    fn other_job(&self, difference: String) -> Error {
        Error::OtherJob { folder: self.path.to_owned(), difference }
    }

    fn finished(&self, path: &Path) -> Result<StoredTable, Error> {
        let part = StoredTable::open(path)?;
        match Recipe::from_metadata(|key| part.metadata(key)).difference(&self.recipe) {
            Some(difference) => Err(self.other_job(format!("in {}, {difference}; {START_ANEW}", path.display()))),
            None => Ok(part),
        }
    }

    /// Tidies up. Whichever shard finds every part there makes the folder a HATS catalogue.
    pub fn finish(&self) -> Result<(), Error> {
        let finished: Vec<_> = self.parts.iter().filter(|path| path.exists()).map(PathBuf::as_path).collect();
        remove_abandoned_files(finished.iter().copied().chain([self.path.join(MANIFEST).as_path()]));
        let Some(hats) = self.catalog.hats().filter(|_| finished.len() == self.parts.len()) else { return Ok(()) };
        let (mut rows, mut schema) = (0, None);
        for path in finished {
            let part = self.finished(path)?;
            rows += part.rows;
            schema.get_or_insert(part.schema);
        }
        let Some(mut schema) = schema else { return Ok(()) };
        Arc::make_mut(&mut schema).metadata.remove(STAMP);
        Ok(hats.write_index(self.path, schema, rows)?)
    }
}

/// How far the job in an output folder is.
#[derive(Debug, Serialize)]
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
    pub complete: bool,
}

impl FolderStatus {
    /// Reads the manifest and the footer of every part.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let problem = format!("it has no {MANIFEST}; name a folder that `lcembed embed -o` wrote");
        let manifest = Manifest::read(folder)?.ok_or(CatalogError::Input {
            file: folder.display().to_string(),
            place: None,
            kind: lcembed_catalog::InputFault::Invalid,
            problem,
        })?;
        let (mut missing, mut damaged, mut finished, mut rows) = (BTreeMap::new(), BTreeMap::new(), 0, 0);
        for (name, input) in &manifest.parts {
            let path = folder.join(name);
            let checked = StoredTable::open(&path).map_err(|error| error.to_string()).and_then(|part| {
                let difference = Recipe::from_metadata(|key| part.metadata(key)).difference(&manifest.recipe);
                difference
                    .map_or(Ok(part.rows), |difference| Err(format!("{}: {difference}; delete it", path.display())))
            });
            match checked {
                Ok(count) => (finished, rows) = (finished + 1, rows + count),
                Err(_) if !path.exists() => _ = missing.insert(name.clone(), input.clone()),
                Err(problem) => _ = damaged.insert(name.clone(), problem),
            }
        }
        let parts = manifest.parts.len();
        if manifest.is_hats && finished == parts && !folder.join("hats.properties").exists() {
            missing.insert("hats.properties".to_owned(), "the finished parts".to_owned());
        }
        let complete = missing.is_empty() && damaged.is_empty();
        Ok(Self { model: manifest.recipe.model, parts, finished, rows, missing, damaged, complete })
    }
}
