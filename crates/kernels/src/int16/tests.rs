//! The 16-bit kernels against float64, on this processor's instructions and on the model of all of them.

use super::model::Model;
use super::*;
use crate::support::{assert_near, bits, dot, noise, on_three_threads};
use crate::{Attention, Epilogue, Function, MatrixMut, ScoreBias, ScreenedMatrix, SecondLayer, Split};

fn models() -> [Int16Isa; 2] {
    [Choice::Narrow(Model), Choice::Wide(Model)].map(|choice| Int16Isa { floats: Isa::best(), choice })
}

fn all() -> impl Iterator<Item = Int16Isa> {
    Isa::available().flat_map(Isa::int16).chain(models())
}

fn product(input: &[f32], weights: &[f32], width: usize) -> Vec<f64> {
    input.chunks(width).flat_map(|row| weights.chunks(width).map(|output| dot(row, output))).collect()
}

/// `layer`'s result from zeros, once it is known to be the same when split, and for the last row alone.
fn invariant(
    input: &[f32],
    [inputs, outputs]: [usize; 2],
    layer: impl Fn(Matrix<'_>, MatrixMut<'_>, Split) + Sync,
) -> Vec<f32> {
    let run = |input: &[f32], split| {
        let mut output = vec![0.0; input.len() / inputs * outputs];
        layer(Matrix::new(input, inputs), MatrixMut::new(&mut output, outputs), split);
        output
    };
    let whole = run(input, Split::No);
    assert_eq!(bits(&on_three_threads(|| run(input, Split::AcrossPool))), bits(&whole));
    assert_eq!(bits(&run(&input[input.len() - inputs..], Split::No)), bits(&whole[whole.len() - outputs..]));
    whole
}

/// The dense product and the sparse one.
fn both(isa: Int16Isa, input: &[f32], weights: &[f32], bias: Option<&[f32]>, width: usize) -> [Vec<f32>; 2] {
    let (sizes, weights) = ([width, weights.len() / width], Matrix::new(weights, width));
    let (dense, sparse) = (Int16Matrix::new(isa, weights, bias), SparseInt16Matrix::new(isa, weights, bias));
    [
        invariant(input, sizes, |input, output, split| dense.multiply(input, output, Epilogue::Store, split)),
        invariant(input, sizes, |input, output, split| sparse.add_product(input, output, split)),
    ]
}

