//! IPAC tables: `\` keywords, then up to four rows between bars with names, types, units and nulls.

use super::Text;
use super::fixed::{self, Column};
use crate::ReadOptions;
use crate::error::Parsed;
use crate::formats::InputTable;

const HEADER_ROWS: usize = 4;

pub(super) fn is_header(line: &str) -> bool {
    line.starts_with('|') && line.ends_with('|') && line.matches('|').count() > 2
}

fn cells(line: &str) -> impl Iterator<Item = &str> {
    let line = line.trim_start();
    line[1..line.len() - 1].split('|')
}

/// Types may be cut short, as `d` is for `double`. Old tables pad them with dashes.
fn is_type(cell: &str, types: &[&str]) -> bool {
    let cell = cell.trim_matches([' ', '-']).to_ascii_lowercase();
    !cell.is_empty() && types.iter().any(|name| name.starts_with(&cell))
}

/// `None` if the rows have bars too, so that they are the delimiter.
pub(super) fn open(mut text: Text, _: &ReadOptions) -> Parsed<Option<InputTable>> {
    let (mut header, mut keywords) = (Vec::<String>::new(), Vec::new());
    let mut has_rows = false;
    while !has_rows && text.advance()? {
        let line = text.line.trim_start();
        if is_header(line) && header.len() < HEADER_ROWS {
            header.push(text.line.clone());
        } else if let Some(keyword) = line.strip_prefix('\\') {
            let pair = keyword.split_once('=').filter(|_| !keyword.starts_with(' '));
            keywords.extend(
                pair.map(|(key, value)| (key.trim().to_owned(), value.trim_matches([' ', '\'', '"']).to_owned())),
            );
        } else {
            has_rows = !header.is_empty() && !line.starts_with('#');
        }
    }
    let row = |index: usize| header.get(index).map(|line| cells(line).collect::<Vec<_>>()).unwrap_or_default();
    let (names, types, units, nulls) = (row(0), row(1), row(2), row(3));
    let all_types = ["integer", "long", "double", "float", "real", "char", "date"];
    let has_types = !types.is_empty() && types.iter().all(|cell| is_type(cell, &all_types));
    let is_delimited = text.line.contains('|') && (!has_types || text.line.matches('|').count() + 1 >= names.len());
    if if has_rows { is_delimited } else { !has_types } {
        return Ok(None);
    }
    if [&types, &units, &nulls].iter().any(|row| !row.is_empty() && row.len() != names.len()) {
        return Err(text.fault("the rows of the IPAC header above differ in their number of columns; correct them"));
    }
    let mut start = header[0].chars().take_while(|letter| *letter != '|').count() + 1;
    let mut columns = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let end = start + name.chars().count();
        let mut column =
            Column::new(name.trim_matches([' ', '-']), units.get(index).map(|unit| unit.trim()), start..end);
        column.set_null(nulls.get(index).map(|null| null.trim()));
        column.is_text =
            types.get(index).is_some_and(|cell| is_type(cell, &["char", "date"]) && !is_type(cell, &["double"]));
        columns.push(column);
        start = end + 1;
    }
    if has_rows {
        text.put_back();
    }
    let mut table = fixed::table("IPAC", text, columns, &['\\', '#'], header);
    table.keywords = keywords;
    Ok(Some(table))
}
