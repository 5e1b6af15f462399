//! The files that hold weights, and the rule for which ones a model may name.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use crate::error::{Result, ensure, invalid};

/// Weights are read from here when first needed, not through a mapping, whose pages would count as memory beside the
/// packed copy.
#[derive(Debug)]
pub struct DataFile {
    path: PathBuf,
    file: Mutex<File>,
    stamp: (u64, Option<SystemTime>),
}

fn stamp(file: &File) -> io::Result<(u64, Option<SystemTime>)> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl DataFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a pipe would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let file = File::open(path)?;
        Ok(Self { path: path.to_owned(), stamp: stamp(&file)?, file: Mutex::new(file) })
    }

    pub fn size(&self) -> u64 {
        self.stamp.0
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer));
        let path = self.path.display();
        ensure!(stamp(&file).ok() == Some(self.stamp), "{path} changed after it was loaded; load it again");
        read.map_err(|error| invalid!("cannot read weights from {path}: {error}"))
    }
}

/// Whether `folder` is in a snapshot of the Hugging Face cache, and `data` is a blob of that cache: one of the
/// repository's own, or one that all repositories share.
fn is_blob_of_snapshot(folder: &Path, data: &Path) -> bool {
    let is_repository = |folder: &&Path| folder.file_name().is_some_and(|name| name.to_string_lossy().contains("--"));
    let repositories = folder.ancestors().filter(|folder| folder.ends_with("snapshots")).filter_map(Path::parent);
    let owners = repositories.filter(is_repository).flat_map(|repository| repository.ancestors().take(2));
    owners.filter_map(|owner| owner.join("blobs").canonicalize().ok()).any(|blobs| data.starts_with(blobs))
}

/// The real path of external data, which must be in the model's folder. If the model is itself a link, the folder that
/// it points into counts too, and so do the blobs of a Hugging Face cache that holds the model.
pub fn locate(model: &Path, location: &str) -> Result<PathBuf> {
    let stays = Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(
        stays && !location.is_empty(),
        "external data '{location}' is outside the model's folder; the path must be relative, without '..'"
    );
    let real = |path: &Path| {
        path.canonicalize().map_err(|error| {
            invalid!("cannot find external data at {}: {error}; keep it beside the model", path.display())
        })
    };
    let folder = real(model.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")))?;
    let data = real(&folder.join(location))?;
    ensure!(
        data.starts_with(&folder) || data.parent() == real(model)?.parent() || is_blob_of_snapshot(&folder, &data),
        "external data '{location}' is a link to {}, outside the model's folder; copy it beside the model",
        data.display()
    );
    Ok(data)
}
