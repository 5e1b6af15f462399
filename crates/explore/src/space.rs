//! The space in which objects are compared: each view and scalar scaled so that it counts by its weight.
//!
//! With a weight of 1, each has a variance of 1 within a band. One view alone is not scaled. The time view loses its
//! [`Trend`] with the number of points.

use std::ops::Range;

use lcembed_kernels::squared_distance;

use crate::batch::{Number, Pass, Row, Rows};
use crate::inventory::{Inventory, Wanted};
use crate::objects::Shape;
use crate::scalar::Scalar;
use crate::source::POINTS;
use crate::trend::{self, Trend, TrendSums};
use crate::weights::{Kind, TIME};
use crate::{Control, Error, Source, Weights};

/// The objects whose values set the scales.
const SCALE_SAMPLE: usize = 10_000;

/// The numbers after which a row may be passed over. Most rows are after the first step, so the branch is foreseen.
const STEP: usize = 64;

/// What distances are for, which decides how scalars are scaled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Neighbours,
    Outliers,
}

struct View {
    runs: Vec<Range<usize>>,
    weight: f32,
    gain: f32,
    follows_points: bool,
}

impl View {
    /// Writes the coordinates of some numbers of an embedding, less the two terms of any trend.
    #[inline(always)]
    fn place(&self, vector: &[f32], trend: Option<[&[f32]; 2]>, numbers: Range<usize>, coordinates: &mut [f32]) {
        let pairs = coordinates.iter_mut().zip(&vector[numbers.clone()]);
        match trend {
            None => pairs.for_each(|(to, value)| *to = self.gain * value),
            Some([smooth, of_patch]) => {
                let terms = smooth[numbers.clone()].iter().zip(&of_patch[numbers]);
                pairs.zip(terms).for_each(|((to, value), (a, b))| *to = self.gain * (value - a - b));
            }
        }
    }
}

/// The sums that give the mean and variance of each number of the embedding in one band.
#[derive(Clone)]
struct Moments {
    count: f64,
    sums: Vec<f64>,
    squares: Vec<f64>,
}

impl Moments {
    fn add(&mut self, vector: &[f32]) {
        self.count += 1.0;
        for ((sum, square), &value) in self.sums.iter_mut().zip(&mut self.squares).zip(vector) {
            *sum += f64::from(value);
            *square += f64::from(value).powi(2);
        }
    }

    fn mean(&self) -> Vec<f32> {
        self.sums.iter().map(|sum| (sum / self.count.max(1.0)) as f32).collect()
    }

    fn squared_deviations(&self, numbers: Range<usize>) -> f64 {
        numbers.map(|at| self.squares[at] - self.sums[at].powi(2) / self.count.max(1.0)).sum()
    }
}

pub struct Space {
    pub purpose: Purpose,
    views: Vec<View>,
    scalars: Vec<Scalar>,
    /// What each scalar is read from.
    pub numbers: Vec<Number>,
    /// The name and weight of all that counts, and its scalars.
    weights: Vec<(String, f32, Range<usize>)>,
    pub bands: Vec<String>,
    /// The mean embedding of each band, which stands in for a missing one.
    means: Vec<Vec<f32>>,
    trend: Option<Trend>,
}

impl Space {
    /// Takes the table's inventory and finds the scales. `wanted` is what else the caller needs of the inventory.
    ///
    /// `others` will be placed in the space too. If they do not give their numbers of points, the trend stays in.
    pub fn fit(
        table: &Source,
        others: Option<&Source>,
        weights: &Weights,
        purpose: Purpose,
        wanted: Wanted<'_>,
        control: Control<'_>,
    ) -> Result<(Self, Inventory), Error> {
        let has_points = table.has_recipe() && table.has(POINTS) && others.is_none_or(|others| others.has(POINTS));
        let (mut views, mut scalars, mut numbers, mut named) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for part in weights.parts(table)? {
            let first = scalars.len();
            match part.kind {
                Kind::View(runs) => {
                    let follows_points = part.name == TIME && has_points && table.rows() >= trend::LEAST_ROWS as u64;
                    views.push(View { runs, weight: part.weight, gain: 1.0, follows_points });
                }
                Kind::Scalars(each) => {
                    scalars.extend(each.iter().map(|&(_, scale)| Scalar::new(scale, part.weight)));
                    numbers.extend(each.into_iter().map(|(number, _)| number));
                }
            }
            named.push((part.name, part.weight, first..scalars.len()));
        }
        let (bands, means) = Default::default();
        let mut space = Self { purpose, views, scalars, numbers, weights: named, bands, means, trend: None };
        let needs_sample = space.is_scaled() || space.views[0].follows_points;
        let sample = wanted.sample.max(if needs_sample { SCALE_SAMPLE } else { 0 });
        let inventory = Inventory::take(table, Wanted { numbers: &space.numbers, sample, ids: wanted.ids }, control)?;
        space.bands.clone_from(&inventory.bands);
        if needs_sample {
            space.measure(table, &inventory, control)?;
        }
        Ok((space, inventory))
    }

    fn is_scaled(&self) -> bool {
        self.views.len() != 1 || !self.scalars.is_empty()
    }

