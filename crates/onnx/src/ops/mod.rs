//! The operators, one file per family. Each parses its attributes once, and lowers itself to the planner's primitives.

mod activation;
mod attention;
mod constant;
mod control;
mod einsum;
mod elementwise;
mod fourier;
mod indexing;
mod layout;
mod ml;
mod normalization;
mod product;
mod quantised;
mod recurrent;
mod reduction;
mod resize;
mod rotary;
mod search;
mod slicing;
mod window;

use std::ops::RangeInclusive;

use crate::builder::{Builder, Value};
use crate::error::Result;
use crate::graph::{Attributes, Definition, Inputs, ML_DOMAIN, Operator};

const ANY: usize = usize::MAX;

const fn op(
    name: &'static str,
    inputs: RangeInclusive<usize>,
    compile: fn(&mut Attributes) -> Result<Operator>,
) -> Definition {
    Definition { name, inputs, compile }
}

const STANDARD: &[&[Definition]] = &[
    activation::OPERATORS,
    attention::OPERATORS,
    constant::OPERATORS,
    control::OPERATORS,
    einsum::OPERATORS,
    elementwise::OPERATORS,
    fourier::OPERATORS,
    indexing::OPERATORS,
    layout::OPERATORS,
    normalization::OPERATORS,
    product::OPERATORS,
    quantised::OPERATORS,
    recurrent::OPERATORS,
    reduction::OPERATORS,
    resize::OPERATORS,
    rotary::OPERATORS,
    search::OPERATORS,
    slicing::OPERATORS,
    window::OPERATORS,
];

pub fn find(domain: &str, name: &str) -> Option<&'static Definition> {
    let families = match domain {
        "" => STANDARD,
        ML_DOMAIN => ml::FAMILIES,
        _ => &[],
    };
    families.iter().copied().flatten().find(|entry| entry.name == name)
}

/// An operator with several outputs.
fn several(lower: impl Fn(&mut Builder, &Inputs) -> Result<Vec<Value>> + Send + Sync + 'static) -> Result<Operator> {
    Ok(Box::new(lower))
}

/// An operator with one output.
fn single(lower: impl Fn(&mut Builder, &Inputs) -> Result<Value> + Send + Sync + 'static) -> Result<Operator> {
    several(move |b, inputs| Ok(vec![lower(b, inputs)?]))
}

/// An operator with one input and one output.
fn map(lower: impl Fn(&mut Builder, &Value) -> Result<Value> + Send + Sync + 'static) -> Result<Operator> {
    single(move |b, inputs| lower(b, inputs.required(0)?))
}

/// Integers that older opsets give as an attribute, and newer ones as an input.
struct Integers {
    name: &'static str,
    attribute: Option<Vec<i64>>,
    input: usize,
}

impl Integers {
    fn new(node: &mut Attributes, name: &'static str, input: usize) -> Result<Self> {
        Ok(Self { name, attribute: node.integers(name)?, input })
    }

    fn read(&self, b: &Builder, inputs: &Inputs) -> Result<Option<Vec<i64>>> {
        match inputs.optional(self.input) {
            Some(value) => b.read_integers(value, self.name).map(Some),
            None => Ok(self.attribute.clone()),
        }
    }

    fn require(&self, b: &Builder, inputs: &Inputs) -> Result<Vec<i64>> {
        self.read(b, inputs)?.ok_or_else(|| crate::error::invalid!("{} must be given", self.name))
    }
}
