//! Files on `s3://`, `https://` and `http://`, read by range with retries.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::runtime::Runtime;
use url::Url;

use super::Blob;

const SMALLEST_REQUEST: u64 = 16 << 10;
const LARGEST_REQUEST: u64 = 4 << 20;
const CACHE_BYTES: usize = 64 << 20;

/// A file or a prefix on a server.
#[derive(Clone)]
pub(super) struct Remote {
    server: Arc<Server>,
    path: Path,
}

struct Server {
    /// The scheme and host, without the password or query, which must not reach a message or a manifest.
    origin: String,
    store: Box<dyn ObjectStore>,
    can_list: bool,
    runtime: Runtime,
}

pub(super) fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(|letter| letter.is_ascii_alphanumeric()))
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// The builder's own `from_env` would ask the cloud's metadata address when it finds no key. This never does.
fn s3(bucket: &str) -> AmazonS3Builder {
    let mut builder = AmazonS3Builder::new().with_bucket_name(bucket);
    if let Some(region) = variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]) {
        builder = builder.with_region(region);
    }
    if let Some(endpoint) = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]) {
        builder = builder.with_endpoint(endpoint);
    }
    if let Some(token) = variable(&["AWS_SESSION_TOKEN"]) {
        builder = builder.with_token(token);
    }
    match (variable(&["AWS_ACCESS_KEY_ID"]), variable(&["AWS_SECRET_ACCESS_KEY"])) {
        (Some(id), Some(secret)) => builder.with_access_key_id(id).with_secret_access_key(secret),
        _ => builder.with_access_key_id("").with_secret_access_key("").with_skip_signature(true),
    }
}

fn failure(error: object_store::Error) -> io::Error {
    if let object_store::Error::NotFound { .. } = error {
        return io::Error::new(io::ErrorKind::NotFound, "the server has no such file");
    }
    // The innermost cause, such as an unknown certificate, is not part of the message.
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let (mut text, cause) = (error.to_string(), causes.last().map(ToString::to_string).unwrap_or_default());
    if !text.contains(&cause) {
        text = format!("{text}: {cause}");
    }
    // A URL's password and query may be secrets.
    let redact = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) => {
            let rest = rest.split('?').next().unwrap_or_default();
            format!("{scheme}://{}", rest.split_once('@').map_or(rest, |(_, host)| host))
        }
        None => word.to_owned(),
    };
    io::Error::other(text.split_whitespace().map(redact).collect::<Vec<_>>().join(" "))
}

impl Remote {
    pub fn connect(address: &str) -> io::Result<Self> {
        let mut url = Url::parse(address).map_err(io::Error::other)?;
        let path = Path::from_url_path(url.path()).map_err(io::Error::other)?;
        let host = url.host_str().unwrap_or_default().to_owned();
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let origin = format!("{}://{host}{port}", url.scheme());
        let retry = RetryConfig { max_retries: 6, ..RetryConfig::default() };
        let client = ClientOptions::new().with_allow_http(true).with_timeout(Duration::from_secs(120));
        let can_list = url.scheme() == "s3";
        let store: Box<dyn ObjectStore> = match url.scheme() {
            "s3" => Box::new(s3(&host).with_retry(retry).with_client_options(client).build().map_err(failure)?),
            "http" | "https" => {
                url.set_path("");
                let builder = HttpBuilder::new().with_url(url).with_retry(retry).with_client_options(client);
                Box::new(builder.build().map_err(failure)?)
            }
            other => {
                return Err(io::Error::other(format!("{other}:// is not supported; use s3://, https:// or a path")));
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { server: Arc::new(Server { origin, store, can_list, runtime }), path })
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.server.origin, self.path)
    }

    pub fn join(&self, relative: &str) -> Self {
        let joined = format!("{}/{relative}", self.path);
        self.at(Path::parse(&joined).unwrap_or_else(|_| Path::from(joined)))
    }

    pub fn sibling(&self, name: &str) -> Self {
        let folder = self.path.as_ref().rsplit_once('/').map_or("", |(folder, _)| folder);
        self.at(Path::parse(folder).unwrap_or_default()).join(name)
    }

    fn at(&self, path: Path) -> Self {
        Self { server: self.server.clone(), path }
    }

