//! A compiled graph: names resolved to numbers, and each node an operator with its attributes already parsed.

mod attributes;
mod compile;

use std::ops::Deref;

pub use attributes::Attributes;
pub use compile::{Compiler, Definition, ML_DOMAIN, compile};

use crate::builder::{Builder, Value};
use crate::error::{Result, ensure, invalid};

/// Asks the builder for the steps that compute a node's outputs. Attributes and opsets are settled by now.
pub type Operator = Box<dyn Fn(&mut Builder, &Inputs) -> Result<Vec<Value>> + Send + Sync>;

/// A node's inputs, and then what its subgraphs read from outside. An input that was left out is `None`.
pub struct Inputs(Vec<Option<Value>>);

impl Inputs {
    pub fn required(&self, index: usize) -> Result<&Value> {
        self.optional(index).ok_or_else(|| invalid!("input {index} is required, but was left out"))
    }

    pub fn optional(&self, index: usize) -> Option<&Value> {
        self.0.get(index)?.as_ref()
    }

    /// The first `N`, which are all required.
    pub fn first<const N: usize>(&self) -> Result<[&Value; N]> {
        let mut values = [self.required(0)?; N];
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.required(index)?;
        }
        Ok(values)
    }

    pub fn all(&self) -> Result<Vec<Value>> {
        (0..self.0.len()).map(|index| self.required(index).cloned()).collect()
    }
}

impl Deref for Inputs {
    type Target = [Option<Value>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub struct Node {
    pub label: String,
    /// Its name in the table of operators.
    pub operator: &'static str,
    lower: Operator,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<Option<usize>>,
    /// The values that nothing reads after this node.
    frees: Vec<usize>,
}

impl Node {
    pub fn lower(&self, builder: &mut Builder, values: &mut [Option<Value>]) -> Result<()> {
        let inputs = Inputs(self.inputs.iter().map(|id| values[(*id)?].clone()).collect());
        let mut results = (self.lower)(builder, &inputs).map_err(|fault| fault.at(&self.label))?.into_iter();
        for (position, id) in self.outputs.iter().enumerate() {
            let (result, Some(id)) = (results.next(), id) else { continue };
            ensure!(result.is_some(), "{}: it has no output {position} to give", self.label);
            values[*id] = result;
        }
        Ok(())
    }

    /// Also drops the values that this node is the last to read, and keeps `held`, the bytes computed and not yet
    /// dropped, within the limit.
    pub fn lower_and_free(&self, builder: &mut Builder, values: &mut [Option<Value>], held: &mut u64) -> Result<()> {
        let bytes = |value: &Option<Value>| {
            value
                .as_ref()
                .filter(|value| value.known().is_some_and(|known| known.is_computed()))
                .map_or(0, Value::bytes)
        };
        self.lower(builder, values)?;
        *held += self.outputs.iter().flatten().map(|&id| bytes(&values[id])).sum::<u64>();
        *held = held.saturating_sub(self.frees.iter().map(|&id| bytes(&values[id].take())).sum());
        builder.check_bytes(*held).map_err(|fault| fault.at(&self.label))
    }
}

#[derive(Default)]
pub struct Graph {
    /// The name of each value, by id.
    pub names: Vec<String>,
    pub inputs: Vec<usize>,
    /// The values that come from enclosing graphs.
    pub captures: Vec<usize>,
    pub initializers: Vec<(usize, Value)>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<usize>,
}

impl Graph {
    pub fn initial_values(&self, builder: &mut Builder) -> Result<Vec<Option<Value>>> {
        let mut values = vec![None; self.names.len()];
        for (id, value) in &self.initializers {
            values[*id] = Some(builder.adapted(value)?);
        }
        Ok(values)
    }

    /// Lowers a subgraph or a function's body in place.
    pub fn call(
        &self,
        builder: &mut Builder,
        inputs: &[Option<Value>],
        captures: &[Option<Value>],
    ) -> Result<Vec<Value>> {
        let (mut values, mut held) = (self.initial_values(builder)?, 0);
        for (&id, value) in self.inputs.iter().zip(inputs).chain(self.captures.iter().zip(captures)) {
            values[id].clone_from(value);
        }
        for node in &self.nodes {
            node.lower_and_free(builder, &mut values, &mut held)?;
        }
        let output = |&id: &usize| values[id].clone().ok_or_else(|| invalid!("'{}' was left out", self.names[id]));
        self.outputs.iter().map(output).collect()
    }
}
