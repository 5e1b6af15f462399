//! Support vector machines. They are computed in float64, since a squared distance that is expanded into products
//! would lose too many digits in float32.

use super::{TRANSFORMS, labels};
use crate::builder::{Binary, Builder, Reduce, Unary, Value};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Operator};
use crate::ops::product::project;
use crate::ops::search::first_extreme;
use crate::ops::{Definition, map, op, several};
use crate::shape;

pub const OPERATORS: &[Definition] = &[op("SVMClassifier", 1..=1, classifier), op("SVMRegressor", 1..=1, regressor)];

#[derive(Clone, Copy, PartialEq)]
enum Kernel {
    Linear,
    Polynomial,
    Gaussian,
    Sigmoid,
}

const KERNELS: [(&str, Kernel); 4] =
    [("LINEAR", Kernel::Linear), ("POLY", Kernel::Polynomial), ("RBF", Kernel::Gaussian), ("SIGMOID", Kernel::Sigmoid)];

struct Machine {
    kernel: Kernel,
    /// Gamma, the constant term, and the degree.
    parameters: [f64; 3],
    vectors: Value,
    coefficients: Value,
    intercepts: Value,
}

impl Machine {
    fn new(node: &mut Attributes, vectors: usize) -> Result<Self> {
        node.choice("post_transform", &TRANSFORMS[..1])?;
        if vectors == 0 {
            return Err(node.unsupported("no support vectors"));
        }
        let mut list = |name| node.required(name, Attributes::floats).map(Value::floats);
        let (values, coefficients, intercepts) = (list("support_vectors")?, list("coefficients")?, list("rho")?);
        let fits = values.count().is_multiple_of(vectors) && coefficients.count().is_multiple_of(vectors);
        ensure!(fits, "its support_vectors or coefficients do not divide among {vectors} vectors");
        let given = node.floats("kernel_params")?.unwrap_or_default();
        Ok(Self {
            kernel: node.choice("kernel_type", &KERNELS)?,
            parameters: [0, 1, 2].map(|index| given.get(index).map_or(0.0, |&value| value.into())),
            vectors: values.reshape(&[vectors, values.count() / vectors])?,
            coefficients: coefficients.reshape(&[coefficients.count() / vectors, vectors])?,
            intercepts,
        })
    }

    /// The kernel between each row and each support vector.
    fn similarities(&self, b: &mut Builder, x: &Value) -> Result<Value> {
        let (x, vectors) = (b.cast(&x.with_rank(2), DType::F64)?, b.cast(&self.vectors, DType::F64)?);
        let (products, [gamma, constant, degree]) = (project(b, &x, &vectors)?, self.parameters);
        products.dims::<2>("the input")?;
        if self.kernel == Kernel::Gaussian {
            let [own, other] = [&x, &vectors].map(|side| {
                let squares = b.mul(side, side).and_then(|squares| b.reduce(Reduce::Sum, &squares, &[1]))?;
                b.with_number(Binary::Mul, &squares, gamma)
            });
            let exponent = b.with_number(Binary::Mul, &products, 2.0 * gamma)?;
            let exponent = b.sub(&exponent, &own?).and_then(|rest| b.sub(&rest, &other?.flattened()))?;
            return b.unary(Unary::Exp, &exponent);
        }
        let scaled = b.with_number(Binary::Mul, &products, gamma)?;
        let shifted = b.with_number(Binary::Add, &scaled, constant)?;
        match self.kernel {
            Kernel::Polynomial => b.with_number(Binary::Pow, &shifted, degree),
            Kernel::Sigmoid => b.unary(Unary::Tanh, &shifted),
            _ => Ok(products),
        }
    }
}

fn regressor(node: &mut Attributes) -> Result<Operator> {
    let vectors = shape::from_values(&[node.integer_or("n_supports", 0)?])?[0];
    let (machine, gives_sign) = (Machine::new(node, vectors)?, node.flag("one_class", false)?);
    ensure!(machine.coefficients.shape[0] == 1, "it needs one coefficient for each support vector");
    map(move |b, x| {
        let (similarities, coefficients) = (machine.similarities(b, x)?, b.cast(&machine.coefficients, DType::F64)?);
        let intercept = b.narrow(&machine.intercepts, 0, 0, 1).and_then(|first| b.cast(&first, DType::F64))?;
        let mut y = project(b, &similarities, &coefficients).and_then(|sums| b.add(&sums, &intercept))?;
        if gives_sign {
            let inside = b.binary(Binary::Less, &y.scalar(0.0), &y)?;
            y = b.select(&inside, &y.scalar(1.0), &y.scalar(-1.0))?;
        }
        b.cast(&y, DType::F32)
    })
}

/// Each two classes, in the order of the scores.
fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

