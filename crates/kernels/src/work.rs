//! Sharing one operation among threads, and counting the work done.

use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

/// Whether one operation may use the other threads of the current rayon pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Split {
    /// The calling thread does it all.
    #[default]
    No,
    /// Parts go to the pool.
    AcrossPool,
}

impl Split {
    pub(crate) fn parts(self) -> usize {
        if self == Self::No { 1 } else { rayon::current_num_threads() }
    }

    pub(crate) fn for_each<T: Send>(self, tasks: impl Iterator<Item = T>, work: impl Fn(T) + Send + Sync) {
        if self.parts() == 1 { tasks.for_each(work) } else { tasks.collect::<Vec<_>>().into_par_iter().for_each(work) }
    }
}

static MULTIPLY_ADDS: AtomicU64 = AtomicU64::new(0);

pub(crate) fn count_multiply_adds(count: usize) {
    MULTIPLY_ADDS.fetch_add(count as u64, Ordering::Relaxed);
}

/// The floating-point operations of all products and attention so far in this process, skipped zeros left out.
pub fn executed_flops() -> u64 {
    2 * MULTIPLY_ADDS.load(Ordering::Relaxed)
}
