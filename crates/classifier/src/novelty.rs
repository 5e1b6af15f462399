//! Tells objects that are unlike any in training, by their distance to some training objects.
//!
//! Those are dealt into sets, and the squared distances to the nearest in each set are averaged. So one odd training
//! object does not vouch for all that resemble it, and no sorting is needed.

use lcembed_kernels::squared_distance;
use rayon::prelude::*;

/// The most training objects that are stored.
const MAX_PROTOTYPES: usize = 1024;
const MAX_SETS: usize = 4;
const LEAST_SET_SIZE: usize = 32;
/// The most that the limit is measured on.
const MAX_MEASURED: usize = 8192;
/// The share of ordinary objects that may be taken for unknown ones.
const FALSE_ALARMS: f32 = 0.02;

pub(crate) struct Novelty {
    /// What each scaled input is multiplied by.
    pub weights: Vec<f32>,
    /// Rows of weighted inputs, set after set.
    pub prototypes: Vec<f32>,
    pub sets: usize,
    /// The squared distance above which an object is unknown.
    pub limit: f32,
}

impl Novelty {
    /// Distances are over the first values of each row, which have `weights`. `by_class` lists each class's objects in a
    /// random order.
    pub fn fit(rows: &[f32], weights: Vec<f32>, by_class: &[Vec<usize>]) -> Self {
        let objects: usize = by_class.iter().map(Vec::len).sum();
        let weighted = rows.chunks(rows.len() / objects).flat_map(|row| row.iter().zip(&weights).map(|(a, b)| a * b));
        let (rows, width) = (Vec::from_iter(weighted), weights.len());
        let row = |object: usize| &rows[object * width..][..width];
        let sets = deal(by_class, objects);
        let nearest = |object: usize| {
            let distance = |&other: &usize| squared_distance(row(object), row(other));
            let in_set = |set: &Vec<usize>| {
                set.iter().filter(|&&other| other != object).map(distance).fold(f32::INFINITY, f32::min)
            };
            sets.iter().map(in_set).sum::<f32>() / sets.len() as f32
        };
        let measured = (0..objects).into_par_iter().step_by(objects.div_ceil(MAX_MEASURED));
        let mut distances: Vec<f32> = measured.map(nearest).collect();
        distances.sort_unstable_by(f32::total_cmp);
        // As in conformal prediction, a new object counts as one more among those measured.
        let rank = ((1.0 - FALSE_ALARMS) * (distances.len() + 1) as f32).ceil() as usize;
        let limit = distances[rank.min(distances.len()) - 1].max(1e-2);
        let prototypes = sets.concat().into_iter().flat_map(row).copied().collect();
        Self { weights, prototypes, sets: sets.len(), limit }
    }
}

/// Sets of one size. The classes give their objects by turns, and each is spread evenly over the sets.
fn deal(by_class: &[Vec<usize>], objects: usize) -> Vec<Vec<usize>> {
    let sets = (objects / LEAST_SET_SIZE).clamp(1, MAX_SETS);
    let in_turn =
        |turn| by_class.iter().enumerate().filter_map(move |(class, members)| Some((class, *members.get(turn)?)));
    let mut stored = Vec::from_iter((0..).flat_map(in_turn).take(objects.min(MAX_PROTOTYPES) / sets * sets));
    stored.sort_by_key(|&(class, _)| class);
    (0..sets).map(|set| stored[set..].iter().step_by(sets).map(|&(_, object)| object).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_class_is_in_every_set() {
        let sets = deal(&[Vec::from_iter(0..3001), Vec::from_iter(3001..3005), Vec::from_iter(3005..5000)], 5000);
        assert_eq!(Vec::from_iter(sets.iter().map(Vec::len)), [256; 4]);
        assert!(sets.iter().all(|set| set.iter().any(|object| (3001..3005).contains(object))));
        assert_eq!(deal(&[vec![0, 2], vec![1, 3, 4]], 5), [[0, 2, 1, 3, 4]]);
    }
}
