//! The wavelengths of bands.

use std::fmt;
use std::str::FromStr;

use crate::options::Error;

/// Effective wavelengths in ångströms, by the names that the presets give. `u` to `y` are Rubin's; those of SDSS, ZTF
/// and Pan-STARRS are within 4% of them, but for ZTF's `i`.
const USUAL: [(&str, f64); 29] = [
    ("FUV", 1540.0),
    ("NUV", 2300.0),
    ("U", 3600.0),
    ("u", 3670.0),
    ("B", 4380.0),
    ("g", 4830.0),
    ("BP", 5110.0),
    ("c", 5330.0),
    ("V", 5450.0),
    ("G", 6220.0),
    ("r", 6220.0),
    ("Kepler", 6400.0),
    ("R", 6410.0),
    ("o", 6790.0),
    ("i", 7550.0),
    ("RP", 7770.0),
    ("TESS", 7870.0),
    ("I", 7980.0),
    ("z", 8690.0),
    ("y", 9710.0),
    ("Y", 10_000.0),
    ("J", 12_350.0),
    ("H", 16_620.0),
    ("K", 21_900.0),
    ("Ks", 21_590.0),
    ("W1", 33_500.0),
    ("W2", 46_000.0),
    ("W3", 115_600.0),
    ("W4", 220_900.0),
];

/// What surveys put before `u`, `g`, `r`, `i`, `z` or `y`, as in `zg`, `ZTF_r` and `lssti`.
const PREFIXES: [&str; 6] = ["ztf", "lsst", "sdss", "des", "ps1", "z"];

/// The wavelength of one band, written `g=4800`.
#[derive(Clone, Debug, PartialEq)]
pub struct Wavelength {
    band: String,
    angstroms: f64,
}

impl FromStr for Wavelength {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parsed = text.rsplit_once('=').and_then(|(band, number)| {
            let angstroms = number.trim().parse().ok().filter(|angstroms| (100.0..=1e7).contains(angstroms))?;
            Some(Self { band: band.trim().to_owned(), angstroms })
        });
        parsed.ok_or_else(|| Error::NotAWavelength(text.to_owned()))
    }
}

impl fmt::Display for Wavelength {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.band, self.angstroms)
    }
}

/// The wavelength of `band` in ångströms: the last that is `given` for it, or else that of its name.
pub fn wavelength_of(band: &str, given: &[Wavelength]) -> Option<f64> {
    let usual = |name: &str| USUAL.iter().find(|(usual, _)| *usual == name).map(|(_, angstroms)| *angstroms);
    let after_prefix = || {
        let band = band.to_ascii_lowercase();
        let rest =
            PREFIXES.iter().find_map(|prefix| band.strip_prefix(prefix))?.trim_start_matches(['_', '-', ':', ' ']);
        usual(rest).filter(|_| "ugrizy".contains(rest))
    };
    given
        .iter()
        .rfind(|given| given.band == band)
        .map(|given| given.angstroms)
        .or_else(|| usual(band))
        .or_else(after_prefix)
}
