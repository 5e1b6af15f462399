//! Brings numbers of any unit and distribution to the scale that a network needs. `graph` does the same in ONNX.

use lcembed_kernels::normal_deviate;

use crate::inputs::Number;

/// The straight pieces by which a number's rank is approximated.
const PIECES: usize = 10;
/// Many classes of star differ by narrow ranges of period.
const PERIOD_PIECES: usize = 40;

/// Maps each number to about the normal deviate of its rank in training, so that neither a period's many decades nor an
/// outlier matters. The map is a sum of ramps.
#[derive(Default)]
pub(crate) struct Ranks {
    /// For each number, its score below the first ramp.
    pub lowest: Vec<f32>,
    /// For each number, how far apart the scores of "missing" and "present" would be, were those its two values.
    gaps: Vec<f32>,
    /// For each ramp: the number that it reads, where it starts, the inverse of its length, and how much it rises.
    pub columns: Vec<usize>,
    pub starts: Vec<f32>,
    pub slopes: Vec<f32>,
    pub rises: Vec<f32>,
}

impl Ranks {
    pub fn fit(rows: &[f32], numbers: &[Number]) -> Self {
        let (mut ranks, width) = (Self::default(), numbers.len());
        for (column, number) in numbers.iter().enumerate() {
            let pieces = if number.column == "period" { PERIOD_PIECES } else { PIECES };
            let mut sorted =
                Vec::from_iter(rows[column..].iter().step_by(width).copied().filter(|value| !value.is_nan()));
            sorted.sort_unstable_by(f32::total_cmp);
            let knot = |piece: usize| {
                // Closer together in the tails, where the deviate changes fastest.
                let share = 0.5 - 0.5 * (std::f32::consts::PI * piece as f32 / pieces as f32).cos();
                let Some(&value) = sorted.get((share * sorted.len().saturating_sub(1) as f32).round() as usize) else {
                    return (0.0, 0.0);
                };
                let ends =
                    sorted.partition_point(|&other| other < value) + sorted.partition_point(|&other| other <= value);
                (value, normal_deviate(ends as f64 / (2 * sorted.len()) as f64) as f32)
            };
            ranks.lowest.push(knot(0).1);
            let present = (sorted.len() as f64 + 0.5) / (rows.len() / width + 1) as f64;
            ranks.gaps.push((normal_deviate((1.0 + present) / 2.0) - normal_deviate(present / 2.0)) as f32);
            for ((start, low), (end, high)) in (0..pieces).map(|piece| (knot(piece), knot(piece + 1))) {
                ranks.columns.push(column);
                ranks.starts.push(start);
                ranks.slopes.push(1.0 / (end - start).clamp(1e-30, 1e30));
                ranks.rises.push(high - low);
            }
        }
        ranks
    }

    /// For the scores and the flags, with which an [`encoded`](Self::encoded) row starts. To lack a number that
    /// training objects all had counts as much as to have an extreme one.
    pub fn distance_weights(&self) -> Vec<f32> {
        [vec![1.0; self.gaps.len()], self.gaps.clone()].concat()
    }

    /// For each row: the scores, a 1 for each missing number, and then each ramp by itself, from -1 to 1. The ramps let
    /// a network learn sharp limits as a forest does (Gorishniy et al. 2022). A missing number has zeros for the rest.
    pub fn encoded(&self, rows: &[f32]) -> Vec<f32> {
        let mut encoded = Vec::new();
        for row in rows.chunks(self.lowest.len().max(1)) {
            let ramp = |at: usize| ((row[self.columns[at]] - self.starts[at]) * self.slopes[at]).clamp(0.0, 1.0);
            let mut scores = self.lowest.clone();
            self.columns.iter().enumerate().for_each(|(at, &column)| scores[column] += ramp(at) * self.rises[at]);
            let or_zero = |value: f32| if value.is_nan() { 0.0 } else { value };
            encoded.extend(scores.into_iter().map(or_zero));
            encoded.extend(row.iter().map(|value| f32::from(value.is_nan())));
            encoded.extend((0..self.starts.len()).map(|at| or_zero(2.0 * ramp(at) - 1.0)));
        }
        encoded
    }
}

/// Brings each value of an embedding to a mean of 0 and a variance of 1.
pub(crate) struct Standard {
    pub means: Vec<f32>,
    pub gains: Vec<f32>,
}

impl Standard {
    pub fn fit(rows: &[f32], width: usize) -> Self {
        let mut sums = vec![[0.0_f64; 3]; width];
        for row in rows.chunks(width.max(1)) {
            for ([count, sum, squares], value) in sums.iter_mut().zip(row).filter(|(_, value)| !value.is_nan()) {
                (*count, *sum, *squares) =
                    (*count + 1.0, *sum + f64::from(*value), *squares + f64::from(*value).powi(2));
            }
        }
        let scale = |&[count, sum, squares]: &[f64; 3]| {
            let mean = sum / count.max(1.0);
            let variance = squares / count.max(1.0) - mean * mean;
            (mean as f32, if variance > 1e-12 * (1.0 + mean * mean) { variance.sqrt().recip() as f32 } else { 0.0 })
        };
        let (means, gains) = sums.iter().map(scale).unzip();
        Self { means, gains }
    }

    /// A missing value becomes 0, the mean.
    pub fn apply(&self, mut rows: Vec<f32>) -> Vec<f32> {
        for row in rows.chunks_mut(self.means.len().max(1)) {
            for ((value, mean), gain) in row.iter_mut().zip(&self.means).zip(&self.gains) {
                *value = if value.is_nan() { 0.0 } else { (*value - mean) * gain };
            }
        }
        rows
    }
}
