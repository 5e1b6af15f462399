use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use lcembed_kernels::{
    Function, Isa, MatrixMut, Norm, NormKind, Reduction, add_sinusoids, apply, gate, reduce, rotate_pairs, softmax,
};

use crate::{assert_close, naive_softmax, noise};

const WIDTHS: [usize; 7] = [1, 7, 8, 15, 17, 48, 257];

/// Abramowitz and Stegun 7.1.6, whose terms are all positive.
fn erf(x: f64) -> f64 {
    let x = x.clamp(-7.0, 7.0);
    let terms = (1..200).scan(x, |term, n| {
        *term *= 2.0 * x * x / f64::from(2 * n + 1);
        Some(*term)
    });
    FRAC_2_SQRT_PI * (-x * x).exp() * (x + terms.sum::<f64>())
}

pub fn naive(function: Function, x: f64) -> f64 {
    match function {
        Function::Relu => x.max(0.0),
        Function::Tanh => x.tanh(),
        Function::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Function::Gelu => 0.5 * x * (1.0 + erf(x * FRAC_1_SQRT_2)),
        Function::GeluTanh => 0.5 * x * (1.0 + (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044_715 * x.powi(3))).tanh()),
        Function::Elu => x.max(0.0) + x.min(0.0).exp_m1(),
        Function::Erf => erf(x),
        Function::Exp => x.exp(),
        Function::Sin => x.sin(),
        Function::Cos => x.cos(),
    }
}

fn applied(isa: Isa, function: Function, values: &[f32]) -> Vec<f32> {
    let mut values = values.to_vec();
    apply(isa, function, &mut values);
    values
}

#[test]
fn functions_match_float64() {
    use Function::*;
    for function in [Relu, Tanh, Sigmoid, Gelu, GeluTanh, Elu, Erf, Exp, Sin, Cos] {
        let farthest: &[f32] = if function == Exp { &[88.0] } else { &[88.0, 3e3, 2e4, 1e9] };
        for &reach in [0.01, 1.0, 6.0].iter().chain(farthest) {
            let input = noise(5, 10_007, reach);
            let expected: Vec<f64> = input.iter().map(|&x| naive(function, x.into())).collect();
            for isa in Isa::available() {
                assert_close(&applied(isa, function, &input), &expected, 4e-7, (isa, function, reach));
                assert!(applied(isa, function, &[f32::NAN])[0].is_nan(), "{isa:?} {function:?}");
            }
        }
    }
}

#[test]
fn functions_reach_their_limits() {
    let ends = [f32::NEG_INFINITY, -200.0, 200.0, f32::INFINITY];
    for isa in Isa::available() {
        assert_eq!(applied(isa, Function::Exp, &ends), [0.0, 0.0, f32::INFINITY, f32::INFINITY]);
        assert_eq!(applied(isa, Function::Sigmoid, &ends), [0.0, 0.0, 1.0, 1.0]);
        assert_eq!(applied(isa, Function::Tanh, &ends), [-1.0, -1.0, 1.0, 1.0]);
        assert_eq!(applied(isa, Function::Elu, &ends), [-1.0, -1.0, 200.0, f32::INFINITY]);
        assert_eq!(applied(isa, Function::Erf, &ends), [-1.0, -1.0, 1.0, 1.0]);
    }
}

