//! One call for each object: its kind of variability, its columns, and its curves on grids.

use std::cell::LazyCell;

use lcembed_curves::{Curve, CurveBuf};
use lcembed_kernels::{HARMONICS, Isa};

use crate::band::Band;
use crate::cadence::Resampled;
use crate::competition::{Competition, Variability, Verdict};
use crate::event::{Event, Peak};
use crate::fit::Fit;
use crate::fold::{Fold, is_period};
use crate::grids;
use crate::joined::Joined;
use crate::options::{Options, View};
use crate::period::{MIN_POINTS, NoPeriod, PeriodRange};
use crate::search::Scope;
use crate::summary::{
    self, MEDIAN, OF_ECLIPSES, OF_FOLD, OF_PEAK, OF_PROCESS, OF_RAINBOW, OF_RED_NOISE, OF_VALUES, SLOPES,
};
use crate::wavelength::wavelength_of;

/// The column that holds the period, in days.
pub const PERIOD: &str = "period";
/// The column that holds the share of the variance that four harmonics of the period explain.
pub const PERIOD_POWER: &str = "period_power";
/// The column that holds the name of the [`Variability`].
pub const VARIABILITY: &str = "variability";

/// The ending of each colour's name at an event's peak and after it, and its days since the peak.
const EVENT_COLOURS: [(&str, f64); 2] = [("peak", 0.0), ("late", 30.0)];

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
    /// With the features, unless the object has too few points to tell.
    pub variability: Option<Variability>,
    /// Why there is no period, if there is none.
    pub no_period: Option<NoPeriod>,
    /// With the phase view, one for each curve: `None` without a period, and empty if it has under five points.
    pub phase_curves: Vec<Option<CurveBuf>>,
    /// With the shape view, one for each curve. They are empty if the whole object has under five points.
    pub shape_curves: Vec<CurveBuf>,
}

