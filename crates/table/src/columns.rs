//! The table's schema, and its record batches.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, Float16Array, Float32Array, Int32Array, ListArray, RecordBatch, StringArray,
};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow_cast::CastOptions;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef};
use half::f16;
use half::vec::HalfFloatVecExt;
use lcembed_curves::Status;
use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const ID: &str = "id";
pub(crate) const BAND: &str = "band";
pub(crate) const STATUS: &str = "status";
pub(crate) const USED: &str = "n_used";
pub(crate) const DROPPED: &str = "n_dropped";
pub(crate) const EMBEDDING: &str = "embedding";
/// Where `embedding` stands among the columns.
pub(crate) const EMBEDDING_INDEX: usize = 5;

/// No model's vectors are nearly this wide, so a file that declares wider ones is damaged.
const WIDEST: i32 = 1 << 22;

/// The type of an embedding's stored numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dtype {
    #[default]
    Float32,
    Float16,
}

impl Dtype {
    pub(crate) fn bytes(self) -> usize {
        if self == Self::Float16 { 2 } else { 4 }
    }

    fn arrow(self) -> DataType {
        if self == Self::Float16 { DataType::Float16 } else { DataType::Float32 }
    }
}

impl FromStr for Dtype {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "float32" => Ok(Self::Float32),
            "float16" => Ok(Self::Float16),
            _ => Err("use float32 or float16".to_owned()),
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "float{}", 8 * self.bytes())
    }
}

/// What the `embedding` column holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Shape {
    /// The numbers in one curve's pooled embedding, or in one row of its sequence.
    pub width: usize,
    pub is_sequence: bool,
    pub dtype: Dtype,
    /// For one row per object: the bands that every object has a curve for, in order.
    pub wide_bands: Option<Vec<String>>,
}

fn item(data_type: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(data_type, true))
}

impl Shape {
    /// The shape of a stored column, if it is one of embeddings.
    pub(crate) fn of(column: &DataType, wide_bands: Option<Vec<String>>) -> Option<Self> {
        let (vector, is_sequence) = match column {
            DataType::List(rows) => (rows.data_type(), true),
            vector => (vector, false),
        };
        let DataType::FixedSizeList(number, width @ 1..=WIDEST) = vector else { return None };
        let dtype = [Dtype::Float32, Dtype::Float16].into_iter().find(|dtype| dtype.arrow() == *number.data_type())?;
        let mut shape = Self { width: *width as usize, is_sequence, dtype, wide_bands };
        shape.width /= shape.curves_per_row();
        (shape.row_width() == *width as usize).then_some(shape)
    }

    fn curves_per_row(&self) -> usize {
        self.wide_bands.as_ref().map_or(1, |bands| bands.len().max(1))
    }

    /// The numbers in one row's vector.
    pub fn row_width(&self) -> usize {
        self.width * self.curves_per_row()
    }

    /// The status of each row. A wide row has that of its first curve that is not `ok`.
    pub fn row_statuses(&self, curves: &[Embedded<'_>]) -> impl Iterator<Item = Status> {
        let first_failure =
            |row: &[Embedded<'_>]| row.iter().map(|curve| curve.status).find(|&status| status != Status::Ok);
        curves.chunks(self.curves_per_row()).map(move |row| first_failure(row).unwrap_or(Status::Ok))
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.row_width() * self.dtype.bytes()
    }

    /// A column of vectors from their bytes, row after row. The slots of null rows are set to NaN.
    pub(crate) fn vectors(&self, mut numbers: MutableBuffer, valid: NullBuffer) -> Result<ArrayRef, ArrowError> {
        for (row, _) in numbers.chunks_exact_mut(self.row_bytes()).zip(&valid).filter(|(_, is_valid)| !is_valid) {
            match self.dtype {
                Dtype::Float32 => bytemuck::cast_slice_mut(row).fill(f32::NAN),
                Dtype::Float16 => bytemuck::cast_slice_mut(row).fill(f16::NAN),
            }
        }
        let numbers: ArrayRef = match self.dtype {
            Dtype::Float32 => Arc::new(Float32Array::new(Buffer::from(numbers).into(), None)),
            Dtype::Float16 => Arc::new(Float16Array::new(Buffer::from(numbers).into(), None)),
        };
        let nulls = Some(valid).filter(|valid| valid.null_count() > 0);
        Ok(Arc::new(FixedSizeListArray::try_new(item(self.dtype.arrow()), self.row_width() as i32, numbers, nulls)?))
    }

    fn vector(&self) -> DataType {
        DataType::FixedSizeList(item(self.dtype.arrow()), self.row_width() as i32)
    }

    pub(crate) fn field(&self) -> Field {
        Field::new(EMBEDDING, if self.is_sequence { DataType::List(item(self.vector())) } else { self.vector() }, true)
    }
}

/// The result for one curve.
#[derive(Clone, Copy, Debug)]
pub struct Embedded<'a> {
    pub status: Status,
    pub used: usize,
    pub dropped: usize,
    pub values: Option<&'a [f32]>,
}

/// Some rows of a table. Each array has one value for each row.
pub struct Rows<'a, 'b> {
    pub id: ArrayRef,
    /// Ignored in a wide table.
    pub band: ArrayRef,
    pub extra: Vec<ArrayRef>,
    pub kept: Vec<ArrayRef>,
    /// One for each row, or in a wide table for each band of each row.
    pub curves: &'b mut [Embedded<'a>],
}

