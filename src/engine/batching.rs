//! Grouping windows into batches, and sharing those among threads.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lcembed_backend::with_split;
use lcembed_kernels::Split;
use rayon::prelude::*;

use crate::Error;

/// Enough rows to pay for streaming the weights, and few enough to stay in a core's L2 cache.
const BATCH_TOKENS: usize = 240;
/// With fewer multiply-adds in a batch, waking other threads for each operation costs more than it saves.
const WORTH_SPLITTING: usize = 100_000_000;

/// How work is shared among threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Parallelism {
    /// By curves, unless there are fewer of them than threads and each is much work.
    #[default]
    Auto,
    /// Each thread takes whole batches of curves.
    Curves,
    /// Batches run in turn, and each matrix product and attention is split.
    Operations,
}

impl FromStr for Parallelism {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "auto" => Ok(Self::Auto),
            "curves" => Ok(Self::Curves),
            "operations" => Ok(Self::Operations),
            _ => Err(Error::InvalidOption(format!("unknown parallelism `{name}`; use auto, curves or operations"))),
        }
    }
}

/// How batches are run. None of it changes a result.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunOptions {
    pub parallelism: Parallelism,
    pub cancel: Option<Arc<AtomicBool>>,
}

impl RunOptions {
    /// Settles `Auto` for `windows` windows, of which the largest takes `multiply_adds`.
    pub(super) fn split(&self, windows: usize, multiply_adds: usize) -> Split {
        let few_and_large = windows < rayon::current_num_threads() && multiply_adds >= WORTH_SPLITTING;
        match self.parallelism {
            Parallelism::Operations => Split::AcrossPool,
            Parallelism::Auto if few_and_large => Split::AcrossPool,
            _ => Split::No,
        }
    }

    pub(super) fn check_cancel(&self) -> Result<(), Error> {
        if self.cancel.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }
}

/// The indices of `lengths` in batches of equal length, so that no padding is computed. The longest come first.
pub(super) fn equal_lengths(lengths: &[usize], threads: usize) -> Vec<Vec<usize>> {
    let budget = BATCH_TOKENS.min(lengths.iter().sum::<usize>().div_ceil(threads));
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(lengths[index]));
    let groups = order.chunk_by(|&a, &b| lengths[a] == lengths[b]);
    groups
        .flat_map(|group| {
            let batches = group.len().div_ceil(budget.div_ceil(lengths[group[0]]));
            group.chunks(group.len().div_ceil(batches)).map(<[usize]>::to_vec)
        })
        .collect()
}

/// Runs `work` on each batch, and puts the embeddings that it gives back in the order of the windows.
pub(super) fn run_batches(
    batches: &[Vec<usize>],
    run_options: &RunOptions,
    split: Split,
    work: impl Fn(&[usize]) -> Result<Vec<Vec<f32>>, Error> + Sync,
) -> Result<Vec<Vec<f32>>, Error> {
    let run = |batch: &Vec<usize>| run_options.check_cancel().and_then(|()| with_split(split, || work(batch)));
    let results: Result<Vec<_>, Error> = match split {
        Split::No => batches.par_iter().with_max_len(1).map(run).collect(),
        Split::AcrossPool => batches.iter().map(run).collect(),
    };
    let mut embeddings = vec![Vec::new(); batches.iter().map(Vec::len).sum()];
    for (&window, embedding) in batches.iter().flatten().zip(results?.into_iter().flatten()) {
        embeddings[window] = embedding;
    }
    Ok(embeddings)
}
