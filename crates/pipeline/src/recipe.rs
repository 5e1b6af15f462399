//! Between a job's options and the recipe that its table stores.

use std::fmt::Display;

use lcembed_catalog::BandGroup;
use lcembed_table::{Options, Recipe, Share};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Error, JobSpec};

/// The options that say where a file keeps its curves. A survey's preset says the same.
const COLUMN_OPTIONS: [&str; 10] =
    ["curve", "id", "time", "mag", "flux", "error", "band", "time_unit", "time_offset", "zero_point"];

fn texts<T: Display>(items: &[T]) -> Vec<String> {
    items.iter().map(T::to_string).collect()
}

impl JobSpec {
    /// The options that change the table's contents, as a recipe stores them. A job adds what it finds in its inputs.
    pub fn stored_options(&self) -> Options {
        let Self { read, model, analysis, output, run } = self.clone();
        let analysis = analysis.normalised();
        Options {
            survey: read.survey.map(|survey| json!(survey)),
            curve: read.curve,
            id: read.id,
            time: read.time,
            mag: read.mag,
            flux: read.flux,
            error: read.error,
            band: read.band,
            text_ids: read.text_ids,
            time_unit: read.time_unit.map(|unit| json!(unit)),
            time_offset: read.time_offset,
            zero_point: read.zero_point,
            magnitudes: read.magnitudes,
            sentinel: read.sentinel,
            no_cuts: read.no_cuts,
            conditions: texts(&read.conditions),
            min_points: read.min_points,
            bands: read.bands,
            band_groups: read.band_groups.into_iter().map(|BandGroup(pairs)| pairs).collect(),
            keep: read.keep,
            fold: read.fold,
            seed: model.seed,
            shard: run.shard.map(|shard| Share { index: shard.0.index, count: shard.0.count }),
            pooling: model.pooling.map(|pooling| pooling.to_string()).unwrap_or_default(),
            reductions: texts(&model.reduction),
            precision: model.precision.to_string(),
            dtype: output.dtype,
            wide: output.wide,
            period: analysis.period.map(|source| source.to_string()),
            min_period: analysis.min_period,
            max_period: analysis.max_period,
            view: texts(&analysis.view),
            features: analysis.features,
            ..Options::default()
        }
    }

    /// The options that embed other curves as `recipe` did, with `changes` as [`from_keywords`](Self::from_keywords)
    /// takes them. What belongs to the first input alone is left out: kept columns, the joined table and the shard.
    pub fn from_recipe(recipe: &Recipe, mut changes: Map<String, Value>) -> Result<Self, Error> {
        let stored = &recipe.options;
        if let Some(name) = stored.unknown.keys().next() {
            return Err(Error::LaterOption { name: name.clone() });
        }
        let Value::Object(mut keywords) = json!(stored) else { unreachable!("a struct is stored as an object") };
        // Most keys are keywords as they stand.
        for key in ["survey", "time_unit", "reductions", "keep", "text_ids", "shard", "join", "colours"] {
            keywords.remove(key);
        }
        let group = |pairs: &Vec<(String, String)>| {
            Vec::from_iter(pairs.iter().map(|(label, band)| format!("{label}={band}"))).join(",")
        };
        keywords.extend([
            ("model".to_owned(), json!(recipe.model)),
            ("reduction".to_owned(), json!(stored.reductions)),
            ("band_groups".to_owned(), stored.band_groups.iter().map(group).collect()),
            ("sentinel".to_owned(), json!(stored.sentinel.to_string())),
        ]);

        changes.retain(|_, value| !value.is_null());
        let is_changed = |name: &str| changes.contains_key(name);
        let (keeps_survey, keeps_time_unit) =
            (!is_changed("survey"), !is_changed("survey") && !is_changed("time_unit"));
        if is_changed("survey") {
            keywords.retain(|name, _| !COLUMN_OPTIONS.contains(&name.as_str()));
        }
        if is_changed("mag") || is_changed("flux") {
            keywords.retain(|name, _| name != "mag" && name != "flux");
        }
        keywords.extend(changes);

        let mut spec = Self::from_keywords(keywords)?;
        if keeps_survey {
            spec.read.survey = restored("survey", &stored.survey)?;
        }
        if keeps_time_unit {
            spec.read.time_unit = restored("time_unit", &stored.time_unit)?;
        }
        Ok(spec)
    }
}

fn restored<T: DeserializeOwned>(name: &str, stored: &Option<Value>) -> Result<Option<T>, Error> {
    let restored = stored.as_ref().map(T::deserialize).transpose();
    restored.map_err(|error| Error::InvalidOption { name: name.to_owned(), problem: format!("as stored, {error}") })
}
