//! The language of `--where` and of quality cuts: comparisons of a column with a constant, joined by `and` and `or`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use crate::cells::{BadCell, Number, exact_numbers, texts};
use crate::error::quoted;

/// A test on each observation, such as `rb >= 0.65 and flags & 4 == 0`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Condition {
    text: String,
    /// True if all the comparisons of any one list are.
    pub(crate) any_of: Vec<Vec<Comparison>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    pub column: String,
    operand: Operand,
    /// Whether it holds for less, equal and greater.
    accepts: [bool; 3],
    constant: Constant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operand {
    Plain,
    Absolute,
    Masked(u64),
    /// As `Masked`, but a number of zeros and ones alone is in binary digits.
    MaskedDigits(u64),
}

#[derive(Clone, Debug)]
enum Constant {
    Number(Number),
    Text(String),
    /// Matches any of `MARKS`.
    Set,
}

const MARKS: [&str; 12] = ["t", "true", "y", "yes", "1", "1.0", "<", ">", "<=", ">=", "ul", "upper"];

const OPERATORS: [(&str, [bool; 3]); 7] = [
    ("==", [false, true, false]),
    ("!=", [true, false, true]),
    ("<=", [true, true, false]),
    (">=", [false, true, true]),
    ("<", [true, false, false]),
    (">", [false, false, true]),
    ("=", [false, true, false]),
];

/// Splits at a word, in any case, or at its symbol, outside quotes.
fn split_at_word<'a>(text: &'a str, word: &str, symbol: &str) -> Vec<&'a str> {
    let lower = text.to_ascii_lowercase().replace(['\t', '\n', '\r'], " ");
    let (mut pieces, mut start, mut quote) = (Vec::new(), 0, None);
    for (at, letter) in lower.char_indices() {
        if quote == Some(letter) {
            quote = None;
        } else if quote.is_none() && "'\"".contains(letter) {
            quote = Some(letter);
        } else if let Some(found) = [word, symbol].iter().find(|joint| lower[at..].starts_with(**joint))
            && quote.is_none()
            && at >= start
        {
            pieces.push(&text[start..at]);
            start = at + found.len();
        }
    }
    pieces.push(&text[start..]);
    pieces
}

/// Reads the decimal digits of `whole` as binary digits, if they are all 0 or 1.
fn from_binary_digits(whole: i128) -> Option<i128> {
    if whole == 0 { Some(0) } else { i128::from_str_radix(&whole.to_string(), 2).ok() }
}

impl Comparison {
    /// Holds where `column` is a mark that is set. A number other than 1, such as a limiting magnitude, is none.
    pub(crate) fn is_set(column: &str) -> Self {
        Self {
            column: column.to_owned(),
            operand: Operand::Plain,
            accepts: [false, true, false],
            constant: Constant::Set,
        }
    }

    /// astropy writes a FITS column of flags in binary digits, so that 128 becomes 10000000. As decimal numbers,
    /// those above 1111 would be most unlikely sets of flags, and those up to it are bad cadences either way.
    pub(crate) fn allow_binary_digits(&mut self) {
        if let Operand::Masked(mask) = self.operand {
            self.operand = Operand::MaskedDigits(mask);
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (left, right) = text.split_at(text.find(['=', '!', '<', '>'])?);
        let (symbol, accepts) = OPERATORS.into_iter().find(|(symbol, _)| right.starts_with(symbol))?;
        let (left, right) = (left.trim(), right[symbol.len()..].trim());
        let inside =
            |text: &'_ str, open: &str, close: &str| Some(text.strip_prefix(open)?.strip_suffix(close)?.to_owned());
        let left = inside(left, "(", ")").unwrap_or_else(|| left.to_owned());
        let (column, operand) = match (inside(&left, "abs(", ")"), left.split_once('&')) {
            (Some(column), _) => (column, Operand::Absolute),
            (None, Some((column, mask))) => (column.to_owned(), Operand::Masked(mask.trim().parse().ok()?)),
            (None, None) => (left, Operand::Plain),
        };
        let is_word =
            !right.is_empty() && right.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
        let constant = match (inside(right, "'", "'").or_else(|| inside(right, "\"", "\"")), Number::parse(right)) {
            (Some(text), _) => Constant::Text(text),
            (None, Some(number)) if right.len() > 1 || right.starts_with(|letter: char| letter.is_ascii_digit()) => {
                Constant::Number(number)
            }
            (None, _) => Constant::Text(is_word.then(|| right.to_owned())?),
        };
        let is_equality = accepts[0] == accepts[2] && operand == Operand::Plain;
        let is_valid = !column.trim().is_empty() && (is_equality || matches!(constant, Constant::Number(_)));
        is_valid.then(|| Self { column: column.trim().to_owned(), operand, accepts, constant })
    }

    /// Whether it holds for each cell. It never does for a missing one.
    pub(crate) fn test(&self, cells: &ArrayRef, allows_decimal_comma: bool) -> Result<Vec<bool>, BadCell> {
        let accepts = |order: Option<Ordering>| order.is_some_and(|order| self.accepts[(order as i8 + 1) as usize]);
        let mut constant = match &self.constant {
            Constant::Number(number) => *number,
            Constant::Text(text) => {
                return Ok(texts(cells)?.iter().map(|cell| accepts(cell.map(|cell| cell.trim().cmp(text)))).collect());
            }
            Constant::Set => {
                let is_mark = |cell: &str| MARKS.iter().any(|mark| cell.trim().eq_ignore_ascii_case(mark));
                return Ok(texts(cells)?.iter().map(|cell| cell.is_some_and(is_mark)).collect());
            }
        };
        if let (DataType::Float32, Number::Real(real)) = (cells.data_type(), &mut constant) {
            // Else a stored 0.65 would fail `>= 0.65`.
            *real = f64::from(*real as f32);
        }
        let compare = |number: Number| {
            let number = match (self.operand, number) {
                (Operand::Plain, _) => number,
                (Operand::Absolute, Number::Whole(whole)) => Number::Whole(whole.saturating_abs()),
                (Operand::Absolute, Number::Real(real)) => Number::Real(real.abs()),
                (Operand::Masked(mask) | Operand::MaskedDigits(mask), _) => {
                    let mut bits = match number {
                        Number::Whole(whole) => whole,
                        Number::Real(real) => real.is_finite().then_some(real as i128)?,
                    };
                    if matches!(self.operand, Operand::MaskedDigits(_)) {
                        bits = from_binary_digits(bits).unwrap_or(bits);
                    }
                    Number::Whole(bits & i128::from(mask))
                }
            };
            match (number, constant) {
                (Number::Whole(a), Number::Whole(b)) => Some(a.cmp(&b)),
                (a, b) => a.real().partial_cmp(&b.real()),
            }
        };
        exact_numbers(cells, allows_decimal_comma, |number| accepts(compare(number)))
    }
}

impl Condition {
    /// The names of the columns that it tests.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &str> {
        self.any_of.iter().flatten().map(|comparison| comparison.column.as_str())
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let comparison = |part: &str| {
            let forms = "`magerr < 0.2`, `band == g`, `flags & 4 == 0` or `abs(x) <= 1`, joined by `and` or `or`";
            Comparison::parse(part)
                .ok_or_else(|| format!("{} is not a comparison; write it like {forms}", quoted(part.trim())))
        };
        let all_of = |part| split_at_word(part, " and ", "&&").into_iter().map(comparison).collect();
        let any_of = split_at_word(text, " or ", "||").into_iter().map(all_of).collect::<Result<_, String>>()?;
        Ok(Self { text: text.trim().to_owned(), any_of })
    }
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> Self {
        condition.text
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}
