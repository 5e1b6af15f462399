//! From the paths and URLs that the user names to a list of partitions.

mod hats;
mod search;

use std::ffi::OsStr;
use std::hash::Hasher;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use hats::Hats;
use search::Search;
use twox_hash::XxHash64;

use crate::input::files_of;
use crate::{Error, Input, MANIFEST};

/// The inputs of a job, in a fixed order.
#[derive(Clone, Default)]
pub struct Catalog {
    partitions: Vec<Partition>,
    hats: Option<Hats>,
}

/// What one part of an output folder is made from: a file, or the files of one HATS pixel.
#[derive(Clone)]
pub struct Partition {
    source: Input,
    inputs: Vec<Input>,
    /// The path within a HATS catalogue.
    pixel: Option<String>,
}

impl Partition {
    /// The path or URL.
    pub fn name(&self) -> &str {
        self.source.name()
    }

    /// What to give a [`Reader`](crate::Reader).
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
        Self::find_cancellable(names, Arc::default())
    }

    /// The same, but every wait for a server, now or while its files are read, ends once `cancel` is raised.
    pub fn find_cancellable(names: &[impl AsRef<OsStr>], cancel: Arc<AtomicBool>) -> Result<Self, Error> {
        let mut search = Search::new(cancel);
        for name in names {
            search.add_named(name.as_ref())?;
        }
        Ok(search.finish())
    }

    /// The partitions, in the order named; those of a folder by name.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }

    /// The inputs of every partition.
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
