//! The options that may change while a folder grows, because its older parts stay right.

use super::{Options, Recipe};

impl Options {
    /// Whether parts of one folder may differ in the option `key` as these two do.
    pub(super) fn may_differ_in(&self, key: &str, other: &Self) -> bool {
        let either_way = |holds: fn(&Self, &Self) -> bool| holds(self, other) || holds(other, self);
        match key {
            // Each part records what the joined table gave it, and is written again if that changes.
            "join" => self.join.is_some() == other.join.is_some(),
            // New bands are added at the ends of the list, so each older colour keeps its meaning.
            "colours" => either_way(|older, newer| {
                older.colours.is_empty() || newer.colours.windows(older.colours.len()).any(|run| run == older.colours)
            }),
            // `colours` has every band that was found. A list that has them all would have left nothing out.
            "bands" => either_way(|older, newer| {
                let has_all = older.colours.iter().all(|band| newer.bands.contains(band));
                older.bands.is_empty() && !older.colours.is_empty() && has_all
            }),
            _ => false,
        }
    }
}

impl Recipe {
    /// A folder's recipe after `job` has added to it.
    pub(crate) fn grown_to(&self, job: &Self) -> Self {
        let Options { join, colours, bands, .. } = job.options.clone();
        Self { options: Options { join, colours, bands, ..self.options.clone() }, ..self.clone() }
    }
}
