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

/// The IVOA's Unified Content Descriptors, which find a column that has no usual name.
pub(crate) const ID_UCD: &str = "meta.id;meta.main";
pub(crate) const TIME_UCD: &str = "time.epoch";
pub(crate) const MAG_UCD: &str = "phot.mag";
pub(crate) const FLUX_UCD: &str = "phot.flux";
pub(crate) const BAND_UCDS: [&str; 3] = ["instr.bandpass", "instr.filter", "meta.id;instr.filter"];

/// Whether `ucd` starts with `wanted`, as `phot.mag;em.opt.V` does with `phot.mag`.
pub(crate) fn has_ucd(ucd: Option<&str>, wanted: &str) -> bool {
    let rest = ucd.and_then(|ucd| ucd.strip_prefix(wanted));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(';') || rest.starts_with(".density"))
}

/// Columns that say where each observation of a merged light curve comes from.
pub(crate) const OBSERVER: [&str; 3] = ["survey", "telescope", "instrument"];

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
    let (bare, index) = value.split_at(split_index(value).map_or(value.len(), |(bare, _)| bare.len()));
    let after = ["err", "error", "unc", "sigma", "uncertainty"].map(|word| format!("{bare}{word}{index}"));
    after.into_iter().chain(["e", "d", "err", "sigma"].map(|word| format!("{word}{value}"))).collect()
}

/// `flux (mJy)` as `flux` and `mJy`, and `HJD-2450000` as `HJD` and all of it.
pub(crate) fn split_unit(name: &str) -> (&str, Option<&str>) {
    let name = name.trim();
    let split = |open, close| name.strip_suffix(close)?.split_once(open);
    match split('(', ')').or_else(|| split('[', ']')) {
        _ if split_index(name).is_some() => (name, None),
        // In `HJD (-2450000)` the brackets hold no unit.
        Some((bare, _)) if !bare.is_empty() && origin_in(name).is_some() => (split_unit(bare).0, Some(name)),
        Some((bare, unit)) if !bare.is_empty() => (bare.trim_end(), Some(unit.trim())),
        _ => match name.split_once('-') {
            Some((bare, _)) if origin_in(name).is_some() => (bare.trim_end(), Some(name)),
            _ => (name, None),
        },
    }
}

/// The nests of a dotted name and then the column, without any unit. The dots of initials, as in `H.J.D.`, stay.
pub(crate) fn segments(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    let bare = split_unit(name).0;
    bare.split(move |letter| letter == '.' && !bare.ends_with('.'))
}

/// `RATE[2]` as `RATE` and 2, which picks one number from each cell.
pub(crate) fn split_index(name: &str) -> Option<(&str, usize)> {
    let (bare, index) = name.strip_suffix(']')?.rsplit_once('[')?;
    Some((bare, index.parse().ok()?)).filter(|_| !bare.is_empty() && !bare.ends_with(' '))
}

/// The form in which names are compared: `Mag Err`, `mag_err` and `magerr` are one.
pub(crate) fn key(name: &str) -> String {
    let mut key = String::with_capacity(name.len());
    for letter in name.chars().filter(|&letter| !letter.is_whitespace() && !matches!(letter, '_' | '-')) {
        if letter.is_ascii() { key.push(letter.to_ascii_lowercase()) } else { key.extend(letter.to_lowercase()) }
    }
    key
}

/// The names that mark a line as a header, or a FITS extension as a light curve.
pub(crate) struct KnownNames {
    takes_every_table: bool,
    all: HashSet<String>,
    /// The names that the user gave for the time, and for the brightness.
    named: [Option<String>; 2],
}

fn last_key(name: &str) -> String {
    key(segments(split_index(name).map_or(name, |(bare, _)| bare)).next_back().unwrap_or_default())
}

fn names_in(survey: &Survey) -> impl Iterator<Item = &str> {
    let lists = survey.curve.iter().flat_map(|curve| [&curve.time, &curve.error, &curve.band]).chain([&survey.id]);
    lists.flatten().map(String::as_str).chain(survey.curve.iter().map(|curve| curve.value()))
}

static USUAL: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let usual = [ID, TIME, MAG, FLUX, BAND, &[MAG_ERROR, ERROR]].into_iter().flatten().copied().flatten().copied();
    usual.chain(BUILT_IN.iter().flat_map(names_in)).map(last_key).collect()
});

static TIMES_AND_VALUES: LazyLock<[HashSet<String>; 2]> = LazyLock::new(|| {
    let curves = || BUILT_IN.iter().flat_map(|survey| &survey.curve);
    let times = TIME.concat().into_iter().chain(curves().flat_map(|curve| &curve.time).map(String::as_str));
    let values = [MAG, FLUX].concat().concat().into_iter().chain(curves().map(|curve| curve.value()));
    [times.map(last_key).collect(), values.map(last_key).collect()]
});

impl KnownNames {
    pub fn new(options: &ReadOptions) -> Self {
        let named = [&options.id, &options.time, &options.mag, &options.flux, &options.error, &options.band];
        let named = named.into_iter().flatten().map(String::as_str).filter(|name| *name != "none");
        let all = named.chain(options.survey.iter().flat_map(names_in)).map(last_key).collect();
        Self {
            takes_every_table: options.takes_every_table,
            all,
            named: [options.time.as_ref(), options.mag.as_ref().or(options.flux.as_ref())]
                .map(|name| name.map(|name| last_key(name))),
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        name.len() < 200 && name.contains(char::is_alphabetic) && {
            let key = last_key(name);
            USUAL.contains(&key) || self.all.contains(&key)
        }
    }

    /// Whether these columns, each a name and a UCD, include a time and a brightness.
    pub fn has_time_and_value<'a>(&self, columns: impl Iterator<Item = (&'a str, Option<&'a str>)> + Clone) -> bool {
        [&[TIME_UCD][..], &[MAG_UCD, FLUX_UCD]].iter().enumerate().all(|(role, ucds)| {
            columns.clone().any(|(name, ucd)| match &self.named[role] {
                Some(named) => *named == last_key(name),
                None => {
                    TIMES_AND_VALUES[role].contains(&last_key(name)) || ucds.iter().any(|wanted| has_ucd(ucd, wanted))
                }
            })
        })
    }

    /// Which tables of a file to read: all that have a time and a brightness. If none has, those with the same columns
    /// as the first that has two known names, or else the first table.
    pub fn pick_tables(&self, tables: &[Vec<(&str, Option<&str>)>]) -> Vec<usize> {
        if self.takes_every_table {
            return (0..tables.len()).collect();
        }
        let picked: Vec<_> =
            (0..tables.len()).filter(|&at| self.has_time_and_value(tables[at].iter().copied())).collect();
        if !picked.is_empty() {
            return picked;
        }
        let is_known = |(name, _): &&(&str, _)| self.contains(name) || *name == "PTROBS_MIN";
        match tables.iter().find(|table| table.iter().filter(is_known).count() >= 2) {
            Some(first) => (0..tables.len()).filter(|&at| tables[at] == *first).collect(),
            None => (0..tables.len().min(1)).collect(),
        }
    }
}
