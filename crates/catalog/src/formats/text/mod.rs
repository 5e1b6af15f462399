//! CSV, ECSV and whitespace tables. Every column is declared as text: only the mapping knows which are numbers.

mod blocks;
mod cells;
mod columns;
mod decimal;
mod ecsv;
mod header;
pub(super) mod lines;
mod rows;
mod structure;
mod unnamed;

use std::sync::Arc;

use arrow_schema::Schema;
use blocks::{BLOCK_BYTES, Blocks};
use columns::{Use, Wanted};
pub(super) use ecsv::Declarations;
use lines::{Lines, WHITESPACE};
use rows::RowFormat;

use super::{Contents, InputTable, RowRange, UNTYPED, text_cells};
use crate::ReadOptions;
use crate::error::Parsed;
use crate::names::KnownNames;

pub(super) fn open(contents: Contents, options: &ReadOptions) -> Parsed<InputTable> {
    let limits = options.limits;
    let header =
        header::find(&mut Lines::new(&contents, limits.line_bytes), &KnownNames::new(options), limits.columns)?;
    let field = |(index, name): (usize, &String)| {
        let mut field = text_cells::field(name, header.units.get(index).map(String::as_str), header.is_array[index]);
        if header.declared.get(name, "datatype") == Some("string") {
            field.metadata_mut().remove(UNTYPED);
        }
        header.declared.describe(field)
    };
    let schema = Arc::new(Schema::new(header.names.iter().enumerate().map(field).collect::<Vec<_>>()));
    let format = match header.delimiter {
        _ if header.is_ecsv => "ECSV",
        WHITESPACE => "text",
        _ => "CSV",
    };
    let warning = header.declared.warning.clone();
    let allows_decimal_comma = header.delimiter != b',';
    let mut table = InputTable::in_ranges(format, schema.clone(), move |selection| {
        let lines = Lines::new(&contents, limits.line_bytes);
        let mut blocks = Blocks::new(lines, &header, limits.line_bytes, contents.buffer_bytes(BLOCK_BYTES))?;
        let wanted = |&index: &usize| {
            let used_as = match index {
                _ if header.is_array[index] => Use::Arrays,
                _ if selection.numbers.contains(&index) => Use::Numbers,
                _ if selection.labels.contains(&index) || selection.id == Some(index) => Use::Labels,
                _ => Use::Text,
            };
            Wanted { index, field: schema.fields()[index].clone(), used_as }
        };
        let format = Arc::new(RowFormat {
            wanted: selection.roots.iter().map(wanted).collect(),
            skips_repeats: selection.skips_repeats && selection.roots.iter().copied().eq(0..selection.roots.len()),
            starts_with_id: selection.starts_with_id,
            first_value: selection.first_value,
            line_limit: limits.line_bytes,
            header,
        });
        let row_range = move |block| {
            let format = format.clone();
            RowRange { rows_before: 0, batches: Box::new(std::iter::once_with(move || rows::parse(&format, block))) }
        };
        Ok(Box::new(std::iter::from_fn(move || blocks.next().map(|block| block.map(&row_range)).transpose())))
    });
    table.allows_decimal_comma = allows_decimal_comma;
    table.warnings.extend(warning);
    Ok(table)
}
