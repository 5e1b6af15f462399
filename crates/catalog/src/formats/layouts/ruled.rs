//! Tables with a rule under the names that marks each column's width: astropy's `fixed_width_two_line`, its printed
//! tables, and reStructuredText.

use std::ops::Range;

use super::fixed::{self, Column, cells_at};
use super::{Text, has_numbers};
use crate::ReadOptions;
use crate::error::Parsed;
use crate::formats::InputTable;
use crate::names::KnownNames;
use crate::units::is_unit;

/// Names, units and types.
const HEADER_ROWS: usize = 3;

pub(super) fn is_rule(line: &str) -> bool {
    line.bytes().all(|byte| b"-= ".contains(&byte)) && line.trim().contains(' ')
}

fn places(rule: &str) -> Vec<Range<usize>> {
    let (mut places, mut start) = (Vec::new(), 0);
    for run in rule.split(' ') {
        places.extend((!run.is_empty()).then_some(start..start + run.len()));
        start += run.len() + 1;
    }
    places
}

/// `None` if no names of a light curve's columns stand over the rule.
pub(super) fn open(mut text: Text, options: &ReadOptions) -> Parsed<Option<InputTable>> {
    let known = KnownNames::new(options);
    let mut above = Vec::<String>::new();
    while text.advance()? {
        let line = &text.line;
        if line.trim_start().starts_with('#') {
            continue;
        } else if has_numbers(line) {
            break;
        } else if !is_rule(line) {
            above.drain(..above.len().saturating_sub(HEADER_ROWS - 1));
            above.push(line.clone());
            continue;
        }
        let places = places(line);
        let rows: Vec<_> = above.iter().filter_map(|line| cells_at(line, places.iter().cloned())).collect();
        let are_names = |cells: &Vec<&str>| {
            cells.iter().all(|cell| !cell.is_empty()) && cells.iter().any(|cell| known.contains(cell))
        };
        let Some(first) = rows.iter().position(are_names) else { continue };
        let units = rows[first + 1..].iter().find(|cells| cells.iter().any(|cell| is_unit(cell)));
        let column =
            |(index, place)| Column::new(rows[first][index], units.map(|units: &Vec<&str>| units[index]), place);
        let columns = places.into_iter().enumerate().map(column).collect();
        above.push(line.clone());
        // astropy never puts units under the rule. Such a file is left to the general text reader.
        if text.advance()? {
            if !has_numbers(&text.line) && text.line.split_whitespace().any(is_unit) {
                break;
            }
            text.put_back();
        }
        return Ok(Some(fixed::table("fixed-width", text, columns, &['#'], above)));
    }
    Ok(None)
}
