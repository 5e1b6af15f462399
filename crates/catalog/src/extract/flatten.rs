//! Nested columns as flat arrays with offsets, so that every layout reads the same way.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray, RecordBatch, UInt64Array};
use arrow_schema::{ArrowError, DataType};
use arrow_select::nullif::nullif;
use arrow_select::take::take;

use crate::cells::cast;
use crate::error::{Fault, Parsed};
use crate::mapping::{Column, Source};

/// A column's cells, with no list around them.
pub(super) struct Flat {
    pub cells: ArrayRef,
    pub shape: Shape,
}

/// For each level of lists from the rows down, where each entry's children start, and the last one's end.
/// A null list is an empty one.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Shape(Vec<Vec<usize>>);

fn lost(column: &Column) -> Fault {
    Fault::new(format!("a batch lacks the column `{}` that the schema declares", column.name))
}

impl Flat {
    pub fn new(batch: &RecordBatch, column: &Column) -> Parsed<Self> {
        if let Source::Constant(value) = &column.source {
            let cells = LargeStringArray::from_iter_values(std::iter::repeat_n(value, batch.num_rows()));
            return Ok(Self { cells: Arc::new(cells), shape: Shape::default() });
        }
        let mut path = column.path.iter();
        let mut cells = path.next().and_then(|name| batch.column_by_name(name)).ok_or_else(|| lost(column))?.clone();
        let mut levels = Vec::new();
        loop {
            cells = match cells.data_type() {
                DataType::Struct(_) => {
                    let child = path.next().and_then(|name| cells.as_struct().column_by_name(name));
                    let child = child.ok_or_else(|| lost(column))?;
                    match cells.nulls().filter(|nulls| nulls.null_count() > 0 && !child.data_type().is_null()) {
                        Some(nulls) => nullif(child, &(!nulls.inner()).into())?,
                        None => child.clone(),
                    }
                }
                DataType::LargeList(_) => {
                    let list = cells.as_list::<i64>();
                    unwrap_list(list, list.values(), |entry| list.value_offsets()[entry] as usize, &mut levels)?
                }
                DataType::List(_) => {
                    let list = cells.as_list::<i32>();
                    unwrap_list(list, list.values(), |entry| list.value_offsets()[entry] as usize, &mut levels)?
                }
                DataType::FixedSizeList(_, size) => {
                    let list = cells.as_fixed_size_list();
                    unwrap_list(list, list.values(), |entry| entry * *size as usize, &mut levels)?
                }
                DataType::ListView(item) | DataType::LargeListView(item) => {
                    cast(&cells, &DataType::LargeList(item.clone()))?
                }
                _ => break,
            };
        }
        if let Some(element) = column.element
            && let Some(offsets) = levels.pop()
        {
            let pick = |list: &[usize]| match list[1] - list[0] {
                0 => Ok(None),
                length if (1..=length).contains(&element) => Ok(Some((list[0] + element - 1) as u64)),
                length => Err(Fault::new(format!("there is no `{}`; pick an entry from 1 to {length}", column.name))),
            };
            cells = take(&cells, &offsets.windows(2).map(pick).collect::<Parsed<UInt64Array>>()?, None)?;
        }
        if levels.len() != column.depth {
            return Err(lost(column));
        }
        if let Some(mask) = &column.mask {
            cells = nullif(&cells, cast(&Self::new(batch, mask)?.cells, &DataType::Boolean)?.as_boolean())?;
        }
        Ok(Self { cells, shape: Shape(levels) })
    }

    /// Makes the innermost lists as long as `shape`'s where either is empty, with nulls for what is missing.
    pub fn pad_to(&mut self, shape: &Shape) -> Result<(), ArrowError> {
        let depth = self.shape.0.len();
        let (Some(own), Some(wanted)) = (self.shape.0.last_mut(), shape.0.get(depth.wrapping_sub(1))) else {
            return Ok(());
        };
        let pairs =
            || own.windows(2).zip(wanted.windows(2)).map(|(own, wanted)| (own[0]..own[1], wanted[1] - wanted[0]));
        if own == wanted
            || own.len() != wanted.len()
            || pairs().any(|(own, count)| !own.is_empty() && count != 0 && own.len() != count)
        {
            return Ok(());
        }
        let indices =
            pairs().flat_map(|(own, count)| (0..count).map(move |at| own.clone().nth(at).map(|at| at as u64)));
        self.cells = take(&self.cells, &indices.collect::<UInt64Array>(), None)?;
        own.clone_from(wanted);
        Ok(())
    }
}

fn unwrap_list(
    list: &dyn Array,
    children: &ArrayRef,
    start: impl Fn(usize) -> usize,
    levels: &mut Vec<Vec<usize>>,
) -> Result<ArrayRef, ArrowError> {
    let ranges = (0..list.len()).map(|entry| start(entry)..start(entry + usize::from(list.is_valid(entry))));
    let mut offsets = vec![0];
    let mut total = 0;
    for range in ranges.clone() {
        total += range.len();
        offsets.push(total);
    }
    levels.push(offsets);
    if total == start(list.len()) - start(0) {
        return Ok(children.slice(start(0), total));
    }
    take(children, &UInt64Array::from_iter_values(ranges.flatten().map(|child| child as u64)), None)
}

impl Shape {
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// The innermost cells under some entries of level `depth`.
    pub fn cells(&self, depth: usize, entries: Range<usize>) -> Range<usize> {
        self.descend(depth, entries, self.depth())
    }

    /// The entries of level `below` under some entries of level `depth`.
    pub fn descend(&self, depth: usize, entries: Range<usize>, below: usize) -> Range<usize> {
        self.0[depth..below].iter().fold(entries, |range, offsets| offsets[range.start]..offsets[range.end])
    }

    /// The entry of level `above` that holds `entry` of level `depth`.
    pub fn holder(&self, depth: usize, entry: usize, above: usize) -> usize {
        self.0[above..depth]
            .iter()
            .rev()
            .fold(entry, |entry, offsets| offsets.partition_point(|&start| start <= entry) - 1)
    }

    /// Repeats each value of level `depth` for every innermost cell under it.
    pub fn spread<T: Copy>(&self, depth: usize, values: Vec<T>) -> Vec<T> {
        if depth == self.depth() {
            return values;
        }
        let repeated = |(entry, value)| std::iter::repeat_n(value, self.cells(depth, entry..entry + 1).len());
        values.into_iter().enumerate().flat_map(repeated).collect()
    }

    /// The first row where `other`, which is no deeper, has a list of another length: the row, its length and ours.
    pub fn first_difference(&self, other: &Self) -> Option<(usize, usize, usize)> {
        self.0.iter().zip(&other.0).enumerate().find_map(|(depth, (own, other))| {
            let entry = own.iter().zip(other).position(|(a, b)| a != b)? - 1;
            Some((self.holder(depth, entry, 0), other[entry + 1] - other[entry], own[entry + 1] - own[entry]))
        })
    }
}
