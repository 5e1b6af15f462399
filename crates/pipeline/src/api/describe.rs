use lcembed::Curve;
use lcembed_curves::Cleaning;
use lcembed_features::{Analyser, Variability};

use crate::{Error, Options};

/// The period and the features of one object, under the names of a table's columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    numbers: Vec<(String, Option<f64>)>,
    variability: Option<Variability>,
}

impl Description {
    /// The number in a column such as `period` or `f_amplitude`, if the object has it.
    pub fn get(&self, column: &str) -> Option<f64> {
        self.iter().find(|(name, _)| *name == column)?.1
    }

    /// `constant`, `stochastic`, `transient`, `periodic` or `eclipsing`, unless the object has too few points to tell.
    pub fn variability(&self) -> Option<&'static str> {
        self.variability.map(Variability::name)
    }

    /// Every column of numbers, in a table's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<f64>)> {
        self.numbers.iter().map(|(name, value)| (name.as_str(), *value))
    }
}

/// Finds what a job with `features` would add for one object. Each of its `curves` comes with its band, and is cleaned
/// first. The period is searched for unless it is given, in days. `options` may set the range of that search,
/// and the bands' wavelengths.
///
/// ```
/// use lcembed_pipeline::{Options, describe, lcembed::Curve};
///
/// let mjd = Vec::from_iter((0..80).map(f64::from).map(|night| 59000.0 + 3.0 * night + 0.3 * (night * night).sin()));
/// let mag = Vec::from_iter(mjd.iter().map(|mjd| 17.0 + 0.4 * (mjd * std::f64::consts::TAU / 0.61).sin()));
/// let star = describe(&[(Some("g"), Curve::new(&mjd, &mag)?)], None, &Options::default())?;
/// assert!((star.get("period").unwrap() - 0.61).abs() < 1e-4);
/// assert_eq!(star.variability(), Some("periodic"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn describe(
    curves: &[(Option<&str>, Curve<'_>)],
    period: Option<f64>,
    options: &Options,
) -> Result<Description, Error> {
    // Any name but `auto` stands for a column, whose value is the one given here.
    let spec = options.clone().set("features", true).set("period", period.map_or("auto", |_| "given")).spec()?;
    let clean = |curve: Curve<'_>| {
        let cleaning = Cleaning::new(curve.brightness(), curve.brightness(), spec.read.sentinel);
        cleaning.expect("nothing is converted").clean(curve).0
    };
    let points = Vec::from_iter(curves.iter().map(|(_, curve)| clean(*curve)));
    let cleaned = curves.iter().zip(&points);
    let cleaned = cleaned.map(|((band, raw), points)| (*band, points.as_curve().with_brightness(raw.brightness())));
    let bands = crate::bands::blue_to_red(curves.iter().filter_map(|(band, _)| band.map(str::to_owned)).collect());
    let analyser = Analyser::new(&spec.analysis, &bands);
    let analysis = analyser.analyse(&Vec::from_iter(cleaned), period);
    let numbers = analyser.columns().iter().cloned().zip(analysis.values).collect();
    Ok(Description { numbers, variability: analysis.variability })
}
