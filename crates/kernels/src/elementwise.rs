//! Functions of each value of a slice.

use crate::math;
use crate::simd::lanewise::InStep;
use crate::simd::{Isa, Kernel, MAX_LANES, Simd};
use crate::waves::wave;

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Relu,
    Tanh,
    Sigmoid,
    /// With the error function.
    Gelu,
    /// The tanh approximation of GELU.
    GeluTanh,
    /// eˣ − 1 below zero.
    Elu,
    Erf,
    /// Results below 3e-38 become 0.
    Exp,
    Sin,
    Cos,
}

/// Replaces each value by `function` of it.
pub fn apply(isa: Isa, function: Function, values: &mut [f32]) {
    isa.run(Apply { function, values });
}

/// Multiplies the first half of each row of `2 * width` values by the second half, after `function` of the first.
pub fn gate(isa: Isa, function: Function, rows: &mut [f32], width: usize) {
    assert!(rows.len().is_multiple_of(2 * width));
    isa.run(Gate { function, rows, width });
}

pub(crate) struct Apply<'a> {
    pub(crate) function: Function,
    pub(crate) values: &'a mut [f32],
}

impl Kernel for Apply<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        // The last values go through a padded copy. A branch for them inside the loop would cost it its registers.
        let (whole, rest) = self.values.split_at_mut(self.values.len() / S::LANES * S::LANES);
        let mut padded = [0.0; MAX_LANES];
        if !rest.is_empty() {
            padded[..rest.len()].copy_from_slice(rest);
        }
        macro_rules! each {
            ($x:ident => $result:expr) => {
                each!(whole, $x => $result)
            };
            ($whole:expr, $x:ident => $result:expr) => {
                for values in [$whole, &mut padded[..rest.len().next_multiple_of(S::LANES)]] {
                    for chunk in values.chunks_exact_mut(S::LANES) {
                        let $x = simd.load(chunk);
                        simd.store(chunk, $result);
                    }
                }
            };
        }
        macro_rules! in_step {
            ($function:path) => {{
                let (several, mut chunks) = (InStep::<S, 4>(simd), whole.chunks_exact_mut(InStep::<S, 4>::LANES));
                for chunk in &mut chunks {
                    several.store(chunk, $function(several, several.load(chunk)));
                }
                each!(chunks.into_remainder(), x => $function(simd, x))
            }};
        }
        match self.function {
            Function::Relu => each!(x => simd.max(simd.splat(0.0), x)),
            Function::Tanh => in_step!(math::tanh),
            Function::Sigmoid => in_step!(math::sigmoid),
            Function::Gelu => in_step!(math::gelu),
            Function::GeluTanh => in_step!(math::gelu_tanh),
            Function::Elu => in_step!(math::elu),
            Function::Erf => each!(x => math::erf(simd, x)),
            Function::Exp => each!(x => math::exp_above(simd, x, math::EXP_FLOOR)),
            Function::Sin => each!(x => wave(simd, x, simd.splat(0.0))),
            Function::Cos => each!(x => wave(simd, x, simd.splat(0.5))),
        }
        if !rest.is_empty() {
            rest.copy_from_slice(&padded[..rest.len()]);
        }
    }
}

struct Gate<'a> {
    function: Function,
    rows: &'a mut [f32],
    width: usize,
}

impl Kernel for Gate<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for row in self.rows.chunks_exact_mut(2 * self.width) {
            let (values, factors) = row.split_at_mut(self.width);
            simd.run(Apply { function: self.function, values });
            for (value, factor) in values.iter_mut().zip(factors) {
                *value *= *factor;
            }
        }
    }
}
