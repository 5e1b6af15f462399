//! The options that change a table's contents, as they are stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Dtype;

/// The keys of `lcembed.options`.
///
/// A missing key means its default here, so neither a key nor a default may ever change. The default of a new key
/// is what lcembed did without it, and is not written, so that older versions can still resume the folder.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Options {
    /// The whole preset, if the user named one.
    pub survey: Option<Value>,
    pub curve: Option<String>,
    pub id: Option<String>,
    pub time: Option<String>,
    pub mag: Option<String>,
    pub flux: Option<String>,
    pub error: Option<String>,
    pub band: Option<String>,
    pub text_ids: bool,
    /// `{"per_day": N}`.
    pub time_unit: Option<Value>,
    pub time_offset: Option<f64>,
    pub zero_point: Option<f64>,
    pub magnitudes: bool,
    /// JSON has no infinity, so that is null.
    #[serde(deserialize_with = "null_as_infinity")]
    pub sentinel: f64,
    pub no_cuts: bool,
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
    pub min_points: usize,
    pub bands: Vec<String>,
    /// Each group's labels, with the model's bands that they stand for.
    pub band_groups: Vec<Vec<(String, String)>>,
    pub keep: Vec<String>,
    pub fold: Option<String>,
    pub seed: u64,
    /// The share of the objects in a single file.
    #[serde(skip_serializing_if = "is_default")]
    pub shard: Option<Share>,
    pub pooling: String,
    pub reductions: Vec<String>,
    pub precision: String,
    pub dtype: Dtype,
    pub wide: bool,
    /// `auto`, or a column.
    #[serde(skip_serializing_if = "is_default")]
    pub period: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub min_period: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_period: Option<f64>,
    /// In the order in which they are joined. Empty for `time` alone.
    #[serde(skip_serializing_if = "is_default")]
    pub view: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub features: bool,
    /// As `BAND=ÅNGSTRÖMS`.
    #[serde(skip_serializing_if = "is_default")]
    pub wavelengths: Vec<String>,
    /// The bands that name the colours among the features.
    #[serde(skip_serializing_if = "is_default")]
    pub colours: Vec<String>,
    /// A fingerprint of the joined table.
    #[serde(skip_serializing_if = "is_default")]
    pub join: Option<String>,
    /// A digest of the classifier, in a table of classes.
    #[serde(skip_serializing_if = "is_default")]
    pub classifier: Option<String>,
    /// The keys that only a later lcembed knows.
    #[serde(flatten)]
    pub unknown: BTreeMap<String, Value>,
}

/// One of several shares of the objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Share {
    pub index: u64,
    pub count: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn null_as_infinity<'de, D: serde::Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::INFINITY))
}

impl Default for Options {
    fn default() -> Self {
        Self {
            survey: None,
            curve: None,
            id: None,
            time: None,
            mag: None,
            flux: None,
            error: None,
            band: None,
            text_ids: false,
            time_unit: None,
            time_offset: None,
            zero_point: None,
            magnitudes: false,
            sentinel: 90.0,
            no_cuts: false,
            conditions: Vec::new(),
            min_points: 0,
            bands: Vec::new(),
            band_groups: Vec::new(),
            keep: Vec::new(),
            fold: None,
            seed: 0,
            shard: None,
            pooling: String::new(),
            reductions: Vec::new(),
            precision: "float32".to_owned(),
            dtype: Dtype::Float32,
            wide: false,
            period: None,
            min_period: None,
            max_period: None,
            view: Vec::new(),
            features: false,
            wavelengths: Vec::new(),
            colours: Vec::new(),
            join: None,
            classifier: None,
            unknown: BTreeMap::new(),
        }
    }
}
