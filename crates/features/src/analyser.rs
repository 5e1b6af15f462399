//! One call for each object: its columns, and its curves on the grid of phases.

use std::cell::LazyCell;

use lcembed_curves::{Curve, CurveBuf};
use lcembed_kernels::{HARMONICS, Isa};

use crate::fit::Fit;
use crate::fold::{Fold, is_period};
use crate::joined::{Band, Joined};
use crate::options::{Options, View};
use crate::period::{MIN_POINTS, NoPeriod, Search};
use crate::summary::{self, MEDIAN, OF_FOLD, OF_PEAK, OF_VALUES};

/// The column that holds the period, in days.
pub const PERIOD: &str = "period";
/// The column that holds the share of the variance that four harmonics of the period explain.
pub const PERIOD_POWER: &str = "period_power";

/// Works out what some [`Options`] ask for.
#[derive(Clone, Debug)]
pub struct Analyser {
    isa: Isa,
    options: Options,
    bands: Vec<String>,
    columns: Vec<String>,
}

/// What was found for one object.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Analysis {
    /// One for each of [`Analyser::columns`].
    pub values: Vec<Option<f64>>,
    /// Why there is no period, if there is none.
    pub no_period: Option<NoPeriod>,
    /// With the phase view, one for each curve: `None` without a period, and empty if it has under five points.
    pub phase_curves: Vec<Option<CurveBuf>>,
}

impl Analyser {
    /// Each of `bands` has a colour with the next, so they go from blue to red.
    pub fn new(options: &Options, bands: &[String]) -> Self {
        let mut columns = Vec::from([PERIOD, PERIOD_POWER].map(str::to_owned));
        if options.features {
            columns.extend([MEDIAN].into_iter().chain(OF_VALUES).chain(OF_PEAK).chain(OF_FOLD).map(str::to_owned));
            columns.extend(bands.windows(2).map(|pair| format!("f_{}_minus_{}", pair[0], pair[1])));
        }
        Self { isa: Isa::best(), options: options.clone(), bands: bands.to_vec(), columns }
    }

    /// Runs the kernels of this instruction set, not the fastest.
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// The names of the columns, which are the same for every object.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Analyses the object that has these curves, each with the name of its band. `given_period` is its entry in
    /// [`Options::period_column`].
    pub fn analyse(&self, curves: &[(Option<&str>, Curve<'_>)], given_period: Option<f64>) -> Analysis {
        let bands: Vec<_> = curves.iter().map(|(_, curve)| Band::new(curve)).collect();
        let (joined, range) = (Joined::new(&bands), self.options.range());
        let search = LazyCell::new(|| {
            joined.as_ref().map_or(Err(NoPeriod::TooFewPoints), |joined| Search::new(self.isa, &joined.series, range))
        });
        let period = match self.options.period_column() {
            Some(_) => given_period.filter(|period| is_period(*period)).ok_or(NoPeriod::NotGiven),
            None => search.as_ref().map_err(|reason| *reason).and_then(Search::period),
        };
        let fitted = joined.as_ref().filter(|joined| joined.series.len() >= MIN_POINTS).zip(period.ok());
        let fitted = fitted.map(|(joined, period)| (joined, period, Fit::new(&joined.series, 1.0 / period)));

        let power = fitted.as_ref().map(|(joined, _, fit)| fit.explained(HARMONICS) / joined.series.variance);
        let mut values = vec![period.unwrap_or(f64::NAN), power.unwrap_or(f64::NAN)];
        if self.options.features {
            values.push(summary::level(&bands));
            values.extend(joined.as_ref().map_or([f64::NAN; OF_VALUES.len()], summary::of_values));
            let peak = joined.as_ref().zip(search.as_ref().ok().and_then(Search::highest_peak));
            values.extend(peak.map_or([f64::NAN; OF_PEAK.len()], |(joined, at)| summary::of_peak(&joined.series, at)));
            values.extend(fitted.map_or([f64::NAN; OF_FOLD.len()], |(joined, period, fit)| {
                summary::of_fold(self.isa, joined, period, &fit, range)
            }));
            let named = |name: &str| curves.iter().position(|(band, _)| *band == Some(name)).map(|index| &bands[index]);
            values.extend(self.bands.windows(2).map(|pair| {
                named(&pair[0]).zip(named(&pair[1])).map_or(f64::NAN, |(blue, red)| summary::colour(blue, red))
            }));
        }

        let mut phase_curves = Vec::new();
        if self.options.view.contains(&View::Phase) {
            let fold = period.ok().map(|period| match &joined {
                Some(joined) => Fold::of(joined, period),
                None => Fold::from_start(period),
            });
            phase_curves.extend(bands.iter().map(|band| fold.map(|fold| fold.grid(band))));
        }
        let values = values.into_iter().map(|value| value.is_finite().then_some(value)).collect();
        Analysis { values, no_period: period.err(), phase_curves }
    }
}
