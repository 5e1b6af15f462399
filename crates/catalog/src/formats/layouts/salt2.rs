//! SALT2's lists: `@KEY value` lines, a `#name : explanation` line for each column, `#end`, and rows.

use super::snana::{push_words, words};
use super::{Text, has_numbers};
use crate::ReadOptions;
use crate::error::Parsed;
use crate::formats::{InputTable, text_cells};

pub(super) fn is_end(line: &str) -> bool {
    line.strip_prefix('#').is_some_and(|rest| rest.trim_matches([' ', ':']) == "end")
}

/// `None` if the comments do not name the columns of the first row, as where a header of the usual kind follows.
pub(super) fn open(mut text: Text, _: &ReadOptions) -> Parsed<Option<InputTable>> {
    let (mut fields, mut keywords, mut is_named) = (Vec::new(), Vec::new(), false);
    while text.advance()? {
        let line = text.line.trim_start();
        if let Some(keyword) = line.strip_prefix('@') {
            let mut words = keyword.split_whitespace().map(str::to_owned);
            keywords.extend(words.next().zip(words.next()));
        } else if let Some(comment) = line.strip_prefix('#') {
            is_named |= is_end(line);
            let name =
                comment.split_once(':').map(|(name, _)| name.trim()).filter(|name| !name.is_empty() && !is_named);
            // `Date` is in days, whatever its name suggests.
            fields.extend(
                name.map(|name| text_cells::field(name, name.eq_ignore_ascii_case("date").then_some("d"), false)),
            );
        } else if has_numbers(line) && (is_named || words(line).count() == fields.len()) {
            text.put_back();
            break;
        } else {
            return Ok(None);
        }
    }
    let count = fields.len();
    if count < 2 {
        return Ok(None);
    }
    let mut table = text_cells::table("SALT2", fields, move |out| {
        while text.advance()? {
            if !text.line.trim_start().starts_with(['#', '@']) {
                return push_words(&text, words(&text.line), count, out).map(|()| true);
            }
        }
        Ok(false)
    });
    // The older form has a file for each band.
    let keyword = |name: &str| keywords.iter().find(|(key, _)| key == name).map(|(_, value)| value);
    if let (Some(instrument), Some(band)) = (keyword("INSTRUMENT"), keyword("BAND")) {
        table.constants.push(("Filter".to_owned(), format!("{instrument}::{band}")));
    }
    table.keywords = keywords;
    Ok(Some(table))
}
