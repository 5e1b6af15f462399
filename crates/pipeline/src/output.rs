//! Where a job writes.

use std::path::{Path, PathBuf};

use lcembed_table::{MANIFEST, id_table};

use crate::{Error, Fault};

const OUR_ENDINGS: [&str; 4] = ["parquet", "parq", "pq", "npy"];
/// Whoever names one of these expects a file in that format, not a folder.
const OTHER_ENDINGS: [&str; 12] =
    ["csv", "tsv", "txt", "ecsv", "json", "fits", "h5", "hdf5", "npz", "arrow", "feather", "gz"];

/// Where the embeddings go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Output {
    /// One Parquet or `.npy` file. An object's rows are merged across all inputs.
    File(PathBuf),
    /// One Parquet file for each input partition, which a rerun does not repeat.
    Folder(PathBuf),
    /// Record batches, in [`Summary::batches`](crate::Summary::batches).
    Memory,
}

impl Output {
    /// A file if the name ends with `.parquet` or `.npy`, else a folder.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let (name, ending) = (path.to_string_lossy(), ending(path));
        if name.contains("://") || name == "-" {
            Err(Fault::OutputNotLocal { name: name.into_owned() }.into())
        } else if name.ends_with(std::path::is_separator) {
            Ok(Self::Folder(path.to_owned()))
        } else if OUR_ENDINGS.contains(&ending.as_str()) {
            Ok(Self::File(path.to_owned()))
        } else if OTHER_ENDINGS.contains(&ending.as_str()) && !path.is_dir() {
            Err(Fault::OutputFormat { ending }.into())
        } else {
            Ok(Self::Folder(path.to_owned()))
        }
    }

    /// Whether the job may write at `path`, however either is spelt.
    pub(crate) fn may_write(&self, path: &Path) -> bool {
        let path = resolved(path);
        match self {
            Self::Folder(folder) => {
                let is_ours = ending(&path) == "parquet" || path.ends_with(MANIFEST);
                path == resolved(folder) || path.starts_with(resolved(folder)) && is_ours
            }
            _ => self.files().iter().any(|file| resolved(file) == path),
        }
    }

    /// The files of an output that is no folder.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let Self::File(path) = self else { return Vec::new() };
        [path.clone()].into_iter().chain(id_table(path)).collect()
    }
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// `path` without links or dots, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(absolute.strip_prefix(ancestor).ok()?));
    absolute.ancestors().find_map(resolve).unwrap_or_else(|| absolute.clone())
}
