//! A scalar model of the 16-bit instructions, from Intel's descriptions, so that the kernels are tested in every
//! shape on any processor. Where the real ones would wrap or saturate, it panics.

use std::array::from_fn;

use super::{Int16Kernel, Pairs};
use crate::simd::{Kernel, MultiplyAdd, Simd};

/// `Model<8>` has the shape of AVX-VNNI, and `Model<16>` that of AVX-512.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Model<const LANES: usize>;

fn shorts<const LANES: usize>(vector: [f32; LANES]) -> impl Fn(usize) -> i16 {
    move |at| (vector[at / 2].to_bits() >> (16 * (at % 2))) as i16
}

fn from_shorts<const LANES: usize>(short: impl Fn(usize) -> i16) -> [f32; LANES] {
    from_fn(|lane| f32::from_bits(u32::from(short(2 * lane) as u16) | u32::from(short(2 * lane + 1) as u16) << 16))
}

impl<const LANES: usize> MultiplyAdd for Model<LANES> {
    type Simd = Floats<LANES>;
    const TILE: [usize; 2] = if LANES == 8 { [3, 4] } else { [6, 4] };

    fn simd(self) -> Floats<LANES> {
        Floats
    }

    /// `vpdpwssd`, or `vpmaddwd` and `vpaddd`.
    fn add_products(self, a: [f32; LANES], b: [f32; LANES], sums: [f32; LANES]) -> [f32; LANES] {
        let product = |at| i64::from(shorts(a)(at)) * i64::from(shorts(b)(at));
        from_fn(|lane| {
            let sum = i64::from(sums[lane].to_bits() as i32) + product(2 * lane) + product(2 * lane + 1);
            f32::from_bits(i32::try_from(sum).expect("a sum overflows") as u32)
        })
    }

    /// `vcvtdq2ps`.
    fn to_floats(self, sums: [f32; LANES]) -> [f32; LANES] {
        sums.map(|sum| sum.to_bits() as i32 as f32)
    }
}

impl<const LANES: usize> Pairs for Model<LANES> {
    const NAME: &'static str = "model";

    fn run<K: Int16Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    /// `vcvtps2dq` and `vpackssdw`.
    fn pack(self, a: [f32; LANES], b: [f32; LANES]) -> [f32; LANES] {
        from_shorts(|at| {
            let value = [a, b][at / 4 % 2][at / 8 * 4 + at % 4];
            i16::try_from(value.round_ties_even() as i32).expect("a value saturates")
        })
    }

    /// `vpermq`.
    fn in_order(self, packed: [f32; LANES]) -> [f32; LANES] {
        from_shorts(|at| shorts(packed)(at % LANES / 4 * 8 + at / LANES * 4 + at % 4))
    }

    /// `vpunpcklwd` and `vpunpckhwd`.
    fn unpack(self, first: [f32; LANES], second: [f32; LANES]) -> [[f32; LANES]; 2] {
        [0, 4].map(|half| from_shorts(|at| shorts([first, second][at % 2])(at / 8 * 8 + half + at % 8 / 2)))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Floats<const LANES: usize>;

macro_rules! lanewise {
    ($($name:ident($($argument:ident),*) = $body:expr;)*) => {$(
        fn $name(self, $($argument: [f32; LANES]),*) -> [f32; LANES] {
            from_fn(|lane| {
                $(let $argument = $argument[lane];)*
                $body
            })
        }
    )*};
}

impl<const LANES: usize> Simd for Floats<LANES> {
    type Vector = [f32; LANES];
    const NAME: &'static str = "model";
    const LANES: usize = LANES;
    const PANEL_VECTORS: usize = LANES / 4;

    fn run<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    fn splat(self, value: f32) -> [f32; LANES] {
        [value; LANES]
    }

    unsafe fn read(self, from: *const f32) -> [f32; LANES] {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<[f32; LANES]>().read() }
    }

    unsafe fn write(self, to: *mut f32, vector: [f32; LANES]) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<[f32; LANES]>().write(vector) }
    }

    lanewise! {
        add(a, b) = a + b;
        sub(a, b) = a - b;
        mul(a, b) = a * b;
        div(a, b) = a / b;
        mul_add(a, b, c) = a.mul_add(b, c);
        max(a, b) = if a > b { a } else { b };
        min(a, b) = if a < b { a } else { b };
        abs(a) = a.abs();
        if_less(a, b, then, otherwise) = if a < b { then } else { otherwise };
        shift_into_exponent(a) = f32::from_bits(a.to_bits() << 23);
    }

    fn interleave(self, a: [f32; LANES], b: [f32; LANES]) -> [[f32; LANES]; 2] {
        [0, LANES / 2].map(|start| from_fn(|lane| [a, b][lane % 2][start + lane / 2]))
    }

    fn sum_lanes(self, a: [f32; LANES]) -> f32 {
        a.iter().sum()
    }

    fn max_lane(self, a: [f32; LANES]) -> f32 {
        a.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }
}
