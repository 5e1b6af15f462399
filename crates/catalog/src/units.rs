//! Units of time and brightness, and origins of time.

use std::str::FromStr;

use chrono::NaiveDateTime;
pub(crate) use lcembed_curves::JD_OF_MJD_ZERO;
use serde::{Deserialize, Serialize};

const SECONDS: f64 = 86_400.0;
pub(crate) const JULIAN_YEAR: f64 = 365.25;
const BESSELIAN_YEAR: f64 = 365.242_198_781;
pub(crate) const MJD_OF_1970: f64 = 40_587.0;
/// TESS counts from BJD 2457000, and Kepler from BJD 2454833.
pub(crate) const MJD_OF_BTJD_ZERO: f64 = 56_999.5;
pub(crate) const MJD_OF_BKJD_ZERO: f64 = 54_832.5;

/// A unit of time.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct TimeUnit {
    pub(crate) per_day: f64,
}

impl FromStr for TimeUnit {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let per_day = match name.trim().to_ascii_lowercase().as_str() {
            _ if name.trim() == "Ms" => 0.0864,
            "cy" => 1.0 / 36_525.0,
            "yr" | "a" | "year" | "years" => 1.0 / 365.25,
            "wk" | "week" | "weeks" => 1.0 / 7.0,
            "d" | "day" | "days" | "mjd" | "mjdate" | "jd" | "jdate" | "hjd" | "bjd" => 1.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 24.0,
            "min" | "mins" | "minute" | "minutes" => 1440.0,
            "s" | "sec" | "secs" | "second" | "seconds" => 86_400.0,
            "ks" => 86.4,
            "ms" | "msec" | "millisecond" | "milliseconds" => 86_400e3,
            "us" | "µs" | "μs" => 86_400e6,
            "ns" => 86_400e9,
            _ => return Err("use d, h, min, s, ms, us, ns or yr".to_owned()),
        };
        Ok(Self { per_day })
    }
}

/// What the text of a unit says about time.
pub(crate) enum UnitOfTime {
    /// So many of it make a day.
    PerDay(f64),
    /// It is blank, or only names a time scale or a way to write dates.
    Unstated,
    Unknown,
    Frequency,
}

impl UnitOfTime {
    /// Reads `h`, `10+3s`, `BJD - 2457000, days` and `seconds since T0`.
    pub fn parse(text: &str) -> Self {
        const DATE_WORDS: [&str; 16] = [
            "utc", "ut", "tai", "tt", "tdb", "tcb", "tcg", "gps", "date", "datime", "iso", "isot", "yyyy", "julian",
            "none", "null",
        ];
        let (factor, rest) = split_factor(text.trim());
        // The `H` of `H.J.D.` is not an hour.
        let rest = if rest.to_ascii_lowercase().contains("j.d") { &rest.replace('.', "") } else { rest };
        let words: Vec<_> =
            rest.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).collect();
        let is_of_dates = |word: &&str| {
            let word = word.to_ascii_lowercase();
            DATE_WORDS.contains(&word.as_str()) || word.ends_with("jd")
        };
        // Among other words, `a` is not a year.
        let unit = words
            .iter()
            .filter(|word| **word != "a" || words.len() == 1)
            .find_map(|word| word.parse::<TimeUnit>().ok());
        match unit {
            _ if words.is_empty() || rest.contains(':') => Self::Unstated,
            Some(_) if rest.contains('/') && !words.iter().any(is_of_dates) || rest.ends_with("-1") => Self::Frequency,
            Some(unit) => Self::PerDay(unit.per_day / factor),
            None if rest.ends_with("Hz") => Self::Frequency,
            None if words.iter().any(is_of_dates) => Self::Unstated,
            None => Self::Unknown,
        }
    }
}

