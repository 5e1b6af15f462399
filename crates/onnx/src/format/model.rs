//! A decoded file whose names resolve and whose tensors all have their bytes.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::proto::{AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto};
use super::storage::{DataFile, locate};
use super::stored::{Payload, Stored, make_raw, measure};
use super::{DType, census, scopes};
use crate::error::{Error, Fault, Result, ensure, invalid};

/// How deep subgraphs and function calls may nest.
pub(crate) const MAX_NESTING: usize = 24;

#[derive(Debug)]
pub struct Model {
    graph: GraphProto,
    /// Everything but the graph.
    header: ModelProto,
    files: Files,
}

#[derive(Debug)]
struct Files {
    path: Arc<Path>,
    /// The model's own file, and the addresses of its bytes.
    own: Option<(Arc<DataFile>, Range<usize>)>,
    external: HashMap<String, Arc<DataFile>>,
    weight_bytes: u64,
}

impl Model {
    /// Decodes and checks the contents of `path`. Without a path, external data is refused.
    pub(crate) fn parse(bytes: Bytes, path: Option<&Path>, max_bytes: u64) -> Result<Self> {
        within_limit(bytes.len() as u64, max_bytes)?;
        ensure!(!bytes.is_empty(), "the file is empty; download or export it again");
        ensure!(!bytes.starts_with(b"version https://git-lfs"), "this is a Git LFS pointer; run `git lfs pull`");
        ensure!(!bytes.starts_with(b"<"), "this is an HTML or XML page, not an ONNX file; download it again");
        census::check(&bytes)?;
        let addresses = bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len();
        let mut header = ModelProto::decode(bytes)
            .map_err(|error| invalid!("this is not an ONNX file, or it is damaged ({error}); download it again"))?;
        let mut graph = header.graph.take().ok_or_else(|| invalid!("it holds no graph, so it is not an ONNX model"))?;
        ensure!(!header.opset_import.is_empty(), "it names no opset; if it was cut short, download it again");
        ensure!(!graph.output.is_empty(), "the graph has no outputs");

        let own = path.map(DataFile::open).transpose().map_err(|error| invalid!("cannot open it: {error}"))?;
        let mut files = Files {
            path: path.unwrap_or(Path::new("model")).into(),
            own: own.map(|file| (Arc::new(file), addresses)),
            external: HashMap::new(),
            weight_bytes: 0,
        };
        scopes::check_graph(&graph, &mut Vec::new())?;
        files.admit_graph(&mut graph)?;
        for function in &mut header.functions {
            scopes::check_function(function)
                .and_then(|()| files.admit_nodes(&mut function.node))
                .and_then(|()| files.admit_attributes(&mut function.attribute_proto))
                .map_err(|fault| fault.at(&format!("function '{}'", function.name)))?;
        }
        within_limit(files.weight_bytes, max_bytes)?;
        Ok(Self { graph, header, files })
    }

    pub fn path(&self) -> &Path {
        &self.files.path
    }

    /// Its nodes are in an order in which they can run.
    pub fn graph(&self) -> &GraphProto {
        &self.graph
    }

    pub fn functions(&self) -> &[FunctionProto] {
        &self.header.functions
    }

    pub fn opsets(&self) -> &[OperatorSetIdProto] {
        &self.header.opset_import
    }

    pub fn ir_version(&self) -> i64 {
        self.header.ir_version
    }

    /// A handle on the values of one of this model's initializers or tensor attributes. It reads nothing yet.
    pub fn tensor(&self, tensor: &TensorProto) -> Result<Stored, Error> {
        self.stored(tensor).map_err(|fault| fault.at(&format!("tensor '{}'", tensor.name)).in_file(self.path()))
    }

    pub(crate) fn stored(&self, tensor: &TensorProto) -> Result<Stored> {
        self.files.stored(tensor)
    }
}

