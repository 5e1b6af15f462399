//! One version of a remote file, read by range with several requests in flight.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use chrono::DateTime;
use lcembed_retry::Transient;
use percent_encoding::percent_decode_str;
use reqwest::header::{CONTENT_RANGE, ETAG, HeaderName, LAST_MODIFIED};
use reqwest::{Response, StatusCode};

use super::cache::Block;
use super::network::{Failure, unreadable};
use super::server::Server;
use crate::error::{Fault, Parsed};

/// The smallest request. A small file, a header or a typical footer then takes only one.
const SMALL_REQUEST: u64 = 64 << 10;
const LARGEST_REQUEST: u64 = 2 << 20;
/// How many of the scheduled requests after the one in use are under way.
const REQUESTS_AHEAD: usize = 3;

/// Where a file is.
pub(super) struct Address {
    pub server: Arc<Server>,
    /// An S3 key, or the path of a web address exactly as it is sent. Neither has the leading slash.
    pub path: String,
    /// Its key in the cache.
    number: u64,
}

/// What the first answer said. Every later one must agree.
#[derive(Clone)]
pub(super) struct Version {
    pub size: Option<u64>,
    pub has_ranges: bool,
    tag: Option<String>,
    modified: Option<String>,
}

fn header(answer: &Response, name: HeaderName) -> Option<&str> {
    answer.headers().get(name)?.to_str().ok()
}

/// The first byte and the file's size in `bytes 0-99/1234`.
fn content_range(answer: &Response) -> Option<(u64, Option<u64>)> {
    let (range, size) = header(answer, CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()))
}

impl Version {
    fn of(answer: &Response) -> Self {
        let size = match answer.status() {
            StatusCode::PARTIAL_CONTENT => content_range(answer).and_then(|(_, size)| size),
            StatusCode::RANGE_NOT_SATISFIABLE => Some(0),
            _ => answer.content_length(),
        };
        let has_ranges = answer.status() == StatusCode::PARTIAL_CONTENT && size.is_some();
        let text = |name| header(answer, name).map(str::to_owned);
        Self { size, has_ranges, tag: text(ETAG), modified: text(LAST_MODIFIED) }
    }

    /// The tag decides where there is one: mirrors of a file may differ in its time.
    fn agrees_with(&self, other: &Self) -> bool {
        let times = self.modified.as_ref().zip(other.modified.as_ref());
        let marks = self.tag.as_ref().zip(other.tag.as_ref()).or(times);
        self.size == other.size && marks.is_none_or(|(own, other)| own == other)
    }

    /// Output folders store this, so its form is fixed.
    pub fn stamp(&self) -> String {
        let modified = self.modified.as_deref().and_then(|time| DateTime::parse_from_rfc2822(time).ok());
        let mark = self.tag.clone().unwrap_or_else(|| modified.unwrap_or_default().to_utc().to_string());
        format!("{} bytes, {mark}", self.size.map_or("unknown".to_owned(), |size| size.to_string()))
    }
}

/// The whole body, or `None` as soon as it is longer than `limit`.
async fn body_up_to(mut answer: Response, limit: u64) -> Result<Option<Bytes>, Failure> {
    let mut body = Vec::with_capacity(limit as usize);
    while let Some(bytes) = answer.chunk().await? {
        if (body.len() + bytes.len()) as u64 > limit {
            return Ok(None);
        }
        body.extend_from_slice(&bytes);
    }
    body.shrink_to_fit();
    Ok(Some(body.into()))
}

