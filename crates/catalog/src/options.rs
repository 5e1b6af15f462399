//! How to read light curves. A field's comment is its line in `--help`, and its name is its keyword in Python.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lcembed_common::options::{OptionName, de, parse};
use lcembed_curves::{Brightness, Cleaning};
use serde::{Deserialize, Deserializer};

use crate::{BandGroup, Condition, Error, Survey, TimeUnit};

const COLUMNS: &str = "Columns (found from the survey or by their usual names; lc.mag reaches a nested one)";
const OBSERVATIONS: &str = "Observations";

/// The user's options for reading light curves.
#[derive(Clone, Debug, Deserialize, clap::Args)]
#[serde(default)]
#[non_exhaustive]
pub struct InputOptions {
    /// A preset, a preset file, or none [default: recognised from each file]
    #[arg(long, value_name = "NAME|FILE", value_parser = Survey::load, help_heading = COLUMNS)]
    #[serde(deserialize_with = "survey")]
    pub survey: Option<Survey>,
    /// Which of the survey's kinds of curve to read [default: the first that the file holds]
    #[arg(long, value_name = "NAME", help_heading = COLUMNS)]
    pub curve: Option<String>,
    /// The object; with none, each file is one object named after it
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    pub id: Option<String>,
    /// Write ids as text, even if all are integers
    #[arg(long, help_heading = COLUMNS)]
    pub text_ids: bool,
    /// The time: days or dates
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    pub time: Option<String>,
    /// The magnitude
    #[arg(long, value_name = "COL", conflicts_with = "flux", help_heading = COLUMNS)]
    pub mag: Option<String>,
    /// The flux
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    pub flux: Option<String>,
    /// The uncertainty, or none
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    pub error: Option<String>,
    /// The band, or none
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    pub band: Option<String>,
    /// The unit of the times: d, h, min, s, ms, us, ns or yr [default: as declared, else d]
    #[arg(long, value_name = "UNIT", help_heading = COLUMNS)]
    #[serde(deserialize_with = "de::optional")]
    pub time_unit: Option<TimeUnit>,
    /// The days to add to the times to get MJD
    #[arg(long, value_name = "DAYS", value_parser = parse::finite, allow_negative_numbers = true)]
    #[arg(help_heading = COLUMNS)]
    #[serde(deserialize_with = "de::finite")]
    pub time_offset: Option<f64>,
    /// The magnitude of a flux of 1: 31.4 for nJy
    #[arg(long, value_name = "MAG", value_parser = parse::finite, allow_negative_numbers = true)]
    #[arg(help_heading = COLUMNS)]
    #[serde(deserialize_with = "de::finite")]
    pub zero_point: Option<f64>,
    /// Copy these columns of each object to the output, such as its position or label
    #[arg(long, value_name = "COL,...", value_delimiter = ',', value_parser = parse::label, help_heading = COLUMNS)]
    #[serde(deserialize_with = "de::list")]
    pub keep: Vec<String>,

    /// Only these bands, in this order
    #[arg(long, value_name = "BAND,...", value_delimiter = ',', value_parser = parse::label)]
    #[arg(help_heading = OBSERVATIONS)]
    #[serde(deserialize_with = "de::list")]
    pub bands: Vec<String>,
    /// For multi-band models: the labels to embed together, as the model's bands; repeat for one row per group
    #[arg(long = "band-group", value_name = "LABEL=BAND,...", conflicts_with = "bands", help_heading = OBSERVATIONS)]
    #[serde(deserialize_with = "de::repeated")]
    pub band_groups: Vec<BandGroup>,
    /// Only the observations that meet this, such as "magerr < 0.2 and flags & 4 == 0"
    #[arg(id = "where", long, value_name = "CONDITION", help_heading = OBSERVATIONS)]
    #[serde(rename = "where", deserialize_with = "de::repeated")]
    pub conditions: Vec<Condition>,
    /// Do not embed curves left with fewer points
    #[arg(long, value_name = "N", default_value_t, help_heading = OBSERVATIONS)]
    #[serde(deserialize_with = "de::parsed")]
    pub min_points: usize,
    /// Skip the survey's quality cuts
    #[arg(long, help_heading = OBSERVATIONS)]
    pub no_cuts: bool,
    /// Drop magnitudes this far from zero or further
    #[arg(long, value_name = "MAG", value_parser = parse::positive, default_value_t = Cleaning::DEFAULT_SENTINEL)]
    #[arg(help_heading = OBSERVATIONS)]
    #[serde(deserialize_with = "de::positive")]
    pub sentinel: f64,
    /// Turn flux into magnitudes, and drop what is not positive
    #[arg(long, help_heading = OBSERVATIONS)]
    pub magnitudes: bool,
    /// Read a file that says it lacks some of its rows, such as a VOTable with OVERFLOW
    #[arg(long, help_heading = OBSERVATIONS)]
    pub allow_incomplete: bool,
    /// Fail rather than drop an observation
    #[arg(long, help_heading = OBSERVATIONS)]
    pub strict: bool,

