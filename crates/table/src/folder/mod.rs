//! An output folder: one part for each input, and a manifest that says which job they belong to.
//!
//! A part gets its name only when it is complete, and its footer records its recipe and its input. So the files
//! themselves say how far the job is, and shards need no locks. Just before its first part appears, a job claims the
//! folder by creating the manifest, which only one process can do. When several shards write any other file, they
//! all write the same contents.

mod hats;
mod manifest;
mod names;
mod split;
mod status;
mod tasks;
mod types;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use arrow_array::StringArray;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
pub use hats::HatsIndex;
pub use manifest::MANIFEST;
pub(crate) use manifest::Manifest;
use manifest::PLANNED;
use names::Naming;
pub use names::PartInput;
pub use split::SplitCurve;
pub use status::FolderStatus;
pub use tasks::ArrayTask;
pub(crate) use types::ColumnTypes;

use crate::columns::{ID, cast};
use crate::read::StoredFile;
use crate::write::{ListType, metadata_for};
use crate::{Difference, Error, PendingFile, Reading, Recipe, Writer, keys, remove_abandoned_files};
use lcembed_common::atomic::{LONGEST_NAME, temporary_files};

/// The state of a part's input when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Its size, and its time or ETag.
    pub stamp: String,
    /// A hash of its contents, if it was local. Older parts have none.
    pub fingerprint: Option<String>,
    /// A hash of what the joined table supplied for this part's rows. Older parts have none.
    pub join_fingerprint: Option<String>,
}

impl Origin {
    /// `None` if the file was not written as a part of a folder.
    fn of(part: &StoredFile) -> Option<Self> {
        let text = |key| part.metadata(key).map(str::to_owned);
        let (fingerprint, join_fingerprint) = (text(keys::INPUT_FINGERPRINT), text(keys::JOIN_FINGERPRINT));
        Some(Self { stamp: text(keys::INPUT_STAMP)?, fingerprint, join_fingerprint })
    }
}

/// The Parquet files that readers of the folder would find, by their paths within it.
fn parquet_files(folder: &Path) -> Result<BTreeSet<String>, Error> {
    let (mut files, mut unvisited) = (BTreeSet::new(), vec![String::new()]);
    while let Some(within) = unvisited.pop() {
        let path = folder.join(&within);
        for entry in fs::read_dir(&path).map_err(|error| Error::read(&path, error))? {
            let entry = entry.map_err(|error| Error::read(&path, error))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_hats_level = name == hats::DATASET || name.starts_with("Norder=") || name.starts_with("Dir=");
            if name.ends_with(".parquet") && !name.starts_with(['.', '_']) {
                files.insert(format!("{within}{name}"));
            } else if is_hats_level && entry.path().is_dir() {
                unvisited.push(format!("{within}{name}/"));
            }
        }
    }
    Ok(files)
}

fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::write(path, error)),
        _ => Ok(()),
    }
}

/// Whether a job has written a part, or has claimed the folder and is about to.
fn is_in_use(folder: &Path, manifest: &Manifest) -> Result<bool, Error> {
    // Look for temporary files first, since one may become a part meanwhile. Jobs with recipe version 0 wrote the
    // manifest before anything else, so their temporary files do not show that a part is about to appear.
    let is_begun = !manifest.recipe.predates_presets()
        && !temporary_files(manifest.parts.keys().map(|part| folder.join(part))).is_empty();
    Ok(is_begun || parquet_files(folder)?.iter().any(|file| manifest.parts.contains_key(file)))
}

/// A job's output folder. Its parts can be committed from several threads and processes at once.
pub struct Folder {
    path: PathBuf,
    /// As this job would write it.
    manifest: Manifest,
    /// In the order of the inputs.
    parts: Vec<String>,
    /// The Parquet files that were there at the start.
    found: BTreeSet<String>,
    /// How the existing parts declare their embeddings. New parts follow them if they can, which saves rewriting those.
    lists: ListType,
    is_claimed: AtomicBool,
    warnings: Vec<String>,
}

