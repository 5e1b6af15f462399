//! The Cholesky factor of a small symmetric matrix, for the normal equations of every fit in this crate.

/// A matrix `A = L Lᵀ`, with a right-hand side `b`.
///
/// The first `k` rows are also the factor of the first `k` unknowns alone, so one factor holds a series of nested fits.
#[derive(Clone)]
pub(crate) struct Cholesky {
    /// The rows of `L`, each as long as the matrix is wide.
    lower: Vec<f64>,
    /// `L⁻¹ b`.
    components: Vec<f64>,
}

impl Cholesky {
    /// `entry(row, column)` is asked only for `column <= row`. `damping(row)` is added to the diagonal and must be
    /// positive.
    pub fn new(
        size: usize,
        entry: impl Fn(usize, usize) -> f64,
        damping: impl Fn(usize) -> f64,
        right: impl Fn(usize) -> f64,
    ) -> Self {
        let (mut lower, mut components) = (vec![0.0; size * size], Vec::with_capacity(size));
        for row in 0..size {
            let (above, this) = lower.split_at_mut(row * size);
            for (column, other) in above.chunks_exact(size).enumerate() {
                this[column] = (entry(row, column) - dot(&this[..column], other)) / other[column];
            }
            this[row] = ((entry(row, row) - dot(&this[..row], this)).max(0.0) + damping(row)).sqrt();
            components.push((right(row) - dot(&this[..row], &components)) / this[row]);
        }
        Self { lower, components }
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        self.lower[row * self.components.len() + column]
    }

    /// `bᵀ A⁻¹ b` for the first `unknowns`: the sum of squares that they explain.
    pub fn explained(&self, unknowns: usize) -> f64 {
        dot(&self.components[..unknowns], &self.components)
    }

    /// The square of the factor's diagonal. Their product is the determinant.
    pub fn pivot(&self, row: usize) -> f64 {
        self.at(row, row).powi(2)
    }

    /// `A⁻¹ b` for the first `unknowns`.
    pub fn solve(&self, unknowns: usize) -> Vec<f64> {
        let mut solution = self.components[..unknowns].to_vec();
        for row in (0..unknowns).rev() {
            let later: f64 = (row + 1..unknowns).map(|other| self.at(other, row) * solution[other]).sum();
            solution[row] = (solution[row] - later) / self.at(row, row);
        }
        solution
    }

    /// The diagonal entry of `A⁻¹` for the first `unknowns`: the variance of one of them.
    pub fn variance(&self, unknown: usize, unknowns: usize) -> f64 {
        let mut column = vec![0.0; unknowns];
        for row in unknown..unknowns {
            let earlier: f64 = (unknown..row).map(|other| self.at(row, other) * column[other]).sum();
            column[row] = (f64::from(row == unknown) - earlier) / self.at(row, row);
        }
        dot(&column, &column)
    }
}

/// Over the length of the shorter.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
