//! The few keys of astropy's YAML header that matter here. ECSV has it in comments, and Parquet in its metadata.

use std::collections::HashMap;

use arrow_schema::Field;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::ScanError;

use crate::formats::{ColumnGuess, TimeFormat, UNIT};

/// Keys that matter lie no deeper.
const DEEPEST: usize = 8;

type Keys = HashMap<String, String>;

#[derive(Default)]
pub(crate) struct Declarations {
    pub(super) delimiter: Option<u8>,
    /// By column name: `unit`, `datatype` and `subtype`.
    columns: HashMap<String, Keys>,
    /// By column name.
    time_formats: HashMap<String, TimeFormat>,
    /// For a table without a header, what its columns seem to hold.
    pub(super) guesses: HashMap<String, ColumnGuess>,
    /// Set if the header could be read only in part.
    pub warning: Option<(&'static str, String)>,
}

/// Where the parser is in a sequence or a mapping.
enum Place {
    Item(usize),
    BeforeKey,
    Value(String),
}

/// Calls `visit` with each scalar and the keys and indices above it. Aliases are not followed, so nothing can expand.
fn walk(yaml: &str, mut visit: impl FnMut(&[&str], Option<usize>, String)) -> Result<(), ScanError> {
    let (mut parser, mut places) = (Parser::new_from_str(yaml), Vec::new());
    loop {
        let mut key = String::new();
        match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(..) => {
                places.push(Place::Item(0));
                continue;
            }
            Event::MappingStart(..) => {
                places.push(Place::BeforeKey);
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => drop(places.pop()),
            Event::Scalar(text, ..) if matches!(places.last(), Some(Place::BeforeKey)) => key = text,
            Event::Scalar(text, ..) if places.len() <= DEEPEST => {
                let (mut keys, mut index) = (Vec::new(), None);
                for place in &places {
                    match place {
                        Place::Item(at) => index = index.or(Some(*at)),
                        Place::Value(key) => keys.push(key.as_str()),
                        Place::BeforeKey => keys.push(""),
                    }
                }
                visit(&keys, index, text);
            }
            Event::Scalar(..) | Event::Alias(_) => {}
            _ => continue,
        }
        // A node has ended.
        if let Some(place) = places.last_mut() {
            *place = match place {
                Place::Item(at) => Place::Item(*at + 1),
                Place::BeforeKey => Place::Value(key),
                Place::Value(_) => Place::BeforeKey,
            };
        }
    }
}

impl Declarations {
    pub fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut declared = Self::default();
        let (mut columns, mut objects) = (HashMap::<_, Keys>::new(), HashMap::<_, Keys>::new());
        let outcome = walk(&lines.collect::<Vec<_>>().join("\n"), |keys, index, value| match keys {
            ["delimiter"] => declared.delimiter = value.bytes().next().filter(|byte| b" ,;|\t".contains(byte)),
            ["datatype", key] => drop(columns.entry(index).or_default().insert((*key).to_owned(), value)),
            ["meta", "__serialized_columns__", name, rest @ ..] => {
                objects.entry((*name).to_owned()).or_default().insert(rest.join("."), value);
            }
            _ => {}
        });
        if let Err(error) = outcome {
            let text = format!(
                "its YAML header is damaged ({}), so units and formats of time may be missed; write it again",
                error.info()
            );
            declared.warning = Some(("header", text));
        }
        declared.columns = columns.into_values().filter_map(|keys| Some((keys.get("name")?.clone(), keys))).collect();
        objects.values().for_each(|object| declared.note_time(object));
        declared
    }

    /// Records the format of a `Time` column. One stored as two parts of a Julian date is recognised elsewhere.
    fn note_time(&mut self, object: &Keys) {
        let column = object.get("value.name").or(object.get("value.data.name"));
        let (Some(column), Some(class), Some(format)) = (column, object.get("__class__"), object.get("format")) else {
            return;
        };
        if class.ends_with(".Time") {
            self.time_formats.insert(column.clone(), TimeFormat::Astropy(format.clone()));
        } else if class.ends_with(".TimeDelta") && format == "sec" {
            self.columns.entry(column.clone()).or_default().insert("unit".to_owned(), "s".to_owned());
        }
    }

    pub(super) fn get(&self, column: &str, key: &str) -> Option<&str> {
        self.columns.get(column)?.get(key).map(String::as_str)
    }

    /// `field`, with what is declared about it.
    pub fn describe(&self, mut field: Field) -> Field {
        if let Some(unit) = self.get(field.name(), "unit") {
            field.metadata_mut().insert(UNIT.to_owned(), unit.to_owned());
        }
        if let Some(format) = self.time_formats.get(field.name()) {
            format.mark(&mut field);
        }
        if let Some(guess) = self.guesses.get(field.name()) {
            guess.mark(&mut field);
        }
        field
    }
}
