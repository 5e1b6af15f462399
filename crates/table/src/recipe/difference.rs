//! Whether two recipes may share a folder, and whether their vectors can be compared.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Recipe;
use super::revisions::ALGORITHMS;

/// The options that decide what a vector's numbers mean. The others choose rows and observations.
const MEANING: [&str; 5] = ["pooling", "reductions", "precision", "view", "wide"];

/// Which numbers of two tables are to be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compared {
    pub embeddings: bool,
    /// The columns `f_*`.
    pub features: bool,
}

/// How one table or job ("it") differs from another.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Difference {
    #[error("its model is {}, not {other}", its.escape_debug())]
    Model { its: String, other: String },
    #[error("its weights have the SHA-256 {}, not {other}", its.escape_debug())]
    Weights { its: String, other: String },
    #[error("its option `{}` is {its}, not {other}", key.escape_debug())]
    Option { key: String, its: Value, other: Value },
    /// `changes` are those between the two revisions, as far as they are known.
    #[error("it has revision {its} of `{algorithm}`, not {other}{}", listed(changes))]
    Revision { algorithm: &'static str, its: u32, other: u32, changes: Vec<String> },
    /// `corrections` are those since `revision`, as far as they are known.
    #[error("it was read with other rules of the preset `{}`{}", name.escape_debug(), listed(corrections))]
    Preset { name: String, revision: u32, corrections: Vec<String> },
    #[error("it was made from {its}, not {other}")]
    Brightness { its: String, other: String },
    /// An input of its job is no input of the other.
    #[error("its inputs also included {}", input.escape_debug())]
    Input { input: String },
    /// A part that belongs to none of the inputs.
    #[error("its input is none of these")]
    Stray,
}

impl Difference {
    /// What to do so that "it" can be compared with the other table.
    pub fn advice(&self) -> String {
        match self {
            Self::Option { key, other: Value::Array(names), .. } if key == "reductions" => {
                format!(
                    "embed it with ‹reduction={}›",
                    Vec::from_iter(names.iter().filter_map(Value::as_str)).join(",")
                )
            }
            Self::Revision { .. } | Self::Preset { .. } => "embed the older of the two again".to_owned(),
            _ => "embed both in the same way".to_owned(),
        }
    }
}

fn listed(changes: &[String]) -> String {
    if changes.is_empty() { String::new() } else { format!(" (changed: {})", changes.join("; ")) }
}

fn check_option(key: &str, its: &Value, other: &Value) -> Result<(), Difference> {
    if its == other {
        return Ok(());
    }
    Err(Difference::Option { key: key.to_owned(), its: its.clone(), other: other.clone() })
}

impl Recipe {
    /// Fails unless rows made by the two recipes may stand in one table.
    pub fn check_resumable(&self, other: &Self) -> Result<(), Difference> {
        self.check_model(other)?;
        let (its, others) = (json!(self.options), json!(other.options));
        let keys: BTreeSet<_> =
            [&its, &others].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
        for key in keys.into_iter().filter(|key| !self.options.may_differ_in(key, &other.options)) {
            match key.as_str() {
                "survey" => check_option(key, &its[key]["name"], &others[key]["name"])?,
                _ => check_option(key, &its[key], &others[key])?,
            }
        }
        if let Some((difference, _)) = ALGORITHMS.iter().find_map(|algorithm| algorithm.difference(self, other)) {
            return Err(difference);
        }
        self.check_flux_factors(other)?;
        self.check_named_preset(other)?;
        self.check_presets(other)
    }

    /// Fails unless numbers made by the two recipes mean the same. Returns a warning if an algorithm has improved in
    /// between. Queries and classifiers both use this check.
    pub fn check_comparable(&self, other: &Self, compared: Compared) -> Result<Option<String>, Difference> {
        if compared.embeddings {
            self.check_embeddings(other)?;
        }
        if let (Some(its), Some(other)) = (self.brightness(), other.brightness())
            && its != other
        {
            return Err(Difference::Brightness { its, other });
        }
        self.check_flux_factors(other)?;
        self.check_presets(other)?;
        let mut improvements = Vec::new();
        for algorithm in ALGORITHMS.iter().filter(|algorithm| (algorithm.affects)(compared)) {
            match algorithm.difference(self, other) {
                Some((difference, true)) => improvements.push(difference.to_string()),
                Some((difference, false)) => return Err(difference),
                None => {}
            }
        }
        let warning = || {
            format!(
                "{}; the numbers are close, and embedding the older again makes them equal",
                improvements.join(", and ")
            )
        };
        Ok((!improvements.is_empty()).then(warning))
    }