/// The columns of a table.
#[derive(Clone, Debug)]
pub struct Columns {
    shape: Shape,
    schema: SchemaRef,
}

/// Casts, and fails rather than lose a value.
pub(crate) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    arrow_cast::cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

impl Columns {
    /// `extra` are the columns that lcembed works out, such as `period`, and `kept` those copied from the input.
    pub fn new(
        shape: Shape,
        id: DataType,
        extra: &[(String, DataType)],
        kept: &[(String, DataType)],
    ) -> Result<Self, Error> {
        let field = |name: &str, data_type| Field::new(name, data_type, true);
        let mut columns = vec![
            (field(ID, id), "the object's id"),
            (field(BAND, DataType::Utf8), "the curve's band"),
            (field(STATUS, DataType::Utf8), "which says whether there is an embedding"),
            (field(USED, DataType::Int32), "the number of observations used"),
            (field(DROPPED, DataType::Int32), "the number of observations dropped"),
            (shape.field(), "the model's output"),
        ];
        for band in shape.wide_bands.iter().flatten() {
            columns.push((field(&format!("{STATUS}_{band}"), DataType::Utf8), "that band's status under ‹wide›"));
        }
        for (added, meaning) in [(extra, "which ‹period› or ‹features› adds"), (kept, "which ‹keep› names twice")]
        {
            for (name, data_type) in added {
                if let Some((_, meaning)) = columns.iter().find(|(field, _)| field.name() == name) {
                    return Err(Error::ColumnTaken { column: name.clone(), meaning });
                }
                columns.push((field(name, data_type.clone()), meaning));
            }
        }
        let fields: Vec<_> = columns.into_iter().map(|(field, _)| field).collect();
        Ok(Self { shape, schema: Arc::new(Schema::new(fields)) })
    }

    /// Without metadata, which a [`Writer`](crate::Writer) adds at its end.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Builds a batch. A curve that overflows float16 gets the status `non_finite_output`, also in `rows.curves`.
    pub fn batch(&self, rows: Rows<'_, '_>) -> Result<RecordBatch, Error> {
        if self.shape.dtype == Dtype::Float16 {
            let overflows = |values: &[f32]| values.iter().any(|&value| f16::from_f32(value).is_infinite());
            for curve in rows.curves.iter_mut().filter(|curve| curve.values.is_some_and(overflows)) {
                (curve.status, curve.values) = (Status::NonFiniteOutput, None);
            }
        }
        let by_row = || rows.curves.chunks(self.shape.curves_per_row());
        let count = |of: fn(&Embedded<'_>) -> usize| -> ArrayRef {
            let total = |row: &[Embedded<'_>]| row.iter().map(of).sum::<usize>().try_into().unwrap_or(i32::MAX);
            Arc::new(Int32Array::from_iter_values(by_row().map(total)))
        };
        let band = match &self.shape.wide_bands {
            Some(bands) => Arc::new(StringArray::new_repeated(bands.join(","), by_row().len())),
            None => rows.band,
        };
        let mut columns = vec![
            rows.id,
            band,
            Arc::new(StringArray::from_iter_values(self.shape.row_statuses(rows.curves).map(Status::name))),
            count(|curve| curve.used),
            count(|curve| curve.dropped),
            self.embeddings(rows.curves)?,
        ];
        for band in 0..self.shape.wide_bands.as_ref().map_or(0, Vec::len) {
            columns.push(Arc::new(StringArray::from_iter_values(by_row().map(|row| row[band].status.name()))));
        }
        columns.extend(rows.extra.into_iter().chain(rows.kept));
        for (column, field) in columns.iter_mut().zip(self.schema.fields()) {
            *column = cast(column, field.data_type())?;
        }
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }

    /// The slots of null rows hold NaN.
    fn embeddings(&self, curves: &[Embedded<'_>]) -> Result<ArrayRef, ArrowError> {
        let shape = &self.shape;
        let (rows, width) = (curves.chunks(shape.curves_per_row()), shape.row_width());
        let is_whole = |row: &[Embedded<'_>]| row.iter().all(|curve| curve.values.is_some());
        let mut values = Vec::with_capacity(rows.len() * width);
        for row in rows.clone() {
            if is_whole(row) {
                row.iter().filter_map(|curve| curve.values).for_each(|curve| values.extend_from_slice(curve));
            } else if !shape.is_sequence {
                values.resize(values.len() + width, f32::NAN);
            }
        }
        let nulls = Some(rows.map(is_whole).collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0);
        let values: ArrayRef = match shape.dtype {
            Dtype::Float32 => Arc::new(Float32Array::from(values)),
            Dtype::Float16 => Arc::new(Float16Array::new(Vec::from_f32_slice(&values).into(), None)),
        };
        let number = item(shape.dtype.arrow());
        if !shape.is_sequence {
            return Ok(Arc::new(FixedSizeListArray::try_new(number, width as i32, values, nulls)?));
        }
        let vectors = Arc::new(FixedSizeListArray::try_new(number, width as i32, values, None)?);
        let lengths = curves.iter().map(|curve| curve.values.map_or(0, |values| values.len() / width));
        Ok(Arc::new(ListArray::try_new(item(shape.vector()), OffsetBuffer::from_lengths(lengths), vectors, nulls)?))
    }
}
