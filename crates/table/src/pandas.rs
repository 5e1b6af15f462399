//! Carries a table's metadata through pandas.
//!
//! pandas drops all of a Parquet file's metadata except for one key. It loads that key into `DataFrame.attrs`, and
//! stores it again when it saves the frame. So lcembed puts a copy of its own keys there.

use arrow_schema::Metadata;
use serde_json::{Map, Value};

use crate::keys;

const ATTRS: &str = "PANDAS_ATTRS";
/// Where pyarrow puts `attrs` when it converts a DataFrame: under `attributes`, in this key's JSON.
const PYARROW: &str = "pandas";

fn is_copied(key: &str) -> bool {
    key.starts_with("lcembed.") && !keys::OF_ONE_PART.contains(&key)
}

/// Adds the copy for pandas, if the metadata are an embedding table's.
pub(crate) fn add_attrs(metadata: &mut Metadata) {
    if metadata.contains_key(keys::FORMAT_VERSION) {
        let copied = metadata.iter().filter(|(key, _)| is_copied(key));
        let attrs = Map::from_iter(copied.map(|(key, value)| (key.clone(), Value::from(value.as_str()))));
        metadata.insert(ATTRS, Value::Object(attrs).to_string());
    }
}

/// A table's metadata, with lcembed's keys restored if only the copy for pandas is left. That copy is removed.
pub(crate) fn restore_metadata(stored: &Metadata) -> Metadata {
    let mut metadata = stored.clone();
    metadata.retain(|key, _| key != ATTRS);
    if !metadata.contains_key(keys::FORMAT_VERSION) {
        let json = |key| serde_json::from_str::<Value>(stored.get(key)?).ok();
        let attrs = json(ATTRS).or_else(|| json(PYARROW)?.get("attributes").cloned()).unwrap_or_default();
        let copied = attrs.as_object().into_iter().flatten().filter(|(key, _)| is_copied(key));
        metadata.extend(copied.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))));
    }
    metadata
}