    fn measure(&mut self, table: &Source, inventory: &Inventory, control: Control<'_>) -> Result<(), Error> {
        let zeros = vec![0.0; table.width()];
        let mut moments = vec![Moments { count: 0.0, sums: zeros.clone(), squares: zeros }; self.bands.len()];
        let mut trend = self.views.iter().any(|view| view.follows_points).then(|| TrendSums::new(table.width()));
        let (sample, is_scaled) = (inventory.sample(SCALE_SAMPLE), self.is_scaled());
        let rows = Rows::Unverified(&sample.spans);
        let pass = Pass { with_vectors: !self.views.is_empty(), numbers: &self.numbers, rows };
        table.for_each_row(pass, "weighing", control, |row| {
            let band = self.bands.iter().position(|band| band == row.band).filter(|_| is_scaled);
            band.zip(row.vector).into_iter().for_each(|(band, vector)| moments[band].add(vector));
            trend.iter_mut().zip(row.vector).for_each(|(trend, vector)| trend.add(row.points, vector));
            self.scalars.iter_mut().enumerate().for_each(|(index, scalar)| scalar.add(row.value(index)));
            Ok(())
        })?;
        self.scalars.iter_mut().for_each(Scalar::settle);
        self.trend = trend.and_then(|sums| sums.fit());
        self.means = moments.iter().map(Moments::mean).collect();
        let rows: f64 = moments.iter().map(|band| band.count).sum();
        for view in self.views.iter_mut().filter(|_| is_scaled) {
            let in_band =
                |band: &Moments| view.runs.iter().map(|run| band.squared_deviations(run.clone())).sum::<f64>();
            let variance = moments.iter().map(in_band).sum::<f64>() / rows;
            // Below this, the embeddings are all alike but for rounding.
            view.gain = view.weight.sqrt() / if variance > 1e-12 { variance.sqrt() as f32 } else { 1.0 };
        }
        Ok(())
    }

    /// Whether a row without an embedding can be placed, and needs a coordinate that says so.
    fn marks_missing_embeddings(&self) -> bool {
        !self.views.is_empty() && !self.scalars.is_empty()
    }

    pub fn shape(&self) -> Shape {
        let in_views: usize = self.views.iter().flat_map(|view| &view.runs).map(Range::len).sum();
        let width = in_views + self.scalars.len() + usize::from(self.marks_missing_embeddings());
        Shape { bands: self.bands.len(), width }
    }

    /// Writes the coordinates of a row that was read with [`numbers`](Self::numbers), over zeros.
    pub fn place(&self, row: &Row<'_>, band: usize, coordinates: &mut [f32]) {
        let mut at = 0;
        for view in &self.views {
            let vector = row.vector.unwrap_or_else(|| &self.means[band]);
            let trend = row.vector.and_then(|_| self.trend_of(view, row.points));
            for run in &view.runs {
                view.place(vector, trend, run.clone(), &mut coordinates[at..]);
                at += run.len();
            }
        }
        for (index, scalar) in self.scalars.iter().enumerate() {
            coordinates[at + index] = scalar.coordinate(row.value(index), self.purpose);
        }
        // The mean is nearer to every embedding than they are to each other. This puts it at the usual distance.
        if self.marks_missing_embeddings() && row.vector.is_none() {
            coordinates[at + self.scalars.len()] = self.views.iter().map(|view| view.weight).sum::<f32>().sqrt();
        }
    }

    #[inline(always)]
    fn trend_of(&self, view: &View, points: u64) -> Option<[&[f32]; 2]> {
        self.trend.as_ref().filter(|_| view.follows_points).map(|trend| trend.at(points))
    }

    /// The numbers of an embedding that [`is_beyond`](Self::is_beyond) usually reads.
    pub fn first_numbers(&self) -> Range<usize> {
        self.views.first().map_or(0..0, |view| view.runs[0].start..view.runs[0].end.min(view.runs[0].start + STEP))
    }

    /// Whether an embedding is certainly beyond a squared distance from some coordinates. It reads as few numbers as it can.
    #[inline(always)]
    pub fn is_beyond(&self, vector: &[f32], points: u64, coordinates: &[f32], limit: f32) -> bool {
        /// Covers the rounding of a sum in another order.
        const MARGIN: f32 = 1.01;
        let Some(view) = self.views.first() else { return false };
        let (run, trend, mut sum) = (&view.runs[0], self.trend_of(view, points), 0.0);
        for (start, coordinates) in run.clone().step_by(STEP).zip(coordinates[..run.len()].as_chunks::<STEP>().0) {
            let mut placed = [0.0; STEP];
            view.place(vector, trend, start..start + STEP, &mut placed);
            sum += squared_distance(&placed, coordinates);
            if sum > MARGIN * limit {
                return sum.is_finite();
            }
        }
        false
    }

    pub fn has_views(&self) -> bool {
        !self.views.is_empty()
    }

    pub fn has_trend(&self) -> bool {
        self.trend.is_some()
    }

    pub fn weighs(&self, name: &str) -> bool {
        self.weights.iter().any(|(weighed, ..)| weighed == name)
    }

    /// What counts, as `‹weigh›` takes it.
    pub fn describe(&self) -> String {
        let counts =
            |scalars: &Range<usize>| scalars.is_empty() || self.scalars[scalars.clone()].iter().any(Scalar::is_present);
        let weights = self.weights.iter().filter(|(.., scalars)| counts(scalars));
        let weights = Vec::from_iter(weights.map(|(name, weight, _)| format!("{name}={weight}"))).join(",");
        weights + if self.has_trend() { ", less the trend with the number of points" } else { "" }
    }
}
