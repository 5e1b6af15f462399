//! What a file declares about a column, beyond its name and type. It travels in the metadata of the Arrow field.

use arrow_schema::Field;

/// The key that holds a field's unit.
pub(crate) const UNIT: &str = "unit";
/// The key that marks a field whose cells are text that may hold numbers.
pub(crate) const UNTYPED: &str = "lcembed.untyped";
/// The key that holds a field's Unified Content Descriptor.
pub(crate) const UCD: &str = "ucd";
const TIME_FORMAT: &str = "lcembed.time";
const GUESS: &str = "lcembed.guess";

/// What the numbers of a column of times mean.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TimeFormat {
    /// One of astropy's formats, such as `unix`.
    Astropy(String),
    /// They count from this MJD.
    Origin(f64),
    /// The time keywords of the FITS header apply, whatever the column is called.
    FromHeader,
}

impl TimeFormat {
    pub(super) fn mark(&self, field: &mut Field) {
        let text = match self {
            Self::Astropy(name) => format!("astropy:{name}"),
            Self::Origin(mjd) => format!("origin:{mjd}"),
            Self::FromHeader => "header:".to_owned(),
        };
        field.metadata_mut().insert(TIME_FORMAT.to_owned(), text);
    }

    pub fn of(field: &Field) -> Option<Self> {
        match field.metadata().get(TIME_FORMAT)?.split_once(':')? {
            ("astropy", name) => Some(Self::Astropy(name.to_owned())),
            ("origin", mjd) => mjd.parse().ok().map(Self::Origin),
            _ => Some(Self::FromHeader),
        }
    }
}

/// What an unnamed column seems to hold, judged by its first cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ColumnGuess {
    /// Magnitudes, after a column of times and before their errors, if there is a third column.
    Magnitude,
    Band,
}

impl ColumnGuess {
    pub(super) fn mark(self, field: &mut Field) {
        field.metadata_mut().insert(GUESS.to_owned(), format!("{self:?}"));
    }

    pub fn of(field: &Field) -> Option<Self> {
        let marked = field.metadata().get(GUESS)?;
        [Self::Magnitude, Self::Band].into_iter().find(|guess| format!("{guess:?}") == *marked)
    }
}
