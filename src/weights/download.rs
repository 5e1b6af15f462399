//! Downloads through hf-hub, with the checksums and the time limits that it lacks.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use hf_hub::repository::FileMetadataInfo;
use hf_hub::{HFClient, HFRepository, HFResult, RepoTypeModel};
use sha2::{Digest, Sha256};

use super::cache::{is_hexadecimal, published_name};
use super::file::hexadecimal;
use crate::{Error, Model};

const DEFAULT_PATIENCE_SECONDS: u64 = 60;

pub(super) struct Downloaded {
    pub sha256: String,
    pub commit: String,
    pub is_main: bool,
}

/// Fills `target` with the verified file. A broken or wrong download is tried once more.
pub(super) fn download(model: Model, cache: &Path, max_bytes: u64, target: &mut File) -> Result<Downloaded, Error> {
    let job = Job { model, cache, max_bytes };
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::runtime)?;
        let result = runtime.block_on(job.run(target));
        // A name lookup that hangs must not hold up the error.
        runtime.shutdown_background();
        result
    };
    // A thread of its own, since the caller may be inside another runtime.
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run).map_err(Error::runtime)?;
        thread.join().unwrap_or_else(|_| Err(job.failed("the download stopped unexpectedly".into())))
    })
}

struct Job<'a> {
    model: Model,
    cache: &'a Path,
    max_bytes: u64,
}

type Repository = HFRepository<RepoTypeModel>;

impl Job<'_> {
    async fn run(&self, target: &mut File) -> Result<Downloaded, Error> {
        let entry = self.model.0;
        let client = self.patiently(async { HFClient::builder().retry_max_attempts(2).build() }).await?;
        let (owner, name) = hf_hub::split_id(&entry.repository);
        let repository = client.model(owner, name);

        let (mut revision, mut stated) = ("main", self.describe(&repository, "main").await?);
        if let Some(older) = entry.revision.as_deref().filter(|_| entry.sha256.as_ref() != Some(&stated.etag)) {
            // A mirror may serve `main` alone. The checksum then has the last word.
            if let Ok(described) = self.describe(&repository, older).await {
                (revision, stated) = (older, described);
            }
        }
        let expected = entry.sha256.clone().or(Some(stated.etag).filter(|etag| is_hexadecimal(etag, 64)));
        let expected = expected.ok_or_else(|| self.failed("the hub states no SHA-256 to verify it by".into()))?;
        if !is_hexadecimal(&stated.commit_hash, 40) {
            return Err(self.failed(format!("the hub names the commit `{}`, which is none", stated.commit_hash)));
        }
        self.check_size(stated.file_size)?;

        let megabytes = stated.file_size as f64 / 1e6;
        let (name, licence) = (published_name(self.model), self.model.licence());
        log::info!("Downloading {name} ({megabytes:.0} MB; licence: {licence}) into {}", self.cache.display());
        let mut attempt = async || {
            let found = self.stream(&repository, revision, target).await?;
            let (model, file, expected) = (self.model, published_name(self.model), expected.clone());
            if found == expected { Ok(found) } else { Err(Error::Checksum { model, file, expected, found }) }
        };
        let sha256 = match attempt().await {
            Err(error @ (Error::Checksum { .. } | Error::Download { .. })) => {
                log::debug!("Trying once more: {error}");
                attempt().await?
            }
            result => result?,
        };
        Ok(Downloaded { sha256, commit: stated.commit_hash, is_main: revision == "main" })
    }

    async fn describe(&self, repository: &Repository, revision: &str) -> Result<FileMetadataInfo, Error> {
        self.patiently(repository.get_file_metadata().filepath(&self.model.0.file).revision(revision).send()).await
    }

    /// Returns the checksum of what arrived.
    async fn stream(&self, repository: &Repository, revision: &str, target: &mut File) -> Result<String, Error> {
        let unwritable = || Error::io("write to the weights cache", self.cache);
        target.rewind().and_then(|()| target.set_len(0)).map_err(unwritable())?;
        let request = repository.download_file_stream().filename(&self.model.0.file).revision(revision).send();
        let (_, mut chunks) = self.patiently(request).await?;
        let (mut digest, mut bytes) = (Sha256::new(), 0);
        while let Some(chunk) = self.patiently(async { chunks.next().await.transpose() }).await? {
            bytes += chunk.len() as u64;
            self.check_size(bytes)?;
            digest.update(&chunk);
            target.write_all(&chunk).map_err(unwritable())?;
        }
        Ok(hexadecimal(digest))
    }

    fn check_size(&self, bytes: u64) -> Result<(), Error> {
        let (path, limit) = (published_name(self.model).into(), self.max_bytes);
        if bytes > limit { Err(Error::WeightsTooLarge { path, bytes, limit }) } else { Ok(()) }
    }

    /// Gives up on a server that stays silent.
    async fn patiently<T>(&self, step: impl Future<Output = HFResult<T>>) -> Result<T, Error> {
        let setting = std::env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
        let seconds = setting.unwrap_or(DEFAULT_PATIENCE_SECONDS);
        match tokio::time::timeout(Duration::from_secs(seconds), step).await {
            Ok(result) => result.map_err(|error| self.failed(with_causes(&error))),
            Err(_) => Err(self.failed(format!("no answer for {seconds} s (HF_HUB_DOWNLOAD_TIMEOUT)"))),
        }
    }

    fn failed(&self, cause: String) -> Error {
        Error::Download { model: self.model, file: published_name(self.model), cache: self.cache.to_owned(), cause }
    }
}

/// The useful part of a transport error, such as a refused certificate, is its innermost cause.
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}
