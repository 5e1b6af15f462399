//! Sums, products and extremes along one axis.

use crate::simd::{Isa, Kernel, Simd};

/// How values are combined. Each gives NaN if any value is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
}

/// Reduces the middle axis of `input`, which is `[outer, size, inner]`, into `output`, which is `[outer, inner]`.
pub fn reduce(isa: Isa, reduction: Reduction, input: &[f32], [size, inner]: [usize; 2], output: &mut [f32]) {
    assert!(size > 0 && input.len() == output.len() * size && output.len().is_multiple_of(inner));
    isa.run(Reduce { reduction, input, size, inner, output });
}

struct Reduce<'a> {
    reduction: Reduction,
    input: &'a [f32],
    size: usize,
    inner: usize,
    output: &'a mut [f32],
}

impl Kernel for Reduce<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        match self.reduction {
            Reduction::Min | Reduction::Max if self.inner == 1 && self.size >= PIECE => {
                let sign = if self.reduction == Reduction::Max { 1.0 } else { -1.0 };
                for (row, reduced) in self.input.chunks_exact(self.size).zip(self.output) {
                    *reduced = sign * greatest(simd, row, sign);
                }
            }
            Reduction::Sum => self.with(|x, y| x + y),
            Reduction::Product => self.with(|x, y| x * y),
            Reduction::Min => self.with(|x, y| if (x > y) | y.is_nan() { y } else { x }),
            Reduction::Max => self.with(|x, y| if (x < y) | y.is_nan() { y } else { x }),
        }
    }
}

/// The partial results that a long row is folded into, side by side.
const PARTIALS: usize = 32;
/// A long row is reduced in pieces of this length, which limits the rounding error of a sum.
const PIECE: usize = 4096;

impl Reduce<'_> {
    #[inline(always)]
    fn with(self, combine: impl Fn(f32, f32) -> f32 + Copy) {
        let Self { input, size, inner, output, .. } = self;
        for (block, reduced) in input.chunks_exact(size * inner).zip(output.chunks_exact_mut(inner)) {
            if inner > 1 {
                fold_rows(block, reduced, combine);
                continue;
            }
            for (index, piece) in block.chunks(PIECE).enumerate() {
                let total = fold_values(piece, combine);
                reduced[0] = if index == 0 { total } else { combine(reduced[0], total) };
            }
        }
    }
}

/// The greatest of `values` times `sign`. NaN is looked for apart, which is several times faster than in each step.
#[inline(always)]
fn greatest<S: Simd>(simd: S, values: &[f32], sign: f32) -> f32 {
    const VECTORS: usize = 4;
    let (mut greatest, mut sizes) = ([simd.splat(f32::NEG_INFINITY); VECTORS], [simd.splat(0.0); VECTORS]);
    // The last values are taken twice, in place of a short chunk.
    for chunk in values.chunks_exact(VECTORS * S::LANES).chain([&values[values.len() - VECTORS * S::LANES..]]) {
        let vectors = simd.load_vectors::<VECTORS>(chunk);
        for at in 0..VECTORS {
            greatest[at] = simd.max(greatest[at], simd.mul(vectors[at], simd.splat(sign)));
            sizes[at] = simd.mul_add(vectors[at], vectors[at], sizes[at]);
        }
    }
    let has_nan = simd.sum_lanes(simd.add(simd.add(sizes[0], sizes[1]), simd.add(sizes[2], sizes[3]))).is_nan();
    let greatest = simd.max(simd.max(greatest[0], greatest[1]), simd.max(greatest[2], greatest[3]));
    if has_nan { f32::NAN } else { simd.max_lane(greatest) }
}

#[inline(always)]
fn fold_rows(rows: &[f32], totals: &mut [f32], combine: impl Fn(f32, f32) -> f32) {
    let (first, rest) = rows.split_at(totals.len());
    totals.copy_from_slice(first);
    for row in rest.chunks_exact(totals.len()) {
        for (total, &value) in totals.iter_mut().zip(row) {
            *total = combine(*total, value);
        }
    }
}

#[inline(always)]
fn fold_values(values: &[f32], combine: impl Fn(f32, f32) -> f32 + Copy) -> f32 {
    let (whole, rest) = values.split_at(values.len() / PARTIALS * PARTIALS);
    if whole.is_empty() {
        return rest[1..].iter().fold(rest[0], |total, &value| combine(total, value));
    }
    let mut partials = [0.0; PARTIALS];
    fold_rows(whole, &mut partials, combine);
    for half in [16, 8, 4, 2, 1] {
        for at in 0..half {
            partials[at] = combine(partials[at], partials[at + half]);
        }
    }
    rest.iter().fold(partials[0], |total, &value| combine(total, value))
}
