use crate::Brightness;

/// Arrays that do not fit together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShapeError {
    /// An array does not have one entry per observation.
    #[error("`{array}` has {found} entries but `time` has {expected}; give one entry per observation")]
    UnequalLengths { array: &'static str, found: usize, expected: usize },
    /// The offsets of a ragged batch do not rise from 0 to the number of observations.
    #[error("offset {index} is wrong: offsets must start at 0, never fall, and end at {observations}")]
    BadOffsets { index: usize, observations: usize },
    /// A curve differs from the rest of its batch in what it holds.
    #[error("curve {index} differs from the rest of its batch in its {what}; put it in a batch of its own")]
    MixedBatch { index: usize, what: &'static str },
}

pub(crate) fn check_length(array: &'static str, found: usize, expected: usize) -> Result<(), ShapeError> {
    if found == expected { Ok(()) } else { Err(ShapeError::UnequalLengths { array, found, expected }) }
}

/// One light curve, borrowed. Times are in days; values are magnitudes unless stated otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Curve<'a> {
    pub(crate) time: &'a [f64],
    pub(crate) value: &'a [f64],
    pub(crate) error: Option<&'a [f64]>,
    pub(crate) band: Option<&'a [u8]>,
    pub(crate) brightness: Brightness,
    pub(crate) seed: u64,
}

impl<'a> Curve<'a> {
    /// A curve of magnitudes.
    pub fn new(time: &'a [f64], value: &'a [f64]) -> Result<Self, ShapeError> {
        check_length("value", value.len(), time.len())?;
        Ok(Self { time, value, error: None, band: None, brightness: Brightness::Magnitude, seed: 0 })
    }

    /// Adds the uncertainty of each value.
    pub fn with_errors(self, error: &'a [f64]) -> Result<Self, ShapeError> {
        check_length("error", error.len(), self.len())?;
        Ok(Self { error: Some(error), ..self })
    }

    /// Adds each observation's band, as an index into the bands of a multi-band model.
    pub fn with_bands(self, band: &'a [u8]) -> Result<Self, ShapeError> {
        check_length("band", band.len(), self.len())?;
        Ok(Self { band: Some(band), ..self })
    }

    /// Says what the values measure.
    pub fn with_brightness(self, brightness: Brightness) -> Self {
        Self { brightness, ..self }
    }

    /// Sets the seed from which `random-subsample` draws for this curve.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The number of observations.
    pub fn len(&self) -> usize {
        self.time.len()
    }

    /// Whether there is no observation.
    pub fn is_empty(&self) -> bool {
        self.time.is_empty()
    }

    /// The times, in days.
    pub fn time(&self) -> &'a [f64] {
        self.time
    }

    /// The magnitudes or fluxes.
    pub fn value(&self) -> &'a [f64] {
        self.value
    }

    /// The uncertainties, if given.
    pub fn error(&self) -> Option<&'a [f64]> {
        self.error
    }

    /// The model band of each observation, if given.
    pub fn band(&self) -> Option<&'a [u8]> {
        self.band
    }

    /// What the values measure.
    pub fn brightness(&self) -> Brightness {
        self.brightness
    }

    /// The seed of `random-subsample`.
    pub fn seed(&self) -> u64 {
        self.seed
    }
}

/// An owned curve: what [`Cleaning`](crate::Cleaning) leaves. `error` and `band` are empty when not given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CurveBuf {
    pub time: Vec<f64>,
    pub value: Vec<f64>,
    pub error: Vec<f64>,
    pub band: Vec<u8>,
}

impl CurveBuf {
    /// Borrows it as a curve of magnitudes. Panics if its arrays differ in length.
    pub fn as_curve(&self) -> Curve<'_> {
        let length = self.time.len();
        let fits = |optional: usize| optional == 0 || optional == length;
        assert!(self.value.len() == length && fits(self.error.len()) && fits(self.band.len()), "unequal arrays");
        Curve {
            time: &self.time,
            value: &self.value,
            error: (!self.error.is_empty()).then_some(&self.error),
            band: (!self.band.is_empty()).then_some(&self.band),
            brightness: Brightness::Magnitude,
            seed: 0,
        }
    }
}
