//! SNANA's pair of files as one table: the HEAD columns, and the PHOT rows of each object as a list `phot`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, LargeListArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Fields, Schema};

use super::{FitsTable, keyword};
use crate::error::{Fault, Parsed};
use crate::formats::{Batch, Contents, InputTable};
use crate::{Input, ReadOptions};

/// The MJD of the row that ends an object.
const SEPARATOR: f64 = -777.0;
const BATCH_OBJECTS: usize = 64;

pub(super) struct Pair {
    phot: FitsTable,
    /// The HEAD columns of the first and last PHOT row.
    pointers: [usize; 2],
}

/// `None` if `table` is no half of a pair.
pub(super) fn open(input: &Input, table: &FitsTable, options: &ReadOptions) -> Parsed<Option<Pair>> {
    let (Some(first), Some(last)) = (table.column("PTROBS_MIN"), table.column("PTROBS_MAX")) else {
        let is_named_phot = keyword(&table.keywords, "EXTNAME")
            .is_some_and(|name| name.eq_ignore_ascii_case("photometry"))
            || input.file_name().to_ascii_lowercase().contains("phot.");
        if is_named_phot && table.column("FLUXCAL").is_some() && table.column("SNID").is_none() && options.id.is_none()
        {
            return Err(Fault::new(
                "this SNANA PHOT file has no HEAD file; put that beside it, with HEAD for PHOT in the name",
            ));
        }
        return Ok(None);
    };
    let missing = "this SNANA HEAD file has no PHOT file; put that beside it, with PHOT for HEAD in the name";
    let other = input.other_half("head", "phot").ok_or_else(|| Fault::new(missing))?;
    let phot = Contents::open(&other)
        .and_then(|contents| Ok(FitsTable::open_all(&contents.unpacked()?, options)?.swap_remove(0)));
    let phot = phot.map_err(|fault| fault.placed(format!("its companion file {}", other.name())))?;
    if phot.columns.is_empty() {
        return Err(Fault::at(format!("its companion file {}", other.name()), "it has no columns; copy it again"));
    }
    Ok(Some(Pair { phot, pointers: [first, last] }))
}

fn list_of(fields: Fields) -> Arc<Field> {
    Arc::new(Field::new_list_field(DataType::Struct(fields), true))
}

impl Pair {
    pub fn into_table(self, head: FitsTable) -> InputTable {
        let mut fields: Vec<_> = head.columns.iter().map(|column| column.field.clone()).collect();
        let phot = list_of(self.phot.columns.iter().map(|column| column.field.clone()).collect());
        fields.push(Field::new("phot", DataType::LargeList(phot), true));
        let keywords = head.keywords.clone();
        let mut table = InputTable::new("SNANA FITS", Arc::new(Schema::new(fields)), move |selection| {
            // Every FITS column is one leaf.
            let (leaves, count) = (selection.leaves.clone(), head.columns.len());
            let split = leaves.partition_point(|&leaf| leaf < count);
            let in_phot: Vec<_> = leaves[split..].iter().map(|leaf| leaf - count).collect();
            let starts = (0..head.rows).step_by(BATCH_OBJECTS);
            Ok(Box::new(starts.map(move |first| self.read(&head, first, &leaves[..split], &in_phot))))
        });
        table.keywords = keywords;
        table
    }

    fn read(&self, head: &FitsTable, first: usize, in_head: &[usize], in_phot: &[usize]) -> Parsed<Batch> {
        let count = BATCH_OBJECTS.min(head.rows - first);
        let rows = head.row_bytes(first, count)?;
        let mut fields: Vec<_> = in_head.iter().map(|&column| head.columns[column].field.clone()).collect();
        let mut columns = in_head.iter().map(|&column| head.decode(column, &rows)).collect::<Parsed<Vec<_>>>()?;
        if !in_phot.is_empty() {
            let (bytes, lengths) = self.gather(head, first, &rows)?;
            let children = in_phot.iter().map(|&column| self.phot.decode(column, &bytes)).collect::<Parsed<_>>()?;
            let names: Fields = in_phot.iter().map(|&column| self.phot.columns[column].field.clone()).collect();
            let records = Arc::new(StructArray::try_new(names.clone(), children, None)?);
            let list = LargeListArray::try_new(list_of(names), OffsetBuffer::from_lengths(lengths), records, None)?;
            fields.push(Field::new("phot", list.data_type().clone(), true));
            columns.push(Arc::new(list));
        }
        Batch::new(Schema::new(fields), columns, count)
    }

    /// The PHOT rows of some HEAD rows, and how many each has. Pointers go stale when a file is subsetted.
    fn gather(&self, head: &FitsTable, first: usize, rows: &[u8]) -> Parsed<(Vec<u8>, Vec<usize>)> {
        let integers = |column: usize| -> Parsed<Vec<i64>> {
            let values = arrow_cast::cast(&head.decode(column, rows)?, &DataType::Int64)?;
            Ok(values.as_primitive::<Int64Type>().iter().map(|value| value.unwrap_or(-1)).collect())
        };
        let (starts, ends) = (integers(self.pointers[0])?, integers(self.pointers[1])?);
        let counts = head.column("NOBS").map(integers).transpose()?;
        let (mut bytes, mut lengths) = (Vec::new(), Vec::new());
        for (row, (&start, &end)) in starts.iter().zip(&ends).enumerate() {
            let stale = |found: &str| {
                let problem = format!("PTROBS_MIN and PTROBS_MAX give PHOT rows {start} to {end}, {found}");
                Fault::at(format!("row {}", first + row + 1), problem + "; use the HEAD and PHOT files of one run")
            };
            let length = end.saturating_sub(start).saturating_add(1);
            match counts.as_ref().map_or(length, |counts| counts[row]) {
                0 => {
                    lengths.push(0);
                    continue;
                }
                declared if declared != length => return Err(stale(&format!("but NOBS is {declared}"))),
                _ if start < 1 || length < 0 || end > self.phot.rows as i64 => {
                    return Err(stale(&format!("but the PHOT file has {} rows", self.phot.rows)));
                }
                _ => lengths.push(length as usize),
            }
            let own = self.phot.row_bytes(start as usize - 1, length as usize)?;
            if let Some(column) = self.phot.column("MJD") {
                let times = arrow_cast::cast(&self.phot.decode(column, &own)?, &DataType::Float64)?;
                if times.as_primitive::<Float64Type>().values().contains(&SEPARATOR) {
                    return Err(stale("which hold a separator"));
                }
            }
            bytes.extend(own);
        }
        Ok((bytes, lengths))
    }
}
