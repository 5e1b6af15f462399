//! What one pass reads of a table, and the rows that it gives.

use std::ops::Range;

use arrow_array::{Array, Float64Array, Int32Array, Int64Array, StringArray};
use lcembed_table::Vectors;

/// Squares of larger numbers could overflow.
const LARGEST: f32 = 1e12;

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub with_vectors: bool,
    pub numbers: &'a [Number],
    pub rows: Rows<'a>,
}

/// A number that is read from each row: a column's value, or whether a column holds a label.
#[derive(Clone)]
pub struct Number {
    pub column: String,
    pub label: Option<&'static str>,
}

/// A choice of a table's rows, by their numbers.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    All,
    /// In order, and not overlapping.
    Only(&'a [Range<u64>]),
    /// The same, but nothing else is read, not even to verify a checksum. A pass that verifies it must follow.
    Unverified(&'a [Range<u64>]),
}

impl<'a> Rows<'a> {
    /// The chosen parts of `rows`, in order.
    pub fn within(self, rows: Range<u64>) -> impl Iterator<Item = Range<u64>> + 'a {
        const EVERY_ROW: &[Range<u64>] = std::slice::from_ref(&(0..u64::MAX));
        let spans = if let Self::Only(spans) | Self::Unverified(spans) = self { spans } else { EVERY_ROW };
        let later = &spans[spans.partition_point(|span| span.end <= rows.start)..];
        let parts = later.iter().map(move |span| span.start.max(rows.start)..span.end.min(rows.end));
        parts.take_while(|part| !part.is_empty())
    }

    pub fn meet(self, rows: Range<u64>) -> bool {
        self.within(rows).next().is_some()
    }

    pub fn hold(self, row: u64) -> bool {
        self.meet(row..row + 1)
    }
}

/// Most ids are integers, which are not turned into text until that is needed.
pub enum Ids {
    Integers(Int64Array),
    Texts(StringArray),
}

#[derive(Clone, Copy)]
pub enum Id<'a> {
    Integer(i64),
    Text(&'a str),
}

impl Ids {
    #[inline]
    pub fn get(&self, index: usize) -> Id<'_> {
        match self {
            Self::Integers(ids) => Id::Integer(ids.value(index)),
            Self::Texts(ids) => Id::Text(ids.value(index)),
        }
    }
}

impl<'a> Id<'a> {
    pub fn text(self, digits: &'a mut itoa::Buffer) -> &'a str {
        match self {
            Self::Integer(id) => digits.format(id),
            Self::Text(id) => id,
        }
    }

    /// Equal for equal ids of one table, and quicker to get than the text.
    pub fn with_bytes<T>(self, work: impl FnOnce(&[u8]) -> T) -> T {
        match self {
            Self::Integer(id) => work(&id.to_le_bytes()),
            Self::Text(id) => work(id.as_bytes()),
        }
    }

    pub fn owned(self) -> String {
        self.text(&mut itoa::Buffer::new()).to_owned()
    }
}

/// Tells where one object's rows end and the next one's begin.
#[derive(Default)]
pub struct LastId {
    integer: Option<i64>,
    text: Option<String>,
}

impl LastId {
    pub fn is(&self, id: Id<'_>) -> bool {
        match id {
            Id::Integer(id) => self.integer == Some(id),
            Id::Text(id) => self.text.as_deref() == Some(id),
        }
    }

    pub fn is_before(&self, id: Id<'_>) -> bool {
        match id {
            Id::Integer(id) => self.integer < Some(id),
            Id::Text(id) => self.text.as_deref() < Some(id),
        }
    }

    pub fn set(&mut self, id: Id<'_>) {
        match id {
            Id::Integer(id) => self.integer = Some(id),
            Id::Text(id) => id.clone_into(self.text.get_or_insert_default()),
        }
    }
}

pub struct Batch {
    /// Counted over the whole table.
    pub rows: Range<u64>,
    pub ids: Ids,
    pub bands: Option<StringArray>,
    pub statuses: Option<StringArray>,
    pub points: Option<Int32Array>,
    pub has_embeddings: bool,
    pub vectors: Option<Vectors>,
    pub numbers: Vec<Float64Array>,
}

pub struct Row<'a> {
    /// Its number in the table.
    pub number: u64,
    pub id: Id<'a>,
    /// Empty if there is none.
    pub band: &'a str,
    pub points: u64,
    /// `None` if it has no embedding. A pass without embeddings goes by the status, and gives an empty one.
    pub vector: Option<&'a [f32]>,
    numbers: &'a [Float64Array],
    index: usize,
}

impl Batch {
    #[inline(always)]
    fn points(&self, index: usize) -> u64 {
        self.points
            .as_ref()
            .filter(|points| points.is_valid(index))
            .map_or(0, |points| points.value(index).max(0) as u64)
    }

    /// The embedding in the row with this number, unchecked, and its number of points.
    #[inline(always)]
    pub fn stored_vector(&self, number: u64) -> Option<(&[f32], u64)> {
        let index = (number - self.rows.start) as usize;
        Some((self.vectors.as_ref()?.row(index)?, self.points(index)))
    }

    /// The row with this number in the table. `None` if it has neither an embedding nor any of the pass's numbers.
    #[inline(always)]
    pub fn row(&self, number: u64) -> Option<Row<'_>> {
        let index = (number - self.rows.start) as usize;
        let is_ok = self.has_embeddings && self.statuses.as_ref().is_none_or(|statuses| statuses.value(index) == "ok");
        // Without `all`, whose early exit keeps the loop from using vectors.
        let is_finite = |vector: &&[f32]| vector.iter().fold(true, |all, value| all & (value.abs() < LARGEST));
        let vector = match &self.vectors {
            _ if !is_ok => None,
            Some(vectors) => vectors.row(index).filter(is_finite),
            None => Some(&[][..]),
        };
        let row = Row {
            number,
            id: self.ids.get(index),
            band: self.bands.as_ref().filter(|bands| bands.is_valid(index)).map_or("", |bands| bands.value(index)),
            points: self.points(index),
            vector,
            numbers: &self.numbers,
            index,
        };
        (vector.is_some() || (0..self.numbers.len()).any(|number| row.value(number).is_some())).then_some(row)
    }
}

impl Row<'_> {
    /// Its value of one of the pass's numbers, if that is finite.
    pub fn value(&self, number: usize) -> Option<f64> {
        let values = &self.numbers[number];
        values.is_valid(self.index).then(|| values.value(self.index)).filter(|value| value.is_finite())
    }
}
