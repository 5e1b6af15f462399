//! What a job may ask of this crate, and which requests make no sense.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use clap::Args;
use lcembed_common::options::de;
use serde::Deserialize;

use crate::fold::is_period;
use crate::period::{DEFAULT_MIN_PERIOD, PeriodRange};
use crate::wavelength::Wavelength;

const HEADING: &str = "Periods and features";

/// Periods, views and features.
#[derive(Args, Clone, Debug, Default, PartialEq, Deserialize)]
#[group(skip)]
#[serde(default)]
pub struct Options {
    /// Add the columns period and period_power: search all bands together, or take the period in days from a column
    #[arg(long, value_name = "auto|COL", help_heading = HEADING)]
    pub period: Option<PeriodSource>,
    /// The shortest period to search [default: 0.04, or less if the cadence is faster]
    #[arg(long, value_name = "DAYS", allow_negative_numbers = true, help_heading = HEADING)]
    #[serde(deserialize_with = "de::optional")]
    pub min_period: Option<f64>,
    /// The longest period to search [default: half of each object's span]
    #[arg(long, value_name = "DAYS", allow_negative_numbers = true, help_heading = HEADING)]
    #[serde(deserialize_with = "de::optional")]
    pub max_period: Option<f64>,
    /// Embed the curve as observed (time), folded (phase), or on a grid that suits its kind (shape); several are joined [default: time]
    #[arg(long, value_name = "time,phase,shape", value_delimiter = ',', help_heading = HEADING)]
    #[serde(deserialize_with = "de::list")]
    pub view: Vec<View>,
    /// Add the column variability, and the numbers f_*: moments, a Fourier fit, eclipses, red noise, an event and colours
    #[arg(long, help_heading = HEADING)]
    pub features: bool,
    /// The wavelengths in ångströms of bands that lack a usual name, for an event's temperature and colours
    #[arg(long, value_name = "BAND=Å,...", value_delimiter = ',', help_heading = HEADING)]
    #[serde(deserialize_with = "de::list")]
    pub wavelengths: Vec<Wavelength>,
}

/// Where periods come from.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub enum PeriodSource {
    /// The search.
    Auto,
    /// This column of the input, in days.
    Column(String),
}

impl From<String> for PeriodSource {
    fn from(text: String) -> Self {
        if text.eq_ignore_ascii_case("auto") { Self::Auto } else { Self::Column(text) }
    }
}

impl fmt::Display for PeriodSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Column(name) => name,
        })
    }
}

impl FromStr for PeriodSource {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.to_owned().into())
    }
}

/// A form in which a model sees a curve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// As it was observed.
    Time,
    /// Folded onto a fixed grid of phases.
    Phase,
    /// As `Phase` if the object has a period, and else on a grid of times round its peak.
    Shape,
}

impl View {
    const ALL: [Self; 3] = [Self::Time, Self::Phase, Self::Shape];
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Time => "time",
            Self::Phase => "phase",
            Self::Shape => "shape",
        })
    }
}

impl FromStr for View {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let view = Self::ALL.into_iter().find(|view| name.trim().eq_ignore_ascii_case(&view.to_string()));
        view.ok_or_else(|| Error::UnknownView(name.to_owned()))
    }
}

/// What decides the views that a model can take.
#[derive(Clone, Copy, Debug)]
pub struct Model<'a> {
    pub name: &'a str,
    /// Whether it takes several bands at once, or uncertainties.
    pub takes_bands_or_errors: bool,
    /// Whether its embedding has a row for each token.
    pub is_sequence: bool,
}

/// Options that cannot be met.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("there is no view {0:?}; give time, phase or shape, or several with commas")]
    UnknownView(String),
    #[error("{0:?} is no wavelength; give a band and its ångströms, from 100 to 10 million, as in g=4800")]
    NotAWavelength(String),
    #[error("‹wavelengths› serve ‹features› and ‹view=shape›; give one of those, or leave it out")]
    UnusedWavelengths,
    #[error("‹{option}={days}› is no period; give a positive number of days")]
    NotAPeriod { option: &'static str, days: f64 },
    #[error("‹max_period={max}› is not above ‹min_period={min}›; widen the range")]
    EmptyRange { min: f64, max: f64 },
    #[error("‹{option}› limits a search, and there is none; give ‹period=auto›, or leave it out")]
    RangeWithoutSearch { option: &'static str },
    #[error(
        "{model} takes an object's bands together, with their dates and errors, which ‹view={view}› lacks; use \
         ‹view=time›, or a model of one band such as chronos-bolt-tiny"
    )]
    NoGridView { model: String, view: View },
    #[error("sequences differ in length, so two views cannot be joined; give one ‹view›, or another ‹pooling›")]
    JoinedSequences,
    #[error(
        "‹fold› replaces the times that ‹period›, ‹view› and ‹features› need; give its column to ‹period› instead, \
         with ‹view=phase›"
    )]
    AlreadyFolded,
}

impl Options {
    /// Whether anything is asked for. The grids and the features need a period, so they imply the search.
    pub fn is_active(&self) -> bool {
        self.period.is_some() || self.features || self.grid_view().is_some()
    }

    /// The first view other than the curve as observed.
    fn grid_view(&self) -> Option<View> {
        self.view.iter().copied().find(|view| *view != View::Time)
    }

    /// The column that gives the periods, if they are not searched for.
    pub fn period_column(&self) -> Option<&str> {
        match &self.period {
            Some(PeriodSource::Column(name)) => Some(name),
            _ => None,
        }
    }

    /// The views in the order in which they are joined, whatever order they were asked for in.
    pub fn views(&self) -> Vec<View> {
        let is_wanted = |view: &View| self.view.contains(view) || self.view.is_empty() && *view == View::Time;
        View::ALL.into_iter().filter(is_wanted).collect()
    }

    /// The same request in the one spelling that is stored and compared.
    pub fn normalised(&self) -> Self {
        Self {
            period: self.period.clone().or(self.is_active().then_some(PeriodSource::Auto)),
            view: if self.grid_view().is_some() { self.views() } else { Vec::new() },
            ..self.clone()
        }
    }

    pub(crate) fn range(&self) -> PeriodRange {
        PeriodRange { min: self.min_period, max: self.max_period }
    }

    /// Refuses what makes no sense for this model. `is_folded` says that the reader folds the curves.
    pub fn check(&self, model: Model<'_>, is_folded: bool) -> Result<(), Error> {
        // The features search for a second period even when the first is given.
        let is_searching = self.features || self.is_active() && self.period_column().is_none();
        for (option, days) in [("min_period", self.min_period), ("max_period", self.max_period)] {
            match days {
                Some(days) if !is_period(days) => return Err(Error::NotAPeriod { option, days }),
                Some(_) if !is_searching => return Err(Error::RangeWithoutSearch { option }),
                _ => {}
            }
        }
        let (min, max) = (self.min_period.unwrap_or(DEFAULT_MIN_PERIOD), self.max_period.unwrap_or(f64::INFINITY));
        if min >= max {
            Err(Error::EmptyRange { min, max })
        } else if self.is_active() && is_folded {
            Err(Error::AlreadyFolded)
        } else if let Some(view) = self.grid_view().filter(|_| model.takes_bands_or_errors) {
            Err(Error::NoGridView { model: model.name.to_owned(), view })
        } else if !(self.wavelengths.is_empty() || self.features || self.view.contains(&View::Shape)) {
            Err(Error::UnusedWavelengths)
        } else if self.views().len() > 1 && model.is_sequence {
            Err(Error::JoinedSequences)
        } else {
            Ok(())
        }
    }
}