/// The units in a day and the MJD of zero, for each of astropy's and lightkurve's numeric formats of time.
pub(crate) fn astropy_format(name: &str) -> Option<(f64, f64)> {
    Some(match name {
        "mjd" => (1.0, 0.0),
        "jd" => (1.0, -JD_OF_MJD_ZERO),
        "btjd" => (1.0, MJD_OF_BTJD_ZERO),
        "bkjd" => (1.0, MJD_OF_BKJD_ZERO),
        "plot_date" => (1.0, MJD_OF_1970),
        "unix" | "unix_tai" => (SECONDS, MJD_OF_1970),
        "gps" => (SECONDS, 44_244.0 + 19.0 / SECONDS),
        "galexsec" => (SECONDS, 44_244.0),
        "cxcsec" => (SECONDS, 50_814.0),
        "jyear" | "decimalyear" => (1.0 / JULIAN_YEAR, 51_544.5 - 2000.0 * JULIAN_YEAR),
        "byear" => (1.0 / BESSELIAN_YEAR, 15_019.813_52 - 1900.0 * BESSELIAN_YEAR),
        _ => return None,
    })
}

/// The MJD of a time as astropy writes it in `yday`, `jyear_str` or `byear_str`: `2020:032:12:00:00`, `J2020.087`.
pub(crate) fn parse_epoch(text: &str) -> Option<f64> {
    let (format, number) = match text.split_at_checked(1)? {
        ("J", year) => ("jyear", year.parse().ok()?),
        ("B", year) => ("byear", year.parse().ok()?),
        _ => {
            let time = NaiveDateTime::parse_from_str(text, "%Y:%j:%H:%M:%S%.f").ok()?;
            ("unix", time.and_utc().timestamp_micros() as f64 * 1e-6)
        }
    };
    astropy_format(format).map(|(per_day, origin)| number / per_day + origin)
}

/// The days to add for MJD, if `text` says what was taken from a date, as `BJD - 2457000, days` and `MJD-50000` do.
pub(crate) fn origin_in(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase().replace('−', "-").replace("m.j.d.", "mjd").replace("j.d.", "jd");
    text.match_indices("jd").find_map(|(at, _)| {
        let after_name =
            text[at..].trim_start_matches(|letter: char| letter.is_alphabetic() || "_() ".contains(letter));
        let digits = after_name.strip_prefix('-')?.trim_start();
        let end = digits.find(|letter: char| !letter.is_ascii_digit() && !".,".contains(letter));
        let taken: f64 = digits[..end.unwrap_or(digits.len())].replace(',', "").trim_end_matches('.').parse().ok()?;
        if (2_400_000.0..2_500_000.0).contains(&taken) {
            return Some(taken - JD_OF_MJD_ZERO);
        }
        let is_modified = text[..at].trim_end_matches(['h', 'b']).ends_with('m');
        (is_modified && lcembed_curves::PLAUSIBLE_MJD.contains(&taken)).then_some(taken)
    })
}

/// A unit of brightness, as a multiple of a base: `mJy` and `10-3Jy` are both 0.001 `Jy`.
#[derive(Clone, Debug, PartialEq)]
pub struct BrightnessUnit {
    pub scale: f64,
    /// `Jy`, `mag`, `%`, or any other unit as it is written.
    pub base: String,
}

const PREFIXES: [(&str, f64); 12] = [
    ("", 1.0),
    ("m", 1e-3),
    ("milli", 1e-3),
    ("u", 1e-6),
    ("µ", 1e-6),
    ("μ", 1e-6),
    ("micro", 1e-6),
    ("n", 1e-9),
    ("nano", 1e-9),
    ("p", 1e-12),
    ("k", 1e3),
    ("M", 1e6),
];
/// The AB magnitude of 1 Jy.
const JANSKY_ZERO_POINT: f64 = 8.9;
const NANOMAGGY_ZERO_POINT: f64 = 22.5;

