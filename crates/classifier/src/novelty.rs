//! Tells objects that are unlike any in training, by their distance to the nearest of some training objects.

use rayon::prelude::*;

/// The most training objects that are stored.
const MAX_PROTOTYPES: usize = 1024;
/// The most that the limit is measured on.
const MAX_MEASURED: usize = 8192;
/// The share of ordinary objects that may be taken for unknown ones.
const FALSE_ALARMS: f32 = 0.02;

pub(crate) struct Novelty {
    /// Rows of scaled inputs.
    pub prototypes: Vec<f32>,
    pub width: usize,
    /// The squared distance above which an object is unknown.
    pub limit: f32,
}

impl Novelty {
    /// Distances are over the first `width` values of each row. `order` lists the objects with the classes by turns.
    pub fn fit(rows: &[f32], width: usize, order: &[usize]) -> Self {
        let row = |object: usize| &rows[object * (rows.len() / order.len())..][..width];
        let stored = &order[..order.len().min(MAX_PROTOTYPES)];
        let nearest = |object: usize| {
            let distance = |&other: &usize| squared_distance(row(object), row(other));
            stored.iter().filter(|&&other| other != object).map(distance).fold(f32::INFINITY, f32::min)
        };
        let measured = (0..order.len()).into_par_iter().step_by(order.len().div_ceil(MAX_MEASURED));
        let mut distances: Vec<f32> = measured.map(nearest).collect();
        distances.sort_unstable_by(f32::total_cmp);
        // As in conformal prediction, a new object counts as one more among those measured.
        let rank = ((1.0 - FALSE_ALARMS) * (distances.len() + 1) as f32).ceil() as usize;
        let limit = distances[rank.min(distances.len()) - 1].max(1e-2);
        Self { prototypes: stored.iter().flat_map(|&object| row(object)).copied().collect(), width, limit }
    }
}

fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    // Separate sums let the compiler use vectors.
    let mut sums = [0.0; 8];
    for (a, b) in a.chunks(8).zip(b.chunks(8)) {
        sums.iter_mut().zip(a).zip(b).for_each(|((sum, a), b)| *sum += (a - b) * (a - b));
    }
    sums.iter().sum()
}
