//! Arithmetic on one vector, or on several in step.
//!
//! A function such as the exponential is one long chain, and the processor looks too few instructions ahead to overlap
//! those of enough vectors by itself.

use super::Simd;

/// `N` vectors as one.
#[derive(Clone, Copy)]
pub(crate) struct InStep<S, const N: usize>(pub S);

macro_rules! lanewise {
    ($($name:ident($first:ident $(, $other:ident)*);)*) => {
        /// The operations of [`Simd`] that treat each lane alone.
        pub(crate) trait Lanewise: Copy {
            type Values: Copy;
            fn splat(self, value: f32) -> Self::Values;
            $(fn $name(self, $first: Self::Values $(, $other: Self::Values)*) -> Self::Values;)*
        }

        impl<S: Simd> Lanewise for S {
            type Values = S::Vector;

            #[inline(always)]
            fn splat(self, value: f32) -> S::Vector {
                Simd::splat(self, value)
            }
            $(#[inline(always)]
            fn $name(self, $first: S::Vector $(, $other: S::Vector)*) -> S::Vector {
                Simd::$name(self, $first $(, $other)*)
            })*
        }

        impl<S: Simd, const N: usize> Lanewise for InStep<S, N> {
            type Values = [S::Vector; N];

            #[inline(always)]
            fn splat(self, value: f32) -> Self::Values {
                [Simd::splat(self.0, value); N]
            }
            $(#[inline(always)]
            fn $name(self, mut $first: Self::Values $(, $other: Self::Values)*) -> Self::Values {
                for at in 0..N {
                    $first[at] = Simd::$name(self.0, $first[at] $(, $other[at])*);
                }
                $first
            })*
        }
    };
}

lanewise! {
    add(a, b);
    sub(a, b);
    mul(a, b);
    div(a, b);
    mul_add(a, b, c);
    max(a, b);
    min(a, b);
    abs(a);
    if_less(a, b, then, otherwise);
    shift_into_exponent(a);
}

impl<S: Simd, const N: usize> InStep<S, N> {
    pub(crate) const LANES: usize = N * S::LANES;

    /// `from` must hold that many values.
    #[inline(always)]
    pub(crate) fn load(self, from: &[f32]) -> [S::Vector; N] {
        self.0.load_vectors(from)
    }

    #[inline(always)]
    pub(crate) fn store(self, to: &mut [f32], vectors: [S::Vector; N]) {
        let to = &mut to[..Self::LANES];
        for at in 0..N {
            self.0.store(&mut to[at * S::LANES..], vectors[at]);
        }
    }
}
