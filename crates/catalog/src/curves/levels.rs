//! Curves that are joined from several surveys, telescopes or quarters, whose levels may differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use lcembed_curves::Brightness;

use crate::error::{Fault, Parsed, quoted};
use crate::extract::Band;

/// A column and one of its labels.
type Source = (Arc<str>, Arc<str>);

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

/// For each band, the values from each source.
fn by_source<'a>(bands: &[&'a Band], values: &[f64]) -> impl Iterator<Item = BTreeMap<&'a Source, Vec<f64>>> {
    let mut by_band = BTreeMap::<_, BTreeMap<_, Vec<f64>>>::new();
    for (band, &value) in bands.iter().zip(values) {
        if let Some(source) = &band.source {
            by_band.entry(&band.name).or_default().entry(source).or_default().push(value);
        }
    }
    by_band.into_values()
}

fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// Scales each source, such as a Kepler quarter, so that its median is the median of all the sources' medians.
pub(super) fn bring_to_one_level(
    bands: &[&Band],
    values: &mut [f64],
    mut errors: Option<&mut [f64]>,
    brightness: Brightness,
) {
    let medians =
        Vec::from_iter(by_source(bands, values).flatten().map(|(source, mut values)| (source, median(&mut values))));
    let medians: BTreeMap<_, _> = medians.into_iter().filter(|(_, median)| *median > 0.0).collect();
    if medians.is_empty() {
        return;
    }
    let common = median(&mut Vec::from_iter(medians.values().copied()));
    for (index, band) in bands.iter().enumerate() {
        let Some(own) = band.source.as_ref().and_then(|source| medians.get(source)) else { continue };
        if brightness == Brightness::Magnitude {
            values[index] += common - own;
        } else {
            values[index] *= common / own;
            errors.iter_mut().for_each(|errors| errors[index] *= common / own);
        }
    }
}

/// Fails if two sources of one band lie far apart, with hardly any overlap.
pub(super) fn check_levels(bands: &[&Band], values: &[f64], brightness: Brightness) -> Parsed<()> {
    for sources in by_source(bands, values) {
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
