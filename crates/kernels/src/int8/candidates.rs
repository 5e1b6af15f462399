//! Computes the units of a panel that passed the screen, and lists the positive ones.

use super::PANEL;
use super::screen::PAIR_SHIFT;
use crate::dot::{multiply_lanes, multiply_lanes_with_each, sum_each};
use crate::matrix::Matrix;
use crate::simd::{Kernel, MAX_LANES, Simd};
use crate::sparse::NonZeros;

/// Takes a list of pairs of row and unit, which AVX-512 makes cheaply.
pub(super) struct ByPair<'a> {
    pub input: Matrix<'a>,
    pub units: Matrix<'a>,
    pub first_index: u32,
    pub pairs: &'a [u32],
    pub hidden: &'a mut NonZeros,
}

impl Kernel for ByPair<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let unpair = |pair: u32| ((pair >> PAIR_SHIFT) as usize, pair % PANEL as u32);
        let mut products = [simd.splat(0.0); MAX_LANES];
        for pairs in self.pairs.chunks(S::LANES) {
            for (product, &pair) in products.iter_mut().zip(pairs) {
                let (row, unit) = unpair(pair);
                *product = multiply_lanes(simd, self.input.row(row), self.units.row(unit as usize));
            }
            let activated = simd.lanes(simd.max(simd.splat(0.0), sum_each(simd, &products)));
            for (value, &pair) in activated.into_iter().zip(pairs) {
                let (row, unit) = unpair(pair);
                self.hidden.push_if(value != 0.0, row, self.first_index + unit, value);
            }
        }
    }
}

/// One bit for each unit of a panel.
pub(super) type Passed = [u8; PANEL / 8];

/// Takes a row's units four at a time, so that they share the loads of the row.
pub(super) struct ByRow<'a> {
    pub input: Matrix<'a>,
    pub units: Matrix<'a>,
    pub first_index: u32,
    pub passed: &'a [Passed],
    pub hidden: &'a mut NonZeros,
}

impl Kernel for ByRow<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        const TOGETHER: usize = 4;
        for (row, &passed) in self.passed.iter().enumerate() {
            let mut left = u64::from_le_bytes(passed);
            while left != 0 {
                let (mut units, mut weights) = ([0; TOGETHER], [&self.units.data[..0]; TOGETHER]);
                for at in 0..TOGETHER {
                    // Past the last, this is PANEL, and the first unit is computed in vain.
                    units[at] = left.trailing_zeros();
                    weights[at] = self.units.row(units[at] as usize % PANEL);
                    left &= left.wrapping_sub(1);
                }
                let products = multiply_lanes_with_each(simd, self.input.row(row), weights);
                for at in 0..TOGETHER {
                    let value = simd.sum_lanes(products[at]);
                    let kept = (units[at] < PANEL as u32) & ((value > 0.0) | value.is_nan());
                    self.hidden.push_if(kept, row, self.first_index + units[at], value);
                }
            }
        }
    }
}
