use std::collections::BTreeMap;

use crate::Layout;
use crate::error::printable;
use crate::extract::{Band, Dictionary, Point};

/// What was read, and what became of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Each layout that was recognised, with its number of files.
    pub layouts: Vec<(Layout, u64)>,
    pub objects: u64,
    /// Objects with at least one kept observation.
    pub objects_with_kept: u64,
    /// Observations and kept observations, by band label as stored; `none` stands for no band.
    pub bands: BTreeMap<String, (u64, u64)>,
    /// The output's name for each stored label that a preset renames.
    pub band_names: BTreeMap<String, String>,
    /// Dropped observations, by reason.
    pub dropped: BTreeMap<String, u64>,
    /// Observations in bands that were not asked for or that the model lacks, by band.
    pub other_bands: BTreeMap<String, u64>,
    /// The number of curves of each length after cleaning.
    pub lengths: BTreeMap<usize, u64>,
    /// The first and last kept time, as stored.
    pub time_range: Option<(f64, f64)>,
    pub mjd_range: Option<(f64, f64)>,
    /// Sums over the kept observations, as stored.
    pub value_sum: f64,
    pub error_sum: f64,
    /// The sum of the kept values as a model gets them, after any zero point.
    pub converted_sum: f64,
    /// Kept observations whose difference from the reference is negative, by [`Layout::sign`].
    pub negative: u64,
    /// One message of each kind.
    pub warnings: BTreeMap<&'static str, String>,
}

pub(crate) fn widen(range: &mut Option<(f64, f64)>, other: Option<(f64, f64)>) {
    if let Some((low, high)) = other {
        *range = Some(range.map_or((low, high), |own| (own.0.min(low), own.1.max(high))));
    }
}

impl Report {
    /// All observations, kept or not.
    pub fn observations(&self) -> u64 {
        self.bands.values().map(|counts| counts.0).sum()
    }

    /// The observations that are left for a model.
    pub fn kept(&self) -> u64 {
        self.bands.values().map(|counts| counts.1).sum()
    }

    /// Adds what was read from other inputs.
    pub fn add(&mut self, other: Self) {
        fn add_counts<K: Ord>(own: &mut BTreeMap<K, u64>, other: BTreeMap<K, u64>) {
            other.into_iter().for_each(|(key, count)| *own.entry(key).or_default() += count);
        }
        other.layouts.iter().for_each(|(layout, files)| self.count_files(layout, *files));
        self.objects += other.objects;
        self.objects_with_kept += other.objects_with_kept;
        for (label, (observations, kept)) in other.bands {
            let own = self.bands.entry(label).or_default();
            *own = (own.0 + observations, own.1 + kept);
        }
        self.band_names.extend(other.band_names);
        add_counts(&mut self.dropped, other.dropped);
        add_counts(&mut self.other_bands, other.other_bands);
        add_counts(&mut self.lengths, other.lengths);
        widen(&mut self.time_range, other.time_range);
        widen(&mut self.mjd_range, other.mjd_range);
        self.negative += other.negative;
        self.value_sum += other.value_sum;
        self.error_sum += other.error_sum;
        self.converted_sum += other.converted_sum;
        other.warnings.into_iter().for_each(|(kind, text)| _ = self.warnings.entry(kind).or_insert(text));
    }

    pub(crate) fn count_files(&mut self, layout: &Layout, files: u64) {
        match self.layouts.iter_mut().find(|(known, _)| known == layout) {
            Some((_, count)) => *count += files,
            None => self.layouts.push((layout.clone(), files)),
        }
    }

    pub(crate) fn count_band(&mut self, band: &Band, observations: u64, kept: u64) {
        let label = band.label.as_deref().unwrap_or("none");
        let counts = self.bands.entry(label.to_owned()).or_default();
        *counts = (counts.0 + observations, counts.1 + kept);
        if let Some(name) = band.name.as_deref().filter(|name| *name != label) {
            self.band_names.insert(label.to_owned(), name.to_owned());
        }
    }

    /// Counts observations that belong to no object.
    pub(crate) fn count_strays(&mut self, points: &[Point], reason: &str, dictionary: &Dictionary) {
        for point in points.iter().filter(|point| point.is_observation()) {
            self.count_band(&dictionary.bands[usize::from(point.band)], 1, 0);
            *self.dropped.entry(reason.to_owned()).or_default() += 1;
        }
    }

    pub(crate) fn warn(&mut self, kind: &'static str, file: &str, text: &str) {
        self.warnings.entry(kind).or_insert_with(|| format!("{}: {text}", printable(file)));
    }
}
