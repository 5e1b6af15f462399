//! A scalar model of AVX-512 VNNI, from Intel's descriptions, so that the widest shape is tested on any processor.

use std::array::from_fn;

use super::{Int8Kernel, Quads};
use crate::int16::model::Floats;
use crate::simd::MultiplyAdd;

const LANES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Model;

impl MultiplyAdd for Model {
    type Simd = Floats<LANES>;
    const TILE: [usize; 2] = [6, 4];

    fn simd(self) -> Floats<LANES> {
        Floats
    }

    /// `vpdpbusd`. Where that would wrap, this panics.
    fn add_products(self, a: [f32; LANES], b: [f32; LANES], sums: [f32; LANES]) -> [f32; LANES] {
        from_fn(|lane| {
            let pairs = a[lane].to_le_bytes().into_iter().zip(b[lane].to_le_bytes());
            let added: i32 = pairs.map(|(input, weight)| i32::from(input) * i32::from(weight.cast_signed())).sum();
            f32::from_bits(
                sums[lane].to_bits().cast_signed().checked_add(added).expect("a sum overflows").cast_unsigned(),
            )
        })
    }

    /// `vcvtdq2ps`.
    fn to_floats(self, sums: [f32; LANES]) -> [f32; LANES] {
        sums.map(|sum| sum.to_bits().cast_signed() as f32)
    }
}

impl Quads for Model {
    const NAME: &'static str = "model";
    const LEAST_INPUT: f32 = 0.0;

    fn run<K: Int8Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    /// `vpmovdb`.
    fn store_low_bytes(self, quads: &mut [f32], vector: [f32; LANES]) {
        bytemuck::cast_slice_mut(quads).copy_from_slice(&vector.map(|lane| lane.to_bits() as u8));
    }

    /// `vcmpnltps`.
    fn not_negative(self, vector: [f32; LANES]) -> u16 {
        (0..LANES).map(|lane| u16::from(vector[lane] >= 0.0 || vector[lane].is_nan()) << lane).sum()
    }
}
