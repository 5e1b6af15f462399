//! A smooth cycle, against a background of red noise, a trend and the survey's own cycles.

use lcembed_kernels::HARMONICS;

use crate::doubling::is_half_the_period;
use crate::fit::Fit;
use crate::joined::{Joined, Series};
use crate::noise::{Filter, Noise, Parts};
use crate::period::{MIN_POINTS, NoPeriod};
use crate::regression::{Fitted, Regression, Term};
use crate::search::{Scope, Search, Trial, try_frequencies};
use crate::statistics::{best_by, central_moment, median, robust_scatter};

/// The prior variance of each harmonic of a star, where the whole curve has a variance of 1.
const STAR_PRIORS: [f64; HARMONICS] = [0.7, 0.07, 0.015, 0.0075];
/// The same for a trend or a cycle of the survey, which can have any shape.
const BACKGROUND_PRIORS: [f64; HARMONICS] = [0.7, 0.5, 0.3, 0.2];
/// The standard deviation, in magnitudes, above which a cycle is more than airmass, the Moon or the seasons give.
const LARGEST_SYSTEMATIC: f64 = 0.1;
/// The logarithm of the prior odds against a cycle. White noise overcomes them about once in a hundred.
const ODDS_AGAINST: f64 = 3.5;
/// With a logarithm of the odds above this, a cycle needs no second search.
const SURE: f64 = 10.0;

/// A smooth cycle.
#[derive(Clone, Debug)]
pub(crate) struct Cycle {
    /// That of the best fit, which for a binary is twice its orbital frequency.
    pub frequency: f64,
    /// The logarithm of the odds for it rather than the background, after all trials.
    pub odds: f64,
    /// The standard deviation of the fitted curve, in units of the spread.
    scatter: f64,
    /// The series less the background's terms.
    pub detrended: Vec<f64>,
}

/// The best account of a series without a period.
pub(crate) struct Background<'a> {
    joined: &'a Joined,
    regression: Regression<'a>,
    /// The bands' levels.
    levels: Vec<Term>,
    /// The harmonics of a trend and of the survey's cycles, as far as the data call for them.
    extras: Vec<Term>,
    /// The scatter of the series without its outliers.
    robust_scatter: f64,
    pub has_trend: bool,
    pub has_systematic: bool,
    /// With the levels alone.
    pub plain: Fitted,
    /// With the extras too.
    pub fitted: Fitted,
}

impl<'a> Background<'a> {
    pub fn new(joined: &'a Joined, filter: &'a Filter) -> Self {
        let (regression, levels) = (Regression { filter, values: &joined.series.value }, Term::levels(joined));
        let plain = regression.fit(&Vec::from_iter(&levels), Parts::All);
        let fitted = plain.clone();
        Self {
            joined,
            regression,
            levels,
            extras: Vec::new(),
            robust_scatter: robust_scatter(joined.unclipped.iter().copied()),
            has_trend: false,
            has_systematic: false,
            plain,
            fitted,
        }
    }

    fn fit_with(&self, extras: &[Term], terms: &[Term]) -> Fitted {
        self.regression.fit(&Vec::from_iter(self.levels.iter().chain(extras).chain(terms)), Parts::All)
    }

    fn harmonics(&self, frequency: f64, priors: [f64; HARMONICS]) -> Vec<Term> {
        Term::harmonics(&self.joined.series.time, frequency, priors)
    }

    /// The sum of the last `terms` of a fit.
    fn curve_of(terms: &[Term], fitted: &Fitted) -> Vec<f64> {
        let mut curve = vec![0.0; fitted.residuals.len()];
        for (term, factor) in terms.iter().rev().zip(fitted.factors.iter().rev()) {
            curve.iter_mut().zip(&term.values).for_each(|(sum, value)| *sum += factor * value);
        }
        curve
    }

    fn could_be_systematic(&self, scatter: f64) -> bool {
        self.joined.spread_in_magnitudes.is_none_or(|spread| scatter * spread < LARGEST_SYSTEMATIC)
    }

    /// Takes in a trend and each of the survey's cycles, where that raises the evidence. Only those that could rival
    /// `best` are fitted.
    fn add_extras(&mut self, scope: &Scope, best: Option<&Trial>) {
        let series = &self.joined.series;
        // A range that reaches below two cycles asks for such a trend as a period.
        let trend = (*scope.frequencies.start() >= 1.99 / series.span()).then(|| 0.4 / series.span());
        let frequencies = Vec::from_iter(trend.into_iter().chain(scope.sampling.frequencies().iter().copied()));
        let least = (0.4 * best.map_or(0.0, |best| best.explained)).max((14.0 / series.effective_len).min(0.5));
        let mut trials = try_frequencies(scope, series, &frequencies);
        trials.sort_by(|a, b| b.explained.total_cmp(&a.explained));
        for Trial { frequency, .. } in trials.into_iter().filter(|trial| trial.explained > least) {
            let (terms, is_trend) = (self.harmonics(frequency, BACKGROUND_PRIORS), Some(frequency) == trend);
            let fitted = self.fit_with(&self.extras, &terms);
            let scatter = central_moment(&Self::curve_of(&terms, &fitted), 2).sqrt();
            if fitted.evidence > self.fitted.evidence + 1.0 && (is_trend || self.could_be_systematic(scatter)) {
                self.extras.extend(terms);
                self.fitted = fitted;
                *(if is_trend { &mut self.has_trend } else { &mut self.has_systematic }) = true;
            }
        }
    }

