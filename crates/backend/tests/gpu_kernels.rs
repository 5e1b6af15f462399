//! Each of our GPU kernels against Burn's plain operators on the processor, at awkward sizes and on strided views.
//!
//! `LCEMBED_TEST_DEVICES=cuda` picks the GPU; the default is wgpu.
#![cfg(feature = "gpu")]

use burn::tensor::{DType, Tensor, TensorData, activation};
use lcembed_backend::gpu::kernels::{Activation, Attention, Kernels, Pool, Product, Ragged, RowNorm, TILE, Wave};
use lcembed_backend::{Arithmetic, Backend, Device, matmul, wave};
use lcembed_kernels::NormKind;

/// A device on which to make tensors, with the kernels if it is the GPU.
struct Side {
    backend: Backend,
    kernels: Option<&'static dyn Kernels>,
}

impl Side {
    fn tensor<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        Tensor::from_data(TensorData::new(values, shape), (self.backend.burn(), DType::F32))
    }

    /// Between -1 and 1, and the same on both sides.
    fn noise<const D: usize>(&self, seed: usize, shape: [usize; D]) -> Tensor<D> {
        let value = |index: usize| ((index + 1000 * seed) as f64).powi(2).sin() as f32;
        self.tensor((0..shape.iter().product()).map(value).collect(), shape)
    }
}

fn device() -> Device {
    let named = std::env::var("LCEMBED_TEST_DEVICES").unwrap_or_default();
    let name = named.split(',').find(|name| name.starts_with("cuda") || name.starts_with("wgpu"));
    name.unwrap_or(if cfg!(feature = "wgpu") { "wgpu" } else { "cuda" }).parse().unwrap()
}

fn agree<const D: usize>(case: &str, compute: impl Fn(&Side) -> Tensor<D> + Sync) {
    agree_in(Arithmetic::Float32, 3e-5, case, compute);
}

/// On tensor cores too, if the device has them.
fn agree_in_both<const D: usize>(case: &str, compute: impl Fn(&Side) -> Tensor<D> + Sync) {
    agree(case, &compute);
    if let Device::Cuda(_) = device() {
        agree_in(Arithmetic::Float16, 2e-2, &format!("{case} in float16"), compute);
    }
}

/// Runs `compute` on both sides. A NaN must be matched by a NaN.
fn agree_in<const D: usize>(
    arithmetic: Arithmetic,
    limit: f32,
    case: &str,
    compute: impl Fn(&Side) -> Tensor<D> + Sync,
) {
    let backend = Backend::open(device()).unwrap();
    let gpu = backend.gpu().unwrap();
    let run = |side: Side| {
        let result = compute(&side);
        (result.dims(), result.try_into_vec_as::<f32>().unwrap())
    };
    let (shape, found) = gpu.install(|_| run(Side { backend, kernels: Some(gpu.kernels(arithmetic)) })).unwrap();
    let (expected_shape, expected) = run(Side { backend: Backend::open(Device::Flex).unwrap(), kernels: None });
    assert_eq!(shape, expected_shape, "{case}");
    for (index, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        let is_close = (found - expected).abs() <= limit * expected.abs().max(1.0);
        assert!(is_close || (found.is_nan() && expected.is_nan()), "{case}: {found} at {index}, not {expected}");
    }
}

fn standardise(x: Tensor<3>, norm: RowNorm) -> Tensor<3> {
    let centred = if norm.kind == NormKind::Layer { x.clone() - x.mean_dim(2) } else { x };
    centred.clone() / (centred.square().mean_dim(2) + norm.epsilon).sqrt()
}