fn classifier(node: &mut Attributes) -> Result<Operator> {
    let labels = labels(node, "classlabels_ints")?;
    let sizes = shape::from_values(&node.integers("vectors_per_class")?.unwrap_or_default())?;
    let machine = Machine::new(node, sizes.iter().fold(0, |total, &size| total.saturating_add(size)))?;
    let (classes, contests) = (labels.count(), machine.intercepts.count());
    ensure!(
        classes > 1
            && [sizes.len(), machine.coefficients.shape[0] + 1] == [classes; 2]
            && contests == classes * (classes - 1) / 2,
        "its vectors_per_class, coefficients or rho do not fit {classes} classes"
    );
    let [slopes, offsets] = ["prob_a", "prob_b"].map(|name| node.floats(name).map(Option::unwrap_or_default));
    let (slopes, offsets) = (slopes?, offsets?);
    let fits = slopes.len() == offsets.len() && [0, contests].contains(&slopes.len());
    ensure!(fits, "prob_a and prob_b need one value for each two classes");
    let calibration: Vec<(f32, f32)> = slopes.into_iter().zip(offsets).collect();
    several(move |b, inputs| {
        let scores = contest_scores(b, &machine, &sizes, inputs.required(0)?)?;
        let rows = scores.shape[0];
        let votes = b.on_host(&[&scores], (&[rows, classes], DType::I64), 0, move |operands, _, numbers| {
            numbers.integers.resize(rows * classes, 0);
            let scores = operands[0].doubles_in(&mut numbers.operand)?;
            for (scores, votes) in scores.chunks(contests).zip(numbers.integers.chunks_mut(classes)) {
                pairs(classes).zip(scores).for_each(|((i, j), &score)| votes[if score > 0.0 { i } else { j }] += 1);
            }
            Ok(())
        })?;
        let shown = if !calibration.is_empty() {
            let calibration = calibration.clone();
            b.on_host(&[&scores], (&[rows, classes], DType::F64), 0, move |operands, _, numbers| {
                let scores = operands[0].doubles_in(&mut numbers.operand)?;
                numbers.floats.extend(scores.chunks(contests).flat_map(|row| couple(row, &calibration, classes)));
                Ok(())
            })?
        } else if classes == 2 {
            b.unary(Unary::Neg, &scores).and_then(|opposite| b.concat(&[opposite, scores], 1))?
        } else {
            scores
        };
        let best = first_extreme(b, &votes, 1, true)?;
        Ok(vec![b.take(&labels, 0, &best.flattened())?, b.cast(&shown, DType::F32)?])
    })
}

/// For each two classes, a score that is positive if the first wins. A class's vectors have one row of coefficients
/// for each of its rivals.
fn contest_scores(b: &mut Builder, machine: &Machine, sizes: &[usize], x: &Value) -> Result<Value> {
    let (similarities, coefficients) = (machine.similarities(b, x)?, b.cast(&machine.coefficients, DType::F64)?);
    let (mut shares, mut start, rivals) = (Vec::new(), 0, sizes.len() - 1);
    for &size in sizes {
        let (own, weights) = (b.narrow(&similarities, 1, start, size)?, b.narrow(&coefficients, 1, start, size)?);
        shares.push(project(b, &own, &weights)?);
        start += size;
    }
    let shares = b.concat(&shares, 1)?;
    let places = pairs(sizes.len()).map(|(i, j)| ((i * rivals + j - 1) as i64, (j * rivals + i) as i64));
    let (of_first, of_second) = places.unzip();
    let (first, second) = (b.take(&shares, 1, &Value::list(of_first))?, b.take(&shares, 1, &Value::list(of_second))?);
    let (sums, intercepts) = (b.add(&first, &second)?, b.cast(&machine.intercepts, DType::F64)?);
    b.add(&sums, &intercepts)
}

/// Class probabilities from the scores of pairs: Platt's sigmoid, and then the second method of Wu, Lin and Weng
/// (2004, JMLR 5, 975). It stops where LIBSVM does, since that decides the third digit.
fn couple(scores: &[f64], calibration: &[(f32, f32)], classes: usize) -> Vec<f64> {
    const LEAST_PROBABILITY: f64 = 1e-7;
    const MOST_ROUNDS: usize = 100;
    // The probabilities minimise the quadratic form of this matrix, subject to summing to 1.
    let mut form = vec![0.0; classes * classes];
    for ((i, j), (score, &(slope, offset))) in pairs(classes).zip(scores.iter().zip(calibration)) {
        let wins = 1.0 / (1.0 + (score * f64::from(slope) + f64::from(offset)).exp());
        let wins = wins.clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY);
        form[i * classes + i] += (1.0 - wins).powi(2);
        form[j * classes + j] += wins.powi(2);
        form[i * classes + j] = -wins * (1.0 - wins);
        form[j * classes + i] = -wins * (1.0 - wins);
    }
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut probabilities = vec![1.0 / classes as f64; classes];
    for _ in 0..MOST_ROUNDS {
        let mut gradient: Vec<f64> = form.chunks(classes).map(|row| dot(row, &probabilities)).collect();
        let level = dot(&probabilities, &gradient);
        if gradient.iter().all(|slope| (slope - level).abs() < 0.005 / classes as f64) {
            break;
        }
        for (class, row) in form.chunks(classes).enumerate() {
            let change = (dot(&probabilities, &gradient) - gradient[class]) / row[class];
            probabilities[class] += change;
            probabilities.iter_mut().for_each(|probability| *probability /= 1.0 + change);
            gradient.iter_mut().zip(row).for_each(|(slope, entry)| *slope = (*slope + change * entry) / (1.0 + change));
        }
    }
    probabilities
}
