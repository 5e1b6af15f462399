//! The models of variability compete, and an object has a period only if a periodic one wins.

use std::cell::OnceCell;
use std::fmt;

use crate::band::Band;
use crate::cycle::{Background, Cycle, with_bands_in_phase};
use crate::eclipse::{self, Eclipses};
use crate::event::Event;
use crate::joined::Joined;
use crate::noise::Filter;
use crate::period::NoPeriod;
use crate::regression::Fitted;
use crate::search::{Scope, Search};

/// The model that describes an object best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Variability {
    /// Nothing but noise, and the systematic errors of a survey.
    Constant,
    /// Red noise or a trend, as of a quasar, or scatter well beyond the errors.
    Stochastic,
    /// One event, such as a supernova or a flare.
    Transient,
    /// A smooth cycle, as of a pulsating star, a spotted star or a contact binary.
    Periodic,
    /// Eclipses or transits, with a level stretch between them.
    Eclipsing,
}

impl Variability {
    /// The name written to output tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Constant => "constant",
            Self::Stochastic => "stochastic",
            Self::Transient => "transient",
            Self::Periodic => "periodic",
            Self::Eclipsing => "eclipsing",
        }
    }
}

impl fmt::Display for Variability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What the competition found.
pub(crate) struct Verdict {
    pub variability: Variability,
    pub period: Result<f64, NoPeriod>,
    pub eclipses: Option<Eclipses>,
    /// The joined curve that has the cycle, if some bands had to be inverted to show it.
    pub in_phase: Option<Joined>,
    /// The frequency of the periodogram's highest peak.
    pub highest_peak: Option<f64>,
    /// Red noise, fitted with no other model.
    pub red_noise: Fitted,
}

/// One object's entries. The event is fitted when it is first needed.
pub(crate) struct Competition<'a> {
    bands: &'a [Band],
    joined: &'a Joined,
    filter: Filter,
    event: OnceCell<Option<Event>>,
    event_odds: OnceCell<Option<f64>>,
}

impl<'a> Competition<'a> {
    pub fn new(bands: &'a [Band], joined: &'a Joined) -> Self {
        Self { bands, joined, filter: Filter::new(joined), event: OnceCell::new(), event_odds: OnceCell::new() }
    }

    pub fn event(&self) -> Option<&Event> {
        self.event.get_or_init(|| Event::new(self.bands)).as_ref()
    }

    pub fn event_odds(&self) -> Option<f64> {
        *self.event_odds.get_or_init(|| self.event()?.odds(self.bands, self.joined, &self.filter))
    }

    /// Without a `scope`, only the models that have no period take part. With a `given_period`, the periodic
    /// ones are fitted at that alone.
    pub fn run(&self, scope: Result<&Scope, NoPeriod>, given_period: Option<f64>) -> Verdict {
        let mut background = Background::new(self.joined, &self.filter);
        let search = scope.and_then(|scope| Ok((scope, Search::new(scope, &self.joined.series)?)));
        let (mut cycle, mut eclipses, mut in_phase) = (None, None, None);
        if let Ok((scope, search)) = &search {
            cycle = match given_period {
                Some(period) => background.given_cycle(scope, period),
                None => background.find_cycle(scope, search),
            };
            if given_period.is_none()
                && !cycle.as_ref().is_some_and(Cycle::is_significant)
                && let Some((joined, found)) = self.cycle_in_antiphase(scope, &background)
            {
                (in_phase, cycle) = (Some(joined), Some(found));
            }
            eclipses = eclipse::find(scope, self.joined, &background.extras_curve(), cycle.as_ref(), given_period);
        }
        let cycle = cycle.filter(Cycle::is_significant);
        let eclipses =
            eclipses.filter(|eclipses| cycle.as_ref().is_none_or(|cycle| outdo(eclipses, cycle, self.joined)));

        let periodic_odds = eclipses.as_ref().map(|found| found.odds).or(cycle.as_ref().map(|cycle| cycle.odds));
        // An event can pass for a strong cycle only if that is slow, or a daily alias of a slow one.
        let frequency =
            eclipses.as_ref().map(|found| 1.0 / found.period).or(cycle.as_ref().map(|cycle| cycle.frequency));
        let is_nightly = scope.is_ok_and(|scope| scope.sampling.is_nightly());
        let slowest = frequency.map_or(0.0, |own| if is_nightly { (own - own.round()).abs() } else { own });
        let could_be_event = periodic_odds.is_none_or(|odds| odds < 20.0) || slowest * self.joined.series.span() < 10.0;
        let event_odds = if could_be_event { self.event_odds().unwrap_or(f64::MIN) } else { f64::MIN };
        let (cycle, eclipses) =
            if periodic_odds.is_some_and(|odds| odds > event_odds) { (cycle, eclipses) } else { (None, None) };
        // Quasars are not Gaussian, and the more points there are, the more a flare of theirs stands out.
        let least_odds = (0.08 * self.joined.series.len() as f64).clamp(1.0, 16.0);
        let is_event = event_odds > least_odds && !self.event().is_some_and(Event::is_trend);
        let (variability, period) = if cycle.is_none() && eclipses.is_none() && is_event {
            (Variability::Transient, Err(NoPeriod::Transient))
        } else if let Some(eclipses) = &eclipses {
            (Variability::Eclipsing, Ok(eclipses.period))
        } else if let (Some(cycle), Ok(scope)) = (&cycle, scope) {
            (Variability::Periodic, Ok(cycle.period(scope, &self.joined.series)))
        } else {
            let is_red = background.odds_of_red_noise(is_nightly) > 5.0;
            let is_variable = is_red || background.scatter() > 2.0 * self.joined.usual_error();
            (if is_variable { Variability::Stochastic } else { Variability::Constant }, Err(background.reason(is_red)))
        };
        Verdict {
            variability,
            period: search.as_ref().map_err(|reason| *reason).and(period),
            eclipses: eclipses.filter(|_| variability == Variability::Eclipsing),
            in_phase: in_phase.filter(|_| variability == Variability::Periodic),
            highest_peak: search.ok().and_then(|(_, search)| search.highest_peak()),
            red_noise: background.plain,
        }
    }

    /// Bands that vary against each other cancel in the joined curve, and leave scatter beyond the errors.
    fn cycle_in_antiphase(&self, scope: &Scope, background: &Background<'_>) -> Option<(Joined, Cycle)> {
        if self.joined.members.len() < 2 || background.white_scatter() < 1.2 * self.joined.usual_error() {
            return None;
        }
        let joined = with_bands_in_phase(scope, self.joined)?;
        let mut inverted = Background::new(&joined, &self.filter);
        let mut cycle = inverted.find_cycle(scope, &Search::new(scope, &joined.series).ok()?)?;
        // It must beat the background of the bands as they are, too, and each band's sign was a trial.
        cycle.odds -= (background.fitted.evidence - inverted.fitted.evidence).max(0.0) + joined.members.len() as f64;
        cycle.is_significant().then_some((joined, cycle))
    }
}

/// Whether eclipses describe the object better than a smooth cycle that is significant too.
fn outdo(eclipses: &Eclipses, cycle: &Cycle, joined: &Joined) -> bool {
    // The odds of eclipses count each only once, so they are lower than a cycle's for the same certainty.
    eclipses.has_harmonic(cycle, joined.series.span())
        || eclipses.odds > 0.3 * cycle.odds
        || eclipses.share_of_cycle() < 0.1 && eclipses.odds > 15.0
}