fn multiply(side: &Side, product: Product) -> Tensor<3> {
    if let Some(kernels) = side.kernels {
        return kernels.multiply(product);
    }
    let left = product.norm.into_iter().fold(product.left, standardise);
    let linear = product.bias.into_iter().fold(left.matmul(product.right), Tensor::add);
    let activate = match product.activation {
        None => std::convert::identity,
        Some(Activation::Relu) => activation::relu,
        Some(Activation::Tanh) => activation::tanh,
        Some(Activation::Sigmoid) => activation::sigmoid,
        Some(Activation::Gelu) => activation::gelu,
        Some(Activation::GeluTanh) => activation::gelu_approximate,
    };
    let half = linear.dims()[2] / 2;
    let result = if product.gated {
        activate(linear.clone().narrow(2, 0, half)) * linear.narrow(2, half, half)
    } else {
        activate(linear)
    };
    product.residual.into_iter().fold(result, Tensor::add)
}

#[test]
fn bare_products_of_any_size_and_layout() {
    for [rows, depth, columns] in [[1, 1, 1], [129, 17, 131], [130, 20, 260], [7, 12, 3]] {
        agree("plain", |side| matmul(side.noise(1, [rows, depth]), side.noise(2, [depth, columns])));
    }
    agree("transposed", |side| matmul(side.noise(1, [12, 8]).transpose(), side.noise(2, [16, 12]).transpose()));
    agree("one matrix", |side| matmul(side.noise(1, [3, 2, 5, 8]), side.noise(2, [1, 1, 8, 4])));
    agree("broadcast", |side| matmul(side.noise(1, [3, 1, 5, 7]), side.noise(2, [1, 2, 7, 6])));
}

#[test]
fn a_grid_of_more_blocks_than_one_axis_allows() {
    agree("folded", |side| matmul(side.noise(1, [65_537, 1, 2]), side.noise(2, [65_537, 2, 1])));
}

#[test]
fn deep_products_whose_rows_are_too_large_for_float16_before_their_norm() {
    for ([rows, depth, columns], kind, gated) in
        [([131, 72, 136], NormKind::Rms, false), ([40, 67, 70], NormKind::Layer, true)]
    {
        let width = if gated { 2 * columns } else { columns };
        agree_in_both(&format!("{kind:?}"), |side| {
            let product = Product {
                norm: Some(RowNorm { kind, epsilon: 0.01 }),
                bias: Some(side.noise(3, [1, 1, width])),
                activation: Some(Activation::Tanh),
                gated,
                residual: Some(side.noise(4, [2, rows, columns])),
                ..Product::new((side.noise(1, [2, rows, depth]) + 3.0) * 1e6, side.noise(2, [1, depth, width]) * 0.2)
            };
            multiply(side, product)
        });
    }
}

#[test]
fn products_with_a_norm_a_bias_an_activation_and_a_residual() {
    let cases = [
        ([131, 24, 136], Some(NormKind::Rms), Activation::Relu, false),
        ([9, 13, 70], Some(NormKind::Layer), Activation::Gelu, false),
        ([9, 20, 68], Some(NormKind::Layer), Activation::GeluTanh, true),
        ([9, 5, 67], None, Activation::Sigmoid, true),
    ];
    for ([rows, depth, columns], kind, activation, gated) in cases {
        let width = if gated { 2 * columns } else { columns };
        agree(&format!("{activation:?}"), |side| {
            let product = Product {
                norm: kind.map(|kind| RowNorm { kind, epsilon: 0.01 }),
                bias: Some(side.noise(3, [1, 1, width])),
                activation: Some(activation),
                gated,
                residual: Some(side.noise(4, [2, rows, columns])),
                ..Product::new(side.noise(1, [2, rows, depth]) + 3.0, side.noise(2, [1, depth, width]))
            };
            multiply(side, product)
        });
    }
}

#[test]
fn activations_keep_a_nan_and_survive_large_values() {
    for (activation, of_large) in [(Activation::Relu, [1e4, 0.0]), (Activation::Tanh, [1.0, -1.0])] {
        agree(&format!("{activation:?}"), |side| {
            let Some(kernels) = side.kernels else {
                return side.tensor(vec![of_large[0], of_large[1], f32::NAN], [1, 3, 1]);
            };
            let left = side.tensor(vec![1e4, -1e4, f32::NAN], [1, 3, 1]);
            let product = Product::new(left, side.tensor(vec![1.0], [1, 1, 1]));
            kernels.multiply(Product { activation: Some(activation), ..product })
        });
    }
}

