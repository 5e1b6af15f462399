//! Each subgraph of a placement as an ONNX file of its own.

use std::collections::BTreeSet;

use bytes::Bytes;
use half::{bf16, f16};
use prost::Message;

use super::Partition;
use crate::error::{Error, Fault, Result};
use crate::format::DType;
use crate::format::proto::*;
use crate::tensor::Value;

impl Partition<'_> {
    /// The encoded model for one subgraph, at the planned shapes. The constants that it reads become initializers.
    pub fn encode_subgraph(&self, subgraph: usize) -> Result<Vec<u8>, Error> {
        self.runtime.guarded(|| {
            let mut functions = self.model.functions().to_vec();
            functions.iter_mut().try_for_each(|function| self.embed_in_nodes(&mut function.node))?;
            let model = ModelProto {
                // Before version 4, initializers must also be inputs.
                ir_version: self.model.ir_version().max(4),
                producer_name: "lcembed".into(),
                graph: Some(self.subgraph(subgraph)?),
                opset_import: self.model.opsets().to_vec(),
                functions,
            };
            Ok(model.encode_to_vec())
        })
    }

    fn subgraph(&self, subgraph: usize) -> Result<GraphProto> {
        let (source, compiled) = (self.model.graph(), &self.runtime.graph);
        let mut graph = GraphProto { name: format!("subgraph-{subgraph}"), ..Default::default() };
        let (mut read, mut made) = (BTreeSet::new(), BTreeSet::new());
        let mut read_elsewhere: BTreeSet<usize> = compiled.outputs.iter().copied().collect();
        for ((proto, node), placed) in source.node.iter().zip(&compiled.nodes).zip(&self.nodes) {
            if placed.subgraph == Some(subgraph) {
                graph.node.push(proto.clone());
                read.extend(node.inputs.iter().flatten().copied());
                made.extend(node.outputs.iter().flatten().copied());
            } else {
                read_elsewhere.extend(node.inputs.iter().flatten());
            }
        }
        self.embed_in_nodes(&mut graph.node)?;
        for &id in read.difference(&made) {
            let name = &compiled.names[id];
            match self.values[id].as_ref().filter(|value| value.known().is_some()) {
                Some(value) => graph.initializer.push(tensor(name, value)?),
                None => graph.input.push(self.declare(id)),
            }
        }
        let outputs = made.iter().filter(|id| read_elsewhere.contains(id) || !read.contains(id));
        graph.output = outputs.map(|&id| self.declare(id)).collect();
        Ok(graph)
    }

    fn declare(&self, id: usize) -> ValueInfoProto {
        let name = self.runtime.graph.names[id].clone();
        let declared = self.model.graph().output.iter().find(|output| output.name == name);
        let r#type = declared.and_then(|output| output.r#type.clone());
        let Some(value) =
            self.values[id].as_ref().filter(|_| r#type.as_ref().is_none_or(|own| own.sequence_type.is_none()))
        else {
            return ValueInfoProto { name, r#type };
        };
        let dim = value.shape.iter().map(|&size| DimensionProto { dim_value: Some(size as i64), dim_param: None });
        let tensor =
            TensorTypeProto { elem_type: value.dtype.code(), shape: Some(TensorShapeProto { dim: dim.collect() }) };
        ValueInfoProto { name, r#type: Some(TypeProto { tensor_type: Some(tensor), ..Default::default() }) }
    }

    /// Replaces references to external data, which would not resolve from another folder.
    fn embed_in_nodes(&self, nodes: &mut [NodeProto]) -> Result<()> {
        let embed = |tensor: &mut TensorProto| {
            tensor.raw_data = self.model.stored(tensor)?.read::<u8>()?.into();
            (tensor.external_data, tensor.data_location) = (Vec::new(), 0);
            Ok(())
        };
        for attribute in nodes.iter_mut().flat_map(|node| &mut node.attribute) {
            attribute.t.as_deref_mut().map_or(Ok(()), embed)?;
            if let Some(graph) = &mut attribute.g {
                graph.initializer.iter_mut().try_for_each(embed)?;
                self.embed_in_nodes(&mut graph.node)?;
            }
        }
        Ok(())
    }
}

fn tensor(name: &str, value: &Value) -> Result<TensorProto> {
    let data = value.known().expect("only constants become initializers").on_host()?;
    let raw_data: Bytes = match value.dtype {
        DType::F32 => data.into_vec()?.into_iter().flat_map(f32::to_le_bytes).collect(),
        DType::F64 => data.into_vec()?.into_iter().flat_map(f64::to_le_bytes).collect(),
        DType::F16 => data.into_vec()?.into_iter().flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
        DType::BF16 => data.into_vec()?.into_iter().flat_map(|value| bf16::from_f32(value).to_le_bytes()).collect(),
        DType::String => return Err(Fault::unsupported("writing constant strings")),
        dtype => data
            .into_integers()?
            .into_iter()
            .flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size()))
            .collect(),
    };
    let dims = value.shape.iter().map(|&size| size as i64).collect();
    Ok(TensorProto { name: name.to_owned(), dims, data_type: value.dtype.code(), raw_data, ..Default::default() })
}
