//! The vector operations that kernels are written in, and the choice among their implementations.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
pub(crate) mod lanewise;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
mod portable;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Choice);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Choice {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Portable(portable::Portable),
}

impl Isa {
    const PORTABLE: Self = Self(Choice::Portable(portable::Portable));

    /// Every instruction set that this processor can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let tuned = [avx512::Avx512::detect().map(Choice::Avx512), avx2::Avx2::detect().map(Choice::Avx2)];
        #[cfg(target_arch = "aarch64")]
        let tuned = [Some(Choice::Neon(neon::Neon))];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let tuned: [Option<Choice>; 0] = [];
        tuned.into_iter().flatten().map(Self).chain([Self::PORTABLE])
    }

    /// The instruction set that `LCEMBED_ISA` names if this processor has it, and else the fastest.
    pub fn best() -> Self {
        static BEST: std::sync::LazyLock<Isa> = std::sync::LazyLock::new(|| {
            let wanted = std::env::var_os("LCEMBED_ISA").unwrap_or_default();
            Isa::available().find(|isa| wanted == isa.name()).or(Isa::available().next()).unwrap_or(Isa::PORTABLE)
        });
        *BEST
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        self.run(Describe).0
    }

    /// Runs plain Rust, compiled for these instructions as far as it is inlined. Its results are the same to the bit.
    #[inline]
    pub fn vectorised<T>(self, work: impl FnOnce() -> T) -> T {
        struct Plain<F>(F);
        impl<T, F: FnOnce() -> T> Kernel for Plain<F> {
            type Output = T;

            #[inline(always)]
            fn run<S: Simd>(self, _: S) -> T {
                self.0()
            }
        }
        self.run(Plain(work))
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn avx2(self) -> Option<avx2::Avx2> {
        if let Choice::Avx2(simd) = self.0 { Some(simd) } else { None }
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn avx512(self) -> Option<avx512::Avx512> {
        if let Choice::Avx512(simd) = self.0 { Some(simd) } else { None }
    }

    #[cfg(target_arch = "aarch64")]
    pub(crate) fn neon(self) -> Option<neon::Neon> {
        if let Choice::Neon(simd) = self.0 { Some(simd) } else { None }
    }

    /// The columns of one packed panel.
    pub(crate) fn panel_width(self) -> usize {
        self.run(Describe).1
    }

    pub(crate) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Choice::Avx512(simd) => simd.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Choice::Avx2(simd) => simd.run(kernel),
            #[cfg(target_arch = "aarch64")]
            Choice::Neon(simd) => simd.run(kernel),
            Choice::Portable(simd) => simd.run(kernel),
        }
    }
}

struct Describe;

impl Kernel for Describe {
    type Output = (&'static str, usize);

    fn run<S: Simd>(self, _: S) -> Self::Output {
        (S::NAME, S::PANEL)
    }
}

/// Work to compile once per instruction set. `run`, and all that it calls, must be `#[inline(always)]`.
pub(crate) trait Kernel {
    type Output;
    fn run<S: Simd>(self, simd: S) -> Self::Output;
}

pub(crate) const MAX_LANES: usize = 16;
pub(crate) const MAX_PANEL_VECTORS: usize = 4;

/// For each byte, the numbers of its set bits, one to a byte from the lowest up.
pub(crate) static SET_BITS: [u64; 256] = {
    let (mut table, mut bits) = ([0; 256], 1usize);
    while bits < 256 {
        table[bits] = table[bits & (bits - 1)] << 8 | bits.trailing_zeros() as u64;
        bits += 1;
    }
    table
};

/// The step of a product: on floats, or on 16-bit or 8-bit integers in their place, whose sums have 32 bits.
pub(crate) trait MultiplyAdd: Copy {
    type Simd: Simd;
    /// The rows of a full tile, and the vectors across it.
    const TILE: [usize; 2];

    fn simd(self) -> Self::Simd;
    /// `sums + a * b`, lane by lane.
    fn add_products(self, a: VectorOf<Self>, b: VectorOf<Self>, sums: VectorOf<Self>) -> VectorOf<Self>;
    fn to_floats(self, sums: VectorOf<Self>) -> VectorOf<Self>;
}

pub(crate) type VectorOf<M> = <<M as MultiplyAdd>::Simd as Simd>::Vector;

impl<S: Simd> MultiplyAdd for S {
    type Simd = S;
    const TILE: [usize; 2] = [crate::tile::TILE_ROWS, S::PANEL_VECTORS];

    #[inline(always)]
    fn simd(self) -> S {
        self
    }

