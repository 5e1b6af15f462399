use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use lcembed::{Device, Status};
use lcembed_catalog::Report;

use crate::Error;
use crate::describe::{self, count, counted};

/// How far a job is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// From 0 to 1.
    pub fraction: f64,
    /// The curves written so far.
    pub curves: u64,
}

/// What a job did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// What was read, in the parts that were written.
    pub report: Report,
    /// The curves, by status.
    pub statuses: BTreeMap<Status, u64>,
    /// Curves longer than the model's window, of which the reduction left some points out.
    pub cut: u64,
    /// Curves whose last window is under a tenth full.
    pub thin_windows: u64,
    pub device: Option<Device>,
    pub parts_written: usize,
    /// Parts that an earlier run finished.
    pub parts_skipped: usize,
    /// Why parts of a folder were not written. The other parts were.
    pub failures: Vec<Error>,
    /// The table, for [`Output::Memory`](crate::Output::Memory).
    pub batches: Vec<RecordBatch>,
}

impl Summary {
    /// What was read and what became of it, in words.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = describe::layouts(&self.report);
        if self.parts_written > 0 {
            lines.extend(describe::observations(&self.report));
            let statuses = self.statuses.iter().map(|(status, curves)| format!("{} {status}", count(*curves)));
            lines.push(format!("{}: {}", counted(self.statuses.values().sum(), "curve"), describe::list(statuses)));
        }
        if self.cut > 0 {
            lines.push(format!("{} cut to the model's window; see ‹reduction›", counted(self.cut, "curve")));
        }
        if self.thin_windows > 0 {
            let curves = counted(self.thin_windows, "curve");
            lines.push(format!("{curves} with a last window under 10% full, which weighs as much as a full one"));
        }
        lines
    }

    /// What the user should check.
    pub fn warnings(&self) -> Vec<String> {
        self.report.warnings.values().cloned().collect()
    }

    pub(crate) fn add(&mut self, part: Self) {
        self.report.add(part.report);
        part.statuses.into_iter().for_each(|(status, count)| *self.statuses.entry(status).or_default() += count);
        self.cut += part.cut;
        self.thin_windows += part.thin_windows;
        self.batches.extend(part.batches);
        self.parts_written += part.parts_written;
    }
}
