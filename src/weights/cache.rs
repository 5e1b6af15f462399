//! The Hugging Face cache, in its standard layout, used without locks: a file enters it whole, by renaming.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use super::download::{Downloaded, download};
use super::file::WeightsFile;
use crate::{Error, Model};

/// The published weights, verified. A filled cache is only read.
pub(crate) fn from_hub(model: Model, max_bytes: u64) -> Result<WeightsFile, Error> {
    let cache = Cache::new(model);
    let mut damaged = None;
    for (path, expected) in cache.candidates() {
        let file = WeightsFile::open(path, max_bytes)?;
        match expected {
            Some(expected) if expected != file.sha256 => {
                let (file, found) = (file.path.display().to_string(), file.sha256);
                damaged = damaged.or(Some(Error::Checksum { model, file, expected, found }));
            }
            _ => return Ok(file),
        }
    }
    if is_offline() {
        return Err(damaged.unwrap_or(Error::NotCached { model, file: published_name(model), cache: cache.root }));
    }
    if let Some(Error::Checksum { file, expected, found, .. }) = &damaged {
        log::warn!("{file} has the SHA-256 {found} instead of {expected}; downloading it again");
    }
    let blobs = cache.folder.join("blobs");
    let unwritable = || Error::io("write to the weights cache (set HF_HUB_CACHE to another folder)", &blobs);
    fs::create_dir_all(&blobs).map_err(unwritable())?;
    // A file without a name vanishes with the process, however that ends.
    let mut private = tempfile::tempfile_in(&blobs).map_err(unwritable())?;
    let downloaded = download(model, &cache.root, max_bytes, &mut private)?;
    let path = cache.admit(&mut private, &downloaded).map_err(unwritable())?;
    Ok(WeightsFile { path, sha256: downloaded.sha256 })
}

pub(super) fn published_name(model: Model) -> String {
    format!("{}/{}", model.0.repository, model.0.file)
}

fn is_offline() -> bool {
    let value = std::env::var("HF_HUB_OFFLINE").unwrap_or_default();
    ["1", "on", "yes", "true"].contains(&value.trim().to_ascii_lowercase().as_str())
}

pub(super) fn is_hexadecimal(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

struct Cache {
    model: Model,
    root: PathBuf,
    /// The repository's own folder.
    folder: PathBuf,
}

impl Cache {
    fn new(model: Model) -> Self {
        let root = hf_hub::resolve_cache_dir();
        let root =
            root.strip_prefix("~").ok().zip(std::env::home_dir()).map_or(root.clone(), |(rest, home)| home.join(rest));
        let folder = root.join(format!("models--{}", model.0.repository.replace('/', "--")));
        Self { model, root, folder }
    }

    /// The files that may be the weights, likeliest first, each with the checksum that it should have.
    fn candidates(&self) -> Vec<(PathBuf, Option<String>)> {
        let (pinned, snapshots) = (&self.model.0.sha256, self.folder.join("snapshots"));
        let mut folders: Vec<_> =
            fs::read_dir(&snapshots).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        let main = fs::read_to_string(self.folder.join("refs/main")).unwrap_or_default();
        folders.sort_by_key(|folder| (!folder.ends_with(main.trim()), folder.clone()));
        let paths = folders.into_iter().map(|folder| folder.join(&self.model.0.file));
        let paths = paths.chain(pinned.iter().map(|sha256| self.folder.join("blobs").join(sha256)));

        // A snapshot links to a blob that is named after the hub's own checksum.
        let stated = |path: &Path| Some(fs::read_link(path).ok()?.file_name()?.to_str()?.to_owned());
        let described = paths.filter(|path| path.is_file()).map(|path| {
            let stated = stated(&path).filter(|name| is_hexadecimal(name, 64));
            (path, stated)
        });
        let of_this_version = described.filter(|(_, stated)| pinned.is_none() || stated.is_none() || stated == pinned);
        of_this_version.map(|(path, stated)| (path, pinned.clone().or(stated))).collect()
    }

    /// Stores verified contents, and returns their path.
    fn admit(&self, contents: &mut File, downloaded: &Downloaded) -> io::Result<PathBuf> {
        let blob = self.folder.join("blobs").join(&downloaded.sha256);
        contents.rewind()?;
        replace(&blob, |private| {
            let mut file = File::create_new(private)?;
            io::copy(contents, &mut file)?;
            file.sync_all()
        })?;

        let snapshot = self.folder.join("snapshots").join(&downloaded.commit).join(&self.model.0.file);
        replace(&snapshot, |private| {
            #[cfg(unix)]
            if std::os::unix::fs::symlink(Path::new("../../blobs").join(&downloaded.sha256), private).is_ok() {
                return Ok(());
            }
            fs::copy(&blob, private).map(drop)
        })?;

        // Moving an existing `main` would cut other programs off from the rest of their snapshot.
        let main = self.folder.join("refs/main");
        if downloaded.is_main && !main.exists() {
            replace(&main, |private| File::create_new(private)?.write_all(downloaded.commit.as_bytes()))?;
        }
        Ok(snapshot)
    }
}

/// Has `create` make a file under a private name, then renames it to `path`.
pub(crate) fn replace(path: &Path, create: impl FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut create = create;
    let attempt = |private: &Path| {
        create(private).inspect_err(|error| {
            if error.kind() != io::ErrorKind::AlreadyExists {
                let _ = fs::remove_file(private);
            }
        })
    };
    let private = tempfile::Builder::new().suffix(".incomplete").make_in(folder, attempt)?;
    private.into_temp_path().persist(path).map_err(|failure| failure.error)
}
