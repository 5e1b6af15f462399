//! What a job did, as numbers and in words.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use lcembed::{Device, Model, Status};
use lcembed_catalog::Report;
use lcembed_common::options::spelled;
use lcembed_common::text::printable;

use crate::Fault;
use crate::words::{self, count, counted};

/// How far a job, a search or a map is.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done, such as `embedding` or `searching`.
    pub stage: &'a str,
    /// Of this stage, from 0 to 1.
    pub fraction: f64,
    /// While `embedding`, the curves written so far. In other stages, the rows of the table.
    pub count: u64,
}

/// What a job did. The counts are of the parts that it wrote.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// What was read.
    pub(crate) report: Report,
    /// The rows of the table, by status. A row is one curve, or with the option `wide`, one object.
    pub statuses: BTreeMap<Status, u64>,
    /// Curves longer than the model's window, of which the reduction left some points out.
    pub cut: u64,
    /// Curves whose last window is under a tenth full, and yet weighs as much as a full one.
    pub thin_windows: u64,
    /// Objects with a period, if periods were asked for.
    pub with_period: u64,
    /// The other objects, by the reason that they have none.
    pub no_period: BTreeMap<&'static str, u64>,
    /// The objects of each kind of variability, if features were asked for.
    pub variability: BTreeMap<&'static str, u64>,
    /// The objects that a classifier put in each class.
    pub classes: BTreeMap<String, u64>,
    /// The objects that it gave no class, by their status.
    pub unclassified: BTreeMap<String, u64>,
    /// Objects that the joined table has no row for.
    pub not_joined: u64,
    /// The model that ran, unless the option `model` was `none`.
    pub model: Option<Model>,
    /// Where it ran.
    pub device: Device,
    /// Parts that this run wrote. A single file is one.
    pub parts_written: usize,
    /// Parts that an earlier run finished.
    pub parts_skipped: usize,
    /// Why parts of a folder were not written. The other parts were.
    pub(crate) failures: Vec<Fault>,
    /// The table, for [`Output::Memory`](crate::Output::Memory).
    pub batches: Vec<RecordBatch>,
    /// Whether the input was embedded already, so that no curve was read.
    pub(crate) is_of_tables: bool,
    /// Whether a row joins several curves.
    pub(crate) is_wide: bool,
    /// The sum of [`Join::fingerprint_of`](crate::join::Join::fingerprint_of) over the rows.
    pub(crate) join_fingerprint: u64,
    /// Warnings besides those of the report.
    pub(crate) warnings: Vec<String>,
    /// The time of each stage and layer, as text.
    pub(crate) profile: Option<String>,
}

impl Summary {
    /// The number of rows, of any status.
    pub fn curves(&self) -> u64 {
        self.statuses.values().sum()
    }

    /// The number of observations dropped for each reason.
    pub fn dropped(&self) -> BTreeMap<String, u64> {
        self.report.dropped.iter().map(|(reason, count)| (spelled(reason), *count)).collect()
    }

    /// The number of observations in each band that was not embedded.
    pub fn other_bands(&self) -> &BTreeMap<String, u64> {
        &self.report.other_bands
    }

    /// The column that told objects apart in the first input, unless its file's name did.
    pub fn id_column(&self) -> Option<&str> {
        self.report.layouts.first()?.0.id.as_deref()
    }

    /// The column that held the times in the first input.
    pub fn time_column(&self) -> Option<&str> {
        self.report.layouts.first()?.0.time.first().map(String::as_str)
    }

    /// What was read and what became of it, in words.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = words::layouts(&self.report);
        if self.parts_written > 0 && !self.is_of_tables {
            lines.extend(words::observations(&self.report));
            let statuses = self.statuses.iter().map(|(status, curves)| format!("{} {status}", count(*curves)));
            lines.push(format!(
                "{}: {}",
                counted(self.curves(), if self.is_wide { "row" } else { "curve" }),
                words::list(statuses)
            ));
        }
        let without_period = self.no_period.values().sum();
        if self.with_period + without_period > 0 {
            let with_period = counted(self.with_period, "object");
            lines.push(format!("{with_period} with a period, {} without", count(without_period)));
            lines.extend(self.no_period.iter().map(|(reason, objects)| format!("  {}: {reason}", count(*objects))));
        }
        if !self.variability.is_empty() {
            let kinds = self.variability.iter().map(|(kind, objects)| format!("{} {kind}", count(*objects)));
            lines.push(format!("variability: {}", words::list(kinds)));
        }
        if self.not_joined > 0 {
            lines.push(format!("{} with no row in the joined table", counted(self.not_joined, "object")));
        }
        if self.cut > 0 {
            lines.push(format!("{} cut to the model's window; see ‹reduction›", counted(self.cut, "curve")));
        }
        if self.thin_windows > 0 {
            let curves = counted(self.thin_windows, "curve");
            lines.push(format!("{curves} with a last window under 10% full, which weighs as much as a full one"));
        }
        for (what, counts) in [("with a class", &self.classes), ("with no class", &self.unclassified)] {
            let each = counts.iter().map(|(name, objects)| format!("{} {}", count(*objects), printable(name)));
            let objects = counted(counts.values().sum(), "object");
            lines.extend((!counts.is_empty()).then(|| format!("{objects} {what}: {}", words::list(each))));
        }
        lines.iter().chain(&self.profile).map(|line| spelled(line)).collect()
    }

    /// What the user should check.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.report.warnings.values().chain(&self.warnings).cloned().collect();
        if self.not_joined > 0 && self.not_joined == self.report.objects {
            warnings.push("no object has a row in the ‹join› table; check that both spell their ids alike".to_owned());
        }
        warnings.iter().map(|warning| spelled(warning)).collect()
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.report.add(other.report);
        other.statuses.into_iter().for_each(|(status, count)| *self.statuses.entry(status).or_default() += count);
        other.no_period.into_iter().for_each(|(reason, count)| *self.no_period.entry(reason).or_default() += count);
        other.variability.into_iter().for_each(|(kind, count)| *self.variability.entry(kind).or_default() += count);
        self.cut += other.cut;
        self.thin_windows += other.thin_windows;
        self.with_period += other.with_period;
        self.not_joined += other.not_joined;
        self.join_fingerprint = self.join_fingerprint.wrapping_add(other.join_fingerprint);
        for (ours, more) in [(&mut self.classes, other.classes), (&mut self.unclassified, other.unclassified)] {
            more.into_iter().for_each(|(name, count)| *ours.entry(name).or_default() += count);
        }
        self.parts_written += other.parts_written;
        self.batches.extend(other.batches);
    }
}
