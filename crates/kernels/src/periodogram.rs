//! The Fourier power of unevenly spaced points, by a non-uniform FFT (Barnett, Magland and af Klinteberg 2019).
//!
//! The frequencies are taken a block at a time, so that the grid stays in cache. The lanes of a vector are
//! neighbouring frequencies: they share every grid position and twiddle factor, so no step shuffles lanes.

use std::f64::consts::{PI, TAU};
use std::sync::OnceLock;

use crate::buffer::Scratch;
use crate::simd::{Isa, Kernel, MAX_LANES, Simd};
use crate::waves::wave;

/// The grid cells over which a point is spread.
const REACH: usize = 8;
/// The shape of the spreading function, for a grid with 4 cells to 3 frequencies.
const SHARPNESS: f64 = 0.97 * PI * REACH as f64 * (1.0 - 0.375);
/// The steps between two cells at which the spreading function is tabulated.
const PLACES: usize = 128;
const GRID_CELLS: [usize; 5] = [256, 1024, 4096, 16_384, 65_536];

/// Sets `power[k]` to |Σ `values[j]` exp(2πi k `cycles[j]`)|². The error is under 1e-3 of a pure sine's power.
pub fn fourier_power(isa: Isa, cycles: &[f64], values: &[f32], power: &mut [f32]) {
    assert_eq!(cycles.len(), values.len());
    static CONSTANTS: [OnceLock<Constants>; GRID_CELLS.len()] = [const { OnceLock::new() }; GRID_CELLS.len()];
    // Every block spreads all the points again, so more points call for larger blocks.
    let wanted = (2 * cycles.len()).min(power.len() / 4);
    let size = GRID_CELLS.iter().position(|&cells| cells >= wanted).unwrap_or(GRID_CELLS.len() - 1);
    let constants = CONSTANTS[size].get_or_init(|| Constants::new(GRID_CELLS[size]));
    isa.run(Power { constants, cycles, values, power });
}

/// The spreading function, at a distance in cells.
fn spread(distance: f64) -> f64 {
    let share = distance / (REACH as f64 / 2.0);
    (SHARPNESS * ((1.0 - share * share).max(0.0).sqrt() - 1.0)).exp()
}

/// exp(-2πi `cycles`).
fn phasor(cycles: f64) -> [f64; 2] {
    let (sin, cos) = (-TAU * cycles.fract()).sin_cos();
    [cos, sin]
}

/// What depends only on the size of the grid.
struct Constants {
    cells: usize,
    /// At `quarter..2 * quarter`, those that split a transform into four of `quarter` cells.
    twiddles: Vec<[[f32; 2]; 3]>,
    /// For each frequency of a block: the cell where the transform leaves it, and the factor that undoes the spreading.
    outputs: Vec<(usize, f32)>,
    /// The spreading function on [`REACH`] cells, for even steps of a point's place between two cells.
    shares: Vec<[f32; REACH]>,
}

impl Constants {
    fn new(cells: usize) -> Self {
        const NODES: usize = 48;
        let width = REACH as f64 / 2.0 / NODES as f64;
        let nodes: Vec<_> = (0..NODES).map(|node| (node as f64 + 0.5) * width).map(|at| (at, spread(at))).collect();
        let half = (cells * 3 / 8) as isize;
        let outputs = (-half..half).map(|mode| {
            let angle = TAU * mode as f64 / cells as f64;
            let gain: f64 = nodes.iter().map(|(at, height)| 2.0 * width * height * (angle * at).cos()).sum();
            let index = mode.rem_euclid(cells as isize) as usize;
            let reversed = (0..cells.ilog(4)).fold(0, |reversed, digit| 4 * reversed + (index >> (2 * digit)) % 4);
            (reversed, gain.powi(-2) as f32)
        });
        let twiddles = (0..cells / 2).map(|index| {
            let cycles = (index as f64 / f64::from(1 << index.max(1).ilog2()) - 1.0) / 4.0;
            [1.0, 2.0, 3.0].map(|multiple| phasor(multiple * cycles).map(|part| part as f32))
        });
        let distance =
            |cell: usize, place: usize| (cell + 1) as f64 - REACH as f64 / 2.0 - place as f64 / PLACES as f64;
        let shares = (0..=PLACES).map(|place| std::array::from_fn(|cell| spread(distance(cell, place)) as f32));
        Self { cells, twiddles: twiddles.collect(), outputs: outputs.collect(), shares: shares.collect() }
    }

