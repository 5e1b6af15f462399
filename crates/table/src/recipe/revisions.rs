//! The algorithms whose numbers can improve, and what changed in each revision.
//!
//! To give an algorithm new numbers, add a [`Change`] to it here, and an upgrade step to `CHANGELOG.md`.

use std::collections::BTreeMap;

use super::{Compared, Difference, Recipe};

/// What one revision changed.
pub(super) struct Change {
    pub what: &'static str,
    /// Whether numbers from before and after it may still be compared, with a warning.
    pub stays_comparable: bool,
}

pub(super) struct Algorithm {
    pub name: &'static str,
    pub is_used_by: fn(&Recipe) -> bool,
    /// Whether it made any of the numbers that are compared.
    pub affects: fn(Compared) -> bool,
    /// Revision 1 is the first, so entry `i` is revision `i + 2`.
    pub changes: &'static [Change],
}

pub(super) const ALGORITHMS: [Algorithm; 5] = [
    Algorithm {
        name: "periods",
        is_used_by: |recipe| recipe.options.period.is_some(),
        affects: |_| true,
        changes: &[Change {
            what: "a period is given only if it beats red noise, an event and the survey's own cycles, and narrow eclipses are found",
            stays_comparable: true,
        }],
    },
    Algorithm {
        name: "views",
        is_used_by: |recipe| !recipe.options.view.is_empty(),
        affects: |compared| compared.embeddings,
        changes: &[Change {
            what: "phase 0 is the primary eclipse, and dense curves are binned first",
            stays_comparable: true,
        }],
    },
    Algorithm {
        name: "features",
        is_used_by: |recipe| recipe.options.features,
        affects: |compared| compared.features,
        changes: &[Change {
            what: "there are columns for the kind of variability, eclipses, red noise and events, and undetermined numbers are null",
            stays_comparable: true,
        }],
    },
    Algorithm {
        name: "int8",
        is_used_by: |recipe| recipe.options.precision == "int8",
        affects: |compared| compared.embeddings,
        changes: &[Change {
            what: "inputs are calibrated, and a layer that 8 bits would spoil stays in 16",
            stays_comparable: false,
        }],
    },
    Algorithm {
        name: "flux_scale",
        is_used_by: depends_on_the_flux_scale,
        affects: |compared| compared.features,
        changes: &[Change { what: "fluxes with a known zero point are brought to nJy", stays_comparable: false }],
    },
];

/// Every model either takes one unit, or divides each curve by its own spread. MOMENT adds 1e-5 to that spread.
fn depends_on_the_flux_scale(recipe: &Recipe) -> bool {
    let sees_the_scale = recipe.options.features || recipe.model.starts_with("moment");
    sees_the_scale && recipe.reading.brightness.contains("flux") && !is_in_nanojanskys(recipe)
}

/// Rubin's fluxes have always been on the common scale.
fn is_in_nanojanskys(recipe: &Recipe) -> bool {
    let presets = &recipe.reading.presets;
    recipe.options.zero_point.is_none() && !presets.is_empty() && presets.keys().all(|name| name.contains("rubin"))
}

/// The revision of each algorithm in this version.
pub(super) fn current() -> BTreeMap<String, u32> {
    ALGORITHMS.iter().map(|algorithm| (algorithm.name.to_owned(), algorithm.changes.len() as u32 + 1)).collect()
}

impl Algorithm {
    /// How the two recipes differ in this algorithm, and whether their numbers stay comparable. `None` if they have
    /// one revision, or if the older recipe did not use it.
    pub fn difference(&self, its: &Recipe, other: &Recipe) -> Option<(Difference, bool)> {
        let [revision, other_revision] =
            [its, other].map(|recipe| recipe.revisions.get(self.name).map_or(1, |&revision| revision.max(1)));
        let older = if revision < other_revision { its } else { other };
        if revision == other_revision || !(self.is_used_by)(older) {
            return None;
        }
        let between = revision.min(other_revision) as usize - 1..revision.max(other_revision) as usize - 1;
        // A revision from a later version is not known here.
        let changes = self.changes.get(between).unwrap_or_default();
        let stays_comparable = !changes.is_empty() && changes.iter().all(|change| change.stays_comparable);
        let changes = changes.iter().map(|change| change.what.to_owned()).collect();
        let difference = Difference::Revision { algorithm: self.name, its: revision, other: other_revision, changes };
        Some((difference, stays_comparable))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    const PERIODS: Algorithm = Algorithm {
        changes: &[Change { what: "finer", stays_comparable: true }, Change { what: "hours", stays_comparable: false }],
        ..ALGORITHMS[0]
    };

    fn recipe(period: Option<&str>, revision: Option<u32>) -> Recipe {
        let options = Options { period: period.map(str::to_owned), ..Options::default() };
        let revisions = revision.map(|revision| ("periods".to_owned(), revision)).into_iter().collect();
        Recipe { revisions, ..Recipe::new("m", "0123", options) }
    }

    #[test]
    fn a_revision_matters_only_where_it_was_used_and_by_what_it_changed() {
        let compare = |its, other| {
            let found = PERIODS.difference(&recipe(Some("auto"), its), &recipe(Some("auto"), Some(other)));
            found.map(|(difference, stays_comparable)| (difference.to_string(), stays_comparable))
        };
        assert_eq!(compare(None, 1), None);
        assert_eq!(compare(None, 2), Some(("it has revision 1 of `periods`, not 2 (changed: finer)".into(), true)));
        assert_eq!(compare(Some(3), 1).unwrap().0, "it has revision 3 of `periods`, not 1 (changed: finer; hours)");
        assert_eq!([compare(Some(2), 3), compare(Some(9), 3)].map(|found| found.unwrap().1), [false, false]);
        assert_eq!(PERIODS.difference(&recipe(None, None), &recipe(Some("auto"), Some(3))), None);
    }
}
