//! Rules out, by a product of bytes, the pairs of vectors that are certainly further apart than a limit.
//!
//! With q and x rounded to q̂ and x̂, ‖q - x‖ is at least ‖q̂ - x̂‖ - ‖q - q̂‖ - ‖x - x̂‖, and the first of those follows
//! from the integer product q̂·x̂.

use std::ops::Range;

#[cfg(target_arch = "x86_64")]
use super::avx2::distances::{Queries, Rows};
use crate::matrix::Matrix;

/// Other processors have no such screen.
#[cfg(not(target_arch = "x86_64"))]
type Queries = std::convert::Infallible;
#[cfg(not(target_arch = "x86_64"))]
type Rows = std::convert::Infallible;

/// Some queries, rounded to bytes. The screen is tightest for vectors whose mean is near zero.
pub struct DistanceScreen(Queries);

/// What the queries are measured against. Any screen of their width takes them.
pub struct ByteRows(Rows);

#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
impl DistanceScreen {
    /// A range of rows must start at a multiple of this.
    pub const ROW_STEP: usize = crate::tile::TILE_ROWS;

    /// `None` without AVX2, or for over 65,536 columns.
    pub fn new(queries: Matrix<'_>) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        return Queries::new(queries).map(Self);
        #[cfg(not(target_arch = "x86_64"))]
        None
    }

    /// Rounds `rows`, which are as wide as the queries.
    pub fn round(&self, rows: Matrix<'_>) -> ByteRows {
        #[cfg(target_arch = "x86_64")]
        return ByteRows(self.0.round(rows));
        #[cfg(not(target_arch = "x86_64"))]
        match self.0 {}
    }

    /// Appends each pair of a row in `range` and a query whose squared distance, summed in float32, may be within that
    /// query's limit. Each query's pairs come in the order of the rows.
    pub fn list_near(&self, rows: &ByteRows, range: Range<usize>, limits: &[f32], pairs: &mut Vec<(usize, usize)>) {
        #[cfg(target_arch = "x86_64")]
        self.0.list_near(&rows.0, range, limits, pairs);
    }
}