impl Folder {
    /// Makes sure that the folder can be written, before any work is done.
    pub fn prepare(path: &Path) -> Result<(), Error> {
        fs::create_dir_all(path).map_err(|error| Error::write(path, error))?;
        Ok(PendingFile::create(&path.join(MANIFEST)).map(drop)?)
    }

    /// The recipe of the job that has begun this folder, if any has.
    pub fn recipe(path: &Path) -> Result<Option<Recipe>, Error> {
        match Manifest::read(path)? {
            Some(manifest) if is_in_use(path, &manifest)? => Ok(Some(manifest.recipe)),
            _ => Ok(None),
        }
    }

    /// Checks that the folder is free or this job's, and gives each input its part. `recipe.reading` holds every
    /// preset that the job might use. With `separate_files`, an id and band may be in several parts, now and in reruns.
    pub fn open(path: &Path, recipe: &Recipe, inputs: &[PartInput], separate_files: bool) -> Result<Self, Error> {
        let mut earlier = Manifest::read(path)?;
        let mut found = parquet_files(path)?;
        if let Some(manifest) = &earlier
            && !manifest.parts.keys().any(|part| found.contains(part))
        {
            if is_in_use(path, manifest)? {
                found = parquet_files(path)?;
            } else {
                // The earlier job wrote no part, so this job can take the folder over.
                remove(&path.join(MANIFEST))?;
                earlier = None;
            }
        }
        let is_hats = inputs.iter().any(|input| input.pixel.is_some());
        if is_hats && earlier.is_none() {
            hats::check_is_ours(path)?;
        }
        let separate_files = separate_files || earlier.as_ref().is_some_and(|earlier| earlier.separate_files);
        let mut folder = Self {
            path: path.to_owned(),
            manifest: Manifest::new(recipe.clone(), is_hats, separate_files),
            parts: Vec::new(),
            found,
            lists: ListType::Plain,
            is_claimed: AtomicBool::new(earlier.is_some()),
            warnings: Vec::new(),
        };
        let mut naming = Naming::new(inputs);
        if let Some(earlier) = &earlier {
            earlier.recipe.check_resumable(recipe).map_err(|difference| folder.other_job(None, difference))?;
            folder.keep_listed(earlier, &mut naming)?;
        }
        folder.adopt_strays(earlier.as_ref(), &mut naming)?;
        folder.parts = naming.finish();
        let first_part = folder.parts.iter().find(|part| folder.found.contains(*part));
        if let Some(Ok(part)) = first_part.map(|part| StoredFile::open(&path.join(part))) {
            folder.lists = ListType::of(part.declared_schema().fields());
        }
        let names = inputs.iter().map(|input| input.name.clone());
        folder.manifest.parts = folder.parts.iter().cloned().zip(names).collect();

        match earlier {
            Some(earlier) => {
                let now = folder.manifest.with_recipe(earlier.recipe.grown_to(recipe));
                if !(now.parts.keys().eq(earlier.parts.keys())
                    && (&now.recipe, now.separate_files) == (&earlier.recipe, earlier.separate_files))
                {
                    now.pending(&path.join(MANIFEST))?.commit()?;
                }
            }
            None => match (0..inputs.len()).find_map(|index| folder.finished(index).ok().flatten()) {
                Some((its_recipe, _)) => folder.claim(its_recipe)?,
                None => {
                    let recipe = Recipe { reading: Reading::default(), ..recipe.clone() };
                    folder.manifest.with_recipe(recipe).pending(&path.join(PLANNED))?.commit()?;
                }
            },
        }
        Ok(folder)
    }

    /// Matches the manifest's parts with their inputs. Fails if this job lacks one of those inputs.
    fn keep_listed(&mut self, earlier: &Manifest, naming: &mut Naming) -> Result<(), Error> {
        // Skip names that are too long for a file: those parts cannot exist.
        let listed = earlier.parts.iter().filter(|(part, _)| part.len() <= LONGEST_NAME);
        for (part, input) in naming.keep(listed.map(|(part, input)| (part.as_str(), input.as_str())).collect()) {
            if self.found.contains(part) || Path::new(input).exists() {
                return Err(self.other_job(None, Difference::Input { input: input.to_owned() }));
            }
            self.warnings.push(format!("{input} is no longer an input and was never embedded, so it is left out"));
        }
        Ok(())
    }