    fn check_embeddings(&self, other: &Self) -> Result<(), Difference> {
        self.check_model(other)?;
        let (its, others) = (json!(self.options), json!(other.options));
        let unknown = self.options.unknown.keys().chain(other.options.unknown.keys()).map(String::as_str);
        let bands = self.options.wide.then_some("bands");
        for key in MEANING.into_iter().chain(bands).chain(unknown) {
            check_option(key, &its[key], &others[key])?;
        }
        // The period's column may have any name.
        if self.options.fold.is_some() != other.options.fold.is_some() {
            check_option("fold", &its["fold"], &others["fold"])?;
        }
        Ok(())
    }

    fn check_model(&self, other: &Self) -> Result<(), Difference> {
        if self.model != other.model {
            return Err(Difference::Model { its: self.model.clone(), other: other.model.clone() });
        }
        if self.weights_sha256 != other.weights_sha256 {
            return Err(Difference::Weights { its: self.weights_sha256.clone(), other: other.weights_sha256.clone() });
        }
        Ok(())
    }

    fn check_flux_factors(&self, other: &Self) -> Result<(), Difference> {
        for (unit, its) in &self.reading.flux_factors {
            if let Some(other) = other.reading.flux_factors.get(unit).filter(|&other| other != its) {
                let [its, other] =
                    [its, other].map(|factor| format!("flux in {factor} {unit}").escape_debug().to_string());
                return Err(Difference::Brightness { its, other });
            }
        }
        Ok(())
    }

    fn check_presets(&self, other: &Self) -> Result<(), Difference> {
        for (name, preset) in &self.reading.presets {
            if other.reading.presets.get(name).is_some_and(|other| other.rules != preset.rules) {
                return Err(Difference::Preset { name: name.clone(), revision: preset.revision, corrections: vec![] });
            }
        }
        Ok(())
    }

    /// Version 0 has no digest of a preset's rules, but it holds a named preset whole. A preset that lcembed has
    /// corrected since is let through here, since the job checks that itself.
    fn check_named_preset(&self, other: &Self) -> Result<(), Difference> {
        let (Some(its), Some(others)) = (&self.options.survey, &other.options.survey) else { return Ok(()) };
        let name = its["name"].as_str().unwrap_or_default();
        let has_digest = |recipe: &Self| recipe.reading.presets.contains_key(name);
        let is_corrected = |survey: &Value| survey["revision"].as_u64().is_some_and(|revision| revision > 1);
        let is_let_through =
            self.predates_presets() && is_corrected(others) || other.predates_presets() && is_corrected(its);
        if has_digest(self) && has_digest(other) || is_let_through || rules_of(its) == rules_of(others) {
            return Ok(());
        }
        Err(Difference::Preset { name: name.to_owned(), revision: 1, corrections: vec![] })
    }

    /// `magnitudes`, `flux` or both, if that is known.
    pub fn brightness(&self) -> Option<String> {
        let (recorded, options) = (&self.reading.brightness, &self.options);
        let named = match (recorded.contains("magnitude"), recorded.contains("flux")) {
            (true, true) => "both magnitudes and flux",
            (true, false) => "magnitudes",
            (false, true) => "flux",
            _ if options.magnitudes || options.mag.is_some() => "magnitudes",
            _ if options.flux.is_some() => "flux",
            _ => return None,
        };
        Some(named.to_owned())
    }
}

/// A stored preset without the keys that only describe or recognise it.
fn rules_of(survey: &Value) -> Value {
    let mut rules = survey.clone();
    if let Some(rules) = rules.as_object_mut() {
        rules.retain(|key, _| !["title", "note", "detect"].contains(&key.as_str()));
    }
    rules
}
