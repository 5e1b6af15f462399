//! Published weights: from the Hugging Face cache, or else from the hub.

#[cfg_attr(not(feature = "hub"), allow(dead_code))]
mod cache;
#[cfg(feature = "hub")]
mod client;
#[cfg(feature = "hub")]
mod download;
#[cfg_attr(not(feature = "hub"), allow(dead_code))]
mod settings;

use cache::Cache;
pub(crate) use cache::store;

use super::file::{Checksummer, WeightsFile};
use crate::{Error, Model};

/// The published weights, verified. A filled cache is only read.
pub(crate) fn from_hub(model: Model, max_bytes: u64, checksum: Checksummer<'_>) -> Result<WeightsFile, Error> {
    let cache = Cache::new(model, settings::cache_root());
    let mut damaged = None;
    for candidate in cache.candidates() {
        let file = WeightsFile::open(candidate.path, max_bytes, checksum)?;
        match candidate.checksums.first() {
            Some(expected) if !candidate.checksums.contains(&file.sha256) => {
                let (file, expected, found) = (file.path.display().to_string(), expected.clone(), file.sha256);
                damaged.get_or_insert(Error::Checksum { model, file, expected, found });
                continue;
            }
            Some(_) => {}
            None => log::warn!(
                "{} cannot be verified, as the cache has lost the link that names its checksum; copy the cache with \
                 its links (cp -a), or delete the file and run `lcembed fetch {model}`",
                file.path.display()
            ),
        }
        warn_if_not_pinned(model, candidate.commit.as_deref());
        return Ok(file);
    }
    if settings::is_offline() {
        let (file, cache) = (published_name(model), cache.root().to_owned());
        return Err(damaged.unwrap_or(Error::NotCached { model, file, cache }));
    }
    if let Some(Error::Checksum { file, expected, found, .. }) = &damaged {
        log::warn!("{file} has the SHA-256 {found} instead of {expected}; downloading it again");
    }
    download(model, &cache, max_bytes)
}

#[cfg(feature = "hub")]
fn download(model: Model, cache: &Cache, max_bytes: u64) -> Result<WeightsFile, Error> {
    let mut private = cache.private_file()?;
    let version = download::download(model, cache.root(), max_bytes, &mut private)?;
    let path = cache.admit(&mut private, &version.sha256, &version.commit, version.is_main())?;
    warn_if_not_pinned(model, Some(&version.commit));
    Ok(WeightsFile { path, sha256: version.sha256 })
}

#[cfg(not(feature = "hub"))]
fn download(model: Model, cache: &Cache, _: u64) -> Result<WeightsFile, Error> {
    let cause = "lcembed was built without its cargo feature `hub`".to_owned();
    Err(Error::Download { model, file: published_name(model), cache: cache.root().to_owned(), cause })
}

/// Without a pinned checksum, only the commit says that these are the weights that lcembed was written for.
fn warn_if_not_pinned(model: Model, commit: Option<&str>) {
    if let (None, Some(pinned), Some(commit)) = (&model.0.sha256, &model.0.revision, commit)
        && commit != pinned
    {
        let name = published_name(model);
        log::warn!("{name} is of the commit {commit}, not {pinned}, so its weights may be other than those expected");
    }
}

fn published_name(model: Model) -> String {
    format!("{}/{}", model.0.repository, model.0.file)
}

fn is_hexadecimal(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}
