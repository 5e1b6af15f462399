//! Dot products, a vector's worth at a time, so that they share the cost of adding up lanes.

use crate::simd::{MAX_LANES, MAX_PANEL_VECTORS, Simd};

/// A vector whose lanes add up to the dot product.
#[inline(always)]
pub(crate) fn multiply_lanes<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> S::Vector {
    let run = MAX_PANEL_VECTORS * S::LANES;
    let (whole, mut sums) = (a.len() / run * run, [simd.splat(0.0); 2]);
    for (a, b) in a.chunks_exact(run).zip(b[..a.len()].chunks_exact(run)) {
        for at in 0..MAX_PANEL_VECTORS {
            sums[at % 2] = simd.mul_add(simd.load(&a[at * S::LANES..]), simd.load(&b[at * S::LANES..]), sums[at % 2]);
        }
    }
    if whole < a.len() {
        for (a, b) in a[whole..].chunks(S::LANES).zip(b[whole..].chunks(S::LANES)) {
            sums[0] = simd.mul_add(simd.load(a), simd.load(b), sums[0]);
        }
    }
    simd.add(sums[0], sums[1])
}

/// Lane `i` of the result is the sum of the lanes of vector `i`, in an order that does not depend on `i`.
#[inline(always)]
pub(crate) fn sum_each<S: Simd>(simd: S, vectors: &[S::Vector; MAX_LANES]) -> S::Vector {
    let mut vectors = *vectors;
    for half in [8, 4, 2, 1] {
        for at in 0..if half < S::LANES { half } else { 0 } {
            let [low, high] = simd.interleave(vectors[at], vectors[at + half]);
            vectors[at] = simd.add(low, high);
        }
    }
    vectors[0]
}
