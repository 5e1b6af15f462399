//! JSON and JSON Lines, as brokers give them. A first pass finds the columns, as any record may lack some.

mod records;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeListArray, LargeStringArray, NullArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Fields, Schema};
use records::Records;
use serde_json::Value;

use super::{BATCH_BYTES, BATCH_VALUES, Batch, InputTable, UNTYPED};
use crate::error::{Fault, Parsed};
use crate::input::Contents;
use crate::names::KnownNames;
use crate::{Input, Limits, ReadOptions, memory};

const FORMAT: &str = "JSON";

/// Whether a file starts with an object, or with an array of objects, in UTF-8 or UTF-16.
pub(super) fn is_json(start: &[u8]) -> bool {
    let first: Vec<u8> = start.iter().copied().filter(u8::is_ascii_graphic).take(2).collect();
    matches!(first[..], [b'{', b'"' | b'}'] | [b'[', b'{'])
}

/// Whether the start of a file has the name of a time and of a brightness. Settings and notes do not.
pub(super) fn may_hold_curves(input: &Input) -> bool {
    let mut start = Vec::new();
    // A file that cannot be read fails later, with its name.
    let is_read = Contents::open(input).is_ok_and(|file| file.text().take(1 << 20).read_to_end(&mut start).is_ok());
    let (text, known) = (String::from_utf8_lossy(&start), KnownNames::new(&ReadOptions::default()));
    let keys = text.split("\":").filter_map(|before| before.rsplit('"').next());
    !is_read || known.has_time_and_value(keys.map(|key| (key, None)))
}

/// What has been seen under one key.
#[derive(Default)]
enum Shape {
    #[default]
    Null,
    Scalar,
    List(Box<Shape>),
    Object(BTreeMap<String, Shape>),
}

/// The items of an array, or of an object whose keys are row numbers, as pandas writes a column.
fn items(value: &Value) -> Option<Box<dyn Iterator<Item = &Value> + '_>> {
    match value {
        Value::Array(items) => Some(Box::new(items.iter())),
        Value::Object(keys) if !keys.is_empty() && keys.keys().all(|key| key.parse::<u64>().is_ok()) => {
            Some(Box::new(keys.values()))
        }
        _ => None,
    }
}

impl Shape {
    /// Widens the shape to hold `value`, and counts the new keys. Where kinds are mixed, a nest wins over a scalar.
    fn add(&mut self, value: &Value, keys: &mut usize) {
        if let Self::Null | Self::Scalar = self {
            *self = match value {
                Value::Null => return,
                _ if items(value).is_some() => Self::List(Box::default()),
                Value::Object(fields) if fields.is_empty() => return,
                Value::Object(_) => Self::Object(BTreeMap::new()),
                _ => Self::Scalar,
            };
        }
        match (self, value) {
            (Self::List(item), _) => items(value).into_iter().flatten().for_each(|value| item.add(value, keys)),
            (Self::Object(shapes), Value::Object(fields)) => {
                for (key, value) in fields {
                    if !shapes.contains_key(key) {
                        *keys += 1;
                        shapes.insert(key.clone(), Self::Null);
                    }
                    shapes.get_mut(key).expect("it was just added").add(value, keys);
                }
            }
            _ => {}
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Scalar => DataType::LargeUtf8,
            Self::List(item) => DataType::LargeList(Arc::new(Field::new_list_field(item.data_type(), true))),
            Self::Object(shapes) => {
                DataType::Struct(shapes.iter().map(|(key, shape)| field(key, shape.data_type())).collect())
            }
        }
    }