impl BrightnessUnit {
    pub fn parse(text: &str) -> Self {
        let (factor, name) = split_factor(text.trim());
        // `mag(AB)` and `Vega mag` are magnitudes too.
        let name = ["AB", "Vega", "ST"].iter().fold(name, |name, system| {
            let rest = name.trim_end_matches(')').strip_suffix(system).or(name.strip_prefix(system));
            rest.map(|rest| rest.trim_matches(['(', ' ', '_'])).filter(|rest| rest.ends_with("mag")).unwrap_or(name)
        });
        let multiple_of = |spellings: &[&str]| {
            let prefix = spellings.iter().find_map(|spelling| name.strip_suffix(spelling))?;
            PREFIXES.iter().find(|(known, _)| *known == prefix).map(|(_, scale)| *scale)
        };
        let (scale, base) = if let Some(scale) = multiple_of(&["Jy", "jansky", "Jansky"]) {
            (scale, "Jy")
        } else if let Some(scale) = multiple_of(&["mag", "mags", "magnitude", "magnitudes"]) {
            (scale, "mag")
        } else if ["nmgy", "nMgy", "nanomaggy", "nanomaggies"].contains(&name) {
            (10f64.powf(0.4 * (JANSKY_ZERO_POINT - NANOMAGGY_ZERO_POINT)), "Jy")
        } else if let Some(janskys) = janskys_in(name) {
            (janskys, "Jy")
        } else {
            (1.0, if name == "percent" { "%" } else { name })
        };
        Self { scale: factor * scale, base: base.to_owned() }
    }

    /// The AB magnitude of one of this unit.
    pub fn zero_point(&self) -> Option<f64> {
        let zero_point = JANSKY_ZERO_POINT - 2.5 * self.scale.log10();
        // Rounded, so that `uJy` equals the 23.9 of a preset.
        (self.base == "Jy").then_some((zero_point * 1e9).round() / 1e9)
    }

    /// Whether the base is known here, so that another known base is surely another kind of quantity.
    pub fn is_known(&self) -> bool {
        ["Jy", "mag", "%"].contains(&self.base.as_str())
    }
}

/// The size of erg/s/cm²/Hz or W/m²/Hz in janskys, however the factors are ordered and written.
fn janskys_in(unit: &str) -> Option<f64> {
    let mut names: Vec<_> =
        unit.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|name| !name.is_empty()).collect();
    names.sort_unstable();
    match names[..] {
        ["Hz", "cm", "erg", "s"] => Some(1e23),
        ["Hz", "W", "m"] => Some(1e26),
        _ => None,
    }
}

/// A leading power of ten and the rest. CDS writes `10-3`, FITS and VOTable `10**-3` or `10^-3`, astropy `0.001`.
fn split_factor(text: &str) -> (f64, &str) {
    let is_numeric = |(at, letter): &(usize, char)| {
        let is_exponent = *letter == 'e' && text[at + 1..].starts_with(['+', '-']) && *at > 0;
        letter.is_ascii_digit() || ".+-*^(){}".contains(*letter) || is_exponent
    };
    let end = text.char_indices().find(|letter| !is_numeric(letter)).map_or(text.len(), |(at, _)| at);
    let number = text[..end].trim_end_matches(['.', '*']);
    let power = number.strip_prefix("10").filter(|power| power.starts_with(['+', '-', '*', '^']));
    let factor = match power {
        Some(power) => format!("1e{}", power.trim_matches(['*', '^', '(', ')', '{', '}'])).parse(),
        None => number.parse::<f64>(),
    };
    match factor {
        Ok(factor) if factor.is_normal() && factor > 0.0 => (factor, text[end..].trim_start()),
        _ => (1.0, text),
    }
}

/// A unit without the brackets around it.
pub(crate) fn bare_unit(text: &str) -> &str {
    let text = text.trim();
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    inside('(', ')').or_else(|| inside('[', ']')).unwrap_or(text).trim()
}

/// Whether a cell under a column's name could be its unit. A lone `a` is more likely an id.
pub(crate) fn is_unit(cell: &str) -> bool {
    let unit = bare_unit(cell);
    let is_time = unit != "a" && unit.parse::<TimeUnit>().is_ok() || origin_in(unit).is_some();
    is_time || ["Jy", "mag"].contains(&BrightnessUnit::parse(unit).base.as_str())
}
