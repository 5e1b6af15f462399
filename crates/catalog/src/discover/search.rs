//! Walks the paths and URLs that the user names.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Catalog, Hats, Partition};
use crate::error::Fault;
use crate::input::{Network, Sorted, is_special, is_url, list, redacted, sort_files, tell_apart};
use crate::{Error, Input, MANIFEST};

#[derive(Default)]
pub(super) struct Search {
    partitions: Vec<Partition>,
    catalogues: Vec<Hats>,
    /// Each path with the query of its URL.
    seen: HashSet<(PathBuf, Option<String>)>,
    /// The names of the files, by the same key without `.gz`.
    by_unpacked_path: HashMap<(PathBuf, Option<String>), String>,
    unknown: Vec<String>,
    special: Vec<String>,
    archives: Vec<String>,
    network: Option<Arc<Network>>,
    cancel: Arc<AtomicBool>,
}

impl Search {
    pub fn new(cancel: Arc<AtomicBool>) -> Self {
        Self { cancel, ..Self::default() }
    }

    pub fn finish(mut self) -> Catalog {
        for (skipped, what) in [
            (&self.unknown, "with an unknown ending"),
            (&self.special, "that are pipes or devices"),
            (&self.archives, "that are archives beside other files"),
        ] {
            if let Some(first) = skipped.first() {
                let count = skipped.len();
                log::warn!("skipped {count} file(s) {what}, such as {first}; name a file to read it anyway");
            }
        }
        let is_file = |partition: &&mut Partition| partition.pixel.is_none();
        let mut files: Vec<_> = self.partitions.iter_mut().filter(is_file).map(|file| file.source.clone()).collect();
        tell_apart(&mut files);
        for (partition, file) in self.partitions.iter_mut().filter(is_file).zip(files) {
            *partition = file.into();
        }
        let is_all_hats = self.catalogues.len() == 1 && self.partitions.iter().all(|part| part.pixel.is_some());
        Catalog { partitions: self.partitions, hats: self.catalogues.pop().filter(|_| is_all_hats) }
    }

    fn connect(&mut self, address: &str) -> io::Result<Input> {
        let network = match &mut self.network {
            Some(network) => network,
            none => none.insert(Network::start(self.cancel.clone())?),
        };
        Input::from_url(address, network.clone())
    }

    pub fn add_named(&mut self, name: &OsStr) -> Result<(), Error> {
        let shown = name.to_string_lossy();
        let fail = |error: io::Error| Fault::from(error).in_file(&shown);
        let (input, is_folder) = if name == "-" {
            (Input::spooled("stdin", io::stdin()).map_err(fail)?, false)
        } else if is_url(&shown) {
            let input = self.connect(&shown).map_err(|error| Fault::from(error).in_file(&redacted(&shown)))?;
            // On a web server, an address that ends with a slash may still give a table.
            let has_slash = redacted(&shown).ends_with('/') && !shown.contains('?');
            let is_folder = has_slash && shown.get(..3).is_some_and(|scheme| scheme.eq_ignore_ascii_case("s3:"))
                || (has_slash || input.extension().is_none()) && (Hats::is_at(&input)? || !input.exists()?);
            (input, is_folder)
        } else {
            let kind = fs::metadata(name).map_err(fail)?.file_type();
            if kind.is_file() || kind.is_dir() {
                (Input::local(name.into()), kind.is_dir())
            } else {
                (File::open(name).and_then(|pipe| Input::spooled(&shown, pipe)).map_err(fail)?, false)
            }
        };
        if !is_folder {
            return self.add_file(input, None);
        }
        let before = self.partitions.len();
        self.add_folder(&input)?;
        if self.partitions.is_empty() {
            let problem = "this folder holds no light-curve file of a known format; name the files to read";
            return Err(input.fail(Fault::new(problem)));
        }
        if self.partitions.len() == before {
            log::warn!("{}: this folder adds no file to read", input.name());
        }
        Ok(())
    }

    /// The canonical path of an input, or `None` if it was seen before. A file that is named twice is read once.
    /// `folder` is the canonical path of the folder that it was listed in.
    fn if_new(&mut self, input: &Input, folder: Option<&Path>) -> Option<PathBuf> {
        let canonical = |path: &Path| match (folder, path.file_name()) {
            (Some(folder), Some(name)) if input.is_plain_file => Some(folder.join(name)),
            _ => path.canonicalize().ok(),
        };
        let path = input.path().and_then(canonical).unwrap_or_else(|| input.name().into());
        self.seen.insert((path.clone(), input.query())).then_some(path)
    }

    fn add_file(&mut self, input: Input, folder: Option<&Path>) -> Result<(), Error> {
        let input = input.other_half("phot", "head").unwrap_or(input);
        let Some(mut path) = self.if_new(&input, folder) else { return Ok(()) };
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz")) {
            path.set_extension("");
        }
        if let Some(other) = self.by_unpacked_path.insert((path, input.query()), input.name().to_owned()) {
            let problem =
                format!("{other} is an input too, so every point would count twice; remove one, or name the other");
            return Err(input.fail(Fault::new(problem)));
        }
        self.partitions.push(input.into());
        Ok(())
    }

    fn add_folder(&mut self, folder: &Input) -> Result<(), Error> {
        let Some(canonical) = self.if_new(folder, None) else { return Ok(()) };
        if let Some((hats, partitions)) = Hats::open(folder)? {
            self.catalogues.push(hats);
            self.partitions.extend(partitions);
            return Ok(());
        }
        let (files, mut folders) = list(folder)?;
        folders.retain(|folder| !folder.path().is_some_and(|path| path.join(MANIFEST).exists()));
        let (special, files): (Vec<_>, _) = files.into_iter().partition(is_special);
        let Sorted { tables, unknown } = sort_files(files);
        self.special.extend(special.iter().map(|file| file.name().to_owned()));
        self.unknown.extend(unknown.iter().map(|file| file.name().to_owned()));
        // An archive beside files is usually their packed copy, so only a folder of archives alone has them read.
        let (archives, tables): (Vec<_>, Vec<_>) = tables.into_iter().partition(Input::has_archive_ending);
        let is_alone = tables.is_empty() && folders.is_empty();
        self.archives.extend(archives.iter().filter(|_| !is_alone).map(|file| file.name().to_owned()));
        (if is_alone { archives } else { tables })
            .into_iter()
            .try_for_each(|file| self.add_file(file, Some(&canonical)))?;
        folders.iter().try_for_each(|folder| self.add_folder(folder))
    }
}
