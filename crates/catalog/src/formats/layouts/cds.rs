//! The machine-readable tables of journals and of the CDS, which describe their columns byte by byte above the rows.

use std::ops::Range;

use super::Text;
use super::fixed::{self, Column};
use crate::error::{Parsed, quoted};
use crate::formats::{InputTable, TimeFormat};
use crate::units::origin_in;

/// `Byte-by-byte Description of file`; journals also write `Byte-to-byte`.
pub(super) fn starts_columns(line: &str) -> bool {
    line.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("byte-"))
        && line.get(..26).unwrap_or(line).to_ascii_lowercase().contains("-byte description")
}

fn is_rule(line: &str) -> bool {
    line.len() >= 6 && (line.bytes().all(|byte| byte == b'-') || line.bytes().all(|byte| byte == b'='))
}

/// The next word, and the rest.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

/// `12- 17` or `25` as a range from 0, and the rest of the line.
fn bytes(line: &str) -> Option<(Range<usize>, &str)> {
    let (numbers, rest) = line.split_at(line.find(char::is_alphabetic)?);
    // A format may start with a count, as `3F5.2` does.
    let numbers = numbers.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
    let (first, last) = (first.trim().parse::<usize>().ok()?, last.trim().parse().ok()?);
    (1..=last).contains(&first).then(|| (first - 1..last, rest))
}

/// A line such as `12-17  F6.3  mag  Vmag  [9/15]?=99.99 V magnitude`, as a column and its explanation.
fn column(line: &str) -> Option<(Column, String)> {
    let (place, rest) = bytes(line)?;
    let (format, rest) = word(rest);
    let width = format.strip_prefix(['A', 'I', 'F', 'E', 'D'])?;
    width.parse::<f64>().ok()?;
    let ((unit, rest), is_text) = (word(rest), format.starts_with('A'));
    let (name, explanation) = word(rest);
    // Brackets mean a logarithm.
    let unit = if unit.starts_with('[') { format!("log {unit}") } else { unit.to_owned() };
    let mut column = Column::new(name, Some(unit.as_str()).filter(|unit| !unit.starts_with('-')), place);
    let marks = word(explanation).0;
    let null = marks.split_once("?=").map(|(_, null)| null).filter(|null| !null.is_empty());
    column.set_null(null);
    column.is_text = is_text;
    (!name.is_empty()).then(|| (column, explanation.to_owned()))
}

/// `text` is at the heading of the description, and `again` at the start of the file.
pub(super) fn open(mut text: Text, mut again: Text) -> Parsed<InputTable> {
    let mut described: Vec<(Column, String)> = Vec::new();
    while text.advance()? && (described.is_empty() || !is_rule(&text.line)) {
        match (column(&text.line), described.last_mut()) {
            (Some(column), _) => described.push(column),
            (None, Some((_, explanation))) => explanation.push_str(&text.line),
            (None, None) => {}
        }
    }
    if described.is_empty() || !is_rule(&text.line) {
        return Err(text.fault("its byte-by-byte description is cut short or lists no column; download it again"));
    }
    // Notes may follow, each closed by a rule. The rows start after the last rule that has lines below it.
    let (mut rule, mut before_rows) = (text.number(), text.number());
    let mut first_row = String::new();
    while text.advance()? {
        if starts_columns(&text.line) {
            let problem = format!("{} describes a second table", quoted(&text.line));
            return Err(text.fault(problem + "; keep one description, with its rows below it"));
        } else if is_rule(&text.line) {
            rule = text.number();
        } else if before_rows != rule || first_row.is_empty() {
            before_rows = rule;
            first_row.clone_from(&text.line);
        }
    }
    if first_row.starts_with("Note") || first_row.starts_with("(End)") {
        before_rows = text.number();
    }
    while again.number() < before_rows && again.advance()? {}

    described.sort_by_key(|(column, _)| column.place.start);
    for (column, explanation) in &mut described {
        if let Some(origin) = origin_in(explanation) {
            TimeFormat::Origin(origin).mark(&mut column.field);
        }
    }
    let columns = described.into_iter().map(|(column, _)| column).collect();
    let header = ['-', '='].iter().flat_map(|mark| [79, 80].map(|width| mark.to_string().repeat(width))).collect();
    Ok(fixed::table("CDS", again, columns, &[], header))
}
