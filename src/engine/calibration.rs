//! Calibrates `int8` when a model loads, on curves that are simulated from fixed seeds. So the result depends on the
//! weights alone, and never on the user's data, the batch or the threads.
//!
//! One pass in the wider arithmetic gives each linear map the statistics of its inputs. More passes measure what 8 bits
//! then do to the embeddings, and the maps that would spoil them stay wide.

use std::sync::Arc;

use lcembed_curves::{CurveBuf, SplitMix64};
use rayon::prelude::*;

use crate::families::Inputs;
use crate::layers::Calibrated;
use crate::probes::{counts_with, inputs_of};
use crate::simulation::Simulated;
use crate::{Error, Model};

/// The observations in the curves of each batch.
const POINTS: [usize; 4] = [24, 48, 64, 144];
/// The curves of a batch: as many as this arithmetic allows in all, within these bounds.
const FLOPS: f64 = 4e9;
const CURVES: [usize; 2] = [8, 24];
/// How far 8 bits may move the embeddings, over the distance to their nearest neighbours. Under it, real stars keep 99%
/// of theirs.
const MOST_ERROR: f64 = 0.0085;
/// The first batches, which are the cheapest, are enough to measure that on.
const MEASURED_BATCHES: usize = 2;

/// Batches of windows of one length, in the order in which they are run.
pub(super) fn batches(model: Model) -> Vec<Vec<Inputs>> {
    let curves = (FLOPS / super::flops_for(model, POINTS.iter().sum()).unwrap_or(1.0)) as usize;
    let batch = |&points: &usize| {
        let seeds = (0..curves.clamp(CURVES[0], CURVES[1])).map(|index| (1000 * points + index) as u64);
        seeds.map(|seed| inputs_of(model, curve(model, points, seed))).collect()
    };
    POINTS.iter().map(batch).collect()
}

/// A simulated curve with another amplitude, skew and span, as those of surveys differ.
fn curve(model: Model, points: usize, seed: u64) -> CurveBuf {
    let Simulated { mut time, mut value, error, band, .. } = Simulated::new(model, &counts_with(model, points), seed);
    let mut random = SplitMix64::new(!seed);
    let [amplitude, skew, span] = std::array::from_fn(|_| f64::from(random.uniform()));
    let least = value.iter().copied().fold(f64::INFINITY, f64::min);
    let (sign, power) = (if skew < 0.5 { -1.0 } else { 1.0 }, 1 + (8.0 * (skew - 0.5).abs()) as i32);
    let highest = value.iter().copied().fold(f64::MIN, f64::max) - least;
    for value in &mut value {
        *value = least + sign * (0.05 + amplitude * amplitude) * highest * ((*value - least) / highest).powi(power);
    }
    let start = time[0];
    time.iter_mut().for_each(|time| *time = start + (*time - start) * (0.05 + span));
    CurveBuf { time, value, error, band }
}

/// Gives the embeddings of the first so many batches, with the maps as they are set now.
pub(super) type Embed<'a> = &'a dyn Fn(usize) -> Result<Vec<Vec<f32>>, Error>;

/// Leaves each of `maps` in the form that it keeps.
pub(super) fn calibrate(maps: &[Arc<Calibrated>], embed: Embed<'_>) -> Result<(), Error> {
    let mut reference = embed(POINTS.len())?;
    // Fewer curves lie further apart. Their distances fall about as the fourth root of their number.
    let gap = squared_gap(&reference) * (reference.len() as f64 / (POINTS.len() * CURVES[1]) as f64).sqrt();
    reference.truncate(reference.len() / POINTS.len() * MEASURED_BATCHES);
    maps.par_iter().for_each(|map| map.round());
    let squared_error = |chosen: &[usize]| {
        maps.iter().enumerate().for_each(|(index, map)| map.use_int8(chosen.contains(&index)));
        embed(MEASURED_BATCHES).map(|found| squared_scatter(&found, &reference) / gap)
    };
    let weights = Vec::from_iter(maps.iter().map(|map| map.weights()));
    let (chosen, error) = choose(&weights, &squared_error)?;
    for (index, map) in maps.iter().enumerate() {
        map.use_int8(chosen.contains(&index));
        map.settle();
    }
    let share = 100 * chosen.iter().map(|&index| weights[index]).sum::<usize>() / weights.iter().sum::<usize>().max(1);
    let (count, error) = (chosen.len(), error.abs().sqrt());
    log::debug!(
        "int8 takes {count} of {} layers, with {share}% of the weights, and errs by {error:.4} of a neighbour's distance",
        maps.len()
    );
    Ok(())
}

