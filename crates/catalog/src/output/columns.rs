//! The output table's schema, and its record batches.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeListArray, Float32Array, Int32Array, ListArray, RecordBatch, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef};
use half::f16;
use lcembed_curves::Status;
use serde::Serialize;

use crate::cells::cast;
use crate::{Chunk, Error, ObjectColumns};

/// The type of an embedding's stored numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dtype {
    #[default]
    Float32,
    Float16,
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

/// What the output holds, besides the objects' own columns.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableShape {
    /// The numbers in one pooled embedding, or in one row of a sequence.
    pub width: usize,
    pub is_sequence: bool,
    pub dtype: Dtype,
    /// For one row per object: the bands that every object has a curve for, in order.
    pub wide_bands: Option<Vec<String>>,
    /// File metadata, besides the format's version.
    pub metadata: BTreeMap<String, String>,
}

/// What a model made of one curve.
#[derive(Clone, Copy, Debug)]
pub struct Embedded<'a> {
    pub status: Status,
    pub used: usize,
    pub dropped: usize,
    pub values: Option<&'a [f32]>,
}

fn item(data_type: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(data_type, true))
}

impl TableShape {
    /// How many curves make one row.
    fn curves_per_row(&self) -> usize {
        self.wide_bands.as_ref().map_or(1, |bands| bands.len().max(1))
    }

    pub(super) fn row_width(&self) -> usize {
        self.width * self.curves_per_row()
    }

    fn number(&self) -> DataType {
        if self.dtype == Dtype::Float16 { DataType::Float16 } else { DataType::Float32 }
    }

    fn vector(&self) -> DataType {
        DataType::FixedSizeList(item(self.number()), self.row_width() as i32)
    }

    pub(super) fn schema(&self, objects: &ObjectColumns) -> Result<SchemaRef, Error> {
        let mut fields = vec![
            Field::new("id", objects.id.clone(), true),
            Field::new("band", DataType::Utf8, true),
            Field::new("status", DataType::Utf8, true),
            Field::new("n_used", DataType::Int32, true),
            Field::new("n_dropped", DataType::Int32, true),
            Field::new(
                "embedding",
                if self.is_sequence { DataType::List(item(self.vector())) } else { self.vector() },
                true,
            ),
        ];
        fields.extend(
            self.wide_bands.iter().flatten().map(|band| Field::new(format!("status_{band}"), DataType::Utf8, true)),
        );
        for (name, data_type) in &objects.kept {
            if fields.iter().any(|field| field.name() == name) {
                return Err(Error::Options(format!(
                    "the output already has a column `{name}`; leave it out of --keep"
                )));
            }
            fields.push(Field::new(name, data_type.clone(), true));
        }
        let version = (super::VERSION_KEY.to_owned(), super::FORMAT_VERSION.to_string());
        let metadata: std::collections::HashMap<_, _> = self.metadata.clone().into_iter().chain([version]).collect();
        Ok(Arc::new(Schema::new_with_metadata(fields, metadata)))
    }

    /// One result for every row of `chunk`, from one for every curve that it handed out.
    pub(super) fn results<'a>(
        &self,
        chunk: &Chunk,
        mut embedded: impl Iterator<Item = Embedded<'a>>,
    ) -> Vec<Embedded<'a>> {
        let result = |row: crate::Row<'_>| {
            let withheld = Embedded { status: Status::TooFewPoints, used: row.curve.len(), dropped: 0, values: None };
            let mut result =
                if row.is_withheld { withheld } else { embedded.next().expect("one result for each curve") };
            result.dropped += row.dropped;
            let overflows = |values: &[f32]| values.iter().any(|&value| f16::from_f32(value).is_infinite());
            if self.dtype == Dtype::Float16 && result.values.is_some_and(overflows) {
                (result.status, result.values) = (Status::NonFiniteOutput, None);
            }
            result
        };
        chunk.rows().map(result).collect()
    }

    pub(super) fn batch(
        &self,
        schema: &SchemaRef,
        chunk: &Chunk,
        results: &[Embedded<'_>],
    ) -> Result<RecordBatch, ArrowError> {
        let step = self.curves_per_row();
        let objects =
            arrow_array::UInt64Array::from_iter_values(chunk.rows().step_by(step).map(|row| row.object as u64));
        let of_rows = |cells: &ArrayRef| arrow_select::take::take(cells, &objects, None);
        let external = |error| ArrowError::ExternalError(Box::new(error));
        let joined = self.wide_bands.as_ref().map(|bands| bands.join(","));
        let bands = chunk.rows().step_by(step).map(|row| joined.as_deref().or(row.band));
        let status = |row: &[Embedded<'_>]| {
            row.iter().map(|curve| curve.status).find(|status| *status != Status::Ok).unwrap_or(Status::Ok)
        };
        let count = |of: fn(&Embedded<'_>) -> usize| -> ArrayRef {
            let total = |row: &[Embedded<'_>]| row.iter().map(of).sum::<usize>().try_into().unwrap_or(i32::MAX);
            Arc::new(Int32Array::from_iter_values(results.chunks(step).map(total)))
        };
        let mut columns = vec![
            of_rows(&chunk.ids().map_err(external)?)?,
            Arc::new(bands.collect::<StringArray>()),
            Arc::new(StringArray::from_iter_values(results.chunks(step).map(|row| status(row).name()))),
            count(|curve| curve.used),
            count(|curve| curve.dropped),
            self.embeddings(results)?,
        ];
        for band in 0..self.wide_bands.as_ref().map_or(0, Vec::len) {
            columns
                .push(Arc::new(StringArray::from_iter_values(results.chunks(step).map(|row| row[band].status.name()))));
        }
        for cells in chunk.kept().map_err(external)? {
            columns.push(of_rows(&cells)?);
        }
        RecordBatch::try_new(schema.clone(), columns)
    }

    /// The slots of null rows hold NaN, which is what `.npy` shows.
    fn embeddings(&self, results: &[Embedded<'_>]) -> Result<ArrayRef, ArrowError> {
        let (rows, width) = (results.chunks(self.curves_per_row()), self.row_width());
        let is_whole = |row: &[Embedded<'_>]| row.iter().all(|curve| curve.values.is_some());
        let mut values = Vec::with_capacity(rows.len() * width);
        for row in rows.clone() {
            if is_whole(row) {
                row.iter().filter_map(|curve| curve.values).for_each(|curve| values.extend_from_slice(curve));
            } else if !self.is_sequence {
                values.resize(values.len() + width, f32::NAN);
            }
        }
        let nulls = Some(rows.map(is_whole).collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0);
        let values = cast(&Float32Array::from(values), &self.number())?;
        if !self.is_sequence {
            return Ok(Arc::new(FixedSizeListArray::try_new(item(self.number()), width as i32, values, nulls)?));
        }
        let vectors = Arc::new(FixedSizeListArray::try_new(item(self.number()), width as i32, values, None)?);
        let offsets = OffsetBuffer::from_lengths(
            results.iter().map(|curve| curve.values.map_or(0, |values| values.len() / width)),
        );
        Ok(Arc::new(ListArray::try_new(item(self.vector()), offsets, vectors, nulls)?))
    }
}