    /// Matches parts that the manifest does not list with their inputs, so that those inputs are not embedded twice.
    fn adopt_strays(&self, earlier: Option<&Manifest>, naming: &mut Naming) -> Result<(), Error> {
        let mut strays = Vec::new();
        for name in self.found.iter().filter(|name| earlier.is_none_or(|earlier| !earlier.parts.contains_key(*name))) {
            let Ok(file) = StoredFile::open(&self.path.join(name)) else { continue };
            if Origin::of(&file).is_some() {
                let is_ours = file.recipe()?.check_resumable(&self.manifest.recipe);
                is_ours.map_err(|difference| self.other_job(Some(name), difference))?;
                strays.push((name, file.metadata(keys::INPUT_NAME).unwrap_or_default().to_owned()));
            }
        }
        let unmatched = naming.keep(strays.iter().map(|(part, input)| (part.as_str(), input.as_str())).collect());
        match unmatched.first() {
            None => Ok(()),
            Some((part, _)) if earlier.is_none() => Err(self.other_job(Some(part), Difference::Stray)),
            Some((part, _)) => Err(Error::StrayPart { path: self.path.join(part) }),
        }
    }

    fn other_job(&self, part: Option<&str>, difference: Difference) -> Error {
        Error::other_job(&self.path, part, difference)
    }

    /// Claims the folder for this job, and fails if another job claimed it first. `recipe` is a finished part's.
    fn claim(&self, recipe: Recipe) -> Result<(), Error> {
        if self.is_claimed.load(Ordering::Acquire) {
            return Ok(());
        }
        let path = self.path.join(MANIFEST);
        if !path.exists() {
            self.manifest.with_recipe(recipe).pending(&path)?.commit_if_new()?;
        }
        remove(&self.path.join(PLANNED))?;
        let first = Manifest::read(&self.path)?.ok_or_else(|| Error::NoManifest { folder: self.path.clone() })?;
        first.recipe.check_resumable(&self.manifest.recipe).map_err(|difference| self.other_job(None, difference))?;
        // Inputs may arrive between the starts of two shards, so one shard may know of more inputs than the other.
        if !self.parts.iter().all(|part| first.parts.contains_key(part)) {
            if let Some((_, input)) = first.parts.iter().find(|(part, _)| !self.manifest.parts.contains_key(*part)) {
                return Err(self.other_job(None, Difference::Input { input: input.clone() }));
            }
            self.manifest.with_recipe(first.recipe).pending(&path)?.commit()?;
        }
        self.is_claimed.store(true, Ordering::Release);
        Ok(())
    }

    /// Problems with the folder that do not stop the job.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The path of the part of input `index`.
    pub fn part(&self, index: usize) -> PathBuf {
        self.path.join(&self.parts[index])
    }

    /// Whether a file had the part's name at the start.
    pub fn had_part(&self, index: usize) -> bool {
        self.found.contains(&self.parts[index])
    }

    /// How the part was made and from what, if it was there at the start. Fails if it is not this job's.
    pub fn finished(&self, index: usize) -> Result<Option<(Recipe, Origin)>, Error> {
        let name = &self.parts[index];
        if !self.had_part(index) {
            return Ok(None);
        }
        let (part, recipe) = StoredFile::open_part(&self.part(index))?;
        let origin = Origin::of(&part).ok_or_else(|| Error::InTheWay { path: part.path.clone() })?;
        recipe.check_resumable(&self.manifest.recipe).map_err(|difference| self.other_job(Some(name), difference))?;
        Ok(Some((recipe, origin)))
    }

