//! Computes the units that passed the screen, a vector's worth at a time, and lists the positive ones.

use std::ops::DerefMut;

use super::Passed;
use crate::buffer::Scratch;
use crate::dot::sum_each;
use crate::int16::{Int16Isa, Int16Kernel, Pairs, RoundedRows};
use crate::matrix::Matrix;
use crate::non_zeros::NonZeros;
use crate::packed::BLOCK_DEPTH;
use crate::resident::Resident;
use crate::simd::{Kernel, MAX_LANES, MultiplyAdd, SET_BITS, Simd, VectorOf};

/// One side of the dot products: rows of floats or of pairs, padded with zeros to whole vectors.
pub(super) struct Operands<B> {
    values: B,
    width: usize,
    /// One for each row of pairs.
    scales: Vec<f32>,
}

impl<B: DerefMut<Target = [f32]>> Operands<B> {
    pub(super) fn new(rows: Matrix<'_>, int16: Option<Int16Isa>, allocate: fn(usize) -> B) -> Self {
        const ROUNDED_TOGETHER: usize = 64;
        let width = if int16.is_some() { rows.columns.div_ceil(2) } else { rows.columns }.next_multiple_of(MAX_LANES);
        let (mut values, mut scales) = (allocate(rows.rows * width), Vec::new());
        for (index, part) in values.chunks_mut(ROUNDED_TOGETHER * width).enumerate() {
            let top = index * ROUNDED_TOGETHER;
            let rows = rows.part(top..top + part.len() / width, 0..rows.columns);
            let rounded = int16.map(|isa| RoundedRows::new(isa, rows, rows.columns));
            for (row, to) in part.chunks_exact_mut(width).enumerate() {
                let (scale, from) = match &rounded {
                    Some(rounded) => rounded.matrix().row(row).split_at(1),
                    None => rows.row(row).split_at(0),
                };
                scales.extend(scale);
                to[..from.len()].copy_from_slice(from);
                to[from.len()..].fill(0.0);
            }
        }
        Self { values, width, scales }
    }

    pub(super) fn rows(&self, rows: std::ops::Range<usize>) -> &[f32] {
        &self.values[rows.start * self.width..rows.end * self.width]
    }
}

/// An odd number of cache lines keeps the rows' lists in different sets.
const STRIDE: usize = BLOCK_DEPTH + MAX_LANES;

/// Each row's candidates within one block of units, and the values of those that are computed.
#[derive(Default)]
pub(super) struct Candidates {
    indices: Vec<u32>,
    values: Vec<f32>,
    /// For each row, how many are computed, and how many listed.
    counts: Vec<[usize; 2]>,
}

impl Candidates {
    pub(super) fn clear(&mut self, rows: usize) {
        self.indices.resize(self.indices.len().max(rows * STRIDE), 0);
        self.values.resize(self.indices.len(), 0.0);
        self.counts.clear();
        self.counts.resize(rows, [0; 2]);
    }

    pub(super) fn len(&self) -> usize {
        self.counts.iter().map(|[_, listed]| listed).sum()
    }
}

/// Takes on the candidates of some panels. Those that do not fill a vector wait for the next call.
pub(super) struct Compute<'a> {
    pub input: &'a Operands<Scratch>,
    pub units: &'a Operands<Resident>,
    pub first_of_block: usize,
    /// The first of these panels' units, within the block.
    pub first_index: usize,
    /// Panel after panel, an entry for each row.
    pub passed: &'a [Passed],
    pub candidates: &'a mut Candidates,
    /// Given with the block's last panels.
    pub hidden: Option<&'a mut NonZeros>,
}

impl Kernel for Compute<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        self.with(simd);
    }
}

impl Int16Kernel for Compute<'_> {
    type Output = ();

    #[inline(always)]
    fn run<P: Pairs>(self, pairs: P) {
        self.with(pairs);
    }
}

impl Compute<'_> {
    #[inline(always)]
    fn with<M: MultiplyAdd>(mut self, multiplier: M) {
        let (simd, lanes, rows) = (multiplier.simd(), M::Simd::LANES, self.candidates.counts.len());
        let Candidates { indices, values, counts } = self.candidates;
        let weights = self.units.rows(self.first_of_block..self.first_of_block + BLOCK_DEPTH);
        for (row, [computed, listed]) in counts.iter_mut().enumerate() {
            let (indices, values) = (&mut indices[row * STRIDE..][..STRIDE], &mut values[row * STRIDE..][..STRIDE]);
            let mut first = self.first_index as u32;
            for panel in self.passed.chunks_exact(rows) {
                for bits in panel[row] {
                    *listed += list_bits(bits, first, &mut indices[*listed..]);
                    first += u8::BITS;
                }
            }
            let is_last = self.hidden.is_some();
            // The last vector is filled up with the first unit, which is computed in vain.
            indices[*listed..][..lanes].fill(0);
            while *computed + if is_last { 1 } else { lanes } <= *listed {
                let group = &indices[*computed..][..lanes];
                let mut products = dots(multiplier, self.input.rows(row..row + 1), weights, group);
                if let Some(&row_scale) = self.input.scales.get(row) {
                    let mut scales = [0.0; MAX_LANES];
                    for lane in 0..lanes {
                        scales[lane] = self.units.scales[self.first_of_block + group[lane] as usize];
                    }
                    products = simd.mul(products, simd.mul(simd.splat(row_scale), simd.load(&scales)));
                }
                simd.store(&mut values[*computed..][..lanes], simd.max(simd.splat(0.0), products));
                *computed += lanes;
            }
            if let Some(hidden) = &mut self.hidden {
                hidden.push_row(simd, &values[..*listed], Some(indices));
            }
        }
    }
}

/// Writes the numbers of the set bits, counted from `first`, and returns how many they are.
#[inline(always)]
fn list_bits(bits: u8, first: u32, output: &mut [u32]) -> usize {
    let numbers = SET_BITS[usize::from(bits)].to_le_bytes();
    let output = &mut output[..numbers.len()];
    for at in 0..numbers.len() {
        output[at] = first + u32::from(numbers[at]);
    }
    bits.count_ones() as usize
}

/// In each lane, the dot product of `row` with the row of `weights` that `units` names for it.
#[inline(always)]
fn dots<M: MultiplyAdd>(multiplier: M, row: &[f32], weights: &[f32], units: &[u32]) -> VectorOf<M> {
    // These share the loads of the row, and their pointers still fit the registers.
    const TOGETHER: usize = 8;
    let (simd, lanes) = (multiplier.simd(), M::Simd::LANES);
    assert!(weights.len() == BLOCK_DEPTH * row.len());
    let mut products = [simd.splat(0.0); MAX_LANES];
    for first in (0..lanes).step_by(TOGETHER) {
        let (mut starts, mut sums) = ([weights.as_ptr(); TOGETHER], [simd.splat(0.0); TOGETHER]);
        for at in 0..TOGETHER {
            starts[at] = starts[at].wrapping_add(units[first + at] as usize % BLOCK_DEPTH * row.len());
        }
        for (step, values) in row.chunks_exact(lanes).enumerate() {
            let values = simd.load(values);
            for at in 0..TOGETHER {
                // SAFETY: as asserted, `weights` has a row as long as `row` at each start.
                let weights = unsafe { simd.read(starts[at].add(step * lanes)) };
                sums[at] = multiplier.add_products(values, weights, sums[at]);
            }
        }
        for at in 0..TOGETHER {
            products[first + at] = multiplier.to_floats(sums[at]);
        }
    }
    sum_each(simd, &products)
}
