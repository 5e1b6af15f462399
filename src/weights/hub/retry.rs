//! When to ask again.

use std::time::Duration;

use super::client::Failure;

/// In a row, with no byte gained between them.
const PAUSES: [Duration; 5] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
    Duration::from_secs(8),
];
/// Two of the hub's windows of five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(610);

#[derive(Default)]
pub(super) struct Retries {
    failures: usize,
    waited: Duration,
}

impl Retries {
    /// How long to wait before the next try, or else the cause to give up with.
    pub fn pause_after(&mut self, failure: Failure) -> Result<Duration, Failure> {
        let pause = match (&failure, PAUSES.get(self.failures)) {
            (Failure::Refused(_) | Failure::Invalid(_), _) | (_, None) => return Err(failure),
            // The hub rounds its seconds down.
            (Failure::RateLimited(Some(asked)), _) => asked.saturating_add(Duration::from_secs(1)),
            (_, Some(pause)) => *pause,
        };
        self.failures += 1;
        self.waited = self.waited.saturating_add(pause);
        if self.waited > LONGEST_WAIT {
            return Err(Failure::Invalid(format!("{failure}; try again in {} s", pause.as_secs())));
        }
        match failure {
            Failure::RateLimited(_) => log::warn!("{failure}; waiting {:.0} s", pause.as_secs_f64().ceil()),
            _ => log::debug!("{failure}; trying again in {} s", pause.as_secs_f64()),
        }
        Ok(pause)
    }
}
