//! The cells of the columns that have one value for each object.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, UInt64Array, downcast_integer_array};
use arrow_schema::DataType;
use arrow_select::take::take;

use crate::cells::{Cells, cast, for_each_text, is_missing, plain, texts};

/// A cell, held exactly. Dates and durations are their ticks; decimals and bytes are text.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Value {
    #[default]
    Null,
    Boolean(bool),
    Integer(i128),
    Float32(f32),
    Float64(f64),
    Text(Box<str>),
}

impl Value {
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Boolean(value) => Some(value.to_string()),
            Self::Integer(value) => Some(value.to_string()),
            Self::Float32(value) => Some(format!("{value:?}")),
            Self::Float64(value) => Some(format!("{value:?}")),
            Self::Text(value) => Some(value.to_string()),
        }
    }

    /// A float32 gives the decimal that it prints as: 0.1, not 0.10000000149.
    pub fn real(&self) -> Option<f64> {
        match self {
            Self::Null | Self::Boolean(_) => None,
            Self::Integer(value) => Some(*value as f64),
            Self::Float32(value) => value.to_string().parse().ok(),
            Self::Float64(value) => Some(*value),
            Self::Text(value) => value.parse().ok(),
        }
    }

    /// The number, if it is a whole one.
    pub fn integer(&self) -> Option<i128> {
        let whole = || self.real().filter(|real| real.fract() == 0.0 && real.abs() <= 2f64.powi(53));
        match self {
            Self::Integer(value) => Some(*value),
            Self::Text(value) if let Ok(value) = value.parse() => Some(value),
            _ => whole().map(|real| real as i128),
        }
    }
}

/// Whether each cell holds something. In untyped text, words such as `NA` do not.
pub(super) fn presence(cells: &ArrayRef, is_untyped: bool) -> Cells<bool> {
    let mut present = match cells.logical_nulls() {
        Some(nulls) => nulls.iter().collect(),
        None => vec![true; cells.len()],
    };
    if is_untyped {
        for_each_text(&plain(cells)?, |index, cell| {
            present[index] &= !is_missing(cell);
            Ok(())
        })?;
    }
    Ok(present)
}

/// The cells at `picks`, none of which is null. With `has_decimal_commas`, the text `1,5` is `1.5`.
pub(super) fn values(cells: &ArrayRef, picks: &[Option<usize>], has_decimal_commas: bool) -> Cells<Value> {
    let each = |value: &dyn Fn(usize) -> Value| picks.iter().map(|pick| pick.map_or(Value::Null, value)).collect();
    let text = |cell: &str| {
        let with_point = has_decimal_commas.then(|| cell.replacen(',', ".", 1));
        Value::Text(with_point.filter(|text| text.parse::<f64>().is_ok()).map_or_else(|| cell.into(), Box::from))
    };
    Ok(downcast_integer_array!(
        cells => each(&|at| Value::Integer(cells.value(at).into())),
        DataType::Boolean => each(&|at| Value::Boolean(cells.as_boolean().value(at))),
        DataType::Float32 => each(&|at| Value::Float32(cells.as_primitive::<Float32Type>().value(at))),
        DataType::Float64 => each(&|at| Value::Float64(cells.as_primitive::<Float64Type>().value(at))),
        DataType::Utf8 => each(&|at| text(cells.as_string::<i32>().value(at))),
        DataType::LargeUtf8 => each(&|at| text(cells.as_string::<i64>().value(at))),
        _ => {
            let indices: UInt64Array = picks.iter().map(|pick| pick.map(|at| at as u64)).collect();
            let picked = plain(&take(cells, &indices, None)?)?;
            let picked: ArrayRef = match picked.data_type() {
                kind if kind.is_temporal() => cast(&picked, &DataType::Int64)?,
                DataType::Float16 => cast(&picked, &DataType::Float32)?,
                kind if kind.is_integer() || kind.is_floating() || *kind == DataType::Boolean => picked,
                _ => std::sync::Arc::new(texts(&picked)?),
            };
            let own: Vec<_> = picks.iter().enumerate().map(|(at, pick)| pick.map(|_| at)).collect();
            values(&picked, &own, has_decimal_commas)?
        }
    ))
}
