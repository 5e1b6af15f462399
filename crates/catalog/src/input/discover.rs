//! From the paths and URLs that the user names to a list of partitions.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::remote::{self, Remote};
use super::{Blob, Hats, Input, Place, split_extension};
use crate::error::Fault;
use crate::{Error, MANIFEST, table};

/// The inputs of a job, in a fixed order.
#[derive(Clone, Default)]
pub struct Catalog {
    partitions: Vec<Partition>,
    hats: Option<Hats>,
}

/// What one part of an output folder is made from: a file, or the files of one HATS pixel.
#[derive(Clone)]
pub struct Partition {
    pub(super) source: Input,
    pub(super) inputs: Vec<Input>,
    /// The path within a HATS catalogue.
    pub(super) pixel: Option<String>,
}

impl Partition {
    /// The path or URL.
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// The files to read.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// Changes when one of the files does.
    pub fn stamp(&self) -> Result<String, Error> {
        let files = self.inputs.iter().flat_map(|input| [Some(input.clone()), input.other_half("head", "phot")]);
        let stamps = files.flatten().map(|file| file.stamp().map_err(|error| file.fail(error)));
        Ok(stamps.collect::<Result<Vec<_>, _>>()?.join("; "))
    }
}

impl From<Input> for Partition {
    fn from(input: Input) -> Self {
        Self { source: input.clone(), inputs: vec![input], pixel: None }
    }
}

impl From<Input> for Catalog {
    fn from(input: Input) -> Self {
        Self { partitions: vec![input.into()], hats: None }
    }
}

impl Catalog {
    /// Finds the files behind paths, folders and URLs. `-` is standard input.
    pub fn find(names: &[impl AsRef<OsStr>]) -> Result<Self, Error> {
        let mut search = Search::default();
        for name in names {
            search.add_named(name.as_ref())?;
        }
        if let Some(first) = search.skipped.first() {
            let count = search.skipped.len();
            log::warn!(
                "skipped {count} file(s) with an unknown ending, such as {first}; name a file to read it anyway"
            );
        }
        let is_all_hats = search.catalogues.len() == 1 && search.partitions.iter().all(|part| part.pixel.is_some());
        Ok(Self { partitions: search.partitions, hats: search.catalogues.pop().filter(|_| is_all_hats) })
    }

    /// The partitions, in the order named; those of a folder by name.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// Every file of every partition.
    pub fn inputs(&self) -> Vec<Input> {
        self.partitions.iter().flat_map(|partition| partition.inputs.iter().cloned()).collect()
    }

    /// The HATS catalogue, if the input is exactly one.
    pub fn hats(&self) -> Option<&Hats> {
        self.hats.as_ref()
    }

    /// Fails if writing `output` would replace an input.
    pub fn protect(&self, output: &Path) -> Result<(), Error> {
        let Ok(target) = output.canonicalize() else { return Ok(()) };
        let is_target = |path: &Path| path.canonicalize().is_ok_and(|path| path == target);
        let mut paths = self.partitions.iter().flat_map(|partition| &partition.inputs).filter_map(Input::path);
        let is_hats_root = self.hats.is_some() && target.join("dataset").is_dir() && !target.join(MANIFEST).exists();
        if is_hats_root || paths.any(|path| is_target(path) || path.parent().is_some_and(is_target)) {
            let problem = format!("the output {} is or holds an input; choose another output", output.display());
            return Err(Error::Options(problem));
        }
        Ok(())
    }

    /// The path of each partition's part within an output folder. It does not depend on where the inputs are.
    pub fn part_names(&self) -> Result<Vec<String>, Error> {
        if self.hats.is_some() {
            return Ok(self.partitions.iter().filter_map(|partition| partition.pixel.clone()).collect());
        }
        let paths: Vec<_> = self.partitions.iter().map(|partition| partition.source.segments()).collect();
        let shared_with_first = |path: &Vec<String>| {
            path.iter().zip(&paths[0]).take_while(|(a, b)| a == b).count().min(path.len().saturating_sub(1))
        };
        let shared = paths.iter().map(shared_with_first).min().unwrap_or(0);
        for keep_extension in [false, true] {
            let name = |path: &Vec<String>| {
                let joined = path[shared..].join("-");
                let stem = if keep_extension { &joined } else { split_extension(&joined).0 };
                // Readers of Parquet folders pass over names that start with these.
                format!("{}{stem}.parquet", if stem.starts_with(['.', '_']) { "part" } else { "" })
            };
            let names: Vec<_> = paths.iter().map(name).collect();
            if names.iter().map(|name| name.to_lowercase()).collect::<HashSet<_>>().len() == names.len() {
                return Ok(names);
            }
        }
        Err(Error::Options("two inputs would give parts of the same name; rename one, or write one file".to_owned()))
    }
}

