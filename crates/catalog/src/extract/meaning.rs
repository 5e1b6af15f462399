//! What only several observations, or several objects, can show about what a file means.

use std::collections::HashMap;

use super::Point;
use crate::error::quoted;
use crate::mapping::{SURVEY_MJD, is_sentinel_time};

/// The reason in summaries for what [`stray_times`] finds.
pub(crate) const STRAY_TIME: &str = "sentinel time";
/// How many days before all the others a time of 0 must lie, at least, to be none.
const STRAY_GAP: f64 = 1000.0;
const WATCHED_IDS: usize = 1 << 14;

/// The kept points of an object whose time is a placeholder such as 0, where all the others have dates, long after it.
pub(crate) fn stray_times(points: &[Point]) -> Vec<usize> {
    let kept = || points.iter().enumerate().filter(|(_, point)| point.is_kept());
    let dates = || kept().filter(|(_, point)| !is_sentinel_time(point.stored_time)).map(|(_, point)| point.mjd);
    let (Some(first), Some(last)) = (dates().reduce(f64::min), dates().reduce(f64::max)) else { return Vec::new() };
    let is_stray = |point: &Point| {
        let gap = first - point.mjd;
        is_sentinel_time(point.stored_time) && SURVEY_MJD.contains(&first) && gap > STRAY_GAP.max(last - first)
    };
    kept().filter(|(_, point)| is_stray(point)).map(|(index, _)| index).collect()
}

/// Looks for ids that differ only in case. They come from typing, so the first few thousand are enough.
#[derive(Default)]
pub(crate) struct CaseWatch {
    by_lower_case: HashMap<String, String>,
    seen: usize,
}

impl CaseWatch {
    /// A warning, once.
    pub fn see(&mut self, id: &str) -> Option<String> {
        self.seen += 1;
        if self.seen > WATCHED_IDS || !id.chars().any(char::is_alphabetic) {
            return None;
        }
        let other = self.by_lower_case.insert(id.to_lowercase(), id.to_owned()).filter(|other| other != id)?;
        self.seen = WATCHED_IDS;
        Some(format!(
            "the ids {} and {} differ only in case, and are read as two objects; spell them alike, or read each file \
             as one object with ‹id=none›",
            quoted(&other),
            quoted(id)
        ))
    }
}
