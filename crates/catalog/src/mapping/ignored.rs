//! Warnings about columns that are left unread, although they may matter.

use super::columns::{Column, Columns};
use super::{Part, Warning};
use crate::formats::ColumnGuess;
use crate::{ReadOptions, names};

const FLAG_ENDINGS: [&str; 4] = ["flag", "flags", "quality", "qual"];
const ID_NAMES: [&str; 7] = ["source", "sn", "obj", "designation", "tic", "kic", "epic"];
const FLAG_NAMES: [&str; 4] = ["dq", "bad", "isbad", "flg"];

fn is_used(column: &Column, parts: &[Part], options: &ReadOptions, columns: &Columns) -> bool {
    let is_it = |other: &Column| other.source == column.source;
    parts.iter().flat_map(Part::columns).any(is_it) || options.keep.iter().any(|name| columns.named(name).any(is_it))
}

/// For a file of no known survey: a column with a flag for each observation, which no cut reads.
pub(super) fn flags(columns: &Columns, parts: &[Part], options: &ReadOptions) -> Option<Warning> {
    let value = &parts.first().filter(|_| !options.no_cuts)?.value;
    let is_flag = |column: &&Column| {
        let key = column.key.as_str();
        let is_named = FLAG_ENDINGS.iter().any(|ending| key.ends_with(ending)) || FLAG_NAMES.contains(&key);
        // CDS calls the flags of `mag` `f_mag` and `q_mag`.
        let is_named = is_named || key.strip_prefix(['f', 'q']) == Some(&value.key);
        is_named && column.is_stored() && column.scope == value.scope && column.depth == value.depth
    };
    let flags: Vec<_> = columns.all.iter().filter(is_flag).collect();
    // A user who cuts by one flag has considered the flags, and needs no warning.
    let is_cut = |flag: &&Column| {
        let selections = parts.iter().flat_map(|part| &part.cuts).filter(|cut| cut.is_selection);
        selections.flat_map(|cut| cut.any_of.iter().flatten()).any(|(column, _)| column.source == flag.source)
    };
    if flags.iter().any(is_cut) {
        return None;
    }
    let name = flags.iter().find(|flag| !is_used(flag, parts, options, columns))?.shown_name();
    let text = format!(
        "`{name}` looks like quality flags, and is not used; cut by it, as with ‹where=\"{name} == 0\"›, or keep every \
         observation with ‹no_cuts›"
    );
    Some(("flags", text))
}

/// For a file that is read as one object: a column that may tell objects apart.
pub(super) fn id(columns: &Columns, parts: &[Part]) -> Option<Warning> {
    let could_be = |column: &&Column| {
        let key = column.key.as_str();
        (key.ends_with("id") || key.ends_with("name") || ID_NAMES.contains(&key)) && !column.is_keyword()
    };
    let is_band = |column: &&Column| parts.iter().flat_map(|part| &part.band).any(|band| band.name == column.name);
    let name = columns.all.iter().filter(could_be).find(|column| !is_band(column))?.shown_name();
    Some(("id", format!("it is read as one object; if `{name}` tells objects apart, pass ‹id={name}›")))
}

/// An unused column that says which survey or telescope made each observation. Their levels are compared later.
pub(super) fn observer<'a>(columns: &'a Columns, parts: &[Part], options: &ReadOptions) -> Option<&'a Column> {
    let is_band = |column: &Column| parts.iter().flat_map(|part| &part.band).any(|band| band.name == column.name);
    let named: Vec<_> = names::OBSERVER.iter().flat_map(|name| columns.named(name)).collect();
    named.first().copied().filter(|_| !options.no_cuts && !named.iter().any(|column| is_band(column)))
}

/// For a file without a header: a column of labels, which may be bands that are now mixed.
pub(super) fn band(columns: &Columns, parts: &[Part], options: &ReadOptions) -> Option<Warning> {
    let is_unused = |column: &&Column| !is_used(column, parts, options, columns);
    let labels = columns.all.iter().filter(|column| column.guess == Some(ColumnGuess::Band)).find(is_unused)?;
    let has_band = options.band.is_some() || parts.iter().any(|part| part.band.is_some());
    let name = &labels.name;
    (!has_band).then(|| ("band", format!("it is read as one band; if `{name}` holds the bands, pass ‹band={name}›")))
}
