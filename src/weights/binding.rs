//! Finds a graph's weights in a published ONNX file, by position and shape: exporters keep neither names nor the order
//! of nodes. What they do keep is the order in which a walk back from the outputs finishes with each tensor.
//!
//! A binding is only a guess, which the first-load check then tests.

use std::collections::{HashMap, HashSet};

use lcembed_onnx::loader::proto::{GraphProto, NodeProto, TensorProto};
use lcembed_onnx::loader::{Model, Stored};

use super::{Fault, Weight, WeightSource};
use crate::engine::Graph;

/// Smaller constants are settings, such as an epsilon.
const SMALLEST_WEIGHT: i64 = 32;
/// ONNX's codes for float32, float16 and bfloat16.
const FLOAT_TYPES: [i32; 3] = [1, 10, 16];

struct Found<'a> {
    tensor: &'a TensorProto,
    /// Stored `[inputs, outputs]`.
    turned: bool,
}

pub(crate) struct Binding {
    pub graph: &'static Graph,
    /// Each weight's tensor, and whether it is stored transposed.
    tensors: HashMap<&'static str, (Stored, bool)>,
}

impl Binding {
    /// `Fault::Mismatch` says why the file's weights are not those of `graph`.
    pub fn new(file: &Model, graph: &'static Graph) -> Result<Self, Fault> {
        let (weights, found) = (graph.weights, Walk::new(file.graph()).weights());
        if found.len() != weights.len() {
            return Err(Fault::Mismatch(format!("it has {} weight tensors, not {}", found.len(), weights.len())));
        }
        let bind = |(weight, Found { tensor, turned }): (&Weight, Found<'_>)| {
            let stored = file.tensor(tensor).map_err(Fault::Onnx)?;
            let long_axes = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
            let mut shape = long_axes(stored.dims());
            let turned = turned && shape.len() == 2;
            if turned {
                shape.reverse();
            }
            if shape != long_axes(weight.shape) {
                let (name, dims) = (&tensor.name, stored.dims());
                return Err(Fault::Mismatch(format!("`{name}` {dims:?} stands where `{}` should", weight.name)));
            }
            Ok((weight.name, (stored, turned)))
        };
        Ok(Self { graph, tensors: weights.iter().zip(found).map(bind).collect::<Result<_, _>>()? })
    }
}

impl WeightSource for Binding {
    fn read(&self, weight: &Weight) -> Result<Vec<f32>, Fault> {
        let (stored, turned) = &self.tensors[weight.name];
        let values = stored.to_f32().map_err(Fault::Onnx)?;
        Ok(if *turned { super::transposed(&values, weight.shape[0]) } else { values })
    }
}

struct Walk<'a> {
    graph: &'a GraphProto,
    constants: HashMap<&'a str, &'a TensorProto>,
    producers: HashMap<&'a str, usize>,
}

impl<'a> Walk<'a> {
    fn new(graph: &'a GraphProto) -> Self {
        let mut constants: HashMap<_, _> =
            graph.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
        let mut producers = HashMap::new();
        for (index, node) in graph.node.iter().enumerate() {
            let constant = match node.op_type.as_str() {
                "Constant" => node.find_attribute("value").and_then(|value| value.t.as_deref()),
                "Identity" | "Cast" => node.input.first().and_then(|input| constants.get(input.as_str()).copied()),
                _ => None,
            };
            for output in &node.output {
                match constant {
                    Some(tensor) => drop(constants.insert(output, tensor)),
                    // Only the size of a `Shape` node's input matters, so the walk ends there.
                    None if node.op_type == "Shape" => {}
                    None => drop(producers.insert(output.as_str(), index)),
                }
            }
        }
        Self { graph, constants, producers }
    }

    fn weights(&self) -> Vec<Found<'a>> {
        let (mut entered, mut listed, mut found) = (HashSet::new(), HashSet::new(), Vec::new());
        let behind =
            |names: Vec<&'a str>| names.into_iter().rev().filter_map(|name| Some((*self.producers.get(name)?, false)));
        let mut stack: Vec<_> = behind(self.graph.output.iter().map(|output| output.name.as_str()).collect()).collect();
        while let Some((index, inputs_done)) = stack.pop() {
            let node = &self.graph.node[index];
            if inputs_done {
                let weights = self.weights_of(node).filter(|weight| listed.insert(std::ptr::from_ref(weight.tensor)));
                found.extend(weights);
            } else if entered.insert(index) {
                stack.push((index, true));
                stack.extend(behind(values_read(node)));
            }
        }
        found
    }

    fn weights_of(&self, node: &'a NodeProto) -> impl Iterator<Item = Found<'a>> {
        let stored_as_ours = node.find_attribute("transB").is_some_and(|flag| flag.i == Some(1));
        let multiplies = matches!(node.op_type.as_str(), "MatMul" | "Gemm") && !stored_as_ours;
        values_read(node).into_iter().enumerate().filter_map(move |(position, name)| {
            let tensor = *self.constants.get(name)?;
            let size = tensor.dims.iter().fold(1_i64, |size, &axis| size.saturating_mul(axis));
            let is_weight = FLOAT_TYPES.contains(&tensor.data_type) && size >= SMALLEST_WEIGHT;
            is_weight.then_some(Found { tensor, turned: multiplies && position == 1 })
        })
    }
}

/// The node's inputs, then whatever its subgraphs read. The loader has already bounded their depth.
fn values_read(node: &NodeProto) -> Vec<&str> {
    let inner = node.subgraphs().flat_map(|graph| &graph.node).flat_map(values_read);
    node.input.iter().map(String::as_str).chain(inner).collect()
}
