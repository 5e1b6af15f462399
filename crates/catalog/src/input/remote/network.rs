//! The one thread that waits on sockets.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use lcembed_retry::{Retries, Transient};
use reqwest::{Client, Response, StatusCode};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::cache::Cache;
use crate::error::{Fault, InputFault, Parsed};

const MOST_REQUESTS: usize = 16;
/// How often a wait looks at the cancel flag.
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);

/// Shared by all the URLs of one catalogue.
pub(crate) struct Network {
    pub(super) client: Client,
    pub(super) cache: Cache,
    runtime: Handle,
    requests: Semaphore,
    /// Each request starts from a copy.
    retries: Retries,
    cancel: Arc<AtomicBool>,
    /// The thread ends when this is dropped.
    _stop: oneshot::Sender<()>,
}

/// Why one attempt failed.
pub(super) enum Failure {
    Final(Fault),
    Transient(Transient),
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
            return Self::Transient(Transient::new("the server is silent"));
        }
        Transient::of_error(error).map_or_else(|cause| unreadable(io::ErrorKind::Other, cause).into(), Self::Transient)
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
            _ if let Some(transient) = Transient::of_status(answer, &said) => Self::Transient(transient),
            _ => unreadable(io::ErrorKind::Other, format!("{said}; check the address")).into(),
        }
    }
}

impl Network {
    /// Every wait fails once `cancel` is raised.
    pub fn start(cancel: Arc<AtomicBool>) -> io::Result<Arc<Self>> {
        let retries = Retries::from_environment().map_err(io::Error::other)?;
        let silence = retries.patience / 2;
        let client = Client::builder().user_agent(concat!("lcembed/", env!("CARGO_PKG_VERSION")));
        let client = client.connect_timeout(silence).read_timeout(silence).build().map_err(io::Error::other)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::Builder::new().name("lcembed-network".to_owned()).spawn(move || _ = runtime.block_on(stopped))?;
        let requests = Semaphore::new(MOST_REQUESTS);
        Ok(Arc::new(Self { client, cache: Cache::default(), runtime: handle, requests, retries, cancel, _stop: stop }))
    }

    /// Starts `work` now.
    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Parsed<T>> + Send + 'static,
    ) -> Pending<T> {
        let task = Mutex::new(self.runtime.spawn(work));
        Pending { runtime: self.runtime.clone(), task, cancel: self.cancel.clone(), outcome: OnceLock::new() }
    }

    /// Repeats `attempt`, while its failures are transient. `name` is for the log.
    pub(super) async fn with_retries<T, F>(&self, name: &str, attempt: impl Fn() -> F) -> Parsed<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        // The permit is held through the pauses, so that a server in trouble gets fewer requests.
        let _permit = self.requests.acquire().await;
        let mut retries = self.retries;
        loop {
            let pause = match attempt().await {
                Ok(value) => return Ok(value),
                Err(Failure::Final(fault)) => return Err(fault),
                Err(Failure::Transient(failure)) => retries.pause_after(name, failure),
            };
            tokio::time::sleep(pause.map_err(|problem| unreadable(io::ErrorKind::TimedOut, problem))?).await;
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
