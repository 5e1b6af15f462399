//! Places on the map: t-SNE (van der Maaten 2014) of the exact neighbours, started from two principal components.

use bhtsne::{Neighbor, tSNE};

use crate::objects::Objects;
use crate::search::Neighbour;

const PERPLEXITY: usize = 15;
/// t-SNE wants three times as many neighbours as its perplexity.
pub const NEIGHBOURS: usize = 3 * PERPLEXITY;
const EPOCHS: usize = 500;
const EXAGGERATED_EPOCHS: usize = 150;
/// The accuracy of the Barnes-Hut approximation.
const THETA: f32 = 0.6;
/// The usual spread of the first guess.
const FIRST_SPREAD: f32 = 1e-4;
/// The objects that the principal axes are found from.
const AXIS_OBJECTS: usize = 2000;

/// Two coordinates from 0 to 1 for each object. `progress` hears the fraction done.
pub fn place(objects: &Objects, neighbours: &[Vec<Neighbour>], progress: &dyn Fn(f64)) -> Vec<[f32; 2]> {
    let start = first_guess(objects);
    let count = NEIGHBOURS.min(objects.len() - 1);
    // Below a perplexity of two, there is nothing for t-SNE to weigh.
    if count < 6 {
        return in_unit_square(&start);
    }
    let rows = neighbours.iter().enumerate().map(|(object, row)| affinity_row(object, row, count, objects.len()));
    let rows = Vec::from_iter(rows);
    let samples = vec![(); objects.len()];
    let mut tsne = tSNE::<f32, (), 2>::new(&samples);
    tsne.perplexity((count / 3) as f32)
        .epochs(EPOCHS)
        .stop_lying_epoch(EXAGGERATED_EPOCHS)
        .momentum_switch_epoch(EXAGGERATED_EPOCHS)
        .initial_embedding(start.into_flattened())
        .epoch_callback(|epoch, _| progress(epoch as f64 / EPOCHS as f64))
        .barnes_hut_with_neighbors(THETA, &rows);
    in_unit_square(tsne.embedding().as_chunks().0)
}

/// Centred, and scaled alike along both axes.
fn in_unit_square(places: &[[f32; 2]]) -> Vec<[f32; 2]> {
    let end =
        |axis: usize, pick: fn(f32, f32) -> f32| places.iter().map(|place| place[axis]).fold(places[0][axis], pick);
    let middle = [0, 1].map(|axis| end(axis, f32::min).midpoint(end(axis, f32::max)));
    let side =
        [0, 1].map(|axis| end(axis, f32::max) - end(axis, f32::min)).into_iter().fold(f32::MIN_POSITIVE, f32::max);
    places.iter().map(|place| [0, 1].map(|axis| (0.5 + (place[axis] - middle[axis]) / side).clamp(0.0, 1.0))).collect()
}

/// Exactly `count` neighbours. Their squared distances are shifted and scaled to run from 0 to 1, which leaves t-SNE's
/// affinities as they are and keeps its exponentials from underflowing.
fn affinity_row(object: usize, neighbours: &[Neighbour], count: usize, objects: usize) -> Vec<Neighbor<f32>> {
    const UNRELATED: f32 = 10.0;
    let [nearest, furthest] =
        [neighbours.first(), neighbours.last()].map(|end| end.map_or(0.0, |end| end.squared_distance));
    let span = (furthest - nearest).max(f32::MIN_POSITIVE);
    let real = neighbours.iter().map(|neighbour| Neighbor {
        index: neighbour.position,
        distance: ((neighbour.squared_distance - nearest) / span).sqrt(),
    });
    // An object in a rare band may have too few.
    let others = (1..objects).map(|step| (object + step) % objects);
    let unrelated = others.filter(|&other| neighbours.iter().all(|neighbour| neighbour.position != other));
    real.chain(unrelated.map(|index| Neighbor { index, distance: UNRELATED })).take(count).collect()
}

/// The objects on their first two principal axes, with a missing band at its mean.
fn first_guess(objects: &Objects) -> Vec<[f32; 2]> {
    let (centre, width) = (objects.centre(), objects.shape.width);
    let centred = |object: usize| {
        let mut vector = vec![0.0; centre.len()];
        for (band, (to, centre)) in vector.chunks_exact_mut(width).zip(centre.chunks_exact(width)).enumerate() {
            for ((to, value), centre) in to.iter_mut().zip(objects.band(object, band).unwrap_or_default()).zip(centre) {
                *to = f64::from(value - centre);
            }
        }
        vector
    };
    let mut rows = Vec::from_iter((0..objects.len()).step_by(objects.len().div_ceil(AXIS_OBJECTS)).map(centred));
    let axes = [take_principal_axis(&mut rows), take_principal_axis(&mut rows)];
    let project = |object| {
        let vector = centred(object);
        axes.each_ref().map(|axis| dot(axis, &vector))
    };
    let places = Vec::from_iter((0..objects.len()).map(project));
    let spread = (places.iter().map(|[x, _]| x * x).sum::<f64>() / places.len() as f64).sqrt().max(f64::MIN_POSITIVE);
    // Points that coincide, or lie on one line, would stay so: a fixed spiral parts them.
    let jitter = |object: usize| {
        let (sine, cosine) = (object as f64 * 2.4).sin_cos();
        [cosine, sine].map(|part| 0.01 * part * (object as f64 / places.len() as f64).sqrt())
    };
    let scale = |(object, place): (usize, &[f64; 2])| {
        [0, 1].map(|axis| FIRST_SPREAD * (place[axis] / spread + jitter(object)[axis]) as f32)
    };
    places.iter().enumerate().map(scale).collect()
}

/// Finds the direction of most variance by power iteration, and removes it from the rows.
fn take_principal_axis(rows: &mut [Vec<f64>]) -> Vec<f64> {
    let mut axis = Vec::from_iter((1..=rows[0].len()).map(|index| (index as f64).sin()));
    for _ in 0..20 {
        let mut next = vec![0.0; axis.len()];
        rows.iter().for_each(|row| add_scaled(&mut next, dot(row, &axis), row));
        let norm = dot(&next, &next).sqrt().max(f64::MIN_POSITIVE);
        axis = next.iter().map(|value| value / norm).collect();
    }
    for row in rows {
        let along = dot(row, &axis);
        add_scaled(row, -along, &axis);
    }
    axis
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add_scaled(to: &mut [f64], scale: f64, vector: &[f64]) {
    to.iter_mut().zip(vector).for_each(|(to, value)| *to += scale * value);
}
