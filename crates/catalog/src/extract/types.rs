//! The types that the id and the kept columns get in the output, and their arrays.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float32Array, Float64Array, Int64Array, StringArray, UInt64Array};
use arrow_schema::{ArrowError, DataType};

use super::{Id, Object, Value, values};
use crate::ReadOptions;
use crate::cells::{BadCell, cast};
use crate::error::{Fault, Parsed};
use crate::mapping::{Column, Mapping};

/// The id and the kept columns of the output, each with a type that holds every input's values exactly.
#[derive(Clone, Debug)]
pub struct ObjectColumns {
    pub id: DataType,
    pub kept: Vec<(String, DataType)>,
}

/// What is known of one column so far.
#[derive(Clone, Default)]
struct ColumnType {
    data_type: Option<DataType>,
    /// An integer that a float64 would round.
    has_large_integer: bool,
    /// A number that no integer type holds.
    has_fraction: bool,
}

/// The narrowest type that holds this text. `007` and `+7` would not survive as integers.
fn type_of_text(text: &str) -> DataType {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_padded = digits.len() > 1 && digits.starts_with('0') && digits.as_bytes()[1].is_ascii_digit();
    match Id::parse_integer(text) {
        Some(id) => id_type(&id),
        None if is_padded || digits.bytes().all(|byte| byte.is_ascii_digit()) => DataType::Utf8,
        None if text.parse::<f64>().is_ok() => DataType::Float64,
        None => DataType::Utf8,
    }
}

fn id_type(id: &Id) -> DataType {
    match id {
        Id::Signed(_) => DataType::Int64,
        Id::Unsigned(_) => DataType::UInt64,
        Id::Text(_) => DataType::Utf8,
    }
}

impl ColumnType {
    fn widen(&mut self, other: &DataType) {
        let is_narrow = |kind: &DataType| kind.is_integer() && *kind != DataType::UInt64;
        let is_real = |kind: &DataType| is_narrow(kind) || kind.is_floating();
        self.data_type = Some(match (&self.data_type, other) {
            (Some(own), other) if own == other => return,
            (_, DataType::Null) => return,
            (None, other) => other.clone(),
            (Some(own), other) if is_narrow(own) && is_narrow(other) => DataType::Int64,
            (Some(own), other) if is_real(own) && is_real(other) => DataType::Float64,
            _ => DataType::Utf8,
        });
    }

    fn see_column(&mut self, column: &Column) -> Parsed<()> {
        let declared = match &column.data_type {
            _ if column.is_untyped => &DataType::Null,
            DataType::FixedSizeBinary(_) | DataType::LargeUtf8 | DataType::Utf8View => &DataType::Utf8,
            kind => kind,
        };
        // Dates are held as ticks, which mean nothing without their one type.
        if let Some(earlier) = self.data_type.as_ref().filter(|earlier| *earlier != declared)
            && (earlier.is_temporal() || declared.is_temporal())
            && !column.data_type.is_null()
        {
            let (name, own) = (&column.name, column.shown_type());
            return Err(Fault::new(format!(
                "`{name}` is {own} here but {earlier} in an earlier input; give it one type"
            )));
        }
        self.widen(declared);
        Ok(())
    }

    fn see_value(&mut self, value: &Value, is_untyped: bool) {
        if is_untyped && let Value::Text(text) = value {
            self.widen(&type_of_text(text));
        }
        // A float32 is tested directly, because `Value::real` formats it first, which is slow.
        match value {
            Value::Null => {}
            Value::Float32(real) => self.has_fraction |= real.fract() != 0.0 || real.abs() > 2f32.powi(24),
            _ => match value.integer() {
                Some(integer) => self.has_large_integer |= integer.unsigned_abs() > 1 << 53,
                None => self.has_fraction = true,
            },
        }
    }

    fn add(&mut self, other: &Self) {
        self.widen(other.data_type.as_ref().unwrap_or(&DataType::Null));
        self.has_large_integer |= other.has_large_integer;
        self.has_fraction |= other.has_fraction;
    }

    /// A column in which nothing was seen is text.
    fn settled(&self) -> DataType {
        match &self.data_type {
            Some(DataType::Float64) if self.has_large_integer && self.has_fraction => DataType::Utf8,
            Some(DataType::Float64) if self.has_large_integer => DataType::Int64,
            Some(kind) => kind.clone(),
            None => DataType::Utf8,
        }
    }
}

#[derive(Default)]
pub(crate) struct ColumnTypes {
    id: ColumnType,
    kept: Vec<ColumnType>,
}

