//! The evidence for a model: a sum of known curves with Gaussian priors on their sizes, plus [`Noise`].
//!
//! The sizes are integrated out, so a model pays for each curve by how well the data determine it.

use lcembed_kernels::HARMONICS;

use crate::cholesky::{Cholesky, dot};
use crate::fit::waves;
use crate::joined::Joined;
use crate::noise::{Filter, Noise, Parts};

/// Further bands share the last one's level, which keeps the cost linear in the points.
pub(crate) const MOST_LEVELS: usize = 12;

/// One known curve.
#[derive(Clone)]
pub(crate) struct Term {
    /// Its value at each point.
    pub values: Vec<f64>,
    /// The prior variance of its factor.
    pub prior: f64,
}

impl Term {
    /// The cosine and sine of each harmonic, with these prior variances.
    pub fn harmonics(time: &[f64], frequency: f64, priors: [f64; HARMONICS]) -> Vec<Self> {
        let empty = |prior| Self { values: Vec::with_capacity(time.len()), prior };
        let mut terms: Vec<_> = priors.into_iter().flat_map(|prior| [empty(prior), empty(prior)]).collect();
        for time in time {
            for (pair, [cos, sin]) in terms.chunks_exact_mut(2).zip(waves(time * frequency)) {
                pair[0].values.push(cos);
                pair[1].values.push(sin);
            }
        }
        terms
    }

    /// A constant for each band.
    pub fn levels(joined: &Joined) -> Vec<Self> {
        let level = |level: usize| {
            let values = joined.member.iter().map(|&member| f64::from(member.min(MOST_LEVELS - 1) == level));
            Self { values: values.collect(), prior: 0.3 }
        };
        (0..joined.members.len().min(MOST_LEVELS)).map(level).collect()
    }
}

/// A model, fitted.
#[derive(Clone)]
pub(crate) struct Fitted {
    /// The logarithm of the marginal likelihood, up to a constant that depends only on the number of points.
    pub evidence: f64,
    pub noise: Noise,
    /// The variance of a usual point's white noise.
    pub scale: f64,
    /// One for each term.
    pub factors: Vec<f64>,
    /// The values less the terms.
    pub residuals: Vec<f64>,
}

/// Values to be fitted.
#[derive(Clone, Copy)]
pub(crate) struct Regression<'a> {
    pub filter: &'a Filter,
    pub values: &'a [f64],
}

impl Regression<'_> {
    /// Fits the terms and the noise in turn.
    pub fn fit(&self, terms: &[&Term], parts: Parts) -> Fitted {
        let white = self.fit_under(terms, Noise::WHITE);
        let first = self.fit_under(terms, self.filter.fit(&white.residuals, parts, None));
        // Under red noise the terms can come out quite otherwise, and then so does the noise.
        let change: f64 = first.residuals.iter().zip(&white.residuals).map(|(a, b)| (a - b).powi(2)).sum();
        if !first.noise.is_red() || change < 0.02 * dot(&white.residuals, &white.residuals) {
            return first;
        }
        let second = self.fit_under(terms, self.filter.fit(&first.residuals, parts, Some(first.noise)));
        if second.evidence > first.evidence { second } else { first }
    }

    /// Generalised least squares: the filter whitens the terms and the values alike.
    pub fn fit_under(&self, terms: &[&Term], noise: Noise) -> Fitted {
        let (count, size) = (self.values.len(), terms.len());
        let columns: Vec<&[f64]> = terms.iter().map(|term| &term.values[..]).chain([self.values]).collect();
        let (mut states, mut row) = (vec![[0.0; 2]; size + 1], vec![0.0; size + 1]);
        let (mut products, mut log_determinant, mut determinant) = (vec![0.0; (size + 1).pow(2)], 0.0, 1.0);
        for (point, gain) in self.filter.gains(noise).enumerate() {
            for ((whitened, state), column) in row.iter_mut().zip(&mut states).zip(&columns) {
                *whitened = gain.innovation(state, column[point]);
            }
            let weight = 1.0 / gain.variance;
            for (index, sums) in products.chunks_exact_mut(size + 1).enumerate() {
                let factor = row[index] * weight;
                sums[..=index].iter_mut().zip(&row).for_each(|(sum, other)| *sum += factor * other);
            }
            determinant *= gain.variance;
            if point % 32 == 31 || point + 1 == count {
                log_determinant += std::mem::replace(&mut determinant, 1.0).ln();
            }
        }

        let product = |row: usize, column: usize| products[row * (size + 1) + column];
        let total = product(size, size);
        // Curves without noise would otherwise have an infinite evidence.
        let least_scale = 1e-8 / f64::from(1.0 + noise.walk + noise.nightly);
        let factor_at =
            |scale: f64| Cholesky::new(size, product, |row| scale / terms[row].prior, |row| product(size, row));
        // The priors are in the values' units, so the noise's scale is found by iteration.
        let mut scale = (total / count as f64).max(least_scale);
        for _ in 0..3 {
            let factor = factor_at(scale);
            let factors = factor.solve(size);
            let of_priors: f64 = factors.iter().zip(terms).map(|(factor, term)| factor * factor / term.prior).sum();
            let used: f64 = (0..size).map(|row| 1.0 - scale / terms[row].prior / factor.pivot(row)).sum();
            let squares = total - factor.explained(size) - scale * of_priors;
            scale = (squares / (count as f64 - used).max(1.0)).max(least_scale);
        }
        let factor = factor_at(scale);
        let occam: f64 = (0..size).map(|row| (factor.pivot(row) * terms[row].prior / scale).ln()).sum();
        let misfit = (total - factor.explained(size)).max(0.0) / scale;
        let evidence = -0.5 * (count as f64 * scale.ln() + log_determinant + occam + misfit);

        let (factors, mut residuals) = (factor.solve(size), self.values.to_vec());
        for (term, factor) in terms.iter().zip(&factors) {
            residuals.iter_mut().zip(&term.values).for_each(|(residual, value)| *residual -= factor * value);
        }
        Fitted { evidence, noise, scale, factors, residuals }
    }
}
