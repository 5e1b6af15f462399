//! The inner loop of every dense product: a few rows of the left matrix times one panel of the right, in registers.

use std::hint::black_box;

use crate::matrix::Matrix;
use crate::simd::{MultiplyAdd, Simd, VectorOf};

pub(crate) const TILE_ROWS: usize = 6;

/// A product that is computed a few rows at a time.
pub(crate) trait Tiled<M: MultiplyAdd> {
    fn tile<const ROWS: usize, const VECTORS: usize>(&mut self, multiplier: M, top: usize);

    /// Covers `rows` by `columns`, which are at most a panel.
    #[inline(always)]
    fn all_tiles(&mut self, multiplier: M, rows: usize, columns: usize) {
        match columns.div_ceil(M::Simd::LANES) {
            0 => {}
            1 => self.tiles_down::<1>(multiplier, rows),
            2 if const { M::TILE[1] >= 2 } => self.tiles_down::<2>(multiplier, rows),
            3 if const { M::TILE[1] >= 3 } => self.tiles_down::<3>(multiplier, rows),
            4 if const { M::TILE[1] >= 4 } => self.tiles_down::<4>(multiplier, rows),
            _ => unreachable!("the output is wider than a panel"),
        }
    }

    /// Covers `rows` by a whole panel, for weights that are padded to that.
    #[inline(always)]
    fn whole_tiles_down(&mut self, multiplier: M, rows: usize) {
        if const { M::TILE[1] == 4 } {
            self.tiles_down::<4>(multiplier, rows)
        } else {
            self.tiles_down::<2>(multiplier, rows)
        }
    }

    #[inline(always)]
    fn tiles_down<const VECTORS: usize>(&mut self, multiplier: M, rows: usize) {
        let mut top = 0;
        while top < rows {
            // Two tiles of four rows keep the multipliers busier than one of six and one of two.
            let height = if M::TILE[0] == 6 && matches!(rows - top, 7 | 8) { 4 } else { M::TILE[0].min(rows - top) };
            match height {
                1 => self.tile::<1, VECTORS>(multiplier, top),
                2 => self.tile::<2, VECTORS>(multiplier, top),
                4 if const { M::TILE[0] >= 4 } => self.tile::<4, VECTORS>(multiplier, top),
                5 if const { M::TILE[0] >= 5 } => self.tile::<5, VECTORS>(multiplier, top),
                6 if const { M::TILE[0] >= 6 } => self.tile::<6, VECTORS>(multiplier, top),
                _ => self.tile::<3, VECTORS>(multiplier, top),
            }
            top += height;
        }
    }
}

/// `sums += left · panel`, with the terms in order. `panel` has a row of the full width for each.
#[inline(always)]
pub(crate) fn add_terms<M: MultiplyAdd, const ROWS: usize, const VECTORS: usize>(
    multiplier: M,
    sums: &mut [[VectorOf<M>; VECTORS]; ROWS],
    left: Matrix<'_>,
    panel: &[f32],
    prefetch: &mut Prefetch,
) {
    let (simd, lanes, unroll) = (multiplier.simd(), M::Simd::LANES, M::Simd::UNROLL);
    assert!(left.rows == ROWS && panel.len() == left.columns * M::TILE[1] * lanes && VECTORS <= M::TILE[1]);
    let (depth, mut weights, mut values) = (left.columns, panel.as_ptr(), [left.data.as_ptr(); ROWS]);
    for row in 0..ROWS {
        values[row] = left.row(row).as_ptr();
    }
    // This hides the spacing of the rows from the compiler, which would otherwise recompute their addresses each term.
    let values = black_box(values);
    macro_rules! add_term {
        ($term:expr) => {
            let mut panel_row = [simd.splat(0.0); VECTORS];
            for vector in 0..VECTORS {
                // SAFETY: as asserted, `panel` has a row for each term, which holds these vectors.
                panel_row[vector] = unsafe { simd.read(weights.add(vector * lanes)) };
            }
            for row in 0..ROWS {
                // SAFETY: the pointer is that of a slice with one value for each term.
                let value = simd.splat(unsafe { *values[row].add($term) });
                for vector in 0..VECTORS {
                    sums[row][vector] = multiplier.add_products(value, panel_row[vector], sums[row][vector]);
                }
            }
            weights = weights.wrapping_add(M::TILE[1] * lanes);
        };
    }
    for pass in 0..depth / unroll {
        for step in 0..unroll {
            add_term!(pass * unroll + step);
        }
        prefetch.step(simd);
    }
    for term in depth - depth % unroll..depth {
        add_term!(term);
    }
}

/// A prefetch that moves on a little with each step, so that it is spread over the whole panel.
pub(crate) struct Prefetch {
    pub(crate) next: *const f32,
    pub(crate) bytes: usize,
}

impl Prefetch {
    #[inline(always)]
    pub(crate) fn over(upcoming: &[f32], steps: usize) -> Self {
        Self { next: upcoming.as_ptr(), bytes: size_of_val(upcoming).div_ceil(steps.max(1)) }
    }

    /// For the steps that [`add_terms`] takes over all of `left`.
    #[inline(always)]
    pub(crate) fn during<M: MultiplyAdd>(left: Matrix<'_>, upcoming: &[f32]) -> Self {
        Self::over(upcoming, left.rows.div_ceil(M::TILE[0]) * (left.columns / M::Simd::UNROLL))
    }

    #[inline(always)]
    pub(crate) fn step<S: Simd>(&mut self, simd: S) {
        simd.prefetch(self.next);
        self.next = self.next.wrapping_byte_add(self.bytes);
    }
}
