//! The warning about ids that differ only in case.

use std::collections::HashMap;

use crate::error::quoted;

const WATCHED_IDS: usize = 1 << 14;

/// Looks for ids that differ only in case. Such ids were typed by hand, so only the first few thousand are checked.
#[derive(Default)]
pub(crate) struct CaseWatch {
    by_lower_case: HashMap<String, String>,
    seen: usize,
}

impl CaseWatch {
    /// Returns a warning for the first such pair.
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
