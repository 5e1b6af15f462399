//! From the file's graph to a compiled one, noting everything unsupported on the way.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use indexmap::{IndexMap, IndexSet};

use super::attributes::Bound;
use super::{Attributes, Graph, Node, Operator};
use crate::builder::Value;
use crate::error::{Fault, Missing, Result, ensure, invalid};
use crate::format::proto::{FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, TensorProto};
use crate::format::{DType, MAX_NESTING, Model};

pub const ML_DOMAIN: &str = "ai.onnx.ml";
/// The opsets whose changes to our operators are known.
const OPSETS: [(&str, RangeInclusive<i64>); 2] = [("", 7..=29), (ML_DOMAIN, 1..=5)];
/// Functions that each call the next one twice would otherwise expand without bound.
const MAX_PARTS: usize = 5_000_000;

pub struct Definition {
    pub name: &'static str,
    pub inputs: RangeInclusive<usize>,
    pub compile: fn(&mut Attributes) -> Result<Operator>,
}

/// Looks an operator up by its domain and name.
type Find = fn(&str, &str) -> Option<&'static Definition>;

pub struct Compiled {
    /// It can run only if nothing is missing.
    pub graph: Graph,
    pub labels: Vec<String>,
    pub missing: Vec<Missing>,
}

/// The function or main graph whose nodes are being compiled.
struct Frame<'m> {
    opsets: &'m [OperatorSetIdProto],
    arguments: Bound<'m>,
}

pub struct Compiler<'m> {
    model: &'m Model,
    labels: IndexSet<String>,
    functions: HashMap<(&'m str, &'m str, &'m str), &'m FunctionProto>,
    missing: IndexMap<String, IndexSet<String>>,
    frame: Frame<'m>,
    find: Find,
    depth: usize,
    parts: usize,
}

/// `missing` is what the caller has found unsupported so far.
pub fn compile(model: &Model, find: Find, missing: Vec<Missing>) -> Result<Compiled> {
    let functions = model.functions().iter().map(|own| ((domain(&own.domain), &*own.name, &*own.overload), own));
    let mut compiler = Compiler {
        model,
        labels: IndexSet::new(),
        functions: functions.collect(),
        missing: IndexMap::new(),
        frame: Frame { opsets: model.opsets(), arguments: Vec::new() },
        find,
        depth: 0,
        parts: 0,
    };
    missing.into_iter().for_each(|missing| compiler.note(missing));
    let graph = compiler.graph(model.graph())?;
    let missing =
        compiler.missing.into_iter().map(|(feature, places)| Missing { feature, places: Vec::from_iter(places) });
    Ok(Compiled { graph, labels: Vec::from_iter(compiler.labels), missing: missing.collect() })
}

fn domain(name: &str) -> &str {
    if name == "ai.onnx" { "" } else { name }
}

/// A graph under construction.
#[derive(Default)]
struct Scope {
    graph: Graph,
    ids: HashMap<String, usize>,
}

impl Scope {
    fn define(&mut self, name: &str) -> usize {
        self.ids.insert(name.to_owned(), self.graph.names.len());
        self.graph.names.push(name.to_owned());
        self.graph.names.len() - 1
    }

    /// The loader has checked that a name not defined here is defined outside.
    fn resolve(&mut self, name: &str) -> usize {
        self.ids.get(name).copied().unwrap_or_else(|| {
            let id = self.define(name);
            self.graph.captures.push(id);
            id
        })
    }

    fn finish<'a>(mut self, outputs: impl Iterator<Item = &'a str>) -> Graph {
        self.graph.outputs = outputs.map(|name| self.resolve(name)).collect();
        let mut read_later: HashSet<usize> = self.graph.outputs.iter().copied().collect();
        for node in self.graph.nodes.iter_mut().rev() {
            let ids = node.inputs.iter().chain(&node.outputs).flatten().copied();
            node.frees = ids.filter(|&id| read_later.insert(id)).collect();
        }
        self.graph
    }
}

