//! Bands that are merged from several surveys or telescopes, whose levels may differ.

use std::collections::BTreeMap;

use lcembed_curves::Brightness;

use crate::error::{Fault, Parsed, quoted};
use crate::extract::Band;

/// Sources whose medians differ by more magnitudes are not one light curve.
const MOST_OFFSET: f64 = 1.0;
/// Fewer points do not show a level.
const FEWEST_POINTS: usize = 3;

/// The 10th, 50th and 90th percentile in magnitudes. `None` for a flux that is often not positive.
fn level(mut values: Vec<f64>, brightness: Brightness) -> Option<[f64; 3]> {
    if brightness != Brightness::Magnitude {
        values.iter_mut().for_each(|flux| *flux = -2.5 * flux.max(0.0).log10());
    }
    values.sort_by(f64::total_cmp);
    let level = [1, 5, 9].map(|tenths| values[values.len() * tenths / 10]);
    (values.len() >= FEWEST_POINTS && level[2].is_finite()).then_some(level)
}

/// Fails if two sources of one band lie far apart, with hardly any overlap. `points` gives each band and value.
pub(super) fn check_levels<'a>(points: impl Iterator<Item = (&'a Band, f64)>, brightness: Brightness) -> Parsed<()> {
    let mut by_band = BTreeMap::<_, BTreeMap<_, Vec<f64>>>::new();
    for (band, value) in points {
        if let Some(source) = &band.source {
            by_band.entry(&band.name).or_default().entry(source).or_default().push(value);
        }
    }
    for sources in by_band.into_values() {
        let mut levels: Vec<_> =
            sources.into_iter().filter_map(|(source, values)| Some((source, level(values, brightness)?))).collect();
        levels.sort_by(|a, b| a.1[1].total_cmp(&b.1[1]));
        if let [((column, bright), high), .., ((_, faint), low)] = levels[..]
            && low[1] - high[1] > MOST_OFFSET
            && low[0] > high[2]
        {
            return Err(Fault::new(format!(
                "in one band, the points whose `{column}` is {} are {:.1} mag brighter than those of {}; embed them \
                 apart with ‹band={column}›, pick some with ‹where›, or if the object did change, give ‹no_cuts›",
                quoted(bright),
                low[1] - high[1],
                quoted(faint)
            )));
        }
    }
    Ok(())
}
