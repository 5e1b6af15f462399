//! VOTable, in the serialisations `TABLEDATA`, `BINARY` and `BINARY2`, read a row at a time.

mod column;
mod xml;

use std::collections::HashMap;

use column::Column;
use xml::{Attributes, Tag, Xml};

use super::text_cells::{self, Cells};
use super::{Contents, InputTable, TimeFormat};
use crate::ReadOptions;
use crate::error::{Fault, Parsed, quoted};
use crate::names::KnownNames;
use crate::units::{JD_OF_MJD_ZERO, origin_in};

const FORMAT: &str = "VOTable";

/// By a file's first bytes, in UTF-8 or UTF-16.
pub(super) fn is_xml(start: &[u8]) -> bool {
    let letters = start.iter().filter(|byte| byte.is_ascii_graphic());
    let first: Vec<u8> = letters.take(16).map(u8::to_ascii_lowercase).collect();
    [&b"<?xml"[..], b"<votable", b"<!doctypevotable"].iter().any(|mark| first.starts_with(mark))
}

#[derive(Clone, Copy, PartialEq)]
enum Serialisation {
    /// The table has no rows, or no more.
    None,
    TableData,
    Binary,
    Binary2,
}

/// A `TABLE`, up to its rows.
struct Head {
    columns: Vec<Column>,
    parameters: Vec<(String, String)>,
    serialisation: Serialisation,
}

struct Document {
    xml: Xml,
    known: KnownNames,
    most_columns: usize,
    /// The `timeorigin` of each `TIMESYS` as MJD, by its `ID`.
    time_systems: HashMap<String, Option<f64>>,
    /// Whether the service said that it left rows out.
    has_overflow: bool,
}

fn cut_short() -> Fault {
    Fault::corrupt(FORMAT, "it ends before </VOTABLE>")
}

impl Document {
    fn new(contents: &Contents, options: &ReadOptions) -> Parsed<Self> {
        let mut xml = Xml::new(contents, options.limits.line_bytes);
        match xml.next()? {
            Tag::Open("VOTABLE", _) => {}
            Tag::Open("html", _) => {
                return Err(Fault::new("it is an HTML page, perhaps of an error or a login; download the data again"));
            }
            _ => return Err(Fault::new("it is XML, but no VOTable; save the table as VOTable, CSV, FITS or Parquet")),
        }
        let (known, most_columns) = (KnownNames::new(options), options.limits.columns);
        Ok(Self { xml, known, most_columns, time_systems: HashMap::new(), has_overflow: false })
    }

    /// `None` at the end of the document.
    fn next_table(&mut self) -> Parsed<Option<Head>> {
        loop {
            match self.xml.next()? {
                Tag::Open("TABLE", _) => return self.head().map(Some),
                Tag::Open("TIMESYS", attributes) => self.note_time_system(&attributes),
                Tag::Open("INFO", attributes) => self.note_status(&attributes)?,
                Tag::Close("VOTABLE") => return Ok(None),
                Tag::End => return Err(cut_short()),
                _ => {}
            }
        }
    }

    fn note_time_system(&mut self, attributes: &Attributes) {
        let origin = attributes.get("timeorigin").and_then(|origin| match origin {
            "MJD-origin" => Some(0.0),
            "JD-origin" => Some(-JD_OF_MJD_ZERO),
            date => date.parse::<f64>().ok().map(|date| date - JD_OF_MJD_ZERO),
        });
        self.time_systems.insert(attributes.get("ID").unwrap_or_default().to_owned(), origin);
    }

    fn note_status(&mut self, attributes: &Attributes) -> Parsed<()> {
        if attributes.get("name") != Some("QUERY_STATUS") {
            return Ok(());
        }
        self.has_overflow |= attributes.get("value") == Some("OVERFLOW");
        if attributes.get("value") != Some("ERROR") {
            return Ok(());
        }
        self.xml.next()?;
        Err(Fault::new(format!("it holds the service's error {}; run the query again", quoted(&self.xml.text()))))
    }

    fn head(&mut self) -> Parsed<Head> {
        let mut head = Head { columns: Vec::new(), parameters: Vec::new(), serialisation: Serialisation::None };
        loop {
            match self.xml.next()? {
                Tag::Open("FIELD", _) if head.columns.len() == self.most_columns => {
                    let found = format!("at least {}", self.most_columns + 1);
                    return Err(Fault::over_limit(found, "columns", self.most_columns, "‹max_columns›"));
                }
                Tag::Open("FIELD", attributes) => head.columns.push(self.column(&attributes)?),
                Tag::Open("PARAM", attributes) => {
                    let pair = attributes.get("name").zip(attributes.get("value"));
                    head.parameters.extend(pair.map(|(name, value)| (name.to_owned(), value.to_owned())));
                }
                Tag::Open("TIMESYS", attributes) => self.note_time_system(&attributes),
                Tag::Open("TABLEDATA", _) => return Ok(Head { serialisation: Serialisation::TableData, ..head }),
                Tag::Open("BINARY", _) => head.serialisation = Serialisation::Binary,
                Tag::Open("BINARY2", _) => head.serialisation = Serialisation::Binary2,
                Tag::Open("STREAM", attributes) => {
                    if head.serialisation == Serialisation::None || attributes.get("href").is_some() {
                        let problem = "this VOTable keeps its rows in FITS, in Parquet or in another file";
                        return Err(Fault::new(format!(
                            "{problem}; give that file, or save it as TABLEDATA or BINARY2"
                        )));
                    }
                    return Ok(head);
                }
                Tag::Close("TABLE") => return Ok(Head { serialisation: Serialisation::None, ..head }),
                Tag::End => return Err(cut_short()),
                _ => {}
            }
        }
    }

