//! Survey presets: data that says where a survey keeps its light curves. The format is in `docs/surveys.md`.

mod condition;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) use condition::Comparison;
pub use condition::Condition;
use serde::{Deserialize, Serialize};

use crate::Error;

const FORMAT_VERSION: u32 = 1;

/// In the order in which they are tried.
const PRESETS: [&str; 26] = [
    include_str!("../../presets/lightkurve-kepler.toml"),
    include_str!("../../presets/lightkurve-tess.toml"),
    include_str!("../../presets/mmu.toml"),
    include_str!("../../presets/tglc.toml"),
    include_str!("../../presets/qlp.toml"),
    include_str!("../../presets/kepler.toml"),
    include_str!("../../presets/tess.toml"),
    include_str!("../../presets/ztf-dr.toml"),
    include_str!("../../presets/ztf-irsa.toml"),
    include_str!("../../presets/ztf-alerts.toml"),
    include_str!("../../presets/ztf-forced.toml"),
    include_str!("../../presets/alerce.toml"),
    include_str!("../../presets/elasticc-alerts.toml"),
    include_str!("../../presets/rubin-alerts.toml"),
    include_str!("../../presets/rubin-dp1.toml"),
    include_str!("../../presets/fink-rubin.toml"),
    include_str!("../../presets/gaia-dr3.toml"),
    include_str!("../../presets/snana.toml"),
    include_str!("../../presets/plasticc.toml"),
    include_str!("../../presets/asassn.toml"),
    include_str!("../../presets/atlas.toml"),
    include_str!("../../presets/neowise.toml"),
    include_str!("../../presets/panstarrs.toml"),
    include_str!("../../presets/aavso.toml"),
    include_str!("../../presets/starembed.toml"),
    include_str!("../../presets/ogle.toml"),
];

pub(crate) static BUILT_IN: LazyLock<Vec<Survey>> =
    LazyLock::new(|| PRESETS.iter().map(|text| Survey::parse(text).expect("every test reads the presets")).collect());

/// No preset: columns are found by their usual names.
pub(crate) static NONE: LazyLock<Survey> = LazyLock::new(|| Survey { name: "none".to_owned(), ..Survey::default() });

/// A survey's columns, time offset, zero point, band names and quality cuts.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Survey {
    version: Option<u32>,
    /// Raised with each change to what is read.
    #[serde(skip_serializing)]
    revision: Option<u32>,
    #[serde(skip_serializing)]
    corrections: Vec<Correction>,
    pub(crate) name: String,
    pub(crate) title: String,
    pub(crate) note: Option<String>,
    pub(crate) detect: Vec<Signature>,
    pub(crate) id: Vec<String>,
    #[serde(skip_serializing_if = "is_off")]
    pub(crate) only_listed_ids: bool,
    #[serde(skip_serializing_if = "is_off")]
    pub(crate) upper_case_ids: bool,
    pub(crate) no_object: Option<NoObject>,
    pub(crate) time_offset: f64,
    pub(crate) bands: BTreeMap<String, String>,
    pub(crate) model_bands: BTreeMap<String, String>,
    pub(crate) file_bands: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) segment: Vec<String>,
    pub(crate) drop_repeats: bool,
    pub(crate) missing_value: Option<String>,
    #[serde(skip_serializing_if = "is_off")]
    pub(crate) optional_errors: bool,
    pub(crate) curve: Vec<CurveColumns>,
}

/// Keys that are off are not written out, so that a new key changes no stored rules.
fn is_off(key: &bool) -> bool {
    !key
}

/// What a revision changed.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Correction {
    revision: u32,
    change: String,
}

/// One way to recognise a survey's file. All that it gives must hold.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Signature {
    pub columns: Vec<String>,
    pub keywords: BTreeMap<String, String>,
    pub file_prefix: Option<String>,
    pub folder: Option<String>,
}

/// The id of rows that belong to no object. Rows with a null id then count the same.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoObject {
    pub id: String,
    pub reason: String,
}

/// The columns of one kind of curve. Entries of the same name are read together.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CurveColumns {
    pub name: String,
    pub within: Vec<String>,
    pub time: Vec<String>,
    pub mag: Option<String>,
    pub flux: Option<String>,
    pub error: Vec<String>,
    pub band: Vec<String>,
    pub band_label: Option<String>,
    pub zero_point: Option<f64>,
    pub zero_point_column: Option<String>,
    pub band_zero_points: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub negative: Option<Condition>,
    #[serde(skip_serializing_if = "is_off")]
    pub signed_flux: bool,
    pub cuts: Vec<Cut>,
}

