//! The results of first-load checks, remembered by the file's checksum. Losing them costs one more check, so a cache
//! that cannot be read or written is no error.

use std::path::PathBuf;

use super::Graph;
use crate::weights::store;

/// Each file in this folder holds one number: the largest relative error on the probes.
const FOLDER: &str = "verdicts/v1";

pub(super) struct Verdicts(Option<PathBuf>);

impl Verdicts {
    /// Another release, or another graph, may come to another verdict.
    pub fn of(graph: &Graph, sha256: &str, cache: Option<PathBuf>) -> Self {
        let name = format!("{sha256}-{}-{:016x}", env!("CARGO_PKG_VERSION"), graph.digest);
        Self(cache.or_else(cache_folder).map(|folder| folder.join(FOLDER).join(name)))
    }

    pub fn recall(&self) -> Option<f64> {
        std::fs::read_to_string(self.0.as_ref()?).ok()?.strip_suffix('\n')?.parse().ok()
    }

    pub fn remember(&self, error: f64) -> f64 {
        if let Some(path) = &self.0
            && let Err(cause) = store(path, &mut format!("{error:e}\n").as_bytes())
        {
            log::debug!("Cannot write {}, so the file will be checked again next time: {cause}", path.display());
        }
        error
    }
}

fn cache_folder() -> Option<PathBuf> {
    let set = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = || set("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    set("LCEMBED_CACHE").or_else(|| Some(shared()?.join("lcembed")))
}
