//! The options of a job. A field's comment is its line in `--help`, and its name is its keyword in Python.

use std::path::PathBuf;

use std::sync::LazyLock;

use clap::Args;
use lcembed::{Device, Parallelism, Pooling, Precision, Reduction};
use lcembed_catalog::{InputOptions, Limits};
use lcembed_common::options::{de, parse};
use lcembed_common::text::escaped;
use lcembed_table::{Dtype, keep};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::ModelChoice;
use crate::{Fault, Shard};

/// The definition of every option, as a flag.
static ARGUMENTS: LazyLock<clap::Command> = LazyLock::new(|| JobSpec::augment_args(clap::Command::new("job")));

const MODEL: &str = "Model";
const OUTPUT: &str = "Output";
const RUNNING: &str = "Running";

/// Every option of a job, apart from its inputs and its output.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs)] // A comment on a group would become the help of the command.
pub struct JobSpec {
    #[command(flatten)]
    #[serde(flatten)]
    pub output: OutputSpec,
    #[command(flatten)]
    #[serde(flatten)]
    pub model: ModelSpec,
    #[command(flatten)]
    #[serde(flatten)]
    pub analysis: lcembed_features::Options,
    #[command(flatten)]
    #[serde(flatten)]
    pub run: RunSpec,
    #[command(flatten)]
    #[serde(flatten)]
    pub read: InputOptions,
}

/// The model, and how it sees a curve.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelSpec {
    /// See `lcembed models`; none gives only the columns of --features. Chronos and MOMENT ignore times: they see only the values, in order
    #[arg(long, default_value_t, help_heading = MODEL)]
    #[serde(deserialize_with = "de::parsed")]
    pub model: ModelChoice,
    /// Weights to use instead of the published ones
    #[arg(long, value_name = "FILE|DIR", help_heading = MODEL)]
    pub weights: Option<PathBuf>,
    /// mean, max, token, last or sequence [default: the model's]
    #[arg(long, help_heading = MODEL)]
    #[serde(deserialize_with = "de::optional")]
    pub pooling: Option<Pooling>,
    /// What to do with a curve longer than the model's window: weighted-windows, non-overlapping-windows, beginning,
    /// end, middle or random-subsample; a list gives one embedding each, joined [default: the model's]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = MODEL)]
    #[serde(deserialize_with = "de::list")]
    pub reduction: Vec<Reduction>,
    /// Order each curve by phase, with the period in days from this column
    #[arg(long, value_name = "COL", help_heading = MODEL)]
    pub fold: Option<String>,
    /// float32; or, faster and with nearly the same neighbours, int16 (AVX2), int8 (VNNI, Arm) or float16 (NVIDIA)
    #[arg(long, default_value_t, help_heading = MODEL)]
    #[serde(deserialize_with = "de::parsed")]
    pub precision: Precision,
    /// For random-subsample, which also draws from each curve's id and band
    #[arg(long, default_value_t, help_heading = MODEL)]
    #[serde(deserialize_with = "de::parsed")]
    pub seed: u64,
    /// Maximum size of the weights file [default: 16G]
    #[arg(long, value_name = "SIZE", value_parser = parse::size, help_heading = Limits::HEADING)]
    #[serde(deserialize_with = "de::size")]
    pub max_weights_bytes: Option<usize>,
}

/// What the table holds.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OutputSpec {
    /// One row per object, with its bands' embeddings joined
    #[arg(long, help_heading = OUTPUT)]
    pub wide: bool,
    /// float32 or float16
    #[arg(long, default_value_t, help_heading = OUTPUT)]
    #[serde(deserialize_with = "de::parsed")]
    pub dtype: Dtype,
    /// A table with one row per object, in which --keep, --period and --fold look for their columns first
    #[arg(long, value_name = "TABLE", help_heading = OUTPUT)]
    pub join: Option<PathBuf>,
    /// In a folder, allow an object's band to be in several inputs, and embed each piece on its own
    #[arg(long, help_heading = OUTPUT)]
    pub separate_files: bool,
    /// Replace the output even if it is not a table that lcembed wrote
    #[arg(long, help_heading = OUTPUT)]
    pub force: bool,
}

/// Where the job runs, and on how much of the input.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunSpec {
    /// See `lcembed devices` [default: auto]
    #[arg(long, help_heading = RUNNING)]
    #[serde(deserialize_with = "de::optional")]
    pub device: Option<Device>,
    /// Maximum number of threads, reading and writing included [default: the cores that this process may use]
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    #[serde(deserialize_with = "de::optional")]
    pub threads: Option<usize>,
    /// Share out whole curves or single operations among threads: auto, curves or operations [default: auto]
    #[arg(long, value_name = "HOW", help_heading = RUNNING)]
    #[serde(deserialize_with = "de::optional")]
    pub parallelism: Option<Parallelism>,
    /// Do share I of N [default for a folder: from the SLURM array]
    #[arg(long, value_name = "I/N", help_heading = RUNNING)]
    #[serde(deserialize_with = "de::optional")]
    pub shard: Option<Shard>,
}