    #[inline(always)]
    fn add_products(self, a: S::Vector, b: S::Vector, sums: S::Vector) -> S::Vector {
        self.mul_add(a, b, sums)
    }

    #[inline(always)]
    fn to_floats(self, sums: S::Vector) -> S::Vector {
        sums
    }
}

/// A value of this type proves that the processor has the instructions behind it.
pub(crate) trait Simd: Copy + Send + Sync {
    type Vector: Copy;
    const NAME: &'static str;
    const LANES: usize;
    /// Vectors across a panel: six rows of them, and one of weights, fill the registers.
    const PANEL_VECTORS: usize;
    const PANEL: usize = Self::LANES * Self::PANEL_VECTORS;
    /// Terms per pass of a product's inner loop. With few multiply-adds per term, the counting would crowd them out.
    const UNROLL: usize = 1;

    /// Runs `kernel` in a function of its own, compiled with these instructions.
    fn run<K: Kernel>(self, kernel: K) -> K::Output;

    fn splat(self, value: f32) -> Self::Vector;
    /// # Safety
    /// `from` must be valid for reading `LANES` values.
    unsafe fn read(self, from: *const f32) -> Self::Vector;
    /// # Safety
    /// `to` must be valid for writing `LANES` values.
    unsafe fn write(self, to: *mut f32, vector: Self::Vector);

    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// `b` if either is NaN.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `b` if either is NaN.
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn abs(self, a: Self::Vector) -> Self::Vector;
    /// `if a < b { then } else { otherwise }`.
    fn if_less(self, a: Self::Vector, b: Self::Vector, then: Self::Vector, otherwise: Self::Vector) -> Self::Vector;
    /// Moves the lowest bits of each lane into its exponent.
    fn shift_into_exponent(self, a: Self::Vector) -> Self::Vector;
    /// The lanes of `a` and `b` in turn, over two vectors.
    fn interleave(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    fn sum_lanes(self, a: Self::Vector) -> f32;
    fn max_lane(self, a: Self::Vector) -> f32;

    /// Asks for the cache line at `address`, which need not be valid.
    #[inline(always)]
    fn prefetch(self, _address: *const f32) {}

    /// The first `LANES` values, with `fill` in place of those that `from` lacks.
    #[inline(always)]
    fn load_or(self, from: &[f32], fill: f32) -> Self::Vector {
        let mut lanes = [fill; MAX_LANES];
        let from = if from.len() >= Self::LANES {
            from
        } else {
            lanes[..from.len()].copy_from_slice(from);
            &lanes
        };
        // SAFETY: either slice has at least LANES values.
        unsafe { self.read(from.as_ptr()) }
    }

    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::Vector {
        self.load_or(from, 0.0)
    }

    /// The first `N` vectors, which `from` must hold whole.
    #[inline(always)]
    fn load_vectors<const N: usize>(self, from: &[f32]) -> [Self::Vector; N] {
        let (from, mut vectors) = (&from[..N * Self::LANES], [self.splat(0.0); N]);
        for at in 0..N {
            // SAFETY: the length was just checked.
            vectors[at] = unsafe { self.read(from.as_ptr().add(at * Self::LANES)) };
        }
        vectors
    }

    /// Stores as many lanes as `to` has room for.
    #[inline(always)]
    fn store(self, to: &mut [f32], vector: Self::Vector) {
        if to.len() >= Self::LANES {
            // SAFETY: the length was just checked.
            unsafe { self.write(to.as_mut_ptr(), vector) }
        } else {
            to.copy_from_slice(&self.lanes(vector)[..to.len()]);
        }
    }

    #[inline(always)]
    fn lanes(self, vector: Self::Vector) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: no vector has more than MAX_LANES lanes.
        unsafe { self.write(lanes.as_mut_ptr(), vector) };
        lanes
    }

    /// Lists the non-zero values of `row` and their indices, and returns their number. Both lists need room for
    /// `row.len() + MAX_LANES` entries.
    #[inline(always)]
    fn list_non_zero(self, row: &[f32], values: &mut [f32], indices: &mut [u32]) -> usize {
        let mut count = 0;
        for (index, &value) in row.iter().enumerate() {
            // Writing first and keeping it or not avoids a branch that cannot be predicted.
            values[count] = value;
            indices[count] = index as u32;
            count += usize::from(value != 0.0);
        }
        count
    }
}

/// Implements methods that take vectors of one type, and are one expression of intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($vector:ty; $($name:ident($($argument:ident),*) -> $output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $vector),*) -> $output {
            // SAFETY: `self` exists only if the processor has these instructions.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use intrinsics;
