//! The entries of the option `keep`: `COLUMN`, or `COLUMN=NAME` to give the copy another name.

/// The column to copy.
pub fn column(entry: &str) -> &str {
    entry.rsplit_once('=').map_or(entry, |(column, _)| column)
}

/// The copy's name, if the entry gives one.
pub fn new_name(entry: &str) -> Option<&str> {
    entry.rsplit_once('=').map(|(_, name)| name)
}

/// The copy's name.
pub fn name(entry: &str) -> &str {
    new_name(entry).unwrap_or(entry)
}

/// Whether one of `entries` makes a column of this name.
pub fn makes(entries: &[String], column: &str) -> bool {
    entries.iter().any(|entry| name(entry) == column)
}
