//! The products of `--precision int8`.

use lcembed_kernels::{Epilogue, Function, Int8Matrix, Isa, Matrix, MatrixMut, Split, Vnni};

use crate::{assert_close, bits, dot, noise, on_three_threads};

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

#[test]
#[ignore = "needs AVX-512 VNNI"]
fn vnni_product_is_the_product_of_the_rounded_values() {
    for shape @ [rows, inputs, outputs] in [[1, 1, 1], [5, 7, 17], [6, 64, 64], [13, 1031, 130], [391, 19, 65]] {
        let (input, weights) = (noise(1, rows * inputs, 3.0), noise(2, outputs * inputs, 0.1));
        let (bias, before) = (noise(3, outputs, 1.0), noise(4, rows * outputs, 1.0));
        let matrix = Int8Matrix::new(vnni(), Matrix::new(&weights, inputs), Some(&bias));
        let (left, right) = (rounded(&input, inputs), rounded(&weights, inputs));
        for epilogue in
            [Epilogue::Store, Epilogue::Add, Epilogue::Activate(Function::Relu), Epilogue::Activate(Function::Tanh)]
        {
            let entry = |at: usize| {
                let product = dot(&left[at / outputs * inputs..][..inputs], &right[at % outputs * inputs..]);
                crate::products::finished(epilogue, product + f64::from(bias[at % outputs]), before[at])
            };
            let run = |split| {
                let mut output = before.clone();
                matrix.multiply(Matrix::new(&input, inputs), MatrixMut::new(&mut output, outputs), epilogue, split);
                output
            };
            assert_close(&run(Split::No), &(0..rows * outputs).map(entry).collect::<Vec<_>>(), 2e-6, (shape, epilogue));
            assert_eq!(bits(&on_three_threads(|| run(Split::AcrossPool))), bits(&run(Split::No)));
        }
        let (mut spoilt, mut output) = (input[..inputs].to_vec(), vec![0.0; outputs]);
        spoilt[0] = f32::NAN;
        matrix.multiply(Matrix::new(&spoilt, inputs), MatrixMut::new(&mut output, outputs), Epilogue::Store, Split::No);
        assert!(output.iter().all(|value| value.is_nan()));
    }
}
