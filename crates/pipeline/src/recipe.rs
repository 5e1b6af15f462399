//! Between a job's options and the recipe that its table stores.

use std::fmt::Display;

use lcembed_catalog::BandGroup;
use lcembed_common::text::printable;
use lcembed_table::{Options, Recipe, Share};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Fault, JobSpec};

/// Why a stored recipe is turned back into options.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// To embed the rest of the same input.
    Resume,
    /// To embed other curves, which may have other columns and need no kept ones.
    Query,
}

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
            fold: model.fold,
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
            wavelengths: texts(&analysis.wavelengths),
            ..Options::default()
        }
    }

    /// Says which stored options a resumed job has taken from its folder, beyond those `named`.
    pub(crate) fn log_what_it_adds_to(&self, named: &Self) {
        let [ours, named] = [self, named].map(|spec| {
            let mut options = spec.stored_options();
            // A recipe spells out the model's own defaults.
            if let Some(model) = spec.model.model.0 {
                let pooling = spec.model.pooling.unwrap_or(model.poolings()[0]);
                options.pooling.clear();
                options.reductions.retain(|_| spec.model.reduction != [model.default_reduction_for(pooling)]);
            }
            let mut options = json!(options);
            options["model"] = json!(spec.model.model.name());
            options
        });
        let added = ours.as_object().into_iter().flatten().filter(|(key, value)| named[key] != **value);
        let added = Vec::from_iter(added.map(|(key, value)| format!("{key} {}", value.get("name").unwrap_or(value))));
        if !added.is_empty() {
            log::info!("continuing with the folder's stored options: {}", printable(&added.join(", ")));
        }
    }

    /// The options that embed curves as `recipe` did, with `changes` as [`from_keywords`](Self::from_keywords) takes
    /// them. The joined table and the shard are never carried over.
    pub(crate) fn from_recipe(recipe: &Recipe, changes: Map<String, Value>, purpose: Purpose) -> Result<Self, Fault> {
        let stored = &recipe.options;
        if let Some(name) = stored.unknown.keys().next() {
            return Err(Fault::LaterOption { name: name.clone() });
        }
        let Value::Object(mut keywords) = json!(stored) else { unreachable!("a struct is stored as an object") };
        // Most keys are keywords as they stand.
        for key in ["survey", "time_unit", "reductions", "shard", "join", "colours", "classifier"] {
            keywords.remove(key);
        }
        // A job without a model has no pooling.
        keywords.retain(|name, value| name != "pooling" || value != "");
        let group = |pairs: &Vec<(String, String)>| {
            Vec::from_iter(pairs.iter().map(|(label, band)| format!("{label}={band}"))).join(",")
        };
        keywords.extend([
            ("model".to_owned(), json!(recipe.model)),
            ("reduction".to_owned(), json!(stored.reductions)),
            ("band_groups".to_owned(), stored.band_groups.iter().map(group).collect()),
            ("sentinel".to_owned(), json!(stored.sentinel.to_string())),
        ]);

        let is_changed = |name: &str| changes.contains_key(name);
        let (keeps_survey, keeps_time_unit) =
            (!is_changed("survey"), (purpose == Purpose::Resume || !is_changed("survey")) && !is_changed("time_unit"));
        if purpose == Purpose::Query {
            keywords.retain(|name, _| match name.as_str() {
                "keep" | "text_ids" => false,
                "mag" | "flux" if is_changed("mag") || is_changed("flux") => false,
                name => !(is_changed("survey") && Self::is_about_columns(name)),
            });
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

fn restored<T: DeserializeOwned>(name: &str, stored: &Option<Value>) -> Result<Option<T>, Fault> {
    let restored = stored.as_ref().map(T::deserialize).transpose();
    restored.map_err(|error| Fault::InvalidOption {
        name: name.to_owned(),
        value: String::new(),
        problem: format!("as stored, {error}"),
    })
}
