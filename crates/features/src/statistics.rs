//! Plain statistics of finite values.

pub(crate) fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Interpolates between neighbours, as NumPy does. NaN if there is no value.
pub(crate) fn quantile(sorted: &[f64], share: f64) -> f64 {
    let Some(last) = sorted.len().checked_sub(1) else { return f64::NAN };
    let place = share * last as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

/// NaN if there is no value.
pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    let count = values.len();
    if count == 0 {
        return f64::NAN;
    }
    let (below, &mut middle, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 { middle } else { middle.midpoint(below.iter().copied().fold(f64::MIN, f64::max)) }
}

/// The standard deviation of Gaussian values round zero, from the median of their sizes.
pub(crate) fn robust_scatter(values: impl IntoIterator<Item = f64>) -> f64 {
    1.4826 * median(values.into_iter().map(f64::abs))
}

/// The item with the highest score. A NaN is never the highest.
pub(crate) fn best_by<T>(items: impl IntoIterator<Item = T>, score: impl Fn(&T) -> f64) -> Option<T> {
    let scored = items.into_iter().map(|item| (score(&item), item)).filter(|(score, _)| !score.is_nan());
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item)
}

/// The part of a number of cycles that is not whole, from 0 to 1. It is faster than `rem_euclid`.
pub(crate) fn phase_of(cycles: f64) -> f64 {
    let rest = cycles - (cycles as i64) as f64;
    if rest < 0.0 { rest + 1.0 } else { rest }
}

pub(crate) fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len();
    values.sum::<f64>() / count as f64
}

/// The mean of this power of the distances from the mean.
pub(crate) fn central_moment(values: &[f64], power: i32) -> f64 {
    let centre = mean(values.iter().copied());
    mean(values.iter().map(|value| (value - centre).powi(power)))
}

/// The squared steps between neighbours over the squared distances from the mean: near 2 for noise, near 0 for a
/// smooth curve.
pub(crate) fn von_neumann_ratio(values: &[f64]) -> f64 {
    let steps: f64 = values.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
    steps / (central_moment(values, 2) * values.len() as f64)
}

/// Where the parabola through three evenly spaced heights peaks, in steps from the middle one, which is the highest.
pub(crate) fn vertex([before, middle, after]: [f64; 3]) -> f64 {
    let curvature = 2.0 * middle - before - after;
    if curvature > 0.0 { 0.5 * (after - before) / curvature } else { 0.0 }
}
