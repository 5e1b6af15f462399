//! Tables that keep each band apart: in columns of its own (`g_mag`, `r_mag`) or in a struct of its own (`g.mag`).

use super::columns::{Column, Columns};
use super::recognise::Found;
use crate::ReadOptions;
use crate::error::Parsed;
use crate::names::{self, key, split_unit};

const BANDS: [&str; 30] = [
    "u", "g", "r", "i", "z", "y", "w", "c", "o", "U", "B", "V", "R", "I", "Y", "J", "H", "K", "Ks", "G", "BP", "RP",
    "W1", "W2", "W3", "W4", "NUV", "FUV", "Rc", "Ic",
];
const JOINTS: [char; 3] = ['_', '-', ' '];

fn is_band(label: &str) -> bool {
    let ztf = label.strip_prefix('z').is_some_and(|rest| ["g", "r", "i"].contains(&rest));
    ztf || BANDS.iter().any(|band| *band == label || band.len() > 1 && band.eq_ignore_ascii_case(label))
}

/// A column's own name, without its nest or unit.
fn bare_name(column: &Column) -> &str {
    split_unit(&column.name).0.rsplit('.').next().unwrap_or_default()
}

/// The name of the struct that holds a column.
pub(super) fn nest_name(column: &Column) -> Option<&str> {
    split_unit(&column.name).0.rsplit('.').nth(1)
}

/// The band in `gmag`, `g_mag` or `mag_g`, for the word `mag`.
fn band_beside<'a>(name: &'a str, word: &str) -> Option<&'a str> {
    let starts = name.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
    let ends = name.len().checked_sub(word.len()).and_then(|at| name.split_at_checked(at));
    let ends = ends.filter(|(_, end)| end.eq_ignore_ascii_case(word));
    let rest = starts.map(|(_, rest)| rest).or(ends.map(|(rest, _)| rest))?;
    Some(rest.trim_matches(JOINTS)).filter(|label| is_band(label))
}

/// The column beside `value` that is called by `band` and one of `words`. The band's case counts: `R` is not `r`.
fn of_band<'a>(columns: &'a Columns, value: &Column, band: &str, words: &[String]) -> Option<&'a Column> {
    let is_named = |column: &&Column| {
        let name = bare_name(column);
        let without_band = |(at, _): (usize, &str)| key(&format!("{}{}", &name[..at], &name[at + band.len()..]));
        name.match_indices(band).map(without_band).any(|rest| words.contains(&rest))
    };
    columns.all.iter().filter(|column| column.scope == value.scope && column.depth == value.depth).find(is_named)
}

/// One part for each column that is named by a band and by `word`: `mag`, `flux`, or nothing.
fn by_word<'a>(columns: &'a Columns, word: &str, options: &ReadOptions) -> Parsed<Vec<Found<'a>>> {
    let mut errors = names::errors_of(word);
    errors.extend(names::errors_of(""));
    let times: Vec<_> = names::TIME.iter().copied().flatten().map(|name| key(name)).collect();
    let mut parts = Vec::new();
    for value in columns.all.iter().filter(|column| column.is_stored()) {
        let Some(band) = band_beside(bare_name(value), word) else { continue };
        let scope = Some(&value.scope[..]);
        let time = match (&options.time, of_band(columns, value, band, &times)) {
            (Some(name), _) => Some(columns.given(name, scope, "‹time›")?),
            (None, Some(time)) => Some(time),
            (None, None) => columns.usual_time(scope)?,
        };
        let error = of_band(columns, value, band, &errors);
        // A lone `r` or `z` may be a radius or a redshift.
        let Some(time) = time.filter(|time| time.depth == value.depth && (error.is_some() || !word.is_empty())) else {
            continue;
        };
        if let Some(twin) = parts.iter().find(|part: &&Found<'_>| part.band == Some(band)) {
            return Err(columns.ambiguous(&[twin.value, value], "‹mag› or ‹flux›"));
        }
        parts.push(Found { band: Some(band), error, ..Found::unlisted(time, value, word == "flux") });
    }
    Ok(parts)
}

/// The parts of a table with a column for each band; none if it is no such table. The options may pick its fluxes.
pub(super) fn in_columns<'a>(columns: &'a Columns, options: &ReadOptions) -> Parsed<Vec<Found<'a>>> {
    // Where a column gives each row's band, `gmag` is a catalogue's mean.
    if names::BAND.iter().copied().flatten().any(|name| columns.named(name).next().is_some()) {
        return Ok(Vec::new());
    }
    let asked = options.mag.as_deref().or(options.flux.as_deref());
    for (word, fewest) in [("mag", 1), ("flux", 1), ("", 2)] {
        if asked.is_some_and(|name| name != word || options.flux.is_some() != (word == "flux")) {
            continue;
        }
        let parts = by_word(columns, word, options)?;
        if parts.len() >= fewest {
            return Ok(parts);
        }
    }
    Ok(Vec::new())
}

/// The band of each of `values`, if they lie in structs that are named after different bands.
pub(super) fn of_structs<'a>(values: &[&'a Column]) -> Option<Vec<&'a str>> {
    let band = |value: &&'a Column| {
        let nest = nest_name(value)?;
        ["", "band", "lc", "lightcurve"].iter().find_map(|word| band_beside(nest, word))
    };
    let bands: Vec<_> = values.iter().map(band).collect::<Option<_>>()?;
    let is_repeated = |(at, band): (usize, &&str)| bands[..at].contains(band);
    (bands.len() > 1 && !bands.iter().enumerate().any(is_repeated)).then_some(bands)
}