    #[command(flatten)]
    #[serde(flatten)]
    pub limits: Limits,
}

/// What a caller asks of a reader: the user's options, to which it dereferences, and what to hand out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    pub input: InputOptions,
    /// Read only this share of the objects.
    pub shard: Option<Share>,
    pub model: ModelNeeds,
    /// Of a file of several tables, also those that hold no light curves.
    pub(crate) takes_every_table: bool,
    /// A column of periods to hand out with each object, and the option that named it.
    pub period_column: Option<(String, OptionName<'static>)>,
    /// Raise it to stop with [`Error::Cancelled`].
    pub cancel: Arc<AtomicBool>,
}

impl Deref for ReadOptions {
    type Target = InputOptions;

    fn deref(&self) -> &InputOptions {
        &self.input
    }
}

impl DerefMut for ReadOptions {
    fn deref_mut(&mut self) -> &mut InputOptions {
        &mut self.input
    }
}

fn survey<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Survey>, D::Error> {
    de::with(input, Survey::load).map(Some)
}

impl Default for InputOptions {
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
            sentinel: Cleaning::DEFAULT_SENTINEL,
            no_cuts: false,
            conditions: Vec::new(),
            min_points: 0,
            bands: Vec::new(),
            band_groups: Vec::new(),
            keep: Vec::new(),
            allow_incomplete: false,
            strict: false,
            limits: Limits::default(),
        }
    }
}

impl ReadOptions {
    /// Fails once the cancel flag is raised.
    pub fn check_cancel(&self) -> Result<(), Error> {
        if self.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// What the model asks of its curves.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelNeeds {
    /// Empty for a model that takes one band at a time.
    pub bands: Vec<String>,
    pub errors: bool,
    /// Give the errors that there are, NaN for the others, and drop nothing for their sake.
    pub optional_errors: bool,
    /// `None` for a model that takes magnitudes or flux as they are.
    pub brightness: Option<Brightness>,
    /// The first input. Inputs of another kind of brightness, or in a multiple of its unit, are converted or refused.
    pub like: Option<crate::Layout>,
}

/// Sizes above which an input is refused, and the memory for grouping.
#[derive(Clone, Copy, Debug, Deserialize, clap::Args)]
#[serde(default)]
#[non_exhaustive]
pub struct Limits {
    /// The memory for a job whose objects' rows are scattered, at least 1M; the rest goes to TMPDIR [default: 256M]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    #[arg(default_value_t = Limits::default().memory, hide_default_value = true, help_heading = Limits::HEADING)]
    #[serde(deserialize_with = "de::size")]
    pub memory: usize,
    /// The most points of one object
    #[arg(id = "max_points", long = "max-points", value_name = "N", default_value_t = Limits::default().points)]
    #[arg(help_heading = Limits::HEADING)]
    #[serde(rename = "max_points", deserialize_with = "de::parsed")]
    pub points: usize,
    /// The longest line of text [default: 64M]
    #[arg(id = "max_line_bytes", long = "max-line-bytes", value_name = "SIZE", value_parser = parse::size)]
    #[arg(default_value_t = Limits::default().line_bytes, hide_default_value = true, help_heading = Limits::HEADING)]
    #[serde(rename = "max_line_bytes", deserialize_with = "de::size")]
    pub line_bytes: usize,
    /// The most columns
    #[arg(id = "max_columns", long = "max-columns", value_name = "N", default_value_t = Limits::default().columns)]
    #[arg(help_heading = Limits::HEADING)]
    #[serde(rename = "max_columns", deserialize_with = "de::parsed")]
    pub columns: usize,
    /// Maximum size of an archive's contents, which are unpacked into TMPDIR [default: 128G]
    #[arg(id = "max_unpacked_bytes", long = "max-unpacked-bytes", value_name = "SIZE", value_parser = parse::size)]
    #[arg(default_value_t = Limits::default().unpacked_bytes, hide_default_value = true, help_heading = Limits::HEADING)]
    #[serde(rename = "max_unpacked_bytes", deserialize_with = "de::size")]
    pub unpacked_bytes: usize,
}

impl Limits {
    /// Where `--help` lists limits.
    pub const HEADING: &str = "Limits (sizes take K, M, G or T)";
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            points: 100_000_000,
            line_bytes: 64 << 20,
            columns: 100_000,
            unpacked_bytes: 128 << 30,
            memory: 256 << 20,
        }
    }
}

/// One of `count` equal shares of some numbered items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub index: u64,
    pub count: u64,
}

impl Share {
    /// Whether item `number` belongs to this share.
    pub fn owns(self, number: u64) -> bool {
        number % self.count == self.index
    }
}