/// Some neighbouring maps, and the squared error that they make together.
struct Group {
    maps: Vec<usize>,
    error: f64,
}

/// The maps that go to 8 bits, and their squared error. Those of different maps add up, so the group with the most error
/// for each weight is halved, or dropped if it is one map, until the rest are within the limit.
fn choose(
    weights: &[usize],
    squared_error: &dyn Fn(&[usize]) -> Result<f64, Error>,
) -> Result<(Vec<usize>, f64), Error> {
    let measured = |maps: &[usize]| {
        let error = squared_error(maps).map(|error| if error.is_nan() { f64::INFINITY } else { error })?;
        Ok::<_, Error>(Group { maps: maps.to_vec(), error })
    };
    let mut groups = vec![measured(&Vec::from_iter(0..weights.len()))?];
    let total = |groups: &[Group]| groups.iter().map(|group| group.error).sum::<f64>();
    while total(&groups) > MOST_ERROR.powi(2) {
        let density =
            |group: &Group| group.error / group.maps.iter().map(|&index| weights[index]).sum::<usize>() as f64;
        groups.sort_by(|a, b| density(a).total_cmp(&density(b)));
        if let Some(worst) = groups.pop().filter(|worst| worst.maps.len() > 1) {
            let (first, second) = worst.maps.split_at(worst.maps.len() / 2);
            groups.extend([measured(first)?, measured(second)?]);
        }
    }
    Ok((groups.iter().flat_map(|group| group.maps.clone()).collect(), total(&groups)))
}

/// The mean squared distance from each embedding to its nearest neighbour.
fn squared_gap(embeddings: &[Vec<f32>]) -> f64 {
    let nearest = |(index, own): (usize, &Vec<f32>)| {
        let others = embeddings.iter().enumerate().filter(|(other, _)| *other != index);
        let distance = |other: &[f32]| own.iter().zip(other).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>();
        others.map(|(_, other)| distance(other)).fold(f64::INFINITY, f64::min)
    };
    embeddings.iter().enumerate().map(nearest).sum::<f64>() / embeddings.len() as f64
}

/// The mean squared error, less the part that all embeddings share, which moves no neighbour.
fn squared_scatter(found: &[Vec<f32>], expected: &[Vec<f32>]) -> f64 {
    let count = found.len() as f64;
    let variance = |at: usize| {
        let errors = found.iter().zip(expected).map(|(found, expected)| f64::from(found[at] - expected[at]));
        let mean = errors.clone().sum::<f64>() / count;
        errors.map(|error| (error - mean).powi(2)).sum::<f64>() / (count - 1.0)
    };
    (0..found[0].len()).map(variance).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_layers_that_spoil_the_most_for_their_size_stay_wide() {
        let limit = MOST_ERROR.powi(2);
        let errors = [0.1, 0.1, 30.0, 0.1, 0.4, 0.4, f64::NAN].map(|share| share * limit);
        let squared_error = |chosen: &[usize]| Ok(chosen.iter().map(|&index| errors[index]).sum());
        let (mut chosen, error) = choose(&[1, 1, 1, 1, 9, 1, 1], &squared_error).unwrap();
        chosen.sort_unstable();
        assert!(chosen == [0, 1, 3, 4] && error <= limit, "{chosen:?}");
    }
}