    /// Reads to the end of a `FIELD`.
    fn column(&mut self, attributes: &Attributes) -> Parsed<Column> {
        let mut column = Column::new(attributes)?;
        let mut described = None;
        loop {
            match self.xml.next()? {
                Tag::Open("VALUES", values) => column.null = values.get("null").map(str::to_owned),
                Tag::Close("DESCRIPTION") => described = origin_in(&self.xml.text()),
                Tag::Close("FIELD") => break,
                Tag::End => return Err(cut_short()),
                _ => {}
            }
        }
        let system = attributes.get("ref").and_then(|name| self.time_systems.get(name));
        // A time system without an origin is for epochs in years.
        let format = match (system, attributes.get("unit")) {
            (Some(Some(origin)), _) => Some(TimeFormat::Origin(*origin)),
            (Some(None), Some("yr" | "a")) => Some(TimeFormat::Astropy("jyear".to_owned())),
            (Some(None), Some("Ba")) => Some(TimeFormat::Astropy("byear".to_owned())),
            _ => described.map(TimeFormat::Origin),
        };
        if let Some(format) = format {
            format.mark(&mut column.field);
        }
        Ok(column)
    }

    /// The next table with light-curve columns.
    fn next_curves(&mut self) -> Parsed<Option<Head>> {
        while let Some(head) = self.next_table()? {
            if head.columns.iter().filter(|column| self.known.contains(column.field.name())).count() >= 2 {
                return Ok(Some(head));
            }
            self.skip_rows(&head)?;
        }
        Ok(None)
    }

    /// A stream may be longer than any other text, so it is not left to the XML parser.
    fn skip_rows(&mut self, head: &Head) -> Parsed<()> {
        let is_binary = matches!(head.serialisation, Serialisation::Binary | Serialisation::Binary2);
        if is_binary { self.xml.skip_bytes() } else { Ok(()) }
    }

    /// False at the end of the table.
    fn read_row(&mut self, head: &Head, out: &mut Cells) -> Parsed<bool> {
        let flag_bytes = match head.serialisation {
            Serialisation::None => return Ok(false),
            Serialisation::TableData => return self.read_text_row(&head.columns, out),
            Serialisation::Binary => 0,
            Serialisation::Binary2 => head.columns.len().div_ceil(8),
        };
        if !self.xml.has_bytes(1)? {
            return Ok(false);
        }
        if head.columns.iter().all(Column::is_empty) {
            return Err(Fault::corrupt(FORMAT, "it has rows but no fields"));
        }
        let flags = self.xml.take(flag_bytes)?.to_vec();
        for (index, column) in head.columns.iter().enumerate() {
            let is_null = flags.get(index / 8).is_some_and(|byte| byte & 0x80 >> (index % 8) != 0);
            column.read_binary(index, is_null, &mut self.xml, out)?;
        }
        Ok(true)
    }

    fn read_text_row(&mut self, columns: &[Column], out: &mut Cells) -> Parsed<bool> {
        let mut count = 0;
        loop {
            match self.xml.next()? {
                Tag::Close("TD") => {
                    if let Some(column) = columns.get(count).filter(|_| out.wants(count)) {
                        column.push_text(count, &self.xml.text(), out)?;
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

    /// Reads what follows the table, and says what the user should know of it.
    fn finish(&mut self) -> Parsed<Option<(&'static str, String)>> {
        let mut tables = 1;
        while let Some(head) = self.next_curves()? {
            self.skip_rows(&head)?;
            tables += 1;
        }
        Ok(if self.has_overflow {
            Some(("overflow", "the service cut this table at its limit of rows; raise MAXREC in the query".to_owned()))
        } else {
            (tables > 1).then(|| ("extensions", format!("only the first of {tables} light-curve tables is read")))
        })
    }
}

/// The first table with light-curve columns, or else the first table.
pub(super) fn open(contents: &Contents, options: &ReadOptions) -> Parsed<InputTable> {
    let mut document = Document::new(contents, options)?;
    let mut head = document.next_curves()?;
    if head.is_none() {
        document = Document::new(contents, options)?;
        head = document.next_table()?;
    }
    let mut head = head.ok_or_else(|| Fault::new("this VOTable holds no table; run the query again"))?;
    let fields = head.columns.iter().map(|column| column.field.clone()).collect();
    let (parameters, mut rows) = (std::mem::take(&mut head.parameters), 0);
    let mut table = text_cells::table(FORMAT, fields, move |out| {
        rows += 1;
        let has_row = document.read_row(&head, out).map_err(|fault| fault.placed(format!("row {rows}")))?;
        if !has_row {
            out.warning = document.finish()?;
        }
        Ok(has_row)
    });
    table.constants = parameters;
    Ok(table)
}
