//! The first pass over a VOTable: its tables, their columns, and where their rows start.

use std::collections::HashMap;

use super::column::Column;
use super::xml::{Attributes, Tag, Xml};
use super::{FORMAT, cut_short};
use crate::error::{Fault, Parsed, quoted};
use crate::formats::{HTML, TimeFormat, UNIT};
use crate::units::{JD_OF_MJD_ZERO, origin_in};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Serialisation {
    /// The table has no rows.
    #[default]
    None,
    TableData,
    Binary,
    Binary2,
    /// In FITS, in Parquet or in another file.
    Elsewhere,
}

/// A `TABLE` without its rows.
#[derive(Default)]
pub(super) struct Head {
    pub name: Option<String>,
    id: Option<String>,
    pub columns: Vec<Column>,
    pub parameters: Vec<(String, String)>,
    pub serialisation: Serialisation,
    /// The offset of the first row.
    pub start: u64,
    /// The `ID` of the table whose columns it has.
    pub reference: Option<String>,
}

#[derive(Default)]
pub(super) struct Outline {
    pub tables: Vec<Head>,
    /// Whether the service said that it left rows out.
    pub has_overflow: bool,
    /// The `timeorigin` of each `TIMESYS` as MJD, by its `ID`.
    time_systems: HashMap<String, Option<f64>>,
    /// The tables and columns so far, and their limit.
    columns: usize,
    most_columns: usize,
}

impl Outline {
    pub fn read(mut xml: Xml, most_columns: usize) -> Parsed<Self> {
        match xml.next()? {
            Tag::Open("VOTABLE", _) => {}
            Tag::Open("html", _) => return Err(Fault::new(HTML)),
            _ => return Err(Fault::new("it is XML, but no VOTable; save the table as VOTable, CSV, FITS or Parquet")),
        }
        let (mut outline, mut head) = (Self { most_columns, ..Self::default() }, Head::default());
        loop {
            match xml.next()? {
                Tag::Open("TABLE", attributes) => {
                    let [name, id, reference] = ["name", "ID", "ref"].map(|key| attributes.get(key).map(str::to_owned));
                    head = Head { name: name.or(id.clone()), id, reference, ..Head::default() };
                }
                Tag::Close("TABLE") => {
                    outline.count_columns(usize::from(head.columns.is_empty()))?;
                    outline.tables.push(std::mem::take(&mut head));
                }
                Tag::Open("FIELD", attributes) => {
                    outline.count_columns(1)?;
                    head.columns.push(column(&mut xml, &attributes)?);
                }
                Tag::Open("PARAM", attributes) => head.parameters.extend(parameter(&attributes)),
                Tag::Open("TABLEDATA", _) => head.start = xml.position(),
                Tag::Open("TR", _) => head.serialisation = Serialisation::TableData,
                Tag::Open("BINARY", _) => head.serialisation = Serialisation::Binary,
                Tag::Open("BINARY2", _) => head.serialisation = Serialisation::Binary2,
                Tag::Open("STREAM", attributes) => {
                    if head.serialisation == Serialisation::None || attributes.get("href").is_some() {
                        head.serialisation = Serialisation::Elsewhere;
                    }
                    head.start = xml.position();
                    xml.skip_bytes()?;
                }
                Tag::Open("TIMESYS", attributes) => outline.note_time_system(&attributes),
                Tag::Open("INFO", attributes) if attributes.get("name") == Some("QUERY_STATUS") => {
                    outline.has_overflow |= attributes.get("value") == Some("OVERFLOW");
                    if attributes.get("value") == Some("ERROR") {
                        xml.next()?;
                        let error = quoted(&xml.text());
                        return Err(Fault::new(format!("it holds the service's error {error}; run the query again")));
                    }
                }
                Tag::Close("VOTABLE") => return outline.follow_references().map(|()| outline),
                Tag::End => return Err(cut_short()),
                _ => {}
            }
        }
    }

    fn count_columns(&mut self, more: usize) -> Parsed<()> {
        self.columns += more;
        if self.columns > self.most_columns {
            let found = format!("at least {}", self.columns);
            return Err(Fault::over_limit(found, "columns", self.most_columns, "‹max_columns›"));
        }
        Ok(())
    }

    fn note_time_system(&mut self, attributes: &Attributes) {
        let origin = attributes.get("timeorigin").and_then(|origin| match origin {
            "MJD-origin" => Some(0.0),
            "JD-origin" => Some(-JD_OF_MJD_ZERO),
            date => date.parse::<f64>().ok().map(|date| date - JD_OF_MJD_ZERO),
        });
        self.time_systems.insert(attributes.get("ID").unwrap_or_default().to_owned(), origin);
    }

    /// A table or a time system may be defined before or after what refers to it.
    fn follow_references(&mut self) -> Parsed<()> {
        for column in self.tables.iter_mut().flat_map(|table| &mut table.columns) {
            let Some(origin) = column.reference.as_ref().and_then(|id| self.time_systems.get(id)) else { continue };
            // A time system without an origin is for epochs in years.
            let format = match (origin, column.field.metadata().get(UNIT).map(String::as_str)) {
                (Some(origin), _) => TimeFormat::Origin(*origin),
                (None, Some("yr" | "a")) => TimeFormat::Astropy("jyear".to_owned()),
                (None, Some("Ba")) => TimeFormat::Astropy("byear".to_owned()),
                (None, _) => continue,
            };
            format.mark(&mut column.field);
        }
        let by_id: HashMap<_, _> =
            (0..).zip(&self.tables).filter_map(|(at, table)| Some((table.id.clone()?, at))).collect();
        for at in 0..self.tables.len() {
            let Some(id) = self.tables[at].reference.as_ref().filter(|_| self.tables[at].columns.is_empty()) else {
                continue;
            };
            let unknown = || Fault::corrupt(FORMAT, format!("a table refers to {}, which it lacks", quoted(id)));
            let other: usize = *by_id.get(id).ok_or_else(unknown)?;
            self.count_columns(self.tables[other].columns.len())?;
            self.tables[at].columns = self.tables[other].columns.clone();
        }
        Ok(())
    }
}

/// A `PARAM` as a name, with any unit in brackets, and a value.
fn parameter(attributes: &Attributes) -> Option<(String, String)> {
    let unit = attributes.get("unit").filter(|unit| !unit.is_empty()).map(|unit| format!(" [{unit}]"));
    Some((attributes.get("name")?.to_owned() + &unit.unwrap_or_default(), attributes.get("value")?.to_owned()))
}

/// Reads to the end of a `FIELD`.
fn column(xml: &mut Xml, attributes: &Attributes) -> Parsed<Column> {
    let mut column = Column::new(attributes)?;
    loop {
        match xml.next()? {
            Tag::Open("VALUES", values) => column.null = values.get("null").map(str::to_owned),
            Tag::Close("DESCRIPTION") if let Some(origin) = origin_in(&xml.text()) => {
                TimeFormat::Origin(origin).mark(&mut column.field);
            }
            Tag::Close("FIELD") => return Ok(column),
            Tag::End => return Err(cut_short()),
            _ => {}
        }
    }
}