#[test]
fn spare_rows_do_not_disturb_those_in_use() {
    let used = [0..13, 2 * TILE..2 * TILE + 1];
    agree_in_both("spare rows", |side| {
        let flags = (0..3 * TILE).map(|row| f32::from(used.iter().any(|run| run.contains(&row))));
        let in_use = side.tensor(flags.collect(), [3 * TILE]);
        let left = side.noise(1, [1, 3 * TILE, 64]) / in_use.clone().reshape([1, 3 * TILE, 1]);
        let result = multiply(side, Product { in_use: Some(in_use), ..Product::new(left, side.noise(2, [1, 64, 8])) });
        Tensor::cat(used.iter().map(|run| result.clone().narrow(1, run.start, run.len())).collect(), 1)
    });
}

fn attend(side: &Side, attention: Attention) -> Tensor<4> {
    if let Some(kernels) = side.kernels {
        return kernels.attend(attention);
    }
    let factors = attention.factors.map(|[of_queries, of_keys]| of_queries * of_keys);
    let biases = [attention.by_place, factors, attention.mask].into_iter().flatten();
    let scores = biases.fold(attention.queries.matmul(attention.keys.transpose()) * attention.scale, Tensor::add);
    activation::softmax(scores, 3).matmul(attention.values).swap_dims(1, 2)
}

#[test]
fn attention_with_odd_widths_strided_keys_and_hidden_ones() {
    for [key_width, value_width, count] in [[5, 3, 51], [8, 12, 70], [5, 3, 9]] {
        agree("dense", |side| {
            let hidden = [f32::NEG_INFINITY, 0.0, f32::MIN, 0.0, 0.0, 0.5, -1e30, 0.0, 3.0, 0.0, -1.0];
            let attention = Attention {
                queries: side.noise(1, [3, count, 2, key_width]).swap_dims(1, 2),
                keys: if key_width == 5 {
                    side.noise(2, [3, 2, key_width, 11]).transpose()
                } else {
                    side.noise(2, [3, 2, 11, key_width])
                },
                values: side.noise(3, [3, 2, 11, value_width]),
                scale: 4.0,
                mask: Some(side.tensor(hidden.to_vec(), [1, 1, 1, 11])),
                by_place: Some(side.noise(4, [1, 2, count, 11])),
                factors: None,
                ragged: None,
            };
            attend(side, attention)
        });
    }
}

#[test]
fn a_ragged_batch_is_its_sequences_one_by_one() {
    ragged_agrees([140, 8], &[&[0, 1, 2, 3, 4, 8, 9, 10, 11, 12], &[5, 13], &[17], &[14, 6, 7]]);
    let long = Vec::from_iter([3].into_iter().chain(10..79));
    ragged_agrees([140, 20], &[&long, &Vec::from_iter(80..137), &[5, 138]]);
}

#[test]
fn sequences_are_long_if_their_mean_length_is_over_64() {
    assert!(Ragged::are_long([65]) && Ragged::are_long([128, 2]));
    assert!(!Ragged::are_long([64]) && !Ragged::are_long([126, 2]));
}

#[test]
fn a_ragged_batch_may_have_more_pairs_of_rows_than_32_bits_count() {
    ragged_agrees([1 << 16, 4], &[&[0, 1, 65_535], &[40_000, 40_001]]);
}