/// The period, in days, of the object that has these bands.
pub fn find_period(curves: &[Curve<'_>], range: PeriodRange) -> Result<f64, NoPeriod> {
    let options = Options { min_period: range.min, max_period: range.max, ..Options::default() };
    let analysis =
        Analyser::new(&options, &[]).analyse(&Vec::from_iter(curves.iter().map(|&curve| (None, curve))), None);
    analysis.values[0].ok_or(analysis.no_period.unwrap_or(NoPeriod::NoPeak))
}

/// The numbers of a group of columns, or NaN for each.
fn or_nulls<const N: usize>(numbers: Option<[f64; N]>) -> [f64; N] {
    numbers.unwrap_or([f64::NAN; N])
}

impl Analyser {
    /// Each of `bands` has a colour with the next, so they go from blue to red.
    pub fn new(options: &Options, bands: &[String]) -> Self {
        let mut columns = Vec::from([PERIOD, PERIOD_POWER].map(str::to_owned));
        if options.features {
            let groups: [&[&str]; 8] =
                [&[MEDIAN], &OF_VALUES, &OF_PEAK, &OF_FOLD, &OF_ECLIPSES, &OF_RED_NOISE, &OF_RAINBOW, &OF_PROCESS];
            columns.extend(groups.concat().into_iter().map(str::to_owned));
            columns.extend(SLOPES.map(|(name, _)| name.to_owned()));
            let colours = || bands.windows(2).map(|pair| format!("f_{}_minus_{}", pair[0], pair[1]));
            columns.extend(colours());
            columns
                .extend(EVENT_COLOURS.iter().flat_map(|(when, _)| colours().map(move |name| format!("{name}_{when}"))));
        }
        Self { isa: Isa::best(), options: options.clone(), bands: bands.to_vec(), columns }
    }

    /// Runs the kernels of this instruction set, not the fastest.
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// The names of the columns of numbers, which are the same for every object.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// Whether [`Analysis::variability`] is wanted as the column [`VARIABILITY`].
    pub fn has_variability(&self) -> bool {
        self.options.features
    }

    /// Analyses the object that has these curves, each with the name of its band. `given_period` is its entry in
    /// [`Options::period_column`].
    pub fn analyse(&self, curves: &[(Option<&str>, Curve<'_>)], given_period: Option<f64>) -> Analysis {
        let Options { features, view, wavelengths, .. } = &self.options;
        let band = |(name, curve): &(Option<&str>, Curve<'_>)| {
            Band::new(curve, name.and_then(|name| wavelength_of(name, wavelengths)))
        };
        let (bands, places) = Band::in_fixed_order(curves.iter().map(band).collect());
        let given = self.options.period_column().map(|_| given_period.filter(|period| is_period(*period)));

        let range = self.options.range();
        let resampled = Resampled::new(self.isa, &bands, range, given.flatten().map(f64::recip));
        let joined = Joined::new(&resampled.bands);
        let scope = (joined.as_ref().ok_or(NoPeriod::TooFewPoints))
            .and_then(|joined| Scope::new(self.isa, &joined.series, range, resampled.highest));
        let competition = joined.as_ref().map(|joined| Competition::new(&resampled.bands, joined));
        let verdict = (competition.as_ref().filter(|_| *features || given.is_none()))
            .map(|competition| competition.run(scope.as_ref().map_err(|reason| *reason), given.flatten()));
        let period = match given {
            Some(given) => given.ok_or(NoPeriod::NotGiven),
            None => verdict.as_ref().map_or(Err(NoPeriod::TooFewPoints), |verdict| verdict.period),
        };

        let in_phase = verdict.as_ref().and_then(|verdict| verdict.in_phase.as_ref()).or(joined.as_ref());
        let fitted = in_phase.filter(|joined| joined.series.len() >= MIN_POINTS).zip(period.ok());
        let fitted = fitted.map(|(joined, period)| (joined, period, Fit::new(&joined.series, 1.0 / period, HARMONICS)));
        let power = fitted.as_ref().map(|(joined, _, fit)| fit.explained(HARMONICS) / joined.series.variance);
        let mut values = vec![period.unwrap_or(f64::NAN), power.unwrap_or(f64::NAN)];

        // Bands of one or two points make no joined curve, yet together they can show an event.
        let sparse_event = LazyCell::new(|| Event::new(&resampled.bands));
        let event = || competition.as_ref().map_or_else(|| sparse_event.as_ref(), Competition::event);
        let peak = LazyCell::new(|| event().and_then(|event| Some((event, Peak::new(&event.photometry)?))));
        if *features {
            values.push(summary::level(&bands));
            let whole = resampled.is_binned().then(|| Joined::new(&bands)).flatten();
            values.extend(or_nulls(whole.as_ref().or(joined.as_ref()).map(summary::of_values)));
            let found = joined.as_ref().zip(verdict.as_ref());
            let highest = found.and_then(|(joined, verdict)| Some((joined, verdict.highest_peak?)));
            values.extend(or_nulls(highest.map(|(joined, frequency)| summary::of_peak(&joined.series, frequency))));
            let of_fold = |(joined, period, fit)| summary::of_fold(scope.as_ref().ok(), joined, period, &fit);
            values.extend(or_nulls(fitted.map(of_fold)));
            values.extend(or_nulls(found.and_then(|(_, verdict)| verdict.eclipses.as_ref()).map(summary::of_eclipses)));
            values.extend(or_nulls(found.map(|(joined, verdict)| summary::of_red_noise(joined, &verdict.red_noise))));

            let peak = if period.is_err() { peak.as_ref() } else { None };
            let odds = || competition.as_ref().and_then(Competition::event_odds);
            values.extend(or_nulls(peak.map(|(event, _)| summary::of_rainbow(event, odds()))));
            values.extend(or_nulls(peak.map(|(event, peak)| summary::of_process(event, peak))));
            let slopes =
                |(event, peak): &(&Event, Peak)| SLOPES.map(|(_, days)| peak.spectral_slope(&event.photometry, days));
            values.extend(or_nulls(peak.map(slopes)));
            let named = |name: &String| curves.iter().position(|(band, _)| *band == Some(name)).map(|at| places[at]);
            values.extend(self.colours(&bands, &Vec::from_iter(self.bands.iter().map(named)), peak));
        }

        let wants = |wanted: View| view.contains(&wanted);
        let fold = period.ok().filter(|_| wants(View::Phase) || wants(View::Shape));
        let fold = fold.map(|period| fold_of(period, in_phase, verdict.as_ref().filter(|_| given.is_none())));
        let folded = Vec::from_iter(resampled.bands.iter().map(|band| fold.map(|fold| fold.grid(band))));
        let shape = |&at: &usize| match (fold.zip(in_phase), &folded[at]) {
            (_, Some(grid)) if !grid.time.is_empty() => grid.clone(),
            (Some((fold, joined)), _) => grids::of_joined_fold(fold, joined, &bands, at),
            _ => peak.as_ref().map_or_else(CurveBuf::default, |(event, peak)| grids::of_event(event, peak, &bands, at)),
        };
        let if_finite =
            |grid: CurveBuf| if grid.value.iter().all(|value| value.is_finite()) { grid } else { CurveBuf::default() };
        let has_enough = joined.as_ref().is_some_and(|joined| joined.series.len() >= 5);
        Analysis {
            values: values.into_iter().map(|value| value.is_finite().then_some(value)).collect(),
            variability: verdict.as_ref().filter(|_| *features && has_enough).map(|verdict| verdict.variability),
            no_period: period.err(),
            phase_curves: places.iter().filter(|_| wants(View::Phase)).map(|&at| folded[at].clone()).collect(),
            shape_curves: places.iter().filter(|_| wants(View::Shape)).map(shape).map(if_finite).collect(),
        }
    }

    /// The colours of the medians, then those of the event. `places` has the index into `bands` of each band of
    /// the columns.
    fn colours(&self, bands: &[Band], places: &[Option<usize>], peak: Option<&(&Event, Peak)>) -> Vec<f64> {
        // The medians of difference flux are its baseline, which says nothing of the object.
        let has_medians = !Band::is_difference_flux(bands);
        let of_medians = |pair: &[Option<usize>]| Some(summary::colour(&bands[pair[0]?], &bands[pair[1]?]));
        let mut colours = Vec::from_iter(places.windows(2).map(|pair| of_medians(pair).filter(|_| has_medians)));
        for (_, days) in EVENT_COLOURS {
            let magnitude = |place: &Option<usize>| {
                let ((event, peak), at) = (peak?, place.filter(|&at| bands[at].len() > 0)?);
                Some(event.photometry.magnitude(peak.flux_in(&grids::band_of(event, peak, bands, at), days)))
            };
            let magnitudes = Vec::from_iter(places.iter().map(magnitude));
            colours.extend(magnitudes.windows(2).map(|pair| Some(pair[0]? - pair[1]?)));
        }
        colours.into_iter().map(|colour| colour.unwrap_or(f64::NAN)).collect()
    }
}

/// Phase 0 is the primary eclipse if one was found, and else the faintest phase.
fn fold_of(period: f64, joined: Option<&Joined>, verdict: Option<&Verdict>) -> Fold {
    match (joined, verdict.and_then(|verdict| verdict.eclipses.as_ref())) {
        (Some(joined), Some(eclipses)) => Fold::at(period, joined.epoch + eclipses.time),
        (Some(joined), None) => Fold::of(joined, period),
        (None, _) => Fold::from_start(period),
    }
}
