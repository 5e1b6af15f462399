//! Numbers that stand where a measurement is lacking. Each rule is stated in `docs/inputs.md`.

/// Why a row with a finite time and value is still no measurement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Placeholder {
    Padding,
    Flux,
    Error,
}

impl Placeholder {
    /// The reason in summaries.
    pub fn name(self) -> &'static str {
        match self {
            Self::Padding => "padding",
            Self::Flux => "sentinel flux",
            Self::Error => "sentinel error",
        }
    }

    /// `error` is `None` without a column of errors. Magnitude errors from `sentinel` up are none.
    pub(super) fn of_magnitude(time: f64, value: f64, error: Option<f64>, sentinel: f64) -> Option<Self> {
        let error = error?;
        if is_padding(time, value, error) {
            return Some(Self::Padding);
        }
        let is_none = error.is_finite() && error.abs() >= sentinel || is_nines(error) && error != 9.0;
        is_none.then_some(Self::Error)
    }

    /// A flux can be any number, so it takes an error that is none to condemn a round one.
    pub(super) fn of_flux(time: f64, value: f64, error: Option<f64>) -> Option<Self> {
        let Some(error) = error else { return (value <= -999.0 && is_nines(value)).then_some(Self::Flux) };
        if is_padding(time, value, error) {
            return Some(Self::Padding);
        }
        let lacks_error = error.is_nan() || error <= 0.0;
        // Whole counts of 99 or 999 can equal their error by chance.
        let repeats = error == value.abs() && (error >= 9999.0 || error > 99.0 && error.fract() != 0.0);
        if (value <= -99.0 && lacks_error || repeats) && is_nines(value) {
            return Some(Self::Flux);
        }
        (error < 0.0 && is_nines(error)).then_some(Self::Error)
    }
}

fn is_padding(time: f64, value: f64, error: f64) -> bool {
    error == 0.0 && value == 0.0 && is_sentinel_time(time)
}

/// Whether a stored time is one that writers put for none. Relative times can be these too.
pub(crate) fn is_sentinel_time(time: f64) -> bool {
    time <= 0.0 && (time == 0.0 || time == -1.0 || is_nines(time))
}

/// Whether a number is written with nines alone, as -99, 9.999 and 99.9 are, in float32 or float64.
fn is_nines(number: f64) -> bool {
    let size = number.abs();
    if !(9.0..1e12).contains(&size) {
        return false;
    }
    let next_power = 10f64.powf(size.log10().ceil());
    [1.0, 0.1, 0.01, 0.001, 0.0001].iter().any(|short| {
        size == next_power - short || {
            // A float32 of over 7 digits is a power of ten.
            let nines = (next_power - short) as f32;
            size as f32 == nines && f64::from(nines) != next_power
        }
    })
}