fn within_limit(size: u64, limit: u64) -> Result<()> {
    ensure!(size <= limit, "the model takes {size} bytes, above the limit of {limit}; raise ‹max_weights_bytes›");
    Ok(())
}

fn entry<'a>(tensor: &'a TensorProto, key: &str) -> Option<&'a str> {
    tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

impl Files {
    fn admit_graph(&mut self, graph: &mut GraphProto) -> Result<()> {
        for tensor in &mut graph.initializer {
            self.admit(tensor).map_err(|fault| fault.at(&format!("initializer '{}'", tensor.name)))?;
        }
        self.admit_nodes(&mut graph.node)
    }

    fn admit_nodes(&mut self, nodes: &mut [NodeProto]) -> Result<()> {
        nodes
            .iter_mut()
            .try_for_each(|node| self.admit_attributes(&mut node.attribute).map_err(|fault| fault.at(&node.label())))
    }

    fn admit_attributes(&mut self, attributes: &mut [AttributeProto]) -> Result<()> {
        for attribute in attributes {
            attribute.t.iter_mut().try_for_each(|tensor| self.admit(tensor))?;
            attribute.g.iter_mut().try_for_each(|graph| self.admit_graph(graph))?;
        }
        Ok(())
    }

    fn admit(&mut self, tensor: &mut TensorProto) -> Result<()> {
        let dtype = match DType::from_code(tensor.data_type.into()) {
            // The compiler lists it, with everything else that is missing.
            Err(Fault::Unsupported(_)) => return Ok(()),
            other => other?,
        };
        make_raw(tensor, dtype);
        let location = entry(tensor, "location").unwrap_or_default();
        if tensor.data_location == 1 && !self.external.contains_key(location) {
            ensure!(self.own.is_some(), "external data '{location}' needs a model loaded from a file");
            let file = DataFile::open(&locate(&self.path, location)?)
                .map_err(|error| invalid!("cannot open external data '{location}': {error}"))?;
            self.external.insert(location.to_owned(), Arc::new(file));
        }
        self.weight_bytes = self.weight_bytes.saturating_add(measure(tensor, dtype)?.1);
        self.stored(tensor).map(drop)
    }

    fn stored(&self, tensor: &TensorProto) -> Result<Stored> {
        let dtype = DType::from_code(tensor.data_type.into())?;
        let (dims, size) = measure(tensor, dtype)?;
        let (payload, present) = match tensor.data_location {
            1 => self.external_payload(tensor, size)?,
            _ => (self.inline_payload(&tensor.raw_data), tensor.raw_data.len() as u64),
        };
        ensure!(present == size, "shape {dims:?} of {dtype} needs {size} bytes, but {present} are present");
        Ok(Stored { model: self.path.clone(), dims, dtype, payload })
    }

    fn inline_payload(&self, bytes: &Bytes) -> Payload {
        match &self.own {
            Some((file, addresses)) if addresses.contains(&bytes.as_ptr().addr()) => {
                Payload::File { file: file.clone(), offset: (bytes.as_ptr().addr() - addresses.start) as u64 }
            }
            _ => Payload::Memory(bytes.clone()),
        }
    }

    fn external_payload(&self, tensor: &TensorProto, size: u64) -> Result<(Payload, u64)> {
        let number = |key, default| match entry(tensor, key) {
            Some(text) => text.parse::<u64>().map_err(|_| invalid!("external data has the {key} '{text}'")),
            None => Ok(default),
        };
        let (offset, length) = (number("offset", 0)?, number("length", size)?);
        let location = entry(tensor, "location").unwrap_or_default();
        let file = self.external.get(location).ok_or_else(|| invalid!("'{location}' is not this model's data"))?;
        ensure!(
            offset.checked_add(length).is_some_and(|end| end <= file.size()),
            "external data '{location}' has {} bytes, too few for {length} at offset {offset}; download it again",
            file.size()
        );
        Ok((Payload::File { file: file.clone(), offset }, length))
    }
}
