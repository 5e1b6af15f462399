//! Observations, and the tables that their small numbers point into.

use std::collections::HashMap;
use std::sync::Arc;

use lcembed_curves::Brightness;

use crate::Survey;

/// One observation, kept or not.
#[derive(Clone, Copy, Default)]
pub(crate) struct Point {
    /// In the file's own units, as are `value` and `error`.
    pub stored_time: f64,
    pub mjd: f64,
    pub value: f64,
    pub error: f64,
    /// What `value` and `error` are multiplied by to be in the unit.
    pub gain: f64,
    pub band: u16,
    pub unit: u16,
    pub fate: u16,
    /// Whether the survey says that its difference from the reference is negative.
    pub is_negative: bool,
}

impl Point {
    pub const KEPT: u16 = 0;
    /// No observation: it says that an object, and perhaps a band, exists.
    pub const PLACEHOLDER: u16 = 1;
    /// Any other fate is a reason to drop the point.
    const FIRST_REASON: u16 = 2;
    pub const NO_BAND: u16 = 0;
}

/// Some or all of the observations of one object.
#[derive(Default)]
pub(crate) struct Object {
    pub id: String,
    /// The index of the first input that holds it.
    pub input: usize,
    /// The `--keep` columns, then the period, as text.
    pub fields: Vec<Option<String>>,
    pub points: Vec<Point>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Band {
    /// As in the file; `None` for no band.
    pub label: Option<Arc<str>>,
    /// As in the output.
    pub name: Option<Arc<str>>,
    /// As multi-band models call it.
    pub model_name: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Unit {
    pub brightness: Brightness,
    pub drops_repeats: bool,
}

pub(crate) struct Dictionary {
    pub bands: Vec<Band>,
    band_numbers: HashMap<Band, u16>,
    pub units: Vec<Unit>,
    reasons: Vec<String>,
    /// The fates that a survey's quality cuts give.
    pub flagged: Vec<u16>,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            bands: vec![Band::default()],
            band_numbers: HashMap::new(),
            units: Vec::new(),
            reasons: Vec::new(),
            flagged: Vec::new(),
        }
    }
}

fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> u16 {
    let known = items.iter().position(|known| *known == item);
    known.unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    }) as u16
}

impl Dictionary {
    pub fn band(&mut self, label: &str, survey: &Survey) -> Result<u16, String> {
        let label = label.trim_matches(|letter: char| letter.is_whitespace() || letter == '\0');
        // A column of integer codes turns into floats once it holds a null.
        let label = label.strip_suffix(".0").filter(|code| code.parse::<i64>().is_ok()).unwrap_or(label);
        // `None` and `-` may be what an observer calls the clear filter.
        if ["", "NaN", "nan", "NA", "N/A", "<NA>", "null", "NULL"].contains(&label) {
            return Ok(Point::NO_BAND);
        }
        let name = survey.bands.get(label).map_or(label, String::as_str);
        let model_name = survey.model_bands.get(name).map_or(name, String::as_str);
        let band = Band { label: Some(label.into()), name: Some(name.into()), model_name: Some(model_name.into()) };
        if let Some(&number) = self.band_numbers.get(&band) {
            return Ok(number);
        }
        let too_many = |_| format!("it holds over {} labels, so it is no band; pick another with --band", u16::MAX);
        let number = u16::try_from(self.bands.len()).map_err(too_many)?;
        self.bands.push(band.clone());
        self.band_numbers.insert(band, number);
        Ok(number)
    }

    pub fn unit(&mut self, unit: Unit) -> u16 {
        intern(&mut self.units, unit)
    }

    pub fn fate(&mut self, reason: &str) -> u16 {
        Point::FIRST_REASON + intern(&mut self.reasons, reason.to_owned())
    }

    pub fn reason(&self, fate: u16) -> &str {
        &self.reasons[usize::from(fate - Point::FIRST_REASON)]
    }
}