impl CurveColumns {
    pub fn value(&self) -> &str {
        self.mag.as_deref().or(self.flux.as_deref()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cut {
    pub keep: Option<Condition>,
    pub drop: Option<Condition>,
    pub reason: Option<String>,
    /// Files of this survey may lack the columns, so their absence gives no warning.
    pub optional: bool,
    #[serde(skip_serializing_if = "is_off")]
    pub binary_digits: bool,
}

impl Survey {
    /// A built-in preset, `none`, or the path of a TOML file.
    pub fn load(name: &str) -> Result<Self, Error> {
        if let Some(survey) = BUILT_IN.iter().chain([&*NONE]).find(|survey| survey.name.eq_ignore_ascii_case(name)) {
            return Ok(survey.clone());
        }
        let text = std::fs::read_to_string(name).map_err(|error| {
            let names: Vec<_> = BUILT_IN.iter().map(|survey| survey.name.as_str()).collect();
            let names = names.join(", ");
            Error::Options(format!("`{name}` is neither a preset ({names}, none) nor a readable preset file: {error}"))
        })?;
        Self::parse(&text).map_err(|problem| crate::error::Fault::new(problem).in_file(name))
    }

    /// Reads a preset from TOML.
    pub fn parse(text: &str) -> Result<Self, String> {
        let check_version = |version: Option<u32>| match version.filter(|version| *version > FORMAT_VERSION) {
            Some(version) => Err(format!("it has version {version}, and this lcembed reads {FORMAT_VERSION}; upgrade")),
            None => Ok(()),
        };
        let survey: Self = toml::from_str(text).or_else(|error| {
            // A newer preset may have keys unknown here, and its version says more than they do.
            let table = text.parse::<toml::Table>().unwrap_or_default();
            check_version(table.get("version").and_then(|version| version.as_integer()?.try_into().ok()))?;
            Err(error.to_string())
        })?;
        check_version(survey.version)?;
        if survey.name.is_empty() || survey.curve.is_empty() {
            return Err("a preset needs a `name` and at least one `[[curve]]`".to_owned());
        }
        for curve in &survey.curve {
            if curve.time.is_empty() || curve.mag.is_some() == curve.flux.is_some() {
                return Err("each `[[curve]]` needs `time`, and either `mag` or `flux`".to_owned());
            }
            if curve.zero_point_column.is_some() && curve.zero_point.is_none() {
                return Err("`zero_point_column` needs a `zero_point` to bring the fluxes to".to_owned());
            }
            if curve.signed_flux && (curve.mag.is_none() || curve.negative.is_none() || curve.zero_point.is_none()) {
                return Err("`signed_flux` needs `mag`, `negative` and `zero_point`".to_owned());
            }
            if curve.cuts.iter().any(|cut| cut.keep.is_some() == cut.drop.is_some()) {
                return Err("each cut needs either `keep` or `drop`".to_owned());
            }
        }
        Ok(survey)
    }

    /// Everything that decides which numbers are read, as JSON. Presets that read alike give the same text.
    pub fn rules(&self) -> String {
        let mut rules = Self { version: None, title: String::new(), note: None, detect: Vec::new(), ..self.clone() };
        rules.missing_value = None;
        rules.no_object.iter_mut().for_each(|rule| rule.reason.clear());
        rules.curve.iter_mut().flat_map(|curve| &mut curve.cuts).for_each(|cut| cut.reason = None);
        serde_json::to_string(&rules).expect("a preset's maps have text for keys")
    }

    /// The presets that lcembed comes with.
    pub fn built_in() -> &'static [Self] {
        &BUILT_IN
    }

    /// The name, or `none` for no preset.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// 1, and one more for each change to what the preset reads.
    pub fn revision(&self) -> u32 {
        self.revision.unwrap_or(1)
    }

    /// What has changed after `revision`, a phrase for each change.
    pub fn corrections_since(&self, revision: u32) -> Vec<&str> {
        let newer = self.corrections.iter().filter(|correction| correction.revision > revision);
        newer.map(|correction| correction.change.as_str()).collect()
    }

    pub(crate) fn is_none(&self) -> bool {
        self.curve.is_empty()
    }
}
