use lcembed_kernels::{Epilogue, Function, Isa, Matrix, MatrixMut, Order, PackedMatrix, Split};

use crate::{assert_close, bits, noise, on_three_threads};

/// Rows, inputs and outputs around the edges of tiles, vectors, panels and blocks.
const SHAPES: [[usize; 3]; 10] = [
    [0, 3, 5],
    [1, 1, 1],
    [2, 7, 15],
    [3, 16, 17],
    [5, 33, 47],
    [7, 64, 64],
    [8, 513, 65],
    [13, 1030, 130],
    [31, 100, 449],
    [391, 19, 33],
];

pub fn finished(epilogue: Epilogue, sum: f64, before: f32) -> f64 {
    match epilogue {
        Epilogue::Store => sum,
        Epilogue::Add => sum + f64::from(before),
        Epilogue::Activate(function) => crate::rows::naive(function, sum),
    }
}

struct Case {
    shape: [usize; 3],
    input: Vec<f32>,
    /// Input-major.
    weights: Vec<f32>,
    bias: Vec<f32>,
    before: Vec<f32>,
}

impl Case {
    fn new(shape @ [rows, inputs, outputs]: [usize; 3]) -> Self {
        let weights = noise(2, inputs * outputs, 1.0 / (inputs as f32).sqrt());
        let (bias, before) = (noise(3, outputs, 1.0), noise(4, rows * outputs, 1.0));
        Self { shape, input: noise(1, rows * inputs, 1.0), weights, bias, before }
    }

    fn pack(&self, isa: Isa, order: Order) -> PackedMatrix {
        let [_, inputs, outputs] = self.shape;
        let turned: Vec<f32> =
            (0..inputs * outputs).map(|at| self.weights[at % inputs * outputs + at / inputs]).collect();
        let weights = match order {
            Order::InputMajor => Matrix::new(&self.weights, outputs),
            Order::OutputMajor => Matrix::new(&turned, inputs),
        };
        PackedMatrix::new(isa, weights, order, Some(&self.bias))
    }

    fn run(&self, product: impl FnOnce(Matrix<'_>, MatrixMut<'_>)) -> Vec<f32> {
        let mut output = self.before.clone();
        product(Matrix::new(&self.input, self.shape[1]), MatrixMut::new(&mut output, self.shape[2]));
        output
    }

    fn naive(&self, epilogue: Epilogue) -> Vec<f64> {
        let [rows, inputs, outputs] = self.shape;
        let entry = |at: usize| {
            let (row, column) = (at / outputs, at % outputs);
            let term =
                |k: usize| f64::from(self.input[row * inputs + k]) * f64::from(self.weights[k * outputs + column]);
            let sum = (0..inputs).map(term).sum::<f64>() + f64::from(self.bias[column]);
            finished(epilogue, sum, self.before[at])
        };
        (0..rows * outputs).map(entry).collect()
    }
}

#[test]
fn products_match_the_naive_product() {
    let finishes =
        [Epilogue::Store, Epilogue::Add, Epilogue::Activate(Function::Relu), Epilogue::Activate(Function::Tanh)];
    for (case, epilogue) in SHAPES.into_iter().flat_map(|shape| finishes.map(|epilogue| (Case::new(shape), epilogue))) {
        let expected = case.naive(epilogue);
        for (isa, order) in Isa::available().flat_map(|isa| [(isa, Order::InputMajor), (isa, Order::OutputMajor)]) {
            let found = case.run(|input, output| case.pack(isa, order).multiply(input, output, epilogue, Split::No));
            assert_close(&found, &expected, 5e-6, (isa, order, epilogue, case.shape));
        }
    }
}

#[test]
fn sparse_split_and_single_rows_give_the_dense_bits() {
    for (isa, shape) in Isa::available().flat_map(|isa| SHAPES.map(|shape| (isa, shape))) {
        for threshold in [-1.0, 0.4, 0.6, 0.9, 1.0] {
            let mut case = Case::new(shape);
            case.input.iter_mut().for_each(|value| *value = (*value - threshold).max(0.0));
            let packed = case.pack(isa, Order::InputMajor);
            let dense = case.run(|input, output| packed.multiply(input, output, Epilogue::Add, Split::No));
            let others = on_three_threads(|| {
                [
                    case.run(|input, output| packed.multiply(input, output, Epilogue::Add, Split::AcrossPool)),
                    case.run(|input, output| packed.add_sparse_product(input, output, Split::No)),
                    case.run(|input, output| packed.add_sparse_product(input, output, Split::AcrossPool)),
                    case.run(|input, mut output| {
                        for row in 0..shape[0] {
                            let (from, to) =
                                (input.part(row..row + 1, 0..shape[1]), output.part(row..row + 1, 0..shape[2]));
                            packed.add_sparse_product(from, to, Split::No);
                        }
                    }),
                ]
            });
            for (way, other) in others.iter().enumerate() {
                assert_eq!(bits(other), bits(&dense), "{isa:?} {shape:?} threshold {threshold}, way {way}");
            }
        }
    }
}

#[test]
fn a_product_leaves_neighbouring_columns_alone() {
    for isa in Isa::available() {
        let case = Case::new([7, 5, 19]);
        let mut wide = vec![7.0; 7 * 23];
        let mut output = MatrixMut::new(&mut wide, 23);
        let packed = case.pack(isa, Order::InputMajor);
        packed.multiply(Matrix::new(&case.input, 5), output.part(0..7, 2..21), Epilogue::Store, Split::No);
        assert!(wide.chunks(23).all(|row| row[..2] == [7.0; 2] && row[21..] == [7.0; 2]));
        let inner: Vec<f32> = wide.chunks(23).flat_map(|row| row[2..21].to_vec()).collect();
        assert_close(&inner, &case.naive(Epilogue::Store), 5e-6, isa);
    }
}

#[test]
fn nan_survives_relu_and_the_skipping_of_zeros() {
    for isa in Isa::available() {
        let mut case = Case::new([1, 40, 9]);
        case.input.fill(0.0);
        case.input[17] = f32::NAN;
        let packed = case.pack(isa, Order::InputMajor);
        let relu =
            case.run(|input, output| packed.multiply(input, output, Epilogue::Activate(Function::Relu), Split::No));
        let sparse = case.run(|input, output| packed.add_sparse_product(input, output, Split::No));
        assert!(relu.iter().chain(&sparse).all(|value| value.is_nan()), "{isa:?}");
    }
}
