//! Calibrates `int8` when a model loads, on curves that are simulated from fixed seeds. So the result depends on the
//! weights alone, and never on the user's data, the batch or the threads.
//!
//! One pass in the wider arithmetic gives each linear map the statistics of its inputs. More passes measure what 8 bits
//! then do to the embeddings, and the maps that would spoil them stay wide.

use std::ops::Range;
use std::sync::Arc;

use lcembed_curves::{CurveBuf, SplitMix64};
use rayon::prelude::*;

use super::remembered::Remembered;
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
/// With this many weights, measuring takes seconds, so the choice is kept in the cache.
const WORTH_REMEMBERING: usize = 10_000_000;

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

/// Leaves each of `maps` in the form that it keeps. `instructions` names those of the 8-bit products.
pub(super) fn calibrate(maps: &[Arc<Calibrated>], instructions: &str, embed: Embed<'_>) -> Result<(), Error> {
    let (reference, weights) = (embed(POINTS.len())?, Vec::from_iter(maps.iter().map(|map| map.weights())));
    let all_weights: usize = weights.iter().sum();
    let remembered = (all_weights >= WORTH_REMEMBERING).then(|| Remembered::calibration(&reference, instructions));
    let chosen = match remembered.as_ref().and_then(|file| choice_in(&file.recall()?, maps.len())) {
        Some(chosen) => chosen,
        None => {
            maps.par_iter().for_each(|map| map.round());
            let chosen = choose(&weights, &measure(maps, &reference, embed))?;
            let text = String::from_iter(chosen.iter().map(|&is_chosen| if is_chosen { '1' } else { '0' }));
            remembered.inspect(|file| file.remember(&text));
            chosen
        }
    };
    maps.par_iter().zip(&chosen).for_each(|(map, &is_chosen)| map.settle(is_chosen));
    let taken = Vec::from_iter(weights.iter().zip(chosen).filter_map(|(&count, is_chosen)| is_chosen.then_some(count)));
    let share = 100 * taken.iter().sum::<usize>() / all_weights.max(1);
    log::debug!("int8 takes {} of {} dense layers, with {share}% of their weights", taken.len(), maps.len());
    Ok(())
}

/// A 1 or a 0 for each map.
fn choice_in(text: &str, maps: usize) -> Option<Vec<bool>> {
    let digits = text.chars().map(|digit| digit.to_digit(2).map(|digit| digit == 1));
    digits.collect::<Option<Vec<_>>>().filter(|chosen| chosen.len() == maps)
}

/// The squared error, in units of the neighbours' distance, with a range of the maps in 8 bits.
fn measure(
    maps: &[Arc<Calibrated>],
    reference: &[Vec<f32>],
    embed: Embed<'_>,
) -> impl Fn(Range<usize>) -> Result<f64, Error> {
    // Fewer curves lie further apart. Their distances fall about as the fourth root of their number.
    let gap = squared_gap(reference) * (reference.len() as f64 / (POINTS.len() * CURVES[1]) as f64).sqrt();
    move |tried| {
        maps.iter().enumerate().for_each(|(index, map)| map.use_int8(tried.contains(&index)));
        Ok(squared_scatter(&embed(MEASURED_BATCHES)?, reference) / gap)
    }
}

/// Which maps go to 8 bits. Their squared errors add up, so those with the least for each weight are taken first.
fn choose(weights: &[usize], squared_error: &dyn Fn(Range<usize>) -> Result<f64, Error>) -> Result<Vec<bool>, Error> {
    if squared_error(0..weights.len())? <= MOST_ERROR.powi(2) {
        return Ok(vec![true; weights.len()]);
    }
    // Picking favours the maps whose errors happened to be measured low, so it needs a margin.
    let mut allowed = 0.8 * MOST_ERROR.powi(2);
    let errors = (0..weights.len()).map(|map| squared_error(map..map + 1)).collect::<Result<Vec<_>, _>>()?;
    let (mut order, mut chosen) = (Vec::from_iter(0..weights.len()), vec![false; weights.len()]);
    order.sort_by(|&a, &b| (errors[a] / weights[a] as f64).total_cmp(&(errors[b] / weights[b] as f64)));
    for map in order {
        chosen[map] = errors[map] <= allowed;
        allowed -= if chosen[map] { errors[map] } else { 0.0 };
    }
    Ok(chosen)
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
        let errors = [0.1, 0.1, 30.0, 0.1, 0.3, 0.3, f64::NAN].map(|share| share * limit);
        let squared_error = |tried: Range<usize>| Ok(errors[tried].iter().sum());
        assert_eq!(choose(&[1, 1, 1, 1, 9, 1, 1], &squared_error).unwrap(), choice_in("1101100", 7).unwrap());
        assert_eq!(choose(&[1, 1], &squared_error).unwrap(), [true, true]);
    }

    #[test]
    fn a_damaged_choice_is_not_used() {
        assert_eq!(["10", "1", "1x"].map(|text| choice_in(text, 2)), [Some(vec![true, false]), None, None]);
    }
}
