//! Choosing the version of a published file, and fetching it whole and verified.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use lcembed_retry::Transient;
use reqwest::Url;
use sha2::{Digest, Sha256};

use super::client::{Client, Failure};
use super::{is_hexadecimal, published_name};
use crate::weights::file::hexadecimal;
use crate::{Error, Model};

const MAIN: &str = "main";

/// A file as one revision has it.
pub(super) struct Version {
    pub sha256: String,
    pub commit: String,
    revision: &'static str,
    address: Url,
    size: Option<u64>,
}

impl Version {
    pub fn is_main(&self) -> bool {
        self.revision == MAIN
    }
}

/// Fills `target` with the verified file.
pub(super) fn download(model: Model, cache: &Path, max_bytes: u64, target: &mut File) -> Result<Version, Error> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::runtime)?;
        let client = Client::new().map_err(|failure| failed(model, cache, failure))?;
        let result = runtime.block_on(Download { model, cache, max_bytes, client }.run(target));
        // A name lookup that hangs must not hold up the error.
        runtime.shutdown_background();
        result
    };
    // A thread of its own, since the caller may be inside another runtime.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run).map_err(Error::runtime)?;
        thread.join().unwrap_or_else(|_| Err(failed(model, cache, "the download stopped unexpectedly")))
    })
}

fn failed(model: Model, cache: &Path, cause: impl ToString) -> Error {
    Error::Download { model, file: published_name(model), cache: cache.to_owned(), cause: cause.to_string() }
}

/// What has arrived.
struct Received<'a> {
    file: &'a mut File,
    digest: Sha256,
    bytes: u64,
    bar: ProgressBar,
}

impl Received<'_> {
    fn clear(&mut self) -> io::Result<()> {
        (self.digest, self.bytes) = (Sha256::new(), 0);
        self.file.rewind().and_then(|()| self.file.set_len(0))
    }

    fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.digest.update(chunk);
        self.bytes += chunk.len() as u64;
        self.bar.set_position(self.bytes);
        self.file.write_all(chunk)
    }
}

/// Drawn only on a terminal, and only where the line that announces the download is shown.
fn progress_bar(size: Option<u64>) -> ProgressBar {
    let is_wanted = log::log_enabled!(log::Level::Info);
    let target = if is_wanted { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
    let template = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
    ProgressBar::with_draw_target(size, target).with_style(ProgressStyle::with_template(template).expect("it is valid"))
}

struct Download<'a> {
    model: Model,
    cache: &'a Path,
    max_bytes: u64,
    client: Client,
}