    /// Visits the ids of a finished part, as text, some rows at a time.
    pub fn for_ids(&self, index: usize, mut visit: impl FnMut(&StringArray)) -> Result<(), Error> {
        for batch in StoredFile::open(&self.part(index))?.batches_of(vec![ID]) {
            for ids in batch?.columns() {
                visit(cast(ids, &DataType::Utf8)?.as_string());
            }
        }
        Ok(())
    }

    /// Makes the part's folder, and returns the path for its [`Writer`].
    pub fn begin(&self, index: usize) -> Result<PathBuf, Error> {
        let path = self.part(index);
        let folder = path.parent().unwrap_or(&self.path);
        fs::create_dir_all(folder).map_err(|error| Error::write(folder, error))?;
        Ok(path)
    }

    /// Gives a part its name. Fails if another job has claimed the folder meanwhile.
    pub fn commit(&self, index: usize, writer: Writer, reading: Reading, origin: Origin) -> Result<(), Error> {
        let recipe = Recipe { reading, ..self.manifest.recipe.clone() };
        let mut metadata = metadata_for(&recipe)
            .with(keys::INPUT_NAME, &self.manifest.parts[&self.parts[index]])
            .with(keys::INPUT_STAMP, origin.stamp);
        metadata.extend(origin.fingerprint.map(|fingerprint| (keys::INPUT_FINGERPRINT, fingerprint)));
        metadata.extend(origin.join_fingerprint.map(|fingerprint| (keys::JOIN_FINGERPRINT, fingerprint)));
        let closed = writer.close(metadata, self.lists);
        if closed.is_ok() || self.part(index).exists() {
            self.claim(recipe)?;
        }
        match closed.and_then(|closed| closed.commit()) {
            // The same shard ran on another machine, finished first and tidied up; NFS then refuses our open file.
            Err(Error::Write(error))
                if error.source.kind() == io::ErrorKind::StaleNetworkFileHandle && self.part(index).exists() =>
            {
                Ok(())
            }
            other => other.map(drop),
        }
    }

    /// Removes temporary files. Whichever shard finds all parts written also gives each column one type, checks that no
    /// curve is split over two parts, and writes a HATS catalogue's index. `is_alone` says that there are no other shards.
    pub fn finish(&self, is_alone: bool, hats: Option<&HatsIndex>) -> Result<(), Error> {
        let found = parquet_files(&self.path)?;
        let mut parts = self.manifest.ordered_parts();
        parts.retain(|part| found.contains(*part));
        if parts.is_empty() {
            return Ok(());
        }
        remove(&self.path.join(PLANNED))?;
        remove_abandoned_files(parts.iter().chain(&[MANIFEST, PLANNED]).map(|name| self.path.join(name)));
        if !(is_alone || parts.len() == self.parts.len()) || !self.is_claimed.load(Ordering::Acquire) {
            return Ok(());
        }
        let (mut types, mut recipe, mut sound) = (ColumnTypes::default(), self.manifest.recipe.clone(), Vec::new());
        for name in parts {
            // The shard that a damaged part belongs to reports it.
            let Ok((part, its_recipe)) = StoredFile::open_part(&self.path.join(name)) else { continue };
            recipe.absorb(&its_recipe).map_err(|difference| self.other_job(Some(name), difference))?;
            sound.push((name, types.add(&part)));
        }
        let fields = types.fields();
        for (name, _) in sound.iter().filter(|(_, own)| *own != fields) {
            types::widen(&StoredFile::open(&self.path.join(name))?, &fields)?;
        }
        if sound.len() < self.parts.len() {
            return Ok(());
        }
        tasks::forget(&self.path);
        let parts = Vec::from_iter(sound.iter().map(|(name, _)| *name));
        if !self.manifest.separate_files
            && let Some(curve) = split::find(&self.path, &parts, &fields)?
        {
            return Err(Error::SplitCurve { folder: self.path.clone(), curve: Box::new(curve) });
        }
        hats.map_or(Ok(()), |hats| hats.write(&self.path, &parts))
    }
}
