//! What columns and units are usually called.

use std::collections::HashSet;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::Serialize;

use crate::ReadOptions;
use crate::survey::{BUILT_IN, Survey};

/// Lists of names, tried in turn. Two columns from one list are ambiguous.
pub(super) type Tiers = &'static [&'static [&'static str]];

pub(super) const ID: Tiers = &[
    &[
        "id",
        "object_id",
        "oid",
        "obj_id",
        "source_id",
        "star_id",
        "target_id",
        "diaObjectId",
        "snid",
        "lc_id",
        "ztf_id",
    ],
    &["object", "name", "object_name", "star", "star_name", "target", "target_name", "tic_id", "kic_id", "gaia_id"],
];
pub(super) const TIME: Tiers = &[
    &[
        "time", "mjd", "jd", "hjd", "bjd", "hmjd", "bmjd", "mhjd", "bjd_tdb", "btjd", "bkjd", "obs_mjd", "obs_jd",
        "mjd_obs",
    ],
    &["t", "times", "obs_time", "timestamp", "datetime", "date", "date_obs", "obs_date"],
    &["epoch"],
];
pub(super) const MAG: Tiers = &[&["mag", "magnitude", "mags", "magpsf", "psf_mag", "mag_auto"], &["m"]];
pub(super) const FLUX: Tiers = &[&["flux", "fluxes", "psf_flux"]];
pub(super) const MAG_ERROR: &[&str] = &["mag_err", "mag_error", "mag_unc", "magnitude_error", "sigmapsf", "merr"];
pub(super) const ERROR: &[&str] = &["err", "error", "sigma", "uncertainty", "unc", "errors"];
pub(super) const BAND: Tiers = &[&[
    "band",
    "filter",
    "passband",
    "bandpass",
    "flt",
    "filt",
    "fid",
    "filter_id",
    "filter_name",
    "band_name",
    "bands",
]];

/// What the uncertainty of `value` may be called.
pub(super) fn errors_of(value: &str) -> Vec<String> {
    let after = ["err", "error", "unc", "sigma", "uncertainty"].map(|word| format!("{value}{word}"));
    after.into_iter().chain(["e", "d", "err", "sigma"].map(|word| format!("{word}{value}"))).collect()
}

/// `flux (mJy)` as `flux` and `mJy`.
pub(super) fn split_unit(name: &str) -> (&str, Option<&str>) {
    let name = name.trim();
    let split = |open, close| name.strip_suffix(close)?.split_once(open);
    match split('(', ')').or_else(|| split('[', ']')) {
        Some((bare, unit)) if !bare.is_empty() => (bare.trim_end(), Some(unit.trim())),
        _ => (name, None),
    }
}

/// The form in which names are compared: `Mag Err`, `mag_err` and `magerr` are one.
pub(super) fn key(name: &str) -> String {
    name.chars()
        .filter(|&letter| !letter.is_whitespace() && !"_-".contains(letter))
        .flat_map(char::to_lowercase)
        .collect()
}

/// The names that mark a line as a header, or a FITS extension as a light curve.
pub(crate) struct KnownNames(HashSet<String>);

fn last_key(name: &str) -> String {
    key(split_unit(name).0.rsplit('.').next().unwrap_or_default())
}

fn names_in(survey: &Survey) -> impl Iterator<Item = &str> {
    let lists = survey.curve.iter().flat_map(|curve| [&curve.time, &curve.error, &curve.band]).chain([&survey.id]);
    lists.flatten().map(String::as_str).chain(survey.curve.iter().map(|curve| curve.value()))
}

static USUAL: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let usual = [ID, TIME, MAG, FLUX, BAND, &[MAG_ERROR, ERROR]].into_iter().flatten().copied().flatten().copied();
    usual.chain(BUILT_IN.iter().flat_map(names_in)).map(last_key).collect()
});

impl KnownNames {
    pub fn new(options: &ReadOptions) -> Self {
        let named = [&options.id, &options.time, &options.mag, &options.flux, &options.error, &options.band];
        let named = named.into_iter().flatten().map(String::as_str).filter(|name| *name != "none");
        Self(named.chain(options.survey.iter().flat_map(names_in)).map(last_key).collect())
    }

    pub fn contains(&self, name: &str) -> bool {
        name.len() < 200 && {
            let key = last_key(name);
            USUAL.contains(&key) || self.0.contains(&key)
        }
    }
}

/// A unit of time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TimeUnit {
    pub(crate) per_day: f64,
}

impl FromStr for TimeUnit {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let per_day = match name.trim().to_ascii_lowercase().as_str() {
            "yr" | "a" | "year" | "years" => 1.0 / 365.25,
            "d" | "day" | "days" | "mjd" | "jd" | "hjd" | "bjd" => 1.0,
            "h" | "hr" | "hour" | "hours" => 24.0,
            "min" | "minute" | "minutes" => 1440.0,
            "s" | "sec" | "second" | "seconds" => 86_400.0,
            "ks" => 86.4,
            "ms" => 86_400e3,
            "us" => 86_400e6,
            "ns" => 86_400e9,
            _ => return Err("use d, h, min, s, ms, us, ns or yr".to_owned()),
        };
        Ok(Self { per_day })
    }
}

/// The AB magnitude of one of this unit.
pub(super) fn zero_point_of(unit: &str) -> Option<f64> {
    [("Jy", 8.9), ("mJy", 16.4), ("uJy", 23.9), ("µJy", 23.9), ("μJy", 23.9), ("nJy", 31.4)]
        .into_iter()
        .find_map(|(name, zero_point)| (name == unit).then_some(zero_point))
}

pub(super) fn bare_unit(text: &str) -> &str {
    text.trim_matches(['(', ')', '[', ']', ' '])
}

/// Whether a cell under a column's name could be its unit. A lone `a` is more likely an id.
pub(crate) fn is_unit(cell: &str) -> bool {
    let unit = bare_unit(cell);
    unit != "a" && unit.parse::<TimeUnit>().is_ok() || unit == "mag" || zero_point_of(unit).is_some()
}
