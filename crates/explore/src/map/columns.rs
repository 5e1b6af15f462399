//! The columns that the map can be coloured by.

use std::collections::BTreeMap;

use serde::Serialize;

/// Whole numbers with no more values than this are classes.
const MOST_NUMBERED_CLASSES: usize = 20;
/// Enough for a right ascension to a millionth of a degree.
const DIGITS: usize = 9;
/// JavaScript would round whole numbers from here on, so a column of them is kept as text.
const INEXACT_INTEGERS: u128 = 1 << 53;

/// A value for each object on the map.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Column {
    Numbers {
        name: String,
        values: Vec<Option<f64>>,
    },
    /// The values are places in `labels`, where the commonest comes first.
    Labels {
        name: String,
        labels: Vec<String>,
        values: Vec<Option<usize>>,
    },
}

impl Column {
    /// Whether each object has `label`, if this is the column of labels called `column`.
    pub fn has_label(&self, column: &str, label: &str) -> Option<Vec<bool>> {
        let Self::Labels { name, labels, values } = self else { return None };
        (name == column).then(|| values.iter().map(|value| value.is_some_and(|at| labels[at] == label)).collect())
    }

    /// Keeps the digits that the page shows.
    pub fn numbers(name: &str, values: impl Iterator<Item = Option<f64>>) -> Self {
        let short = |value: f64| if value.fract() == 0.0 { value } else { rounded(value, DIGITS) };
        Self::Numbers { name: name.to_owned(), values: values.map(|value| value.map(short)).collect() }
    }

    /// From the text of each cell.
    pub fn of_cells(name: &str, cells: &[Option<String>], is_numeric: bool) -> Self {
        let mut counts = BTreeMap::<&str, usize>::new();
        cells.iter().flatten().for_each(|cell| *counts.entry(cell).or_default() += 1);
        let number = |cell: &str| cell.parse::<f64>().ok();
        let is_whole = |cell: &&str| number(cell).is_some_and(|value| value.fract() == 0.0);
        let is_too_long =
            |cell: &&str| cell.parse::<i128>().is_ok_and(|value| value.unsigned_abs() >= INEXACT_INTEGERS);
        let is_numeric = is_numeric && !counts.keys().any(is_too_long);
        if is_numeric && (counts.len() > MOST_NUMBERED_CLASSES || !counts.keys().all(is_whole)) {
            return Self::numbers(name, cells.iter().map(|cell| number(cell.as_deref()?)));
        }
        let mut labels = Vec::from_iter(counts.keys().copied());
        labels.sort_by_key(|label| std::cmp::Reverse(counts[label]));
        let places = BTreeMap::from_iter(labels.iter().copied().zip(0..));
        let values = cells.iter().map(|cell| cell.as_deref().map(|cell| places[cell])).collect();
        Self::Labels { name: name.to_owned(), labels: labels.into_iter().map(str::to_owned).collect(), values }
    }
}

/// The nearest number that has only so many digits, and so a short text.
pub fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}
