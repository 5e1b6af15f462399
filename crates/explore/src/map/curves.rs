//! Gathers the light curves of the objects on the map, folds or fits them, and encodes them into the page.

use lcembed_curves::Curve;
use lcembed_features::{Analyser, Fold, Options, VARIABILITY, Variability, fit_event, wavelength_of};
use rayon::prelude::*;

use super::columns::{Column, rounded};
use super::encoding::{Band, SecondPlot, encode, fit_points};
use super::page::Page;

/// A larger map would spend most of its time on the periods and kinds of variability that its table lacks.
const MAX_ANALYSED: usize = 5000;
/// Objects wait until they have this many points in all, and are then encoded in parallel.
const WAITING_POINTS: usize = 1 << 16;

#[derive(Default)]
pub struct Curves {
    /// The length of text that each object's curves may take.
    max_letters: usize,
    pub searches_periods: bool,
    /// Whether the table calls each object a transient. Empty if it has no column `variability`.
    is_transient: Vec<bool>,
    /// Finds what the table does not say of the objects without a period. A large map has none.
    analyser: Option<Analyser>,
    waiting: Vec<(usize, Vec<Band>)>,
    waiting_points: usize,
    /// The number of objects encoded so far.
    pub done: usize,
}

impl Curves {
    pub fn new(page: &Page, table_has_periods: bool, max_letters: usize) -> Self {
        let transients = |column: &Column| column.has_label(VARIABILITY, Variability::Transient.name());
        let is_transient = page.columns.iter().find_map(transients).unwrap_or_default();
        let is_small = page.ids.len() <= MAX_ANALYSED;
        let searches_periods = is_small && !table_has_periods;
        let analyser = (searches_periods || is_small && is_transient.is_empty())
            .then(|| Analyser::new(&Options { features: true, ..Options::default() }, &[]));
        Self { max_letters, searches_periods, is_transient, analyser, ..Self::default() }
    }

    /// Takes one band of an object. An object's bands must follow one another.
    pub fn add(&mut self, page: &mut Page, object: usize, band: &str, curve: Curve<'_>) {
        let index = page.bands.iter().position(|known| known == band).unwrap_or_else(|| {
            page.bands.push(band.to_owned());
            page.bands.len() - 1
        });
        let band = Band::new(u16::try_from(index).unwrap_or(u16::MAX), curve);
        match self.waiting.last_mut() {
            Some((last, bands)) if *last == object => bands.push(band),
            _ => {
                if self.waiting_points >= WAITING_POINTS {
                    self.encode_waiting(page);
                }
                self.waiting.push((object, vec![band]));
            }
        }
        self.waiting_points += curve.len();
    }

    /// Encodes the last objects, and puts the bands in order. Those of unknown wavelength come last.
    pub fn finish(&mut self, page: &mut Page) {
        self.encode_waiting(page);
        page.periods.iter_mut().flatten().for_each(|period| *period = rounded(*period, 7));
        page.has_own_periods = self.searches_periods && page.periods.iter().any(Option::is_some);
        let order = |index: usize| (wavelength_of(&page.bands[index], &[]).unwrap_or(f64::MAX), &page.bands[index]);
        page.band_order = Vec::from_iter(0..page.bands.len());
        page.band_order.sort_by(|&a, &b| order(a).partial_cmp(&order(b)).expect("no wavelength is NaN"));
    }

    /// A transient gets its fit, and any other object its fold, if it has a period. Also gives that period.
    fn second_plot(&self, page: &Page, object: usize, bands: &[Band]) -> (SecondPlot, Option<f64>) {
        let named =
            Vec::from_iter(bands.iter().map(|band| (Some(&*page.bands[usize::from(band.index)]), band.curve())));
        let (mut period, mut is_transient) = (page.periods[object], self.is_transient.get(object) == Some(&true));
        if let Some(analyser) = self.analyser.as_ref().filter(|_| period.is_none()) {
            let analysis = analyser.analyse(&named, None);
            is_transient |= analysis.variability == Some(Variability::Transient);
            // The period is an analysis's first column.
            period = analysis.values[0].filter(|_| self.searches_periods);
        }
        if is_transient {
            let fits = fit_event(&named, fit_points(bands.len(), self.max_letters));
            return (fits.map_or(SecondPlot::None, SecondPlot::Fit), None);
        }
        let fold = period.and_then(|period| Fold::new(&Vec::from_iter(bands.iter().map(Band::curve)), period));
        (fold.map_or(SecondPlot::None, SecondPlot::Fold), fold.and(period))
    }

    fn encode_waiting(&mut self, page: &mut Page) {
        let encode = |(object, bands): &(usize, Vec<Band>)| {
            let (second_plot, period) = self.second_plot(page, *object, bands);
            (period, encode(bands, &second_plot, self.max_letters))
        };
        let encoded: Vec<_> = self.waiting.par_iter().map(encode).collect();
        self.done += encoded.len();
        for ((object, _), (period, text)) in self.waiting.drain(..).zip(encoded) {
            (page.periods[object], page.curves[object]) = (period, text);
        }
        self.waiting_points = 0;
    }
}
