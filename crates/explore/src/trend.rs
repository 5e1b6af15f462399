//! How the embedding of a curve follows its number of points, n, so that this can be taken out.
//!
//! The trend is a smooth function of log n, plus a term for n modulo 16, since models cut a curve into patches of 8 or
//! 16 points and pad the rest.

use std::sync::OnceLock;

use lcembed_kernels::Isa;

/// The smooth part is constant within each of these bins.
const BINS_PER_OCTAVE: f32 = 8.0;
const BINS: usize = 160;
const PATCH: usize = 16;
/// With fewer rows, a fit would take out the objects' own differences.
pub const LEAST_ROWS: usize = 100;
/// Each bin's value is that of a straight line through at least this many rows near it, and this share of all.
const SMOOTHED_ROWS: f64 = 40.0;
const SMOOTHED_SHARE: f64 = 0.05;
/// The terms of the patch are pulled towards zero as if by this many more rows.
const SHRINKING_ROWS: f64 = 10.0;

#[inline]
fn bin_of(points: u64) -> usize {
    let bin = |points: u64| (((points.max(1) as f32).log2() * BINS_PER_OCTAVE) as usize).min(BINS - 1);
    // A query looks up every row of a table.
    static USUAL: OnceLock<[u8; 4096]> = OnceLock::new();
    let usual = USUAL.get_or_init(|| std::array::from_fn(|points| bin(points as u64) as u8));
    usual.get(points as usize).map_or_else(|| bin(points), |&bin| bin.into())
}

fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// The sums over a sample that give the trend.
pub struct TrendSums {
    width: usize,
    /// The rows in each bin, by n modulo the patch.
    counts: Vec<[f64; PATCH]>,
    /// `[BINS, width]`.
    by_bin: Vec<f64>,
    /// `[PATCH, width]`.
    by_remainder: Vec<f64>,
}

pub struct Trend {
    /// A vector of its own for each term. In one matrix, the starts of rows would share a few sets of the L1 cache.
    by_bin: Vec<Vec<f32>>,
    by_remainder: Vec<Vec<f32>>,
}

impl TrendSums {
    pub fn new(width: usize) -> Self {
        let counts = vec![[0.0; PATCH]; BINS];
        Self { width, counts, by_bin: vec![0.0; BINS * width], by_remainder: vec![0.0; PATCH * width] }
    }

    pub fn add(&mut self, points: u64, vector: &[f32]) {
        let (bin, remainder) = (bin_of(points), points as usize % PATCH);
        self.counts[bin][remainder] += 1.0;
        for sums in [&mut self.by_bin[bin * self.width..], &mut self.by_remainder[remainder * self.width..]] {
            Isa::best().vectorised(|| sums.iter_mut().zip(vector).for_each(|(sum, &value)| *sum += f64::from(value)));
        }
    }

    /// The value at `bin` of a line through the bins near it.
    fn smoothed(&self, bin: usize, rows: &[f64], least: f64) -> Vec<f64> {
        let near = |reach: usize| bin.saturating_sub(reach)..(bin + reach + 1).min(BINS);
        let reach = (1..BINS).find(|&reach| rows[near(reach)].iter().sum::<f64>() >= least).unwrap_or(BINS);
        let offset = |other: usize| other as f64 - bin as f64;
        let weight = |other: usize| 1.0 - (offset(other) / (reach + 1) as f64).powi(2);
        let moment =
            |power| near(reach).map(|other| weight(other) * rows[other] * offset(other).powi(power)).sum::<f64>();
        // The last term damps the slope, for rows that all lie in one bin.
        let [total, first, second] = [moment(0), moment(1), moment(2) + 0.1 * moment(0)];
        let mut value = vec![0.0; self.width];
        for other in near(reach).filter(|&other| rows[other] > 0.0) {
            let share = weight(other) * (second - first * offset(other)) / (total * second - first * first);
            add_scaled(&mut value, share, &self.by_bin[other * self.width..]);
        }
        value
    }

    /// `None` if the sample is too small.
    pub fn fit(&self) -> Option<Trend> {
        let rows = Vec::from_iter(self.counts.iter().map(|counts| counts.iter().sum::<f64>()));
        let total = Some(rows.iter().sum::<f64>()).filter(|&total| total >= LEAST_ROWS as f64)?;
        let least = SMOOTHED_ROWS.max(SMOOTHED_SHARE * total);
        // Beyond the sample, the trend stays level.
        let (first, last) = (rows.iter().position(|&rows| rows > 0.0)?, rows.iter().rposition(|&rows| rows > 0.0)?);
        let smooth = Vec::from_iter((first..=last).map(|bin| self.smoothed(bin, &rows, least)));
        let mut mean = vec![0.0; self.width];
        self.by_remainder.chunks_exact(self.width).for_each(|sums| add_scaled(&mut mean, total.recip(), sums));

        let mut by_remainder = Vec::new();
        for (remainder, sums) in self.by_remainder.chunks_exact(self.width).enumerate() {
            let (mut left, mut count) = (sums.to_vec(), SHRINKING_ROWS);
            for (counts, value) in self.counts[first..].iter().zip(&smooth) {
                add_scaled(&mut left, -counts[remainder], value);
                count += counts[remainder];
            }
            by_remainder.push(left.iter().map(|left| (left / count) as f32).collect());
        }
        let about_mean = |bin: usize| {
            smooth[bin.clamp(first, last) - first].iter().zip(&mean).map(|(a, b)| (a - b) as f32).collect()
        };
        Some(Trend { by_bin: (0..BINS).map(about_mean).collect(), by_remainder })
    }
}

impl Trend {
    /// The two terms for a curve of so many points. Over the sample, their sum has a mean near zero.
    #[inline(always)]
    pub fn at(&self, points: u64) -> [&[f32]; 2] {
        [&self.by_bin[bin_of(points)], &self.by_remainder[points as usize % PATCH]]
    }
}