impl Download<'_> {
    async fn run(&self, target: &mut File) -> Result<Version, Error> {
        let version = self.choose_version().await.map_err(|failure| failed(self.model, self.cache, failure))?;
        self.check_size(version.size.unwrap_or(0))?;
        let (name, licence) = (published_name(self.model), self.model.licence());
        let size = version.size.map_or(String::new(), |size| format!("{:.0} MB; ", size as f64 / 1e6));
        log::info!("Downloading {name} ({size}licence: {licence}) into {}", self.cache.display());

        let mut found = self.fetch(&version, target).await?;
        if found != version.sha256 {
            log::debug!("{name} arrived with the SHA-256 {found}; trying once more");
            found = self.fetch(&version, target).await?;
        }
        if found != version.sha256 {
            return Err(Error::Checksum { model: self.model, file: name, expected: version.sha256, found });
        }
        Ok(version)
    }

    /// A pinned checksum is looked for on `main` first, whose snapshot other programs share. A mirror may serve
    /// nothing else, so `main` also stands in for a pinned revision.
    async fn choose_version(&self) -> Result<Version, Failure> {
        let entry = self.model.0;
        let revisions = match (&entry.sha256, entry.revision.as_deref()) {
            (_, None) => vec![MAIN],
            (Some(_), Some(pinned)) => vec![MAIN, pinned],
            (None, Some(pinned)) => vec![pinned, MAIN],
        };
        let (mut other_file, mut refusal) = (None, None);
        for revision in revisions {
            match self.describe(revision).await {
                Ok((version, stated)) if stated.as_ref() == Some(&version.sha256) => return Ok(version),
                // A mirror's ETag need not be a checksum, so the contents have the last word.
                Ok((version, _)) => other_file = Some(version),
                Err(failure @ Failure::Refused(_)) => refusal = refusal.or(Some(failure)),
                Err(failure) => return Err(failure),
            }
        }
        other_file.ok_or_else(|| refusal.expect("a revision was tried"))
    }

    /// Also returns the checksum that the hub states.
    async fn describe(&self, revision: &'static str) -> Result<(Version, Option<String>), Failure> {
        let entry = self.model.0;
        let address = self.client.address(&entry.repository, revision, &entry.file)?;
        let mut retries = self.client.retries;
        let metadata = loop {
            match self.client.metadata(&address).await {
                Ok(metadata) => break metadata,
                // Compute nodes often have no network, and should hear so at once.
                Err(failure @ Failure::Unreachable(_)) => return Err(failure),
                Err(failure) => tokio::time::sleep(failure.pause(&published_name(self.model), &mut retries)?).await,
            }
        };
        let commit = metadata.commit.filter(|commit| is_hexadecimal(commit, 40));
        let commit = commit.ok_or_else(|| Failure::Invalid("the answer names no commit, so it is no hub's".into()))?;
        let stated = metadata.etag.filter(|etag| is_hexadecimal(etag, 64));
        let sha256 = entry.sha256.clone().or(stated.clone());
        let sha256 = sha256.ok_or_else(|| Failure::Invalid("the hub states no SHA-256 to verify it by".into()))?;
        Ok((Version { sha256, commit, revision, address, size: metadata.size }, stated))
    }

    /// Resumes for as long as bytes are gained. Returns the checksum of what arrived.
    async fn fetch(&self, version: &Version, file: &mut File) -> Result<String, Error> {
        let mut received = Received { file, digest: Sha256::new(), bytes: 0, bar: progress_bar(version.size) };
        let (mut retries, mut furthest) = (self.client.retries, 0);
        while let Some(failure) = self.fetch_rest(version, &mut received).await? {
            if received.bytes > furthest {
                (retries, furthest) = (self.client.retries, received.bytes);
            }
            let pause = received.bar.suspend(|| failure.pause(&published_name(self.model), &mut retries));
            tokio::time::sleep(pause.map_err(|failure| failed(self.model, self.cache, failure))?).await;
        }
        Ok(hexadecimal(received.digest))
    }

    /// One request. Returns why it ended early, if it did.
    async fn fetch_rest(&self, version: &Version, received: &mut Received<'_>) -> Result<Option<Failure>, Error> {
        let unwritable = || Error::io("write to the weights cache", self.cache);
        // From the hub's address each time, since the signed one that it redirects to expires.
        let (start, mut response) = match self.client.contents(&version.address, received.bytes).await {
            Ok(answer) => answer,
            Err(failure) => return Ok(Some(failure)),
        };
        if start == 0 {
            received.clear().map_err(unwritable())?;
        }
        let failure = loop {
            match self.client.next_chunk(&mut response).await {
                Ok(Some(chunk)) => {
                    self.check_size(received.bytes + chunk.len() as u64)?;
                    received.append(&chunk).map_err(unwritable())?;
                }
                Ok(None) => break None,
                Err(failure) => break Some(failure),
            }
        };
        Ok(match version.size {
            Some(size) if received.bytes >= size => None,
            Some(size) => failure.or(Some(Failure::Transient(Transient::new(format!(
                "it ends after {} of {size} bytes",
                received.bytes
            ))))),
            None => failure,
        })
    }

    fn check_size(&self, bytes: u64) -> Result<(), Error> {
        let (path, limit) = (published_name(self.model).into(), self.max_bytes);
        if bytes > limit { Err(Error::WeightsTooLarge { path, bytes, limit }) } else { Ok(()) }
    }
}
