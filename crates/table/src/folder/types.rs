//! One type for each column of a folder.
//!
//! Text files declare no types, so each part's types are inferred from its own values. Shards could agree beforehand
//! only by reading every input. Instead, parts whose types turn out too narrow are rewritten at the end.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema};
use parquet::file::statistics::Statistics;

use crate::Error;
use crate::columns::{EMBEDDING, ID};
use crate::read::{StoredFile, conform};
use crate::write::{ListType, ParquetFile};

/// Float64 holds every integer up to this.
const LARGEST_EXACT: u64 = 1 << 53;

/// What the parts hold in one column.
struct Column {
    /// As in the first part that has the column.
    field: Field,
    /// The types of the parts that hold a value in it.
    types: Vec<DataType>,
    has_negative: bool,
    has_large: bool,
}

impl Column {
    fn add(&mut self, data_type: &DataType, statistics: Option<&Statistics>, rows: u64) {
        if statistics.and_then(Statistics::null_count_opt) == Some(rows) && !data_type.is_nested() {
            return;
        }
        if !self.types.contains(data_type) {
            self.types.push(data_type.clone());
        }
        if data_type.is_integer() {
            let ends = match statistics {
                Some(Statistics::Int32(range)) => {
                    [range.min_opt(), range.max_opt()].map(|end| end.map(|&end| end.into()))
                }
                Some(Statistics::Int64(range)) => [range.min_opt().copied(), range.max_opt().copied()],
                _ => [None; 2],
            };
            for end in ends.map(|end| end.unwrap_or(i64::MIN)) {
                // Unsigned integers are stored with the same bits as signed ones.
                self.has_negative |= end < 0 && data_type.is_signed_integer();
                self.has_large |= end.unsigned_abs() > LARGEST_EXACT || end < 0 && *data_type == DataType::UInt64;
            }
        }
    }

    /// The type that holds every value exactly.
    fn common_type(&self) -> DataType {
        let all = |test: fn(&DataType) -> bool| self.types.iter().all(test);
        match &self.types[..] {
            [] => self.field.data_type().clone(),
            [only] => only.clone(),
            types @ [first, ..] if first.is_nested() => {
                types.iter().find(|kind| matches!(kind, DataType::List(_))).unwrap_or(first).clone()
            }
            types if all(DataType::is_integer) && !types.contains(&DataType::UInt64) => DataType::Int64,
            _ if all(DataType::is_integer) && !self.has_negative => DataType::UInt64,
            _ if all(|kind| kind.is_integer() || kind.is_floating()) && !self.has_large && self.field.name() != ID => {
                DataType::Float64
            }
            _ => DataType::Utf8,
        }
    }
}

/// The columns of some parts.
#[derive(Default)]
pub(crate) struct ColumnTypes {
    columns: Vec<Column>,
    /// Each schema that a part has, once.
    schemas: Vec<Fields>,
}

impl ColumnTypes {
    /// Returns the part's columns, shared with the parts that have the same.
    pub fn add(&mut self, part: &StoredFile) -> Fields {
        let (fields, mut next) = (part.declared_schema().fields(), 0);
        for field in fields {
            let index = self.columns.iter().position(|column| column.field.name() == field.name());
            let index = index.unwrap_or_else(|| {
                // A column that earlier parts lack goes after the same column as in this part.
                let field = field.as_ref().clone();
                self.columns.insert(next, Column { field, types: Vec::new(), has_negative: false, has_large: false });
                next
            });
            next = index + 1;
            for group in part.row_groups() {
                let chunk = group.columns().iter().find(|chunk| chunk.column_path().parts()[0] == *field.name());
                let statistics = chunk.and_then(|chunk| chunk.statistics());
                self.columns[index].add(field.data_type(), statistics, group.num_rows() as u64);
            }
        }
        self.schemas.iter().find(|known| *known == fields).cloned().unwrap_or_else(|| {
            self.schemas.push(fields.clone());
            fields.clone()
        })
    }

    /// The columns of the folder as one table.
    pub fn fields(&self) -> Fields {
        self.columns.iter().map(|column| column.field.clone().with_data_type(column.common_type())).collect()
    }

    /// The columns that are not the same in all parts.
    pub fn mixed(&self) -> Vec<String> {
        let is_mixed = |field: &Field| {
            self.schemas.iter().any(|schema| schema.find(field.name()).is_none_or(|(_, own)| **own != *field))
        };
        self.fields().iter().filter(|field| is_mixed(field)).map(|field| field.name().clone()).collect()
    }
}

/// Rewrites a part with these columns. Two shards that do so at the same time write the same bytes.
pub(super) fn widen(part: &StoredFile, fields: &Fields) -> Result<(), Error> {
    // Verify first, or damaged numbers would get a new, valid checksum.
    part.verify()?;
    // The embeddings keep their fixed size in memory, which the fast encoder needs.
    let own_embedding = part.schema().fields().find(EMBEDDING).map(|(_, field)| field);
    let in_memory = fields.iter().map(|field| own_embedding.filter(|_| field.name() == EMBEDDING).unwrap_or(field));
    let schema = Arc::new(Schema::new(Fields::from_iter(in_memory.cloned())));
    let mut file = ParquetFile::create(&part.path, schema.clone())?;
    for batch in part.batches() {
        let batch = batch?;
        file.write(&conform(|name| batch.column_by_name(name), batch.num_rows(), schema.clone())?)?;
    }
    Ok(file.close(part.schema().metadata.clone(), ListType::of(fields))?.commit()?)
}