#[test]
fn instructions_are_offered_exactly_where_the_processor_has_them() {
    #[cfg(target_arch = "x86_64")]
    let present = [
        ("avx512-vnni", is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni")),
        ("avx512", is_x86_feature_detected!("avx512bw")),
        ("avx-vnni", is_x86_feature_detected!("avxvnni")),
        ("avx2", is_x86_feature_detected!("avx2")),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let present: [(&str, bool); 0] = [];
    let offered: Vec<_> = Isa::available().flat_map(Isa::int16).map(Int16Isa::name).collect();
    assert_eq!(offered, present.iter().filter(|(_, present)| *present).map(|(name, _)| *name).collect::<Vec<_>>());
}

/// The results of each instruction on fixed operands.
#[cfg(target_arch = "x86_64")]
struct EachInstruction;

#[cfg(target_arch = "x86_64")]
impl Int16Kernel for EachInstruction {
    type Output = Vec<u32>;

    #[inline(always)]
    fn run<P: Pairs>(self, pairs: P) -> Vec<u32> {
        let simd = pairs.simd();
        let [a, b, c, d] = simd.load_vectors(&noise(1, 64, 20_000.0));
        let (first, second) = (pairs.pack(a, b), pairs.pack(c, d));
        let sums = pairs.add_products(first, second, pairs.add_products(first, first, simd.splat(0.0)));
        let ([low, high], mut found) = (pairs.unpack(first, second), Vec::new());
        for vector in [first, pairs.in_order(first), low, high, sums, pairs.to_floats(sums)] {
            found.extend(bits(&simd.lanes(vector)[..P::Simd::LANES]));
        }
        found
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_real_instructions_do_what_the_model_does() {
    let real: Vec<_> = Isa::available().flat_map(Isa::int16).collect();
    assert!(!real.is_empty(), "this processor lacks AVX2; pass --skip the_real_instructions");
    for isa in real {
        assert!(models().map(|model| model.run(EachInstruction)).contains(&isa.run(EachInstruction)), "{isa:?}");
    }
}

#[test]
fn products_are_near_float64_in_every_shape() {
    for shape @ [rows, inputs, outputs] in [[1, 1, 1], [5, 7, 17], [8, 129, 72], [13, 1031, 130], [391, 19, 65]] {
        let (weights, bias) = (noise(2, outputs * inputs, 0.1), noise(3, outputs, 1.0));
        for least in [-3.0, 2.0, 3.0] {
            let zeroed = |value| if value > least { value } else { 0.0 };
            let input: Vec<f32> = noise(1, rows * inputs, 3.0).into_iter().map(zeroed).collect();
            let mut expected = product(&input, &weights, inputs);
            expected.iter_mut().zip(bias.iter().cycle()).for_each(|(sum, &bias)| *sum += f64::from(bias));
            for isa in all() {
                for found in both(isa, &input, &weights, Some(&bias), inputs) {
                    assert_near(&found, &expected, 3e-4, (isa, shape, least));
                }
            }
        }
    }
}

#[test]
fn epilogues_come_after_the_last_block() {
    const INPUTS: usize = 600;
    let (input, weights, before) = (noise(1, 5 * INPUTS, 1.0), noise(2, 50 * INPUTS, 0.1), noise(3, 250, 1.0));
    let sums = product(&input, &weights, INPUTS);
    for (epilogue, expected) in [
        (Epilogue::Add, sums.iter().zip(&before).map(|(sum, &before)| sum + f64::from(before)).collect::<Vec<_>>()),
        (Epilogue::Activate(Function::Relu), sums.iter().map(|sum| sum.max(0.0)).collect()),
        (Epilogue::Activate(Function::Tanh), sums.iter().map(|sum| sum.tanh()).collect()),
    ] {
        for isa in all() {
            let (matrix, mut output) = (Int16Matrix::new(isa, Matrix::new(&weights, INPUTS), None), before.clone());
            matrix.multiply(Matrix::new(&input, INPUTS), MatrixMut::new(&mut output, 50), epilogue, Split::No);
            assert_near(&output, &expected, 3e-4, (isa, epilogue));
        }
    }
}

#[test]
fn the_largest_sums_do_not_overflow() {
    // A vector times itself meets the bound of Cauchy and Schwarz, and equal values all round the same way.
    const WIDTH: usize = 512;
    for size in [1e-13, 1.0, 3e7] {
        let vector = |count: usize| (0..WIDTH).map(move |at| if at < count { size } else { 0.0 });
        let vectors: Vec<f32> =
            [1, 2, 3, 5, 100, 127, 128, 176, 192, 255, 256, 511, 512].into_iter().flat_map(vector).collect();
        for isa in all() {
            for found in both(isa, &vectors, &vectors, None, WIDTH) {
                assert_near(&found, &product(&vectors, &vectors, WIDTH), 1e-3, (isa, size));
            }
        }
    }
}

#[test]
fn values_whose_squares_underflow_count_as_zero() {
    for isa in all() {
        assert_eq!(both(isa, &[1e-25; 256], &[1.0; 256], None, 256), [[0.0], [0.0]], "{isa:?}");
    }
}

#[test]
fn a_row_that_is_not_finite_gives_results_that_are_not() {
    for (isa, bad) in all().flat_map(|isa| [(isa, f32::NAN), (isa, f32::INFINITY)]) {
        for found in both(isa, &[1.0, bad, 1.0, 1.0, 1.0, 1.0], &[1.0; 6], None, 3) {
            assert!(found[..2].iter().all(|value| !value.is_finite()), "{isa:?} {bad}");
            assert_near(&found[2..], &[3.0; 2], 1e-4, isa);
        }
    }
}

#[test]
fn a_screened_block_is_near_float64() {
    const UNITS: usize = 1024;
    let screening = Isa::available()
        .find(|isa| isa.name() == "avx2" || isa.int8().is_some())
        .expect("this processor has no screen");
    for [rows, width] in [[1, 5], [29, 257]] {
        let (input, up, down) =
            (noise(1, rows * width, 1.0), noise(2, UNITS * width, 0.1), noise(3, width * UNITS, 0.1));
        let hidden: Vec<f32> = product(&input, &up, width).iter().map(|sum| sum.max(0.0) as f32).collect();
        for isa in all() {
            let first = ScreenedMatrix::new(screening, Some(isa), Matrix::new(&up, width)).unwrap();
            let second = SparseInt16Matrix::new(isa, Matrix::new(&down, UNITS), None);
            let found = invariant(&input, [width; 2], |input, output, split| {
                first.add_block(SecondLayer::Int16(&second), input, output, split);
            });
            assert_near(&found, &product(&hidden, &down, UNITS), 4e-4, (isa, rows, width));
        }
    }
}

#[test]
fn long_attention_is_near_that_in_float32() {
    for [tokens, width] in [[261, 96], [530, 40]] {
        let (joined, mask) = (noise(1, tokens * 3 * width, 2.0), noise(2, tokens, 3.0));
        let [queries, keys, values] =
            [0, width, 2 * width].map(|at| Matrix::new(&joined, 3 * width).columns(at..at + width));
        let biases = &[ScoreBias { values: &mask, strides: [0; 3] }];
        let attention = Attention { sequences: 1, heads: 2, scale: 0.2, queries, keys, values, biases };
        let run = |int16, split| {
            let mut output = vec![0.0; tokens * width];
            attention.apply_with(Isa::best(), int16, MatrixMut::new(&mut output, width), split);
            output
        };
        let exact = run(None, Split::No);
        for isa in all() {
            let found = run(Some(isa), Split::No);
            assert_ne!(found, exact);
            assert_near(&found, &exact.iter().copied().map(f64::from).collect::<Vec<_>>(), 3e-4, (isa, tokens));
            assert_eq!(bits(&on_three_threads(|| run(Some(isa), Split::AcrossPool))), bits(&found));
        }
    }
}