    /// The first cell that a point reaches, and its share in each. `place` is in cells, and at least [`REACH`].
    #[inline(always)]
    fn spread_at(&self, place: f64) -> (usize, [f32; REACH]) {
        let steps = place * PLACES as f64;
        let (whole, rest) = (steps as usize, steps.fract() as f32);
        let (below, above) = (&self.shares[whole % PLACES], &self.shares[whole % PLACES + 1]);
        let mut shares = [0.0; REACH];
        for cell in 0..REACH {
            shares[cell] = below[cell] + rest * (above[cell] - below[cell]);
        }
        (whole / PLACES + 1 - REACH / 2, shares)
    }
}

/// One point's place on the grid, and its phase at the middle of the block at hand.
struct Point {
    first_cell: usize,
    shares: [f32; REACH],
    phase: [f64; 2],
    turn_per_block: [f64; 2],
}

struct Power<'a> {
    constants: &'a Constants,
    cycles: &'a [f64],
    values: &'a [f32],
    power: &'a mut [f32],
}

impl Kernel for Power<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { constants, cycles, values, power } = self;
        let (cells, block) = (constants.cells, constants.outputs.len() * S::LANES);
        let lane_numbers = simd.load(&std::array::from_fn::<_, MAX_LANES, _>(|lane| lane as f32));
        let mut turned = vec![0.0; cycles.len() * 2 * S::LANES];
        let mut points = Vec::with_capacity(cycles.len());
        for ((&cycles, &value), turned) in cycles.iter().zip(values).zip(turned.chunks_exact_mut(2 * S::LANES)) {
            let angle = simd.mul(lane_numbers, simd.splat((-TAU * cycles.fract()) as f32));
            let (cos, sin) = (wave(simd, angle, simd.splat(0.5)), wave(simd, angle, simd.splat(0.0)));
            store(simd, turned, [simd.mul(cos, simd.splat(value)), simd.mul(sin, simd.splat(value))]);
            let turns = cycles * S::LANES as f64;
            let (first_cell, shares) = constants.spread_at((turns - turns.floor() + 1.0) * cells as f64);
            let phase @ [cos, sin] = phasor(cycles * (block / 2) as f64);
            points.push(Point { first_cell, shares, phase, turn_per_block: [cos * cos - sin * sin, 2.0 * cos * sin] });
        }

        let mut grid = Scratch::new(cells * 2 * S::LANES);
        let grid = &mut grid[..];
        for power in power.chunks_mut(block) {
            grid.fill(0.0);
            for (point, turned) in points.iter_mut().zip(turned.chunks_exact(2 * S::LANES)) {
                let ([re, im], [cos, sin]) = (point.phase, point.turn_per_block);
                point.phase = [re * cos - im * sin, re * sin + im * cos];
                let value = rotate(simd, load(simd, turned), [re as f32, im as f32]);
                for offset in 0..REACH {
                    let cell = &mut grid[((point.first_cell + offset) & (cells - 1)) * 2 * S::LANES..][..2 * S::LANES];
                    let (share, sum) = (simd.splat(point.shares[offset]), load(simd, cell));
                    store(simd, cell, [simd.mul_add(share, value[0], sum[0]), simd.mul_add(share, value[1], sum[1])]);
                }
            }
            transform(simd, grid, &constants.twiddles);
            for (power, &(cell, factor)) in power.chunks_mut(S::LANES).zip(&constants.outputs) {
                let [re, im] = load(simd, &grid[cell * 2 * S::LANES..]);
                simd.store(power, simd.mul(simd.mul_add(re, re, simd.mul(im, im)), simd.splat(factor)));
            }
        }
    }
}