fn ragged_agrees([capacity, width]: [usize; 2], sequences: &[&[usize]]) {
    let is_long = Ragged::are_long([sequences[0].len()]);
    agree_in_both("ragged", |side| {
        let pick = |tensor: Tensor<4>, axis: usize, rows: &[usize]| {
            let runs = rows.chunk_by(|a, b| a + 1 == *b).map(|run| tensor.clone().narrow(axis, run[0], run.len()));
            Tensor::cat(runs.collect(), axis)
        };
        let [queries, keys, values] = [1, 2, 3].map(|seed| side.noise(seed, [1, 2, capacity, width]));
        let (table, of_queries) = (side.noise(4, [1, 2, 70, 70]), side.noise(5, [1, 1, capacity, 1]));
        let [of_keys, mask] = [6, 7].map(|seed| side.noise(seed, [1, 1, 1, capacity]));
        let of_rows = |rows: &[usize], places: usize, ragged| Attention {
            queries: pick(queries.clone(), 2, rows),
            keys: pick(keys.clone(), 2, rows),
            values: pick(values.clone(), 2, rows),
            scale: 0.7,
            mask: Some(pick(mask.clone(), 3, rows)),
            by_place: Some(table.clone().narrow(2, 0, places).narrow(3, 0, places)),
            factors: Some([pick(of_queries.clone(), 2, rows), pick(of_keys.clone(), 3, rows)]),
            ragged,
        };
        if side.kernels.is_none() {
            return Tensor::cat(
                sequences.iter().map(|rows| attend(side, of_rows(rows, rows.len(), None))).collect(),
                1,
            );
        }
        let mut layout = vec![0.0; Ragged::LINES * capacity];
        Ragged::write(&mut layout, is_long, sequences.iter().map(|rows| rows.iter().copied()));
        let ragged = Ragged::new(side.tensor(layout, [Ragged::LINES * capacity]), is_long);
        pick(attend(side, of_rows(&Vec::from_iter(0..capacity), 70, Some(ragged))), 1, &sequences.concat())
    });
}

#[test]
fn norms_of_any_width() {
    for (kind, width) in [(NormKind::Layer, 67), (NormKind::Rms, 132)] {
        agree(&format!("{kind:?}"), |side| {
            let (x, norm) = (side.noise(1, [3, 7, width]) + 5.0, RowNorm { kind, epsilon: 0.01 });
            let [gain, bias] = [2, 3].map(|seed| side.noise(seed, [1, 1, width]));
            match side.kernels {
                Some(kernels) => kernels.normalise(x, norm, gain, Some(bias)),
                None => standardise(x, norm) * gain + bias,
            }
        });
    }
}

#[test]
fn sinusoids_of_thousands_of_radians() {
    for width in [6, 8] {
        agree("sinusoids", |side| {
            let [x, rates] = [(1, 70), (2, 1)].map(|(seed, rows)| side.noise(seed, [1, rows, width]));
            let times = side.noise(3, [1, 70, 1]) * 4096.0;
            if let Some(kernels) = side.kernels {
                return kernels.add_sinusoids(x, times, rates);
            }
            let odd = side.tensor([0.0, 1.0].repeat(width / 2), [1, 1, width]);
            let angles = times * rates;
            x + angles.clone().cos() * odd.clone() + angles.sin() * (1.0 - odd)
        });
    }
}

#[test]
fn sines_and_cosines_are_as_accurate_as_the_processors() {
    for (kind, columns) in [(Wave::Sine, 400), (Wave::Cosine, 333)] {
        agree_in(Arithmetic::Float32, 5e-7, &format!("{kind:?}"), |side| {
            let angles = side.noise(1, [3, columns]) * side.tensor(vec![1.0, 64.0, 8192.0], [3, 1]);
            Tensor::<2>::from_dispatch(wave(kind, angles.transpose().into_dispatch()))
        });
    }
}

#[test]
fn pooling_skips_the_rows_left_out_and_keeps_a_nan() {
    let nan = f32::NAN;
    for (floor, expected) in [(None, [-2.5, nan, 0.0]), (Some(-9.0), [-2.0, nan, -9.0])] {
        agree("pooling", |side| {
            let Some(kernels) = side.kernels else { return side.tensor(expected.to_vec(), [3, 1]) };
            kernels.pool(Pool {
                rows: side.tensor(vec![-3.0, nan, -2.0, nan, 1.0, 7.0], [1, 6, 1]),
                runs: side.tensor(vec![0.0, 3.0, 5.0, 3.0, 5.0, 6.0], [2, 3]),
                pooled: side.tensor(vec![1.0, 0.0, 1.0, 1.0, 1.0, 0.0], [6]),
                floor,
            })
        });
    }
}
