//! Periods, phase grids and summary numbers of light curves.
//!
//! Each function takes the curves of one object, and its result depends on nothing else: not on the threads, the
//! batch, or the order of the bands and points. `docs/features.md` defines every number.

mod analyser;
mod doubling;
mod fit;
mod fold;
mod joined;
mod options;
mod period;
mod sampling;
mod screen;
mod statistics;
mod summary;

pub use analyser::{Analyser, Analysis, PERIOD, PERIOD_POWER};
pub use fold::{Fold, GRID_PHASES};
pub use options::{Error, Model, Options, PeriodSource, View};
pub use period::{NoPeriod, PeriodRange, find_period};
pub use summary::AMPLITUDE;
