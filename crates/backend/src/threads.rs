//! How many threads to use, and the pool that holds them. Affinity is read, never set.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError};

use lcembed_common::options::spelled;
use lcembed_kernels::Split;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// A number of threads, and the limit that it came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadCount {
    pub count: usize,
    pub source: &'static str,
}

impl ThreadCount {
    /// The least of `SLURM_CPUS_PER_TASK`, `OMP_NUM_THREADS`, the cgroup quota and the affinity mask.
    pub fn detect() -> Self {
        // The standard library gives the lesser of the quota and the mask.
        let count = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self { count, source: "the affinity mask and the cgroup quota" }.within(|name| std::env::var(name).ok())
    }

    fn within(self, variable: impl Fn(&str) -> Option<String>) -> Self {
        let limits = ["SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"].into_iter().filter_map(|source| {
            // OpenMP allows a list, whose first entry is the outermost level.
            let count: NonZero<usize> = variable(source)?.split(',').next()?.trim().parse().ok()?;
            Some(Self { count: count.get(), source })
        });
        limits.chain([self]).min_by_key(|limit| limit.count).unwrap_or(self)
    }
}

/// The system refused to start threads.
#[derive(Debug, thiserror::Error)]
#[error("cannot start {count} threads: {cause}; ask for fewer")]
pub struct ThreadsError {
    count: usize,
    cause: rayon::ThreadPoolBuildError,
}

/// A pool that starts on first use, and again in a forked child, which inherits no threads.
#[derive(Debug)]
pub struct Threads {
    count: Option<NonZero<usize>>,
    pool: Mutex<Option<(u32, Arc<ThreadPool>)>>,
}

impl Threads {
    /// A pool of `count` threads; `None` or 0 means [`ThreadCount::detect`]. Far too many are cut down, with a warning.
    pub fn new(count: Option<usize>) -> Self {
        let count = count.map(within_reason);
        Self { count: count.and_then(NonZero::new), pool: Mutex::new(None) }
    }

    /// Runs `work` where rayon, and so Burn's flex backend, uses only these threads. A caller that is already inside
    /// a rayon pool stays there: its own limit then covers this work too.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T, ThreadsError> {
        if rayon::current_thread_index().is_some() { Ok(work()) } else { Ok(self.pool()?.install(work)) }
    }

    /// Starts `work` on these threads, and does not wait. It must not panic.
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<(), ThreadsError> {
        self.pool().map(|pool| pool.spawn(work))
    }

    /// The number that was asked for, if one was.
    pub fn asked(&self) -> Option<usize> {
        self.count.map(NonZero::get)
    }

    fn pool(&self) -> Result<Arc<ThreadPool>, ThreadsError> {
        let mut slot = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        forget_inherited(&mut slot);
        if let Some((_, pool)) = &*slot {
            return Ok(pool.clone());
        }
        let count = self.count.map_or_else(|| ThreadCount::detect().count, NonZero::get);
        let builder = ThreadPoolBuilder::new().num_threads(count).thread_name(|index| format!("lcembed-{index}"));
        let pool = Arc::new(builder.build().map_err(|cause| ThreadsError { count, cause })?);
        *slot = Some((std::process::id(), pool.clone()));
        Ok(pool)
    }
}

/// Idle threads look for work in each other's queues, so thousands of them leave no time for any.
fn within_reason(count: usize) -> usize {
    const ALWAYS_ALLOWED: usize = 16;
    const PER_CORE: usize = 4;
    if count <= ALWAYS_ALLOWED {
        return count;
    }
    let most = ALWAYS_ALLOWED.max(PER_CORE * std::thread::available_parallelism().map_or(1, NonZero::get));
    if count > most {
        log::warn!("{} is {count}, far more than there are cores, so {most} are used", spelled("‹threads›"));
    }
    count.min(most)
}

/// Stopping a parent's pool could wait for ever on a lock that one of its threads held at the fork.
fn forget_inherited(slot: &mut Option<(u32, Arc<ThreadPool>)>) {
    std::mem::forget(slot.take_if(|(owner, _)| *owner != std::process::id()));
}

impl Drop for Threads {
    fn drop(&mut self) {
        forget_inherited(self.pool.get_mut().unwrap_or_else(PoisonError::into_inner));
    }
}

thread_local! {
    static SPLIT: Cell<Split> = const { Cell::new(Split::No) };
}

/// Runs `work` with [`current_split`] set. Generated modules have no argument through which to pass it.
pub fn with_split<T>(split: Split, work: impl FnOnce() -> T) -> T {
    let outer = SPLIT.replace(split);
    let result = work();
    SPLIT.set(outer);
    result
}

/// Whether a kernel called from this thread may share its work with the pool.
pub fn current_split() -> Split {
    SPLIT.get()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_usable_limit_wins() {
        let mask = ThreadCount { count: 8, source: "the affinity mask" };
        let with = |slurm: &str, omp: &str| {
            let least = mask.within(|name| Some(if name == "OMP_NUM_THREADS" { omp } else { slurm }.to_owned()));
            (least.count, least.source)
        };
        assert_eq!(with("4", "6"), (4, "SLURM_CPUS_PER_TASK"));
        assert_eq!(with("4", " 2,1"), (2, "OMP_NUM_THREADS"));
        assert_eq!(with("64", ""), (8, "the affinity mask"));
        assert_eq!(with("0", "many"), (8, "the affinity mask"));
    }

    #[test]
    fn work_stays_in_the_pool_that_it_is_called_from() {
        let (outer, inner) = (Threads::new(Some(3)), Threads::new(Some(5)));
        assert_eq!(inner.install(rayon::current_num_threads).unwrap(), 5);
        assert_eq!(outer.install(|| inner.install(rayon::current_num_threads).unwrap()).unwrap(), 3);
    }
}