#[derive(Default)]
struct Search {
    partitions: Vec<Partition>,
    catalogues: Vec<Hats>,
    seen: HashSet<PathBuf>,
    skipped: Vec<String>,
}

impl Search {
    fn add_named(&mut self, name: &OsStr) -> Result<(), Error> {
        let shown = name.to_string_lossy();
        let fail = |error: io::Error| Fault::from(error).in_file(&shown);
        let held = |name: &str, blob| Input { name: name.into(), place: Place::Held(blob) };
        let (input, is_folder) = if name == "-" {
            (held("stdin", Blob::spooled(io::stdin()).map_err(fail)?), false)
        } else if remote::is_url(&shown) {
            let input = Input::remote(Remote::connect(&shown).map_err(fail)?);
            let is_folder =
                shown.ends_with('/') || input.extension().is_none() && (Hats::is_at(&input) || input.stamp().is_err());
            (input, is_folder)
        } else {
            let kind = fs::metadata(name).map_err(fail)?.file_type();
            if kind.is_file() || kind.is_dir() {
                (Input::local(name.into()), kind.is_dir())
            } else {
                (held(&shown, File::open(name).and_then(Blob::spooled).map_err(fail)?), false)
            }
        };
        if !is_folder {
            self.add_file(input);
            return Ok(());
        }
        let before = self.partitions.len();
        self.add_folder(&input)?;
        if self.partitions.is_empty() {
            let problem = "this folder holds no Parquet, Arrow, CSV, text or FITS file; name the files to read";
            return Err(input.fail(Fault::new(problem)));
        }
        if self.partitions.len() == before {
            log::warn!("{}: this folder adds no file to read", input.name());
        }
        Ok(())
    }

    /// A file named twice would have each of its observations twice.
    fn is_new(&mut self, input: &Input) -> bool {
        let canonical = input.path().and_then(|path| path.canonicalize().ok());
        self.seen.insert(canonical.unwrap_or_else(|| input.name().into()))
    }

    fn add_file(&mut self, input: Input) {
        let input = input.other_half("phot", "head").unwrap_or(input);
        if self.is_new(&input) {
            self.partitions.push(input.into());
        }
    }

    fn add_folder(&mut self, folder: &Input) -> Result<(), Error> {
        if !self.is_new(folder) {
            return Ok(());
        }
        if let Some((hats, partitions)) = Hats::open(folder)? {
            self.catalogues.push(hats);
            self.partitions.extend(partitions);
            return Ok(());
        }
        let (files, folders) = list(folder)?;
        // Sky Patrol's client saves its list of stars beside their curves, which are named by number.
        let is_number = |file: &&Input| file.stem().parse::<u64>().is_ok();
        let has_index = files.len() > 1 && files.iter().filter(is_number).count() == files.len() - 1;
        for file in files.into_iter().filter(|file| !(has_index && file.stem() == "index")) {
            let is_readme = file.file_name().to_ascii_lowercase().starts_with("readme");
            if !file.extension().is_some_and(|ending| table::may_be_table(&file, &ending)) {
                self.skipped.extend((!is_readme).then(|| file.name().to_owned()));
            } else if !is_readme && file.other_half("spec", "head").is_none() {
                self.add_file(file);
            }
        }
        let is_output = |folder: &Input| folder.path().is_some_and(|path| path.join(MANIFEST).exists());
        folders.iter().filter(|folder| !is_output(folder)).try_for_each(|folder| self.add_folder(folder))
    }
}

/// The files and the folders in `folder`, by name, without those that start with `.` or `_`.
pub(super) fn list(folder: &Input) -> Result<(Vec<Input>, Vec<Input>), Error> {
    let entries = || -> io::Result<(Vec<Input>, Vec<Input>)> {
        if let Place::Remote(remote) = &folder.place {
            let (files, folders) = remote.list()?;
            let inputs = |remotes: Vec<Remote>| remotes.into_iter().map(Input::remote).collect();
            return Ok((inputs(files), inputs(folders)));
        }
        let paths = fs::read_dir(folder.path().unwrap_or(Path::new("")))?.map(|entry| Ok(Input::local(entry?.path())));
        let paths = paths.collect::<io::Result<Vec<_>>>()?;
        Ok(paths.into_iter().partition(|input| !input.path().is_some_and(Path::is_dir)))
    };
    let (mut files, mut folders) = entries().map_err(|error| folder.fail(error))?;
    for inputs in [&mut files, &mut folders] {
        inputs.retain(|input| !input.file_name().starts_with(['.', '_']));
        inputs.sort_by(|a, b| a.name.cmp(&b.name));
    }
    Ok((files, folders))
}