impl<'m> Compiler<'m> {
    fn note(&mut self, Missing { feature, places }: Missing) {
        self.missing.entry(feature).or_default().extend(places);
    }

    /// Notes an unsupported feature and goes on. Other faults end the compilation.
    fn tolerate<T>(&mut self, outcome: Result<T>, place: &str) -> Result<Option<T>> {
        match outcome.map_err(|fault| fault.at(place)) {
            Err(Fault::Unsupported(missing)) => {
                self.note(missing);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn spend(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        ensure!(self.parts <= MAX_PARTS, "with its functions expanded, the model has more than {MAX_PARTS} parts");
        Ok(())
    }

    /// Strings as a vector of positions in the model's table of labels.
    pub(super) fn intern(&mut self, texts: impl IntoIterator<Item = String>) -> Value {
        let positions = texts.into_iter().map(|text| self.labels.insert_full(text).0 as i64).collect();
        Value::list(positions).with_dtype(DType::String)
    }

    pub(super) fn tensor(&mut self, tensor: &TensorProto) -> Result<Value> {
        if tensor.data_type != DType::String.code() {
            return self.model.stored(tensor).and_then(Value::stored);
        }
        self.spend(tensor.string_data.len())?;
        let texts = tensor.string_data.iter().map(|text| String::from_utf8_lossy(text).into_owned());
        self.intern(texts).reshape(&crate::shape::from_values(&tensor.dims)?)
    }

    pub(super) fn graph(&mut self, proto: &'m GraphProto) -> Result<Graph> {
        self.spend(proto.initializer.len() + proto.input.len() + proto.output.len())?;
        let mut scope = Scope::default();
        for tensor in &proto.initializer {
            let (id, value) = (scope.define(&tensor.name), self.tensor(tensor));
            let value = self.tolerate(value, &format!("initializer '{}'", tensor.name))?;
            scope.graph.initializers.extend(value.map(|value| (id, value)));
        }
        for tensor in proto.sparse_initializer.iter().filter_map(|sparse| sparse.values.as_deref()) {
            scope.define(&tensor.name);
            self.note(Missing {
                feature: "sparse tensors".into(),
                places: vec![format!("initializer '{}'", tensor.name)],
            });
        }
        for input in &proto.input {
            if !scope.ids.contains_key(&input.name) {
                let id = scope.define(&input.name);
                scope.graph.inputs.push(id);
            }
        }
        self.nodes(&proto.node, &mut scope)?;
        Ok(scope.finish(proto.output.iter().map(|output| output.name.as_str())))
    }

    fn nodes(&mut self, nodes: &'m [NodeProto], scope: &mut Scope) -> Result<()> {
        ensure!(
            self.depth <= MAX_NESTING,
            "subgraphs and functions nest more than {MAX_NESTING} deep, or call themselves"
        );
        self.depth += 1;
        let outcome = nodes.iter().try_for_each(|node| self.node(node, scope));
        self.depth -= 1;
        outcome
    }

    fn node(&mut self, proto: &'m NodeProto, scope: &mut Scope) -> Result<()> {
        let label = proto.label();
        let attributes = proto.attribute.iter().map(|own| 1 + own.ints.len() + own.floats.len() + own.strings.len());
        // Only a function's body can be compiled more often than it is stored.
        let copied = if std::ptr::eq(self.frame.opsets, self.model.opsets()) { 0 } else { attributes.sum() };
        self.spend(1 + label.len() / 64 + proto.input.len() + proto.output.len() + copied)?;
        let compiled = self.operator(proto, &label);
        let compiled = self.tolerate(compiled, &label)?;
        if compiled.is_none() {
            // What the subgraphs of a refused node lack belongs in the same list.
            proto.subgraphs().try_for_each(|subgraph| self.graph(subgraph).map(drop))?;
        }
        let captures = compiled.iter().flat_map(|(_, _, captures)| captures);
        let inputs = proto.input.iter().chain(captures).map(|name| (!name.is_empty()).then(|| scope.resolve(name)));
        let inputs = inputs.collect();
        let outputs = proto.output.iter().map(|name| (!name.is_empty()).then(|| scope.define(name))).collect();
        if let Some((operator, lower, _)) = compiled {
            scope.graph.nodes.push(Node { label, operator, lower, inputs, outputs, frees: Vec::new() });
        }
        Ok(())
    }

    /// The node's attributes. A reference to one that the caller did not give is left out.
    fn bind(&self, node: &'m NodeProto) -> Bound<'m> {
        let bound = node.attribute.iter().filter_map(|attribute| match attribute.ref_attr_name.as_str() {
            "" => Some((attribute.name.as_str(), attribute)),
            wanted => Some((&attribute.name, self.frame.arguments.iter().find(|(name, _)| *name == wanted)?.1)),
        });
        bound.collect()
    }

    fn operator(&mut self, node: &'m NodeProto, label: &str) -> Result<(&'static str, Operator, Vec<String>)> {
        let own_domain = domain(&node.domain);
        if let Some(function) = self.functions.get(&(own_domain, &node.op_type, &node.overload)) {
            return Ok(("function", self.call(node, function)?, Vec::new()));
        }
        let dot = if own_domain.is_empty() { "" } else { "." };
        let entry = (self.find)(own_domain, &node.op_type)
            .ok_or_else(|| Fault::unsupported(format!("operator {own_domain}{dot}{}", node.op_type)))?;
        let opset = self.opset(own_domain)?;
        let mut attributes = Attributes { unread: self.bind(node), compiler: self, node, captures: Vec::new(), opset };
        let operator = (entry.compile)(&mut attributes)?;
        let Attributes { unread, captures, .. } = attributes;
        for (name, _) in unread {
            self.note(Missing {
                feature: format!("attribute {name} of {}", entry.name),
                places: vec![label.to_owned()],
            });
        }
        let (given, (least, most)) = (node.input.len(), (*entry.inputs.start(), *entry.inputs.end()));
        ensure!(given <= most, "it has {given} inputs, but takes at most {most}");
        let present = node.input.iter().take_while(|name| !name.is_empty()).count();
        ensure!(present >= least, "it needs at least {least} inputs, but has {present}");
        Ok((entry.name, operator, captures))
    }

    fn opset(&self, wanted: &str) -> Result<i64> {
        let name = if wanted.is_empty() { "ai.onnx" } else { wanted };
        let import =
            self.frame.opsets.iter().chain(self.model.opsets()).find(|import| domain(&import.domain) == wanted);
        let version = import.ok_or_else(|| invalid!("the file imports no opset for {name}"))?.version;
        match OPSETS.iter().find(|(domain, known)| *domain == wanted && !known.contains(&version)) {
            Some((_, known)) => {
                Err(Fault::unsupported(format!("opset {version} of {name} (use {} to {})", known.start(), known.end())))
            }
            None => Ok(version),
        }
    }

    fn call(&mut self, node: &'m NodeProto, function: &'m FunctionProto) -> Result<Operator> {
        ensure!(
            node.input.len() <= function.input.len() && node.output.len() <= function.output.len(),
            "it has more inputs or outputs than the function that it calls"
        );
        self.spend(function.input.len() + function.output.len() + function.attribute_proto.len())?;
        let mut arguments = self.bind(node);
        if arguments.iter().any(|(_, attribute)| attribute.g.is_some()) {
            return Err(Fault::unsupported("a graph as the argument of a function"));
        }
        arguments.extend(function.attribute_proto.iter().map(|default| (default.name.as_str(), default)));
        let mut scope = Scope::default();
        scope.graph.inputs = function.input.iter().map(|name| scope.define(name)).collect();
        let caller = std::mem::replace(&mut self.frame, Frame { opsets: &function.opset_import, arguments });
        let outcome = self.nodes(&function.node, &mut scope);
        self.frame = caller;
        outcome?;
        let body = scope.finish(function.output.iter().map(String::as_str));
        Ok(Box::new(move |builder, inputs| body.call(builder, inputs, &[])))
    }
}
