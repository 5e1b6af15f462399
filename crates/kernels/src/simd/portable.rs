//! Plain loops over eight lanes, which the compiler turns into two SSE registers.

use super::{Kernel, Simd};

const LANES: usize = 8;
type Lanes = [f32; LANES];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Portable;

macro_rules! lanewise {
    ($($name:ident($($argument:ident),*) = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: Lanes),*) -> Lanes {
            let mut result = [0.0; LANES];
            for lane in 0..LANES {
                $(let $argument = $argument[lane];)*
                result[lane] = $body;
            }
            result
        }
    )*};
}

impl Simd for Portable {
    type Vector = Lanes;
    const NAME: &'static str = "portable";
    const LANES: usize = LANES;
    const PANEL_VECTORS: usize = 1;

    #[inline(never)]
    fn run<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Lanes {
        [value; LANES]
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> Lanes {
        // SAFETY: the caller vouches for the pointer, and an array is aligned as its elements are.
        unsafe { from.cast::<Lanes>().read() }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, vector: Lanes) {
        // SAFETY: as in `read`.
        unsafe { to.cast::<Lanes>().write(vector) }
    }

    lanewise! {
        add(a, b) = a + b;
        sub(a, b) = a - b;
        mul(a, b) = a * b;
        div(a, b) = a / b;
        max(a, b) = if a > b { a } else { b };
        min(a, b) = if a < b { a } else { b };
        abs(a) = a.abs();
        if_less(a, b, then, otherwise) = if a < b { then } else { otherwise };
        shift_into_exponent(a) = f32::from_bits(a.to_bits() << 23);
        // `f32::mul_add` would be a slow library call wherever the instruction is not certain to exist.
        mul_add(a, b, c) = a * b + c;
    }

    #[inline(always)]
    fn interleave(self, a: Lanes, b: Lanes) -> [Lanes; 2] {
        [[a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]], [a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]]]
    }

    #[inline(always)]
    fn sum_lanes(self, a: Lanes) -> f32 {
        ((a[0] + a[4]) + (a[2] + a[6])) + ((a[1] + a[5]) + (a[3] + a[7]))
    }

    #[inline(always)]
    fn max_lane(self, a: Lanes) -> f32 {
        a.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }
}
