//! Linear models, and the scaling of their inputs and scores.

use super::{TRANSFORMS, labels};
use crate::builder::{Binary, Builder, Reduce, Value};
use crate::error::{Result, ensure};
use crate::format::DType;
use crate::graph::{Attributes, Operator};
use crate::ops::normalization::divide_by_norm;
use crate::ops::product::project;
use crate::ops::reduction::{Reduction, l1, l2};
use crate::ops::search::first_extreme;
use crate::ops::{Definition, map, op, several};

pub const OPERATORS: &[Definition] = &[
    op("LinearClassifier", 1..=1, classifier),
    op("LinearRegressor", 1..=1, regressor),
    op("Scaler", 1..=1, scaler),
    op("Normalizer", 1..=1, normalizer),
    op("ZipMap", 1..=1, zip_map),
];

struct Linear {
    weights: Value,
    intercepts: Value,
}

impl Linear {
    fn new(node: &mut Attributes, default_rows: usize) -> Result<Self> {
        let weights = Value::floats(node.required("coefficients", Attributes::floats)?);
        let intercepts = node.floats("intercepts")?.filter(|intercepts| !intercepts.is_empty());
        let rows = intercepts.as_ref().map_or(default_rows, Vec::len);
        ensure!(rows > 0 && weights.count() >= rows, "it has too few coefficients");
        let intercepts = Value::floats(intercepts.unwrap_or_else(|| vec![0.0; rows]));
        Ok(Self { weights, intercepts })
    }

    fn apply(&self, b: &mut Builder, x: &Value) -> Result<Value> {
        let x = b.cast(&x.with_rank(2), DType::F32)?;
        let (rows, features, stored) = (self.intercepts.count(), x.dims::<2>("the input")?[1], self.weights.count());
        ensure!(
            rows * features <= stored,
            "its {stored} coefficients are too few for {rows} rows of {features} features"
        );
        // ONNX Runtime's own example, logreg_iris.onnx, has more than it needs.
        if rows * features < stored {
            log::warn!(
                "a linear model has {stored} coefficients, but {features} features use only {}",
                rows * features
            );
        }
        let weights = b.narrow(&self.weights, 0, 0, rows * features)?.reshape(&[rows, features])?;
        let product = project(b, &x, &weights)?;
        b.add(&product, &self.intercepts)
    }
}

fn classifier(node: &mut Attributes) -> Result<Operator> {
    node.ignore(&["multi_class"]);
    let (labels, transform) = (labels(node, "classlabels_ints")?, node.choice("post_transform", &TRANSFORMS)?);
    let linear = Linear::new(node, labels.count())?;
    let rows = linear.intercepts.count();
    ensure!(labels.count() == rows.max(2), "it has {} labels for {rows} rows of coefficients", labels.count());
    several(move |b, inputs| {
        let scores = linear.apply(b, inputs.required(0)?)?;
        let shown = transform.apply(b, &scores)?;
        let (best, shown) = if rows > 1 {
            (first_extreme(b, &scores, 1, true)?, shown)
        } else {
            // One row scores the second of two classes.
            let (second, first) =
                (b.binary(Binary::Less, &scores.scalar(0.0), &scores)?, b.sub(&shown.scalar(1.0), &shown)?);
            (b.cast(&second, DType::I64)?, b.concat(&[first, shown], 1)?)
        };
        Ok(vec![b.take(&labels, 0, &best.flattened())?, shown])
    })
}

fn regressor(node: &mut Attributes) -> Result<Operator> {
    node.choice("post_transform", &TRANSFORMS[..1])?;
    let targets = node.size("targets")?.unwrap_or(1);
    let linear = Linear::new(node, targets)?;
    ensure!(linear.intercepts.count() == targets, "it needs one intercept for each of its {targets} targets");
    map(move |b, x| linear.apply(b, x))
}

fn scaler(node: &mut Attributes) -> Result<Operator> {
    let [offset, scale] = ["offset", "scale"].map(|name| node.required(name, Attributes::floats).map(Value::floats));
    let (offset, scale) = (offset?, scale?);
    map(move |b, x| {
        // Doubles are rounded last, since the offset may cancel most of their digits.
        let x = if x.dtype == DType::F64 { x.clone() } else { b.cast(x, DType::F32)? };
        let (offset, scale) = (b.cast(&offset, x.dtype)?, b.cast(&scale, x.dtype)?);
        let y = b.sub(&x, &offset).and_then(|centred| b.mul(&centred, &scale))?;
        b.cast(y.expect_shape(&x.shape, "the scaled input")?, DType::F32)
    })
}

fn normalizer(node: &mut Attributes) -> Result<Operator> {
    let norms: [(_, Reduction); 3] = [("MAX", |b, x, axes| b.reduce(Reduce::Max, x, axes)), ("L1", l1), ("L2", l2)];
    let norm = node.choice("norm", &norms)?;
    map(move |b, x| b.cast(x, DType::F32).and_then(|x| divide_by_norm(b, &x, x.axis(-1)?, norm)))
}

/// The sequence of maps stays a matrix, with one column for each label.
fn zip_map(node: &mut Attributes) -> Result<Operator> {
    let columns = labels(node, "classlabels_int64s")?.count();
    map(move |_, x| {
        let x = x.with_rank(2);
        x.expect_shape(&[x.shape[0], columns], "the scores").cloned()
    })
}
