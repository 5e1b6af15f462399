//! One number of an object, scaled so that it counts by its weight.

use lcembed_kernels::normal_deviate;

use crate::space::Purpose;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    Linear,
    Logarithmic,
    /// 1 for the objects that have some label, and 0 for the rest.
    Label,
    /// The same, but among outliers it counts the more, the rarer the label is.
    NotableLabel,
    /// 1 for the objects that have no positive value, and 0 for the rest.
    Absence,
}

pub struct Scalar {
    scale: Scale,
    gain: f64,
    /// The sample's values. Once settled, they are in order and distinct.
    values: Vec<f64>,
    /// For each of them, the normal deviate with the same rank.
    scores: Vec<f64>,
    mean: f64,
    deviation: f64,
}

impl Scalar {
    pub fn new(scale: Scale, weight: f32) -> Self {
        Self {
            scale,
            gain: f64::from(weight).sqrt(),
            values: Vec::new(),
            scores: Vec::new(),
            mean: 0.0,
            deviation: 0.0,
        }
    }

    fn read(&self, value: Option<f64>) -> Option<f64> {
        let value = match self.scale {
            Scale::Linear | Scale::Label | Scale::NotableLabel => value,
            Scale::Logarithmic => value.map(f64::ln),
            Scale::Absence => Some(f64::from(value.is_none_or(|value| value <= 0.0))),
        };
        value.filter(|value| value.abs() < 1e100)
    }

    /// Takes one value of the sample.
    pub fn add(&mut self, value: Option<f64>) {
        self.values.extend(self.read(value));
    }

    /// Call it after the last of the sample.
    pub fn settle(&mut self) {
        let (count, sum) = (self.values.len() as f64, self.values.iter().sum::<f64>());
        if matches!(self.scale, Scale::Label | Scale::NotableLabel | Scale::Absence) {
            // Half an object is added, for a label that is too rare to be in the sample.
            self.mean = (sum + 0.5) / (count + 0.5);
            self.values.truncate(1);
            return;
        }
        self.values.sort_unstable_by(f64::total_cmp);
        self.mean = sum / count.max(1.0);
        self.deviation = (self.values.iter().map(|value| (value - self.mean).powi(2)).sum::<f64>() / count).sqrt();
        let mut below = 0.0;
        for equal in self.values.chunk_by(|a, b| a == b) {
            // Equal values share their mean rank.
            self.scores.push(normal_deviate((below + equal.len() as f64 / 2.0) / count));
            below += equal.len() as f64;
        }
        self.values.dedup();
    }

    /// Whether any object of the sample has this number.
    pub fn is_present(&self) -> bool {
        !self.values.is_empty()
    }

    /// Ranks spread out crowded values, which suits neighbours.
    fn normal_score(&self, value: f64) -> f64 {
        // Without interpolating, a change in the last digit could move a value by a whole rank.
        let above = self.values.partition_point(|&other| other <= value).clamp(1, self.values.len() - 1);
        let (low, high) = (self.values[above - 1], self.values[above]);
        let along = ((value - low) / (high - low)).clamp(0.0, 1.0);
        self.scores[above - 1] + along * (self.scores[above] - self.scores[above - 1])
    }

    /// A missing value counts as a typical one.
    pub fn coordinate(&self, value: Option<f64>, purpose: Purpose) -> f32 {
        let score = match (self.read(value), self.scale, purpose) {
            (None, ..) => 0.0,
            (Some(value), Scale::NotableLabel, Purpose::Outliers) => value / self.mean.sqrt(),
            (Some(value), Scale::Label | Scale::NotableLabel | Scale::Absence, _) => value,
            _ if self.values.len() < 2 || self.deviation == 0.0 => 0.0,
            (Some(value), _, Purpose::Neighbours) => self.normal_score(value),
            (Some(value), _, Purpose::Outliers) => ((value - self.mean) / self.deviation).clamp(-1e6, 1e6),
        };
        (self.gain * score) as f32
    }
}
