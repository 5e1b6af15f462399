//! What columns are usually called.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::ReadOptions;
use crate::survey::{BUILT_IN, Survey};
use crate::units::origin_in;

/// Lists of names, in order of preference. Two columns with names from one list are ambiguous.
pub(crate) type Tiers = &'static [&'static [&'static str]];

pub(crate) const ID: Tiers = &[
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
pub(crate) const TIME: Tiers = &[
    &[
        "time", "mjd", "jd", "hjd", "bjd", "hmjd", "bmjd", "mhjd", "bjd_tdb", "btjd", "bkjd", "obs_mjd", "obs_jd",
        "mjd_obs",
    ],
    &["t", "times", "obs_time", "timestamp", "datetime", "date", "date_obs", "obs_date"],
    &["epoch"],
];
pub(crate) const MAG: Tiers = &[&["mag", "magnitude", "mags", "magpsf", "psf_mag", "mag_auto"], &["m"]];
pub(crate) const FLUX: Tiers = &[&["flux", "fluxes", "psf_flux"], &["flux_psf"]];
pub(crate) const MAG_ERROR: &[&str] = &["mag_err", "mag_error", "mag_unc", "magnitude_error", "sigmapsf", "merr"];
pub(crate) const ERROR: &[&str] = &["err", "error", "sigma", "uncertainty", "unc", "errors"];
pub(crate) const BAND: Tiers = &[&[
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

/// A flux's own zero point, as sncosmo calls it.
pub(crate) const ZERO_POINT: Tiers = &[&["zp"], &["zpt", "zero_point", "zeropt"]];
/// Columns that mark a row as a limit.
pub(crate) const LIMIT: &[&str] = &[
    "upper_limit",
    "upper_lim",
    "uplim",
    "ulim",
    "ul",
    "is_upper_limit",
    "is_ul",
    "is_limit",
    "limit",
    "limit_flag",
    "fainter_than",
];

/// What the uncertainty of `value` may be called.
pub(crate) fn errors_of(value: &str) -> Vec<String> {
    let after = ["err", "error", "unc", "sigma", "uncertainty"].map(|word| format!("{value}{word}"));
    after.into_iter().chain(["e", "d", "err", "sigma"].map(|word| format!("{word}{value}"))).collect()
}

/// `flux (mJy)` as `flux` and `mJy`, and `HJD-2450000` as `HJD` and all of it.
pub(crate) fn split_unit(name: &str) -> (&str, Option<&str>) {
    let name = name.trim();
    let split = |open, close| name.strip_suffix(close)?.split_once(open);
    match split('(', ')').or_else(|| split('[', ']')) {
        // In `HJD (-2450000)` the brackets hold no unit.
        Some((bare, _)) if !bare.is_empty() && origin_in(name).is_some() => (split_unit(bare).0, Some(name)),
        Some((bare, unit)) if !bare.is_empty() => (bare.trim_end(), Some(unit.trim())),
        _ => match name.split_once('-') {
            Some((bare, _)) if origin_in(name).is_some() => (bare.trim_end(), Some(name)),
            _ => (name, None),
        },
    }
}

/// The form in which names are compared: `Mag Err`, `mag_err` and `magerr` are one.
pub(crate) fn key(name: &str) -> String {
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
