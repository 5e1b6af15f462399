//! The few keys of an ECSV header that matter here. The header is YAML, in block or flow style.

use std::collections::HashMap;

use arrow_schema::Field;

use crate::table::UNIT;

#[derive(Default)]
pub(crate) struct Declarations {
    pub(super) delimiter: Option<u8>,
    /// By column name: `unit`, `datatype` and `subtype`.
    columns: HashMap<String, HashMap<String, String>>,
}

fn unquote(text: &str) -> &str {
    text.trim().trim_matches(['\'', '"'])
}

/// Splits `name: a, unit: 'b, c'` at the commas outside quotes and inner braces.
fn flow_pairs(text: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut depth, mut previous) = (None, 0usize, ' ');
    text.split(move |letter| {
        match (quote, letter) {
            (None, '\'' | '"') if previous == ' ' => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            (None, '{' | '[') => depth += 1,
            (None, '}' | ']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = letter;
        letter == ',' && quote.is_none() && depth == 0
    })
}

impl Declarations {
    pub fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut declared = Self::default();
        let mut entries: Vec<Vec<&str>> = Vec::new();
        let mut in_columns = false;
        for line in lines {
            if let Some(rest) = line.strip_prefix('-') {
                entries.extend(in_columns.then(|| vec![rest]));
            } else if let Some(rest) = line.strip_prefix(' ') {
                entries.last_mut().filter(|_| in_columns).into_iter().for_each(|entry| entry.push(rest));
            } else if let Some((key, value)) = line.split_once(':') {
                in_columns = key == "datatype";
                if key == "delimiter" {
                    declared.delimiter = if unquote(value) == "\\t" {
                        Some(b'\t')
                    } else {
                        unquote(value).bytes().next().filter(|byte| b" ,;|\t".contains(byte))
                    };
                }
            }
        }
        for entry in entries {
            let joined = entry.concat();
            let pairs: Vec<_> = match joined.trim().strip_prefix('{') {
                Some(flow) => flow_pairs(flow.strip_suffix('}').unwrap_or(flow)).collect(),
                // Deeper lines belong to another key.
                None => entry.into_iter().filter(|line| !line.starts_with("  ")).collect(),
            };
            let pairs = pairs.iter().filter_map(|pair| pair.split_once(':'));
            let keys: HashMap<_, _> =
                pairs.map(|(key, value)| (key.trim().to_owned(), unquote(value).to_owned())).collect();
            if let Some(name) = keys.get("name") {
                declared.columns.insert(name.clone(), keys);
            }
        }
        declared
    }

    pub(super) fn get(&self, column: &str, key: &str) -> Option<&str> {
        self.columns.get(column)?.get(key).map(String::as_str)
    }

    pub fn with_unit(&self, mut field: Field) -> Field {
        if let Some(unit) = self.get(field.name(), "unit") {
            field.metadata_mut().insert(UNIT.to_owned(), unit.to_owned());
        }
        field
    }
}
