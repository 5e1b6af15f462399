//! VOTable, in the serialisations `TABLEDATA`, `BINARY` and `BINARY2`, read a row at a time.

mod column;
mod outline;
mod xml;

use column::Column;
use outline::{Head, Outline, Serialisation};
use xml::{Tag, Xml};

use super::text_cells::{self, Cells};
use super::{InputTable, UCD, incomplete};
use crate::ReadOptions;
use crate::error::{Fault, Parsed};
use crate::input::{Blob, Contents};
use crate::names::KnownNames;

const FORMAT: &str = "VOTable";

/// Whether a file starts as XML does, in UTF-8 or UTF-16.
pub(super) fn is_xml(start: &[u8]) -> bool {
    let letters = start.iter().filter(|byte| byte.is_ascii_graphic());
    let first: Vec<u8> = letters.take(16).map(u8::to_ascii_lowercase).collect();
    [&b"<?xml"[..], b"<votable", b"<!doctypevotable", b"<!--"].iter().any(|mark| first.starts_with(mark))
}

fn cut_short() -> Fault {
    Fault::corrupt(FORMAT, "it ends before </VOTABLE>")
}

/// The tables with light-curve columns, or else the first table.
pub(super) fn open(contents: Contents, options: &ReadOptions) -> Parsed<Vec<InputTable>> {
    let (text, limit) = (contents.seekable_text()?, options.limits.line_bytes);
    text.will_read(std::iter::once(0..text.len()));
    let Outline { tables: mut heads, has_overflow, .. } =
        Outline::read(Xml::new(&text, 0, limit), options.limits.columns)?;
    let problem = "the service cut this table at its limit of rows (OVERFLOW); raise MAXREC in the query";
    let warning = has_overflow.then(|| incomplete(problem, options.allow_incomplete)).transpose()?;
    // A table without rows may only lend its columns to others.
    if heads.iter().any(|head| head.serialisation != Serialisation::None && head.reference.is_some()) {
        heads.retain(|head| head.serialisation != Serialisation::None);
    }
    let names: Vec<_> = heads.iter().map(names_and_ucds).collect();
    let picked = KnownNames::new(options).pick_tables(&names);
    let tables = picked.into_iter().map(|at| table(std::mem::take(&mut heads[at]), text.clone(), limit));
    let mut tables = tables.collect::<Parsed<Vec<_>>>()?;
    let first = tables.first_mut().ok_or_else(|| Fault::new("this VOTable holds no table; run the query again"))?;
    first.warnings.extend(warning);
    Ok(tables)
}

fn names_and_ucds(head: &Head) -> Vec<(&str, Option<&str>)> {
    let fields = head.columns.iter().map(|column| &column.field);
    fields.map(|field| (field.name().as_str(), field.metadata().get(UCD).map(String::as_str))).collect()
}

fn table(head: Head, text: Blob, limit: usize) -> Parsed<InputTable> {
    let Head { name, columns, parameters, serialisation, start, .. } = head;
    if serialisation == Serialisation::Elsewhere {
        let problem = "this VOTable keeps its rows in FITS, in Parquet or in another file";
        return Err(Fault::new(format!("{problem}; give that file, or save it as TABLEDATA or BINARY2")));
    }
    let fields = columns.iter().map(|column| column.field.clone()).collect();
    let (mut xml, mut rows) = (None, 0);
    let mut table = text_cells::table(FORMAT, fields, move |out| {
        let xml = xml.get_or_insert_with(|| Xml::new(&text, start, limit));
        rows += 1;
        let has_row = match serialisation {
            Serialisation::None | Serialisation::Elsewhere => Ok(false),
            Serialisation::TableData => read_text_row(xml, &columns, out),
            Serialisation::Binary => read_binary_row(xml, &columns, 0, out),
            Serialisation::Binary2 => read_binary_row(xml, &columns, columns.len().div_ceil(8), out),
        };
        has_row.map_err(|fault| fault.placed(format!("row {rows}")))
    });
    (table.name, table.constants) = (name, parameters);
    Ok(table)
}

/// A row starts with `flag_bytes` that mark its nulls. False at the end of the table.
fn read_binary_row(xml: &mut Xml, columns: &[Column], flag_bytes: usize, out: &mut Cells) -> Parsed<bool> {
    if !xml.has_bytes(1)? {
        return Ok(false);
    }
    if columns.iter().all(Column::is_empty) {
        return Err(Fault::corrupt(FORMAT, "it has rows but no fields"));
    }
    let flags = xml.take(flag_bytes)?.to_vec();
    for (index, column) in columns.iter().enumerate() {
        let is_null = flags.get(index / 8).is_some_and(|byte| byte & 0x80 >> (index % 8) != 0);
        column.read_binary(index, is_null, xml, out)?;
    }
    Ok(true)
}

fn read_text_row(xml: &mut Xml, columns: &[Column], out: &mut Cells) -> Parsed<bool> {
    let mut count = 0;
    loop {
        match xml.next()? {
            Tag::Close("TD") => {
                if let Some(column) = columns.get(count).filter(|_| out.wants(count)) {
                    column.push_text(count, &xml.text(), out)?;
                }
                count += 1;
            }
            Tag::Close("TR") if count == columns.len() => return Ok(true),
            Tag::Close("TR") => {
                let fields = columns.len();
                return Err(Fault::new(format!("it has {count} cells where the table has {fields}; correct it")));
            }
            Tag::Close("TABLEDATA") if count == 0 => return Ok(false),
            Tag::Open("TR" | "TD", _) => {}
            Tag::End => return Err(cut_short()),
            _ => return Err(Fault::corrupt(FORMAT, "a row holds something other than cells")),
        }
    }
}