impl JobSpec {
    /// Every option as a flag, whose id is its keyword.
    pub fn arguments() -> impl Iterator<Item = &'static clap::Arg> {
        ARGUMENTS.get_arguments()
    }

    /// The keyword of every option.
    pub fn keywords() -> Vec<String> {
        Self::arguments().map(|argument| argument.get_id().to_string()).collect()
    }

    /// Whether the reader takes this option.
    pub fn is_for_reading(keyword: &str) -> bool {
        static READING: LazyLock<clap::Command> =
            LazyLock::new(|| InputOptions::augment_args(clap::Command::new("read")));
        READING.get_arguments().any(|argument| argument.get_id() == keyword)
    }

    /// Whether this option says where a file keeps its curves, as a survey's preset does.
    pub fn is_about_columns(keyword: &str) -> bool {
        ["survey", "curve", "id", "time", "mag", "flux", "error", "band", "time_unit", "time_offset", "zero_point"]
            .contains(&keyword)
    }

    pub(crate) fn is_switch(keyword: &str) -> bool {
        Self::arguments().any(|argument| argument.get_id() == keyword && !argument.get_action().takes_values())
    }

    /// A switch takes a boolean, and a list takes a list. Any value may also be the text that the command takes, and
    /// null is the default.
    pub(crate) fn from_keywords(mut keywords: Map<String, Value>) -> Result<Self, Fault> {
        if let Some(name) = keywords.keys().find(|name| Self::arguments().all(|known| known.get_id() != name.as_str()))
        {
            return Err(Fault::UnknownOption { name: name.clone(), similar: most_similar(name, Self::keywords()) });
        }
        keywords.retain(|_, value| !value.is_null());
        let mut spec = Self::deserialize(&keywords).map_err(|error| {
            // serde does not say which field of a flattened struct is at fault.
            let fails_alone = |(name, value): (&String, &Value)| {
                let error = Self::deserialize(&Map::from_iter([(name.clone(), value.clone())])).err()?;
                Some((name.clone(), error))
            };
            let (name, error) = keywords.iter().find_map(fails_alone).unwrap_or((String::new(), error));
            let value = keywords.get(&name).and_then(Value::as_str).map(|text| format!(" {}", escaped(text)));
            Fault::InvalidOption { name, value: value.unwrap_or_default(), problem: error.to_string() }
        })?;
        // Without a model, the columns are all there is to write.
        spec.analysis.features |= spec.model.model.0.is_none() && !spec.analysis.is_active();
        spec.check().map(|()| spec)
    }

    /// Fails if options exclude each other, whatever the input.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        let conflict = |first, second, reason| Err(Fault::Conflict { first, second, reason });
        if self.read.mag.is_some() && self.read.flux.is_some() {
            return conflict("mag", "flux", "a curve has one kind of brightness; give one");
        }
        let lacks_name = |entry: &&String| keep::column(entry).is_empty() || keep::new_name(entry) == Some("");
        if let Some(entry) = self.read.keep.iter().filter(|entry| entry.contains('=')).find(lacks_name) {
            let (value, problem) = (format!(" {}", escaped(entry)), "write COLUMN or COLUMN=NAME".to_owned());
            return Err(Fault::InvalidOption { name: "keep".to_owned(), value, problem });
        }
        if !self.read.bands.is_empty() && !self.read.band_groups.is_empty() {
            return conflict("bands", "band_groups", "a group lists its own bands; give one");
        }
        let is_sequence = self.model.pooling == Some(Pooling::Sequence);
        if self.output.wide && is_sequence {
            return conflict("wide", "pooling=sequence", "sequences differ in length; choose another ‹pooling›");
        }
        let ModelChoice(model) = self.model.model;
        if let Some(option) = self.option_for_a_model().filter(|_| model.is_none()) {
            return conflict(option, "model=none", "nothing is embedded; leave one out");
        }
        let takes_bands_or_errors = model.is_some_and(|model| !model.bands().is_empty() || model.needs_errors());
        let model = lcembed_features::Model { name: self.model.model.name(), takes_bands_or_errors, is_sequence };
        Ok(self.analysis.check(model, self.model.fold.is_some())?)
    }

    /// An option that is set, and that only a model would use.
    fn option_for_a_model(&self) -> Option<&'static str> {
        let ModelSpec { weights, pooling, reduction, fold, precision, .. } = &self.model;
        let options = [
            ("weights", weights.is_some()),
            ("pooling", pooling.is_some()),
            ("reduction", !reduction.is_empty()),
            ("fold", fold.is_some()),
            ("precision", *precision != Precision::default()),
            ("view", !self.analysis.normalised().view.is_empty()),
        ];
        options.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
    }
}

/// The keyword that `name` is probably a slip for.
fn most_similar(name: &str, keywords: Vec<String>) -> Option<String> {
    const LEAST_SIMILARITY: f64 = 0.8;
    let scored = keywords.into_iter().map(|keyword| (strsim::jaro(name, &keyword), keyword));
    let (similarity, keyword) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (similarity >= LEAST_SIMILARITY).then_some(keyword)
}
