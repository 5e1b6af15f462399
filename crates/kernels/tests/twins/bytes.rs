//! The integer kernels.

use lcembed_kernels::{
    ByteMatrix, Finish, Function, Isa, Matrix, MatrixMut, Order, PackedMatrix, ScreenedMatrix, Split, Vnni,
};

use crate::{assert_close, bits, noise, on_three_threads};

#[test]
fn integer_kernels_are_offered_exactly_where_the_processor_has_them() {
    #[cfg(target_arch = "x86_64")]
    let present = is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512vl");
    #[cfg(not(target_arch = "x86_64"))]
    let present = false;
    assert_eq!(Isa::available().filter_map(Isa::vnni).count(), usize::from(present));
}

fn vnni() -> Vnni {
    Isa::best().vnni().expect("this processor lacks AVX-512 VNNI; pass --skip vnni_")
}

/// Each row on its own grid of 255 steps.
fn rounded(values: &[f32], width: usize) -> Vec<f64> {
    let row = |row: &[f32]| {
        let scale = row.iter().fold(0.0, |largest: f32, value| largest.max(value.abs())) / 127.0;
        row.iter()
            .map(|value| f64::from((value * (1.0 / scale)).round_ties_even()) * f64::from(scale))
            .collect::<Vec<_>>()
    };
    values.chunks(width).flat_map(row).collect()
}

fn dot<T: Copy + Into<f64>>(a: &[T], b: &[T]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| a.into() * b.into()).sum()
}

#[test]
#[ignore = "needs AVX-512 VNNI"]
fn vnni_product_is_the_product_of_the_rounded_values() {
    for shape @ [rows, inputs, outputs] in [[1, 1, 1], [5, 7, 17], [6, 64, 64], [13, 1031, 130], [391, 19, 65]] {
        let (input, weights) = (noise(1, rows * inputs, 3.0), noise(2, outputs * inputs, 0.1));
        let (bias, before) = (noise(3, outputs, 1.0), noise(4, rows * outputs, 1.0));
        let matrix = ByteMatrix::new(vnni(), Matrix::new(&weights, inputs), Some(&bias));
        let (left, right) = (rounded(&input, inputs), rounded(&weights, inputs));
        for finish in [Finish::Store, Finish::Add, Finish::Activate(Function::Relu), Finish::Activate(Function::Tanh)] {
            let entry = |at: usize| {
                let product = dot(&left[at / outputs * inputs..][..inputs], &right[at % outputs * inputs..]);
                crate::products::finished(finish, product + f64::from(bias[at % outputs]), before[at])
            };
            let run = |split| {
                let mut output = before.clone();
                matrix.multiply(Matrix::new(&input, inputs), MatrixMut::new(&mut output, outputs), finish, split);
                output
            };
            assert_close(&run(Split::No), &(0..rows * outputs).map(entry).collect::<Vec<_>>(), 2e-6, (shape, finish));
            assert_eq!(bits(&on_three_threads(|| run(Split::AcrossPool))), bits(&run(Split::No)));
        }
        let (mut spoilt, mut output) = (input[..inputs].to_vec(), vec![0.0; outputs]);
        spoilt[0] = f32::NAN;
        matrix.multiply(Matrix::new(&spoilt, inputs), MatrixMut::new(&mut output, outputs), Finish::Store, Split::No);
        assert!(output.iter().all(|value| value.is_nan()));
    }
}

/// The block's result for `input`, with the identity as its second layer: the hidden units themselves.
fn screened_units(weights: &[f32], input: &[f32], width: usize, split: Split) -> Vec<f32> {
    let (isa, units) = (Isa::best(), weights.len() / width);
    let identity: Vec<f32> = (0..units * units).map(|at| f32::from(at / units == at % units)).collect();
    let down = PackedMatrix::new(isa, Matrix::new(&identity, units), Order::InputMajor, None);
    let mut output = vec![0.0; input.len() / width * units];
    let up = ScreenedMatrix::new(vnni(), Matrix::new(weights, width));
    up.add_block(&down, Matrix::new(input, width), MatrixMut::new(&mut output, units), split);
    output
}

#[test]
#[ignore = "needs AVX-512 VNNI"]
fn vnni_screen_loses_no_positive_unit() {
    for [rows, width] in [[1, 5], [7, 64], [29, 257], [400, 32]] {
        let (mut weights, mut input) = (noise(5, 1024 * width, 0.1), noise(6, rows * width, 1.0));
        // One large value coarsens a row's grid, so that rounding flips the sign of many products.
        input.iter_mut().step_by(2 * width).for_each(|value| *value = 60.0);
        weights.iter_mut().step_by(width).for_each(|weight| *weight = 0.0);
        weights[1..].iter_mut().step_by(3 * width).for_each(|weight| *weight = 2.0);
        let found = screened_units(&weights, &input, width, Split::No);
        let unit = |at: usize| dot(&input[at / 1024 * width..][..width], &weights[at % 1024 * width..]).max(0.0);
        assert_close(&found, &(0..rows * 1024).map(unit).collect::<Vec<_>>(), 2e-6, (rows, width));

        let split = on_three_threads(|| screened_units(&weights, &input, width, Split::AcrossPool));
        assert_eq!(bits(&split), bits(&found));
        let last_alone = screened_units(&weights, &input[(rows - 1) * width..], width, Split::No);
        assert_eq!(bits(&last_alone), bits(&found[(rows - 1) * 1024..]));
    }
}

#[test]
#[ignore = "needs AVX-512 VNNI"]
fn vnni_screen_bound_holds_where_it_is_tight() {
    // All the rounding of one vector points along the other, and the true product is barely positive.
    const WIDTH: usize = 64;
    let coarse: Vec<f32> = [127.0, -30.0].into_iter().chain([0.49; WIDTH - 2]).collect();
    let even: Vec<f32> = [0.0].into_iter().chain([1.0; WIDTH - 1]).collect();
    for (row, unit) in [(&coarse, &even), (&even, &coarse)] {
        let found = screened_units(&unit.repeat(512), row, WIDTH, Split::No);
        assert_close(&found, &[0.38; 512], 1e-5, "the tight case");
    }
}
