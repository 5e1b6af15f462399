//! What the options of every crate share: how a message names one, and how its value is read.
//!
//! A library does not know whether its user types `--zero-point 25` or `zero_point=25`. So a message marks an option
//! as `‹zero_point›`, or with a value as `‹zero_point=25›`. It is [`spelled`] before it leaves a stable crate.

pub mod de;
pub mod parse;

use std::fmt;
use std::sync::OnceLock;

/// Writes an option, given its keyword and perhaps a value.
type Spelling = Box<dyn Fn(&str, Option<&str>) -> String + Send + Sync>;

static SPELLING: OnceLock<Spelling> = OnceLock::new();

/// Changes how this process writes options. Like a logger, it can be set only once. The command sets it to flags.
pub fn set_spelling(spelling: Spelling) {
    _ = SPELLING.set(spelling);
}

/// `text`, with its options written as this process's user gives them: by default as keywords, as in Rust and Python.
pub fn spelled(text: &str) -> String {
    SPELLING.get().map_or_else(|| spell(text, as_keyword), |spelling| spell(text, spelling))
}

fn as_keyword(name: &str, value: Option<&str>) -> String {
    match value {
        None => format!("`{name}`"),
        Some(number) if number.parse::<f64>().is_ok_and(f64::is_finite) => format!("`{name}`={number}"),
        // A value may come quoted for a shell.
        Some(text) => format!("`{name}`={:?}", text.trim_matches('"')),
    }
}

/// An option's keyword. It displays as a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OptionName<'a>(pub &'a str);

impl OptionName<'_> {
    /// The mark of this option with a value.
    pub fn with(self, value: impl fmt::Display) -> String {
        format!("‹{}={value}›", self.0)
    }
}

impl fmt::Display for OptionName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "‹{}›", self.0)
    }
}

/// `text`, with each mark replaced by what `spelling` makes of its keyword and value.
pub fn spell(text: &str, mut spelling: impl FnMut(&str, Option<&str>) -> String) -> String {
    let mut pieces = text.split('‹');
    let mut spelled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match split_mark(piece) {
            Some((keyword, value, rest)) => spelled.extend([&spelling(keyword, value), rest]),
            None => spelled.extend(["‹", piece]),
        }
    }
    spelled
}

/// The keywords of the options that `text` names, in order.
pub fn named(text: &str) -> Vec<&str> {
    text.split('‹').skip(1).filter_map(split_mark).map(|(keyword, ..)| keyword).collect()
}

/// The keyword, the value and what follows the mark, from the text after its opening.
fn split_mark(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (mark, rest) = text.split_once('›')?;
    let (keyword, value) = mark.split_once('=').map_or((mark, None), |(keyword, value)| (keyword, Some(value)));
    let is_keyword = !keyword.is_empty() && keyword.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    is_keyword.then_some((keyword, value, rest))
}
