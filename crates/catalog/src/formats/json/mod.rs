//! JSON and JSON Lines, as brokers give them. A first pass finds the columns, as any record may lack some.

mod records;
mod shape;
mod tape;

use std::io::Read;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Schema};
use records::Records;
use shape::Shape;
use tape::Tape;

use super::{BATCH_BYTES, BATCH_VALUES, Batch, InputTable};
use crate::error::{Fault, Parsed};
use crate::input::Contents;
use crate::names::KnownNames;
use crate::{Input, Limits, ReadOptions};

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

pub(super) fn open(contents: Contents, limits: Limits) -> Parsed<InputTable> {
    let (mut records, mut shape) = (Records::new(&contents, limits.line_bytes), Shape::empty_object());
    let (mut tape, mut rows, mut keys) = (Tape::default(), 0, 0);
    while records.read(&mut tape)?.is_some() {
        tape.values().for_each(|record| shape.add(record, &mut keys));
        tape.clear();
        rows += 1;
        if keys > limits.columns {
            return Err(Fault::over_limit(format!("at least {keys}"), "columns", limits.columns, "‹max_columns›"));
        }
    }
    let DataType::Struct(fields) = shape.data_type() else { unreachable!("the shape of a record is an object") };
    let mut table = InputTable::new(FORMAT, Arc::new(Schema::new(fields)), move |selection| {
        let (mut records, wanted) = (Records::new(&contents, limits.line_bytes), selection.leaves.clone());
        let mut next_batch = move || {
            let (mut lines, mut bytes) = (Vec::new(), 0);
            tape.clear();
            while lines.len() < BATCH_VALUES
                && bytes < BATCH_BYTES
                && let Some(record) = records.read(&mut tape)?
            {
                bytes += record.bytes;
                lines.push(record.line);
            }
            if lines.is_empty() {
                return Ok(None);
            }
            let values: Vec<_> = tape.values().map(Some).collect();
            let (fields, columns, _) = shape.array("", &values, &wanted, &mut 0)?.as_struct().clone().into_parts();
            Ok(Some(Batch { lines: Some(lines), ..Batch::new(Schema::new(fields), columns, values.len())? }))
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    });
    (table.rows, table.is_one_document) = (Some(rows), rows == 1);
    Ok(table)
}
