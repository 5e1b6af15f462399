//! The 8-bit kernels against float64, on this processor's instructions and on the model of the widest.

use super::*;
use crate::packed::BLOCK_DEPTH;
use crate::screen::{Margins, Passed, SCREENED_TOGETHER, SecondLayer};
use crate::support::{assert_close, assert_near, bits, dot, noise, on_three_threads};
use crate::{Epilogue, Function, Matrix, MatrixMut, Norm, NormKind, Order, PackedMatrix, Split};

fn all() -> impl Iterator<Item = Int8Isa> {
    let model = Int8Isa { floats: Isa::best(), choice: Choice::Model(model::Model) };
    Isa::available().filter_map(Isa::int8).chain(Isa::best().emulated_int8()).chain([model])
}

fn product(input: &[f32], weights: &[f32], width: usize) -> Vec<f64> {
    input.chunks(width).flat_map(|row| weights.chunks(width).map(|output| dot(row, output))).collect()
}

fn multiply(matrix: &Int8Matrix, input: &[f32], epilogue: Epilogue, split: Split) -> Vec<f32> {
    let mut output = vec![1.0; input.len() / matrix.inputs() * matrix.outputs()];
    matrix.multiply(
        Matrix::new(input, matrix.inputs()),
        MatrixMut::new(&mut output, matrix.outputs()),
        epilogue,
        split,
    );
    output
}

fn uncalibrated(isa: Int8Isa, weights: &[f32], inputs: usize) -> Int8Matrix {
    Int8Matrix::with_quantisations(isa, Matrix::new(weights, inputs)).0
}

