//! Requests to the hub: its redirects, who gets the token, and what each refusal means.

use std::time::Duration;

use bytes::Bytes;
use lcembed_retry::{Retries, Transient};
use reqwest::header::{ACCEPT_ENCODING, LOCATION, RANGE};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode, Url};

use super::settings;

const MOST_REDIRECTS: usize = 10;

/// Why a request gave nothing.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// No such file or revision there, or not for us. Another revision may do.
    #[error("{0}")]
    Refused(String),
    /// No connection, or no answer in time.
    #[error("{0}")]
    Unreachable(String),
    /// A cut connection, a rate limit or a server's error.
    #[error("{}", .0.cause)]
    Transient(Transient),
    /// Asking again would not help.
    #[error("{0}")]
    Invalid(String),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().and_then(Url::host_str).map_or(String::new(), |host| format!("{host}: "));
        let is_connect = error.is_connect();
        match Transient::of_error(error) {
            Ok(transient) if is_connect => Self::Unreachable(host + &transient.cause),
            Ok(transient) => Self::Transient(transient),
            Err(cause) => Self::Invalid(host + &cause),
        }
    }
}

impl Failure {
    /// How long to wait before the next attempt, or the failure to give up with.
    pub fn pause(self, name: &str, retries: &mut Retries) -> Result<Duration, Self> {
        let transient = match self {
            Self::Transient(transient) => transient,
            Self::Unreachable(cause) => Transient::new(cause),
            Self::Refused(_) | Self::Invalid(_) => return Err(self),
        };
        retries.pause_after(name, transient).map_err(Self::Invalid)
    }
}

/// What the hub states of a file.
pub(super) struct Metadata {
    pub commit: Option<String>,
    /// The SHA-256, for a large file.
    pub etag: Option<String>,
    pub size: Option<u64>,
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub(super) struct Client {
    http: reqwest::Client,
    endpoint: String,
    token: Option<String>,
    timeout: Duration,
    /// Each request starts from a copy.
    pub retries: Retries,
}

impl Client {
    pub fn new() -> Result<Self, Failure> {
        let agent = concat!("lcembed/", env!("CARGO_PKG_VERSION"));
        let http = reqwest::Client::builder().user_agent(agent).redirect(Policy::none()).build()?;
        let token = settings::token();
        if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Failure::Invalid("the token holds a space or an odd character; correct HF_TOKEN".into()));
        }
        let retries = Retries::from_environment().map_err(Failure::Invalid)?;
        Ok(Self { http, endpoint: settings::endpoint(), token, timeout: settings::timeout(), retries })
    }

    pub fn address(&self, repository: &str, revision: &str, file: &str) -> Result<Url, Failure> {
        let address = Url::parse(&format!("{}/{repository}/resolve/{revision}/{file}", self.endpoint));
        let address = address.ok().filter(|address| matches!(address.scheme(), "http" | "https"));
        address.ok_or_else(|| Failure::Invalid("HF_ENDPOINT is no address that starts with https:// or http://".into()))
    }

    pub async fn metadata(&self, address: &Url) -> Result<Metadata, Failure> {
        let response = self.follow(Method::HEAD, address, 0).await?;
        let etag = header(&response, "x-linked-etag").or(header(&response, "etag"));
        // The length of a redirect is that of its own text.
        let length = header(&response, "content-length").filter(|_| response.status().is_success());
        Ok(Metadata {
            commit: header(&response, "x-repo-commit").map(str::to_owned),
            etag: etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"').to_ascii_lowercase()),
            size: header(&response, "x-linked-size").or(length).and_then(|size| size.parse().ok()),
        })
    }

    /// Asks for the file from `offset` on. Returns where the answer starts: a server may ignore ranges.
    pub async fn contents(&self, address: &Url, offset: u64) -> Result<(u64, Response), Failure> {
        let response = self.follow(Method::GET, address, offset).await?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            return Ok((0, response));
        }
        match header(&response, "content-range") {
            Some(range) if range.starts_with(&format!("bytes {offset}-")) => Ok((offset, response)),
            _ => Err(Failure::Invalid("the server sent another part of the file than was asked for".into())),
        }
    }

    pub async fn next_chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Failure> {
        self.within_timeout(response.chunk()).await
    }

    /// A large file's checksum and commit are on the redirect to its storage alone, so HEAD stops at that one.
    async fn follow(&self, method: Method, address: &Url, offset: u64) -> Result<Response, Failure> {
        let mut next = address.clone();
        for _ in 0..=MOST_REDIRECTS {
            let is_hub = next.origin() == address.origin();
            let mut request = self.http.request(method.clone(), next.clone()).header(ACCEPT_ENCODING, "identity");
            if let Some(token) = self.token.as_ref().filter(|_| is_hub) {
                request = request.bearer_auth(token);
            }
            if offset > 0 {
                request = request.header(RANGE, format!("bytes={offset}-"));
            }
            let response = self.within_timeout(request.send()).await?;
            if !response.status().is_redirection() {
                return self.accept(response, is_hub);
            }
            if method == Method::HEAD && header(&response, "x-linked-etag").is_some() {
                return Ok(response);
            }
            let location = header(&response, LOCATION.as_str()).and_then(|location| next.join(location).ok());
            next = location.ok_or_else(|| Failure::Invalid("a redirect names no address".into()))?;
        }
        Err(Failure::Invalid(format!("it is redirected more than {MOST_REDIRECTS} times")))
    }

    fn accept(&self, response: Response, is_hub: bool) -> Result<Response, Failure> {
        let status = response.status();
        let mut answer = format!("{} answers {status}", response.url().host_str().unwrap_or("the server"));
        if let Some(message) = header(&response, "x-error-message") {
            answer += &format!(" ({})", message.replace('\t', " "));
        }
        if status == StatusCode::TOO_MANY_REQUESTS && self.token.is_none() {
            answer += ", which a token in HF_TOKEN makes rarer";
        }
        Err(match status.as_u16() {
            200..300 => return Ok(response),
            401 | 403 if is_hub && self.token.is_some() => Failure::Refused(format!(
                "{answer} to the token; set HF_TOKEN to one that may read the repository, or set \
                 HF_HUB_DISABLE_IMPLICIT_TOKEN=1 to send none"
            )),
            401 | 403 if is_hub => {
                Failure::Refused(format!("{answer}; set HF_TOKEN to a token that may read the repository"))
            }
            _ => Transient::of_status(&response, &answer).map_or(Failure::Refused(answer), Failure::Transient),
        })
    }

    async fn within_timeout<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
        let silent =
            |_| Failure::Unreachable(format!("no answer for {} s (HF_HUB_DOWNLOAD_TIMEOUT)", self.timeout.as_secs()));
        Ok(tokio::time::timeout(self.timeout, step).await.map_err(silent)??)
    }
}
