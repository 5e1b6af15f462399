//! Ragged batches of light curves, their cleaning and their reductions.

mod batch;
mod brightness;
mod cleaning;
mod curve;
mod placeholder;
mod random;
mod reduction;
mod status;

pub use batch::Curves;
pub use brightness::{Brightness, Conversion};
pub use cleaning::{Cleaning, DropReason, Dropped, MAX_SPAN_DAYS, PLAUSIBLE_MJD};
pub use curve::{Curve, CurveBuf, ShapeError};
pub use placeholder::{JD_OF_MJD_ZERO, SURVEY_MJD, bad_times};
pub use random::SplitMix64;
pub use reduction::{Reduction, UnknownReduction, Window};
pub use status::Status;
