//! The results of slow checks, each as one line in a file of the cache. Losing one costs one more check, so a cache that
//! cannot be read or written is no error. Another release may come to another result, so names hold the version.

use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::Graph;
use crate::weights::{hexadecimal, store};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) struct Remembered(Option<PathBuf>);

impl Remembered {
    /// Of a first-load check: the largest relative error on the probes.
    pub fn verdict(graph: &Graph, sha256: &str, cache: Option<PathBuf>) -> Self {
        let name = format!("verdicts/v1/{sha256}-{VERSION}-{:016x}", graph.digest);
        Self(cache.or_else(cache_folder).map(|folder| folder.join(name)))
    }

    /// The layers that go to 8 bits. The embeddings of the calibration's curves stand for the model and its weights.
    pub fn calibration(embeddings: &[Vec<f32>], instructions: &str) -> Self {
        let bytes = Vec::from_iter(embeddings.iter().flatten().flat_map(|value| value.to_le_bytes()));
        let digest = hexadecimal(Sha256::new_with_prefix(bytes));
        Self(cache_folder().map(|folder| folder.join(format!("calibrations/v1/{digest}-{VERSION}-{instructions}"))))
    }

    pub fn recall(&self) -> Option<String> {
        Some(std::fs::read_to_string(self.0.as_ref()?).ok()?.strip_suffix('\n')?.to_owned())
    }

    pub fn remember(&self, line: &str) {
        if let Some(path) = &self.0
            && let Err(cause) = store(path, &mut format!("{line}\n").as_bytes())
        {
            log::debug!("Cannot write {}, so the check will be made again next time: {cause}", path.display());
        }
    }
}

fn cache_folder() -> Option<PathBuf> {
    let set = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = || set("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    set("LCEMBED_CACHE").or_else(|| Some(shared()?.join("lcembed")))
}
