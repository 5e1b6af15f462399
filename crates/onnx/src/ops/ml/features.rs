//! Selecting, filling and encoding features.

use std::collections::HashMap;
use std::sync::Arc;

use crate::builder::{Binary, Builder, Data, Unary, Value};
use crate::error::{Result, ensure, invalid};
use crate::format::DType;
use crate::graph::{Attributes, Inputs, Operator};
use crate::ops::{ANY, Definition, map, op, single};
use crate::shape::{self, count};

pub const OPERATORS: &[Definition] = &[
    op("ArrayFeatureExtractor", 2..=2, |_| single(extract)),
    op("Binarizer", 1..=1, binarizer),
    op("FeatureVectorizer", 1..=ANY, vectorizer),
    op("Imputer", 1..=1, imputer),
    op("LabelEncoder", 1..=1, label_encoder),
    op("OneHotEncoder", 1..=1, one_hot_encoder),
];

fn extract(b: &mut Builder, inputs: &Inputs) -> Result<Value> {
    let [x, indices] = inputs.first()?;
    let x = x.with_rank(2);
    b.take(&x, x.rank() - 1, &indices.flattened())
}

fn binarizer(node: &mut Attributes) -> Result<Operator> {
    let threshold = node.float_or("threshold", 0.0)?;
    map(move |b, x| {
        let wide = if x.dtype.is_float() { x.clone() } else { b.cast(x, DType::F64)? };
        b.binary(Binary::Less, &wide.scalar(threshold), &wide).and_then(|above| b.cast(&above, x.dtype))
    })
}

/// Each input is cut, or filled with zeros, to its stated width.
fn vectorizer(node: &mut Attributes) -> Result<Operator> {
    let widths = shape::from_values(&node.required("inputdimensions", Attributes::integers)?)?;
    ensure!(widths.len() == node.input_count(), "inputdimensions must have one entry for each input");
    single(move |b, inputs| {
        let mut parts = Vec::new();
        for (x, &width) in inputs.all()?.iter().zip(&widths) {
            let x = b.cast(&x.with_rank(2), DType::F32)?;
            let (rows, own) = (x.shape[0], count(&x.shape[1..]));
            parts.push(b.narrow(&x.reshape(&[rows, own])?, 1, 0, own.min(width))?);
            parts.push(b.fill(&x, &[rows, width.saturating_sub(own)], 0.0)?);
        }
        b.concat(&parts, 1)
    })
}

fn imputer(node: &mut Attributes) -> Result<Operator> {
    let floats = (node.floats("imputed_value_floats")?.map(Value::floats), node.float_or("replaced_value_float", 0.0)?);
    let integers =
        (node.integers("imputed_value_int64s")?.map(Value::list), node.integer_or("replaced_value_int64", 0)?);
    map(move |b, x| {
        let (fillers, missing) = match x.dtype.is_float() {
            true if floats.1.is_nan() => (&floats.0, b.unary(Unary::IsNan, x)?),
            true => (&floats.0, b.with_number(Binary::Equal, x, floats.1)?),
            false => (&integers.0, b.binary(Binary::Equal, x, &Value::integers(&[], x.dtype, vec![integers.1]))?),
        };
        let fillers =
            fillers.as_ref().ok_or_else(|| invalid!("it has no imputed values for an input of {}", x.dtype))?;
        let fillers = b.cast_like(fillers, x)?;
        b.select(&missing, &fillers, x)?.expect_shape(&x.shape, "the input with its imputed values").cloned()
    })
}

/// Bits that are equal for equal numbers, and for any two NaN.
fn lookup_keys(values: Data, dtype: DType) -> Result<Vec<i64>> {
    if !dtype.is_float() {
        return values.into_integers();
    }
    let bits = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64;
    Ok(values.into_doubles()?.into_iter().map(bits).collect())
}

/// Known values, each with its position in their list.
struct Dictionary {
    dtype: DType,
    count: usize,
    positions: Arc<HashMap<i64, i64>>,
}

