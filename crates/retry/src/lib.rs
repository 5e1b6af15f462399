//! Which failed web requests are repeated, and when. Light-curve URLs and the model hub share these rules.
//!
//! This crate serves `lcembed` and promises no stable API.

use std::error::Error;
use std::io;
use std::time::{Duration, Instant};

use reqwest::Response;

const PATIENCE_VARIABLE: &str = "LCEMBED_NETWORK_PATIENCE";
const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(125);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// The most that a server may ask us to wait in all: two of the hub's rate-limit windows.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(610);

/// A failure that may not happen again.
#[derive(Debug)]
pub struct Transient {
    pub cause: String,
    asked_wait: Option<Duration>,
}

impl Transient {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), asked_wait: None }
    }

    /// `Err` has the cause of a failure that would only happen again. Neither has the URL, which may hold a secret.
    pub fn of_error(error: reqwest::Error) -> Result<Self, String> {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &(dyn Error + 'static)), |&cause| {
            match cause.downcast_ref::<io::Error>() {
                Some(error) => error.get_ref().map(|inner| inner as _),
                None => cause.source(),
            }
        });
        // TLS reports a refused certificate as invalid data.
        let mut kinds = causes.clone().filter_map(|cause| cause.downcast_ref().map(io::Error::kind));
        let is_refused = error.is_connect() && kinds.any(|kind| kind == io::ErrorKind::InvalidData);
        let cause = causes.last().unwrap_or(&error).to_string();
        if error.is_builder() || error.is_redirect() || is_refused { Err(cause) } else { Ok(Self::new(cause)) }
    }

    /// `None` unless the status says that the server is busy or in trouble.
    pub fn of_status(response: &Response, cause: &str) -> Option<Self> {
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let seconds = |text: &str| text.trim().parse::<u32>().ok();
        // `RateLimit` reads like `"resolvers";r=0;t=55`, where `t` is the seconds left of the window.
        let window =
            || header("ratelimit")?.split([';', ',']).find_map(|item| seconds(item.trim().strip_prefix("t=")?));
        let status = response.status().as_u16();
        let asked = header("retry-after").and_then(seconds).or_else(|| window().filter(|_| status == 429));
        // Servers round their seconds down.
        let asked_wait = asked.map(|seconds| Duration::from_secs(u64::from(seconds) + 1));
        matches!(status, 408 | 429 | 500 | 502..).then(|| Self { cause: cause.to_owned(), asked_wait })
    }
}

/// The failures of one request so far.
#[derive(Clone, Copy)]
pub struct Retries {
    /// How long a request is repeated, not counting the waits that the server asks for.
    pub patience: Duration,
    next_pause: Duration,
    first_failure: Option<Instant>,
    asked_waits: Duration,
    has_warned: bool,
}

impl Retries {
    /// No failure yet, and the patience that the user has set.
    pub fn from_environment() -> Result<Self, String> {
        let patience = std::env::var(PATIENCE_VARIABLE).map_or(Some(DEFAULT_PATIENCE), |text| {
            text.parse().ok().filter(|seconds| (1..=86_400).contains(seconds)).map(Duration::from_secs)
        });
        let patience = patience.ok_or_else(|| format!("set {PATIENCE_VARIABLE} to between 1 and 86400 seconds"))?;
        Ok(Self {
            patience,
            next_pause: FIRST_PAUSE,
            first_failure: None,
            asked_waits: Duration::ZERO,
            has_warned: false,
        })
    }

    /// How long to sleep before the next attempt, or the message to give up with. `name` is for the log.
    pub fn pause_after(&mut self, name: &str, Transient { cause, asked_wait }: Transient) -> Result<Duration, String> {
        let elapsed = self.first_failure.get_or_insert_with(Instant::now).elapsed().saturating_sub(self.asked_waits);
        if let Some(wait) = asked_wait {
            self.asked_waits += wait;
            if self.asked_waits > LONGEST_ASKED_WAIT {
                return Err(format!("{cause}; try again in {} s", wait.as_secs()));
            }
            log::warn!("{name}: {cause}; waiting {} s", wait.as_secs());
            return Ok(wait);
        }
        let seconds = self.patience.as_secs();
        if elapsed >= self.patience {
            return Err(format!("{cause}, for over {seconds} s; run again later, or raise {PATIENCE_VARIABLE}"));
        }
        let pause = self.next_pause.min(self.patience - elapsed);
        self.next_pause = LONGEST_PAUSE.min(2 * self.next_pause);
        if elapsed + pause > Duration::from_secs(1) && !std::mem::replace(&mut self.has_warned, true) {
            log::warn!("{name}: {cause}; trying again for up to {seconds} s");
        }
        Ok(pause)
    }
}
