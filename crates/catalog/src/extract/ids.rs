//! Ids, and runs of equal ones.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, downcast_integer_array};
use arrow_schema::DataType;

use crate::cells::{BadCell, Cells, DecimalMarks, as_coded_text, for_each_text, is_missing, numbers, plain};
use crate::error::quoted;

/// What tells objects apart. Text that an integer would print as is that integer, so `7` in a CSV file and in a
/// Parquet file is one object, and `007` is another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Id {
    Signed(i64),
    /// Too large to be signed.
    Unsigned(u64),
    Text(Box<str>),
}

impl Id {
    pub fn from_text(text: &str) -> Self {
        Self::parse_integer(text).unwrap_or_else(|| Self::Text(text.into()))
    }

    pub fn parse_integer(text: &str) -> Option<Self> {
        match text.as_bytes() {
            [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => {
                text.parse().map(Self::Signed).or_else(|_| text.parse().map(Self::Unsigned)).ok()
            }
            _ => None,
        }
    }

    fn from_integer(integer: i128) -> Self {
        i64::try_from(integer).map_or(Self::Unsigned(integer as u64), Self::Signed)
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Signed(id) => id.to_string().into(),
            Self::Unsigned(id) => id.to_string().into(),
            Self::Text(id) => Cow::Borrowed(id),
        }
    }

    /// A warning if a text id looks mistyped, which would split its object in two.
    pub(super) fn warning(&self) -> Option<String> {
        let Self::Text(id) = self else { return None };
        let has_invisible = id.chars().any(|letter| letter.is_control() || letter != ' ' && letter.is_whitespace());
        let is_float = id.strip_suffix(".0").is_some_and(|whole| whole.parse::<u64>().is_ok());
        let oddity = if has_invisible { "an invisible character" } else { is_float.then_some("a decimal point")? };
        Some(format!("the id {} has {oddity}; ids are kept and compared exactly as written", quoted(id)))
    }
}

/// Consecutive entries, and their id unless it is null.
pub(super) type Run = (Range<usize>, Option<Id>);

/// How many values equal the first, from the start on.
#[inline(always)]
fn run_length<T: PartialEq + Copy>(values: &[T]) -> usize {
    let (first, mut count) = (values[0], 1);
    if values.get(1) == Some(&first) {
        // Without an early exit, eight are compared at once.
        let is_alike = |run: &&[T; 8]| run.iter().fold(true, |all, value| all & (*value == first));
        count = 8 * values.as_chunks().0.iter().take_while(is_alike).count();
    }
    count + values[count..].iter().take_while(|&&value| value == first).count()
}

fn integer_runs<T: ArrowPrimitiveType<Native: Into<i128>>>(ids: &PrimitiveArray<T>) -> Vec<Run> {
    let (mut runs, mut start, values) = (Vec::new(), 0, ids.values());
    while let Some(&id) = values.get(start) {
        let mut count = run_length(&values[start..]);
        if ids.null_count() > 0 {
            count = (start..start + count).take_while(|&at| ids.is_valid(at) == ids.is_valid(start)).count();
        }
        runs.push((start..start + count, ids.is_valid(start).then(|| Id::from_integer(id.into()))));
        start += count;
    }
    runs
}

fn rounded(id: &str) -> String {
    let id = quoted(id);
    format!("the id {id} is a float too large to be exact, so ids may have merged; store ids as integers or text")
}

fn float_runs(ids: &ArrayRef) -> Cells<Run> {
    let exact_up_to = match ids.data_type() {
        DataType::Float16 => 2f64.powi(11),
        DataType::Float32 => 2f64.powi(24),
        _ => 2f64.powi(53),
    };
    let (mut runs, mut start) = (Vec::new(), 0);
    for run in numbers(ids, &mut DecimalMarks::default())?.values.chunk_by(|a, b| a == b) {
        let id = match run[0] {
            id if id.is_nan() => None,
            id if id.abs() > exact_up_to => {
                return Err(BadCell { index: Some(start), problem: rounded(&id.to_string()) });
            }
            id if id.fract() == 0.0 => Some(Id::Signed(id as i64)),
            id => Some(Id::Text(id.to_string().into())),
        };
        runs.push((start..start + run.len(), id));
        start += run.len();
    }
    Ok(runs)
}

fn parse_id(text: &str, is_untyped: bool) -> Result<Option<Id>, String> {
    if let Some(id) = Id::parse_integer(text) {
        return Ok(Some(id));
    }
    // `1.2e+18` has been through a float; `12e345` may be a hash.
    let is_float = || text.contains('.') || text.contains("e+") || text.contains("E+");
    if is_untyped && text.parse::<f64>().is_ok_and(|id| id.abs() > 2f64.powi(53)) && is_float() {
        return Err(rounded(text));
    }
    Ok((!(text.is_empty() || is_untyped && is_missing(text))).then(|| Id::Text(text.into())))
}

fn text_runs(ids: &ArrayRef, is_untyped: bool) -> Cells<Run> {
    let (mut runs, mut previous) = (Vec::<Run>::new(), String::new());
    for_each_text(ids, |index, text| {
        match runs.last_mut().filter(|_| text == previous) {
            Some((entries, _)) => entries.end += 1,
            None => {
                text.clone_into(&mut previous);
                runs.push((index..index + 1, parse_id(text, is_untyped)?));
            }
        }
        Ok(())
    })?;
    Ok(runs)
}

fn coded_runs(keys: &[i32], entries: &[&str], is_untyped: bool) -> Cells<Run> {
    let (mut runs, mut start) = (Vec::new(), 0);
    while let Some(&key) = keys.get(start) {
        let (id, count) = (parse_id(entries[key as usize], is_untyped), run_length(&keys[start..]));
        runs.push((start..start + count, id.map_err(|problem| BadCell { index: Some(start), problem })?));
        start += count;
    }
    Ok(runs)
}

pub(super) fn runs(ids: &ArrayRef, is_untyped: bool) -> Cells<Run> {
    if let Some((keys, entries)) = as_coded_text(ids) {
        return coded_runs(keys, &entries, is_untyped);
    }
    let ids = &plain(ids)?;
    downcast_integer_array!(
        ids => Ok(integer_runs(ids)),
        kind if kind.is_floating() => float_runs(ids),
        _ => text_runs(ids, is_untyped),
    )
}
