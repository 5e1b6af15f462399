//! The space in which objects are compared: each view and scalar scaled so that it counts by its weight.
//!
//! With a weight of 1, each has a variance of 1 within a band. One view alone is left as it is, so its distances are
//! those of the stored embeddings.

use std::ops::Range;

use crate::census::Census;
use crate::objects::Shape;
use crate::source::Row;
use crate::weights::Kind;
use crate::{Control, Error, Source, Weights};

/// The objects whose values set the scales.
const SCALE_SAMPLE: usize = 10_000;

/// What distances are for, which decides how scalars are scaled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Neighbours,
    Outliers,
}

struct View {
    /// Its place in the embedding: one run, or one for each band of a wide table.
    runs: Vec<Range<usize>>,
    gain: f32,
}

struct Scalar {
    is_logarithmic: bool,
    weight: f32,
    /// The sample's values, in order.
    sorted: Vec<f64>,
    mean: f64,
    deviation: f64,
}

impl Scalar {
    fn read(&self, value: Option<f64>) -> Option<f64> {
        value.map(|value| if self.is_logarithmic { value.ln() } else { value }).filter(|value| value.abs() < 1e100)
    }

    fn settle(&mut self) {
        self.sorted.sort_unstable_by(f64::total_cmp);
        let count = self.sorted.len().max(1) as f64;
        self.mean = self.sorted.iter().sum::<f64>() / count;
        self.deviation = (self.sorted.iter().map(|value| (value - self.mean).powi(2)).sum::<f64>() / count).sqrt();
    }

    fn varies(&self) -> bool {
        self.sorted.first() != self.sorted.last() && self.deviation > 0.0
    }

    /// The rank of a value of the sample, from 0. Equal values share their mean rank.
    fn rank(&self, value: f64) -> f64 {
        let below = self.sorted.partition_point(|&other| other < value);
        (below + self.sorted.partition_point(|&other| other <= value) - 1) as f64 / 2.0
    }

    /// The normal deviate with the same rank. Ranks spread out crowded values, which suits neighbours.
    fn normal_score(&self, value: f64) -> f64 {
        // Without interpolating, a change in the last digit could move a value by half a rank.
        let above = self.sorted.partition_point(|&other| other <= value);
        let (low, high) = (self.sorted[above.saturating_sub(1)], self.sorted[above.min(self.sorted.len() - 1)]);
        let along = if high > low { (value - low) / (high - low) } else { 0.0 };
        let rank = self.rank(low) + along * (self.rank(high) - self.rank(low));
        let share = (rank + 0.5) / self.sorted.len() as f64;
        // Tukey's lambda distribution, which is close to the normal one at 0.14.
        4.91 * (share.powf(0.14) - (1.0 - share).powf(0.14))
    }

    /// A missing value counts as a typical one.
    fn coordinate(&self, value: Option<f64>, purpose: Purpose) -> f32 {
        let score = match (self.read(value).filter(|_| self.varies()), purpose) {
            (None, _) => 0.0,
            (Some(value), Purpose::Neighbours) => self.normal_score(value),
            (Some(value), Purpose::Outliers) => ((value - self.mean) / self.deviation).clamp(-1e6, 1e6),
        };
        self.weight.sqrt() * score as f32
    }
}

/// The sums that give the variance of each number of the embedding in one band.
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

    fn squared_deviations(&self, numbers: Range<usize>) -> f64 {
        numbers.map(|at| self.squares[at] - self.sums[at].powi(2) / self.count.max(1.0)).sum()
    }
}

pub struct Space {
    pub purpose: Purpose,
    views: Vec<View>,
    scalars: Vec<Scalar>,
    /// The column of each scalar.
    pub columns: Vec<String>,
    /// The name and weight of all that counts.
    weights: Vec<(String, f32)>,
    pub bands: Vec<String>,
}

impl Space {
    pub fn fit(
        table: &Source,
        census: &Census,
        weights: &Weights,
        purpose: Purpose,
        control: Control<'_>,
    ) -> Result<Self, Error> {
        let parts = weights.parts(table)?;
        let is_one_view = matches!(&parts[..], [part] if matches!(part.kind, Kind::View));
        let (mut views, mut scalars, mut columns, mut weights) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for part in parts {
            match part.kind {
                Kind::View => {
                    let gain = if is_one_view { 1.0 } else { part.weight.sqrt() };
                    views.push(View { runs: table.view(&part.name), gain });
                }
                Kind::Scalar { column, is_logarithmic } => {
                    let weight = part.weight;
                    scalars.push(Scalar { is_logarithmic, weight, sorted: Vec::new(), mean: 0.0, deviation: 0.0 });
                    columns.push(column);
                }
            }
            weights.push((part.name, part.weight));
        }
        let mut space = Self { purpose, views, scalars, columns, weights, bands: census.bands.clone() };
        if !is_one_view {
            space.scale(table, census, control)?;
        }
        Ok(space)
    }

    fn scale(&mut self, table: &Source, census: &Census, control: Control<'_>) -> Result<(), Error> {
        let zeros = || vec![0.0; table.width()];
        let mut moments =
            Vec::from_iter(self.bands.iter().map(|_| Moments { count: 0.0, sums: zeros(), squares: zeros() }));
        let sample = census.sample(SCALE_SAMPLE);
        table.for_each_row(true, &self.columns, "weighing", control, &mut |row| {
            if sample.holds(row.id) {
                if let Some(band) = self.bands.iter().position(|band| band == row.band) {
                    moments[band].add(row.vector);
                }
                for (index, scalar) in self.scalars.iter_mut().enumerate() {
                    scalar.sorted.extend(scalar.read(row.number(index)));
                }
            }
            Ok(())
        })?;
        self.scalars.iter_mut().for_each(Scalar::settle);
        let rows: f64 = moments.iter().map(|band| band.count).sum();
        for view in &mut self.views {
            let in_band =
                |band: &Moments| view.runs.iter().map(|run| band.squared_deviations(run.clone())).sum::<f64>();
            let variance = moments.iter().map(in_band).sum::<f64>() / rows;
            // Below this, the embeddings are all alike but for rounding.
            if variance > 1e-12 {
                view.gain /= variance.sqrt() as f32;
            }
        }
        Ok(())
    }

    pub fn shape(&self) -> Shape {
        let in_views: usize = self.views.iter().flat_map(|view| &view.runs).map(Range::len).sum();
        Shape { bands: self.bands.len(), width: in_views + self.scalars.len() }
    }

    /// Writes the coordinates of a row that was read with [`columns`](Self::columns).
    pub fn place(&self, row: &Row<'_>, coordinates: &mut [f32]) {
        let mut at = 0;
        for view in &self.views {
            for run in &view.runs {
                let pairs = coordinates[at..].iter_mut().zip(&row.vector[run.clone()]);
                pairs.for_each(|(to, value)| *to = view.gain * value);
                at += run.len();
            }
        }
        for (index, scalar) in self.scalars.iter().enumerate() {
            coordinates[at + index] = scalar.coordinate(row.number(index), self.purpose);
        }
    }

    pub fn weighs(&self, name: &str) -> bool {
        self.weights.iter().any(|(weighed, _)| weighed == name)
    }

    /// What counts, as `‹weigh›` takes it.
    pub fn describe(&self) -> String {
        Vec::from_iter(self.weights.iter().map(|(name, weight)| format!("{name}={weight}"))).join(",")
    }
}