    /// How much more the data favour a damped random walk or a trend than white noise and nightly offsets.
    pub fn odds_of_red_noise(&self, is_nightly: bool) -> f64 {
        let extras = if self.has_trend { &[][..] } else { &self.extras };
        let terms = Vec::from_iter(self.levels.iter().chain(extras));
        let mut steady = self.regression.fit(&terms, Parts::Nightly);
        if !is_nightly {
            steady.noise.nightly = 0.0;
            steady = self.regression.fit_under(&terms, steady.noise);
        }
        self.fitted.evidence - steady.evidence
    }

    /// The distance of each point from what the background predicts from the points before it. Its noise is white.
    fn whitened(&self) -> Series {
        let mut state = [0.0; 2];
        let gains = self.regression.filter.gains(self.fitted.noise).zip(&self.fitted.residuals);
        let (values, variances): (Vec<f64>, Vec<f64>) =
            gains.map(|(gain, &value)| (gain.innovation(&mut state, value), gain.variance)).unzip();
        // A few points that closely follow another must not outweigh the rest.
        let floor = 0.3 * median(variances.iter().copied());
        let weights = variances.iter().map(|variance| 1.0 / (variance + floor)).collect();
        Series::new(self.joined.series.time.clone(), values, weights)
    }

    /// The logarithm of the prior odds against a cycle. They are even for a fast cycle in a star that plainly changes
    /// from night to night, since few things but cycles do that.
    fn prior_odds_against(&self, frequency: f64) -> f64 {
        let (fast, error) = (self.white_scatter(), self.joined.usual_error());
        let has_repeats = self.regression.filter.has_repeat_visits();
        let noise = if has_repeats { self.fitted.scale.min(1.5 * error * error) } else { error * error };
        let change = self
            .joined
            .spread_in_magnitudes
            .map_or(0.0, |spread| spread * (fast * fast - noise).max(0.0).sqrt().min(self.robust_scatter));
        let changes_fast =
            change > LARGEST_SYSTEMATIC / 2.0 && fast * fast > if has_repeats { 1.5 } else { 3.0 } * noise;
        if changes_fast && frequency > 0.2 { -0.5 } else { ODDS_AGAINST }
    }

    fn cycle_at(&self, frequency: f64) -> Option<Cycle> {
        let terms = self.harmonics(frequency, STAR_PRIORS);
        let with_extras = (!self.extras.is_empty()).then(|| self.fit_with(&self.extras, &terms));
        let fitted = best_by(with_extras.into_iter().chain([self.fit_with(&[], &terms)]), |fitted| fitted.evidence)?;
        let curve = Self::curve_of(&terms, &fitted);
        let scatter = central_moment(&curve, 2).sqrt();
        let gain = fitted.evidence - self.fitted.evidence;
        // The higher a peak is, the narrower it is.
        let trials = self.peaks_tried(frequency) + 0.5 * gain.max(1.0).ln();
        let detrended = curve.iter().zip(&fitted.residuals).map(|(curve, residual)| curve + residual).collect();
        Some(Cycle { frequency, odds: gain - trials - self.prior_odds_against(frequency), scatter, detrended })
    }

    /// The best of these trials, unless it is one of the survey's own cycles. That becomes part of the background.
    fn best_cycle(&mut self, scope: &Scope, trials: &[Trial]) -> Option<Cycle> {
        let cycles = trials
            .iter()
            .filter(|trial| trial.score > -6.0)
            .filter_map(|trial| Some((self.cycle_at(trial.frequency)?, trial.score)));
        // Aliases differ so little that errors in the noise's model can decide between them, so the score under white
        // noise has a say too.
        let (best, _) =
            best_by(cycles, |(cycle, score)| cycle.odds + self.prior_odds_against(cycle.frequency) + 0.5 * score)?;
        if best.is_significant() && scope.sampling.is_own(best.frequency) && self.could_be_systematic(best.scatter) {
            self.extras.extend(self.harmonics(best.frequency, STAR_PRIORS));
            (self.fitted, self.has_systematic) = (self.fit_with(&self.extras, &[]), true);
            return None;
        }
        Some(best)
    }