impl Address {
    pub fn new(server: Arc<Server>, path: String) -> Arc<Self> {
        static FILES: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self { server, path, number: FILES.fetch_add(1, Ordering::Relaxed) })
    }

    pub fn name(&self) -> String {
        let path = self.path.trim_end_matches('/');
        // An escaped slash stays escaped, so that it does not look like a folder.
        let escaped = path.replace("%2F", "%252F").replace("%2f", "%252f");
        let path =
            if self.server.bucket.is_some() { path.into() } else { percent_decode_str(&escaped).decode_utf8_lossy() };
        format!("{}/{path}", self.server.origin)
    }

    async fn get(&self, range: Option<&Range<u64>>) -> Result<Response, Failure> {
        let range = range.map(|range| format!("bytes={}-{}", range.start, range.end - 1));
        self.server.get(&self.path, &[], range.as_deref()).await
    }

    /// Asks for the first bytes, which go to the cache. Unlike HEAD, this works wherever reading does.
    pub async fn probe(self: Arc<Self>) -> Parsed<Version> {
        let network = &self.server.network;
        let attempt = || async {
            let answer = self.get(Some(&(0..SMALL_REQUEST))).await?;
            let (mut version, is_whole) = (Version::of(&answer), answer.status() == StatusCode::OK);
            let is_useful = (is_whole || version.has_ranges) && version.size != Some(0);
            let start = if is_useful { body_up_to(answer, SMALL_REQUEST).await? } else { None };
            if is_whole && let Some(whole) = &start {
                version.size = Some(whole.len() as u64);
            }
            Ok((version, start))
        };
        let (version, start) = network.with_retries(&self.name(), attempt).await?;
        if let Some(start) = start {
            let range = 0..start.len() as u64;
            let block = Block { file: self.number, range: range.clone(), bytes: network.spawn(async { Ok(start) }) };
            network.cache.find_or(self.number, range, || Some(block));
        }
        Ok(version)
    }

    /// The file, if the cache holds all of it.
    pub fn cached(&self, version: &Version) -> Option<Bytes> {
        let block = self.server.network.cache.find_or(self.number, 0..version.size?, || None)?;
        block.bytes.wait().ok().cloned()
    }

    /// For servers that ignore ranges.
    pub async fn download(self: Arc<Self>) -> Parsed<std::fs::File> {
        let attempt = || async {
            let mut file = tempfile::tempfile().map_err(Fault::temporary_file)?;
            let mut answer = self.get(None).await?;
            while let Some(bytes) = answer.chunk().await? {
                file.write_all(&bytes).map_err(Fault::temporary_file)?;
            }
            Ok(file)
        };
        self.server.network.with_retries(&self.name(), attempt).await
    }

    async fn fetch(self: Arc<Self>, version: Version, range: Range<u64>) -> Parsed<Bytes> {
        let length = range.end - range.start;
        let attempt = || async {
            let answer = self.get(Some(&range)).await?;
            if !version.agrees_with(&Version::of(&answer)) {
                return Err(Fault::changed().into());
            }
            let start = content_range(&answer).map_or(0, |(start, _)| start);
            match body_up_to(answer, length).await?.filter(|_| start == range.start) {
                Some(bytes) if bytes.len() as u64 == length => Ok(bytes),
                Some(_) => Err(Failure::Transient(Transient::new("the server's answer is cut short"))),
                None => {
                    let problem = "the server sends other bytes than were asked for; download it and name the copy";
                    Err(unreadable(io::ErrorKind::InvalidData, problem).into())
                }
            }
        };
        self.server.network.with_retries(&self.name(), attempt).await
    }
}

pub(crate) struct RemoteFile {
    address: Arc<Address>,
    version: Version,
    len: u64,
    /// The requests that cover what will be read, in order.
    scheduled: Mutex<Vec<Range<u64>>>,
}

impl RemoteFile {
    pub(super) fn new(address: Arc<Address>, version: Version, len: u64) -> Self {
        Self { address, version, len, scheduled: Mutex::default() }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Schedules the requests for `ranges`: near ones are joined, and long ones are cut.
    pub fn will_read(&self, mut ranges: Vec<Range<u64>>) {
        ranges.sort_by_key(|range| range.start);
        let mut scheduled = Vec::<Range<u64>>::new();
        for range in ranges {
            let (mut start, end) =
                (range.start.max(scheduled.last().map_or(0, |last| last.end)), range.end.min(self.len));
            if let Some(last) = scheduled.last_mut().filter(|last| start < end && start - last.end < SMALL_REQUEST)
                && end - last.start <= LARGEST_REQUEST
            {
                (last.end, start) = (end, end);
            }
            scheduled
                .extend((start..end).step_by(LARGEST_REQUEST as usize).map(|at| at..end.min(at + LARGEST_REQUEST)));
        }
        *self.scheduled.lock().unwrap_or_else(PoisonError::into_inner) = scheduled;
    }

    /// The block that holds `wanted`. If there is none, `request` is sent.
    fn block(&self, wanted: Range<u64>, request: Range<u64>) -> Option<Arc<Block>> {
        let (network, file) = (&self.address.server.network, self.address.number);
        network.cache.find_or(file, wanted, || {
            let bytes = network.spawn(self.address.clone().fetch(self.version.clone(), request.clone()));
            Some(Block { file, range: request, bytes })
        })
    }

    /// Starts to fetch the end of the file, where Parquet has its footer.
    pub fn will_read_end(&self) {
        self.block(self.len - 1..self.len, self.request_at(self.len - 1, 1));
    }

    /// What to ask for where nothing is scheduled. A short file is taken whole.
    fn request_at(&self, offset: u64, count: usize) -> Range<u64> {
        if self.len <= 4 * SMALL_REQUEST {
            return 0..self.len;
        }
        let start = offset.min(self.len - SMALL_REQUEST);
        start..self.len.min(offset + (count as u64).clamp(SMALL_REQUEST, LARGEST_REQUEST))
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut requests: Vec<_> = {
            let scheduled = self.scheduled.lock().unwrap_or_else(PoisonError::into_inner);
            let from_here = &scheduled[scheduled.partition_point(|range| range.end <= offset)..];
            let is_scheduled = from_here.first().is_some_and(|range| range.start <= offset);
            from_here.iter().take(if is_scheduled { 1 + REQUESTS_AHEAD } else { 0 }).cloned().collect()
        };
        let own = if requests.is_empty() { self.request_at(offset, buffer.len()) } else { requests.remove(0) };
        let block = self.block(offset..offset + 1, own).expect("a block is fetched if none is found");
        for request in requests {
            self.block(request.clone(), request);
        }
        (&block.bytes.wait()?[(offset - block.range.start) as usize..]).read(buffer)
    }
}
