//! SNANA's text format: `KEY: value` lines, `VARLIST:` with the names, `OBS:` rows, and `END:`.

use super::Text;
use crate::ReadOptions;
use crate::error::{Parsed, quoted};
use crate::formats::InputTable;
use crate::formats::incomplete;
use crate::formats::text_cells::{self, Cells};

pub(super) const NAMES: &str = "VARLIST:";

/// The words of a line, up to a comment.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split_whitespace().take_while(|word| !word.starts_with('#'))
}

/// Adds a row of exactly `count` words.
pub(super) fn push_words<'a>(
    text: &Text,
    words: impl Iterator<Item = &'a str>,
    count: usize,
    out: &mut Cells,
) -> Parsed<()> {
    let words: Vec<_> = words.collect();
    if words.len() != count {
        let (line, found) = (quoted(&text.line), words.len());
        return Err(text.fault(format!("{line} has {found} fields where the table has {count}; correct the line")));
    }
    let pushed = words.iter().enumerate().try_for_each(|(column, word)| out.push(column, word));
    out.lines.push(text.number());
    pushed.map_err(|fault| fault.placed(format!("line {}", text.number())))
}

pub(super) fn open(mut text: Text, options: &ReadOptions) -> Parsed<InputTable> {
    let mut keywords = Vec::new();
    let mut is_documentation = false;
    while text.advance()? && !text.line.trim_start().starts_with(NAMES) {
        let words: Vec<_> = words(&text.line).collect();
        match words.first() {
            Some(&"DOCUMENTATION:") => is_documentation = true,
            Some(&"DOCUMENTATION_END:") => is_documentation = false,
            _ if is_documentation => {}
            _ => keywords.extend(words.windows(2).filter_map(|pair| {
                Some((pair[0].strip_suffix(':')?.to_owned(), pair[1].to_owned())).filter(|_| !pair[1].ends_with(':'))
            })),
        }
    }
    let names = words(text.line.trim_start().trim_start_matches(NAMES));
    let number = |name: &str| keywords.iter().find(|(key, _)| key == name).and_then(|(_, count)| count.parse().ok());
    // `NVAR` says how many of the names count.
    let fields: Vec<_> =
        names.take(number("NVAR").unwrap_or(usize::MAX)).map(|name| text_cells::field(name, None, false)).collect();
    let (declared, is_allowed) = (number("NOBS"), options.allow_incomplete);
    let (count, mut rows) = (fields.len(), 0);
    let mut table = text_cells::table("SNANA text", fields, move |out| {
        while text.advance()? {
            let line = text.line.trim_start();
            if let Some(row) = line.strip_prefix("OBS:") {
                // `END:` follows the rows, so a whole file does not stop in one.
                if !text.lines.was_ended {
                    return Err(text.cut_short());
                }
                rows += 1;
                return push_words(&text, words(row), count, out).map(|()| true);
            } else if line.starts_with(NAMES) {
                return Err(text.fault("a second light curve starts here; give each its own file"));
            }
        }
        if let Some(declared) = declared.filter(|declared| *declared > rows) {
            out.warning =
                Some(incomplete(&format!("it has {rows} rows, but NOBS is {declared}; copy it again"), is_allowed)?);
        }
        Ok(false)
    });
    // The keys are what the HEAD file has as columns.
    table.constants.clone_from(&keywords);
    table.keywords = keywords;
    Ok(table)
}