fn each_isa_and_width(check: impl Fn(Isa, usize)) {
    Isa::available().for_each(|isa| WIDTHS.into_iter().for_each(|width| check(isa, width)));
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

#[test]
fn softmax_matches_float64() {
    each_isa_and_width(|isa, width| {
        let mut rows = noise(6, 3 * width, 30.0);
        let expected: Vec<f64> = widened(&rows).chunks(width).flat_map(naive_softmax).collect();
        softmax(isa, &mut rows, width);
        assert_close(&rows, &expected, 1e-6, (isa, width));
    });
}

#[test]
fn norms_match_float64() {
    each_isa_and_width(|isa, width| {
        let input: Vec<f32> = noise(7, 3 * width, 2.0).iter().map(|value| value + 1.0).collect();
        let (gain, bias) = (noise(8, width, 2.0), noise(9, width, 1.0));
        for kind in [NormKind::Layer, NormKind::Rms] {
            let twin = |row: &[f64]| {
                let mean = if kind == NormKind::Layer { row.iter().sum::<f64>() / width as f64 } else { 0.0 };
                let spread = (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width as f64 + 1e-2).sqrt();
                (0..width)
                    .map(|at| (row[at] - mean) / spread * f64::from(gain[at]) + f64::from(bias[at]))
                    .collect::<Vec<_>>()
            };
            let norm = Norm { kind, width, epsilon: 1e-2, gain: Some(&gain), bias: Some(&bias) };
            let (mut apart, mut in_place) = (vec![0.0; input.len()], input.clone());
            norm.apply(isa, &input, &mut apart);
            norm.apply_in_place(isa, &mut in_place);
            assert_close(
                &apart,
                &widened(&input).chunks(width).flat_map(twin).collect::<Vec<_>>(),
                2e-6,
                (isa, kind, width),
            );
            assert_eq!(apart, in_place);
        }
    });
}

#[test]
fn gate_multiplies_the_halves() {
    each_isa_and_width(|isa, width| {
        let mut rows = noise(10, 4 * width, 3.0);
        let twin = |row: &[f64]| {
            let gated = (0..width).map(|at| naive(Function::GeluTanh, row[at]) * row[width + at]);
            gated.chain(row[width..].to_vec()).collect::<Vec<_>>()
        };
        let expected: Vec<f64> = widened(&rows).chunks(2 * width).flat_map(twin).collect();
        gate(isa, Function::GeluTanh, &mut rows, width);
        assert_close(&rows, &expected, 1e-6, (isa, width));
    });
}

#[test]
fn waves_match_float64() {
    each_isa_and_width(|isa, width| {
        let (times, rates, mut rows) = (noise(11, 3, 2e4), noise(12, width, 1.0), noise(13, 3 * width, 1.0));
        let shifts: Vec<f32> = (0..width).map(|column| 0.5 * (column % 2) as f32).collect();
        let twin = |(at, before): (usize, &f32)| {
            let angle = f64::from(times[at / width] * rates[at % width]);
            f64::from(*before) + if shifts[at % width] == 0.0 { angle.sin() } else { angle.cos() }
        };
        let expected: Vec<f64> = rows.iter().enumerate().map(twin).collect();
        add_sinusoids(isa, &times, &rates, &shifts, MatrixMut::new(&mut rows, width));
        assert_close(&rows, &expected, 5e-7, (isa, width));
    });
}

#[test]
fn rotation_turns_each_pair_by_its_angle() {
    each_isa_and_width(|isa, half| {
        let (angles, mut heads) = (noise(14, half, 3.0), noise(15, 4 * half, 1.0));
        let twin = |head: &[f64]| {
            let polar =
                |at: usize| (head[at].hypot(head[half + at]), head[half + at].atan2(head[at]) + f64::from(angles[at]));
            let firsts = (0..half).map(polar).map(|(radius, angle)| radius * angle.cos());
            firsts.chain((0..half).map(polar).map(|(radius, angle)| radius * angle.sin())).collect::<Vec<_>>()
        };
        let expected: Vec<f64> = widened(&heads).chunks(2 * half).flat_map(twin).collect();
        let (sines, cosines): (Vec<f32>, Vec<f32>) = angles.iter().map(|angle| angle.sin_cos()).unzip();
        rotate_pairs(isa, &mut heads, &cosines, &sines);
        assert_close(&heads, &expected, 1e-6, (isa, half));
    });
}

#[test]
fn the_extremes_of_a_long_row_are_found_anywhere_and_nan_is_kept() {
    for (isa, place) in Isa::available().flat_map(|isa| [0, 2500, 5002].map(|place| (isa, place))) {
        for (reduction, planted) in
            [(Reduction::Max, 7.0), (Reduction::Min, f32::NEG_INFINITY), (Reduction::Min, f32::NAN)]
        {
            let (mut row, mut found) = (noise(1, 5003, 1.0), [0.0]);
            row[place] = planted;
            reduce(isa, reduction, &row, [row.len(), 1], &mut found);
            assert!(found[0] == planted || found[0].is_nan() && planted.is_nan(), "{isa:?} {place} {planted}");
        }
    }
}
