//! The operators of `ai.onnx.ml`, which scikit-learn's models are exported to. Where the specification is silent, they
//! follow ONNX Runtime.

mod features;
mod linear;
mod svm;
mod trees;

use super::Definition;
use crate::builder::{Builder, Unary, Value};
use crate::error::{Result, invalid};
use crate::graph::Attributes;

pub const FAMILIES: &[&[Definition]] = &[features::OPERATORS, linear::OPERATORS, svm::OPERATORS, trees::OPERATORS];

/// What is applied to each row of scores.
#[derive(Clone, Copy, PartialEq)]
enum Transform {
    None,
    Logistic,
    Softmax,
}

const TRANSFORMS: [(&str, Transform); 3] =
    [("NONE", Transform::None), ("LOGISTIC", Transform::Logistic), ("SOFTMAX", Transform::Softmax)];

impl Transform {
    /// A single column gets no softmax.
    fn apply(self, b: &mut Builder, scores: &Value) -> Result<Value> {
        match self {
            Self::Logistic => b.unary(Unary::Sigmoid, scores),
            Self::Softmax if scores.shape[1] > 1 => b.softmax(scores, 1),
            _ => Ok(scores.clone()),
        }
    }
}

/// The class labels, from the attribute `integers` or from `classlabels_strings`.
fn labels(node: &mut Attributes, integers: &str) -> Result<Value> {
    let forms = [node.integers(integers)?.map(Value::list), node.labels("classlabels_strings")?];
    forms.into_iter().flatten().find(|labels| labels.count() > 0).ok_or_else(|| invalid!("it has no class labels"))
}
