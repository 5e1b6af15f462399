//! The micro-kernel of the float32 products: all rows of the left matrix times one panel of the right.

use std::hint::black_box;

use crate::matrix::{Matrix, MatrixMut};
use crate::simd::{Kernel, Simd};
use crate::tile::{Prefetch, Tiled, add_terms};

/// What is done with a tile's sums before they are stored.
#[derive(Clone, Copy)]
pub(crate) struct TileEpilogue {
    pub(crate) add_to_output: bool,
    pub(crate) relu: bool,
}

impl TileEpilogue {
    pub(crate) const STORE: Self = Self { add_to_output: false, relu: false };
    pub(crate) const ADD: Self = Self { add_to_output: true, relu: false };

    /// Stores a tile in the rows from `top` on, as far as `output` has columns.
    #[inline(always)]
    pub(crate) fn apply_to_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        simd: S,
        mut sums: [[S::Vector; VECTORS]; ROWS],
        output: &mut MatrixMut<'_>,
        top: usize,
    ) {
        if output.columns < VECTORS * S::LANES {
            // Indexing `sums` itself would force it out of registers in the main loop, so an opaque copy is indexed.
            for (row, sums) in black_box(sums).iter().enumerate() {
                self.apply_to_row(simd, sums, output.row(top + row));
            }
            return;
        }
        assert!(top + ROWS <= output.rows);
        let (start, stride) = (output.start, output.stride);
        macro_rules! each {
            (|$sum:ident, $place:ident| $body:expr) => {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let $place = start.wrapping_add((top + row) * stride + vector * S::LANES);
                        let $sum = &mut sums[row][vector];
                        $body;
                    }
                }
            };
        }
        if self.add_to_output {
            // SAFETY: as just checked, `output` has these rows, and whole vectors in each.
            each!(|sum, place| *sum = simd.add(*sum, unsafe { simd.read(place) }));
        }
        if self.relu {
            each!(|sum, _place| *sum = simd.max(simd.splat(0.0), *sum));
        }
        // SAFETY: as above.
        each!(|sum, place| unsafe { simd.write(place, *sum) });
    }

    /// Stores as many lanes of `sums` as `output` has room for.
    #[inline(always)]
    pub(crate) fn apply_to_row<S: Simd>(self, simd: S, sums: &[S::Vector], output: &mut [f32]) {
        for (&(mut sum), output) in sums.iter().zip(output.chunks_mut(S::LANES)) {
            if self.add_to_output {
                sum = simd.add(sum, simd.load(output));
            }
            if self.relu {
                sum = simd.max(simd.splat(0.0), sum);
            }
            simd.store(output, sum);
        }
    }
}

/// Each sum starts from its bias and takes its terms in order. The sparse kernel must do the same.
pub(crate) struct MicroKernel<'a> {
    pub(crate) left: Matrix<'a>,
    /// A row for each column of `left`. Only the vectors that `output` needs are read.
    pub(crate) panel: &'a [f32],
    /// One value per column of `panel`, or none.
    pub(crate) bias: &'a [f32],
    pub(crate) output: MatrixMut<'a>,
    pub(crate) tile_epilogue: TileEpilogue,
    /// Memory to bring into cache meanwhile.
    pub(crate) upcoming: &'a [f32],
}

impl Kernel for MicroKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let (rows, columns) = (self.left.rows, self.output.columns);
        (Prefetch::during::<S>(self.left, self.upcoming), self).all_tiles(simd, rows, columns);
    }
}

impl<S: Simd> Tiled<S> for (Prefetch, MicroKernel<'_>) {
    #[inline(always)]
    fn tile<const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, top: usize) {
        let (prefetch, MicroKernel { left, panel, bias, output, tile_epilogue, .. }) = self;
        output.prefetch_tile::<S, ROWS, VECTORS>(simd, top);
        let start = if bias.is_empty() { [simd.splat(0.0); VECTORS] } else { simd.load_vectors(bias) };
        let mut sums = [start; ROWS];
        add_terms(simd, &mut sums, left.part(top..top + ROWS, 0..left.columns), panel, prefetch);
        tile_epilogue.apply_to_tile(simd, sums, output, top);
    }
}
