//! What the columns of a table without a header look like, by its first rows.

use std::borrow::Cow;

use crate::cells::is_missing_number;
use crate::formats::ColumnGuess;

/// From the Sun to the faintest galaxies.
const MAGNITUDES: std::ops::Range<f64> = -27.0..35.0;
const MAGNITUDE_ERRORS: std::ops::Range<f64> = 0.0..2.0;

/// By column index.
pub(super) fn guesses(rows: &[&[Cow<str>]]) -> Vec<(usize, ColumnGuess)> {
    let count = rows.first().map_or(0, |row| row.len());
    let cells = |column: usize| rows.iter().filter_map(move |row| row.get(column));
    let number = |cell: &Cow<str>| cell.parse::<f64>().or_else(|_| cell.replace(',', ".").parse()).ok();
    // Some rows may hold sentinels.
    let most = |column, fits: &dyn Fn(&&Cow<str>) -> bool| cells(column).filter(fits).nth(rows.len() / 2).is_some();
    // Neither an id nor a row's number has a fraction, and a position does not change.
    let changes = rows.len() == 1 || cells(0).any(|cell| *cell != rows[0][0]);
    let are_times = changes && cells(0).any(|cell| cell.contains(['.', ',']) && number(cell).is_some());
    // Estimates by eye have no error.
    let is_error = |cell: &&Cow<str>| {
        is_missing_number(cell) || number(cell).is_some_and(|error| MAGNITUDE_ERRORS.contains(&error))
    };
    let is_magnitude = |cell: &&Cow<str>| number(cell).is_some_and(|magnitude| MAGNITUDES.contains(&magnitude));
    let are_errors = count == 2 || most(2, &is_error);
    let mut found = Vec::new();
    if are_times && most(1, &is_magnitude) && are_errors {
        found.push((1, ColumnGuess::Magnitude));
    }
    let are_labels = |&column: &usize| {
        let is_label =
            |cell: &Cow<str>| cell.len() <= 12 && cell.starts_with(char::is_alphabetic) && number(cell).is_none();
        cells(column).all(is_label) && cells(column).any(|cell| *cell != rows[0][column])
    };
    found.extend((2..count).find(are_labels).map(|column| (column, ColumnGuess::Band)));
    found
}
