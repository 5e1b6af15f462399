//! Files on `s3://`, `https://` and `http://`.

mod cache;
mod file;
mod network;
mod server;

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
pub(super) use file::RemoteFile;
use file::{Address, Version};
pub(crate) use network::Network;
use network::Pending;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use server::{Bucket, Server};
use url::Url;

use super::Blob;
use crate::error::Parsed;

/// What must be escaped when a file's name is added to a web address.
const PATH_ESCAPES: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'<').add(b'>').add(b'?').add(b'\\');

/// A file or a prefix on a server. It stays the version that was first seen, or fails.
#[derive(Clone)]
pub(super) struct Remote {
    address: Arc<Address>,
    answers: Arc<Answers>,
}

/// The files and the folders.
type Listing = (Vec<Remote>, Vec<Remote>);

/// The server's answers. Each is requested only once.
#[derive(Default)]
struct Answers {
    version: OnceLock<Pending<Version>>,
    listing: OnceLock<Pending<Listing>>,
}

pub(crate) fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(|letter| letter.is_ascii_alphanumeric()))
}

/// An address without its password and query, which may be secrets.
pub(crate) fn redacted(address: &str) -> String {
    let (scheme, rest) = address.split_once("://").unwrap_or_default();
    let rest = rest.split(['?', '#']).next().unwrap_or_default();
    format!("{scheme}://{}", rest.rsplit_once('@').map_or(rest, |(_, host)| host))
}

impl Remote {
    pub fn connect(address: &str, network: Arc<Network>) -> io::Result<Self> {
        let url = Url::parse(address).map_err(io::Error::other)?;
        let host = url.host_str().unwrap_or_default();
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let origin = format!("{}://{host}{port}", url.scheme());
        let bucket = match url.scheme() {
            "s3" => Some(Bucket::from_environment(host)),
            "http" | "https" => None,
            other => {
                return Err(io::Error::other(format!("{other}:// is not supported; use s3://, https:// or a path")));
            }
        };
        let path = url.path().strip_prefix('/').unwrap_or_default();
        let path =
            if bucket.is_some() { percent_decode_str(path).decode_utf8_lossy().into_owned() } else { path.to_owned() };
        Ok(Self::new(Arc::new(Server { network, origin, url, bucket }), path))
    }

    fn new(server: Arc<Server>, path: String) -> Self {
        Self { address: Address::new(server, path), answers: Arc::default() }
    }

    pub fn name(&self) -> String {
        self.address.name()
    }

    /// The URL's query, which may hold a secret.
    pub fn query(&self) -> Option<&str> {
        self.address.server.url.query()
    }

    pub fn can_list(&self) -> bool {
        self.address.server.bucket.is_some()
    }

    pub fn join(&self, relative: &str) -> Self {
        self.under(self.address.path.trim_end_matches('/'), relative)
    }

    pub fn sibling(&self, name: &str) -> Self {
        self.under(self.address.path.rsplit_once('/').map_or("", |(folder, _)| folder), name)
    }

    fn under(&self, folder: &str, relative: &str) -> Self {
        let relative =
            if self.can_list() { relative.to_owned() } else { utf8_percent_encode(relative, PATH_ESCAPES).to_string() };
        Self::new(
            self.address.server.clone(),
            if folder.is_empty() { relative } else { format!("{folder}/{relative}") },
        )
    }

    fn network(&self) -> &Network {
        &self.address.server.network
    }

    fn probe(&self) -> &Pending<Version> {
        self.answers.version.get_or_init(|| self.network().spawn(self.address.clone().probe()))
    }

    /// Sends the first request, and does not wait.
    pub fn will_open(&self) {
        self.probe();
    }

    pub fn has_ranges(&self) -> bool {
        self.probe().wait().is_ok_and(|version| version.has_ranges)
    }

    /// Changes from run to run when the file does.
    pub fn stamp(&self) -> Parsed<String> {
        Ok(self.probe().wait()?.stamp())
    }

    fn listing(&self) -> &Pending<Listing> {
        let address = self.address.clone();
        let list = || async move {
            let [files, folders] = address.server.list(&address.path).await?;
            let remotes =
                |paths: Vec<String>| paths.into_iter().map(|path| Self::new(address.server.clone(), path)).collect();
            Ok((remotes(files), remotes(folders)))
        };
        self.answers.listing.get_or_init(|| self.network().spawn(list()))
    }

    /// Sends the request for [`list`](Self::list), and does not wait.
    pub fn will_list(&self) {
        if self.can_list() {
            self.listing();
        }
    }

    /// The files and the folders directly under this prefix of a bucket.
    pub fn list(&self) -> Parsed<Listing> {
        self.listing().wait().cloned()
    }

    pub fn open(&self) -> Parsed<Blob> {
        let version = self.probe().wait()?;
        if let Some(bytes) = self.address.cached(version).or((version.size == Some(0)).then(Bytes::new)) {
            return Ok(Blob::memory(bytes));
        }
        if let Some(size) = version.size.filter(|_| version.has_ranges) {
            return Ok(Blob::remote(RemoteFile::new(self.address.clone(), version.clone(), size)));
        }
        let download = self.network().spawn(self.address.clone().download());
        Ok(Blob::file(download.wait()?.try_clone()?)?)
    }
}