    fn head(&self) -> io::Result<ObjectMeta> {
        self.server.runtime.block_on(self.server.store.head(&self.path)).map_err(failure)
    }

    /// Changes when the file does.
    pub fn stamp(&self) -> io::Result<String> {
        let meta = self.head()?;
        Ok(format!("{} bytes, {}", meta.size, meta.e_tag.unwrap_or_else(|| meta.last_modified.to_string())))
    }

    /// The files and the folders directly under this prefix.
    pub fn list(&self) -> io::Result<(Vec<Self>, Vec<Self>)> {
        if !self.server.can_list {
            return Err(io::Error::other("a web folder cannot be listed; name its files, or a HATS catalogue"));
        }
        let listing = self.server.store.list_with_delimiter(Some(&self.path));
        let listing = self.server.runtime.block_on(listing).map_err(failure)?;
        let files = listing.objects.into_iter().filter(|meta| meta.location != self.path);
        let folders = listing.common_prefixes.into_iter().map(|path| self.at(path));
        Ok((files.map(|meta| self.at(meta.location)).collect(), folders.collect()))
    }

    pub fn open(&self) -> io::Result<Blob> {
        let meta = self.head()?;
        let file = RemoteFile { remote: self.clone(), meta, state: Mutex::default() };
        if file.len() == 0 {
            return Ok(Blob::memory(Bytes::new()));
        }
        match file.read_at(0, &mut [0]) {
            Ok(_) => Ok(Blob::remote(file)),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => self.download(),
            Err(error) => Err(error),
        }
    }

    /// For servers that ignore ranges.
    fn download(&self) -> io::Result<Blob> {
        let mut file = tempfile::tempfile()?;
        self.server.runtime.block_on(async {
            let mut stream = self.server.store.get(&self.path).await.map_err(failure)?.into_stream();
            while let Some(bytes) = stream.next().await {
                file.write_all(&bytes.map_err(failure)?)?;
            }
            io::Result::Ok(())
        })?;
        Blob::file(file)
    }
}

pub(super) struct RemoteFile {
    remote: Remote,
    meta: ObjectMeta,
    state: Mutex<Fetched>,
}

#[derive(Default)]
struct Fetched {
    wanted: Vec<Range<u64>>,
    /// Blocks with their offsets, the latest used first.
    blocks: VecDeque<(u64, Bytes)>,
}

impl RemoteFile {
    pub fn len(&self) -> u64 {
        self.meta.size
    }

    pub fn will_read(&self, ranges: Vec<Range<u64>>) {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).wanted = ranges;
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let held =
            state.blocks.iter().position(|(start, bytes)| (*start..start + bytes.len() as u64).contains(&offset));
        let (start, bytes) = match held.and_then(|index| state.blocks.remove(index)) {
            Some(block) => block,
            None => {
                let ahead = state.wanted.iter().find(|range| range.contains(&offset)).map(|range| range.end - offset);
                let count = ahead.unwrap_or(SMALLEST_REQUEST).max(buffer.len() as u64).min(LARGEST_REQUEST);
                let bytes = self.fetch(offset..self.len().min(offset + count))?;
                let mut room = CACHE_BYTES;
                state.blocks.truncate(255);
                state.blocks.retain(|(_, block)| room.checked_sub(block.len()).map(|left| room = left).is_some());
                (offset, bytes)
            }
        };
        let count = (&bytes[(offset - start) as usize..]).read(buffer);
        state.blocks.push_front((start, bytes));
        count
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let Remote { server, path } = &self.remote;
        server.runtime.block_on(async {
            let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
            let answer = server.store.get_opts(path, options).await.map_err(|error| match error {
                object_store::Error::NotSupported { .. } => io::Error::new(io::ErrorKind::Unsupported, error),
                error if error.to_string().contains("Range request not supported") => {
                    io::Error::new(io::ErrorKind::Unsupported, error)
                }
                error => failure(error),
            })?;
            let tags = answer.meta.e_tag.as_ref().zip(self.meta.e_tag.as_ref());
            if answer.meta.size != self.meta.size || tags.is_some_and(|(now, before)| now != before) {
                return Err(io::Error::other("it changed on the server while being read; run again"));
            }
            answer.bytes().await.map_err(failure)
        })
    }
}
