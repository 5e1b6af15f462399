//! Runs of equal ids. An id becomes text once for each run, which is exact for every type.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use super::cells::{BadCell, Cells, cast, is_missing, plain, texts};
use crate::error::quoted;

/// Consecutive entries, and their id unless it is null.
pub(super) type Run = (Range<usize>, Option<String>);

fn runs_of<T: PartialEq + Copy>(
    ids: impl Iterator<Item = Option<T>>,
    spell: impl Fn(T) -> Result<Option<String>, String>,
) -> Cells<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut previous = None;
    for (index, id) in ids.enumerate() {
        match runs.last_mut() {
            Some((entries, _)) if previous == id => entries.end += 1,
            _ => {
                let text = id.map_or(Ok(None), &spell).map_err(|problem| BadCell { index: Some(index), problem })?;
                runs.push((index..index + 1, text));
                previous = id;
            }
        }
    }
    Ok(runs)
}

fn rounded(id: &str) -> String {
    format!(
        "the id {} is a float too large to be exact, so ids may have merged; store ids as integers or text",
        quoted(id)
    )
}

/// Why an id that was typed as text may not be what its other rows call the object.
pub(super) fn doubt(id: &str) -> Option<String> {
    let has_invisible = id.chars().any(|letter| letter.is_control() || letter != ' ' && letter.is_whitespace());
    let is_float = id.strip_suffix(".0").is_some_and(|whole| whole.parse::<u64>().is_ok());
    let oddity = if has_invisible { "an invisible character" } else { is_float.then_some("a decimal point")? };
    Some(format!("the id {} has {oddity}; ids are kept and compared exactly as written", quoted(id)))
}

pub(super) fn runs(ids: &ArrayRef, is_untyped: bool) -> Cells<Run> {
    let ids = plain(ids)?;
    match ids.data_type() {
        DataType::UInt64 => runs_of(ids.as_primitive::<UInt64Type>().iter(), |id| Ok(Some(id.to_string()))),
        kind if kind.is_integer() => {
            runs_of(cast(&ids, &DataType::Int64)?.as_primitive::<Int64Type>().iter(), |id| Ok(Some(id.to_string())))
        }
        kind if kind.is_floating() => {
            let exact_up_to = match kind {
                DataType::Float16 => 2f64.powi(11),
                DataType::Float32 => 2f64.powi(24),
                _ => 2f64.powi(53),
            };
            let spell = |id: f64| {
                if id.abs() > exact_up_to {
                    Err(rounded(&id.to_string()))
                } else {
                    Ok((!id.is_nan()).then(|| id.to_string()))
                }
            };
            runs_of(cast(&ids, &DataType::Float64)?.as_primitive::<Float64Type>().iter(), spell)
        }
        _ => runs_of(texts(&ids)?.iter(), |id| {
            // `1.2e+18` has been through a float; `12e345` may be a hash.
            let is_float = id.contains('.') || id.contains("e+") || id.contains("E+");
            if is_untyped && is_float && id.parse::<f64>().is_ok_and(|id| id.abs() > 2f64.powi(53)) {
                return Err(rounded(id));
            }
            Ok((!(id.is_empty() || is_untyped && is_missing(id))).then(|| id.to_owned()))
        }),
    }
}
