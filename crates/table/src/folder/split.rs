//! Finds a curve whose observations were split over two inputs, so that two parts each have a row for a piece of it.

use std::fmt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, RecordBatch, new_null_array};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Fields};
use rayon::prelude::*;
use serde::Serialize;

use crate::Error;
use crate::columns::{BAND, DROPPED, ID, USED, cast};
use crate::read::StoredFile;
use crate::repeats::RepeatFinder;

/// An id and band that two parts of a folder both have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SplitCurve {
    pub id: String,
    pub band: Option<String>,
    pub parts: [String; 2],
}

impl fmt::Display for SplitCurve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let band = self.band.as_ref().map(|band| format!(" in band `{}`", band.escape_debug())).unwrap_or_default();
        let [first, second] = self.parts.each_ref().map(|part| part.escape_debug());
        write!(f, "object `{}`{band} is in both {first} and {second}", self.id.escape_debug())
    }
}

/// Returns the first split curve. `fields` are the columns of the folder as one table.
pub(super) fn find(folder: &Path, parts: &[&str], fields: &Fields) -> Result<Option<SplitCurve>, Error> {
    if parts.len() < 2 {
        return Ok(None);
    }
    let has_integer_ids = fields.find(ID).is_some_and(|(_, id)| id.data_type().is_signed_integer());
    let finder = Mutex::new(RepeatFinder::default());
    parts.par_iter().try_for_each(|part| {
        StoredFile::open(&folder.join(part))?.batches_of(COLUMNS.into()).try_for_each(|batch| {
            let mut hashes = Vec::new();
            for_each_key(&batch?, has_integer_ids, |key, _| hashes.push(RepeatFinder::hash(key)))?;
            let mut finder = finder.lock().unwrap_or_else(PoisonError::into_inner);
            hashes.into_iter().try_for_each(|hash| finder.add(hash))
        })
    })?;
    let Some(mut suspects) = finder.into_inner().unwrap_or_else(PoisonError::into_inner).finish()? else {
        return Ok(None);
    };
    for (index, part) in parts.iter().enumerate() {
        for batch in StoredFile::open(&folder.join(part))?.batches_of(COLUMNS.into()) {
            let (batch, mut found) = (batch?, None);
            for_each_key(&batch, has_integer_ids, |key, row| {
                found = found.or_else(|| Some((suspects.earlier_place(key, index).filter(|&at| at != index)?, row)));
            })?;
            if let Some((earlier, row)) = found {
                let text = |column: &str| array_value_to_string(&batch[column], row);
                let has_band = batch.column_by_name(BAND).is_some_and(|bands| bands.is_valid(row));
                let band = has_band.then(|| text(BAND)).transpose()?;
                return Ok(Some(SplitCurve { id: text(ID)?, band, parts: [parts[earlier], part].map(str::to_owned) }));
            }
        }
    }
    Ok(None)
}

const COLUMNS: [&str; 4] = [ID, BAND, USED, DROPPED];

/// Visits the id and band of each row, as one string of bytes, with the row's index.
fn for_each_key(batch: &RecordBatch, has_integer_ids: bool, mut visit: impl FnMut(&[u8], usize)) -> Result<(), Error> {
    // A table of classes has no bands, and one that was made from a table of your own has no counts.
    let column = |name, kind| match batch.column_by_name(name) {
        Some(cells) => cast(cells, &kind),
        None => Ok(new_null_array(&kind, batch.num_rows())),
    };
    let ids = column(ID, if has_integer_ids { DataType::Int64 } else { DataType::Utf8 })?;
    let (bands, used, dropped) =
        (column(BAND, DataType::Utf8)?, column(USED, DataType::Int32)?, column(DROPPED, DataType::Int32)?);
    let (integers, texts, bands) =
        (ids.as_primitive_opt::<Int64Type>(), ids.as_string_opt::<i32>(), bands.as_string::<i32>());
    let (used, dropped) = (used.as_primitive::<Int32Type>(), dropped.as_primitive::<Int32Type>());
    let mut key = Vec::new();
    // Every object gets a row for each listed band. A row with no observation is not a piece of any curve.
    for row in (0..batch.num_rows()).filter(|&row| used.is_null(row) || used.value(row) > 0 || dropped.value(row) > 0) {
        key.clear();
        integers.inspect(|ids| key.extend(ids.value(row).to_le_bytes()));
        texts.inspect(|ids| key.extend(ids.value(row).as_bytes()));
        // This byte never occurs in UTF-8.
        key.push(0xff);
        key.extend(bands.value(row).as_bytes());
        visit(&key, row);
    }
    Ok(())
}
