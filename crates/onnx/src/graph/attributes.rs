//! Typed reading of a node's attributes. One that no operator reads is reported as unsupported, never ignored.

use super::{Compiler, Graph};
use crate::builder::Value;
use crate::error::{Fault, Result, ensure, invalid};
use crate::format::DType;
use crate::format::proto::{AttributeProto, NodeProto};

/// Attributes by name, with a function's references already replaced by the caller's values.
pub type Bound<'m> = Vec<(&'m str, &'m AttributeProto)>;

pub struct Attributes<'c, 'm> {
    pub(super) compiler: &'c mut Compiler<'m>,
    pub(super) node: &'m NodeProto,
    pub(super) unread: Bound<'m>,
    /// The names that the node's subgraphs read from outside.
    pub(super) captures: Vec<String>,
    pub opset: i64,
}

impl<'m> Attributes<'_, 'm> {
    fn take(&mut self, name: &str, kind: i32, described: &str) -> Result<Option<&'m AttributeProto>> {
        let Some(index) = self.unread.iter().position(|(own, _)| *own == name) else { return Ok(None) };
        let (_, attribute) = self.unread.remove(index);
        ensure!(attribute.kind == kind, "attribute {name} must be {described}");
        Ok(Some(attribute))
    }

    pub fn input_count(&self) -> usize {
        self.node.input.len()
    }

    pub fn output_count(&self) -> usize {
        self.node.output.len()
    }

    pub fn wants_output(&self, index: usize) -> bool {
        self.node.output.get(index).is_some_and(|name| !name.is_empty())
    }

    /// For attributes that cannot change a result here.
    pub fn ignore(&mut self, names: &[&str]) {
        self.unread.retain(|(name, _)| !names.contains(name));
    }

    pub fn unsupported(&self, what: impl std::fmt::Display) -> Fault {
        Fault::unsupported(format!("{} with {what}", self.node.op_type))
    }

    pub fn integer(&mut self, name: &str) -> Result<Option<i64>> {
        Ok(self.take(name, AttributeProto::INT, "an integer")?.map(|attribute| attribute.i.unwrap_or(0)))
    }

    pub fn integer_or(&mut self, name: &str, default: i64) -> Result<i64> {
        Ok(self.integer(name)?.unwrap_or(default))
    }

    pub fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        Ok(self.integer(name)?.map_or(default, |flag| flag != 0))
    }

    /// A count of at least 1.
    pub fn size(&mut self, name: &str) -> Result<Option<usize>> {
        let Some(size) = self.integer(name)? else { return Ok(None) };
        ensure!((1..=i32::MAX.into()).contains(&size), "attribute {name} is {size}, which is out of range");
        Ok(Some(size as usize))
    }

    pub fn dtype(&mut self, name: &str) -> Result<Option<DType>> {
        self.integer(name)?.map(DType::from_code).transpose()
    }

    pub fn float(&mut self, name: &str) -> Result<Option<f64>> {
        Ok(self.take(name, AttributeProto::FLOAT, "a float")?.map(|attribute| attribute.f.unwrap_or(0.0).into()))
    }

    pub fn float_or(&mut self, name: &str, default: f32) -> Result<f64> {
        Ok(self.float(name)?.unwrap_or(default.into()))
    }

    pub fn integers(&mut self, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.take(name, AttributeProto::INTS, "a list of integers")?.map(|attribute| attribute.ints.clone()))
    }

    pub fn floats(&mut self, name: &str) -> Result<Option<Vec<f32>>> {
        Ok(self.take(name, AttributeProto::FLOATS, "a list of floats")?.map(|attribute| attribute.floats.clone()))
    }

    pub fn text(&mut self, name: &str) -> Result<Option<String>> {
        let attribute = self.take(name, AttributeProto::STRING, "a string")?;
        Ok(attribute.map(|attribute| String::from_utf8_lossy(attribute.s.as_deref().unwrap_or_default()).into_owned()))
    }

    pub fn texts(&mut self, name: &str) -> Result<Option<Vec<String>>> {
        let attribute = self.take(name, AttributeProto::STRINGS, "a list of strings")?;
        Ok(attribute.map(|list| list.strings.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect()))
    }

    /// The option that a string names. The first is the default.
    pub fn choice<T: Copy>(&mut self, name: &str, options: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.text(name)? else { return Ok(options[0].1) };
        let found = options.iter().find(|(known, _)| *known == text);
        found.map(|(_, option)| *option).ok_or_else(|| self.unsupported(format!("{name} '{text}'")))
    }

    /// Strings as a tensor of positions in the model's table of labels.
    pub fn labels(&mut self, name: &str) -> Result<Option<Value>> {
        Ok(self.texts(name)?.map(|texts| self.intern(texts)))
    }

    pub fn intern(&mut self, texts: Vec<String>) -> Value {
        self.compiler.intern(texts)
    }

    pub fn tensor(&mut self, name: &str) -> Result<Option<Value>> {
        let Some(attribute) = self.take(name, AttributeProto::TENSOR, "a tensor")? else { return Ok(None) };
        let tensor = attribute.t.as_deref().ok_or_else(|| invalid!("attribute {name} holds no tensor"))?;
        self.compiler.tensor(tensor).map(Some)
    }

    /// A subgraph. What it reads from outside is appended to the node's inputs.
    pub fn graph(&mut self, name: &str) -> Result<Graph> {
        let attribute = self.take(name, AttributeProto::GRAPH, "a graph")?;
        let graph = self.compiler.graph(required(attribute.and_then(|attribute| attribute.g.as_deref()), name)?)?;
        self.captures.extend(graph.captures.iter().map(|&id| graph.names[id].clone()));
        Ok(graph)
    }

    /// An attribute without a default, read by one of the methods above.
    pub fn required<T>(&mut self, name: &str, read: impl FnOnce(&mut Self, &str) -> Result<Option<T>>) -> Result<T> {
        required(read(self, name)?, name)
    }
}

fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| invalid!("attribute {name} is required"))
}
