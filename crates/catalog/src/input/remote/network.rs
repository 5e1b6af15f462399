//! The one thread that waits on sockets, and how long it keeps trying.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response, StatusCode};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::cache::Cache;
use crate::error::{Fault, InputFault, Parsed};

const PATIENCE_VARIABLE: &str = "LCEMBED_NETWORK_PATIENCE";
const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const MOST_REQUESTS: usize = 16;
/// How often a wait looks at the cancel flag.
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);

/// Shared by all the URLs of one catalogue.
pub(crate) struct Network {
    pub(super) client: Client,
    pub(super) cache: Cache,
    runtime: Handle,
    requests: Semaphore,
    /// How long a failing request is repeated. Half of it in silence is a failure.
    patience: Duration,
    cancel: Arc<AtomicBool>,
    /// The thread ends when this is dropped.
    _stop: oneshot::Sender<()>,
}

/// Why one attempt failed.
pub(super) enum Failure {
    Final(Fault),
    /// Worth another attempt, after the pause that the server asks for, if any.
    Passing(String, Option<Duration>),
}

pub(super) fn unreadable(kind: io::ErrorKind, problem: impl std::fmt::Display) -> Fault {
    Fault::of_kind(InputFault::Unreadable(kind), format!("cannot read it: {problem}"))
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Final(fault)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Passing("the server is silent".to_owned(), None);
        }
        let is_final = error.is_builder() || error.is_redirect();
        // A URL's password and query may be secrets. The innermost cause, such as an unknown certificate, says most.
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if is_final || cause.contains("certificate") {
            Self::Final(unreadable(io::ErrorKind::Other, cause))
        } else {
            Self::Passing(cause, None)
        }
    }
}

impl Failure {
    /// For an answer that is no success. `if_denied` says how to get access.
    pub fn of_status(answer: &Response, if_denied: &str) -> Self {
        let status = answer.status();
        let said = format!("the server answers {status}");
        match status {
            StatusCode::NOT_FOUND | StatusCode::GONE => {
                unreadable(io::ErrorKind::NotFound, "the server has no such file").into()
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                unreadable(io::ErrorKind::PermissionDenied, format!("{said}; {if_denied}")).into()
            }
            _ if matches!(status.as_u16(), 408 | 429 | 500 | 502..=504) => {
                let seconds = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                Self::Passing(said, seconds.map(Duration::from_secs))
            }
            _ => unreadable(io::ErrorKind::Other, format!("{said}; check the address")).into(),
        }
    }
}

fn patience() -> io::Result<Duration> {
    let Ok(text) = std::env::var(PATIENCE_VARIABLE) else { return Ok(DEFAULT_PATIENCE) };
    let seconds = text.parse().ok().filter(|seconds| (1..=86_400).contains(seconds));
    let invalid = || io::Error::other(format!("set {PATIENCE_VARIABLE} to between 1 and 86400 seconds"));
    seconds.map(Duration::from_secs).ok_or_else(invalid)
}

impl Network {
    /// Every wait fails once `cancel` is raised.
    pub fn start(cancel: Arc<AtomicBool>) -> io::Result<Arc<Self>> {
        let patience = patience()?;
        let client = Client::builder().user_agent(concat!("lcembed/", env!("CARGO_PKG_VERSION")));
        let client =
            client.connect_timeout(patience / 2).read_timeout(patience / 2).build().map_err(io::Error::other)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name("lcembed-network".to_owned()).spawn(move || _ = runtime.block_on(stopped))?;
        let requests = Semaphore::new(MOST_REQUESTS);
        Ok(Arc::new(Self { client, cache: Cache::default(), runtime: handle, requests, patience, cancel, _stop: stop }))
    }

    /// Starts `work` now.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Parsed<T>> + Send + 'static,
    ) -> Pending<T> {
        let task = Mutex::new(self.runtime.spawn(work));
        Pending { runtime: self.runtime.clone(), task, cancel: self.cancel.clone(), outcome: OnceLock::new() }
    }

    /// Repeats `attempt`, with longer and longer pauses, while its failure may pass. `name` is for the log.
    pub(super) async fn persist<T, F>(&self, name: &str, attempt: impl Fn() -> F) -> Parsed<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        // The turn is kept through the pauses, so that a server in trouble gets fewer requests.
        let _turn = self.requests.acquire().await;
        let (mut pause, mut first_failure, mut has_warned) = (FIRST_PAUSE, None, false);
        loop {
            let start = Instant::now();
            let (cause, asked) = match attempt().await {
                Ok(value) => return Ok(value),
                Err(Failure::Final(fault)) => return Err(fault),
                Err(Failure::Passing(cause, asked)) => (cause, asked),
            };
            let (waited, patience) = (first_failure.get_or_insert_with(Instant::now).elapsed(), self.patience);
            if waited >= patience {
                let advice = format!("run again later, or raise {PATIENCE_VARIABLE}");
                let seconds = patience.as_secs();
                return Err(unreadable(io::ErrorKind::TimedOut, format!("{cause}, for over {seconds} s; {advice}")));
            }
            let wait = asked.unwrap_or(pause).max(pause).min(patience - waited);
            if !has_warned && start.elapsed() + wait > Duration::from_secs(1) {
                log::warn!("{name}: {cause}; trying again for up to {} s", patience.as_secs());
                has_warned = true;
            }
            tokio::time::sleep(wait).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }
}

/// Work on the network's thread, which any number of others can wait for. It stops when this is dropped.
pub(super) struct Pending<T> {
    runtime: Handle,
    task: Mutex<JoinHandle<Parsed<T>>>,
    cancel: Arc<AtomicBool>,
    outcome: OnceLock<Parsed<T>>,
}

impl<T> Pending<T> {
    pub fn wait(&self) -> Parsed<&T> {
        let outcome = self.outcome.get_or_init(|| {
            let mut task = self.task.lock().unwrap_or_else(PoisonError::into_inner);
            while !self.cancel.load(Ordering::Relaxed) {
                if let Ok(joined) = self.runtime.block_on(async { timeout(CANCEL_INTERVAL, &mut *task).await }) {
                    return joined.unwrap_or_else(|error| Err(unreadable(io::ErrorKind::Other, error)));
                }
            }
            task.abort();
            Err(Fault::cancelled())
        });
        outcome.as_ref().map_err(Fault::clone)
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.get_mut().unwrap_or_else(PoisonError::into_inner).abort();
    }
}
