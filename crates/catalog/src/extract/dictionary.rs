//! Observations, and the dictionary that numbers their bands, units and drop reasons.

use std::collections::HashMap;
use std::sync::Arc;

use lcembed_curves::Brightness;

use crate::Survey;
use crate::error::{Fault, InputFault, Parsed};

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
    /// One of the two below, or the number of a reason in the dictionary.
    pub drop_reason: u16,
    /// Whether the survey says that its difference from the reference is negative.
    pub is_negative: bool,
}

impl Point {
    pub const KEPT: u16 = 0;
    /// A marker for an object or a band that has no observations.
    pub const NO_OBSERVATION: u16 = 1;
    const FIRST_REASON: u16 = 2;
    pub const NO_BAND: u16 = 0;

    pub fn no_observation(band: u16) -> Self {
        Self { band, drop_reason: Self::NO_OBSERVATION, ..Self::default() }
    }

    pub fn is_kept(&self) -> bool {
        self.drop_reason == Self::KEPT
    }

    pub fn is_observation(&self) -> bool {
        self.drop_reason != Self::NO_OBSERVATION
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Band {
    /// As in the file; `None` for no band.
    pub label: Option<Arc<str>>,
    /// As in the output.
    pub name: Option<Arc<str>>,
    /// As multi-band models call it.
    pub model_name: Option<Arc<str>>,
    /// A column such as `telescope`, and its label. Each label's part of a band has a number of its own.
    pub source: Option<(Arc<str>, Arc<str>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Unit {
    pub brightness: Brightness,
    /// What its curves are converted to, if that is the other kind of brightness.
    pub output: Option<Brightness>,
    /// These two are those of its [`Part`](crate::mapping::Part).
    pub is_signed: bool,
    pub levels_sources: bool,
    pub drops_repeats: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Reason {
    pub text: Arc<str>,
    /// Whether it is a survey's quality cut, which drops points that do have a value.
    pub is_quality_cut: bool,
}

/// Each batch has its own, so that batches can be read side by side.
#[derive(Clone)]
pub(crate) struct Dictionary {
    pub bands: Vec<Band>,
    band_numbers: HashMap<Band, u16>,
    pub units: Vec<Unit>,
    reasons: Vec<Reason>,
    /// Whether any time may be a placeholder, or too far from the others.
    pub has_odd_times: bool,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            bands: vec![Band::default()],
            band_numbers: HashMap::new(),
            units: Vec::new(),
            reasons: Vec::new(),
            has_odd_times: false,
        }
    }
}

/// Maps the numbers of one dictionary to those of another.
pub(crate) struct Renumbering {
    bands: Vec<u16>,
    units: Vec<u16>,
    drop_reasons: Vec<u16>,
}

impl Renumbering {
    pub fn apply(&self, point: &Point) -> Point {
        Point {
            band: self.bands[usize::from(point.band)],
            unit: if point.is_observation() { self.units[usize::from(point.unit)] } else { 0 },
            drop_reason: self.drop_reasons[usize::from(point.drop_reason)],
            ..*point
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
    pub const MOST_BANDS: usize = u16::MAX as usize;

    pub fn too_many_bands() -> Fault {
        let limit = Self::MOST_BANDS;
        let problem = format!("found over {limit} band labels, which is the limit; pick another column with ‹band›");
        Fault::of_kind(InputFault::OverLimit, problem)
    }

    pub fn band(&mut self, label: &str, survey: &Survey) -> Parsed<u16> {
        let label = label.trim_matches(|letter: char| letter.is_whitespace() || letter == '\0');
        // A column of integer codes turns into floats once it holds a null.
        let label = label.strip_suffix(".0").filter(|code| code.parse::<i64>().is_ok()).unwrap_or(label);
        // `None` and `-` may be what an observer calls the clear filter.
        if ["", "NaN", "nan", "NA", "N/A", "<NA>", "null", "NULL"].contains(&label) {
            return Ok(Point::NO_BAND);
        }
        let name = survey.bands.get(label).map_or(label, String::as_str);
        let model_name = survey.model_bands.get(name).map_or(name, String::as_str);
        self.add_band(&Band {
            label: Some(label.into()),
            name: Some(name.into()),
            model_name: Some(model_name.into()),
            source: None,
        })
    }

    pub fn add_band(&mut self, band: &Band) -> Parsed<u16> {
        if let Some(&number) = self.band_numbers.get(band) {
            return Ok(number);
        }
        let number = u16::try_from(self.bands.len()).map_err(|_| Self::too_many_bands())?;
        self.bands.push(band.clone());
        self.band_numbers.insert(band.clone(), number);
        Ok(number)
    }

    pub fn unit(&mut self, unit: Unit) -> u16 {
        intern(&mut self.units, unit)
    }

    pub fn drop_reason(&mut self, text: &str) -> u16 {
        match self.reasons.iter().position(|known| *known.text == *text && !known.is_quality_cut) {
            Some(index) => Point::FIRST_REASON + index as u16,
            None => self.add_reason(Reason { text: text.into(), is_quality_cut: false }),
        }
    }

    pub fn add_reason(&mut self, reason: Reason) -> u16 {
        Point::FIRST_REASON + intern(&mut self.reasons, reason)
    }

    pub fn reason(&self, drop_reason: u16) -> &Reason {
        &self.reasons[usize::from(drop_reason - Point::FIRST_REASON)]
    }

    /// Adds what `other` holds, so that its points can join ours.
    pub fn absorb(&mut self, other: &Self) -> Parsed<Renumbering> {
        self.has_odd_times |= other.has_odd_times;
        let mut bands = vec![Point::NO_BAND];
        for band in &other.bands[1..] {
            bands.push(self.add_band(band)?);
        }
        let units = other.units.iter().map(|unit| self.unit(*unit)).collect();
        let reasons = other.reasons.iter().map(|reason| self.add_reason(reason.clone()));
        Ok(Renumbering { bands, units, drop_reasons: (0..Point::FIRST_REASON).chain(reasons).collect() })
    }
}