impl ColumnTypes {
    fn kept(&mut self, count: usize) -> &mut [ColumnType] {
        self.kept.resize_with(self.kept.len().max(count), ColumnType::default);
        &mut self.kept
    }

    /// Ids of several types are never rounded to a float.
    fn add_id(&mut self, other: &ColumnType) {
        match self.id.data_type.as_ref().zip(other.data_type.as_ref()) {
            Some((own, other)) if own != other && (own.is_floating() || other.is_floating()) => {
                self.id.widen(&DataType::Utf8);
            }
            _ => self.id.add(other),
        }
    }

    pub(super) fn see_file(&mut self, mapping: &Mapping) -> Parsed<()> {
        let mut declared = ColumnType::default();
        declared.see_column(&mapping.id)?;
        self.add_id(&declared);
        self.kept(mapping.keep.len())
            .iter_mut()
            .zip(&mapping.keep)
            .try_for_each(|(kind, column)| kind.see_column(column))
    }

    pub(super) fn see_object(&mut self, mapping: &Mapping, object: &Object) {
        if mapping.id.is_untyped {
            self.id.widen(&id_type(&object.id));
        }
        for ((kind, column), value) in self.kept(mapping.keep.len()).iter_mut().zip(&mapping.keep).zip(&object.kept) {
            kind.see_value(value, column.is_untyped);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.add_id(&other.id);
        self.kept(other.kept.len()).iter_mut().zip(&other.kept).for_each(|(own, other)| own.add(other));
    }

    pub fn settled(&self, options: &ReadOptions) -> ObjectColumns {
        let kind = |index: usize| self.kept.get(index).map_or(DataType::Utf8, ColumnType::settled);
        ObjectColumns {
            id: if options.text_ids { DataType::Utf8 } else { self.id.settled() },
            kept: options.keep.iter().enumerate().map(|(index, name)| (name.clone(), kind(index))).collect(),
        }
    }
}

/// Converts untyped text to the narrowest type that holds it.
pub(crate) fn typed(cells: &ArrayRef, has_decimal_commas: bool) -> Result<ArrayRef, BadCell> {
    let present = values::presence(cells, true)?.into_iter().enumerate();
    let picks: Vec<_> = present.map(|(index, is_present)| is_present.then_some(index)).collect();
    let (values, mut kind) = (values::values(cells, &picks, has_decimal_commas)?, ColumnType::default());
    values.iter().for_each(|value| kind.see_value(value, true));
    Ok(value_array(values.iter(), &kind.settled())?)
}

/// `ids` as an array of a type that was settled for them.
pub(crate) fn id_array<'a>(ids: impl Iterator<Item = &'a Id>, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    if !data_type.is_integer() {
        return cast(&StringArray::from_iter_values(ids.map(Id::text)), data_type);
    }
    let value = |id: &Id| match id {
        Id::Signed(id) => Value::Integer((*id).into()),
        Id::Unsigned(id) => Value::Integer((*id).into()),
        Id::Text(id) => Value::Text(id.clone()),
    };
    value_array(ids.map(value).collect::<Vec<_>>().iter(), data_type)
}

/// `values` as an array of a type that was settled for them.
pub(crate) fn value_array<'a>(
    values: impl Iterator<Item = &'a Value>,
    data_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    fn exact<'a, T, A: FromIterator<Option<T>>>(
        values: impl Iterator<Item = &'a Value>,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> Result<A, ArrowError> {
        let unfit = |value: &Value| ArrowError::CastError(format!("{value:?} does not fit its column's type"));
        let cell = |value: &Value| match value {
            Value::Null => Ok(None),
            _ => convert(value).map(Some).ok_or_else(|| unfit(value)),
        };
        values.map(cell).collect()
    }
    let widest: ArrayRef = match data_type {
        DataType::UInt64 => Arc::new(exact::<u64, UInt64Array>(values, |value| value.integer()?.try_into().ok())?),
        kind if kind.is_integer() || kind.is_temporal() => {
            Arc::new(exact::<i64, Int64Array>(values, |value| value.integer()?.try_into().ok())?)
        }
        DataType::Float64 => Arc::new(exact::<_, Float64Array>(values, Value::real)?),
        DataType::Float32 | DataType::Float16 => Arc::new(exact::<_, Float32Array>(values, |value| match value {
            Value::Float32(real) => Some(*real),
            _ => None,
        })?),
        DataType::Boolean => Arc::new(exact::<_, BooleanArray>(values, |value| match value {
            Value::Boolean(flag) => Some(*flag),
            _ => None,
        })?),
        _ => Arc::new(exact::<_, StringArray>(values, Value::text)?),
    };
    cast(&widest, data_type)
}
