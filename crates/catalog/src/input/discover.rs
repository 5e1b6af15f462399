//! From the paths and URLs that the user names to a list of partitions.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use twox_hash::XxHash64;

use super::remote::{self, Network, Remote};
use super::{Blob, Hats, Input, Place, namesakes};
use crate::error::{Fault, Parsed};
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

    /// The folders above it, from the top, and then its name.
    pub fn segments(&self) -> Vec<String> {
        self.source.segments()
    }

    /// Its name without its format's ending.
    pub fn stem(&self) -> &str {
        self.source.stem()
    }

    /// Its path within a HATS catalogue of single files.
    pub fn pixel(&self) -> Option<&str> {
        self.pixel.as_deref()
    }

    /// Sends the request that [`stamp`](Self::stamp) and reading start with, and does not wait.
    pub fn will_open(&self) {
        Input::will_open_some(&self.inputs);
    }

    fn files(&self) -> Result<Vec<Input>, Error> {
        let with_other_half =
            |input: Input| [input.other_half("head", "phot"), Some(input)].into_iter().rev().flatten();
        Ok(files_of(&self.inputs)?.into_iter().flat_map(with_other_half).collect())
    }

    /// Changes when the size or the time of one of the files does.
    pub fn stamp(&self) -> Result<String, Error> {
        let files = self.files()?;
        Input::will_open_some(&files);
        let stamps = files.iter().map(|file| file.stamp().map_err(|error| file.fail(error)));
        Ok(stamps.collect::<Result<Vec<_>, _>>()?.join("; "))
    }

    /// A hash of all the files' bytes, which a copy shares. `None` where that would take a download.
    pub fn fingerprint(&self) -> Result<Option<String>, Error> {
        if self.inputs.iter().any(|input| input.path().is_none()) {
            return Ok(None);
        }
        let (mut hasher, mut buffer) = (XxHash64::with_seed(0), vec![0; 128 << 10]);
        for file in self.files()? {
            let mut bytes = file.open().map_err(|error| file.fail(error))?.cursor(0);
            while let count @ 1.. = bytes.read(&mut buffer).map_err(|error| file.fail(error))? {
                hasher.write(&buffer[..count]);
            }
        }
        Ok(Some(format!("xxh64:{:016x}", hasher.finish())))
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
        for (skipped, what) in
            [(&search.unknown, "with an unknown ending"), (&search.special, "that are pipes or devices")]
        {
            if let Some(first) = skipped.first() {
                let count = skipped.len();
                log::warn!("skipped {count} file(s) {what}, such as {first}; name a file to read it anyway");
            }
        }
        let is_file = |partition: &&mut Partition| partition.pixel.is_none();
        let mut files: Vec<_> = search.partitions.iter_mut().filter(is_file).map(|file| file.source.clone()).collect();
        namesakes::tell_apart(&mut files);
        for (partition, file) in search.partitions.iter_mut().filter(is_file).zip(files) {
            *partition = file.into();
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
}

#[derive(Default)]
struct Search {
    partitions: Vec<Partition>,
    catalogues: Vec<Hats>,
    /// Each path with the query of its URL.
    seen: HashSet<(PathBuf, Option<String>)>,
    /// The names of the files, by the same key without `.gz`.
    by_unpacked_path: HashMap<(PathBuf, Option<String>), Arc<str>>,
    unknown: Vec<String>,
    special: Vec<String>,
    network: Option<Arc<Network>>,
}

fn query(input: &Input) -> Option<String> {
    if let Place::Remote(remote) = &input.place { remote.query().map(str::to_owned) } else { None }
}

impl Search {
    fn connect(&mut self, address: &str) -> io::Result<Remote> {
        let network = match &mut self.network {
            Some(network) => network,
            none => none.insert(Network::start()?),
        };
        Remote::connect(address, network.clone())
    }

    fn add_named(&mut self, name: &OsStr) -> Result<(), Error> {
        let shown = name.to_string_lossy();
        let fail = |error: io::Error| Fault::from(error).in_file(&shown);
        let (input, is_folder) = if name == "-" {
            (Input::new("stdin", Place::Held(Blob::spooled(io::stdin()).map_err(fail)?)), false)
        } else if remote::is_url(&shown) {
            let remote = self.connect(&shown).map_err(|error| Fault::from(error).in_file(&remote::redacted(&shown)))?;
            let input = Input::remote(remote);
            let is_folder = remote::redacted(&shown).ends_with('/') && !shown.contains('?')
                || input.extension().is_none() && (Hats::is_at(&input)? || !input.exists()?);
            (input, is_folder)
        } else {
            let kind = fs::metadata(name).map_err(fail)?.file_type();
            if kind.is_file() || kind.is_dir() {
                (Input::local(name.into()), kind.is_dir())
            } else {
                (Input::new(&shown, Place::Held(File::open(name).and_then(Blob::spooled).map_err(fail)?)), false)
            }
        };
        if !is_folder {
            return self.add_file(input);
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

    /// A file named twice would have each of its observations twice. Returns the path that it is known by, if it is new.
    fn if_new(&mut self, input: &Input) -> Option<PathBuf> {
        let path = input.path().and_then(|path| path.canonicalize().ok()).unwrap_or_else(|| input.name().into());
        self.seen.insert((path.clone(), query(input))).then_some(path)
    }

    fn add_file(&mut self, input: Input) -> Result<(), Error> {
        let input = input.other_half("phot", "head").unwrap_or(input);
        let Some(mut path) = self.if_new(&input) else { return Ok(()) };
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz")) {
            path.set_extension("");
        }
        if let Some(other) = self.by_unpacked_path.insert((path, query(&input)), input.name.clone()) {
            let problem =
                format!("{other} is an input too, so every point would count twice; remove one, or name the other");
            return Err(input.fail(Fault::new(problem)));
        }
        self.partitions.push(input.into());
        Ok(())
    }

    fn add_folder(&mut self, folder: &Input) -> Result<(), Error> {
        if self.if_new(folder).is_none() {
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
            if is_special(&file) {
                self.special.push(file.name().to_owned());
            } else if !file.extension().is_some_and(|ending| table::may_be_table(&file, &ending)) {
                self.unknown.extend((!is_readme).then(|| file.name().to_owned()));
            } else if !is_readme && file.other_half("spec", "head").is_none() {
                self.add_file(file)?;
            }
        }
        let is_output = |folder: &Input| folder.path().is_some_and(|path| path.join(MANIFEST).exists());
        folders.iter().filter(|folder| !is_output(folder)).try_for_each(|folder| self.add_folder(folder))
    }
}

/// Opening a pipe would wait for a writer for ever.
fn is_special(file: &Input) -> bool {
    file.path().and_then(|path| path.metadata().ok()).is_some_and(|metadata| !metadata.is_file())
}

/// The files of a HATS pixel that is a folder.
pub(super) fn pixel_files(folder: &Input) -> Result<Vec<Input>, Error> {
    Ok(list(folder)?.0.into_iter().filter(|file| file.extension().is_some() && !is_special(file)).collect())
}

/// `inputs`, with the files of each remote pixel in its place.
pub(crate) fn files_of(inputs: &[Input]) -> Result<Vec<Input>, Error> {
    let mut files = Vec::with_capacity(inputs.len());
    for (index, input) in inputs.iter().enumerate() {
        let Place::RemoteFolder(remote) = &input.place else {
            files.push(input.clone());
            continue;
        };
        Input::will_open_some(&inputs[index..]);
        let found = pixel_files(&Input::remote(remote.clone()))?;
        if found.is_empty() {
            return Err(input.fail(Fault::new("this pixel of the catalogue holds no file; copy the catalogue again")));
        }
        files.extend(found);
    }
    Ok(files)
}

/// Why a URL that is no file and no catalogue cannot be read. A refusal of either says more than that it is a folder.
fn web_folder_fault(remote: &Remote) -> Fault {
    let asked = [remote.join("hats.properties"), remote.clone()];
    let mut refusals = asked.iter().filter_map(|file| file.stamp().err());
    refusals.find(|fault| fault.io_kind() != Some(io::ErrorKind::NotFound)).unwrap_or_else(|| {
        Fault::new("the server has no such file or HATS catalogue, and a web folder cannot be listed; name its files")
    })
}

/// The files and the folders in `folder`, by name, without those that start with `.` or `_`.
pub(super) fn list(folder: &Input) -> Result<(Vec<Input>, Vec<Input>), Error> {
    let entries = || -> Parsed<(Vec<Input>, Vec<Input>)> {
        if let Place::Remote(remote) = &folder.place {
            if !remote.can_list() {
                return Err(web_folder_fault(remote));
            }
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