    /// The best cycle, significant or not. `search` is of the series itself. If that shows none and the background
    /// may hide one, what the background leaves is searched too.
    pub fn find_cycle(&mut self, scope: &Scope, search: &Search<'_>) -> Option<Cycle> {
        let finalists = search.finalists();
        self.add_extras(scope, finalists.first());
        let first = self.best_cycle(scope, &finalists);
        let may_hide_one = self.fitted.noise.is_red() || !self.extras.is_empty();
        if !may_hide_one || first.as_ref().is_some_and(|cycle| cycle.odds > SURE && self.extras.is_empty()) {
            return first;
        }
        let whitened = self.whitened();
        let finalists = Search::new(scope, &whitened).ok()?.finalists();
        let evidence_before = self.fitted.evidence;
        let second = self.best_cycle(scope, &finalists);
        let first = first.map(|cycle| Cycle { odds: cycle.odds + evidence_before - self.fitted.evidence, ..cycle });
        best_by(first.into_iter().chain(second), |cycle| cycle.odds)
    }

    /// The cycle of a period that is known already. A binary's best fit is at twice its orbital frequency.
    pub fn given_cycle(&mut self, scope: &Scope, period: f64) -> Option<Cycle> {
        let trials = try_frequencies(scope, &self.joined.series, &[1.0 / period, 2.0 / period]);
        let best = *best_by(&trials, |trial| trial.score)?;
        self.add_extras(scope, Some(&best));
        let cycle = self.cycle_at(best.frequency)?;
        Some(Cycle { odds: cycle.odds + self.peaks_tried(cycle.frequency), ..cycle })
    }

    /// The logarithm of the number of peaks that a search could have chosen. Each decade of periods is as likely as the
    /// next.
    fn peaks_tried(&self, frequency: f64) -> f64 {
        (frequency * self.joined.series.span()).max(1.0).ln()
    }

    /// The part of each value that is a trend or a cycle of the survey.
    pub fn extras_curve(&self) -> Vec<f64> {
        Self::curve_of(&self.extras, &self.fitted)
    }

    /// Why no cycle won against it.
    pub fn reason(&self, is_red: bool) -> NoPeriod {
        match (is_red, self.has_systematic) {
            (true, _) => NoPeriod::Trend,
            (false, true) => NoPeriod::Systematic,
            (false, false) => NoPeriod::NoPeak,
        }
    }

    /// The standard deviation of a usual point round the levels and the extras, in units of the spread.
    pub fn scatter(&self) -> f64 {
        let Noise { nightly, walk, .. } = self.fitted.noise;
        let of_points = central_moment(&self.fitted.residuals, 2);
        (self.fitted.scale * f64::from(1.0 + nightly + walk)).min(of_points).sqrt()
    }

    /// The same, of the noise that is white on the scale of the gaps between points.
    pub fn white_scatter(&self) -> f64 {
        let Noise { nightly, walk, time_scale, .. } = self.fitted.noise;
        let is_fast = f64::from(time_scale) < self.joined.series.span() / self.joined.series.len() as f64;
        (self.fitted.scale * f64::from(1.0 + nightly + if is_fast { walk } else { 0.0 })).sqrt()
    }
}

impl Cycle {
    pub fn is_significant(&self) -> bool {
        self.odds > 0.0
    }

    /// Whether it leaves too little of the variance for eclipses at another period.
    pub fn fits_closely(&self) -> bool {
        self.is_significant() && self.scatter > 0.75
    }

    /// The star's period: that of the fit, or twice that.
    pub fn period(&self, scope: &Scope, series: &Series) -> f64 {
        let detrended = Series::new(series.time.clone(), self.detrended.clone(), series.weight.clone());
        let is_half =
            scope.frequencies.contains(&(self.frequency / 2.0)) && is_half_the_period(&detrended, self.frequency);
        if is_half { 2.0 / self.frequency } else { 1.0 / self.frequency }
    }
}

/// The joined curve with the sign changed in those bands that vary against the best observed one, at the period that
/// this band has alone. `None` if no band does.
pub(crate) fn with_bands_in_phase(scope: &Scope, joined: &Joined) -> Option<Joined> {
    let series = &joined.series;
    let of_member = |member: usize| {
        let pick = |all: &[f64]| {
            Vec::from_iter(all.iter().zip(&joined.member).filter(|(_, at)| **at == member).map(|(value, _)| *value))
        };
        Series::new(pick(&series.time), pick(&series.value), pick(&series.weight))
    };
    let mut weights = vec![0.0; joined.members.len()];
    joined.member.iter().zip(&series.weight).for_each(|(&member, weight)| weights[member] += weight);
    let reference = Some(of_member(best_by(0..weights.len(), |&member| weights[member])?));
    let reference = reference.filter(|reference| reference.len() >= MIN_POINTS && weights.len() > 1)?;
    let best = *Search::new(scope, &reference).ok()?.finalists().first().filter(|best| best.score > 0.0)?;
    let (shape, mut agreement) = (Fit::new(&reference, best.frequency, 1).shape(1), vec![0.0; weights.len()]);
    for (point, &member) in joined.member.iter().enumerate() {
        agreement[member] += series.weight[point] * series.value[point] * shape.at(series.time[point] * best.frequency);
    }
    let is_inverted = Vec::from_iter(agreement.iter().map(|sum| *sum < 0.0));
    is_inverted.contains(&true).then(|| joined.inverted(&is_inverted))
}
