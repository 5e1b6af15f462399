//! One request to a web server or an S3 bucket.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderMap, RANGE};
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use url::Url;

use super::network::{Failure, Network, unreadable};
use crate::error::{Parsed, escaped};

/// S3 signs a key with all but these escaped.
const KEY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

pub(super) struct Server {
    pub network: Arc<Network>,
    /// The scheme and host, without the password or query, which must not reach a message or a manifest.
    pub origin: String,
    /// As the user gave it.
    pub url: Url,
    pub bucket: Option<Bucket>,
}

pub(super) struct Bucket {
    name: String,
    endpoint: Option<String>,
    region: Mutex<String>,
    /// Only from the environment: the cloud's metadata address is never asked.
    credential: Option<AwsCredential>,
}

fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

fn invalid(problem: impl std::fmt::Display) -> Failure {
    unreadable(io::ErrorKind::InvalidInput, problem).into()
}

impl Bucket {
    pub fn from_environment(name: &str) -> Self {
        let keys = variable(&["AWS_ACCESS_KEY_ID"]).zip(variable(&["AWS_SECRET_ACCESS_KEY"]));
        let token = variable(&["AWS_SESSION_TOKEN"]);
        Self {
            name: name.to_owned(),
            endpoint: variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]),
            region: variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or_else(|| "us-east-1".to_owned()).into(),
            credential: keys.map(|(key_id, secret_key)| AwsCredential { key_id, secret_key, token }),
        }
    }

    fn region(&self) -> String {
        self.region.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The address of a key, and the headers that sign a GET of it.
    fn request(&self, region: &str, key: &str, query: &[(&str, &str)]) -> Result<(Url, HeaderMap), Failure> {
        let endpoint = self.endpoint.clone().unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let mut address = format!("{}/{}", endpoint.trim_end_matches('/'), self.name);
        if !key.is_empty() {
            address += &format!("/{}", utf8_percent_encode(key, KEY_ESCAPES));
        }
        let mut url =
            Url::parse(&address).map_err(|error| invalid(format!("the S3 endpoint is not a URL ({error})")))?;
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        if let Some(credential) = &self.credential {
            // The signer panics on what no header can hold.
            let mut texts = [&*credential.key_id, region].into_iter().chain(credential.token.as_deref());
            if !texts.all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
                return Err(invalid("an AWS_ variable holds a space or an invalid character; set it again"));
            }
            *request.uri_mut() = url.as_str().parse().map_err(invalid)?;
            AwsAuthorizer::new(credential, "s3", region).try_authorize(&mut request, None).map_err(invalid)?;
        }
        Ok((url, request.headers().clone()))
    }

    /// Moves to the region that a refusal names, if that is another.
    fn follows(&self, answer: &Response, asked_region: &str) -> bool {
        let named = answer.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        let is_name = |region: &&str| region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let other = named.filter(is_name).filter(|region| *region != asked_region && !answer.status().is_success());
        other
            .inspect(|region| *self.region.lock().unwrap_or_else(PoisonError::into_inner) = region.to_string())
            .is_some()
    }

    fn advice(&self) -> &'static str {
        match self.credential {
            Some(_) => {
                "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, or unset the keys for a public bucket"
            }
            None => "check the address, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for a private bucket",
        }
    }
}

/// One page of S3's `ListObjectsV2`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Listing {
    contents: Vec<Listed>,
    common_prefixes: Vec<Listed>,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "Key", alias = "Prefix")]
    key: String,
}

impl Server {
    async fn send(&self, url: Url, headers: HeaderMap, range: Option<&str>) -> Result<Response, Failure> {
        let mut request = self.network.client.get(url).headers(headers);
        if let Some(range) = range {
            request = request.header(RANGE, range);
        }
        Ok(request.send().await?)
    }

    /// One attempt. An answer is a success, or says that the range is past the end.
    pub async fn get(&self, path: &str, query: &[(&str, &str)], range: Option<&str>) -> Result<Response, Failure> {
        let (answer, advice) = match &self.bucket {
            None => {
                let mut url = self.url.clone();
                url.set_path(&format!("/{path}"));
                let answer = self.send(url, HeaderMap::new(), range).await?;
                (answer, "check the address and any token in it, or download the data and name the copy")
            }
            Some(bucket) => {
                let region = bucket.region();
                let (url, headers) = bucket.request(&region, path, query)?;
                let mut answer = self.send(url, headers, range).await?;
                if bucket.follows(&answer, &region) {
                    let (url, headers) = bucket.request(&bucket.region(), path, query)?;
                    answer = self.send(url, headers, range).await?;
                }
                (answer, bucket.advice())
            }
        };
        let is_past_end = range.is_some() && answer.status() == StatusCode::RANGE_NOT_SATISFIABLE;
        if answer.status().is_success() || is_past_end { Ok(answer) } else { Err(Failure::of_status(&answer, advice)) }
    }

    /// The files and the folders directly under a prefix of the bucket.
    pub async fn list(&self, folder: &str) -> Parsed<[Vec<String>; 2]> {
        let folder = folder.trim_end_matches('/');
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let odd =
            |problem: String| unreadable(io::ErrorKind::InvalidData, format!("its listing is invalid ({problem})"));
        let (mut found, mut token) = ([Vec::new(), Vec::new()], None::<String>);
        loop {
            let mut query = vec![("list-type", "2"), ("delimiter", "/"), ("prefix", &*prefix)];
            query.extend(token.as_deref().map(|token| ("continuation-token", token)));
            let attempt = || async { Ok(self.get("", &query, None).await?.bytes().await?) };
            let page = self.network.with_retries(&self.origin, attempt).await?;
            let page: Listing =
                quick_xml::de::from_reader(&page[..]).map_err(|error| odd(escaped(&error.to_string())))?;
            for (paths, listed) in found.iter_mut().zip([page.contents, page.common_prefixes]) {
                // A console marks a folder with an empty file of its name.
                paths.extend(
                    listed.into_iter().map(|listed| listed.key).filter(|key| key.trim_end_matches('/') != folder),
                );
            }
            match page.next_continuation_token {
                Some(next) if token.as_ref() == Some(&next) => return Err(odd("a page follows itself".to_owned())),
                Some(next) if !next.is_empty() => token = Some(next),
                _ => return Ok(found),
            }
        }
    }
}