/// A radix-4 FFT by decimation in frequency. It leaves the cells in the order of their reversed base-4 digits.
#[inline(always)]
fn transform<S: Simd>(simd: S, grid: &mut [f32], twiddles: &[[[f32; 2]; 3]]) {
    /// A part of the grid with this many floats is finished while it is in the L1 cache.
    const CACHED: usize = 4096;
    let (cell, mut cells) = (2 * S::LANES, grid.len() / (2 * S::LANES));
    while cells * cell > CACHED {
        cells /= 4;
        split(simd, grid, twiddles, cells);
    }
    for part in grid.chunks_exact_mut(cells * cell) {
        let mut quarter = cells / 4;
        while quarter > 1 {
            split(simd, part, twiddles, quarter);
            quarter /= 4;
        }
        for part in part.chunks_exact_mut(4 * cell) {
            let mut four = [[simd.splat(0.0); 2]; 4];
            for index in 0..4 {
                four[index] = load(simd, &part[index * cell..]);
            }
            let sums = butterfly(simd, four);
            for index in 0..4 {
                store(simd, &mut part[index * cell..], sums[index]);
            }
        }
    }
}

/// Splits each transform in `grid` into four of `quarter` cells.
#[inline(always)]
fn split<S: Simd>(simd: S, grid: &mut [f32], twiddles: &[[[f32; 2]; 3]], quarter: usize) {
    let cell = 2 * S::LANES;
    for part in grid.chunks_exact_mut(4 * quarter * cell) {
        let (front, back) = part.split_at_mut(2 * quarter * cell);
        let ((a, b), (c, d)) = (front.split_at_mut(quarter * cell), back.split_at_mut(quarter * cell));
        let front = a.chunks_exact_mut(cell).zip(b.chunks_exact_mut(cell));
        let back = c.chunks_exact_mut(cell).zip(d.chunks_exact_mut(cell));
        for (((a, b), (c, d)), twiddles) in front.zip(back).zip(&twiddles[quarter..2 * quarter]) {
            let sums = butterfly(simd, [load(simd, a), load(simd, b), load(simd, c), load(simd, d)]);
            store(simd, a, sums[0]);
            store(simd, b, rotate(simd, sums[1], twiddles[0]));
            store(simd, c, rotate(simd, sums[2], twiddles[1]));
            store(simd, d, rotate(simd, sums[3], twiddles[2]));
        }
    }
}

/// Real parts, then imaginary parts.
type Complex<S> = [<S as Simd>::Vector; 2];

#[inline(always)]
fn load<S: Simd>(simd: S, cell: &[f32]) -> Complex<S> {
    [simd.load(&cell[..S::LANES]), simd.load(&cell[S::LANES..2 * S::LANES])]
}

#[inline(always)]
fn store<S: Simd>(simd: S, cell: &mut [f32], [re, im]: Complex<S>) {
    simd.store(&mut cell[..S::LANES], re);
    simd.store(&mut cell[S::LANES..2 * S::LANES], im);
}

#[inline(always)]
fn rotate<S: Simd>(simd: S, [re, im]: Complex<S>, [cos, sin]: [f32; 2]) -> Complex<S> {
    let (cos, sin) = (simd.splat(cos), simd.splat(sin));
    [simd.sub(simd.mul(re, cos), simd.mul(im, sin)), simd.mul_add(re, sin, simd.mul(im, cos))]
}

/// The transform of four cells.
#[inline(always)]
fn butterfly<S: Simd>(simd: S, [a, b, c, d]: [Complex<S>; 4]) -> [Complex<S>; 4] {
    let (even_sum, even_gap) = sum_and_difference(simd, a, c);
    let (odd_sum, odd_gap) = sum_and_difference(simd, b, d);
    let (first, third) = sum_and_difference(simd, even_sum, odd_sum);
    let second = [simd.add(even_gap[0], odd_gap[1]), simd.sub(even_gap[1], odd_gap[0])];
    let fourth = [simd.sub(even_gap[0], odd_gap[1]), simd.add(even_gap[1], odd_gap[0])];
    [first, second, third, fourth]
}

#[inline(always)]
fn sum_and_difference<S: Simd>(simd: S, a: Complex<S>, b: Complex<S>) -> (Complex<S>, Complex<S>) {
    ([simd.add(a[0], b[0]), simd.add(a[1], b[1])], [simd.sub(a[0], b[0]), simd.sub(a[1], b[1])])
}