    /// `values` as an array with only the `wanted` leaves, of which it has at least one. `leaf` counts the leaves passed.
    /// Scalars stay text, so that long ids keep every digit.
    fn array(&self, name: &str, values: &[&Value], wanted: &[usize], leaf: &mut usize) -> Parsed<ArrayRef> {
        let mixed = || {
            Fault::new(format!("`{}` mixes lists, objects and single values; give it one kind", name.escape_debug()))
        };
        *leaf += usize::from(matches!(self, Self::Null | Self::Scalar));
        memory::ensure_room(32 * values.len())?;
        let is_empty = |value: &Value| value.is_null() || value.as_object().is_some_and(|keys| keys.is_empty());
        Ok(match self {
            Self::Null => Arc::new(NullArray::new(values.len())),
            Self::Scalar => {
                let cells = values.iter().map(|value| match value {
                    Value::String(text) => Some(Cow::Borrowed(text.as_str())),
                    _ => (!is_empty(value)).then(|| Cow::Owned(value.to_string())),
                });
                Arc::new(cells.collect::<LargeStringArray>())
            }
            Self::List(item) => {
                let all: Vec<_> = values.iter().filter_map(|value| items(value)).flatten().collect();
                let cells = item.array(name, &all, wanted, leaf)?;
                let length = |value: &&Value| items(value).map(Iterator::count).or(is_empty(value).then_some(0));
                let lengths = values.iter().map(length).collect::<Option<Vec<_>>>().ok_or_else(mixed)?;
                let item = Arc::new(Field::new_list_field(cells.data_type().clone(), true));
                Arc::new(LargeListArray::try_new(item, OffsetBuffer::from_lengths(lengths), cells, None)?)
            }
            Self::Object(shapes) => {
                let (mut fields, mut arrays) = (Vec::new(), Vec::new());
                for (key, shape) in shapes {
                    let first = wanted.get(wanted.partition_point(|at| at < leaf));
                    if first.is_none_or(|first| *first >= *leaf + shape.leaves()) {
                        *leaf += shape.leaves();
                        continue;
                    }
                    let under: Vec<_> = values.iter().map(|value| &value[key]).collect();
                    let array = shape.array(key, &under, wanted, leaf)?;
                    fields.push(field(key, array.data_type().clone()));
                    arrays.push(array);
                }
                if !values.iter().all(|value| value.is_object() || value.is_null()) {
                    return Err(mixed());
                }
                Arc::new(StructArray::try_new_with_length(Fields::from(fields), arrays, None, values.len())?)
            }
        })
    }

    fn leaves(&self) -> usize {
        match self {
            Self::Null | Self::Scalar => 1,
            Self::List(item) => item.leaves(),
            Self::Object(shapes) => shapes.values().map(Self::leaves).sum(),
        }
    }
}

fn field(name: &str, data_type: DataType) -> Field {
    let mut field = Field::new(name, data_type, true);
    field.metadata_mut().insert(UNTYPED.to_owned(), String::new());
    field
}

pub(super) fn open(contents: Contents, limits: Limits) -> Parsed<InputTable> {
    let (mut records, mut shape) = (Records::new(&contents, limits.line_bytes), Shape::Object(BTreeMap::new()));
    let (mut rows, mut keys) = (0, 0);
    while let Some(record) = records.next()? {
        shape.add(&record.value, &mut keys);
        rows += 1;
        if keys > limits.columns {
            return Err(Fault::over_limit(format!("at least {keys}"), "columns", limits.columns, "‹max_columns›"));
        }
    }
    let DataType::Struct(fields) = shape.data_type() else { unreachable!("the shape of a record is an object") };
    let mut table = InputTable::new(FORMAT, Arc::new(Schema::new(fields)), move |selection| {
        let (mut records, wanted) = (Records::new(&contents, limits.line_bytes), selection.leaves.clone());
        let mut next_batch = move || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while batch.len() < BATCH_VALUES
                && bytes < BATCH_BYTES
                && let Some(record) = records.next()?
            {
                bytes += record.bytes;
                batch.push(record);
            }
            let values: Vec<_> = batch.iter().map(|record| &record.value).collect();
            if values.is_empty() {
                return Ok(None);
            }
            let (fields, columns, _) = shape.array("", &values, &wanted, &mut 0)?.as_struct().clone().into_parts();
            let lines = Some(batch.iter().map(|record| record.line).collect());
            Ok(Some(Batch { lines, ..Batch::new(Schema::new(fields), columns, batch.len())? }))
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    });
    (table.rows, table.is_one_document) = (Some(rows), rows == 1);
    Ok(table)
}
