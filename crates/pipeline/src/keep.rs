//! The entries of the option `keep`: `COLUMN`, or `COLUMN=NAME` to give the copy another name.

/// The column to copy.
pub(crate) fn column(entry: &str) -> &str {
    entry.rsplit_once('=').map_or(entry, |(column, _)| column)
}

/// The copy's name, if the entry gives one.
pub(crate) fn new_name(entry: &str) -> Option<&str> {
    entry.rsplit_once('=').map(|(_, name)| name)
}
