//! The integer screen before a ReLU, on each instruction set that has one.

use lcembed_kernels::{Isa, Matrix, MatrixMut, Order, PackedMatrix, ScreenedMatrix, SecondLayer, Split};

use crate::{assert_close, bits, dot, noise, on_three_threads};

fn screening() -> Vec<Isa> {
    let all: Vec<Isa> = Isa::available().filter(|isa| isa.name() == "avx2" || isa.int8().is_some()).collect();
    assert!(!all.is_empty(), "this processor has no screen; pass --skip screen::");
    all
}

/// The block's result for `input`, with the identity as its second layer: the hidden units themselves.
fn screened_units(isa: Isa, weights: &[f32], input: &[f32], width: usize, split: Split) -> Vec<f32> {
    let units = weights.len() / width;
    let identity: Vec<f32> = (0..units * units).map(|at| f32::from(at / units == at % units)).collect();
    let down = PackedMatrix::new(isa, Matrix::new(&identity, units), Order::InputMajor, None);
    let mut output = vec![0.0; input.len() / width * units];
    let up = ScreenedMatrix::new(isa, None, Matrix::new(weights, width)).unwrap();
    up.add_block(SecondLayer::Float32(&down), Matrix::new(input, width), MatrixMut::new(&mut output, units), split);
    output
}

fn naive_units(weights: &[f32], input: &[f32], width: usize) -> Vec<f64> {
    input.chunks(width).flat_map(|row| weights.chunks(width).map(|unit| dot(row, unit).max(0.0))).collect()
}

#[test]
fn no_positive_unit_is_lost() {
    for [rows, width] in [[1, 5], [7, 64], [29, 257], [400, 32]] {
        let (mut weights, mut input) = (noise(5, 1024 * width, 0.1), noise(6, rows * width, 1.0));
        // One large value coarsens a row's grid, so that rounding flips the sign of many products.
        input.iter_mut().step_by(2 * width).for_each(|value| *value = 60.0);
        weights.iter_mut().step_by(width).for_each(|weight| *weight = 0.0);
        weights[1..].iter_mut().step_by(3 * width).for_each(|weight| *weight = 2.0);
        for isa in screening() {
            let found = screened_units(isa, &weights, &input, width, Split::No);
            assert_close(&found, &naive_units(&weights, &input, width), 2e-6, (isa, rows, width));

            let split = on_three_threads(|| screened_units(isa, &weights, &input, width, Split::AcrossPool));
            assert_eq!(bits(&split), bits(&found));
            let last_alone = screened_units(isa, &weights, &input[(rows - 1) * width..], width, Split::No);
            assert_eq!(bits(&last_alone), bits(&found[(rows - 1) * 1024..]));
        }
    }
}

#[test]
fn the_bound_holds_where_it_is_tight() {
    // All the rounding of one vector points along the other, and the true product is barely positive.
    const WIDTH: usize = 64;
    let coarse: Vec<f32> = [127.0, -30.0].into_iter().chain([0.49; WIDTH - 2]).collect();
    let even: Vec<f32> = [0.0].into_iter().chain([1.0; WIDTH - 1]).collect();
    for isa in screening() {
        for (row, unit) in [(&coarse, &even), (&even, &coarse)] {
            assert_close(&screened_units(isa, &unit.repeat(512), row, WIDTH, Split::No), &[0.38; 512], 1e-5, isa);
        }
    }
}

#[test]
fn the_largest_sums_do_not_overflow() {
    // A vector times itself, with its weight in the first `count` inputs, or in every other pair of them.
    const WIDTH: usize = 256;
    let vector =
        |count: usize| (0..WIDTH).map(move |at| f32::from(at <= count % WIDTH && (count < WIDTH || at % 4 < 2)));
    let vectors: Vec<f32> = (0..512).flat_map(vector).collect();
    for isa in screening() {
        let found = screened_units(isa, &vectors, &vectors, WIDTH, Split::No);
        assert_close(&found, &naive_units(&vectors, &vectors, WIDTH), 0.0, isa);
    }
}

#[test]
fn a_row_that_is_not_finite_is_not_screened_out() {
    for (isa, bad) in screening().into_iter().flat_map(|isa| [(isa, f32::NAN), (isa, f32::INFINITY)]) {
        let found = screened_units(isa, &[1.0; 512 * 3], &[-1.0, bad, -1.0], 3, Split::No);
        assert!(found.iter().all(|value| !value.is_finite()), "{isa:?} {bad}");
    }
}