impl Dictionary {
    /// Of equal keys, the last counts.
    fn new(keys: &Value) -> Result<Self> {
        let values = keys.known().expect("an attribute is known").on_host()?;
        let positions = lookup_keys(values, keys.dtype)?.into_iter().zip(0..).collect();
        Ok(Self { dtype: keys.dtype, count: keys.count(), positions: Arc::new(positions) })
    }

    /// The position of each value of `x`. An unknown value gets the position after the last, or else is an error.
    fn look_up(&self, b: &mut Builder, x: &Value, allows_unknown: bool) -> Result<Value> {
        let kind = |dtype: DType| (dtype.is_float(), dtype == DType::String);
        ensure!(kind(x.dtype) == kind(self.dtype), "its keys are {}, but the input is {}", self.dtype, x.dtype);
        let (dtype, positions, unknown) =
            (x.dtype, self.positions.clone(), allows_unknown.then_some(self.count as i64));
        b.on_host(&[x], (&x.shape, DType::I64), 0, move |operands, _, numbers| {
            let keys = lookup_keys(operands[0].clone(), dtype)?.into_iter();
            let found = keys.map(|key| {
                positions.get(&key).copied().or(unknown).ok_or_else(|| invalid!("{key} is not one of its categories"))
            });
            found.collect::<Result<_>>().map(|found| numbers.integers = found)
        })
    }
}

/// The one of `{role}_int64s`, `{role}_floats`, `{role}_strings` and `{role}_tensor` that is given.
fn list_of_any_type(node: &mut Attributes, role: &str) -> Result<Value> {
    let forms = [
        node.integers(&format!("{role}_int64s"))?.map(Value::list),
        node.floats(&format!("{role}_floats"))?.map(Value::floats),
        node.labels(&format!("{role}_strings"))?,
        node.tensor(&format!("{role}_tensor"))?,
    ];
    let list = forms.into_iter().flatten().find(|list| list.count() > 0);
    list.map(|list| list.flattened()).ok_or_else(|| invalid!("it has no {role}"))
}

fn label_encoder(node: &mut Attributes) -> Result<Operator> {
    if node.opset < 2 {
        return Err(node.unsupported("its form of opset 1"));
    }
    let (keys, values) = (list_of_any_type(node, "keys")?, list_of_any_type(node, "values")?);
    ensure!(keys.count() == values.count(), "it has {} keys for {} values", keys.count(), values.count());
    let (integer, float) = (node.integer_or("default_int64", -1)?, node.float_or("default_float", -0.0)?);
    let text = node.text("default_string")?.unwrap_or_else(|| "_Unused".into());
    let default = match node.tensor("default_tensor")? {
        Some(default) => default,
        None if values.dtype == DType::String => node.intern(vec![text]),
        None if values.dtype.is_float() => values.scalar(float),
        None => Value::integers(&[], values.dtype, vec![integer]),
    };
    let (dictionary, default) = (Dictionary::new(&keys)?, default.reshape(&[1])?);
    map(move |b, x| {
        let (positions, choices) = (dictionary.look_up(b, x, true)?, b.concat(&[values.clone(), default.clone()], 0)?);
        b.take(&choices, 0, &positions)
    })
}

fn one_hot_encoder(node: &mut Attributes) -> Result<Operator> {
    let (dictionary, allows_unknown) = (Dictionary::new(&list_of_any_type(node, "cats")?)?, node.flag("zeros", true)?);
    map(move |b, x| {
        let x = if x.dtype.is_float() { b.cast(x, DType::I64)? } else { x.clone() };
        let positions = dictionary.look_up(b, &x, allows_unknown)?.reshape(&[&x.shape[..], &[1]].concat())?;
        let categories = b.table(&[dictionary.count], |category| category as i64)?;
        b.binary(Binary::Equal, &positions, &categories).and_then(|hot| b.cast(&hot, DType::F32))
    })
}
