//! The micro-kernel, or inner loop, of every dense product: all rows of the left matrix times one panel of the right.

use std::hint::black_box;

use crate::matrix::{Matrix, MatrixMut};
use crate::simd::{Kernel, MAX_PANEL_VECTORS, Simd};

pub(crate) const TILE_ROWS: usize = 6;

/// What is done with a tile's sums before they are stored.
#[derive(Clone, Copy)]
pub(crate) struct TileEpilogue {
    pub(crate) add_to_output: bool,
    pub(crate) relu: bool,
}

impl TileEpilogue {
    pub(crate) const STORE: Self = Self { add_to_output: false, relu: false };

    /// Stores as many lanes of `sums` as `output` has room for.
    #[inline(always)]
    fn apply<S: Simd, const VECTORS: usize>(self, simd: S, sums: &[S::Vector; VECTORS], output: &mut [f32]) {
        if output.len() >= VECTORS * S::LANES {
            for vector in 0..VECTORS {
                self.apply_to_vector(simd, sums[vector], &mut output[vector * S::LANES..][..S::LANES]);
            }
        } else {
            for (&sum, output) in sums.iter().zip(output.chunks_mut(S::LANES)) {
                self.apply_to_vector(simd, sum, output);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn apply_to_vector<S: Simd>(self, simd: S, mut sum: S::Vector, output: &mut [f32]) {
        if self.add_to_output {
            sum = simd.add(sum, simd.load(output));
        }
        if self.relu {
            sum = simd.max(simd.splat(0.0), sum);
        }
        simd.store(output, sum);
    }
}

/// Each sum starts from its bias and takes its terms in order. The sparse kernel must do the same.
pub(crate) struct MicroKernel<'a> {
    pub(crate) left: Matrix<'a>,
    /// At most a panel wide, and a whole number of vectors.
    pub(crate) right: Matrix<'a>,
    /// One value per column of `right`, or none.
    pub(crate) bias: &'a [f32],
    pub(crate) output: MatrixMut<'a>,
    pub(crate) tile_epilogue: TileEpilogue,
    /// Memory to bring into cache meanwhile.
    pub(crate) upcoming: &'a [f32],
}

impl Kernel for MicroKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let vectors = self.output.columns.div_ceil(S::LANES);
        assert!(vectors <= S::PANEL_VECTORS && self.right.columns >= vectors * S::LANES);
        assert!(self.left.columns == self.right.rows && self.left.rows == self.output.rows);
        match vectors {
            0 => {}
            1 => self.tiles::<S, 1>(simd),
            2 if S::PANEL_VECTORS >= 2 => self.tiles::<S, 2>(simd),
            3 if S::PANEL_VECTORS >= 3 => self.tiles::<S, 3>(simd),
            4 if S::PANEL_VECTORS >= 4 => self.tiles::<S, MAX_PANEL_VECTORS>(simd),
            _ => unreachable!("the width was checked"),
        }
    }
}

impl MicroKernel<'_> {
    #[inline(always)]
    fn tiles<S: Simd, const VECTORS: usize>(&mut self, simd: S) {
        let rows = self.left.rows;
        let steps = rows.div_ceil(TILE_ROWS) * (self.left.columns / S::UNROLL);
        let mut prefetch = Prefetch::over(self.upcoming, steps);
        let mut top = 0;
        while top < rows {
            // Two tiles of four rows keep the multipliers busier than one of six and one of two.
            let height = if matches!(rows - top, 7 | 8) { 4 } else { TILE_ROWS.min(rows - top) };
            match height {
                1 => self.tile::<S, 1, VECTORS>(simd, top, &mut prefetch),
                2 => self.tile::<S, 2, VECTORS>(simd, top, &mut prefetch),
                3 => self.tile::<S, 3, VECTORS>(simd, top, &mut prefetch),
                4 => self.tile::<S, 4, VECTORS>(simd, top, &mut prefetch),
                5 => self.tile::<S, 5, VECTORS>(simd, top, &mut prefetch),
                _ => self.tile::<S, TILE_ROWS, VECTORS>(simd, top, &mut prefetch),
            }
            top += height;
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, top: usize, prefetch: &mut Prefetch) {
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        if !self.bias.is_empty() {
            for vector in 0..VECTORS {
                let bias = simd.load(&self.bias[vector * S::LANES..][..S::LANES]);
                for row in 0..ROWS {
                    sums[row][vector] = bias;
                }
            }
        }
        let mut left = [self.left.data.as_ptr(); ROWS];
        for row in 0..ROWS {
            left[row] = self.left.row(top + row).as_ptr();
        }
        let (depth, mut right) = (self.left.columns, self.right.data.as_ptr());
        macro_rules! add_term {
            ($step:expr) => {
                let mut weights = [simd.splat(0.0); VECTORS];
                for vector in 0..VECTORS {
                    // SAFETY: `run` checked that `right` has a row for each step, and that it holds these vectors.
                    weights[vector] = unsafe { simd.read(right.add(vector * S::LANES)) };
                }
                for row in 0..ROWS {
                    // SAFETY: the pointer is that of a slice with one value for each step.
                    let value = simd.splat(unsafe { *left[row].add($step) });
                    for vector in 0..VECTORS {
                        sums[row][vector] = simd.mul_add(value, weights[vector], sums[row][vector]);
                    }
                }
                right = right.wrapping_add(self.right.stride);
            };
        }
        for pass in 0..depth / S::UNROLL {
            for step in 0..S::UNROLL {
                add_term!(pass * S::UNROLL + step);
            }
            prefetch.step(simd);
        }
        for step in depth - depth % S::UNROLL..depth {
            add_term!(step);
        }
        // Copying the sums out first keeps the loops above simple enough for them to stay in registers.
        let mut finished = [[simd.splat(0.0); VECTORS]; ROWS];
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                finished[row][vector] = sums[row][vector];
            }
        }
        for (row, sums) in black_box(&finished).iter().enumerate() {
            self.tile_epilogue.apply(simd, sums, self.output.row(top + row));
        }
    }
}

/// A prefetch that moves on a little with each step, so that it is spread over the whole panel.
pub(crate) struct Prefetch {
    next: *const f32,
    bytes: usize,
}

impl Prefetch {
    #[inline(always)]
    pub(crate) fn over(upcoming: &[f32], steps: usize) -> Self {
        Self { next: upcoming.as_ptr(), bytes: size_of_val(upcoming).div_ceil(steps.max(1)) }
    }

    #[inline(always)]
    pub(crate) fn step<S: Simd>(&mut self, simd: S) {
        simd.prefetch(self.next);
        self.next = self.next.wrapping_byte_add(self.bytes);
    }
}
