//! Which of a folder's parts this process writes.

use std::path::Path;

use lcembed_table::ArrayTask;

use super::Folder;
use crate::{Fault, Shard, Summary};

/// A task that does other tasks' parts looks for those tasks again after this many parts for each thread.
const PARTS_PER_THREAD: usize = 4;

/// Writes the parts of these partitions, and adds what became of them to the summary.
type WriteParts<'a> = &'a dyn Fn(&[usize], &mut Summary) -> Result<(), Fault>;

/// This process's share of a folder.
pub(crate) struct Share<'a> {
    path: &'a Path,
    shard: Option<Shard>,
    /// Set if the shard comes from a SLURM array. Its tasks may share one folder, or each have their own.
    task: Option<ArrayTask>,
}

impl<'a> Share<'a> {
    /// The shard that was `given`, or else that of the SLURM array, or else every part.
    pub fn new(path: &'a Path, given: Option<Shard>) -> Result<Self, Fault> {
        let (shard, task) = if given.is_some() { (given, None) } else { Shard::from_slurm()?.unzip() };
        task.map(|task| task.announce(path)).transpose()?;
        Ok(Self { path, shard, task })
    }

    /// Writes the share's missing parts. An array task then writes the others too, for as long as it is alone.
    pub fn write(&self, folder: &Folder<'_>, summary: &mut Summary, write_parts: WriteParts<'_>) -> Result<(), Fault> {
        summary.warnings.extend_from_slice(folder.warnings());
        let mut write = |partitions: &[usize]| {
            let todo = folder.todo(partitions.to_vec())?;
            summary.parts_skipped += todo.finished;
            summary.failures.extend(todo.failures);
            write_parts(&todo.partitions, summary)
        };
        let is_own = |&index: &usize| self.shard.is_none_or(|shard| shard.owns(index as u64));
        let (own, others): (Vec<_>, Vec<_>) = (0..folder.catalog.partitions().len()).partition(is_own);
        write(&own)?;
        let mut rounds = others.chunks(PARTS_PER_THREAD * rayon::current_num_threads());
        let is_alone = || self.task.is_some_and(|task| task.is_alone_in(self.path));
        if !others.is_empty() && is_alone() {
            log::info!("no other task of the array has come to this folder, so this one continues with their parts");
        }
        while is_alone()
            && let Some(round) = rounds.next()
        {
            write(round)?;
        }
        let _span = lcembed_backend::profile::span("stage", "complete the folder");
        folder.finish(rounds.next().is_none())
    }
}
