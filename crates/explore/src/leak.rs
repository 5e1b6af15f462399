//! Whether "like this one" means "observed as often as this one".

use crate::inventory::Sample;
use crate::objects::Objects;
use crate::search::{self, Neighbour};
use crate::space::Space;
use crate::weights::{PHASE, SHAPE, TIME};
use crate::{Report, Source};

/// The objects on which the leak is measured, and the neighbours of each.
pub const SAMPLE: usize = 2500;
pub const NEIGHBOURS: usize = 10;
/// For a question about a few objects, which must not wait for the larger sample.
pub const QUICK_SAMPLE: usize = 500;
/// Of those, about so many are asked for their neighbours.
const QUICK_QUERIES: usize = 125;
/// With fewer objects, chance alone could pass the limit.
const LEAST_OBJECTS: usize = 30;
const LIMIT: f64 = 0.5;

/// Spearman's correlation between an object's number of points and the median of its neighbours'. `neighbours` are those of
/// every `step`th object.
fn leak(objects: &Objects, step: usize, neighbours: &[Vec<Neighbour>]) -> Option<f64> {
    let pair = |(&own, neighbours): (&u64, &Vec<Neighbour>)| {
        let nearest = neighbours.iter().take(NEIGHBOURS);
        let mut points = Vec::from_iter(nearest.map(|neighbour| objects.points[neighbour.position]));
        points.sort_unstable();
        let twice_the_median = points.get(points.len() / 2)? + points[(points.len() - 1) / 2];
        Some((own, twice_the_median))
    };
    let (own, theirs): (Vec<_>, Vec<_>) = objects.points.iter().step_by(step).zip(neighbours).filter_map(pair).unzip();
    let (own, theirs) = (centred_ranks(&own), centred_ranks(&theirs));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let correlation = dot(&own, &theirs) / (dot(&own, &own) * dot(&theirs, &theirs)).sqrt();
    Some(correlation).filter(|correlation| correlation.is_finite() && own.len() >= LEAST_OBJECTS)
}

/// Equal values share their mean rank.
fn centred_ranks(values: &[u64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable();
    let rank = |&value: &u64| {
        let ends = sorted.partition_point(|&other| other < value) + sorted.partition_point(|&other| other <= value);
        (ends as f64 - values.len() as f64) / 2.0
    };
    values.iter().map(rank).collect()
}

/// Warns if the neighbours that `objects` have among themselves follow their numbers of points.
pub fn check(table: &Source, space: &Space, objects: &Objects, neighbours: &[Vec<Neighbour>], report: &mut Report) {
    warn(table, space, leak(objects, 1, neighbours), report);
}

/// The objects of a sample, gathered as the table is read.
pub struct Sampled<'a> {
    sample: &'a Sample,
    objects: Objects,
}

impl<'a> Sampled<'a> {
    pub fn new(sample: &'a Sample, space: &Space) -> Self {
        Self { sample, objects: Objects::new(space.shape()) }
    }

    pub fn take_from(&mut self, block: &Objects) {
        self.objects.extend_from(block, (0..block.len()).filter(|&object| self.sample.rows().hold(block.rows[object])));
    }

    /// As [`check`]. `size` is that which the sample was asked to have.
    pub fn check(&self, table: &Source, space: &Space, size: usize, report: &mut Report) {
        let step = if size <= QUICK_SAMPLE { (self.objects.len() / QUICK_QUERIES).max(1) } else { 1 };
        let mut queries = Objects::new(self.objects.shape);
        queries.extend_from(&self.objects, (0..self.objects.len()).step_by(step));
        let neighbours = search::nearest(&queries, &self.objects, NEIGHBOURS);
        warn(table, space, leak(&self.objects, step, &neighbours), report);
    }
}

fn warn(table: &Source, space: &Space, leak: Option<f64>, report: &mut Report) {
    let Some(leak) = leak.filter(|&leak| leak > LIMIT) else { return };
    let advice = match (table.view(PHASE).is_empty() && table.view(SHAPE).is_empty(), space.weighs(TIME)) {
        (true, _) => "embed with ‹view=shape› and ‹features›",
        (false, true) => "leave out the time view with ‹weigh=time=0›",
        (false, false) => "kinds of object may have been observed differently",
    };
    report.warnings.push(format!(
        "neighbours follow the number of points (rank correlation {leak:.2}), so alike may mean observed as often; {advice}"
    ));
}
