//! The columns that JSON records have between them, and their values as Arrow arrays.

use std::collections::HashMap;
use std::sync::Arc;

use ahash::RandomState;
use arrow_array::{Array, ArrayRef, LargeListArray, LargeStringArray, NullArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Fields};

use super::tape::{Kind, Value};
use crate::error::{Fault, Parsed};
use crate::formats::text_cells::untyped_field;
use crate::hashing::random_hasher;
use crate::memory;

type Members = HashMap<String, Shape, RandomState>;

/// What has been seen under one key.
#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Null,
    Scalar,
    List(Box<Shape>),
    Object(Members),
}

fn by_name(shapes: &Members) -> Vec<(&str, &Shape)> {
    let mut sorted: Vec<_> = shapes.iter().map(|(key, shape)| (key.as_str(), shape)).collect();
    sorted.sort_unstable_by_key(|(key, _)| *key);
    sorted
}

impl Shape {
    pub fn empty_object() -> Self {
        Self::Object(Members::with_hasher(random_hasher()))
    }

    /// Widens the shape to hold `value`, and counts the new keys. Where kinds are mixed, a nest wins over a scalar.
    pub fn add(&mut self, value: Value, keys: &mut usize) {
        if let Self::Null | Self::Scalar = self {
            *self = match value.kind() {
                Kind::Scalar => Self::Scalar,
                _ if value.is_empty() => return,
                _ if value.is_list() => Self::List(Box::default()),
                _ => Self::empty_object(),
            };
        }
        match self {
            Self::List(item) if value.is_list() => value.members().for_each(|value| item.add(value, keys)),
            Self::Object(shapes) if value.kind() == Kind::Object => {
                for member in value.members() {
                    if let Some(shape) = shapes.get_mut(member.key()) {
                        shape.add(member, keys);
                    } else {
                        *keys += 1;
                        shapes.entry(member.key().to_owned()).or_default().add(member, keys);
                    }
                }
            }
            _ => {}
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Scalar => DataType::LargeUtf8,
            Self::List(item) => DataType::LargeList(Arc::new(Field::new_list_field(item.data_type(), true))),
            Self::Object(shapes) => DataType::Struct(
                by_name(shapes).iter().map(|(key, shape)| untyped_field(key, shape.data_type())).collect(),
            ),
        }
    }

    /// `values` as an array with only the `wanted` leaves, of which it has at least one. `leaf` counts the leaves passed.
    /// Scalars stay text, so that long ids keep every digit.
    pub fn array(&self, name: &str, values: &[Option<Value>], wanted: &[usize], leaf: &mut usize) -> Parsed<ArrayRef> {
        let mixed = || {
            Fault::new(format!("`{}` mixes lists, objects and single values; give it one kind", name.escape_debug()))
        };
        *leaf += usize::from(matches!(self, Self::Null | Self::Scalar));
        memory::ensure_room(32 * values.len())?;
        Ok(match self {
            Self::Null => Arc::new(NullArray::new(values.len())),
            Self::Scalar => Arc::new(values.iter().map(|value| (*value)?.scalar()).collect::<LargeStringArray>()),
            Self::List(item) => {
                let (mut items, mut lengths) = (Vec::new(), Vec::with_capacity(values.len()));
                for value in values {
                    let start = items.len();
                    match value {
                        Some(list) if list.is_list() => items.extend(list.members().map(Some)),
                        Some(other) if !other.is_empty() => return Err(mixed()),
                        _ => {}
                    }
                    if value.is_some_and(|list| list.kind() == Kind::Object) {
                        items[start..].sort_by_key(|item| (*item)?.row());
                    }
                    lengths.push(items.len() - start);
                }
                let cells = item.array(name, &items, wanted, leaf)?;
                let item = Arc::new(Field::new_list_field(cells.data_type().clone(), true));
                Arc::new(LargeListArray::try_new(item, OffsetBuffer::from_lengths(lengths), cells, None)?)
            }
            Self::Object(_)
                if values.iter().flatten().any(|value| matches!(value.kind(), Kind::Scalar | Kind::Array)) =>
            {
                return Err(mixed());
            }
            Self::Object(shapes) => Arc::new(struct_array(shapes, values, wanted, leaf)?),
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

fn struct_array(
    shapes: &Members,
    objects: &[Option<Value>],
    wanted: &[usize],
    leaf: &mut usize,
) -> Parsed<StructArray> {
    let (mut read, mut columns) = (Vec::new(), HashMap::with_hasher(random_hasher()));
    for (key, shape) in by_name(shapes) {
        let first_leaf = *leaf;
        *leaf += shape.leaves();
        if wanted.get(wanted.partition_point(|at| *at < first_leaf)).is_some_and(|at| at < leaf) {
            memory::ensure_room(size_of_val(objects))?;
            columns.insert(key, vec![None; objects.len()]);
            read.push((key, shape, first_leaf));
        }
    }
    for (row, object) in objects.iter().enumerate() {
        for member in object.iter().flat_map(|object| object.members()) {
            if let Some(column) = columns.get_mut(member.key()) {
                column[row] = Some(member);
            }
        }
    }
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (key, shape, mut first_leaf) in read {
        let array = shape.array(key, &columns[key], wanted, &mut first_leaf)?;
        fields.push(untyped_field(key, array.data_type().clone()));
        arrays.push(array);
    }
    Ok(StructArray::try_new_with_length(Fields::from(fields), arrays, None, objects.len())?)
}
