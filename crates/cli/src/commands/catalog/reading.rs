//! The options that `embed` and `inspect` share.

use std::ffi::OsString;

use lcembed_catalog::{Condition, Error, ReadOptions, Survey, TimeUnit};

const COLUMNS: &str = "Columns (found from the survey or by their usual names; lc.mag reaches a nested one)";
const OBSERVATIONS: &str = "Observations";
pub const LIMITS: &str = "Limits (sizes take K, M, G or T)";

#[derive(clap::Args)]
pub struct Reading {
    /// Files, folders, HATS catalogues, or s3:// and https:// URLs; - is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<OsString>,

    /// A preset, a preset file, or none [default: recognised from each file]
    #[arg(long, value_name = "NAME|FILE", help_heading = COLUMNS)]
    survey: Option<String>,
    /// Which of the survey's kinds of curve to read [default: the first that the file holds]
    #[arg(long, value_name = "NAME", help_heading = COLUMNS)]
    curve: Option<String>,
    /// The object; with none, each file is one object named after it
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    id: Option<String>,
    /// Write ids as text, even if all are integers
    #[arg(long, help_heading = COLUMNS)]
    text_ids: bool,
    /// The time: days or dates
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    time: Option<String>,
    /// The magnitude
    #[arg(long, value_name = "COL", conflicts_with = "flux", help_heading = COLUMNS)]
    mag: Option<String>,
    /// The flux
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    flux: Option<String>,
    /// The uncertainty, or none
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    error: Option<String>,
    /// The band, or none
    #[arg(long, value_name = "COL", help_heading = COLUMNS)]
    band: Option<String>,
    /// The unit of the times: d, h, min, s, ms, us, ns or yr [default: as declared, else d]
    #[arg(long, value_name = "UNIT", help_heading = COLUMNS)]
    time_unit: Option<TimeUnit>,
    /// The days to add to the times to get MJD
    #[arg(long, value_name = "DAYS", value_parser = finite, allow_negative_numbers = true, help_heading = COLUMNS)]
    time_offset: Option<f64>,
    /// The magnitude of a flux of 1: 31.4 for nJy
    #[arg(long, value_name = "MAG", value_parser = finite, allow_negative_numbers = true, help_heading = COLUMNS)]
    zero_point: Option<f64>,

    /// Only these bands, in this order
    #[arg(long, value_name = "BAND,...", value_delimiter = ',', value_parser = label, help_heading = OBSERVATIONS)]
    bands: Vec<String>,
    /// Only the observations that meet this, such as "magerr < 0.2 and flags & 4 == 0"
    #[arg(long = "where", value_name = "CONDITION", help_heading = OBSERVATIONS)]
    conditions: Vec<Condition>,
    /// Do not embed curves left with fewer points
    #[arg(long, value_name = "N", help_heading = OBSERVATIONS)]
    min_points: Option<usize>,
    /// Skip the survey's quality cuts
    #[arg(long, help_heading = OBSERVATIONS)]
    no_cuts: bool,
    /// Drop magnitudes this far from zero or further [default: 90]
    #[arg(long, value_name = "MAG", value_parser = positive, help_heading = OBSERVATIONS)]
    sentinel: Option<f64>,
    /// Turn flux into magnitudes, and drop what is not positive
    #[arg(long, help_heading = OBSERVATIONS)]
    magnitudes: bool,
    /// Order each curve by phase, with the period in days from this column
    #[arg(long, value_name = "COL", help_heading = OBSERVATIONS)]
    fold: Option<String>,
    /// Fail rather than drop an observation
    #[arg(long, help_heading = OBSERVATIONS)]
    strict: bool,

    /// The memory for a job whose objects' rows are scattered; the rest goes to TMPDIR [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = LIMITS)]
    memory: Option<usize>,
    /// The most points of one object [default: 100000000]
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    max_points: Option<usize>,
    /// The longest line of text [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = LIMITS)]
    max_line_bytes: Option<usize>,
    /// The most columns [default: 100000]
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    max_columns: Option<usize>,
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("give a number")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| *number > 0.0).ok_or("give a positive number")
}

pub fn label(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("a name in the list is empty")
}

/// `512M`, `1.5GiB` or `4096`, in powers of 1024.
pub fn size(text: &str) -> Result<usize, &'static str> {
    let upper = text.to_ascii_uppercase();
    let (number, unit) = upper.split_at(upper.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(upper.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| *known == unit.trim_end_matches('B').trim_end_matches('I'));
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes.filter(|bytes| *bytes >= 1.0).map(|bytes| bytes as usize).ok_or("give a size such as 512M or 2G")
}

impl Reading {
    /// The inputs, not yet looked up, and how to read them.
    pub fn resolve(self) -> Result<(Vec<OsString>, ReadOptions), Error> {
        let mut read = ReadOptions::default();
        read.survey = self.survey.as_deref().map(Survey::load).transpose()?;
        read.curve = self.curve;
        read.id = self.id;
        read.text_ids = self.text_ids;
        read.time = self.time;
        read.mag = self.mag;
        read.flux = self.flux;
        read.error = self.error;
        read.band = self.band;
        read.time_unit = self.time_unit;
        read.time_offset = self.time_offset;
        read.zero_point = self.zero_point;
        read.bands = self.bands;
        read.conditions = self.conditions;
        read.min_points = self.min_points.unwrap_or(read.min_points);
        read.no_cuts = self.no_cuts;
        read.sentinel = self.sentinel.unwrap_or(read.sentinel);
        read.magnitudes = self.magnitudes;
        read.fold = self.fold;
        read.strict = self.strict;
        let limits = &mut read.limits;
        limits.memory = self.memory.unwrap_or(limits.memory);
        limits.points = self.max_points.unwrap_or(limits.points);
        limits.line_bytes = self.max_line_bytes.unwrap_or(limits.line_bytes);
        limits.columns = self.max_columns.unwrap_or(limits.columns);
        Ok((self.inputs, read))
    }
}
