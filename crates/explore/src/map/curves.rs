//! Gathers the light curves of the objects on the map, folds them, and encodes them into the page.

use lcembed_curves::Curve;
use lcembed_features::{Fold, PeriodRange, find_period};
use rayon::prelude::*;

use super::columns::rounded;
use super::encoding::{Band, encode};
use super::page::Page;

/// A larger map would spend most of its time searching for the periods that its table lacks.
const MAX_PERIOD_SEARCHES: usize = 5000;
/// Objects wait until they have this many points in all, and are then encoded in parallel.
const WAITING_POINTS: usize = 1 << 16;
const BLUE_TO_RED: &str = "U u B g BP c V G r R o i RP I z Z y Y J H K Ks";

#[derive(Default)]
pub struct Curves {
    /// The length of text that each object's curves may take.
    max_letters: usize,
    pub searches_periods: bool,
    waiting: Vec<(usize, Vec<Band>)>,
    waiting_points: usize,
    /// The number of objects encoded so far.
    pub done: usize,
}

impl Curves {
    pub fn new(page: &Page, table_has_periods: bool, max_letters: usize) -> Self {
        let searches_periods = !table_has_periods && page.ids.len() <= MAX_PERIOD_SEARCHES;
        Self { max_letters, searches_periods, ..Self::default() }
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
        let rank = |band: &str| BLUE_TO_RED.split(' ').position(|known| known == band).unwrap_or(usize::MAX);
        page.band_order = Vec::from_iter(0..page.bands.len());
        page.band_order.sort_by_key(|&index| (rank(&page.bands[index]), &page.bands[index]));
    }

    fn encode_waiting(&mut self, page: &mut Page) {
        let encode = |(object, bands): &(usize, Vec<Band>)| {
            let curves = Vec::from_iter(bands.iter().map(Band::curve));
            let search = || find_period(&curves, PeriodRange::default()).ok();
            let period = if self.searches_periods { search() } else { page.periods[*object] };
            let fold = period.and_then(|period| Fold::new(&curves, period));
            (fold.and(period), encode(bands, fold, self.max_letters))
        };
        let encoded: Vec<_> = self.waiting.par_iter().map(encode).collect();
        self.done += encoded.len();
        for ((object, _), (period, text)) in self.waiting.drain(..).zip(encoded) {
            (page.periods[object], page.curves[object]) = (period, text);
        }
        self.waiting_points = 0;
    }
}