#[test]
fn instructions_are_offered_exactly_where_the_processor_has_them() {
    #[cfg(target_arch = "x86_64")]
    let present = [
        ("avx512-vnni", is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512vl")),
        ("avx-vnni", is_x86_feature_detected!("avxvnni")),
    ];
    #[cfg(target_arch = "aarch64")]
    let present = [("neon-dot", std::arch::is_aarch64_feature_detected!("dotprod"))];
    let offered: Vec<_> = Isa::available().filter_map(Isa::int8).map(Int8Isa::name).collect();
    assert_eq!(offered, present.iter().filter(|(_, present)| *present).map(|(name, _)| *name).collect::<Vec<_>>());
}

#[test]
fn products_of_integers_are_exact_in_every_shape() {
    for shape @ [rows, inputs, outputs] in [[1, 2, 1], [5, 7, 17], [8, 64, 64], [13, 331, 130], [391, 19, 65]] {
        // Each row reaches both its ends, so its step is 1. There `vpmaddubsw` would saturate.
        let whole = |seed, count, ends @ [least, most]: [f32; 2]| {
            let mut values = noise(seed, count * inputs, 200.0);
            values.iter_mut().for_each(|value| *value = value.round().clamp(least, most));
            values.chunks_mut(inputs).for_each(|row| row[..2].copy_from_slice(&ends));
            values
        };
        let (input, weights) = (whole(1, rows, [-90.0, 165.0]), whole(2, outputs, [-127.0, 127.0]));
        let expected = product(&input, &weights, inputs);
        for isa in all() {
            let matrix = uncalibrated(isa, &weights, inputs);
            let check = |epilogue, finish: fn(f64) -> f64, tolerance| {
                let found = multiply(&matrix, &input, epilogue, Split::No);
                assert_close(&found, &Vec::from_iter(expected.iter().copied().map(finish)), tolerance, (isa, shape));
                assert_eq!(
                    bits(&on_three_threads(|| multiply(&matrix, &input, epilogue, Split::AcrossPool))),
                    bits(&found)
                );
            };
            check(Epilogue::Store, |sum| sum, 0.0);
            check(Epilogue::Add, |sum| sum + 1.0, 0.0);
            check(Epilogue::Activate(Function::Relu), |sum| sum.max(0.0), 0.0);
            check(Epilogue::Activate(Function::Tanh), f64::tanh, 1e-6);
        }
    }
}

#[test]
fn a_quantised_product_is_exact_for_any_weights() {
    let grids =
        [(0.0, 0.0), (0.0, 131.0), (-128.0, -7.0)].map(|(lowest, zero)| Grid { step: 0.5, shift: zero, zero, lowest });
    // Weights that never saturate 16 bits, that seldom do, and that always do.
    for (shape @ [rows, inputs, outputs], reach) in
        [([1, 1, 1], 127.0), ([7, 37, 18], 64.0), ([13, 331, 70], 70.0), ([9, 64, 33], 999.0)]
    {
        let bytes = Vec::from_iter(noise(1, inputs * outputs, reach).iter().map(|&weight| weight as i8));
        let zero_points = Vec::from_iter(noise(2, outputs, 100.0).iter().map(|zero| zero.round()));
        let (input, scales, bias) = (noise(3, rows * inputs, 150.0), vec![0.25; outputs], vec![3.0; outputs]);
        let weight = |at: usize| f32::from(bytes[at % inputs * outputs + at / inputs]) - zero_points[at / inputs];
        let weights = Vec::from_iter((0..bytes.len()).map(weight));
        let chosen = Isa::available().filter_map(|isa| QuantisedMatrix::new(isa, &bytes, &zero_points));
        for matrix in chosen.chain(all().map(|isa| QuantisedMatrix::packed(isa, &bytes, &zero_points, Vec::new()))) {
            for grid @ Grid { step, zero, lowest, .. } in grids {
                let on_grid =
                    |value: &f32| ((value / step).round_ties_even() + zero).clamp(lowest, lowest + 255.0) - zero;
                let sums = product(&Vec::from_iter(input.iter().map(on_grid)), &weights, inputs);
                let mut found = vec![1.0; rows * outputs];
                let output =
                    (MatrixMut::new(&mut found, outputs), Dequantisation { scales: &scales, bias: Some(&bias) });
                matrix.multiply((Matrix::new(&input, inputs), grid), output, Epilogue::Add, Split::No);
                assert_close(&found, &Vec::from_iter(sums.iter().map(|sum| sum / 4.0 + 4.0)), 0.0, shape);
            }
        }
    }
}

#[test]
fn a_product_may_have_one_input() {
    for isa in all() {
        let found = multiply(&uncalibrated(isa, &[127.0, -127.0], 1), &[255.0, -255.0], Epilogue::Store, Split::No);
        assert_eq!(found, [1.0, -1.0, -1.0, 1.0].map(|sign| sign * 255.0 * 127.0), "{isa:?}");
    }
}

#[test]
fn calibration_saves_small_inputs_beside_large_ones() {
    const INPUTS: usize = 128;
    let spreads = Vec::from_iter((0..INPUTS).map(|input| if input == 5 { 30.0 } else { 1.0 }));
    let centres = noise(1, INPUTS, 50.0);
    let input = noise(2, 20 * INPUTS, 1.7).into_iter().enumerate();
    let input = Vec::from_iter(input.map(|(at, value)| centres[at % INPUTS] + value * spreads[at % INPUTS]));
    let weights = noise(3, 40 * INPUTS, 1.0).into_iter().enumerate();
    let weights = Vec::from_iter(weights.map(|(at, weight)| weight / spreads[at % INPUTS]));
    let bias = Vec::from_iter(product(&centres, &weights, INPUTS).iter().map(|&sum| -sum as f32));
    let sums = product(&input, &weights, INPUTS).into_iter().zip(bias.iter().cycle());
    let expected = Vec::from_iter(sums.map(|(sum, &bias)| sum + f64::from(bias)));
    for isa in all() {
        let usual = InputStatistics { centres: &centres, spreads: &spreads };
        let matrix = Int8Matrix::calibrated(isa, Matrix::new(&weights, INPUTS), Some(&bias), usual);
        let found = multiply(&matrix, &input, Epilogue::Store, Split::No);
        assert_near(&found, &expected, 0.01, isa);
        assert_eq!(
            bits(&multiply(&matrix, &input[19 * INPUTS..], Epilogue::Store, Split::No)),
            bits(&found[19 * 40..])
        );
    }
}

#[test]
fn a_block_is_near_float64_for_any_batch_and_threads() {
    let [rows, width, units] = [67, 40, 2 * BLOCK_DEPTH];
    let (input, up, down) = (noise(1, rows * width, 30.0), noise(2, units * width, 1.0), noise(3, width * units, 1.0));
    let norm = Norm { kind: NormKind::Rms, width, epsilon: 1e-6, gain: None, bias: None };
    let mut normalised = input.clone();
    norm.apply_in_place(Isa::best(), &mut normalised);
    let hidden = Vec::from_iter(product(&normalised, &up, width).iter().map(|sum| sum.max(0.0) as f32));
    let added = product(&hidden, &down, units).into_iter().zip(&input);
    let expected = Vec::from_iter(added.map(|(sum, &before)| sum + f64::from(before)));
    let sparse = PackedMatrix::new(Isa::best(), Matrix::new(&down, units), Order::OutputMajor, None);
    for (isa, skips_zeros) in all().flat_map(|isa| [(isa, false), (isa, true)]) {
        let (up, down) = (uncalibrated(isa, &up, width), uncalibrated(isa, &down, units));
        let run = |input: &[f32], split| {
            let mut rows = input.to_vec();
            match skips_zeros {
                true => up.add_relu_block(Some(norm), SecondLayer::Float32(&sparse), &mut rows, split),
                false => up.add_block(Some(norm), Function::Relu, &down, &mut rows, split),
            }
            rows
        };
        let found = run(&input, Split::No);
        assert_near(&found, &expected, 0.01, isa);
        assert_eq!(bits(&on_three_threads(|| run(&input, Split::AcrossPool))), bits(&found));
        assert_eq!(bits(&run(&input[20 * width..21 * width], Split::No)), bits(&found[20 * width..21 * width]));
    }
}

#[test]
fn a_row_that_is_not_finite_spoils_only_its_own_results() {
    for (isa, bad) in all().flat_map(|isa| [(isa, f32::NAN), (isa, f32::INFINITY), (isa, f32::NEG_INFINITY)]) {
        let found =
            multiply(&uncalibrated(isa, &[1.0; 6], 3), &[1.0, bad, 2.0, 0.0, 0.0, 0.0], Epilogue::Store, Split::No);
        assert!(found[..2].iter().all(|value| !value.is_finite()) && found[2..] == [0.0; 2], "{isa:?} {found:?}");
    }
}

#[test]
fn the_screen_passes_every_positive_unit_and_few_others() {
    let [count, width] = [9, 50];
    let (input, weights) = (noise(1, count * width, 1.0), noise(2, 2 * SCREENED_TOGETHER * width, 1.0));
    let sums = product(&input, &weights[SCREENED_TOGETHER * width..], width);
    for isa in all() {
        let (matrix, units) = Int8Matrix::with_quantisations(isa, Matrix::new(&weights, width));
        let (rows, mut passed) = (Int8Rows::new(isa, Matrix::new(&input, width)), vec![Passed::default(); count]);
        matrix.screen(&Margins::new(&units, width), &rows, SCREENED_TOGETHER, &weights, &mut passed);
        for (at, &sum) in sums.iter().enumerate() {
            let has_passed = passed.as_flattened()[at / 8] >> (at % 8) & 1 == 1;
            assert!(if has_passed { sum > -0.3 } else { sum < 0.0 }, "{isa:?}: {sum}");
        }
    }
}
