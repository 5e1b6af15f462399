use std::fmt;

/// Whether a curve has an embedding, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Status {
    /// The curve has an embedding.
    Ok,
    /// Cleaning left no observation.
    Empty,
    /// Cleaning left fewer observations than the model needs.
    TooFewPoints,
    /// All values are equal, so rounding alone would pick the embedding.
    Constant,
    /// The model gave NaN or an infinity.
    NonFiniteOutput,
    /// A job was to embed the curve by phase, and its object has no period.
    NoPeriod,
    /// A job had no model, and only described the object.
    NoModel,
}

impl Status {
    /// The name written to output tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Empty => "empty",
            Self::TooFewPoints => "too_few_points",
            Self::Constant => "constant",
            Self::NonFiniteOutput => "non_finite_output",
            Self::NoPeriod => "no_period",
            Self::NoModel => "no_model",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
