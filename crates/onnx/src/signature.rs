//! A model's inputs and outputs, as its file declares them.

use std::fmt;

use crate::error::{Fault, Missing, Result, ensure, invalid};
use crate::format::proto::{GraphProto, ValueInfoProto};
use crate::format::{DType, Model};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorInfo {
    name: String,
    dtype: Option<DType>,
    shape: Option<Vec<Option<usize>>>,
    /// The names of the symbolic dimensions; empty for the rest.
    symbols: Vec<String>,
}

impl TensorInfo {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` only for an output whose type the file leaves open.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// `None` if even the rank is open. A symbolic dimension is `None`.
    pub fn shape(&self) -> Option<&[Option<usize>]> {
        self.shape.as_deref()
    }

    /// The name of each symbolic dimension, in order.
    pub(crate) fn symbols(&self) -> impl Iterator<Item = &str> {
        let dims = self.shape.iter().flatten().zip(&self.symbols);
        dims.filter(|(dim, _)| dim.is_none()).map(|(_, symbol)| symbol.as_str())
    }

    /// The shape, with `size` of the axis and the name for each symbolic dimension.
    pub(crate) fn resolve(&self, size: impl Fn(usize, &str) -> usize) -> Result<Vec<usize>> {
        let shape = self.shape.as_ref().ok_or_else(|| invalid!("input '{}' declares no shape", self.name))?;
        Ok(shape.iter().enumerate().map(|(axis, dim)| dim.unwrap_or_else(|| size(axis, &self.symbols[axis]))).collect())
    }

    /// An axis of the length `shortens` may be given shorter.
    pub(crate) fn check_shape(&self, given: &[usize], shortens: Option<usize>) -> Result<()> {
        let fits = |declared: &Vec<Option<usize>>| {
            declared.len() == given.len()
                && declared
                    .iter()
                    .zip(given)
                    .all(|(dim, size)| dim.is_none_or(|dim| dim == *size || Some(dim) == shortens && *size < dim))
        };
        ensure!(self.shape.as_ref().is_none_or(fits), "it has shape {given:?}, but the model takes {self}");
        crate::shape::check(given)
    }

    /// What cannot be read goes to `missing`.
    fn read(proto: &ValueInfoProto, role: &str, missing: &mut Vec<Missing>) -> Result<Self> {
        let mut info = Self { name: proto.name.clone(), dtype: None, shape: None, symbols: Vec::new() };
        let (declared, is_output) = (proto.r#type.clone().unwrap_or_default(), role == "output");
        let others = [declared.sequence_type, declared.map_type, declared.sparse_tensor_type, declared.optional_type];
        let tensor = declared.tensor_type.unwrap_or_default();
        let dtype = match tensor.elem_type {
            _ if others.iter().any(Option::is_some) => {
                Err(Fault::unsupported("sequence, map, sparse and optional types"))
            }
            0 if is_output => Ok(None),
            8 if is_output => Ok(Some(DType::String)),
            code => DType::from_code(code.into()).map(Some),
        };
        match dtype.map_err(|fault| fault.at(&format!("{role} '{}'", proto.name))) {
            Err(Fault::Unsupported(feature)) => missing.push(feature),
            dtype => info.dtype = dtype?,
        }
        if let Some(shape) = tensor.shape {
            info.shape = Some(shape.dim.iter().map(|dim| usize::try_from(dim.dim_value?).ok()).collect());
            info.symbols = shape.dim.into_iter().map(|dim| dim.dim_param.unwrap_or_default()).collect();
        }
        Ok(info)
    }
}

/// As `name: float32 [batch, 200, 1]`.
impl fmt::Display for TensorInfo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.name, self.dtype.map_or("?".into(), |dtype| dtype.to_string()))?;
        let Some(shape) = &self.shape else { return Ok(()) };
        let dims = shape.iter().zip(&self.symbols).map(|(dim, symbol)| match dim {
            Some(size) => size.to_string(),
            None if symbol.is_empty() => "?".into(),
            None => symbol.clone(),
        });
        write!(out, " [{}]", dims.collect::<Vec<_>>().join(", "))
    }
}

pub(crate) struct Signature {
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
}

impl Signature {
    pub fn read(model: &Model, missing: &mut Vec<Missing>) -> Result<Self> {
        let graph = model.graph();
        let sparse = graph.sparse_initializer.iter().filter_map(|sparse| sparse.values.as_deref());
        let stored: std::collections::HashSet<&str> =
            graph.initializer.iter().chain(sparse).map(|own| &*own.name).collect();
        let inputs = graph.input.iter().filter(|input| !stored.contains(&*input.name));
        let inputs = inputs.map(|input| TensorInfo::read(input, "input", missing)).collect::<Result<_>>()?;
        let outputs = graph.output.iter().map(|output| match zip_map(graph, output) {
            Some(matrix) => Ok(matrix),
            None => TensorInfo::read(output, "output", missing),
        });
        Ok(Self { inputs, outputs: outputs.collect::<Result<_>>()? })
    }
}

/// The matrix that stands for the sequence of maps from a ZipMap node.
fn zip_map(graph: &GraphProto, output: &ValueInfoProto) -> Option<TensorInfo> {
    output.r#type.as_ref()?.sequence_type.as_ref()?;
    let mut name = &output.name;
    for node in graph.node.iter().rev() {
        match node.op_type.as_str() {
            _ if !node.output.contains(name) => {}
            "Identity" => name = node.input.first()?,
            "ZipMap" => {
                let labels = node.attribute.iter().map(|labels| labels.ints.len() + labels.strings.len()).max();
                let (shape, symbols) = (Some(vec![None, labels]), vec![String::new(); 2]);
                return Some(TensorInfo { name: output.name.clone(), dtype: Some(DType::F32), shape, symbols });
            }
            _ => break,
        }
    }
    None
}
