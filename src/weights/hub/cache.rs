//! The Hugging Face cache, in its standard layout, used without locks: a file enters it whole, by renaming.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};

use hf_hub::{CacheRepo, Repo};
use lcembed_common::atomic::PendingFile;

use super::is_hexadecimal;
use crate::{Error, Model};

/// One model's part of the cache.
pub(super) struct Cache {
    model: Model,
    root: PathBuf,
    repository: CacheRepo,
    folder: PathBuf,
}

/// A file that may be the weights.
pub(super) struct Candidate {
    pub path: PathBuf,
    pub commit: Option<String>,
    /// It should have one of these. Empty if nothing tells.
    pub checksums: Vec<String>,
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

impl Cache {
    pub fn new(model: Model, root: PathBuf) -> Self {
        let repository = Repo::model(model.0.repository.clone());
        let folder = root.join(repository.folder_name());
        Self { model, repository: hf_hub::Cache::new(root.clone()).repo(repository), root, folder }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn blobs(&self) -> PathBuf {
        self.folder.join("blobs")
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.repository.pointer_path(commit).join(&self.model.0.file)
    }

    /// Likeliest first.
    pub fn candidates(&self) -> Vec<Candidate> {
        let entry = self.model.0;
        let main = fs::read_to_string(self.folder.join("refs/main")).unwrap_or_default();
        let mut commits = names_in(&self.folder.join("snapshots"));
        commits.sort_by_key(|commit| (Some(commit) != entry.revision.as_ref(), commit != main.trim()));

        let mut candidates = Vec::new();
        for commit in commits {
            let path = self.snapshot(&commit);
            // A snapshot links to a blob that is named after the hub's own checksum.
            let linked = fs::read_link(&path).ok().and_then(|blob| Some(blob.file_name()?.to_str()?.to_owned()));
            let checksums = match (&entry.sha256, linked.filter(|name| is_hexadecimal(name, 64))) {
                (Some(pinned), Some(linked)) if *pinned != linked => continue,
                (Some(pinned), _) => vec![pinned.clone()],
                (None, Some(linked)) => vec![linked],
                (None, None) => self.blobs_as_long_as(&path),
            };
            candidates.push(Candidate { path, commit: Some(commit), checksums });
        }
        if let Some(pinned) = &entry.sha256 {
            candidates.push(Candidate {
                path: self.blobs().join(pinned),
                commit: None,
                checksums: vec![pinned.clone()],
            });
        }
        candidates.retain(|candidate| candidate.path.is_file());
        candidates
    }

    /// Where a copy of the cache has turned links into files, the blobs still bear the checksums as their names.
    fn blobs_as_long_as(&self, path: &Path) -> Vec<String> {
        let length = |path: &Path| path.metadata().ok().map(|metadata| metadata.len());
        let mut names = names_in(&self.blobs());
        names.retain(|name| is_hexadecimal(name, 64) && length(&self.blobs().join(name)) == length(path));
        names
    }

    fn unwritable(&self) -> impl FnOnce(io::Error) -> Error {
        Error::io("write to the weights cache (set HF_HUB_CACHE to another folder)", self.blobs())
    }

    /// A file without a name, which vanishes with the process however that ends.
    pub fn private_file(&self) -> Result<File, Error> {
        fs::create_dir_all(self.blobs()).and_then(|()| tempfile::tempfile_in(self.blobs())).map_err(self.unwritable())
    }

    /// Stores verified contents, and returns their path. `is_main` says that the branch `main` is at `commit`.
    pub fn admit(&self, contents: &mut File, sha256: &str, commit: &str, is_main: bool) -> Result<PathBuf, Error> {
        let (blob, snapshot, main) = (self.blobs().join(sha256), self.snapshot(commit), self.folder.join("refs/main"));
        let mut admit = || {
            contents.rewind()?;
            store(&blob, contents)?;
            link(&Path::new("../../blobs").join(sha256), &snapshot)
                .or_else(|_| store(&snapshot, &mut File::open(&blob)?))?;
            // Moving an existing `main` would cut other programs off from the rest of their snapshot.
            if is_main && !main.exists() { store(&main, &mut commit.as_bytes()) } else { Ok(()) }
        };
        admit().map_err(self.unwritable())?;
        Ok(snapshot)
    }
}

/// Makes `path` a link to `target`. A link that is already right stays, since another job may be reading it.
fn link(target: &Path, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;
    #[cfg(windows)]
    use std::os::windows::fs::symlink_file as symlink;

    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match symlink(target, path) {
        Err(_) if fs::read_link(path).is_ok_and(|found| found == target) => Ok(()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| symlink(target, path))
        }
        other => other,
    }
}

/// Writes a file of a cache, whole or not at all, and makes its folder.
pub(crate) fn store(path: &Path, contents: &mut impl Read) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = PendingFile::create(path).map_err(|error| error.source)?;
    io::copy(contents, &mut file)?;
    file.commit().map_err(|error| error.source)
}
