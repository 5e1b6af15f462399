//! How a light curve varies: its period, eclipses, event or red noise, as numbers and as grids for a model to embed.
//!
//! Each function takes the curves of one object, and its result depends on nothing else: not on the threads, the
//! batch, or the order of the bands and points. `docs/features.md` defines every number.

mod analyser;
mod band;
mod cadence;
mod cholesky;
mod competition;
mod cycle;
mod doubling;
mod eclipse;
mod event;
mod fit;
mod fold;
mod grids;
mod joined;
mod noise;
mod options;
mod period;
mod periodogram;
mod regression;
mod sampling;
mod search;
mod statistics;
mod summary;
mod wavelength;

pub use analyser::{Analyser, Analysis, PERIOD, PERIOD_POWER, VARIABILITY, find_period};
pub use competition::Variability;
pub use event::fit_event;
pub use fold::{Fold, GRID_PHASES, GRID_POINTS};
pub use options::{Error, Model, Options, PeriodSource, View};
pub use period::{NoPeriod, PeriodRange};
pub use summary::AMPLITUDE;
pub use wavelength::{Wavelength, wavelength_of};
